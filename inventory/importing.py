"""Read one source of upstream text, and make its lock."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from promptkit.inventory.binary import locate_binary
from promptkit.inventory.catalog import match_model, model_facts
from promptkit.inventory.checkout import Checkout
from promptkit.inventory.lock import Lock
from promptkit.inventory.pinning import file_hash, pin_passages
from promptkit.inventory.templates import tool_path
from promptkit.inventory.upstream import Passage, read_binary, read_catalog
from promptkit.records.errors import InputError, StrPath
from promptkit.records.values import JsonObject, as_objects, as_text, compact


@dataclass(frozen=True, slots=True, kw_only=True)
class Source:
    """Where to read upstream text: exactly one of a binary, a catalog file and a checkout."""

    codex: StrPath | None = None
    catalog: StrPath | None = None
    checkout: StrPath | None = None
    revision: str | None = None
    probe: bool = False

    def __post_init__(self) -> None:
        if sum(given is not None for given in (self.codex, self.catalog, self.checkout)) != 1:
            raise InputError("name one source: --codex BINARY, --catalog FILE or --checkout FOLDER")
        if self.probe and not self.codex:
            raise InputError("--probe needs --codex BINARY, the Codex to run")
        if self.revision and not self.checkout:
            raise InputError("--revision needs --checkout FOLDER")

    @property
    def path(self) -> StrPath:
        return self.codex or self.catalog or self.checkout or ""


@dataclass(frozen=True, slots=True)
class Imported:
    """A lock, beside the texts that it was made from."""

    lock: Lock
    passages: Sequence[Passage]


def import_source(source: Source, slugs: Sequence[str] = ()) -> Imported:
    """Pin all that a source holds; with `slugs`, only what those of its models use."""
    binary = locate_binary(source.codex) if source.codex else None
    if binary:
        upstream, lock = read_binary(binary), Lock(source="binary", sha256=file_hash(binary))
    elif source.catalog:
        upstream = read_catalog(source.catalog)
        lock = Lock(source="catalog", sha256=file_hash(Path(source.catalog)))
    else:
        checkout = Checkout(source.path, source.revision or "HEAD")
        upstream, lock = checkout.read(), Lock(source="checkout", revision=checkout.commit)
    matched = [match_model(slug, upstream.models) for slug in slugs]
    models = [model for model in upstream.models if not slugs or model in matched]
    chosen = [model["slug"] for model in models]
    passages = [passage for passage in upstream.passages() if passage.model in (None, *chosen)]
    if binary and source.probe:
        passages += [passage for slug in chosen for passage in _declarations(binary, slug)]
    lock = msgspec.structs.replace(
        lock, release=upstream.release, models=tuple(map(model_facts, models)), pins=pin_passages(passages)
    )
    return Imported(lock, passages)


def _declarations(binary: Path, slug: str) -> Iterator[Passage]:
    """Each tool of a new thread under default settings, as compact JSON."""
    from promptkit.inventory.probe import ToolSetting, probe_tools

    for name, tool in _flattened(probe_tools(binary, ToolSetting(model=slug))):
        text = compact(tool).decode()
        yield Passage(name=f"tools/declared/{name}", text=text, path=tool_path(name), model=slug, probed=True)


def _flattened(tools: list[JsonObject], prefix: str = "") -> Iterator[tuple[str, JsonObject]]:
    for tool in tools:
        name = as_text(tool.get("name")) or as_text(tool.get("type"))
        yield prefix + name, {key: value for key, value in tool.items() if key != "tools"}
        yield from _flattened(as_objects(tool.get("tools")), "" if name == "functions" else f"{name}.")
