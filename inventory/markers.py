"""How to know each kind of Codex's own context in a request."""

import tomllib
from functools import cache
from pathlib import Path
from typing import NamedTuple


class Marker(NamedTuple):
    kind: str
    opening: str
    title: str
    path: str
    is_fixed: bool = False


def marker_for(kind: str, text: str = "") -> Marker | None:
    """The marker with that label, or else the one that the text opens with."""
    labelled = (marker for marker in _markers() if marker.kind == kind)
    opened = (marker for marker in _markers() if text[:80].lstrip().startswith(marker.opening))
    return next(labelled, None) or next(opened, None)


@cache
def _markers() -> list[Marker]:
    table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return [Marker(**marker) for marker in table["markers"]]
