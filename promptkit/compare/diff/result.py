"""The difference between two requests, and between two runs of them."""

from collections.abc import Sequence
from dataclasses import dataclass

from promptkit.apis.parts import ITEM_FIELDS, items_of
from promptkit.compare.changes import Change, Comparison
from promptkit.compare.sides import Side, explained, is_unknown
from promptkit.records.errors import MismatchError, Problem
from promptkit.records.pointers import split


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
            from promptkit.compare.diff.wording import diff_lines
            from promptkit.compare.wording import plain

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
