"""Turn upstream text into pins."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import cast

from promptkit.inventory.lock import AREAS, Area, Pin, fingerprint
from promptkit.inventory.upstream import Passage
from promptkit.records import pointers
from promptkit.records.values import loads, text_hash, utf16_length

ANCHOR_LENGTH = 40
SHORTEST_LINE = 12
"""A shorter line could be anyone's, so it gets no fingerprint."""
PLACEHOLDER = re.compile(r"\{\{ ?\w+ ?\}\}|(?<= )\{[a-z_]+\}(?=\.)")


def pin_passages(passages: Iterable[Passage]) -> tuple[Pin, ...]:
    """One pin for each distinct text under a name, in the order of areas and then of names.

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
                anchor="" if first.probed else text[: min(ANCHOR_LENGTH, len(text) // 2)],
                lines="".join(_new_fingerprints(first, fingerprinted)),
            )
            pins.append(pin)
    return tuple(sorted(pins, key=lambda pin: AREAS.index(pin.area)))


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _new_fingerprints(passage: Passage, seen: set[str]) -> Iterator[str]:
    """Each line is fingerprinted once in a lock, under the first pin that has it."""
    texts = [text for _, text in pointers.strings(loads(passage.text))] if passage.probed else [passage.text]
    for line in PLACEHOLDER.sub("\n", "\n".join(texts)).split("\n"):
        if len(line.strip()) >= SHORTEST_LINE and (mark := fingerprint(line)) not in seen:
            seen.add(mark)
            yield mark
