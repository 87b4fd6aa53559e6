"""Compare the requests of two threads in order.

Each request repeats the one before, so comparing each anew would take quadratic time. A part that
is the same as in the request before keeps the changes that were found in it then.
"""

import re
from dataclasses import dataclass
from itertools import filterfalse, islice, takewhile

from promptkit.apis.parts import common_start, items_field, items_of, same, value_at
from promptkit.compare.changes import Change, Comparison
from promptkit.compare.diff.result import RequestDiff
from promptkit.compare.replay.judge import RedactedPlaces
from promptkit.compare.rules import ABSENT
from promptkit.compare.sides import Side, explained, is_unknown
from promptkit.records.pointers import join, split, within
from promptkit.records.values import Json, as_text
from promptkit.secrets.names import may_be_sensitive
from promptkit.secrets.placeholders import MASK

Positions = tuple[int, int]
"""The position of an item on each side."""


@dataclass(frozen=True, slots=True)
class _ItemChange:
    change: Change
    is_known: bool
    places: Positions

    @property
    def is_unpaired(self) -> bool:
        """Whether a whole item was added, removed or moved."""
        return self.change.kind != "changed" and self.change.pointer.count("/") == 2


@dataclass(frozen=True, slots=True)
class _ComparedField:
    given: list[Json]
    """All that the changes depend on."""
    changes: list[Change]
    rules: set[str]


class Series:
    """Compares one pair of requests after another."""

    def __init__(self) -> None:
        self._items: tuple[list[Json], list[Json]] = ([], [])
        self._found: list[_ItemChange] = []
        self._known: list[Change] = []
        self._last = Comparison({}, {})
        self._can_go_on = False
        self._fields: dict[str, _ComparedField] = {}
        self._redacted = RedactedPlaces()

    def compare(self, first: Side, second: Side) -> RequestDiff:
        first, second = first.beside(second), second.beside(first)
        ours, theirs = items_field(first.body), items_field(second.body)
        are_lists = ours == theirs and all(isinstance(side.body.get(ours), list) for side in (first, second))
        if not are_lists:
            self._items, self._found, self._known, self._last = ([], []), [], [], Comparison({}, {})
        changes: list[Change] = []
        rules = set(first.rules | second.rules)
        for name in {**first.body, **second.body}:
            is_items = are_lists and name == ours
            found, needed = self._in_items(first, second) if is_items else self._in_field(name, first, second)
            changes += found
            rules |= needed
        hidden = [
            place
            for place in self._redacted.places_in(first.body, first.kept)
            if _hides_more_than_credentials(place, as_text(value_at(first.body, place)))
        ]
        return RequestDiff(
            first=first.name,
            second=second.name,
            changes=tuple(changes),
            shared_items=self._shared_items(),
            unknown=tuple(dict.fromkeys([*first.unknown, *second.unknown, *hidden])),
            rules=tuple(sorted(rules)),
        )

    @property
    def settled(self) -> Positions:
        """How many leading items of the latest two requests are paired as in the two before."""
        return self._last.settled

    def paired_items(self, start: Positions) -> list[Positions]:
        """The items of the latest two requests that stand for one another, from `start` on either side."""
        unpaired = [found for found in self._found if found.is_unpaired]
        gone = {found.places[0] for found in unpaired if found.change.kind != "added"}
        new = {found.places[1] for found in unpaired if found.change.kind != "removed"}
        lefts = filterfalse(gone.__contains__, reversed(range(len(self._items[0]))))
        rights = filterfalse(new.__contains__, reversed(range(len(self._items[1]))))
        pairs = takewhile(lambda pair: not is_before(pair, start), zip(lefts, rights, strict=False))
        moved = (found.places for found in unpaired if found.change.kind == "moved")
        return sorted([*pairs, *(pair for pair in moved if not is_before(pair, start))])

    def _in_field(self, name: str, first: Side, second: Side) -> tuple[list[Change], set[str]]:
        given = [[side.body.get(name, ABSENT), side.unknown, side.is_rebuilt] for side in (first, second)]
        last = self._fields.get(name)
        if last is None or not same(given, last.given):
            comparison = _comparison(first, second)
            known = [each for each in comparison.changes_in(name) if not is_unknown(each, first, second)]
            last = self._fields[name] = _ComparedField(
                given, explained(known, first, second), comparison.rules
            )
        return last.changes, last.rules

    def _in_items(self, first: Side, second: Side) -> tuple[list[Change], set[str]]:
        name, items = items_field(first.body), (items_of(first.body), items_of(second.body))
        is_hidden = within(join(name), first.unknown + second.unknown)
        kept = (0, 0)
        if self._can_go_on and not is_hidden:
            kept = (
                common_start(items[0], self._items[0], first.kept),
                common_start(items[1], self._items[1], second.kept),
            )
        comparison = _comparison(first, second)
        comparison.skip(self._go_back_to(kept), self._last)
        self._items, self._can_go_on = items, not is_hidden
        for change in comparison.changes_in(name):
            is_known = not is_unknown(change, first, second)
            places = int(split(change.pointer)[1]), int(split(change.new_pointer)[1])
            self._found.append(_ItemChange(change, is_known, places))
            self._known += explained([change], first, second) if is_known else []
            if change.kind == "moved" and self._found[-1].is_unpaired:  # it may reach across any place
                self._can_go_on = False
        self._last = comparison
        return self._known, comparison.rules

    def _go_back_to(self, kept: Positions) -> Positions:
        """Forget all after the last pair of items that both requests have kept, and say where that is."""
        left, right = map(len, self._items)
        while self._found:
            last, back = self._found[-1], max(left - kept[0], right - kept[1], 0)
            # An item with no counterpart may find one among the new items, unless a pair follows it.
            spare = 1 if last.is_unpaired and last.change.kind != "added" else 0
            if left - back > last.places[0] + spare and min(kept):
                break
            left, right = last.places
            self._found.pop()
            if last.is_known:
                self._known.pop()
        back = max(left - kept[0], right - kept[1], 0)
        return (left - back, right - back) if min(kept) else (0, 0)

    def _shared_items(self) -> int:
        known = (found for found in self._found if found.is_known)
        deciding = islice(known, 1) if self._can_go_on else known
        return min(*map(len, self._items), *(min(found.places) for found in deciding))


def is_before(pair: Positions, start: Positions) -> bool:
    return pair[0] < start[0] and pair[1] < start[1]


def _hides_more_than_credentials(pointer: str, text: str) -> bool:
    """Any two hidden values look equal, and only a credential may differ without that counting."""
    if any(may_be_sensitive(step.removesuffix("s")) for step in split(pointer)):
        return False
    before = (re.search(r"[?&]([\w.-]+)=\Z", piece) for piece in text.split(MASK)[:-1])
    return not all(field and may_be_sensitive(f"query_{field[1]}") for field in before)


def _comparison(first: Side, second: Side) -> Comparison:
    api = second.api if first.is_api_guessed else first.api
    is_one_rebuilt = first.is_rebuilt != second.is_rebuilt
    return Comparison(
        first.body, second.body, api=api, held=(first.held, second.held), is_one_rebuilt=is_one_rebuilt
    )
