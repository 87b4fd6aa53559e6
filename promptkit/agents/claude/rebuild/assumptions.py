"""Say what is unknown or only assumed in messages that no request log confirms."""

from collections.abc import Iterable, Iterator, Sequence

from promptkit.agents.claude.rebuild.built import Built
from promptkit.agents.claude.rebuild.drafts import MessageDraft, Style
from promptkit.agents.claude.rebuild.versions import takes_system_turns
from promptkit.agents.claude.transcript.index import Index
from promptkit.agents.claude.transcript.nodes import Kind, Node
from promptkit.agents.claude.transcript.points import RequestPoint


def mark_unknown_text(built: Built) -> None:
    holes = [f"/messages/{at}{hole}" for at, draft in enumerate(built.drafts) for hole in draft.holes]
    if holes:
        built.unknown += holes
        built.notes.append("Claude Code added text to some messages without saving its wording.")


def mark_gaps(built: Built, gaps: Sequence[Node]) -> None:
    built.assumed.append("/messages")
    for line in gaps:
        built.notes.append(
            f"The parent of {line.path}:{line.line} is missing, so file order stands in for it."
        )


def mark_assumed_layout(
    built: Built, lines: Sequence[Node], point: RequestPoint, style: Style, index: Index
) -> None:
    doubts = list(_shifting_messages(built.drafts, lines, point, style, index))
    if doubts:
        # A message that comes or goes moves the rest of the list, but changes none of it.
        built.assumed.append("/messages")
        built.alternatives["/messages"] = built.body["messages"]
        near = {other for at, _ in doubts for other in _with_neighbours(built.drafts, at)}
        built.assumed += [f"/messages/{at}" for at in sorted(near)]
        built.notes += dict.fromkeys(why for _, why in doubts)
    loose = [f"/messages/{at}/content" for at, draft in enumerate(built.drafts) if draft.doubtful]
    _assume(built, loose, "The transcript does not show how the blocks of some messages were arranged.")
    cleared = _results_before_clearing(built, lines)
    _assume(built, cleared, "Claude Code cleared some old tool results, which the transcript still holds.")


def _assume(built: Built, pointers: Iterable[str], why: str) -> None:
    marked = {*built.unknown, *built.assumed}
    if fresh := [pointer for pointer in pointers if pointer not in marked]:
        built.assumed += fresh
        built.notes.append(why)


def _results_before_clearing(built: Built, lines: Sequence[Node]) -> Iterator[str]:
    """Clearing empties tool results where they stand, so every message keeps its place."""
    cleared_at = max((line.order for line in lines if line.subtype == "microcompact_boundary"), default=0)
    for at, draft in enumerate(built.drafts):
        if any(line.kind is Kind.RESULT and line.order < cleared_at for line in draft.lines):
            yield f"/messages/{at}/content"


def _shifting_messages(
    drafts: Sequence[MessageDraft], lines: Sequence[Node], point: RequestPoint, style: Style, index: Index
) -> Iterator[tuple[int, str]]:
    """The position of each message that may have been more messages or none, with the reason."""
    last_prompt = max((line.order for line in lines if line.kind is Kind.PROMPT), default=0)
    is_layout_unknown = (
        style.habits.saves_reminders and not style.worded and takes_system_turns(style.model) is None
    )
    for at, draft in enumerate(drafts):
        for line in draft.lines:
            if line.kind is Kind.SUMMARY and not style.habits.saves_reminders:
                yield at, "This version attaches files after a compaction without saving them."
            elif (
                line.kind is Kind.REPLY
                and line.reply
                and not all(map(index.results.get, line.reply.tool_calls))
            ):
                yield at, "A tool call has no result; Claude Code drops such a call or makes a result up."
            elif style.system_turns and style.sends_apart(line) and line.order < last_prompt:
                yield at, "If the session was resumed, what a tool's hook added moved to a system message."
        if draft.may_shift:
            yield at, "Claude Code may have added or dropped a message without saving that it did."
        if is_layout_unknown and not _is_reply(draft):
            yield at, f"It is not known whether {style.model} got its reminders as system messages."
    if point.boundary and not point.call and "preservedSegment" in index.compactions[point.boundary]:
        # It may have carried more or fewer of the newest lines.
        last_reply = max((at for at, draft in enumerate(drafts) if _is_reply(draft)), default=0)
        yield last_reply, "The transcript does not say which lines the request for a summary carried."


def _with_neighbours(drafts: Sequence[MessageDraft], at: int) -> range:
    """A message and all up to the nearest other replies, since Claude Code merges what lies between two."""
    start, end = at, min(at + 1, len(drafts))
    while start and not _is_reply(drafts[start - 1]):
        start -= 1
    while end < len(drafts) and not _is_reply(drafts[end]):
        end += 1
    return range(start, end)


def _is_reply(draft: MessageDraft) -> bool:
    return draft.message.get("role") == "assistant"
