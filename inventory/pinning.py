"""Turn upstream text into pins."""

import re
from collections.abc import Iterable
from typing import cast

from promptkit.apis.readable import readable_texts
from promptkit.inventory.lock import AREAS, Area, Pin, fingerprint
from promptkit.inventory.templates import table
from promptkit.inventory.upstream import Passage
from promptkit.records.values import loads, text_hash, utf16_length

PLACEHOLDER = re.compile(r"\{\{ ?\w+ ?\}\}")

_ANCHOR_LENGTH = 40


def pin_passages(passages: Iterable[Passage]) -> tuple[Pin, ...]:
    """One pin for each distinct text under a name.

    Where models differ on a text, each variant is named `NAME@MODEL` after the first to use it.
    """
    named: dict[str, dict[str, list[Passage]]] = {}
    for passage in sorted(passages, key=lambda passage: (passage.name, passage.model or "")):
        named.setdefault(passage.name, {}).setdefault(passage.text, []).append(passage)
    pins: list[Pin] = []
    fingerprinted: set[str] = set()
    for name, variants in named.items():
        for text, same in variants.items():
            first = same[0]
            pin = Pin(
                name=f"{name}@{first.model}" if len(variants) > 1 else name,
                area=cast(Area, name.partition("/")[0]),
                sha256=text_hash(text),
                utf16_length=utf16_length(text),
                length=len(text),
                path=first.path,
                pointer=first.pointer,
                models=tuple(dict.fromkeys(passage.model for passage in same if passage.model)),
                probed=first.probed,
                kind=first.kind,
                anchor="" if first.probed else text[: min(_ANCHOR_LENGTH, len(text) // 2)],
                _lines="" if text in fingerprinted else _fingerprints(first),
            )
            fingerprinted.add(text)
            pins.append(pin)
    return in_order(pins)


def in_order(pins: Iterable[Pin]) -> tuple[Pin, ...]:
    """By area, the catalog's first, and then by name."""
    return tuple(
        sorted(pins, key=lambda pin: (AREAS.index(pin.area), not pin.pointer, pin.name.partition("@")[0]))
    )


def _fingerprints(passage: Passage) -> str:
    """A declaration's lines are those of its descriptions. Placeholders get filled in, so they end a line."""
    texts = [text for _, text in readable_texts(loads(passage.text))] if passage.probed else [passage.text]
    if template := table().texts.get(passage.name):
        texts += [passage.text.replace(old, new) for old, new in template.rewrites]
    lines = PLACEHOLDER.sub("\n", "\n".join(texts)).split("\n")
    return "".join(dict.fromkeys(fingerprint(line) for line in lines if line.strip()))
