"""Judge one recorded request against one rebuilt request."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from promptkit.apis.parts import (
    common_start,
    items_field,
    items_of,
    link_in,
    same,
    value_at,
    without_cache_markers,
    without_link,
)
from promptkit.compare.changes import Change, Comparison
from promptkit.compare.origins import Origins
from promptkit.compare.replay.report import Difference
from promptkit.compare.rules import LOGGED_DIGEST, PINNED_HASH
from promptkit.compare.sides import Side, explained, is_unknown
from promptkit.records.pointers import join, replaced, split, strings, within
from promptkit.records.rebuilt import Rebuilt
from promptkit.records.thread import Thread
from promptkit.records.values import Json, JsonObject, as_object, as_text, compact, text_hash
from promptkit.secrets.placeholders import holds_placeholder

if TYPE_CHECKING:
    from promptkit.records.wire import Wire

_CHAIN_NOTE = "A request continues a response that the capture lacks, so only its new items were checked."
_REDACTED_NOTE = "Redacted text cannot be checked; replay the originals."
_WITHHELD_NOTE = "The capture leaves out some text that was sent, such as the model's thinking."
_NO_HEADERS_NOTE = "The capture holds no headers, so the betas cannot be checked."
_ASSUMED_NOTE = "Some parts that history does not record were assumed, and the capture holds other values."
_UNSEEN_NOTE = "The capture holds tools that the probe cannot see, so they were not checked."
_PROBE_NOTE = (
    "Tools that differ came from --probe, which may be the cause: "
    "the thread may have had other MCP servers or settings (see --probe-mcp)."
)


@dataclass
class Finding:
    """What one comparison found, before origins are looked up."""

    rebuilt: Rebuilt
    meant: Side
    sent: Side
    unknown: list[str]
    changes: list[Change] = field(default_factory=list)
    rules: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)

    def leave_open(self, pointers: list[str], why: str) -> None:
        self.unknown += [pointer for pointer in pointers if pointer not in self.unknown]
        if pointers and why not in self.notes:
            self.notes.append(why)

    def differences(self, origins: Origins) -> tuple[Difference, ...]:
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
            for change in explained(self.changes, replace(self.meant, origins=origins), self.sent)
        )


class Judge:
    """Judges the requests of one capture, in order."""

    def __init__(self) -> None:
        self._last: dict[Thread, Comparison] = {}
        """Each thread's last whole comparison, if its items were equal. The next request repeats them."""
        self._redacted: dict[Thread, RedactedPlaces] = defaultdict(RedactedPlaces)

    def judge(self, thread: Thread, index: int, wire: "Wire", sent: Side, *, quick: bool = False) -> Finding:
        """Hold a wire, read as `sent`, against a request. A `quick` finding stops at the first difference."""
        finding = _prepared(thread, index, wire, sent)
        meant, sent = finding.meant, finding.sent
        comparison = Comparison(
            _with_assumed_parents(finding), sent.body, api=wire.api, held=(0, sent.held), is_one_rebuilt=True
        )
        repeated = self._skip_repeated(thread, comparison)
        items_equal, additions = True, Counter[str]()
        for change in comparison.changes():
            items_equal = items_equal and split(change.pointer)[0] != items_field(sent.body)
            if not _excuse(change, additions[change.pointer], finding):
                finding.changes.append(change)
                if quick:
                    return finding
            if change.kind == "added":
                additions[change.pointer] += 1
        if items_equal:
            self._last[thread] = comparison
        else:
            self._last.pop(thread, None)
        finding.rules |= comparison.rules | sent.rules
        compared = {name: value for name, value in sent.body.items() if name in meant.body}
        finding.leave_open(self._redacted[thread].places_in(compared, repeated), _REDACTED_NOTE)
        if wire.withheld:
            _settle_withheld(finding, thread)
        if any(within(change.pointer, finding.rebuilt.probed) for change in finding.changes):
            finding.notes.append(_PROBE_NOTE)
        return finding

    def _skip_repeated(self, thread: Thread, comparison: Comparison) -> int:
        """Leave out the leading items that both sides repeat from the last finding, and say how many."""
        last = self._last.get(thread)
        if last is None:
            return 0
        kept = min(
            common_start(items_of(comparison.first), items_of(last.first)),
            common_start(items_of(comparison.second), items_of(last.second)),
        )
        held = comparison.held[1]
        if held < min(kept, last.held[1]):  # what was excused as the server's copy is so no longer
            kept = held
        comparison.skip((kept, kept), last)
        return kept


class RedactedPlaces:
    """Finds the redacted texts of one request after another, and searches what they repeat only once."""

    def __init__(self) -> None:
        self._items: list[Json] = []
        self._in_items: list[tuple[int, str]] = []

    def places_in(self, body: JsonObject, repeated: int) -> list[str]:
        name, items = items_field(body), items_of(body)
        kept = common_start(items, self._items, repeated)
        self._items, self._in_items = items, [found for found in self._in_items if found[0] < kept]
        for index, item in enumerate(items[kept:], kept):
            self._in_items += [(index, join(name, index) + place) for place in redacted_places(item)]
        fields = body | {name: None} if items else body
        return [*redacted_places(fields), *(place for _, place in self._in_items)]


def redacted_places(value: Json) -> list[str]:
    if not holds_placeholder(compact(value).decode()):
        return []
    return [pointer for pointer, text in strings(value) if holds_placeholder(text)]


def _prepared(thread: Thread, index: int, wire: "Wire", sent: Side) -> Finding:
    rebuilt = thread.rebuild(index)
    meant = Side.of_rebuilt(rebuilt)
    finding = Finding(rebuilt, meant, sent.beside(meant), list(rebuilt.unknown))
    if link_in(rebuilt.body):  # the runtime meant a delta, so compare deltas
        finding.sent = Side(wire.as_sent())
    elif wire.carried is None:
        _borrow_missing_start(finding)
    if "/betas" in finding.sent.unknown:
        finding.leave_open(["/betas"], _NO_HEADERS_NOTE)
    _take_alternatives(finding)
    return finding


def _take_alternatives(finding: Finding) -> None:
    """Where the capture holds an assumed place's other value, use that, so that the lists line up."""
    for pointer, alternative in finding.rebuilt.alternatives.items():
        own, sent = (_unmarked(value_at(side.body, pointer)) for side in (finding.meant, finding.sent))
        if own is None or sent is None or same(own, sent):
            continue
        for other in _others(alternative):
            if same(_unmarked(other), sent):
                finding.meant = replace(finding.meant, body=replaced(finding.meant.body, pointer, other))
                finding.leave_open([pointer], _ASSUMED_NOTE)


def _unmarked(value: Json) -> Json:
    return list(map(without_cache_markers, value)) if isinstance(value, list) else value


def _borrow_missing_start(finding: Finding) -> None:
    """Stand the rebuilt items in for those that the capture lacks, and mark them unknown."""
    delta, items = items_of(finding.sent.body), items_of(finding.meant.body)
    start = items[: max(len(items) - len(delta), 0)]
    name, unknown = items_field(finding.sent.body), finding.sent.unknown
    body = finding.sent.body | {name: [*start, *delta]}
    if start or finding.rebuilt.unknown:  # a request that is whole by itself has nothing to continue
        body = without_link(body)
    finding.sent = Side(
        body, held=len(start), unknown=tuple(place for place in unknown if place != join(name))
    )
    finding.leave_open(list(unknown), _CHAIN_NOTE)


def _settle_withheld(finding: Finding, thread: Thread) -> None:
    """The agent's own digest vouches for text that the capture leaves out."""
    digest = thread.check_digest(finding.rebuilt.index)
    if digest and digest.rebuilt == digest.logged:
        finding.rules.add(LOGGED_DIGEST)
    else:
        finding.leave_open(list(finding.sent.unknown), _WITHHELD_NOTE)


def _excuse(change: Change, earlier: int, finding: Finding) -> bool:
    """Whether a change lies in what the sources cannot tell; if so, it is noted in the finding.

    `earlier` counts the elements that were already added at the same place.
    """
    rebuilt = finding.rebuilt
    if is_unknown(change, finding.meant, finding.sent):
        if _fits_pin(change, rebuilt):
            finding.unknown = [pointer for pointer in finding.unknown if pointer != change.pointer]
            finding.rules.add(PINNED_HASH)
        return True
    if contradicted := [pointer for pointer in rebuilt.assumed if _allows(pointer, change, earlier, finding)]:
        finding.leave_open(contradicted, _ASSUMED_NOTE)
        return True
    if lists := _lists_with_unseen_tool(change, finding):
        finding.leave_open(lists, _UNSEEN_NOTE)
        return True
    if possible := [pointer for pointer in rebuilt.could_hold if _could_hold(pointer, change, finding)]:
        finding.leave_open(possible, _ASSUMED_NOTE)
        return True
    if change.kind == "changed" and redacted_places([change.before, change.after]):
        finding.leave_open([change.pointer], _REDACTED_NOTE)
        return True
    return False


def _fits_pin(change: Change, rebuilt: Rebuilt) -> bool:
    """Whether the wording that history lacks, a whole text or an excerpt's one gap, is the pinned one."""
    pieces = rebuilt.excerpts.get(change.pointer, (None,))
    if not isinstance(change.after, str) or change.pointer not in rebuilt.hashes or pieces.count(None) != 1:
        return False
    gap = pieces.index(None)
    start, end = ("".join(filter(None, saved)) for saved in (pieces[:gap], pieces[gap:]))
    wording = change.after.removeprefix(start).removesuffix(end)
    return start + wording + end == change.after and text_hash(wording) == rebuilt.hashes[change.pointer]


def _allows(pointer: str, change: Change, earlier: int, finding: Finding) -> bool:
    """An assumed place may hold anything, unless the sources allow it only one other value."""
    alternatives = finding.rebuilt.alternatives
    parent, _, index = change.pointer.rpartition("/")
    if change.kind == "added" and parent and pointer.rpartition("/")[0] == parent:
        siblings = value_at(finding.meant.body, parent)
        if isinstance(siblings, list):
            return _allows_element(pointer, change.after, int(index), earlier, len(siblings), alternatives)
    if not within(change.pointer, [pointer]):
        return False
    if pointer not in alternatives or _fits_pin(change, finding.rebuilt):
        return True
    others = _others(alternatives[pointer])
    if change.pointer == pointer and change.kind in ("removed", "moved"):
        return change.kind == "removed" and None in others
    return any(same(other, _sent_at(pointer, change, finding)) for other in others if other is not None)


def _could_hold(pointer: str, change: Change, finding: Finding) -> bool:
    if not within(change.pointer, [pointer]):
        return False
    return finding.rebuilt.could_hold[pointer](_sent_at(pointer, change, finding))


def _sent_at(pointer: str, change: Change, finding: Finding) -> Json:
    """What the capture holds at a rebuilt place around a change. Items before it may have gone."""
    return value_at(finding.sent.body, join(*split(change.new_pointer)[: len(split(pointer))]))


def _others(alternative: Json) -> tuple[Json, ...]:
    """No JSON value is a tuple, so one lists several alternatives."""
    return alternative if isinstance(alternative, tuple) else (alternative,)


def _allows_element(
    pointer: str, added: Json, before: int, earlier: int, length: int, alternatives: Mapping[str, Json]
) -> bool:
    """Whether an assumed element of a list accounts for one that was added `before` a position."""
    assumed = int(pointer.rpartition("/")[2])
    if pointer not in alternatives:  # it may have been any number of elements
        return assumed in (before - 1, before)
    # Each place past the end stands for one element, so a second copy of it has no place.
    is_its_place = before == length and assumed == length + earlier
    return (
        is_its_place
        and added is not None
        and any(same(other, added) for other in _others(alternatives[pointer]))
    )


def _lists_with_unseen_tool(change: Change, finding: Finding) -> list[str]:
    """The probed list to which a change adds a tool or a namespace that the probe could not have seen."""
    patterns = finding.rebuilt.unseen_tools
    if not patterns or change.kind != "added" or split(change.new_pointer)[-2:-1] != ["tools"]:
        return []

    def is_unseen(name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in patterns)

    names, added = finding.sent.tools_at(change.new_pointer, whole=True), as_object(change.after)
    is_unseen_namespace = added.get("type") == "namespace" and is_unseen(as_text(added.get("name")))
    if is_unseen_namespace or (names and all(map(is_unseen, names))):
        return [pointer for pointer in finding.rebuilt.probed if within(change.pointer, [pointer])]
    return []


def _with_assumed_parents(finding: Finding) -> JsonObject:
    """The rebuilt body, with an empty `text` for an assumed `/text/format` if only the capture has one."""
    body = finding.meant.body
    for name, *rest in map(split, filter(None, finding.rebuilt.assumed)):
        if rest and body.get(name) is None and as_object(finding.sent.body.get(name)):
            body = {**body, name: {}}
    return body
