"""The difference between two requests, and between two runs of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from promptkit.compare.changes import Change, ChangeKind, Comparison
from promptkit.compare.subjects import Side, explained, is_unknown
from promptkit.explain.parts import items_field, items_of
from promptkit.records.errors import MismatchError
from promptkit.records.pointers import join, split, within


@dataclass(frozen=True, slots=True)
class AlignedItem:
    """An input item or message, with its place on each side that has it."""

    kind: ChangeKind | Literal["same"]
    pointer: str | None
    new_pointer: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class RequestDiff:
    """How a second request differs from a first."""

    first: str
    second: str
    changes: tuple[Change, ...]
    items: tuple[AlignedItem, ...] = ()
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
            from promptkit.compare.diff_wording import diff_lines
            from promptkit.compare.wording import plain

            raise MismatchError("the requests do not match\n" + plain(diff_lines(self)))


def diff_sides(first: Side, second: Side) -> RequestDiff:
    held = max((side.held for side in (first, second) if side.held is not None), default=None)
    comparison = Comparison(first.body, second.body, held)
    known = [change for change in comparison.changes() if not is_unknown(change, first, second)]
    items = tuple(_aligned_items(known, first, second))
    return RequestDiff(
        first=first.name,
        second=second.name,
        changes=tuple(explained(known, first, second)),
        items=items,
        shared_items=next((number for number, item in enumerate(items) if item.kind != "same"), len(items)),
        unknown=tuple(dict.fromkeys(first.unknown + second.unknown)),
        rules=tuple(sorted(comparison.rules)),
    )


def _aligned_items(changes: Sequence[Change], first: Side, second: Side) -> Iterator[AlignedItem]:
    """In the second request's order, with removed items where they stood."""
    olds, news = (
        [join(items_field(side.body), index) for index in range(len(items_of(side.body)))]
        for side in (first, second)
    )
    of_items = [change for change in changes if within(change.pointer, [join(items_field(first.body))])]
    whole = [change for change in of_items if len(split(change.pointer)) == 2]
    added = {change.new_pointer for change in whole if change.kind == "added"}
    removed = {change.pointer for change in whole if change.kind == "removed"}
    moved = {change.new_pointer: change.pointer for change in whole if change.kind == "moved"}
    edited = {
        join(*split(change.pointer)[:2])
        for change in of_items
        if change not in whole or change.kind == "changed"
    }
    pending = [old for old in reversed(olds) if old not in moved.values()]
    for new in news:
        while pending and pending[-1] in removed:
            yield AlignedItem("removed", pending.pop(), None)
        if new in moved:
            yield AlignedItem("moved", moved[new], new)
        elif new in added or not pending:
            yield AlignedItem("added", None, new)
        else:
            old = pending.pop()
            yield AlignedItem("changed" if old in edited else "same", old, new)
    yield from (AlignedItem("removed", old, None) for old in reversed(pending))
