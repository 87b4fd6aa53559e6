"""Check a lock against what a source holds today."""

from dataclasses import dataclass
from typing import Literal

from promptkit.inventory.catalog import model_facts, stated_by_both
from promptkit.inventory.importing import UpstreamSource
from promptkit.inventory.lock import Lock, Pin
from promptkit.records.errors import InputError
from promptkit.records.values import JsonObject, text_hash, value_hash

_OPEN_END = "the pinned words are there, but only --checkout FOLDER shows whether more were appended"
_PRINTED = "the facts that both sides state are equal, but a printed catalog adds and drops some"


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


def check_lock(lock: Lock, source: UpstreamSource) -> list[PinCheck]:
    is_same_release = source.is_release_of(lock)
    today = {model["slug"]: model_facts(model) for model in source.upstream.models}
    checks = [_check_pin(pin, source, is_same_release) for pin in lock.pins]
    is_printed = (lock.source == "catalog") != (source.kind == "catalog")
    checks += [_check_facts(facts, today.get(facts["slug"]), is_printed) for facts in lock.models]
    if all(check.status == "unchecked" for check in checks):
        raise InputError(f"can show nothing that {lock.title} pins", source.path)
    return checks


def _check_pin(pin: Pin, source: UpstreamSource, is_same_release: bool) -> PinCheck:
    if obstacle := source.obstacle(pin):
        return PinCheck(name=pin.name, status="unchecked", pinned=pin.sha256, detail=obstacle)
    texts = {slug: source.text(pin, slug) for slug in pin.models or (None,)}
    hashes = {slug: None if text is None else text_hash(text) for slug, text in texts.items()}
    drifted = {slug: found for slug, found in hashes.items() if found != pin.sha256}
    if not drifted:
        if not is_same_release and source.may_run_on(pin, texts.get(None) or ""):
            return PinCheck(name=pin.name, status="unchecked", pinned=pin.sha256, detail=_OPEN_END)
        return PinCheck(name=pin.name, status="ok", pinned=pin.sha256, found=pin.sha256)
    found = next(filter(None, drifted.values()), None)
    detail = f"for {', '.join(map(str, drifted))}" if len(pin.models) > 1 else ""
    return PinCheck(
        name=pin.name, status="changed" if found else "missing", pinned=pin.sha256, found=found, detail=detail
    )


def _check_facts(pinned: JsonObject, today: JsonObject | None, is_printed: bool) -> PinCheck:
    name = f"facts/{pinned['slug']}"
    if today is None:
        return PinCheck(name=name, status="missing", pinned=value_hash(pinned))
    ours, theirs = pinned, today
    if is_printed:
        ours, theirs = stated_by_both(pinned, today), stated_by_both(today, pinned)
    changed = sorted(key for key in ours | theirs if ours.get(key) != theirs.get(key))
    if not changed and pinned != today:
        return PinCheck(name=name, status="unchecked", pinned=value_hash(pinned), detail=_PRINTED)
    return PinCheck(
        name=name,
        status="changed" if changed else "ok",
        pinned=value_hash(pinned),
        found=value_hash(today),
        detail=", ".join(changed),
    )
