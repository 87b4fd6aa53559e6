"""Say what is unknown or only assumed in a request's messages, and why."""

from collections.abc import Container, Iterable, Iterator, Sequence
from difflib import SequenceMatcher

from promptkit.agents.claude.rebuild.drafts import MessageDraft, RequestDraft, Style
from promptkit.agents.claude.rebuild.versions import takes_system_turns
from promptkit.agents.claude.transcript.index import Index
from promptkit.agents.claude.transcript.nodes import Kind, Node
from promptkit.agents.claude.transcript.points import RequestPoint
from promptkit.records.usage import INPUT, OUTPUT

_LEAST_CLEARED = 10_000
"""Claude Code clears results only if it expects to save twice as many tokens."""
_CLEARED = "Claude Code may have cleared some old tool results, which the transcript still holds."
_LOST_ON_RESUME = "If the session was resumed, it lost some lines that hooks or commands added in mid-turn."


def mark_unknown_text(draft: RequestDraft) -> None:
    found = {
        f"/messages/{at}{pointer}": excerpt
        for at, message in enumerate(draft.messages)
        for pointer, excerpt in message.excerpts.items()
    }
    if found:
        draft.lack(found, "Claude Code added text to some messages without saving its wording.")
        draft.excerpts.update((pointer, tuple(excerpt)) for pointer, excerpt in found.items() if any(excerpt))


def mark_gaps(draft: RequestDraft, gaps: Sequence[Node]) -> None:
    for line in gaps:
        why = f"The parent of {line.path}:{line.line} is missing, so file order stands in for it."
        draft.assume(["/messages"], why)


def mark_unlike_log(draft: RequestDraft, hashes: list[str]) -> None:
    """Mark each message that the log shows to be wrong, and each that stands where it shows one more."""
    ours = [message.hash for message in draft.messages]
    changes = SequenceMatcher(None, ours, hashes, autojunk=False).get_opcodes()
    wrong = [
        f"/messages/{at}"
        for change, start, end, _, _ in changes
        if change != "equal"
        for at in (range(start, end) or [min(start, len(ours) - 1)])
        if ours and not draft.messages[at].excerpts
    ]
    why = "The hashes in the request log show that some messages were not sent as the lines have them."
    if len(ours) != len(hashes):
        draft.assume_inside("messages", ())
    mark_contradicted(draft, wrong, why)


def mark_lost_log(draft: RequestDraft, ever_sent: Container[str]) -> None:
    """A version with a log saves some wording only there, so the lines alone confirm no message."""
    unconfirmed = [at for at, message in enumerate(draft.messages) if message.hash not in ever_sent]
    why = "A line of the request log is missing, so some messages cannot be checked against it."
    _assume(draft, (f"/messages/{at}" for at in unconfirmed), why)


def mark_contradicted(draft: RequestDraft, pointers: Sequence[str], why: str) -> None:
    """Each is in doubt, yet no other value is excused, so a replay still reports where a capture differs."""
    draft.assume(pointers, why, otherwise=())


def mark_assumed_layout(
    draft: RequestDraft, lines: Sequence[Node], point: RequestPoint, style: Style, index: Index
) -> None:
    """For messages that no request log confirms."""
    moved = _with_side_lines(draft.messages, lines, point)
    shifting = [(at, _LOST_ON_RESUME) for at in moved if style.system_turns]
    for at, why in [*shifting, *_shifting_messages(draft.messages, point, style, index)]:
        pointers = (f"/messages/{near}" for near in _with_neighbours(draft.messages, at))
        draft.assume_inside("messages", pointers, why)
    _assume(draft, (f"/messages/{at}/content" for at in moved), _LOST_ON_RESUME)
    for at, message in enumerate(draft.messages):
        for pointer, why in message.assumptions.items():
            _assume(draft, [f"/messages/{at}{pointer}"], why)
    # Clearing empties tool results where they stand, so every message keeps its place.
    cleared_at = 0 if style.cleared_calls else _last_clearing(lines, point)
    for at, message in enumerate(draft.messages if cleared_at else ()):
        if any(line.kind is Kind.RESULT and line.order < cleared_at for line in message.lines):
            _assume(draft, [f"/messages/{at}/content"], _CLEARED)


def _with_side_lines(
    messages: Sequence[MessageDraft], lines: Sequence[Node], point: RequestPoint
) -> list[int]:
    """The messages of earlier turns that hold lines off the tree's path, which a resume does not load."""
    last_prompt = max((line.order for line in lines if line.kind is Kind.PROMPT), default=0)
    side = {line for line in lines if line.order < last_prompt and (line.held_back or line.is_tool_hook)}
    above = point.leaf
    while side and above:
        side.discard(above)
        above = above.parent or above.before
    return [at for at, message in enumerate(messages) if not side.isdisjoint(message.lines)] if side else []


def _assume(draft: RequestDraft, pointers: Iterable[str], why: str) -> None:
    """Leaves out what lies in a message that is in doubt already."""
    if fresh := [one for one in pointers if "/".join(one.split("/")[:3]) not in draft.assumed]:
        draft.assume(fresh, why)


def _last_clearing(lines: Sequence[Node], point: RequestPoint) -> int:
    """The order of the line before which old tool results may have been emptied, or 0.

    Some versions leave a line when they do that. In the others, only the reported input falls.
    """
    cleared_at = sent = output_of_turn = droppable_thinking = 0
    model = None
    for line in (*lines, point.reply.first) if point.reply else lines:
        request = line.reply.request if line.reply and line is line.reply.first else None
        if line.subtype == "microcompact_boundary":
            cleared_at = line.order
        elif line.kind is Kind.PROMPT:  # some models forget their thinking when a turn ends
            droppable_thinking, output_of_turn = droppable_thinking + output_of_turn, 0
        elif request and request.tokens and lines and line.order > lines[0].order:  # not kept by a compaction
            reported = request.tokens[INPUT]
            if request.model == model and 0 < reported < sent - droppable_thinking - _LEAST_CLEARED:
                cleared_at = line.order
            sent, model, droppable_thinking = reported, request.model, 0
            output_of_turn += request.tokens[OUTPUT]
    return cleared_at


def _shifting_messages(
    messages: Sequence[MessageDraft], point: RequestPoint, style: Style, index: Index
) -> Iterator[tuple[int, str]]:
    """The position of each message that may have been more messages or none, with the reason."""
    lacks_wording = style.rules.saves_reminders and not style.worded
    is_layout_unknown = lacks_wording and takes_system_turns(style.model) is None
    for at, message in enumerate(messages):
        for line in message.lines:
            reply = line.reply
            if line.kind is Kind.SUMMARY and not style.rules.saves_reminders:
                yield at, "This version attaches files after a compaction without saving them."
            elif line.kind is Kind.REPLY and reply and not all(map(index.results.get, reply.tool_calls)):
                yield at, "A tool call has no result; Claude Code drops such a call or makes a result up."
            elif line.kind is not Kind.REPLY and _only_thought(line.parent):
                yield at, "A reply that only thought is left out, and its neighbours may have stayed apart."
            elif line.held_back and reply and line.order < reply.last.order:
                yield at - 1, "A command that was run while a reply streamed may have split that reply."
        if message.may_shift:
            yield at, "Claude Code may have added or dropped a message without saving that it did."
        if is_layout_unknown and any(line.kind is Kind.ATTACHMENT for line in message.lines):
            yield at, f"It is not known whether {style.model} got its reminders as system messages."
    if point.boundary and not point.call and "preservedSegment" in index.compactions[point.boundary]:
        # It may have carried more or fewer of the newest lines.
        last_reply = max((at for at, message in enumerate(messages) if _is_reply(message)), default=0)
        yield last_reply, "The transcript does not say which lines the request for a summary carried."


def _only_thought(line: Node | None) -> bool:
    return bool(line and line.kind is Kind.REPLY and line.reply and not line.reply.says_something)


def _with_neighbours(messages: Sequence[MessageDraft], at: int) -> range:
    """A message and all up to the nearest other replies, since Claude Code merges what lies between two."""
    start, end = max(at, 0), min(at + 1, len(messages))
    while start and not _is_reply(messages[start - 1]):
        start -= 1
    while end < len(messages) and not _is_reply(messages[end]):
        end += 1
    return range(start, end)


def _is_reply(message: MessageDraft) -> bool:
    return message.message.get("role") == "assistant"
