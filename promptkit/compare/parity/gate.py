"""Compare a runtime's requests with the native agent's, under the masks and the accepted differences."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from promptkit.apis.parts import items_field, same, value_at
from promptkit.compare.changes import Change
from promptkit.compare.diff.result import RequestDiff
from promptkit.compare.diff.series import Series
from promptkit.compare.parity.accepted import Acceptance
from promptkit.compare.parity.counterparts import Counterparts, ThreadMasks
from promptkit.compare.parity.masks import FOLDER_TOKENS
from promptkit.compare.parity.neutral import may_lack, neutral
from promptkit.compare.parity.public import in_public_layout, layouts_differ
from promptkit.compare.rules import BETA_HEADER
from promptkit.compare.sides import WHOLE, Side, each_beta, explained, is_unknown
from promptkit.compare.wording import WHOLE_REQUEST
from promptkit.records.values import Json, as_text
from promptkit.secrets.placeholders import MASK
from promptkit.wording.phrases import some

PUBLIC_FRAMING = "public-framing"
ACROSS_PROVIDERS = "across-providers"

_LOGIN_BETAS = ("oauth-2025-04-20",)
"""These only say how the client has logged in."""

_INCONSISTENT_NOTE = (
    "A value marked inconsistent may differ between runs, but here it is not the one that a reply issued, "
    "or it changes where the native run's stays the same, or stays where that changes."
)
_ACROSS_NOTE = "The runs use different APIs, so their conversations and settings were not compared."
_HIDDEN_NOTE = (
    "Some values, such as an MCP server's headers and query, were hidden as possible credentials "
    "and cannot be compared. Accept their places if they may differ."
)


class Gate:
    """Judges one run against another. What a mask hides must be used alike throughout both."""

    def __init__(self, accepted: Sequence[Acceptance], counterparts: Counterparts | None = None) -> None:
        self.accepted = accepted
        self.counterparts = counterparts or Counterparts()
        self._used: set[Acceptance] = set()
        self._notes: dict[str, None] = {}
        self._unconfirmed: list[str] = []
        self._assumed: dict[str, None] = {}

    def start_thread(self) -> Callable[[Side, Side], RequestDiff]:
        """A function that compares one native thread's requests with mine, in order."""
        return partial(self._compare, ThreadMasks(self.counterparts), Series())

    def notes(self) -> list[str]:
        notes = list(self._notes)
        if self._unconfirmed:
            notes.append(
                f"The capture lacks these requests, or holds them damaged: {some(self._unconfirmed)}."
            )
        if self._assumed:
            places = some([pointer or WHOLE_REQUEST for pointer in self._assumed])
            notes.append(f"Compared at assumed values, which only a capture can confirm: {places}.")
        unused = [entry for entry in self.accepted if entry not in self._used]
        return notes + [f"Accepted, but not found: {entry.reason}" for entry in unused]

    def _compare(self, masks: ThreadMasks, series: Series, native: Side, mine: Side) -> RequestDiff:
        unconfirmed = [side.name for side in (native, mine) if not (side.is_confirmed and side.body)]
        self._unconfirmed += unconfirmed
        self._assumed |= dict.fromkeys(native.assumed + mine.assumed)
        unknown = [WHOLE] if unconfirmed else []
        rules: set[str] = set()
        extra = _other_address(native, mine)
        if layouts_differ(native, mine):
            native, mine, unframed = in_public_layout(native, mine)
            extra += unframed
            rules.add(PUBLIC_FRAMING)
        native, mine = masks.mask(*_with_betas(*_with_deployments(native, mine)))
        views = _neutral(native, masks.native.declaring_items()), _neutral(mine, masks.mine.declaring_items())
        declare_nothing = not any(part for view in views for part in view.body.values())
        if _are_for_one_api(native, mine, declare_nothing=declare_nothing):
            found = series.compare(native, mine)
            extra += self._inconsistencies(masks, series, native, mine)
            if native.wire and mine.wire:
                self.counterparts.meet_replies(native.wire, mine.wire)
        else:
            self._notes[_ACROSS_NOTE] = None
            rules = {ACROSS_PROVIDERS, *(native.rules | mine.rules) & {*FOLDER_TOKENS, "date", "uuids"}}
            unknown += [WHOLE] if declare_nothing else []  # nothing is left to compare
            native, mine = views
            found = series.compare(native, mine)
        verdicts = [(change, self._accepts(change, native, mine)) for change in (*found.changes, *extra)]
        return replace(
            found,
            changes=tuple(change for change, is_accepted in verdicts if not is_accepted),
            accepted=tuple(change for change, is_accepted in verdicts if is_accepted),
            unknown=tuple(dict.fromkeys([*unknown, *self._unknown(found, native, mine)])),
            rules=tuple(sorted(rules.union(found.rules))),
            instructions_agree=_agree("instructions", *views),
            tools_agree=_agree("tools", *views),
        )

    def _inconsistencies(self, masks: ThreadMasks, series: Series, native: Side, mine: Side) -> list[Change]:
        changes = []
        for mask, change in masks.inconsistencies(series):
            if not is_unknown(change, native, mine):
                (change,) = explained([change], native, mine)
                changes.append(replace(change, subject=f"{change.subject} (inconsistent {mask})"))
                self._notes[_INCONSISTENT_NOTE] = None
        return changes

    def _unknown(self, found: RequestDiff, native: Side, mine: Side) -> list[str]:
        """A hidden value can never be compared, so it may be accepted like a difference."""
        hidden = [place for place in found.unknown if MASK in as_text(value_at(native.body, place))]
        accepted = [
            place
            for place in hidden
            if self._accepts(Change(kind="changed", pointer=place, new_pointer=place), native, mine)
        ]
        if hidden != accepted:
            self._notes[_HIDDEN_NOTE] = None
        return [place for place in found.unknown if place not in accepted]

    def _accepts(self, change: Change, native: Side, mine: Side) -> bool:
        if not self.accepted:
            return False
        side, pointer = (mine, change.new_pointer) if change.kind == "added" else (native, change.pointer)
        tools = side.tools_at(pointer, whole=change.kind != "changed") if pointer else []
        covering = {entry for entry in self.accepted if entry.covers(change, tools)}
        self._used |= covering
        return bool(covering)


def _other_address(native: Side, mine: Side) -> list[Change]:
    """The same body asks for a reply at one address, and for a compaction at the other."""
    ours, theirs = (side.wire.compacts if side.wire else None for side in (native, mine))
    if {ours, theirs} != {True, False} or native.api != mine.api:
        return []
    before, after = ("/responses/compact" if compacts else "/responses" for compacts in (ours, theirs))
    return [
        Change(
            kind="changed", pointer=WHOLE, new_pointer=WHOLE, before=before, after=after, subject="address"
        )
    ]


def _with_deployments(*sides: Side) -> Sequence[Side]:
    """On Azure the deployment in the address decides the model, whatever the body says."""
    names = [side.wire and side.wire.lifted.get("deployment") for side in sides]
    if not all(names) or len(set(names)) == 1:
        return sides
    return [replace(side, body=side.body | {"model": name}) for side, name in zip(sides, names, strict=True)]


def _with_betas(native: Side, mine: Side) -> tuple[Side, Side]:
    """Betas change what the model does, so those in the headers are compared as a field, in any order."""
    ours, theirs = (side.body.get("betas", side.aside.get("betas")) for side in (native, mine))
    if not (isinstance(ours, list) and isinstance(theirs, list) and (ours or theirs)):
        return native, mine

    def holding(side: Side, betas: list[Json]) -> Side:
        compared = sorted((beta for beta in each_beta(betas) if beta not in _LOGIN_BETAS), key=as_text)
        return replace(side, body=side.body | {"betas": compared}, rules=side.rules | {BETA_HEADER})

    return holding(native, ours), holding(mine, theirs)


def _are_for_one_api(native: Side, mine: Side, *, declare_nothing: bool) -> bool:
    """A guess must not turn a faulty body into another provider's, of which little is compared."""
    if native.api == mine.api or not (native.body and mine.body):
        return True
    is_guessed = native.is_api_guessed or mine.is_api_guessed
    has_one_form = (native.api == "responses") == (mine.api == "responses")
    has_one_model = native.body.get("model") == mine.body.get("model")
    return is_guessed and has_one_form and (has_one_model or declare_nothing)


def _neutral(side: Side, declaring_items: list[Json]) -> Side:
    unknown = [f"/{part}" for part in ("tools", "instructions") if may_lack(part, side.body, side.unknown)]
    return Side(
        neutral(side.body | {items_field(side.body): declaring_items}), side.name, unknown=tuple(unknown)
    )


def _agree(part: str, native: Side, mine: Side) -> bool | None:
    return None if f"/{part}" in native.unknown + mine.unknown else same(native.body[part], mine.body[part])
