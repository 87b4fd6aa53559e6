"""Make messages from lines, as Claude Code does before it sends them. Nothing here reads the request log."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise

from promptkit.agents.claude.rebuild.drafts import MessageDraft, Style
from promptkit.agents.claude.rebuild.versions import keeps_reminder_tags
from promptkit.agents.claude.transcript.attachments import (
    UNSAVED,
    USER_ATTACHMENTS,
    Excerpt,
    holds_media,
    likely_message,
    messages_for,
    text_block,
)
from promptkit.agents.claude.transcript.nodes import Kind, Node, Reply
from promptkit.agents.claude.transcript.wording import (
    REMINDER,
    attachment_of,
    is_steer,
    message_blocks,
    tagged,
    untagged,
)
from promptkit.apis.content import blocks_of, text_of
from promptkit.files.places import RecordReader
from promptkit.records.values import JsonObject, as_object, as_objects, as_text

_TOOL_LOADED = "Tool loaded."
_FIELDS_FOR_HOOKS = ("type", "recipient", "recipient_kind", "content", "request_id", "approve")
_MENTION = re.compile(r"(?<!\S)@\S")

_MAY_BE_DROPPED = "The transcript does not show whether blank text or another model's thinking was sent on."
_CALLER = "Claude Code sends on a call's `caller` only with tool search, and nothing shows that to be on."
_PLAN = "The transcript does not show whether the model or Claude Code put the plan into a call."
_ADDED_FIELDS = "A message to another agent is saved with more fields, which a resume may send too."
_NO_LINES = "This version adds reminders to user messages without saving a line for them."
_WRAPPED = "Claude Code may have put a warning around a message that the user did not write."
_UNFAMILIAR = "An attachment is of a type that promptkit does not know, so its layout is a guess."
_IN_OR_BESIDE = "A setting that is not saved puts a reminder either in or beside a tool result."


def assistant_turn(reply: Reply, lines: Sequence[Node], records: RecordReader, style: Style) -> MessageDraft:
    draft = MessageDraft({"role": "assistant", "content": []}, list(lines))
    is_answered = any(line.kind is Kind.RESULT for line in reply.members)
    is_foreign = reply.request is not None and reply.asked_model != style.model and not style.keeps_thinking
    blocks = []
    for block in (block for line in lines for block in message_blocks(records.at(line))):
        is_foreign_thought = is_foreign and is_thinking(block)
        if is_blank(block) or (is_foreign_thought and style.keeps_thinking is None):
            draft.assumptions["/content"] = _MAY_BE_DROPPED
        is_tidied_away = style.rules.tidies_replies and (is_blank(block) or is_foreign_thought)
        if not is_tidied_away and (is_answered or not _is_call(block)):
            blocks.append(_without_saved_plan(block) if style.rules.strips_plan else block)
    if style.rules.calls_last and not _thinks_between_calls(blocks):
        blocks.sort(key=_is_call)
    for at, block in enumerate(blocks):
        if "caller" in block and not style.searches_tools:
            draft.assumptions[f"/content/{at}/caller"] = _CALLER
        if style.rules.strips_plan and _presents_plan(block) and "plan" in as_object(block.get("input")):
            draft.assumptions[f"/content/{at}/input"] = _PLAN
        if not style.is_logged and (given := _message_as_given(block)):
            blocks[at], draft.assumptions[f"/content/{at}/input"] = block | {"input": given}, _ADDED_FIELDS
    draft.message["content"], draft.may_shift = blocks, all(map(is_thinking, blocks))
    return draft


def _is_call(block: JsonObject) -> bool:
    return block.get("type") == "tool_use"


def _thinks_between_calls(blocks: list[JsonObject]) -> bool:
    """Whether moving the calls would bring two thinking blocks together, which the API refuses."""
    runs = [list(run) for is_call, run in groupby(blocks, _is_call) if not is_call]
    return any(is_thinking(one[-1]) and is_thinking(other[0]) for one, other in pairwise(runs))


def _presents_plan(block: JsonObject) -> bool:
    return block.get("name") == "ExitPlanMode"


def _without_saved_plan(block: JsonObject) -> JsonObject:
    """A plan that comes with its file's path was put in by Claude Code, not by the model."""
    given = as_object(block.get("input"))
    if not _presents_plan(block) or "planFilePath" not in given:
        return block
    return block | {"input": {key: given[key] for key in given if key not in ("plan", "planFilePath")}}


def _message_as_given(block: JsonObject) -> JsonObject | None:
    """The input of a message to another agent, without the fields that were added to it for hooks."""
    saved = as_object(block.get("input"))
    if block.get("name") != "SendMessage" or not {"to", "recipient"} <= saved.keys():
        return None
    return {key: value for key, value in saved.items() if key not in _FIELDS_FOR_HOOKS}


def is_blank(block: JsonObject) -> bool:
    return block.get("type") == "text" and not as_text(block.get("text")).strip()


def is_thinking(block: JsonObject) -> bool:
    return block.get("type") in ("thinking", "redacted_thinking")


class UserTurn:
    """The messages between two replies: tool results, what the user said, and reminders."""

    def __init__(self, records: RecordReader, style: Style, *, is_running: bool) -> None:
        """`is_running` says that no prompt has followed these lines."""
        self._records, self._style = records, style
        self._hooks_apart = is_running and style.rules.tool_hooks_apart
        self._drafts: list[MessageDraft] = []
        self._system: dict[Node, str | Excerpt] = {}
        self._unfamiliar: set[Node] = set()

    def build(self, lines: Sequence[Node], *, opens_context: bool, effort: str | None) -> list[MessageDraft]:
        """`effort` is given where it changes. Older versions open a context with a block they never save."""
        apart = [line for line in lines if self._hooks_apart and line.is_tool_hook]
        for line in _in_sending_order([line for line in lines if line not in apart]):
            if line.kind is Kind.ATTACHMENT:
                self._attach(line)
                continue
            if opens_context:
                self._say([text_block(UNSAVED)], None)
                opens_context = False
            self._user_line(line)
        for line in apart:
            for part in self._wording(line, self._records.at(line)):
                self._say(part, line)
        for draft in self._drafts:
            content = draft.message["content"]
            if len(content) == 1 and isinstance(content[0].get("text"), Excerpt):
                draft.message["content"] = content[0]["text"]  # a lone text may have been sent as a string
            if not self._style.rules.saves_reminders:
                draft.assumptions["/content"] = _NO_LINES
        return [draft.settle() for draft in self._drafts + self._system_turn(effort)]

    def _user_line(self, line: Node) -> None:
        if not line.length:  # stands for a prompt that was never saved
            self._say([text_block(UNSAVED)], None)
            return
        record, rules = self._records.at(line), self._style.rules
        blocks = message_blocks(record)
        for block in blocks:
            if as_text(block.get("tool_use_id")) in self._style.cleared_calls:
                block["content"] = UNSAVED
        if any(map(_refers_to_tools, blocks)):
            blocks.append(text_block(_TOOL_LOADED))
        if record.get("ownNote"):
            blocks = [text_block(tagged(text_of(blocks)))]
        sender = as_object(record.get("origin")).get("kind") or "human"
        is_notice = sender == "task-notification"
        if sender == "human" or (is_notice and rules.wraps_notices is False):
            self._say(blocks, line)
        elif is_notice and rules.wraps_notices and not self._style.is_logged and len(blocks) == 1:
            self._say([text_block(Excerpt([None, text_of(blocks), None]))], line)
        else:
            self._say(blocks, line)
            self._drafts[-1].assumptions["/content"] = _WRAPPED
        if line.kind is Kind.PROMPT and not rules.saves_reminders:
            self._drafts[-1].may_shift |= bool(_MENTION.search(text_of(blocks)))

    def _say(self, blocks: list[JsonObject], line: Node | None) -> None:
        if not self._drafts:
            self._drafts.append(MessageDraft({"role": "user", "content": []}))
        draft = self._drafts[-1]
        _extend(draft.message["content"], blocks, seam=self._style.rules.ends_joined_text)
        draft.message["content"].sort(key=lambda block: block.get("type") != "tool_result")
        if line:
            draft.lines.append(line)

    def _attach(self, line: Node) -> None:
        record, style = self._records.at(line), self._style
        parts = self._wording(line, record)
        if not parts:
            return
        role = record.get("renderedRole") or ("user" if line.subtype in USER_ATTACHMENTS else "system")
        if style.system_turns and role == "system":
            blocks = [block for part in parts for block in part]
            if self._stays_with_user(attachment_of(record)):
                self._say(list(map(_without_tags, blocks)), line)
                return
            if all(block.get("type") == "text" for block in blocks):
                text = _joined((_text_in(_without_tags(block)) for block in blocks), "\n")
                keeps_tags = isinstance(text, str) and keeps_reminder_tags(style.model)
                self._system[line] = tagged(as_text(text)) if keeps_tags else text
                return
        is_first = not self._drafts
        if self._drafts:
            for part in parts:
                self._append_reminder(part, line, record)
        else:
            self._drafts += [MessageDraft({"role": "user", "content": part}, [line]) for part in parts]
        if line in self._unfamiliar:
            self._drafts[-1].assumptions["/content"] = _UNFAMILIAR
            self._drafts[-1].may_shift |= is_first  # each of its parts would be a message

    def _stays_with_user(self, attachment: JsonObject) -> bool:
        return is_steer(attachment) and bool(self._style.rules.steers_as_user or attachment.get("humanTurn"))

    def _wording(self, line: Node, record: JsonObject) -> list[list[JsonObject]]:
        if "rendered" in record:
            parts = (blocks_of(part.get("content")) for part in as_objects(record["rendered"]))
            return list(filter(None, parts))
        if self._style.saves_wording(line.version) and not holds_media(attachment_of(record)):
            return []
        known = messages_for(attachment_of(record))
        if known is None:
            self._unfamiliar.add(line)
        return [likely_message(attachment_of(record))] if known is None else known

    def _append_reminder(self, part: list[JsonObject], line: Node, record: JsonObject) -> None:
        draft = self._drafts[-1]
        content = draft.message["content"]
        draft.lines.append(line)
        if content and self._may_fold(record) and self._takes_in(content[-1], part):
            content[-1] = _folded(content[-1], part)
            return
        has_results = any(block.get("type") == "tool_result" for block in content)
        if has_results and not self._style.worded:
            draft.assumptions["/content"] = _IN_OR_BESIDE
        _extend(content, part, seam=has_results and self._style.rules.reminders_beside_results)

    def _may_fold(self, record: JsonObject) -> bool:
        style = self._style
        if style.system_turns and (style.rules.reminders_beside_results or not style.worded):
            return False
        return not record.get("renderedBesideToolResult")

    def _takes_in(self, last: JsonObject, part: list[JsonObject]) -> bool:
        if last.get("type") != "tool_result":
            return False
        is_text = all(block.get("type") == "text" for block in part)
        is_worded = self._style.worded and not any(isinstance(block.get("text"), Excerpt) for block in part)
        return is_text and (is_worded or not isinstance(last.get("content"), list))

    def _system_turn(self, effort: str | None) -> list[MessageDraft]:
        if not self._system and not (effort and self._style.system_turns):
            return []
        text, role = _joined(self._system.values(), "\n\n"), "system"
        if not self._drafts and not effort:  # a system turn may not follow a reply
            role = "user"
            if isinstance(text, str) and not keeps_reminder_tags(self._style.model):
                text = tagged(text)
        blocks = [text_block(text)] if self._system else []
        content = text if isinstance(text, Excerpt) else blocks
        draft = MessageDraft({"role": role, "content": content}, list(self._system))
        if effort:
            draft.message["output_config"] = {"effort": effort}
        if unfamiliar := self._unfamiliar.intersection(self._system):
            draft.assumptions["/content"] = _UNFAMILIAR
            draft.may_shift = len(unfamiliar) == len(self._system)  # they may have said nothing at all
        return [draft]


def _in_sending_order(lines: Sequence[Node]) -> list[Node]:
    """Attachments rise above what the user said, but not above a tool result."""
    ordered: list[Node] = []
    said: list[Node] = []
    for line in lines:
        if line.kind is Kind.RESULT:
            ordered += said
            said = []
        if line.kind in (Kind.RESULT, Kind.ATTACHMENT):
            ordered.append(line)
        else:
            said.append(line)
    return ordered + said


def _extend(content: list[JsonObject], blocks: list[JsonObject], *, seam: bool) -> None:
    joins_text = content and blocks and content[-1].get("type") == blocks[0].get("type") == "text"
    if seam and joins_text and isinstance(text := content[-1].get("text"), str):
        content[-1] = {**content[-1], "text": text + "\n"}
    content += blocks


def _folded(result: JsonObject, part: list[JsonObject]) -> JsonObject:
    """A tool result with reminders appended inside it."""
    held = result.get("content", "")
    if isinstance(held, list):
        blocks = blocks_of(held)
        _extend(blocks, part, seam=True)
        return {**result, "content": blocks}
    texts = [held if isinstance(held, Excerpt) else as_text(held), *map(_text_in, part)]
    trimmed = (text.strip() if isinstance(text, str) else text for text in texts)
    return {**result, "content": _joined(filter(None, trimmed), "\n\n")}


def _joined(texts: Iterable[str | Excerpt], separator: str) -> str | Excerpt:
    """Next to unsaved wording, the separator is taken for part of that."""
    pieces = [piece for text in texts for piece in ([text] if isinstance(text, str) else text)]
    runs = groupby(pieces, lambda piece: piece is None)
    joined = [None if is_gap else separator.join(map(as_text, run)) for is_gap, run in runs]
    return Excerpt(joined) if None in joined else "".join(map(as_text, joined))


def _text_in(block: JsonObject) -> str | Excerpt:
    text = block.get("text")
    return text if isinstance(text, Excerpt) else as_text(text)


def _without_tags(block: JsonObject) -> JsonObject:
    text = as_text(block.get("text"))
    return {**block, "text": untagged(text)} if text.startswith(REMINDER) else block


def _refers_to_tools(block: JsonObject) -> bool:
    return any(inner.get("type") == "tool_reference" for inner in as_objects(block.get("content")))
