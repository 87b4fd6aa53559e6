"""Say what is unknown or only assumed in messages that no request log confirms."""

from collections.abc import Iterator, Sequence
from itertools import dropwhile

from promptkit.history.claude.built import Built
from promptkit.history.claude.calls import Call
from promptkit.history.claude.drafts import Style
from promptkit.history.claude.index import Index
from promptkit.history.claude.nodes import Kind, Node
from promptkit.history.claude.versions import takes_system_turns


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


def mark_assumed_layout(built: Built, lines: Sequence[Node], call: Call, style: Style, index: Index) -> None:
    """A pointer cannot say that a message may be missing, so such a doubt covers the whole list."""
    if doubts := list(dict.fromkeys(_list_doubts(built, lines, call, style, index))):
        built.assumed.append("/messages")
        built.notes += doubts
        return
    loose = [f"/messages/{at}/content" for at, draft in enumerate(built.drafts) if draft.doubtful]
    if loose := [pointer for pointer in loose if pointer not in built.unknown]:
        built.assumed += loose
        built.notes.append("The transcript does not show how the blocks of some messages were arranged.")


def _list_doubts(
    built: Built, lines: Sequence[Node], call: Call, style: Style, index: Index
) -> Iterator[str]:
    for line in lines:
        if line.subtype == "microcompact_boundary":
            yield "Claude Code cleared some old tool results, which the transcript still holds."
        elif line in index.compactions and not style.habits.saves_reminders:
            yield "This version attaches files after a compaction without saving them."
        elif (
            line.kind is Kind.REPLY and line.reply and not all(map(index.results.get, line.reply.tool_calls))
        ):
            yield "A tool call has no result; Claude Code drops such a call or makes a result up."
    since_hook = dropwhile(lambda line: not style.sends_apart(line), lines)
    if style.system_turns and any(line.kind is Kind.PROMPT for line in since_hook):
        yield "If the session was resumed, what a tool's hook added moved to a system message."
    if any(draft.may_shift for draft in built.drafts):
        yield "Claude Code may have added or dropped a message without saving that it did."
    if call.boundary and not call.summary_call and "preservedSegment" in index.compactions[call.boundary]:
        yield "The transcript does not say which lines the request for a summary carried."
    if style.habits.saves_reminders and not style.worded and takes_system_turns(style.model) is None:
        yield f"It is not known whether {style.model} got its reminders as system messages."
