"""Judge one recorded request against one rebuilt request."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from promptkit.apis.parts import items_field, items_of, same, value_at
from promptkit.compare.changes import Change, Comparison
from promptkit.compare.replay.report import Difference
from promptkit.compare.rules import PINNED_HASH, SERVER_OUTPUTS
from promptkit.compare.sides import Side, explained, held_items
from promptkit.records.pointers import join, split, strings, within
from promptkit.records.rebuilt import Rebuilt
from promptkit.records.thread import Thread
from promptkit.records.values import Json, JsonObject, as_object, compact, loads, text_hash
from promptkit.secrets.placeholders import holds_placeholder

if TYPE_CHECKING:
    from promptkit.records.wire import Wire

_CHAIN_NOTE = (
    "A WebSocket request continues a response that the capture lacks; only its new items were checked."
)
_REDACTED_NOTE = "Redacted text cannot be checked; replay the originals."
_ASSUMED_NOTE = "Some parts that history does not record were assumed, and the capture holds other values."
_PROBE_NOTE = (
    "Tools that differ came from --probe, which may be the cause: "
    "the thread may have had other MCP servers or settings (see --probe-mcp)."
)


@dataclass
class Finding:
    """What one comparison found, before origins are looked up."""

    rebuilt: Rebuilt
    recorded: JsonObject
    unknown: list[str]
    changes: list[Change] = field(default_factory=list)
    rules: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)

    def leave_open(self, pointers: list[str], why: str) -> None:
        self.unknown += [pointer for pointer in pointers if pointer not in self.unknown]
        if pointers and why not in self.notes:
            self.notes.append(why)

    def differences(self, thread: Thread) -> tuple[Difference, ...]:
        rebuilt = Side(self.rebuilt.body, thread=thread, index=self.rebuilt.index)
        return tuple(
            Difference(
                kind=change.kind,
                pointer=change.pointer,
                recorded_pointer=change.new_pointer,
                rebuilt=change.before,
                recorded=change.after,
                subject=change.subject,
                origin=change.origin,
                probed=within(change.pointer, self.rebuilt.probed),
            )
            for change in explained(self.changes, rebuilt, Side(self.recorded))
        )


class Judge:
    """Judges the requests of one capture, in order."""

    def __init__(self) -> None:
        self._redacted = False
        self._equal: tuple[list[Json], list[Json], set[str]] = ([], [], set())

    def notice(self, wire: "Wire") -> None:
        """Look at each wire once, so that only captures with a placeholder are searched for them."""
        texts = (wire.text, compact(wire.output).decode() if wire.transport == "websocket" else "")
        self._redacted = self._redacted or any(map(holds_placeholder, texts))

    def fit(self, rebuilt: Rebuilt, wire: "Wire", body: JsonObject) -> Finding | None:
        """The finding if nothing differs. It gives up at the first difference."""
        finding = Finding(rebuilt, body, list(rebuilt.unknown))
        return None if next(self._real_changes(finding, wire), None) else finding

    def judge(self, rebuilt: Rebuilt, wire: "Wire", body: JsonObject) -> Finding:
        finding = Finding(rebuilt, body, list(rebuilt.unknown))
        finding.changes = list(self._real_changes(finding, wire))
        if any(within(change.pointer, rebuilt.probed) for change in finding.changes):
            finding.notes.append(_PROBE_NOTE)
        return finding

    def _real_changes(self, finding: Finding, wire: "Wire") -> Iterator[Change]:
        held = held_items(wire)
        if finding.rebuilt.body.get("previous_response_id"):  # the runtime meant a delta, so compare deltas
            finding.recorded, held = loads(wire.text), None
        elif wire.carried is None:
            held = _borrow_missing_start(finding)
        ours, theirs = items_of(finding.rebuilt.body), items_of(finding.recorded)
        comparison = Comparison(_with_assumed_parents(finding), finding.recorded, held, rules=finding.rules)
        if held and _starts_with(ours, self._equal[0]) and _starts_with(theirs, self._equal[1]):
            # A delta shares these very objects with the request before it, which keeps long chains linear.
            comparison.settled = len(self._equal[0])
            comparison.rules |= self._equal[2]
        items_equal = True
        for change in comparison.changes():
            items_equal = items_equal and split(change.pointer)[0] != items_field(finding.recorded)
            if not _excuse(change, finding):
                yield change
        if items_equal and held:
            self._equal = (ours[:held], theirs[:held], comparison.rules & {SERVER_OUTPUTS.name})
        if self._redacted:
            finding.leave_open(redacted_places(finding.recorded), _REDACTED_NOTE)


def redacted_places(value: Json) -> list[str]:
    return [pointer for pointer, text in strings(value) if holds_placeholder(text)]


def _excuse(change: Change, finding: Finding) -> bool:
    """Whether a change lies in what the sources cannot tell; if so, it is noted in the finding."""
    rebuilt = finding.rebuilt
    if Side(rebuilt.body, unknown=rebuilt.unknown).hides(change.pointer, lacks=change.kind == "added"):
        if _fits_pin(change, rebuilt):
            finding.unknown = [pointer for pointer in finding.unknown if pointer != change.pointer]
            finding.rules.add(PINNED_HASH)
        return True
    doubted = (pointer for pointer in rebuilt.assumed if _touches(change, pointer, rebuilt.body))
    if contradicted := [pointer for pointer in doubted if _could_be(change, pointer, finding)]:
        finding.leave_open(contradicted, _ASSUMED_NOTE)
        return True
    if change.kind == "changed" and redacted_places([change.before, change.after]):
        finding.leave_open([change.pointer], _REDACTED_NOTE)
        return True
    return False


def _fits_pin(change: Change, rebuilt: Rebuilt) -> bool:
    return isinstance(change.after, str) and text_hash(change.after) == rebuilt.hashes.get(change.pointer)


def _touches(change: Change, pointer: str, body: JsonObject) -> bool:
    """Whether a change lies at or below a place, or adds an element straight after it."""
    parent, _, index = change.pointer.rpartition("/")
    if change.kind == "added" and change.new_pointer == pointer and value_at(body, pointer) is None:
        return True  # one of several that follow the end of a list
    if change.kind == "added" and index.isdecimal() and pointer == f"{parent}/{int(index) - 1}":
        return isinstance(value_at(body, parent), list)
    return within(change.pointer, [pointer])


def _could_be(change: Change, pointer: str, finding: Finding) -> bool:
    """An assumed place may hold anything, unless the sources allow it only one other value."""
    alternatives = finding.rebuilt.alternatives
    if pointer not in alternatives or _fits_pin(change, finding.rebuilt):
        return True
    if change.kind == "removed" and change.pointer == pointer:
        return alternatives[pointer] is None
    place = join(*split(change.new_pointer)[: len(split(pointer))])  # items before it may have gone
    return same(alternatives[pointer], value_at(finding.recorded, place))


def _borrow_missing_start(finding: Finding) -> int:
    """Stand the rebuilt items in for those that the capture lacks, and mark them unknown."""
    delta, items = items_of(finding.recorded), items_of(finding.rebuilt.body)
    start = items[: max(len(items) - len(delta), 0)]
    finding.recorded = {**finding.recorded, "input": [*start, *delta]}
    finding.leave_open(["/input"], _CHAIN_NOTE)
    return len(start)


def _with_assumed_parents(finding: Finding) -> JsonObject:
    """The rebuilt body, with an empty `text` for an assumed `/text/format` if only the capture has one."""
    body = finding.rebuilt.body
    for name, *rest in map(split, finding.rebuilt.assumed):
        if rest and body.get(name) is None and as_object(finding.recorded.get(name)):
            body = {**body, name: {}}
    return body


def _starts_with(items: list[Json], start: list[Json]) -> bool:
    return len(items) >= len(start) and all(map(operator.is_, items, start))
