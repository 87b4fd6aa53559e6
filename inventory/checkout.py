"""Upstream text as a git checkout of openai/codex holds it at one revision. The work tree is not read."""

import re
import subprocess
from collections.abc import Iterator

from promptkit.inventory.catalog import CATALOG_PATH, catalog_entries
from promptkit.inventory.templates import Template, cut_template, table
from promptkit.inventory.upstream import Passage, Upstream
from promptkit.records.errors import InputError, StrPath
from promptkit.records.values import loads

_CATALOG_PATHS = (CATALOG_PATH, "codex-rs/core/models.json")
_SEARCHED = (
    *(f":(top)codex-rs/*.{suffix}" for suffix in ("md", "lark", "rs")),
    *(f":(top,exclude){pattern}" for pattern in ("*tests.rs", "*/tests/*")),
)
# Comments and the character '"' come first, so that a quote in them opens no string.
_RUST_STRING = re.compile(r"""//[^\n]*|'\\?"'|\br(#*)"(.*?)"\1|"((?:[^"\\]|\\.)*)\"""", re.DOTALL)
_RUST_ESCAPE = re.compile(r"\\(?:u\{([0-9a-fA-F]{1,5})\}|\n\s*|(.))")
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "0": "\0"}
_WORKSPACE_VERSION = re.compile(
    rb'^\[workspace\.package\][^\[]*?^version = "(?!0\.0\.0")([^"]+)"', re.MULTILINE
)


class Checkout:
    """One commit of a repository."""

    def __init__(self, folder: StrPath, revision: str) -> None:
        self._folder = folder
        if self._git("rev-parse", "--git-dir") is None:
            raise InputError("is no git repository; expected a checkout of openai/codex", folder)
        commit = self._git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        if commit is None:
            raise InputError(f"has no revision {revision!r}; fetch it first", folder)
        self.commit = commit.decode().strip()

    def read(self) -> Upstream:
        found = ((path, self._file(path)) for path in _CATALOG_PATHS)
        path, catalog = next(((path, data) for path, data in found if data), (CATALOG_PATH, None))
        if catalog is None:
            raise InputError(f"has no {path} at {self.commit[:12]}; is it openai/codex?", self._folder)
        place = f"{self.commit[:12]}:{path}"
        try:
            models = catalog_entries(loads(catalog), place)
        except (ValueError, RecursionError) as error:
            raise InputError(f"is not JSON: {error}", place) from error
        templates = (self._passage(name, template) for name, template in table().texts.items())
        version = _WORKSPACE_VERSION.search(self._file("codex-rs/Cargo.toml") or b"")
        return Upstream(
            models=models,
            templates=list(filter(None, templates)),
            catalog_path=path,
            release=version[1].decode("utf-8", "replace") if version else None,
        )

    def _passage(self, name: str, template: Template) -> Passage | None:
        for path in self._likely_paths(template):
            data = self._file(path) or b""
            source = data.decode("utf-8", "replace")
            if path.endswith(".rs"):
                text = cut_template(template, "\0".join(_rust_strings(source)).encode())
            else:  # a template file at its usual place is the text, however it has been reworded
                text = source if path == template.path else cut_template(template, data)
            if text:
                return Passage(name=name, text=text, path=path, kind=template.kind)
        return None

    def _likely_paths(self, template: Template) -> Iterator[str]:
        yield template.path
        phrases = ("-e" + max(start.split("\n"), key=len) for start in template.starts)
        listed = self._git("grep", "-lFz", "--full-name", *phrases, self.commit, "--", *_SEARCHED) or b""
        yield from (
            entry.partition(":")[2] for entry in listed.decode("utf-8", "replace").split("\0") if entry
        )

    def _file(self, path: str) -> bytes | None:
        return self._git("cat-file", "blob", f"{self.commit}:{path}")

    def _git(self, *arguments: str) -> bytes | None:
        try:
            done = subprocess.run(["git", "-C", self._folder, *arguments], capture_output=True, check=False)
        except FileNotFoundError as error:
            raise InputError("cannot be read without git on PATH", self._folder) from error
        return None if done.returncode else done.stdout


def _rust_strings(source: str) -> Iterator[str]:
    for found in _RUST_STRING.finditer(source):
        if found[2] or found[3]:
            yield found[2] or _RUST_ESCAPE.sub(_unescaped, found[3])


def _unescaped(escape: re.Match[str]) -> str:
    if escape[1]:
        return chr(int(escape[1], 16))
    return _ESCAPED.get(escape[2], escape[2]) if escape[2] else ""
