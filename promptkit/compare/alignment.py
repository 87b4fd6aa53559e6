"""Line up two lists of items, blocks or tools, so that one insertion is one difference."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest

from promptkit.apis.parts import label, prose_of
from promptkit.records.values import Json, as_object, compact

Pair = tuple[int | None, int | None]
"""An index on each side, or None on the side that lacks the element."""

_PAYLOAD_KEYS = ("encrypted_content", "image_url", "source")


def fingerprint(part: Json) -> Hashable:
    """What a part says, without the ids and markers that differ between copies of it."""
    if not isinstance(part, dict):
        return compact(part)
    said = prose_of(part) or compact([part.get(key) for key in _PAYLOAD_KEYS])
    return label(part), said


def align(first: Sequence[Json], second: Sequence[Json]) -> list[Pair]:
    """Pair elements that say the same, then those of the same kind that lie between them."""
    ours, theirs = list(map(fingerprint, first)), list(map(fingerprint, second))
    pairs = list(_matched(ours, theirs, range(len(first)), range(len(second)), _unpaired))
    # An element that turns up elsewhere on the other side has moved, and is no edit of its neighbour.
    moved = {ours[left] for left, right in pairs if right is None and left is not None}
    moved &= {theirs[right] for left, right in pairs if left is None and right is not None}
    our_kinds = [object() if key in moved else _kind(part) for key, part in zip(ours, first, strict=True)]
    their_kinds = [
        object() if key in moved else _kind(part) for key, part in zip(theirs, second, strict=True)
    ]

    def by_place(left: range, right: range) -> Iterator[Pair]:
        """A null has no kind, and stands for whatever the other side has in its place."""
        holes = any(first[index] is None for index in left) or any(second[index] is None for index in right)
        return zip_longest(left, right) if holes else _unpaired(left, right)

    def by_kind(left: range, right: range) -> Iterator[Pair]:
        return _matched(our_kinds, their_kinds, left, right, by_place)

    return list(_matched(ours, theirs, range(len(first)), range(len(second)), by_kind))


def _kind(part: Json) -> str:
    return label(part) if as_object(part) else type(part).__name__


def _matched(
    ours: Sequence[Hashable],
    theirs: Sequence[Hashable],
    left: range,
    right: range,
    between: Callable[[range, range], Iterator[Pair]],
) -> Iterator[Pair]:
    matcher = SequenceMatcher(None, ours[left.start : left.stop], theirs[right.start : right.stop], False)
    for operation, left_start, left_end, right_start, right_end in matcher.get_opcodes():
        lefts, rights = left[left_start:left_end], right[right_start:right_end]
        yield from zip(lefts, rights, strict=True) if operation == "equal" else between(lefts, rights)


def _unpaired(left: range, right: range) -> Iterator[Pair]:
    yield from ((index, None) for index in left)
    yield from ((None, index) for index in right)
