"""Turn the lines of one context into its list of messages."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from promptkit.agents.claude.rebuild.drafts import MessageDraft, Style
from promptkit.agents.claude.rebuild.turns import UserTurn, assistant_turn
from promptkit.agents.claude.rebuild.versions import version_of
from promptkit.agents.claude.transcript.attachments import UNSAVED
from promptkit.agents.claude.transcript.nodes import Kind, Node, Reply
from promptkit.files.places import RecordReader

_UNSENT = (Kind.NOTE, Kind.BOUNDARY)


class _Turn(NamedTuple):
    """A reply with the lines that led to it. The last turn of a context still awaits its reply."""

    before: tuple[Node, ...]
    reply: Reply | None = None
    spoken: tuple[Node, ...] = ()
    """The reply's own lines."""


class Conversation:
    """Remembers the turns of the context it last made, since the next one mostly repeats them."""

    def __init__(self, records: RecordReader) -> None:
        self._records = records
        self._style: Style | None = None
        self._made: dict[Hashable, list[MessageDraft]] = {}

    def messages(self, lines: Sequence[Node], style: Style, effort: str | None) -> list[MessageDraft]:
        """`effort` is that of the request itself, where the model takes it from the conversation."""
        earlier = self._made if style == self._style else {}
        self._style, self._made = style, {}
        drafts: list[MessageDraft] = []
        stated: str | None = None
        turns = list(_turns(lines))
        prompted = max((at for at, turn in enumerate(turns) if _has_prompt(turn.before)), default=-1)
        for number, (between, reply, spoken) in enumerate(turns):
            wanted = reply.effort if reply and effort else effort
            change = wanted if wanted != stated else None
            stated = wanted or stated
            is_running = number > prompted
            key = (between, spoken, change, number, is_running and any(line.is_tool_hook for line in between))
            made = earlier.get(key)
            if made is None:
                made = self._user_turn(between, style, change, number, is_running=is_running)
                if reply:
                    made.append(assistant_turn(reply, spoken, self._records, style))
            self._made[key] = made
            drafts += made
        return drafts

    def _user_turn(
        self, between: Sequence[Node], style: Style, effort: str | None, number: int, *, is_running: bool
    ) -> list[MessageDraft]:
        opens_context = number == 0 and not style.worded
        has_agent_result = any(line.sidechain and line.kind is Kind.RESULT for line in between)
        is_agent_step = has_agent_result and not style.worded
        if is_agent_step and _misses_reminder(style, number):
            between = [*between, unsaved(Kind.ATTACHMENT, between[-1])]
        turn = UserTurn(self._records, style, is_running=is_running)
        drafts = turn.build(between, opens_context=opens_context, effort=effort)
        if not drafts and not style.worded:
            # Such as the nudge after a reply that was cut short, which later requests leave out.
            drafts = [MessageDraft({"role": "user", "content": UNSAVED}, may_shift=True).settle()]
        if is_agent_step and drafts:
            drafts[0].assumptions["/content"] = "This version does not save the reminders of a sub-agent."
            drafts[0].may_shift |= style.system_turns
        return drafts


def unsaved(kind: Kind, beside: Node) -> Node:
    """An empty line that stands for one which Claude Code sent and did not save."""
    return replace(beside, kind=kind, subtype="", length=0, reply=None, bridged=False)


def prompts_that_move_lines(lines: Sequence[Node]) -> Iterator[Node]:
    """While a turn runs, some lines are held back or stand apart. The next prompt puts them in place."""
    waits = False
    for line in lines:
        if line.held_back or (line.is_tool_hook and version_of(line.version).tool_hooks_apart):
            waits = True
        elif waits and line.kind is Kind.PROMPT:
            waits = False
            yield line


def _has_prompt(lines: Sequence[Node]) -> bool:
    return any(line.kind is Kind.PROMPT for line in lines)


def _misses_reminder(style: Style, turn: int) -> bool:
    often = style.rules.unsaved_in_agents
    once = often == "once" or (often == "once if it can delegate" and style.can_delegate)
    return often == "always" or (once and turn == 1)


def _turns(lines: Sequence[Node]) -> Iterator[_Turn]:
    before: list[Node] = []
    after: list[Node] = []
    spoken: list[Node] = []
    reply: Reply | None = None
    for line in lines:
        if line.kind is not Kind.REPLY:
            if line.kind not in _UNSENT:
                after.append(line)
        elif line.reply is reply:
            spoken.append(line)
        elif line.reply and line.reply.says_something:
            if reply:
                yield _Turn(tuple(before), reply, tuple(spoken))
            before, after, reply, spoken = after, [], line.reply, [line]
    if reply:
        yield _Turn(tuple(before), reply, tuple(spoken))
    yield _Turn(tuple(after))
