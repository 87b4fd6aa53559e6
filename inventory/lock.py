"""Pins, and the lock files that hold them. Neither holds upstream text beyond a short anchor.

A lock describes one source. The built-in inventory is one lock for each known release.
"""

import base64
import hashlib
import re
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal, get_args

import msgspec

from promptkit.files.text import read_json
from promptkit.files.writing import write_file
from promptkit.inventory.catalog import fault_in, require_model
from promptkit.records.errors import InputError, StrPath
from promptkit.records.values import JsonObject, as_object, compact

Area = Literal["instructions", "environment", "tools", "collaboration", "skills", "compaction", "turn"]

AREAS: tuple[Area, ...] = get_args(Area)
LOCK_VERSION = 1
SHORTEST_LINE = 24
"""A shorter line could be anyone's, so alone it is no evidence."""
BUILTIN_FOLDER = Path(__file__).parent / "releases"

_VERSION_KEY = "promptkit_lock"
_FINGERPRINT_LENGTH = 8


class Pin(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Where one upstream text lives, and how to know it again."""

    name: str
    area: Area
    sha256: str
    utf16_length: int
    length: int
    """In code points."""
    path: str = ""
    """In the openai/codex repository."""
    pointer: str = ""
    """Into the JSON at `path`."""
    models: tuple[str, ...] = ()
    """The models that use this text; empty if it does not depend on the model."""
    probed: bool = False
    """Codex assembles it while running, so only a probe can show it."""
    kind: str = ""
    """The label in `content_item_kinds` under which it reaches a request."""
    anchor: str = ""
    """Its first characters."""
    _lines: str = msgspec.field(default="", name="lines")
    """The fingerprints of its lines end to end, by which parts of it are recognised."""


class Lock(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The pins and model facts of one Codex binary, checkout or catalog file."""

    source: Literal["binary", "checkout", "catalog"]
    release: str | None = None
    revision: str | None = None
    sha256: str | None = None
    """Of the binary or the catalog file."""
    chosen_models: tuple[str, ...] = ()
    """The models that it was narrowed to, if it was."""
    models: tuple[JsonObject, ...] = ()
    pins: tuple[Pin, ...] = ()

    def find(self, name: str) -> Pin | None:
        """The pin of that name. `NAME@MODEL` gives the variant that the model uses."""
        base, _, model = name.partition("@")
        for pin in self.pins:
            if pin.name.partition("@")[0] == base and (model in pin.models if model else pin.name == name):
                return pin
        return None

    def used_by(self, slug: str) -> tuple[JsonObject, list[Pin]]:
        """A model's facts, and the pins of the texts that it can be sent."""
        model = require_model(slug, self.models, self.title)
        return model, [pin for pin in self.pins if not pin.models or model["slug"] in pin.models]

    def narrowed_to(self) -> tuple[str, ...]:
        """The chosen models. The first locks did not list them, but show that the catalog had others."""
        slugs = tuple(model["slug"] for model in self.models)
        places = {pin.pointer.split("/")[2] for pin in self.pins if pin.pointer.startswith("/models/")}
        whole = (
            builtin_lock(self.release).models if self.release and self.release in builtin_releases() else ()
        )
        has_gaps = not places <= set(map(str, range(len(slugs)))) or len(whole) > len(slugs)
        return self.chosen_models or (slugs if has_gaps else ())

    @property
    def title(self) -> str:
        """The source as people name it, such as `codex 0.169.0`."""
        if self.revision:
            return f"openai/codex@{self.revision[:12]}"
        return f"codex {self.release}" if self.release else f"codex {self.source} {(self.sha256 or '')[:12]}"

    def locate(self, pin: Pin) -> str:
        """A pin's place, for a person to open."""
        return f"{self.title} {pin.path or pin.name}" + (f"#{pin.pointer}" if pin.pointer else "")


def fingerprint(line: str) -> str:
    """A 48-bit hash of a line, blind to the space around it and to its being a TypeScript comment."""
    digest = hashlib.sha256(line.strip().removeprefix("// ").encode("utf-8", "surrogatepass")).digest()
    return base64.urlsafe_b64encode(digest)[:_FINGERPRINT_LENGTH].decode()


def fingerprints_of(pin: Pin) -> list[str]:
    starts = range(0, len(pin._lines), _FINGERPRINT_LENGTH)
    return [pin._lines[start : start + _FINGERPRINT_LENGTH] for start in starts]


def read_lock(path: StrPath) -> Lock:
    stored = as_object(read_json(path))
    if _VERSION_KEY not in stored:
        raise InputError("is no lock file; `promptkit import codex` writes one", path)
    if stored[_VERSION_KEY] != LOCK_VERSION:
        cause = f"has lock format {stored[_VERSION_KEY]!r}, and this promptkit reads {LOCK_VERSION}"
        raise InputError(cause, path)
    try:
        lock = msgspec.convert(stored, Lock)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(f"is a damaged lock file: {error}", path) from error
    if fault := next(filter(None, map(fault_in, lock.models)), None):
        raise InputError(f"is a damaged lock file: a model {fault}", path)
    return lock


def write_lock(lock: Lock, path: Path) -> None:
    """Write one model or pin a line, so that a change of release makes a readable diff."""
    fields = []
    for key, value in {_VERSION_KEY: LOCK_VERSION, **msgspec.to_builtins(lock)}.items():
        if isinstance(value, tuple | list):
            fields.append(b'"%b": [\n%b\n]' % (key.encode(), b",\n".join(map(compact, value))))
        else:
            fields.append(b'"%b": %b' % (key.encode(), compact(value)))
    write_file(path, b"{\n" + b",\n".join(fields) + b"\n}\n", private=False)


@lru_cache(maxsize=256)
def version_key(release: str) -> tuple[int, ...]:
    """Major, minor and patch, for ordering. A pre-release counts as its release."""
    return tuple(int(number) for number in re.findall(r"\d{1,9}", release)[:3])


@cache
def builtin_releases() -> tuple[str, ...]:
    """The releases with built-in pins, oldest first."""
    return tuple(sorted((path.stem for path in BUILTIN_FOLDER.glob("*.json")), key=version_key))


@cache
def builtin_lock(release: str) -> Lock:
    return read_lock(BUILTIN_FOLDER / f"{release}.json")


def nearest_release(release: str | None) -> str:
    """The newest known release that is no newer; the oldest if all are; the newest if none is named."""
    known = builtin_releases()
    wanted = version_key(release or "")
    if not any(wanted):  # builds from source call themselves 0.0.0
        return known[-1]
    return next((name for name in reversed(known) if version_key(name) <= wanted), known[0])
