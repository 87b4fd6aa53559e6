"""Make messages from lines, as Claude Code does before it sends them.

A text that the lines do not hold is None. Nothing here reads the request log.
"""

import re
from collections.abc import Iterator, Sequence

from promptkit.agents.claude.rebuild.drafts import MessageDraft, Style, text_block
from promptkit.agents.claude.transcript.attachments import USER_ATTACHMENTS, count_texts
from promptkit.agents.claude.transcript.nodes import Kind, Node, Reply
from promptkit.agents.claude.transcript.wording import (
    REMINDER,
    attachment_of,
    blocks_of,
    is_steer,
    message_blocks,
    tagged,
    untagged,
)
from promptkit.apis.content import text_of
from promptkit.files.places import RecordReader
from promptkit.records.values import JsonObject, as_object, as_objects, as_text

_TOOL_LOADED = "Tool loaded."
_MENTION = re.compile(r"(?<!\S)@\S")


def assistant_turn(reply: Reply, lines: Sequence[Node], records: RecordReader, style: Style) -> MessageDraft:
    saved = [block for line in lines for block in message_blocks(records.at(line))]
    is_answered = any(line.kind is Kind.RESULT for line in reply.members)
    is_foreign = reply.request is not None and reply.asked_model != style.model
    blocks, doubtful = [], False
    for block in saved:
        is_junk = is_blank(block) or (is_foreign and is_thinking(block))
        # Whether these are sent depends on the version and on settings that are not saved.
        doubtful |= is_junk or "caller" in block
        is_orphan = block.get("type") == "tool_use" and not is_answered
        if not is_orphan and not (is_junk and style.habits.tidies_replies):
            blocks.append(block)
    if style.habits.strips_plan:
        blocks = list(map(_without_saved_plan, blocks))
        doubtful |= any(_presents_plan(block) and "plan" in as_object(block.get("input")) for block in blocks)
    is_silent = all(map(is_thinking, blocks))
    return MessageDraft({"role": "assistant", "content": blocks}, list(lines), doubtful, may_shift=is_silent)


def _presents_plan(block: JsonObject) -> bool:
    return block.get("name") == "ExitPlanMode"


def _without_saved_plan(block: JsonObject) -> JsonObject:
    """A plan that comes with its file's path was put in by Claude Code, not by the model."""
    given = as_object(block.get("input"))
    if not _presents_plan(block) or "planFilePath" not in given:
        return block
    return block | {"input": {key: given[key] for key in given if key not in ("plan", "planFilePath")}}


def is_blank(block: JsonObject) -> bool:
    return block.get("type") == "text" and not as_text(block.get("text")).strip()


def is_thinking(block: JsonObject) -> bool:
    return block.get("type") in ("thinking", "redacted_thinking")


class UserTurn:
    """The messages between two replies: tool results, what the user said, and reminders."""

    def __init__(self, records: RecordReader, style: Style) -> None:
        self._records, self._style = records, style
        self._drafts: list[MessageDraft] = []
        self._system: dict[Node, str | None] = {}

    def build(self, lines: Sequence[Node], *, opens_context: bool, effort: str | None) -> list[MessageDraft]:
        """`effort` is given where it changes. Older versions open a context with a block they never save."""
        apart = [line for line in lines if self._style.sends_apart(line)]
        for line in _in_sending_order([line for line in lines if line not in apart]):
            if line.kind is Kind.ATTACHMENT:
                self._attach(line)
                continue
            if opens_context:
                self._say([text_block(None)], None)
                opens_context = False
            self._user_line(line)
        for line in apart:
            self._say([text_block(None)], line)
            self._drafts[-1].doubtful = True  # they move when the session is resumed
        for draft in self._drafts:
            draft.message["content"].sort(key=lambda block: block.get("type") != "tool_result")
            if draft.message["content"] == [text_block(None)]:
                draft.message["content"] = None  # a lone text may have been sent as a string
            draft.doubtful |= not self._style.habits.saves_reminders
        return self._drafts + self._system_turn(effort)

    def _user_line(self, line: Node) -> None:
        if not line.length:  # stands for a prompt that was never saved
            self._say([text_block(None)], None)
            return
        record = self._records.at(line)
        blocks = message_blocks(record)
        if any(map(_refers_to_tools, blocks)):
            blocks.append(text_block(_TOOL_LOADED))
        if record.get("ownNote"):
            blocks = [text_block(tagged(text_of(blocks)))]
        self._say(blocks, line)
        if line.kind is Kind.PROMPT and not self._style.habits.saves_reminders:
            self._drafts[-1].may_shift |= bool(_MENTION.search(text_of(blocks)))
        # A message from anyone but the user is wrapped in a warning, which only the request log holds.
        if as_object(record.get("origin")).get("kind") not in (None, "human"):
            self._drafts[-1].doubtful = True

    def _say(self, blocks: list[JsonObject], line: Node | None) -> None:
        if not self._drafts:
            self._drafts.append(MessageDraft({"role": "user", "content": []}))
        draft = self._drafts[-1]
        _extend(draft.message["content"], blocks, seam=self._style.habits.ends_joined_text)
        draft.lines += [line] if line else []

    def _attach(self, line: Node) -> None:
        record = self._records.at(line)
        parts = list(self._wording(line, record))
        if not parts:
            return
        role = record.get("renderedRole") or ("user" if line.subtype in USER_ATTACHMENTS else "system")
        if self._style.system_turns and role == "system":
            if self._style.habits.steers_as_user and is_steer(as_object(record.get("attachment"))):
                parts = [[_without_tags(block) for block in part] for part in parts]
            elif all(block.get("type") == "text" for part in parts for block in part):
                texts = [_without_tags(block).get("text") for part in parts for block in part]
                self._system[line] = None if None in texts else "\n".join(map(as_text, texts))
                return
        if self._drafts:
            for part in parts:
                self._append_reminder(part, line, record)
        else:
            self._drafts += [MessageDraft({"role": "user", "content": part}, [line]) for part in parts]
        if "rendered" not in record and not self._is_familiar(line):
            self._drafts[-1].doubtful = True

    def _wording(self, line: Node, record: JsonObject) -> Iterator[list[JsonObject]]:
        if "rendered" in record:
            parts = (blocks_of(part.get("content")) for part in as_objects(record["rendered"]))
            yield from filter(None, parts)
        elif not self._style.saves_wording(line.version):
            count = count_texts(as_object(record.get("attachment")))
            yield from ([text_block(None)] for _ in range(1 if count is None else count))

    def _is_familiar(self, line: Node) -> bool:
        return count_texts(attachment_of(self._records.at(line))) is not None

    def _append_reminder(self, part: list[JsonObject], line: Node, record: JsonObject) -> None:
        draft = self._drafts[-1]
        content = draft.message["content"]
        draft.lines.append(line)
        has_results = any(block.get("type") == "tool_result" for block in content)
        draft.doubtful |= has_results and not self._style.worded
        if content and self._may_fold(record) and self._takes_in(content[-1], part):
            content[-1] = _folded(content[-1], part)
        else:
            content += part

    def _may_fold(self, record: JsonObject) -> bool:
        style = self._style
        if style.system_turns and (style.habits.reminders_beside_results or not style.worded):
            return False
        return not record.get("renderedBesideToolResult")

    def _takes_in(self, last: JsonObject, part: list[JsonObject]) -> bool:
        if last.get("type") != "tool_result":
            return False
        is_text = all(block.get("type") == "text" for block in part)
        return is_text and (self._style.worded or not isinstance(last.get("content"), list))

    def _system_turn(self, effort: str | None) -> list[MessageDraft]:
        if not self._system and not (effort and self._style.system_turns):
            return []
        texts = list(self._system.values())
        message: JsonObject = {"role": "system", "content": None}
        if None not in texts:
            message["content"] = [text_block("\n\n".join(map(as_text, texts)))] if texts else []
        if effort:
            message["output_config"] = {"effort": effort}
        # An attachment of an unfamiliar type may have said nothing at all.
        may_shift = None in texts and not any(map(self._is_familiar, self._system))
        return [MessageDraft(message, list(self._system), may_shift=may_shift)]


def _in_sending_order(lines: Sequence[Node]) -> list[Node]:
    """Attachments rise above what the user said, but not above a tool result."""
    ordered: list[Node] = []
    said: list[Node] = []
    for line in lines:
        if line.kind is Kind.RESULT:
            ordered += said
            said = []
        (ordered if line.kind in (Kind.RESULT, Kind.ATTACHMENT) else said).append(line)
    return ordered + said


def _extend(content: list[JsonObject], blocks: list[JsonObject], *, seam: bool) -> None:
    joins_text = content and blocks and content[-1].get("type") == blocks[0].get("type") == "text"
    if seam and joins_text and isinstance(text := content[-1].get("text"), str):
        content[-1] = {**content[-1], "text": text + "\n"}
    content += blocks


def _folded(result: JsonObject, part: list[JsonObject]) -> JsonObject:
    """A tool result with reminders appended inside it."""
    held = result.get("content", "")
    if held is None or any(block.get("text") is None for block in part):
        return {**result, "content": None}
    if isinstance(held, str):
        texts = [held.strip(), *(as_text(block["text"]).strip() for block in part)]
        return {**result, "content": "\n\n".join(filter(None, texts))}
    blocks = blocks_of(held)
    _extend(blocks, part, seam=True)
    return {**result, "content": blocks}


def _without_tags(block: JsonObject) -> JsonObject:
    text = as_text(block.get("text"))
    return {**block, "text": untagged(text)} if text.startswith(REMINDER) else block


def _refers_to_tools(block: JsonObject) -> bool:
    return any(inner.get("type") == "tool_reference" for inner in as_objects(block.get("content")))
