"""The public face of pins: list them, load their text from a source of one's own, and check for drift."""

import difflib
from typing import TYPE_CHECKING, Self

from promptkit.inventory.drift import PinCheck, check_lock
from promptkit.inventory.importing import UpstreamSource
from promptkit.inventory.lock import Lock, Pin, builtin_lock, builtin_releases, read_lock
from promptkit.inventory.markers import marker_for
from promptkit.inventory.release import DriftError
from promptkit.records.errors import InputError, StrPath
from promptkit.records.values import JsonObject, text_hash

if TYPE_CHECKING:
    from promptkit.records.text import Text


class Inventory:
    """The pins of one Codex release or revision. It holds no text: `load` reads that from your own copy."""

    release: str | None
    revision: str | None
    pins: tuple[Pin, ...]

    def __init__(self, lock: Lock) -> None:
        self._lock = lock
        self.release = lock.release
        self.revision = lock.revision
        self.pins = lock.pins

    @classmethod
    def builtin(cls, release: str | None = None) -> Self:
        """The pins that ship with promptkit for a release, by default the newest."""
        known = builtin_releases()
        if release not in (None, *known):
            raise InputError(
                f"Codex {release} has no built-in pins; `promptkit import codex` makes them."
                f" Built in: {', '.join(known)}"
            )
        return cls(builtin_lock(release or known[-1]))

    @classmethod
    def open(cls, path: StrPath) -> Self:
        """The pins in a lock file that `promptkit import codex` wrote."""
        return cls(read_lock(path))

    def pin(self, name: str) -> Pin:
        """One pin. `NAME@MODEL` gives a model's variant, and a model's slug alone its instructions."""
        slug = name.removeprefix("codex/")
        if pin := self._lock.find(name) or self._lock.find(f"instructions/{slug}"):
            return pin
        names = [pin.name for pin in self.pins]
        close = [known for known in names if name in known] or difflib.get_close_matches(name, names)
        hint = f"did you mean {', '.join(close[:6])}?" if close else "`promptkit inventory` lists them"
        raise InputError(f"{self._lock.title} has no pin {name!r}; {hint}")

    def load(
        self,
        name: str,
        *,
        codex: StrPath | None = None,
        catalog: StrPath | None = None,
        checkout: StrPath | None = None,
        revision: str | None = None,
        probe: bool = False,
    ) -> "Text":
        """A pin's text from one source, with its origin. Raises InputError with both hashes if it differs.

        A checkout is read at `revision`, else at the one that was pinned, else at HEAD.
        """
        from promptkit.records.text import Origin, Text

        pin = self.pin(name)
        revision = revision or (self.revision if checkout else None)
        source = UpstreamSource(
            codex=codex, catalog=catalog, checkout=checkout, revision=revision, probe=probe
        )
        if obstacle := source.obstacle(pin):
            raise InputError(f"cannot give {pin.name}: {obstacle}", source.path)
        text = source.text(pin, name.partition("@")[2] or next(iter(pin.models), None))
        if text is None:
            raise InputError(f"does not hold {pin.name}, pinned as SHA-256 {pin.sha256}", source.path)
        if text_hash(text) != pin.sha256:
            raise DriftError(pin.name, pin.sha256, text_hash(text), source.path)
        return Text.of(text, Origin(kind="upstream", source=self._lock.locate(pin), label=pin.name))

    def verify(
        self,
        *,
        codex: StrPath | None = None,
        catalog: StrPath | None = None,
        checkout: StrPath | None = None,
        revision: str | None = None,
        probe: bool = False,
    ) -> list[PinCheck]:
        """Check each pin and each model's facts against one source. A checkout is read at HEAD by default."""
        source = UpstreamSource(
            codex=codex, catalog=catalog, checkout=checkout, revision=revision, probe=probe
        )
        return check_lock(self._lock, source)


def describe_pin(pin: Pin, lock: Lock) -> JsonObject:
    """A pin as the commands print it for programs."""
    marker = marker_for(pin.kind)
    return {
        "name": pin.name,
        "area": pin.area,
        "sha256": pin.sha256,
        "utf16_length": pin.utf16_length,
        "models": list(pin.models),
        "probed": pin.probed,
        "source": {
            "release": lock.release,
            "revision": lock.revision,
            "path": pin.path,
            "pointer": pin.pointer or None,
        },
        "recognised_by": {
            "kind": pin.kind or None,
            "marker": marker.opening if marker else None,
            "anchor": pin.anchor or None,
        },
    }
