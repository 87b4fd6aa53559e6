"""The difference between two requests, and between two runs of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from promptkit.compare.changes import Change
from promptkit.compare.replay.report import Verdict, verdict_lines
from promptkit.compare.wording import WHOLE_REQUEST, StyledLine, change_lines, plain
from promptkit.records.errors import MismatchError, Problem
from promptkit.records.values import compact
from promptkit.wording.phrases import counted, some

_MAX_CHANGES = 40
_IDS = ("/id", "/call_id", "/prompt_cache_key")
_AGREEMENT = {True: "agree", False: "differ", None: "are unknown"}


@dataclass(frozen=True, slots=True, kw_only=True)
class RequestDiff:
    """How a second request differs from a first."""

    first: str
    second: str
    changes: tuple[Change, ...]
    shared_items: int = 0
    """How many leading items are the same in both."""
    unknown: tuple[str, ...] = ()
    """What either side cannot tell, and so was not compared."""
    rules: tuple[str, ...] = ()
    accepted: tuple[Change, ...] = ()
    """Differences that a parity check was told to accept."""
    instructions_agree: bool | None = None
    """Set by a parity check, as is `tools_agree`, unless that part is unknown."""
    tools_agree: bool | None = None

    @property
    def matched(self) -> bool:
        """Whether all of it was compared, and nothing differs."""
        return not self.changes and not self.unknown


@dataclass(frozen=True, slots=True, kw_only=True)
class Diff:
    """The differences between two requests, runs or pinned versions."""

    requests: tuple[RequestDiff, ...]
    only_first: tuple[str, ...] = ()
    """The requests of the first run that the second has no counterpart of."""
    only_second: tuple[str, ...] = ()
    departures: tuple[Verdict, ...] = ()
    """For a parity check, the requests that were not sent as their own side's record says."""
    notes: tuple[str, ...] = ()
    problems: tuple[Problem, ...] = ()

    @property
    def changes(self) -> list[Change]:
        return [change for request in self.requests for change in request.changes]

    @property
    def unknown(self) -> list[str]:
        return list(dict.fromkeys(pointer for request in self.requests for pointer in request.unknown))

    @property
    def differs(self) -> bool:
        has_changes = any(request.changes for request in self.requests)
        return has_changes or bool(self.only_first or self.only_second or self.departures)

    @property
    def matched(self) -> bool:
        """Whether everything was compared, and nothing differs."""
        return not self.differs and not self.unknown

    def raise_for_mismatch(self) -> None:
        """Raise MismatchError, an AssertionError, unless `matched`."""
        if not self.matched:
            heading = "" if self.only_first else "the requests do not match\n"
            raise MismatchError(heading + plain(diff_lines(self)))


def diff_lines(diff: Diff, *, full: bool = False) -> Iterator[StyledLine]:
    """What is missing, since it may explain the rest; then each change, and the tally."""
    if diff.only_first:
        total = len(diff.requests) + len(diff.only_first)
        sentence = (
            f"The second run stopped early: it has {len(diff.requests)} of the first's {total} requests."
        )
        yield [("heading", sentence)]
    for run, names in (("first", diff.only_first), ("second", diff.only_second)):
        if names:
            yield [("heading", f"Only in the {run} run: {some(names)}.")]
    if diff.only_first or diff.only_second:
        yield []
    shown = _Shown()
    for request in diff.requests:
        if request.changes:
            yield from _request_lines(request, shown, full)
            yield []
    yield from _departure_lines(diff.departures, full)
    yield [("heading", _summary(diff))]
    for sentence in (*_closing(diff), *diff.notes):
        yield [("same", sentence)]


class _Shown:
    """The changes that have been spelt out, which later requests of a run carry too."""

    def __init__(self) -> None:
        self._contents: set[bytes] = set()
        self._objects: set[int] = set()

    def fresh(self, changes: Sequence[Change]) -> list[Change]:
        # Requests mostly share the very objects, which can be passed over without encoding them.
        unseen = [change for change in changes if id(change) not in self._objects]
        keys = [compact([change.kind, change.pointer, change.before, change.after]) for change in unseen]
        fresh = [change for change, key in zip(unseen, keys, strict=True) if key not in self._contents]
        self._contents.update(keys)
        self._objects.update(map(id, unseen))
        return fresh


def _request_lines(request: RequestDiff, shown: _Shown, full: bool) -> Iterator[StyledLine]:
    yield [("removed", f"--- {request.first}")]
    yield [("added", f"+++ {request.second}")]
    if request.shared_items:
        yield [("quiet", f"  shared prefix: {counted(request.shared_items, 'item')}")]
    fresh = shown.fresh(request.changes)
    if repeated := len(request.changes) - len(fresh):
        yield [("quiet", f"  as above: {counted(repeated, 'change')}")]
    for change in fresh if full else fresh[:_MAX_CHANGES]:
        yield from change_lines(change, full=full)
    if not full and len(fresh) > _MAX_CHANGES:
        yield [("quiet", f"  and {len(fresh) - _MAX_CHANGES} more; --full shows all")]


def _departure_lines(departures: Sequence[Verdict], full: bool) -> Iterator[StyledLine]:
    if departures:
        yield [("heading", "These were not sent as their own record says; they read [-record-]{+sent+}.")]
        yield from verdict_lines(departures, full=full)
        yield []


def _summary(diff: Diff) -> str:
    total, differing = len(diff.requests), sum(bool(request.changes) for request in diff.requests)
    if differing:
        changes = counted(sum(len(request.changes) for request in diff.requests), "change")
        return f"{changes} in {differing} of {total} requests." if total > 1 else f"{changes}."
    if diff.differs:
        return f"No other differences in {counted(total, 'request')}."
    scope = f" in {counted(total, 'request')}" if total > 1 else ""
    return f"No differences{scope}, as far as is known." if diff.unknown else f"No differences{scope}."


def _closing(diff: Diff) -> Iterator[str]:
    if diff.unknown:
        places = [pointer or WHOLE_REQUEST for pointer in diff.unknown]
        yield f"Not compared, because unknown: {some(places)}."
    instructions = {request.instructions_agree for request in diff.requests}
    tools = {request.tools_agree for request in diff.requests}
    if (instructions | tools) - {None}:
        yield f"Instructions {_agreement(instructions)}; tool schemas {_agreement(tools)}."
    if accepted := sum(len(request.accepted) for request in diff.requests):
        yield f"Accepted: {counted(accepted, 'difference')}."
    if rules := sorted({rule for request in diff.requests for rule in request.rules}):
        yield f"Rules applied: {', '.join(rules)}."
    changes = (change for request in diff.requests for change in request.changes)
    ids_differ = any(change.kind == "changed" and change.pointer.endswith(_IDS) for change in changes)
    if ids_differ and instructions | tools == {None}:
        yield "Ids differ between any two runs; --parity masks them."


def _agreement(answers: set[bool | None]) -> str:
    return next(_AGREEMENT[answer] for answer in (False, None, True) if answer in answers)
