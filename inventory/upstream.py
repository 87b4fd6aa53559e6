"""Upstream text as the user's own Codex binary or catalog file holds it."""

import contextlib
import json
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import msgspec

from promptkit.files.folders import cache_folder
from promptkit.files.text import read_json
from promptkit.files.writing import write_file
from promptkit.inventory.binary import BinaryStrings, packaged_release
from promptkit.inventory.catalog import CATALOG_PATH, catalog_entries, instructions_of, messages_of
from promptkit.inventory.templates import TABLE_FILE, cut_template, table
from promptkit.records.errors import InputError, StrPath
from promptkit.records.values import JsonObject, loads, text_hash
from promptkit.version import VERSION

_CATALOG_START = re.compile(rb'\{\r?\n  "models": \[')
_RELEASE_MARKS = (rb"codex-doctor/", rb"codex-mcp-client/", rb"version: (?=0\.\d{3}\.)")


class Passage(msgspec.Struct, frozen=True, kw_only=True):
    """One upstream text and its place. The fields mean what a pin's do."""

    name: str
    text: str
    path: str = ""
    pointer: str = ""
    model: str | None = None
    kind: str = ""
    probed: bool = False


class Upstream(msgspec.Struct, frozen=True, kw_only=True):
    """All that one source holds."""

    models: list[JsonObject]
    templates: list[Passage] = []
    catalog_path: str = CATALOG_PATH
    release: str | None = None

    def passages(self) -> Iterator[Passage]:
        yield from self.templates
        for index, model in enumerate(self.models):
            slug, entry = model["slug"], f"/models/{index}"
            texts = list(messages_of(model))
            if instructions := instructions_of(model):
                texts.insert(0, (f"instructions/{slug}", "model.base_instructions", *instructions))
            for name, kind, pointer, text in texts:
                yield Passage(
                    name=name,
                    text=text,
                    path=self.catalog_path,
                    pointer=entry + pointer,
                    model=slug,
                    kind=kind,
                )


def read_catalog(path: StrPath) -> Upstream:
    models = catalog_entries(read_json(path), path)
    return Upstream(models=models, catalog_path=Path(path).name)


def read_binary(binary: Path) -> Upstream:
    """What a native binary holds. It is scanned once, and the result kept in the user's cache."""
    cached = cache_folder() / "codex" / f"{_identity(binary)}.json"
    with contextlib.suppress(OSError, msgspec.DecodeError, UnicodeError):
        return msgspec.json.decode(cached.read_bytes(), type=Upstream)
    upstream = scan_binary(binary)
    with contextlib.suppress(InputError, UnicodeError):  # a cache that cannot be written costs only time
        write_file(cached, msgspec.json.encode(upstream))
    return upstream


def scan_binary(binary: Path) -> Upstream:
    """What a native binary holds, from its bytes and never from the cache."""
    models, data = _take_catalog(binary_strings(binary).data, binary)
    templates = [
        Passage(name=name, text=text, path=template.path, kind=template.kind)
        for name, template in table().texts.items()
        if (text := cut_template(template, data))
    ]
    if not models and not templates:
        raise InputError("holds no model catalog and no prompt that promptkit knows; is it Codex?", binary)
    return Upstream(models=models, templates=templates, release=packaged_release(binary) or _release(data))


def binary_strings(binary: Path) -> BinaryStrings:
    return _strings(binary, _identity(binary))


@lru_cache(maxsize=2)
def _strings(binary: Path, identity: str) -> BinaryStrings:
    return BinaryStrings(binary)


def _identity(binary: Path) -> str:
    """Changes whenever the binary does, or the way in which it is read. npm fixes mtimes, hence ctime."""
    status, rules = binary.stat(), TABLE_FILE.read_text(encoding="utf-8")
    facts = (binary, status.st_size, status.st_mtime_ns, status.st_ctime_ns, VERSION, rules)
    return text_hash(repr(facts))[:32]


def _take_catalog(data: bytes, binary: Path) -> tuple[list[JsonObject], bytes]:
    """The catalog, and the data without it: its JSON holds escaped look-alikes of other texts."""
    for start in _CATALOG_START.finditer(data):
        rest = data[start.start() :].partition(b"\0")[0]
        with contextlib.suppress(ValueError, InputError):
            _, end = json.JSONDecoder().raw_decode(rest.decode("latin-1"))  # so that `end` counts bytes
            before, after = data[: start.start()], data[start.start() + end :]
            return catalog_entries(loads(rest[:end]), binary), before + b"\0" + after
    return [], data


def _release(data: bytes) -> str | None:
    for mark in _RELEASE_MARKS:
        if found := re.search(mark + rb"(\d+\.\d+\.\d+(?:-alpha\.\d+)?)", data):
            return found[1].decode()
    return None
