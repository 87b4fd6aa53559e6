"""Diff what two Codex versions, or two models, give a request: pinned texts, model facts and tools."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from promptkit.compare.changes import Change, ChangeKind
from promptkit.compare.diff.result import Diff, RequestDiff
from promptkit.compare.diff.selectors import Operand, split_selector
from promptkit.compare.diff.series import Series
from promptkit.compare.sides import Side
from promptkit.files.streams import read_start
from promptkit.inventory.binary import locate_binary
from promptkit.inventory.catalog import match_model, model_facts
from promptkit.inventory.lock import Lock, Pin, builtin_lock, builtin_releases, read_lock
from promptkit.inventory.pinning import pin_passages
from promptkit.inventory.upstream import Upstream, read_binary, read_catalog
from promptkit.records.errors import InputError
from promptkit.records.sources import Sources
from promptkit.records.text import Origin
from promptkit.records.values import JsonObject, text_hash

_NUMBER = re.compile(r"\d+\.\d+\.\d+")
_OPENING = re.compile(rb'\s*\{(?:\s*"(promptkit_lock)"|[^{\[]*"models"\s*:\s*\[)')
_HASH = "sha256:"
_NO_TEXT = (
    "Hashes stand where no text is at hand: name two binaries to see the words, and add --probe for tools."
)
_NO_TOOLS = "Tools were not compared, since one side has no pins for them: name two binaries and add --probe."


@dataclass(frozen=True, slots=True)
class Version:
    """An operand that names a Codex version, and perhaps one of its models."""

    name: str
    kind: Literal["number", "lock", "catalog", "binary"]
    source: str
    model: str | None


def version_of(operand: Operand) -> Version | None:
    if not isinstance(operand, str | os.PathLike):
        return None
    name, (source, model) = os.fspath(operand), split_selector(operand)
    if _NUMBER.fullmatch(source) and (not os.path.exists(source) or _is_builtin_model(source, model)):
        return Version(name, "number", source, model)
    if os.path.isfile(source) and (opening := _OPENING.match(read_start(source, 512))):
        return Version(name, "lock" if opening[1] else "catalog", source, model)
    try:
        return Version(name, "binary", str(locate_binary(source)), model)
    except InputError:
        return None


def _is_builtin_model(release: str, slug: str | None) -> bool:
    """Recordings are often kept in a folder named after their version, and a model is no thread's id."""
    return bool(slug and release in builtin_releases() and match_model(slug, builtin_lock(release).models))


def diff_versions(first: Version, second: Version, sources: Sources) -> Diff:
    """A model that only one side names holds for both."""
    old, new = _Pinned(first, first.model or second.model), _Pinned(second, second.model or first.model)
    tools_pinned = all(any(pin.probed for pin in side.pins.values()) for side in (old, new))
    only_catalog = "catalog" in (old.lock.source, new.lock.source)
    for side in (old, new):
        side.keep(tools=tools_pinned and not sources.probe, templates=not only_catalog)
    pins = list(_pin_changes(old, new, _texts_by_hash(old, new, sources)))
    facts = Series().compare(Side(old.facts), Side(new.facts)).changes
    tools = Series().compare(old.probe(sources), new.probe(sources)).changes if sources.probe else ()
    changes = (*pins, *tools, *(replace(change, subject="model fact") for change in facts))
    notes = [_NO_TEXT] if any(str(change.before or change.after).startswith(_HASH) for change in pins) else []
    notes += [] if tools_pinned or sources.probe else [_NO_TOOLS]
    return Diff(
        requests=(RequestDiff(first=old.title, second=new.title, changes=changes),), notes=tuple(notes)
    )


class _Pinned:
    """The pins and facts of one version, narrowed to a model if one is named."""

    def __init__(self, version: Version, slug: str | None) -> None:
        self.version = version
        self.upstream, self.lock = _open(version)
        self.slug: str | None = None
        self.facts: JsonObject = {"models": {model["slug"]: model for model in self.lock.models}}
        used = list(self.lock.pins)
        if slug:
            model, used = self.lock.used_by(slug)
            self.slug, self.facts = model["slug"], {"model": model}
        self.title = f"{self.lock.title} {self.slug or ''}".strip()
        self.pins = {self._role(pin): pin for pin in used}

    def keep(self, *, tools: bool, templates: bool) -> None:
        """Leave out the kinds of pin that the other side cannot have."""
        self.pins = {
            role: pin
            for role, pin in self.pins.items()
            if (tools if pin.probed else templates or pin.pointer)
        }

    def probe(self, sources: Sources) -> Side:
        from promptkit.inventory.probe import ToolSetting, probe_tools

        if self.version.kind != "binary" or not self.slug:
            raise InputError(f"--probe needs BINARY@MODEL on both sides, and {self.version.name} is not that")
        setting = ToolSetting(model=self.slug, provider_name=sources.provider_name or "OpenAI")
        return Side({"tools": probe_tools(Path(self.version.source), setting)})

    def _role(self, pin: Pin) -> str:
        """The name under which a pin meets its counterpart, which may be another model's."""
        if not self.slug:
            return pin.name
        return "instructions" if pin.name == f"instructions/{self.slug}" else pin.name.partition("@")[0]


def _open(version: Version) -> tuple[Upstream | None, Lock]:
    if version.kind == "lock":
        return None, read_lock(version.source)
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


def _pin_changes(old: _Pinned, new: _Pinned, texts: Mapping[str, str]) -> Iterator[Change]:
    for role in old.pins | new.pins:
        before, after = old.pins.get(role), new.pins.get(role)
        if before and after and before.sha256 == after.sha256:
            continue
        present = [pin for pin in (before, after) if pin]
        readable = all(pin.sha256 in texts for pin in present)
        values = [pin and (texts[pin.sha256] if readable else _HASH + pin.sha256) for pin in (before, after)]
        kind: ChangeKind = "changed" if before and after else "added" if after else "removed"
        yield Change(
            kind=kind,
            pointer=f"/{role}",
            new_pointer=f"/{role}",
            before=values[0],
            after=values[1],
            subject=" to ".join(f"{pin.utf16_length:,}" for pin in present) + " UTF-16 units",
            origin=Origin(kind="upstream", source=(new if after else old).lock.locate(present[-1])),
        )
