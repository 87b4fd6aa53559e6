"""Check a lock against what a source holds today."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from promptkit.inventory.catalog import model_facts
from promptkit.inventory.importing import UpstreamSource
from promptkit.inventory.lock import Lock, Pin
from promptkit.records.values import JsonObject, text_hash, value_hash


@dataclass(frozen=True, slots=True, kw_only=True)
class PinCheck:
    """How one pin, or one model's facts, fared. `changed` and `missing` are drift."""

    name: str
    status: Literal["ok", "changed", "missing", "unchecked"]
    pinned: str
    """The SHA-256 in the lock."""
    found: str | None = None
    detail: str = ""
    """Which models or facts changed, or why nothing could be checked."""


def check_lock(lock: Lock, source: UpstreamSource) -> Iterator[PinCheck]:
    for pin in lock.pins:
        yield _check_pin(pin, source)
    today = {model["slug"]: model_facts(model) for model in source.upstream.models}
    for facts in lock.models:
        yield _check_facts(facts, today.get(facts["slug"]))


def _check_pin(pin: Pin, source: UpstreamSource) -> PinCheck:
    if obstacle := source.obstacle(pin):
        return PinCheck(name=pin.name, status="unchecked", pinned=pin.sha256, detail=obstacle)
    texts = {slug: source.text(pin, slug) for slug in pin.models or (None,)}
    hashes = {slug: None if text is None else text_hash(text) for slug, text in texts.items()}
    drifted = {slug: found for slug, found in hashes.items() if found != pin.sha256}
    if not drifted:
        return PinCheck(name=pin.name, status="ok", pinned=pin.sha256, found=pin.sha256)
    found = next(filter(None, drifted.values()), None)
    detail = f"for {', '.join(map(str, drifted))}" if len(pin.models) > 1 else ""
    return PinCheck(
        name=pin.name, status="changed" if found else "missing", pinned=pin.sha256, found=found, detail=detail
    )


def _check_facts(pinned: JsonObject, today: JsonObject | None) -> PinCheck:
    name = f"facts/{pinned['slug']}"
    if today is None:
        return PinCheck(name=name, status="missing", pinned=value_hash(pinned))
    changed = sorted(key for key in pinned | today if pinned.get(key) != today.get(key))
    return PinCheck(
        name=name,
        status="changed" if changed else "ok",
        pinned=value_hash(pinned),
        found=value_hash(today),
        detail=", ".join(changed),
    )
