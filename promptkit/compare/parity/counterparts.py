"""Mask two runs side by side, and check that each hidden value keeps its counterpart."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from promptkit.apis.parts import (
    INSTRUCTION_FIELDS,
    ITEM_FIELDS,
    common_start,
    is_tool_item,
    items_field,
    items_of,
    same,
    value_at,
)
from promptkit.apis.registry import output_items
from promptkit.compare.changes import Change
from promptkit.compare.diff.series import Positions, Series, is_before
from promptkit.compare.parity.authors import context_texts, typed_texts
from promptkit.compare.parity.masks import (
    FOLDER_TOKENS,
    Folder,
    Hidden,
    Masked,
    Masker,
    folders_named,
    issued_in,
)
from promptkit.compare.parity.neutral import first_message, instructions_item
from promptkit.compare.sides import Side
from promptkit.records.pointers import join
from promptkit.records.rebuilt import GAP
from promptkit.records.values import Json, JsonObject, as_text

if TYPE_CHECKING:
    from promptkit.records.wire import Wire


class Counterparts:
    """Which value of my run stands for which of the native one's. Each keeps its first counterpart."""

    def __init__(self) -> None:
        self.typed: set[str] = set()
        """What a user is known to have typed in either run."""
        children: set[str] = set()
        self.maskers = Masker(self.typed, children), Masker(self.typed, children)
        self._mine: dict[tuple[str, str], str] = {}
        self._native: dict[tuple[str, str], str] = {}

    def agree(self, mask: str, native: str, mine: str) -> bool:
        if (mask, native) not in self._mine and (mask, mine) not in self._native:
            self._mine[mask, native], self._native[mask, mine] = mine, native
        return self._mine.get((mask, native)) == mine

    def echo(self, mask: str, native: str, mine: str) -> bool:
        """A model may write the same id in both runs, or the one that each run has told it."""
        if native == mine:
            self.agree(mask, native, mine)  # if it is the model's own, tools must give it back unchanged
        return mine in (native, self._mine.get((mask, native)))

    def meet_replies(self, native: "Wire", mine: "Wire") -> None:
        """What two replies issued in one place are counterparts, so each run must send back its own."""
        if native.response_id and mine.response_id:
            self.agree("response-ids", native.response_id, mine.response_id)
        outputs = [output_items(wire.api, wire.output) for wire in (native, mine)]
        for items in zip(*outputs, strict=False):
            ids = [as_text(item.get("id")) for item in items]
            if all(ids) and self.agree("response-ids", *ids):
                for masker, id in zip(self.maskers, ids, strict=True):
                    masker.issued_items.add(id)
        ours, theirs = map(issued_in, outputs)
        if [each.mask for each in ours] == [each.mask for each in theirs]:
            for old, new in zip(ours, theirs, strict=True):
                self.agree(old.mask, old.value, new.value)

    def meet_folders(self, mask: str, native: str, mine: str) -> bool:
        """Whether they are new. One inside a known folder is not, so the rest of its path must be equal."""
        ours, theirs = (masker.folders for masker in self.maskers)
        known = [pair for pair in ours if pair.mask == mask]
        if any(_lies_in(native, pair.own) or _lies_in(mine, pair.other) for pair in known):
            return False
        token = f"<{FOLDER_TOKENS[mask]} {len(known) + 1}>" if known else f"<{FOLDER_TOKENS[mask]}>"
        ours.append(Folder(mask, token, native, mine))
        theirs.append(Folder(mask, token, mine, native))
        # One folder may lie inside another, as an agent's home may in the workspace, or the reverse.
        for folders in (ours, theirs):
            folders.sort(key=lambda folder: -len(folder.own))
        return True


class _MaskedThread:
    """One side's latest request under the masks. What the next one repeats is not masked again."""

    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self.body: JsonObject = {}
        """As it was sent."""
        self.fields: dict[str, Masked] = {}
        self.items: list[Masked] = []
        self.kept = 0
        """How many leading items the request before had too."""
        self._values: list[Json] = []
        self._tool_items: list[int] = []
        self._first_needed: dict[str, int] = {}
        """For each mask, the position of the first item that needed it."""

    def take(self, body: JsonObject) -> None:
        """Go on to the next request, and forget what it does not repeat."""
        self.kept = common_start(items_of(body), items_of(self.body))
        self.fields = {
            name: part
            for name, part in self.fields.items()
            if name in body and name not in ITEM_FIELDS and same(body[name], self.body[name])
        }
        self.body = body

    def forget(self) -> None:
        self.kept, self.fields = 0, {}

    def new_fields(self) -> JsonObject:
        return {name: value for name, value in self.body.items() if name not in self.fields}

    def masked(self, side: Side) -> Side:
        """The side whose body was last taken, under the masks."""
        name = items_field(self.body)
        self.fields |= {key: self._masker.field(key, value) for key, value in self.new_fields().items()}
        self._mask_items()
        body = {key: self.fields[key].value for key in self.body}
        if self.items:
            body[name] = self._values
        return replace(
            side,
            body=body,
            unmasked=side.body,
            kept=self.kept,
            unknown=tuple(pointer for pointer in side.unknown if not pointer.endswith("/id")),
            excerpts={pointer: _pieces(as_text(value_at(body, pointer))) for pointer in side.excerpts},
            rules=side.rules.union(self._first_needed, *(part.rules for part in self.fields.values())),
            # Every client keeps its own bookkeeping on the outputs that it sends back, so all count as held.
            held=len(self.items) if name == "input" else side.held,
        )

    def declaring_items(self) -> list[Json]:
        """The masked items that can hold instructions or tools."""
        places = {first_message(self.body), *self._tool_items}
        return [self._values[place] for place in sorted(places) if place < len(self._values)]

    def _mask_items(self) -> None:
        kept, instructions = self.kept, instructions_item(self.body)
        has_ids = items_field(self.body) == "input"
        del self.items[kept:]
        self._tool_items = [place for place in self._tool_items if place < kept]
        self._first_needed = {mask: place for mask, place in self._first_needed.items() if place < kept}
        for place, item in enumerate(items_of(self.body)[kept:], kept):
            self.items.append(self._masker.item(item, has_id=has_ids, is_instructions=place == instructions))
            self._first_needed = dict.fromkeys(self.items[-1].rules, place) | self._first_needed
            if is_tool_item(item):
                self._tool_items.append(place)
        self._values = self._values[:kept] + [part.value for part in self.items[kept:]]


class ThreadMasks:
    """Masks the requests of one pair of threads in order."""

    def __init__(self, counterparts: Counterparts) -> None:
        self._counterparts = counterparts
        self.native, self.mine = map(_MaskedThread, counterparts.maskers)
        self._first_sent: list[dict[tuple[str, int], str]] = []
        """For each native item, by mask and ordinal, the value that first stood there in my run."""
        self._inconsistent: dict[Positions, list[tuple[str, Change]]] = {}

    def mask(self, native: Side, mine: Side) -> tuple[Side, Side]:
        threads = self.native, self.mine
        self.native.take(native.body)
        self.mine.take(mine.body)
        typed, start = self._counterparts.typed, min(thread.kept for thread in threads)
        for thread in threads:
            typed.update(typed_texts(items_of(thread.body), thread.kept))
        has_new_instructions = any(thread.new_fields().keys() & set(INSTRUCTION_FIELDS) for thread in threads)
        ours, theirs = (
            folders_named(
                list(context_texts(body if has_new_instructions else {}, items_of(body)[start:], typed))
            )
            for body in (native.body, mine.body)
        )
        for (mask, natives), (_, mines) in zip(ours, theirs, strict=True):
            for pair in zip(natives, mines, strict=False):
                if self._counterparts.meet_folders(mask, *pair):
                    self.native.forget()
                    self.mine.forget()
        self._first_sent[self.native.kept :] = [{} for _ in items_of(native.body)[self.native.kept :]]
        return self.native.masked(native), self.mine.masked(mine)

    def inconsistencies(self, series: Series) -> Iterator[tuple[str, Change]]:
        """Each hidden value of the latest requests that stands against another than before, with its mask."""
        native, mine = self.native, self.mine
        for name, part in native.fields.items():
            if name in mine.fields:
                yield from self._in_part(part, mine.fields[name], join(name), join(name), {})
        start = min(native.kept, series.settled[0]), min(mine.kept, series.settled[1])
        self._inconsistent = {
            pair: found for pair, found in self._inconsistent.items() if is_before(pair, start)
        }
        for left, right in series.paired_items(start):
            places = join(items_field(native.body), left), join(items_field(mine.body), right)
            parts = native.items[left], mine.items[right]
            if found := list(self._in_part(*parts, *places, self._first_sent[left])):
                self._inconsistent[left, right] = found
        for found in self._inconsistent.values():
            yield from found

    def _in_part(
        self, native: Masked, mine: Masked, at: str, new_at: str, first_sent: dict[tuple[str, int], str]
    ) -> Iterator[tuple[str, Change]]:
        for mask in sorted(native.rules):
            ours, theirs = ([each for each in part.hidden if each.mask == mask] for part in (native, mine))
            if len(ours) != len(theirs):  # the masked parts differ too, or only one item has an id
                continue
            for ordinal, (old, new) in enumerate(zip(ours, theirs, strict=True)):
                if old.is_echo:
                    is_consistent = self._counterparts.echo(mask, old.value, new.value)
                elif old.is_name:
                    scope = mask + at if mask == "cache-key" else mask
                    is_consistent = self._counterparts.agree(scope, old.value, new.value)
                else:
                    is_consistent = first_sent.setdefault((mask, ordinal), new.value) == new.value
                if not is_consistent:
                    yield mask, _change(old, new, at, new_at)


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
