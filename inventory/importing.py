"""Read one source of upstream text, and make its lock."""

import hashlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal

from promptkit.inventory.binary import locate_binary
from promptkit.inventory.catalog import match_model, model_facts, require_model
from promptkit.inventory.checkout import Checkout
from promptkit.inventory.lock import Lock, Pin
from promptkit.inventory.pinning import in_order, pin_passages
from promptkit.inventory.templates import may_run_on, tool_path
from promptkit.inventory.upstream import Passage, binary_strings, read_binary, read_catalog
from promptkit.records.errors import InputError, StrPath
from promptkit.records.values import JsonObject, as_objects, as_text, compact, text_hash


class UpstreamSource:
    """Exactly one of a Codex binary, a catalog file and a git checkout at a revision."""

    def __init__(
        self,
        *,
        codex: StrPath | None = None,
        catalog: StrPath | None = None,
        checkout: StrPath | None = None,
        revision: str | None = None,
        probe: bool = False,
    ) -> None:
        given = [path for path in (codex, catalog, checkout) if path is not None]
        if len(given) != 1:
            raise InputError("name one source: --codex BINARY, --catalog FILE or --checkout FOLDER")
        if probe and codex is None:
            raise InputError("--probe needs --codex BINARY, the Codex to run")
        if revision and checkout is None:
            raise InputError("--revision needs --checkout FOLDER")
        self.path, self._probe = given[0], probe
        self._binary = None if codex is None else locate_binary(codex)
        self._checkout = None if checkout is None else Checkout(checkout, revision or "HEAD")
        self._declared: dict[str, list[Passage]] = {}
        if self._binary:
            self.upstream = read_binary(self._binary)
        else:
            self.upstream = self._checkout.read() if self._checkout else read_catalog(self.path)

    def lock(self, slugs: Sequence[str] = (), earlier: Lock | None = None) -> Lock:
        """Pin all that the source holds; with `slugs`, only what those of its models use.

        An `earlier` lock passes on its choice of models, and its probed pins: another binary is probed anew.
        """
        if earlier and not slugs:
            slugs = earlier.narrowed_to()
            if gone := [slug for slug in slugs if not match_model(slug, self.upstream.models)]:
                cause = f"no longer has {', '.join(gone)}, which the lock pins; choose again with --model"
                raise InputError(cause, self.path)
        wanted = [require_model(slug, self.upstream.models, self.path) for slug in slugs]
        models = [model for model in self.upstream.models if not wanted or model in wanted]
        chosen = [model["slug"] for model in models]
        passages = [passage for passage in self._passages if passage.model in (None, *chosen)]
        kept = [pin for pin in earlier.pins if pin.probed] if earlier else []
        is_same = (
            earlier and earlier.sha256 == self.sha256 and [one["slug"] for one in earlier.models] == chosen
        )
        if self._probe or (kept and self._binary and not is_same):
            passages += [passage for slug in chosen for passage in self._declarations(slug)]
            kept = []
        return Lock(
            source=self.kind,
            release=self.upstream.release,
            revision=self._checkout.commit if self._checkout else None,
            sha256=self.sha256,
            chosen_models=tuple(chosen) if wanted else (),
            models=tuple(map(model_facts, models)),
            pins=in_order([*pin_passages(passages), *(pin for pin in kept if set(pin.models) & set(chosen))]),
        )

    def obstacle(self, pin: Pin) -> str | None:
        """Why this source cannot show a pin's text, whether or not that has changed."""
        if pin.probed and not self._probe:
            return "Codex assembles it while running, so it needs --codex BINARY --probe"
        if not (pin.pointer or self._binary or self._checkout):
            return "it lies outside the catalog, so it needs --codex BINARY or --checkout FOLDER"
        return None

    def is_release_of(self, lock: Lock) -> bool:
        """Whether this is the very file, commit or release that a lock was made from."""
        if self._checkout:
            return self._checkout.commit == lock.revision
        return self.sha256 == lock.sha256 or (
            lock.release is not None and self.upstream.release == lock.release
        )

    def may_run_on(self, pin: Pin, text: str) -> bool:
        """Whether more words follow a template in the binary, which may be its own or another text's."""
        if not self._binary or pin.pointer or pin.probed:
            return False
        return may_run_on(text, binary_strings(self._binary).data)

    def text(self, pin: Pin, slug: str | None) -> str | None:
        """What stands in the pin's place today, for one of its models."""
        if pin.probed:
            known = slug and any(model["slug"] == slug for model in self.upstream.models)
            passages = self._declarations(slug) if slug and known else []
        else:
            passages = self._passages
        place = pin.name.partition("@")[0], slug
        found = next((passage.text for passage in passages if (passage.name, passage.model) == place), None)
        # A pin made from a checkout may run past the ending that the table knows.
        anchored = None if pin.models else self._at_anchor(pin)
        return anchored if anchored and anchored.startswith(found or "") else found

    @property
    def kind(self) -> Literal["binary", "checkout", "catalog"]:
        return "binary" if self._binary else "checkout" if self._checkout else "catalog"

    @cached_property
    def sha256(self) -> str | None:
        """The hash of the binary or the catalog file."""
        if self._checkout:
            return None
        with open(self._binary or self.path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    @cached_property
    def _passages(self) -> list[Passage]:
        return list(self.upstream.passages())

    def _at_anchor(self, pin: Pin) -> str | None:
        """The pinned text itself, if the binary holds it. This needs no knowledge of how it ends."""
        if not (self._binary and pin.anchor):
            return None
        data, anchor = binary_strings(self._binary).data, pin.anchor.encode("utf-8", "replace")
        start = data.find(anchor)
        while start >= 0:
            text = data[start : start + 4 * pin.length].decode("utf-8", "replace")[: pin.length]
            if text_hash(text) == pin.sha256:
                return text
            start = data.find(anchor, start + 1)
        return None

    def _declarations(self, slug: str) -> list[Passage]:
        """Each tool of a new thread under default settings, as compact JSON."""
        from promptkit.inventory.probe import ToolSetting, probe_tools

        assert self._binary
        if slug not in self._declared:
            self._declared[slug] = [
                Passage(
                    name=f"tools/declared/{name}",
                    text=compact(tool).decode(),
                    path=tool_path(name),
                    model=slug,
                    probed=True,
                )
                for name, tool in _flattened(probe_tools(self._binary, ToolSetting(model=slug)))
            ]
        return self._declared[slug]


def _flattened(tools: list[JsonObject], prefix: str = "") -> Iterator[tuple[str, JsonObject]]:
    for tool in tools:
        name = as_text(tool.get("name")) or as_text(tool.get("type"))
        yield prefix + name, {key: value for key, value in tool.items() if key != "tools"}
        yield from _flattened(as_objects(tool.get("tools")), "" if name == "functions" else f"{name}.")
