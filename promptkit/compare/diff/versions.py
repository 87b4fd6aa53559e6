"""Diff what two Codex versions, or two models, give a request: pinned texts, model facts and tools."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from msgspec import structs

from promptkit.apis.content import LABELS
from promptkit.compare.changes import Change, ChangeKind
from promptkit.compare.diff.result import Diff, RequestDiff
from promptkit.compare.diff.selectors import Selection, split_selector
from promptkit.compare.diff.series import Series
from promptkit.compare.sides import Side
from promptkit.files.streams import read_start
from promptkit.files.text import read_json
from promptkit.inventory.binary import locate_binary
from promptkit.inventory.catalog import match_model, model_facts, stated_by_both
from promptkit.inventory.lock import (
    Lock,
    Pin,
    builtin_lock,
    builtin_releases,
    fingerprint,
    fingerprints_of,
    read_lock,
)
from promptkit.inventory.pinning import PLACEHOLDER, pin_passages
from promptkit.inventory.templates import table
from promptkit.inventory.upstream import Upstream, binary_strings, read_binary, read_catalog
from promptkit.records.errors import InputError
from promptkit.records.pointers import strings
from promptkit.records.sources import Sources
from promptkit.records.text import Origin
from promptkit.records.values import JsonObject, as_objects, compact, loads, text_hash
from promptkit.wording.phrases import some

_NUMBER = re.compile(r"\d+\.\d+\.\d+")
_OPENING = re.compile(rb'\s*\{(?:\s*"promptkit_lock"|[^{\[]*"(?:chosen_)?models"\s*:\s*\[)')
_HASH = "sha256:"
_NO_TEXT = (
    "Hashes stand where no text is at hand. Name two binaries to see the words, and add --probe to "
    "compare their whole first requests."
)
_PRINTED = "Facts that only one side states were not compared, since a printed catalog adds and drops some."
_NO_TEMPLATES = "Texts outside the catalog were not compared, since one side is only a catalog."
_NO_TOOLS = "Tools were not compared, since one side has no pins for them: name two binaries and add --probe."


@dataclass(frozen=True, slots=True)
class Version:
    """A selection that names a Codex version, and perhaps one of its models."""

    name: str
    kind: Literal["number", "lock", "catalog", "binary"]
    source: str
    model: str | None


def version_of(selection: Selection) -> Version | None:
    if not isinstance(selection, str | os.PathLike):
        return None
    name, (source, model) = os.fspath(selection), split_selector(selection)
    if _NUMBER.fullmatch(source) and (not os.path.exists(source) or _is_builtin_model(source, model)):
        return Version(name, "number", source, model)
    if os.path.isfile(source) and _OPENING.match(read_start(source, 512)):
        return Version(name, "lock" if "promptkit_lock" in read_json(source) else "catalog", source, model)
    try:
        return Version(name, "binary", str(locate_binary(source)), model)
    except InputError:
        return None


def _is_builtin_model(release: str, slug: str | None) -> bool:
    """Recordings are often kept in a folder named after their version, and a model is no thread's id."""
    return bool(slug and release in builtin_releases() and match_model(slug, builtin_lock(release).models))


def diff_versions(first: Version, second: Version, sources: Sources) -> Diff:
    """A model that only one side names holds for both. A probe adds the difference of the first requests."""
    old, new = _Pinned(first, first.model or second.model), _Pinned(second, second.model or first.model)
    sent = Series().compare(old.probe(sources), new.probe(sources)).changes if sources.probe else ()
    comparison = _PinComparison(old, new, _texts_by_hash(old, new, sources))
    changes = (*sent, *comparison.pin_changes(), *comparison.fact_changes())
    request = RequestDiff(first=old.title, second=new.title, changes=changes)
    return Diff(requests=(request,), notes=tuple(dict.fromkeys(comparison.notes)))


class _Pinned:
    """The pins and facts of one version, narrowed to a model if one is named."""

    def __init__(self, version: Version, slug: str | None) -> None:
        self.version = version
        self.upstream, self.lock = _open(version)
        self.slug: str | None = self.lock.used_by(slug)[0]["slug"] if slug else None
        self.models = {model["slug"]: model for model in self.lock.models}
        self.title = f"{self.lock.title} {self.slug or ''}".strip()
        self.probed_lines: set[str] | None = None
        self._lines = {pin.sha256: set(lines) for pin in self.lock.pins if (lines := fingerprints_of(pin))}
        self.declared = self.lines_of(pin for pin in self.lock.pins if pin.probed)
        """The fingerprints of the lines in the tools that it is known to send."""

    @property
    def may_lack_models(self) -> bool:
        """A lock file does not say whether it was imported for some models only."""
        release = self.lock.release or ""
        known = builtin_lock(release).models if release in builtin_releases() else None
        return self.version.kind == "lock" and (known is None or len(known) > len(self.models))

    def pins_of(self, slug: str | None) -> dict[str, Pin]:
        """What a model can be sent, by the name under which each pin meets its counterpart."""
        used = [pin for pin in self.lock.pins if not pin.models or slug in pin.models]
        used.sort(key=lambda pin: bool(pin.models))  # a model's own text comes last, and wins
        own = f"instructions/{slug}"
        return {"instructions" if pin.name == own else pin.name.partition("@")[0]: pin for pin in used}

    def lines_of(self, pins: Iterable[Pin | None]) -> set[str]:
        return {line for pin in pins if pin for line in self._lines.get(pin.sha256, ())}

    def has_built_in(self, text: str) -> bool:
        """Whether its binary holds a text outside the catalog, in which a line break would be escaped."""
        if self.version.kind != "binary" or "\n" not in text.strip():
            return False
        data = binary_strings(Path(self.version.source)).data
        return all(piece.encode() in data for piece in PLACEHOLDER.split(text))

    def probe(self, sources: Sources) -> Side:
        if self.version.kind != "binary" or not self.slug:
            raise InputError(f"--probe needs BINARY@MODEL on both sides, and {self.version.name} is not that")
        body = _first_request(Path(self.version.source), self.slug, sources.provider_name or "OpenAI")
        self.probed_lines = {fingerprint(line) for _, text in strings(body) for line in text.split("\n")}
        return Side(body)


class _PinComparison:
    """Compares model by model, since the name of a pin depends on which other models its source has."""

    def __init__(self, old: _Pinned, new: _Pinned, texts: Mapping[str, str]) -> None:
        self._old, self._new, self._texts = old, new, texts
        self.notes: list[str] = []
        self._is_one_release = old.lock.release is not None and old.lock.release == new.lock.release
        self._has_one_catalog = [old.lock.source, new.lock.source].count("catalog") == 1
        self._slugs = [slug for slug in old.models | new.models if self._can_compare(slug)]
        self._left_out: dict[str, None] = {}

    def pin_changes(self) -> list[Change]:
        """Each change once, however many models it holds for."""
        old, new = self._old, self._new
        models: Sequence[tuple[str | None, str | None]] = [(old.slug, new.slug)]
        if not old.slug and self._slugs:
            models = [(slug, slug) for slug in self._slugs]
        found: dict[tuple[str, str | None, str | None], Change] = {}
        for old_slug, new_slug in models:
            for role, before, after in self._differing(old_slug, new_slug):
                pin = after or before
                name = role if old.slug or not pin else pin.name
                key = role, before.sha256 if before else None, after.sha256 if after else None
                found.setdefault(key, self._change(f"/{name}", before, after))
        self._add_notes(found.values())
        return list(found.values())

    def _add_notes(self, changes: Iterable[Change]) -> None:
        if any(str(change.before or change.after).startswith(_HASH) for change in changes):
            self.notes.append(_NO_TEXT)
        if self._has_one_catalog:
            self.notes.append(_NO_TEMPLATES)
        if self._left_out:
            names = some(list(self._left_out))
            self.notes.append(f"Stored otherwise, with no other change in what is sent by default: {names}.")
        lacking = [slug for slug in self._old.models | self._new.models if slug not in self._slugs]
        if lacking and not self._old.slug:
            self.notes.append(f"Not compared, since a lock file has no pins for them: {some(lacking)}.")

    def fact_changes(self) -> list[Change]:
        ours, theirs = (
            {"model": side.models[side.slug]}
            if side.slug
            else {"models": {slug: side.models[slug] for slug in self._slugs if slug in side.models}}
            for side in (self._old, self._new)
        )
        if self._has_one_catalog:
            comparable = _stated(ours, theirs), _stated(theirs, ours)
            self.notes += [_PRINTED] if comparable != (ours, theirs) else []
            ours, theirs = comparable
        changes = Series().compare(Side(ours), Side(theirs)).changes
        return [replace(change, subject="model fact") for change in changes if self._counts(change.kind)]

    def _can_compare(self, slug: str) -> bool:
        return all(slug in side.models or not side.may_lack_models for side in (self._old, self._new))

    def _counts(self, kind: ChangeKind) -> bool:
        """Within one release and model, what only one source holds is what the other did not record."""
        is_one_source = self._is_one_release and self._old.slug == self._new.slug
        return kind not in ("added", "removed") or not is_one_source

    def _differing(
        self, old_slug: str | None, new_slug: str | None
    ) -> Iterator[tuple[str, Pin | None, Pin | None]]:
        old, new = self._old, self._new
        ours, theirs = old.pins_of(old_slug), new.pins_of(new_slug)
        is_shared = old_slug in old.models and new_slug in new.models
        is_probed = old.probed_lines is not None
        has_tools = all(any(pin.probed for pin in pins.values()) for pins in (ours, theirs))
        if is_shared and not (has_tools or is_probed):
            self.notes.append(_NO_TOOLS)
        for role in ours | theirs:
            before, after = ours.get(role), theirs.get(role)
            present = [pin for pin in (before, after) if pin]
            if any(pin.probed for pin in present) and (is_probed or not has_tools):
                continue
            # The same text under another name has moved; a model that only one side has may use any.
            other, its_pins = (new, theirs) if before else (old, ours)
            others = its_pins.values() if is_shared else other.lock.pins
            is_elsewhere = len(present) == 1 and any(pin.sha256 == present[0].sha256 for pin in others)
            if is_elsewhere or not self._is_change(role, before, after):
                continue
            if len(present) == 1 and is_shared and other.has_built_in(self._texts.get(present[0].sha256, "")):
                self._left_out[role] = None
            else:
                yield role, before, after

    def _is_change(self, role: str, before: Pin | None, after: Pin | None) -> bool:
        old, new = self._old, self._new
        if (before and after and before.sha256 == after.sha256) or not self._counts(_kind(before, after)):
            return False
        is_template = not all(pin.pointer or pin.probed for pin in (before, after) if pin)
        if is_template and "catalog" in (old.lock.source, new.lock.source):
            return False
        lines = old.lines_of([before]), new.lines_of([after])
        if self._is_in_first_requests(*lines):
            return False
        is_recut = role.startswith("tools/") and _sends_the_same(*lines, old.declared, new.declared)
        if is_template and (is_recut or _is_respelt(before, after)):
            self._left_out[role] = None
            return False
        return True

    def _is_in_first_requests(self, ours: set[str], theirs: set[str]) -> bool:
        """Whether the probed requests show a text already, and as it is really sent."""
        shown = (ours & (self._old.probed_lines or set())), (theirs & (self._new.probed_lines or set()))
        return 2 * sum(map(len, shown)) > len(ours) + len(theirs)

    def _change(self, pointer: str, before: Pin | None, after: Pin | None) -> Change:
        present = [pin for pin in (before, after) if pin]
        readable = all(pin.sha256 in self._texts for pin in present)
        values = [
            pin and (self._texts[pin.sha256] if readable else _HASH + pin.sha256) for pin in (before, after)
        ]
        return Change(
            kind=_kind(before, after),
            pointer=pointer,
            new_pointer=pointer,
            before=values[0],
            after=values[1],
            subject=" to ".join(f"{pin.utf16_length:,}" for pin in present) + " UTF-16 units",
            origin=Origin(
                kind="upstream", source=(self._new if after else self._old).lock.locate(present[-1])
            ),
        )


def _first_request(binary: Path, model: str, provider_name: str) -> JsonObject:
    """What a new thread sends in an empty folder, without what would differ between any two probes."""
    from promptkit.inventory.probe import ToolSetting, probe_request

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        scratch = Path(folder).resolve()
        sent = probe_request(binary, ToolSetting(model=model, provider_name=provider_name), scratch, scratch)
    body: JsonObject = loads(compact(sent).replace(compact(str(scratch))[1:-1], b"/scratch"))
    items = [
        {key: item[key] for key in item if key not in ("id", LABELS)} for item in as_objects(body["input"])
    ]
    return body | {"input": items, "prompt_cache_key": None}


def _stated(ours: JsonObject, theirs: JsonObject) -> JsonObject:
    """A model that only one side lists stays whole."""
    shared: JsonObject = stated_by_both(ours, theirs)
    return {"models": ours["models"] | shared["models"]} if "models" in ours else shared


def _kind(before: Pin | None, after: Pin | None) -> ChangeKind:
    return "changed" if before and after else "added" if after else "removed"


def _is_respelt(before: Pin | None, after: Pin | None) -> bool:
    """Whether a template that ends in a placeholder has kept every word around its placeholders."""
    if not (before and after and (template := table().texts.get(before.name))):
        return False
    return all("}}" in end for end in template.ends) and fingerprints_of(before) == fingerprints_of(after)


def _sends_the_same(
    ours: set[str], theirs: set[str], declared_before: set[str], declared_after: set[str]
) -> bool:
    """Whether a template of tool text is in use, and no line that it lost or gained left or joined the tools.

    A release may cut such a template into pieces and still send the same words.
    """
    is_in_use = bool(ours & declared_before and theirs & declared_after)
    return is_in_use and not (ours ^ theirs) & (declared_before ^ declared_after)


def _open(version: Version) -> tuple[Upstream | None, Lock]:
    if version.kind == "lock":
        lock = read_lock(version.source)
        # Only a binary is probed, so in another lock such pins were kept from an earlier version.
        pins = tuple(pin for pin in lock.pins if lock.source == "binary" or not pin.probed)
        return None, structs.replace(lock, pins=pins)
    if version.kind == "number":
        if version.source not in builtin_releases():
            known = ", ".join(builtin_releases())
            raise InputError(
                f"Codex {version.source} has no built-in pins; name its binary, or one of {known}"
            )
        return None, builtin_lock(version.source)
    upstream = read_binary(Path(version.source)) if version.kind == "binary" else read_catalog(version.source)
    pins = pin_passages(upstream.passages())
    # Tools cannot be read from a binary's bytes.
    if upstream.release and upstream.release in builtin_releases():
        pins += tuple(pin for pin in builtin_lock(upstream.release).pins if pin.probed)
    models = tuple(map(model_facts, upstream.models))
    release = upstream.release or version.source
    return upstream, Lock(source=version.kind, release=release, models=models, pins=pins)


def _texts_by_hash(old: _Pinned, new: _Pinned, sources: Sources) -> dict[str, str]:
    at_hand = [old.upstream, new.upstream]
    at_hand += [read_binary(locate_binary(sources.codex))] if sources.codex else []
    at_hand += [read_catalog(sources.catalog)] if sources.catalog else []
    return {
        text_hash(passage.text): passage.text for source in at_hand if source for passage in source.passages()
    }
