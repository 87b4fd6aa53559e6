"""The difference between two requests, and between two runs of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from promptkit.apis.parts import ITEM_FIELDS, items_of
from promptkit.compare.changes import Change, Comparison
from promptkit.compare.sides import Side, explained, is_unknown
from promptkit.compare.wording import Line, change_lines, plain
from promptkit.records.errors import MismatchError, Problem
from promptkit.records.pointers import split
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


@dataclass(frozen=True, slots=True, kw_only=True)
class Diff:
    """The differences between two requests, runs or pinned versions."""

    requests: tuple[RequestDiff, ...]
    only_first: tuple[str, ...] = ()
    """The requests of the first run that the second has no counterpart of."""
    only_second: tuple[str, ...] = ()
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
        return bool(self.changes or self.only_first or self.only_second)

    @property
    def matched(self) -> bool:
        """Whether everything was compared, and nothing differs."""
        return not self.differs and not self.unknown

    def raise_for_mismatch(self) -> None:
        """Raise MismatchError, an AssertionError, unless `matched`."""
        if not self.matched:
            raise MismatchError("the requests do not match\n" + plain(diff_lines(self)))


def diff_sides(first: Side, second: Side) -> RequestDiff:
    held = max((side.held for side in (first, second) if side.held is not None), default=None)
    comparison = Comparison(first.body, second.body, held)
    known = [change for change in comparison.changes() if not is_unknown(change, first, second)]
    return RequestDiff(
        first=first.name,
        second=second.name,
        changes=tuple(explained(known, first, second)),
        shared_items=_shared_items(known, first, second),
        unknown=tuple(dict.fromkeys(first.unknown + second.unknown)),
        rules=tuple(sorted(comparison.rules)),
    )


def _shared_items(changes: Sequence[Change], first: Side, second: Side) -> int:
    ends = [len(items_of(side.body)) for side in (first, second)]
    for change in changes:
        for name, *rest in map(split, (change.pointer, change.new_pointer)):
            if name in ITEM_FIELDS:
                ends.append(int(rest[0]) if rest and rest[0].isdecimal() else 0)
    return min(ends)


def diff_lines(diff: Diff, *, full: bool = False) -> Iterator[Line]:
    shown: set[bytes] = set()
    for request in diff.requests:
        if request.changes:
            yield from _request_lines(request, shown, full)
            yield []
    for run, names in (("first", diff.only_first), ("second", diff.only_second)):
        if names:
            yield [("heading", f"Only in the {run} run: {some(names)}.")]
    yield [("heading", _summary(diff))]
    for sentence in (*_closing(diff), *diff.notes):
        yield [("same", sentence)]


def _request_lines(request: RequestDiff, shown: set[bytes], full: bool) -> Iterator[Line]:
    """Later requests of a run carry earlier items, so a change is spelt out only the first time."""
    yield [("removed", f"--- {request.first}")]
    yield [("added", f"+++ {request.second}")]
    if request.shared_items:
        yield [("quiet", f"  shared prefix: {counted(request.shared_items, 'item')}")]
    keys = [compact([change.kind, change.pointer, change.before, change.after]) for change in request.changes]
    fresh = [change for change, key in zip(request.changes, keys, strict=True) if key not in shown]
    shown.update(keys)
    if repeated := len(request.changes) - len(fresh):
        yield [("quiet", f"  as above: {counted(repeated, 'change')}")]
    for change in fresh if full else fresh[:_MAX_CHANGES]:
        yield from change_lines(change, full=full)
    if not full and len(fresh) > _MAX_CHANGES:
        yield [("quiet", f"  and {len(fresh) - _MAX_CHANGES} more; --full shows all")]


def _summary(diff: Diff) -> str:
    total, differing = len(diff.requests), sum(bool(request.changes) for request in diff.requests)
    if differing:
        return counted(len(diff.changes), "change") + (
            f" in {differing} of {total} requests." if total > 1 else "."
        )
    scope = f" in {counted(total, 'request')}" if total > 1 or diff.differs else ""
    return f"No differences{scope}{', as far as is known' * bool(diff.unknown)}."


def _closing(diff: Diff) -> Iterator[str]:
    if diff.unknown:
        yield f"Not compared, because unknown: {some(diff.unknown)}."
    instructions = {request.instructions_agree for request in diff.requests}
    tools = {request.tools_agree for request in diff.requests}
    if instructions | tools != {None}:
        yield f"Instructions {_agreement(instructions)}; tool schemas {_agreement(tools)}."
    if accepted := sum(len(request.accepted) for request in diff.requests):
        yield f"Accepted: {counted(accepted, 'difference')}."
    if rules := sorted({rule for request in diff.requests for rule in request.rules}):
        yield f"Rules applied: {', '.join(rules)}."
    ids_differ = any(change.pointer.endswith(_IDS) for change in diff.changes if change.kind == "changed")
    if ids_differ and instructions | tools == {None}:
        yield "Ids differ between any two runs; --parity masks them."


def _agreement(answers: set[bool | None]) -> str:
    return next(_AGREEMENT[answer] for answer in (False, None, True) if answer in answers)
