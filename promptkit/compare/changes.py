"""Find what differs between two request bodies: settle what the rules can, align lists, then deepdiff."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from promptkit.apis.parts import ITEM_FIELDS, place_in, same
from promptkit.compare.alignment import align, fingerprint
from promptkit.compare.rules import ABSENT, RULES, SAFEGUARDS, SERVER_OUTPUTS, BothValues, Rule
from promptkit.records.errors import InputError, StrPath
from promptkit.records.pointers import join
from promptkit.records.rebuilt import Api
from promptkit.records.values import Json, JsonObject

if TYPE_CHECKING:
    from promptkit.records.text import Origin

ChangeKind = Literal["changed", "added", "removed", "moved"]
TOO_DEEP = "it is nested too deeply to compare"

Settle = Callable[[int | None, int | None], BothValues | None]


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
    """One difference between a first request and a second."""

    kind: ChangeKind
    pointer: str
    """The place in the first request; for something added, where it would stand."""
    new_pointer: str
    """The place in the second request; for something removed, where it would stand."""
    before: Json = None
    after: Json = None
    subject: str = ""
    """What the change is in, such as `user message` or `tool apply_patch`."""
    origin: "Origin | None" = None
    """Where the text came from, if history tells."""


@dataclass
class Comparison:
    """The comparison of two bodies. `rules` names those that the changes so far have needed."""

    first: JsonObject
    second: JsonObject
    api: Api = "responses"
    held: tuple[int, int] = (0, 0)
    """On each side, how many leading items are a server's own copies."""
    settled: tuple[int, int] = (0, 0)
    """On each side, how many leading items have been compared already."""
    is_one_rebuilt: bool = False
    rules: set[str] = field(default_factory=set)
    first_needed: dict[str, int] = field(default_factory=dict)
    """For each rule that an item has needed, the position of the first such item on the first side."""

    def skip(self, settled: tuple[int, int], earlier: "Comparison") -> None:
        """Leave out leading items that an earlier comparison covered, and keep the rules they needed."""
        self.settled = settled
        self.first_needed = {name: item for name, item in earlier.first_needed.items() if item < settled[0]}
        self.rules |= self.first_needed.keys()

    def changes(self) -> Iterator[Change]:
        for name in {**self.first, **self.second}:
            yield from self.changes_in(name)

    def changes_in(self, name: str) -> Iterator[Change]:
        """The changes in one field of the bodies."""
        for change in self._field(name):
            pointer = place_in(self.first, change.pointer)
            yield replace(change, pointer=pointer, new_pointer=place_in(self.second, change.new_pointer))

    def _field(self, name: str) -> Iterator[Change]:
        candidates = (*RULES, SAFEGUARDS) if self.is_one_rebuilt else RULES
        rules = [rule for rule in candidates if name in rule.fields and rule.api in (None, self.api)]
        sides = self.first.get(name, ABSENT), self.second.get(name, ABSENT)
        if name in ITEM_FIELDS and _are(list, *sides):
            yield from self._elements(name, *sides, rules, self.settled)
            return
        unsettled, _ = self._settle(*sides, [rule for rule in rules if not rule.first_only])
        if unsettled and _are(list, *unsettled):
            yield from self._elements(name, *unsettled, rules, (0, 0))
        elif unsettled:
            yield from _value_changes(*unsettled, join(name), join(name))

    def _elements(
        self, name: str, first: list[Json], second: list[Json], rules: list[Rule], start: tuple[int, int]
    ) -> Iterator[Change]:
        if same(first[start[0] :], second[start[1] :]):
            return
        held = self.held if name in SERVER_OUTPUTS.fields else (0, 0)

        def settle(left: int | None, right: int | None) -> BothValues | None:
            ours, theirs = ABSENT if left is None else first[left], ABSENT if right is None else second[right]
            holding = [rule for rule in rules if not (rule.first_only and (left or right))]
            if left is not None and right is not None and (left < held[0] or right < held[1]):
                holding.append(SERVER_OUTPUTS)
            unsettled, needed = self._settle(ours, theirs, holding)
            if name in ITEM_FIELDS and left is not None:
                self.first_needed |= {rule: min(left, self.first_needed.get(rule, left)) for rule in needed}
            return unsettled

        yield from _list_changes(first, second, join(name), join(name), settle, start)

    def _settle(self, first: Json, second: Json, rules: Sequence[Rule]) -> tuple[BothValues | None, set[str]]:
        """The two values after the rules. If those make them equal, None and the rules that it took."""
        applied: set[str] = set()
        if same(first, second):
            return None, applied
        for rule in rules:
            values = rule.apply(first, second)
            if values != (first, second):
                applied.add(rule.name)
                first, second = values
                if same(first, second):
                    self.rules |= applied
                    return None, applied
        return (first, second), set()


@contextmanager
def refusing_deep_nesting(path: StrPath | None = None) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise InputError(f"a request cannot be read: {TOO_DEEP}", path) from None


def _list_changes(
    first: list[Json],
    second: list[Json],
    at: str,
    new_at: str,
    settle: Settle,
    start: tuple[int, int] = (0, 0),
) -> Iterator[Change]:
    (next_left, next_right), left_end, right_end = start, len(first), len(second)
    while next_left < left_end and next_right < right_end and not settle(next_left, next_right):
        next_left, next_right = next_left + 1, next_right + 1
    while next_left < left_end and next_right < right_end and not settle(left_end - 1, right_end - 1):
        left_end, right_end = left_end - 1, right_end - 1
    pairs = [
        (None if left is None else next_left + left, None if right is None else next_right + right)
        for left, right in align(first[next_left:left_end], second[next_right:right_end])
    ]
    moves = _moves(first, second, pairs)
    arrivals = set(moves.values())
    for left, right in pairs:
        pointer, new_pointer = at + join(next_left), new_at + join(next_right)
        next_left, next_right = next_left + (left is not None), next_right + (right is not None)
        if left is not None and left in moves:
            right, new_pointer = moves[left], new_at + join(moves[left])
            yield Change(
                kind="moved",
                pointer=pointer,
                new_pointer=new_pointer,
                before=first[left],
                after=second[right],
            )
        elif right in arrivals:
            continue
        if unsettled := settle(left, right):
            yield from _value_changes(*unsettled, pointer, new_pointer)


def _moves(
    first: list[Json], second: list[Json], pairs: list[tuple[int | None, int | None]]
) -> dict[int, int]:
    """Where each element went that was removed in one place and added in another."""
    added: dict[object, list[int]] = {}
    for left, right in reversed(pairs):
        if left is None and right is not None:
            added.setdefault(fingerprint(second[right]), []).append(right)
    removed = [left for left, right in pairs if right is None and left is not None]
    return {left: places.pop() for left in removed if (places := added.get(fingerprint(first[left])))}


def _value_changes(first: Json, second: Json, at: str, new_at: str) -> Iterator[Change]:
    if _are(dict, first, second):
        for pointer, ours, theirs in _deep_differences(first, second):
            yield from _value_changes(ours, theirs, at + pointer, new_at + pointer)
    elif _are(list, first, second):

        def settle(left: int | None, right: int | None) -> BothValues | None:
            sides = ABSENT if left is None else first[left], ABSENT if right is None else second[right]
            return None if same(*sides) else sides

        yield from _list_changes(first, second, at, new_at, settle)
    elif first is ABSENT:
        yield Change(kind="added", pointer=at, new_pointer=new_at, after=second)
    elif second is ABSENT:
        yield Change(kind="removed", pointer=at, new_pointer=new_at, before=first)
    else:
        yield Change(kind="changed", pointer=at, new_pointer=new_at, before=first, after=second)


def _deep_differences(first: JsonObject, second: JsonObject) -> list[tuple[str, Json, Json]]:
    """The places where two objects differ, down to their texts and lists."""
    from deepdiff import DeepDiff

    operators: list[Any] = [_WholeValues()]
    found = DeepDiff(
        first,
        second,
        view="tree",
        custom_operators=operators,
        threshold_to_diff_deeper=0,
        ignore_private_variables=False,  # the default skips keys that start with two underscores
    )
    differences = []
    for report, levels in found.items():
        for level in levels:
            ours = ABSENT if report == "dictionary_item_added" else level.t1
            theirs = ABSENT if report == "dictionary_item_removed" else level.t2
            differences.append((join(*level.path(output_format="list")), ours, theirs))
    return sorted(differences, key=lambda difference: difference[0])


class _WholeValues:
    """A deepdiff operator that leaves lists to alignment, texts to the word diff and numbers to `same`."""

    def match(self, level: Any) -> bool:
        return not _are(dict, level.t1, level.t2)

    def give_up_diffing(self, level: Any, diff_instance: Any) -> bool:
        if not same(level.t1, level.t2):
            diff_instance.custom_report_result("values_changed", level)
        return True


def _are(kind: type, first: Json, second: Json) -> bool:
    return isinstance(first, kind) and isinstance(second, kind)
