"""Make messages from lines, as Claude Code does before it sends them.

A text that the lines do not hold is None. Nothing here reads the request log.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from promptkit.history.claude.nodes import Kind, Node
from promptkit.history.claude.records import Records, blocks_of, message_blocks
from promptkit.history.claude.versions import ATTACHMENT_PARTS, SILENT_ATTACHMENTS, USER_ATTACHMENTS, Habits
from promptkit.history.claude.wording import REMINDER, content_text, is_steer, tagged, untagged
from promptkit.records.values import JsonObject, as_object, as_objects, as_text, value_hash

_TOOL_LOADED = "Tool loaded."
_MENTION = re.compile(r"(?<!\S)@\S")


@dataclass(frozen=True, slots=True, kw_only=True)
class Style:
    """What decides how one request lays out its lines."""

    model: str | None
    habits: Habits
    system_turns: bool
    worded: bool
    """Whether the version saves the wording of its reminders."""
    worded_versions: frozenset[str | None]
    """Those that do, among all that wrote to the transcript."""
    can_delegate: bool

    def sends_apart(self, line: Node) -> bool:
        is_tool_hook = line.subtype == "hook_additional_context" and line.answers is not None
        return is_tool_hook and self.habits.tool_hooks_apart


@dataclass
class Draft:
    """One message, with the lines that it was made from."""

    message: JsonObject
    lines: list[Node] = field(default_factory=list)
    doubtful: bool = False
    """Whether its blocks may have been arranged otherwise."""
    may_shift: bool = False
    """Whether it may have been more messages, or none."""
    logged_at: str | None = None
    """The place of the message in the request log, if it was taken from there."""

    @cached_property
    def hash(self) -> str:
        return value_hash(self.message)

    @cached_property
    def holes(self) -> list[str]:
        """Pointers, within the message, to what is unknown."""
        if self.message.get("content") is None:
            return ["/content"]
        return [
            f"/content/{at}/{key}"
            for at, block in enumerate(blocks_of(self.message["content"]))
            for kind, key in (("text", "text"), ("tool_result", "content"))
            if block.get("type") == kind and block.get(key, "") is None
        ]


def text_block(text: str | None) -> JsonObject:
    return {"type": "text", "text": text}


def assistant_turn(lines: Sequence[Node], records: Records, style: Style) -> Draft:
    blocks = [block for line in lines for block in message_blocks(records.at(line))]
    reply = lines[0].reply
    is_foreign = bool(reply and reply.model and not _same_model(reply.model, style.model))
    if is_foreign and style.habits.drops_foreign_thinking:
        blocks = [block for block in blocks if not is_thinking(block)]
    # Claude Code strips these before sending, in some versions and settings.
    doubtful = any("caller" in block or (is_foreign and is_thinking(block)) for block in blocks)
    return Draft({"role": "assistant", "content": blocks}, list(lines), doubtful=doubtful)


def is_thinking(block: JsonObject) -> bool:
    return block.get("type") in ("thinking", "redacted_thinking")


class UserTurn:
    """The messages between two replies: tool results, what the user said, and reminders."""

    def __init__(self, records: Records, style: Style) -> None:
        self._records, self._style = records, style
        self._drafts: list[Draft] = []
        self._system: dict[Node, str | None] = {}

    def build(self, lines: Sequence[Node], *, opens_context: bool, effort: str | None) -> list[Draft]:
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
            blocks = [text_block(tagged(content_text(blocks)))]
        self._say(blocks, line)
        if line.kind is Kind.PROMPT and not self._style.habits.saves_reminders:
            self._drafts[-1].may_shift |= bool(_MENTION.search(content_text(blocks)))
        # A message from anyone but the user is wrapped in a warning, which only the request log holds.
        if as_object(record.get("origin")).get("kind") not in (None, "human"):
            self._drafts[-1].doubtful = True

    def _say(self, blocks: list[JsonObject], line: Node | None) -> None:
        if not self._drafts:
            self._drafts.append(Draft({"role": "user", "content": []}))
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
                self._append_reminder(part, line)
        else:
            self._drafts += [Draft({"role": "user", "content": part}, [line]) for part in parts]
        if "rendered" not in record and line.subtype not in ATTACHMENT_PARTS:
            self._drafts[-1].doubtful = True

    def _wording(self, line: Node, record: JsonObject) -> Iterator[list[JsonObject]]:
        if "rendered" in record:
            yield from filter(
                None, (blocks_of(part.get("content")) for part in as_objects(record["rendered"]))
            )
        elif line.subtype not in SILENT_ATTACHMENTS and line.version not in self._style.worded_versions:
            yield from ([text_block(None)] for _ in range(ATTACHMENT_PARTS.get(line.subtype, 1)))

    def _append_reminder(self, part: list[JsonObject], line: Node) -> None:
        draft = self._drafts[-1]
        content = draft.message["content"]
        draft.lines.append(line)
        has_results = any(block.get("type") == "tool_result" for block in content)
        draft.doubtful |= has_results and not self._style.worded
        if content and self._takes_in(content[-1], part):
            content[-1] = _folded(content[-1], part)
        else:
            content += part

    def _takes_in(self, last: JsonObject, part: list[JsonObject]) -> bool:
        if self._style.system_turns or last.get("type") != "tool_result":
            return False
        is_text = all(block.get("type") == "text" for block in part)
        return is_text and (self._style.worded or not isinstance(last.get("content"), list))

    def _system_turn(self, effort: str | None) -> list[Draft]:
        if not self._system and not (effort and self._style.system_turns):
            return []
        texts = list(self._system.values())
        message: JsonObject = {"role": "system", "content": None}
        if None not in texts:
            message["content"] = [text_block("\n\n".join(map(as_text, texts)))] if texts else []
        if effort:
            message["output_config"] = {"effort": effort}
        is_certain = message["content"] is not None or any(
            line.subtype in ATTACHMENT_PARTS for line in self._system
        )
        return [Draft(message, list(self._system), may_shift=not is_certain)]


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


def _same_model(answered: str, asked: str | None) -> bool:
    """An alias is answered under its dated name."""
    return (
        asked is None or answered == "<synthetic>" or answered.startswith(asked) or asked.startswith(answered)
    )
