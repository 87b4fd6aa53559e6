"""Mask two runs side by side, and check that each hidden value keeps its counterpart."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from promptkit.apis.parts import items_field, items_of, value_at
from promptkit.compare.changes import Change
from promptkit.compare.diff.series import Places, common_start
from promptkit.compare.parity.masks import Folder, Hidden, Masked, Masker, folders_named
from promptkit.compare.parity.neutral import instructions_item
from promptkit.compare.sides import Side
from promptkit.records.pointers import join
from promptkit.records.rebuilt import GAP
from promptkit.records.values import Json, as_text


class Counterparts:
    """Which value of my run stands for which of the native one's. Each keeps its first counterpart."""

    def __init__(self) -> None:
        self.maskers = Masker(), Masker()
        self._mine: dict[tuple[str, str], str] = {}
        self._native: dict[tuple[str, str], str] = {}

    def agree(self, mask: str, native: str, mine: str) -> bool:
        if (mask, native) not in self._mine and (mask, mine) not in self._native:
            self._mine[mask, native], self._native[mask, mine] = mine, native
        return self._mine.get((mask, native)) == mine

    def meet_folders(self, mask: str, native: str, mine: str) -> None:
        """A folder inside a known one is no new folder, so the rest of its path must be equal."""
        ours, theirs = (masker.folders for masker in self.maskers)
        known = [pair for pair in ours if pair.mask == mask]
        if not any(_lies_in(native, pair.own) or _lies_in(mine, pair.other) for pair in known):
            name = mask.replace("-", " ")
            token = f"<{name} {len(known) + 1}>" if known else f"<{name}>"
            ours.append(Folder(mask, token, native, mine))
            theirs.append(Folder(mask, token, mine, native))
            # One folder may lie inside another, as an agent's home may in the workspace, or the reverse.
            for folders in (ours, theirs):
                folders.sort(key=lambda folder: -len(folder.own))


@dataclass
class _Request:
    """One side's latest request, under the masks."""

    items: list[Json] = field(default_factory=list)
    masked_items: list[Masked] = field(default_factory=list)
    fields: dict[str, Masked] = field(default_factory=dict)
    items_field: str = "input"


class ThreadMasks:
    """Masks the requests of one pair of threads in order. An item that stays is masked once."""

    def __init__(self, counterparts: Counterparts) -> None:
        self._counterparts = counterparts
        self._requests = _Request(), _Request()
        self._first_sent: dict[tuple[int, str, int], str] = {}
        """By a native item's position, mask and ordinal: the value that first stood there in my run."""
        self._consistent: set[Places] = set()
        """The pairs of items that need no second look."""

    def mask(self, native: Side, mine: Side) -> tuple[Side, Side]:
        sides, maskers = (native, mine), self._counterparts.maskers
        kept = [
            common_start(items_of(side.body), last.items)
            for side, last in zip(sides, self._requests, strict=True)
        ]
        ours, theirs = (folders_named(side.body, items_of(side.body)[min(kept) :]) for side in sides)
        known = len(maskers[0].folders)
        for (mask, natives), (_, mines) in zip(ours, theirs, strict=True):
            for pair in zip(natives, mines, strict=False):
                self._counterparts.meet_folders(mask, *pair)
        if len(maskers[0].folders) > known:
            kept = [0, 0]
        if kept != [len(request.items) for request in self._requests]:
            self._first_sent = {key: value for key, value in self._first_sent.items() if key[0] < kept[0]}
            self._consistent = {pair for pair in self._consistent if pair[0] < kept[0] and pair[1] < kept[1]}
        native, mine = map(_mask, sides, maskers, self._requests, kept)
        return native, mine

    def inconsistencies(self, paired_items: Iterable[Places]) -> Iterator[tuple[str, Change]]:
        """Each hidden value of the latest requests that stands against another than before, with its mask."""
        native, mine = self._requests
        for name, part in native.fields.items():
            if name in mine.fields:
                yield from self._in_part(part, mine.fields[name], join(name), join(name), -1)
        for left, right in sorted(set(paired_items) - self._consistent):
            at, new_at = join(native.items_field, left), join(mine.items_field, right)
            found = list(self._in_part(native.masked_items[left], mine.masked_items[right], at, new_at, left))
            if not found:
                self._consistent.add((left, right))
            yield from found

    def _in_part(
        self, native: Masked, mine: Masked, at: str, new_at: str, item: int
    ) -> Iterator[tuple[str, Change]]:
        for mask in sorted(native.rules):
            ours, theirs = ([each for each in part.hidden if each.mask == mask] for part in (native, mine))
            if len(ours) != len(theirs):  # the masked parts differ too, or only one item has an id
                continue
            for ordinal, (old, new) in enumerate(zip(ours, theirs, strict=True)):
                if old.is_name:
                    scope = mask + at if mask == "cache-key" else mask
                    is_consistent = self._counterparts.agree(scope, old.value, new.value)
                else:
                    is_consistent = self._first_sent.setdefault((item, mask, ordinal), new.value) == new.value
                if not is_consistent:
                    yield mask, _change(old, new, at, new_at)


def _mask(side: Side, masker: Masker, request: _Request, kept: int) -> Side:
    name = request.items_field = items_field(side.body)
    request.fields = {key: masker.field(key, value) for key, value in side.body.items()}
    request.items = items_of(side.body)
    instructions = instructions_item(side.body)
    request.masked_items[kept:] = [
        masker.item(item, has_id=name == "input", is_instructions=number == instructions)
        for number, item in enumerate(request.items[kept:], kept)
    ]
    body = {key: part.value for key, part in request.fields.items()}
    if request.items:
        body[name] = [part.value for part in request.masked_items]
    rules = side.rules.union(*(part.rules for part in (*request.fields.values(), *request.masked_items)))
    unknown = tuple(pointer for pointer in side.unknown if not pointer.endswith("/id"))
    excerpts = {pointer: _pieces(as_text(value_at(body, pointer))) for pointer in side.excerpts}
    # Every client keeps its own bookkeeping on the outputs that it sends back, so all count as held.
    held = len(request.items) if name == "input" else side.held
    return replace(
        side, body=body, unknown=unknown, excerpts=excerpts, rules=rules, held=held, unmasked=side.body
    )


def _pieces(excerpt: str) -> list[str | None]:
    """An excerpt again, from its masked text."""
    return [piece for stretch in excerpt.split(GAP) for piece in (None, stretch)][1:]


def _change(old: Hidden, new: Hidden, at: str, new_at: str) -> Change:
    return Change(
        kind="changed",
        pointer=at + old.pointer,
        new_pointer=new_at + new.pointer,
        before=old.value,
        after=new.value,
    )


def _lies_in(path: str, folder: str) -> bool:
    return path == folder or path.startswith((f"{folder}/", f"{folder}\\"))
