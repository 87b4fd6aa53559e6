"""The configuration that a thread ran under, as far as today's files and its own lines tell.

Codex lays a profile over the home's `config.toml`, a trusted project's files over that, and last the file of
a custom agent. History names no profile, and any file may have changed since, so each is held against the
settings that history does show.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from pathlib import Path, PureWindowsPath

from promptkit.agents.codex.home import (
    codex_home,
    is_local_file,
    project_config_files,
    read_while_unchanged,
    text_as_codex_reads,
)
from promptkit.files.text import read_toml
from promptkit.records.errors import Problems
from promptkit.records.values import Json, JsonObject, as_object, as_text

ShownSettings = Callable[[], JsonObject]
"""Gives the settings that a thread's first request shows, by their names in a file; None for one not set."""

# A running Codex cannot change these, so history that shows another value is evidence against a file.
_TELLING = ("developer_instructions", "model_reasoning_summary", "personality")
# History does not show these, so they are not taken from a file that is known to have changed.
_UNSHOWN = ("model_verbosity", "service_tier", "tool_output_token_limit", "web_search", "tools", "features")
_NOT_FOR_PROJECTS = ("model_providers", "profile", "profiles", "projects")
_CONTRADICTED = -1


@dataclass(frozen=True, slots=True)
class Layer:
    path: Path
    table: JsonObject
    modified: float


@dataclass(frozen=True)
class Configuration:
    layers: Sequence[Layer] = ()
    """Lowest first."""
    is_in_doubt: bool = False
    """Whether a file was written after the thread began, or the profile is only a guess."""
    others: Sequence[Layer] = ()
    """The profiles that the thread seems not to have begun with."""
    folders: Sequence[Path] = ()
    """The home, and the `.codex` folders of a trusted project."""

    @cached_property
    def table(self) -> JsonObject:
        return reduce(merged, (layer.table for layer in self.layers), {})

    def get(self, name: str) -> Json:
        return self.table.get(name)

    def file(self, name: str) -> Path | None:
        """The file that a setting names."""
        return next(filter(None, (named_file(layer, name) for layer in reversed(self.layers))), None)

    def text(self, name: str, file_setting: str) -> str | None:
        """A text that is set in place or by a file. Someone else's home cannot name a file outside itself."""
        file = self.file(file_setting)
        if file and self.folders[0] != codex_home().absolute():
            is_inside = Path(os.path.realpath(file)).is_relative_to(os.path.realpath(self.folders[0]))
            file = file if is_inside else None
        return as_text(self.get(name)).strip() or text_as_codex_reads(file).strip() or None


def read_configuration(
    home: Path | None,
    project: str | None,
    role: str,
    started: float,
    shown: ShownSettings | None,
    problems: Problems,
) -> Configuration:
    """`role` names a custom agent, if the thread is one. Without `shown`, no profile is looked for."""
    if home is None:
        return Configuration()
    base = read_layer(home / "config.toml", problems)
    lower, table = ([base], base.table) if base else ([], {})
    files = project_config_files(home, table, project) if project else []
    folders = [home, *(path.parent for path in files)]
    upper = [_without(layer, _NOT_FOR_PROJECTS) for path in files if (layer := read_layer(path, problems))]
    if role and (agent := agent_layers([*lower, *upper], folders, problems).get(role)):
        upper.append(agent)
    profiles = _profiles(home, base, problems) if shown or "profile" in table else {}
    profile = default = profiles.get(as_text(table.get("profile")))
    if shown and profiles:
        profile = max([profile, *profiles.values()], key=lambda one: _agreement([*lower, one, *upper], shown))
    layers = [layer for layer in (*lower, profile, *upper) if layer]
    may_have_changed = any(layer.modified > started for layer in layers)
    if shown and may_have_changed and _agreement(layers, shown) == _CONTRADICTED:
        layers = [_without(layer, _UNSHOWN) if layer.modified > started else layer for layer in layers]
    others = [layer for layer in profiles.values() if layer is not profile]
    # A model or an effort can be picked without the profile. Only its own instructions tell it for sure.
    is_guess = profile is not default and not (profile and profile.table.get("developer_instructions"))
    return Configuration(layers, may_have_changed or is_guess, others, folders)


def read_layer(path: Path, problems: Problems) -> Layer | None:
    return read_while_unchanged(path, _layer, problems)


def _layer(path: Path, modified: float) -> Layer:
    return Layer(path, read_toml(path), modified)


def named_file(layer: Layer, name: str) -> Path | None:
    """A path counts from its layer's folder. A home that was moved or copied may hold the file by name."""
    if not (given := as_text(layer.table.get(name))):
        return None
    path = layer.path.parent / os.path.expanduser(given)
    beside = layer.path.parent / PureWindowsPath(given).name
    return beside if not is_local_file(path) and is_local_file(beside) else path


def agent_layers(layers: Sequence[Layer], folders: Sequence[Path], problems: Problems) -> dict[str, Layer]:
    """The files of custom agents by name: those in an `agents` folder, and those that a setting names."""
    agents = {}
    for folder in folders:
        for file in sorted(folder.glob("agents/*.toml")):
            if found := read_layer(file, problems):
                agents[as_text(found.table.get("name")) or file.stem] = found
    for layer in layers:
        for name, role in as_object(layer.table.get("agents")).items():
            path = named_file(replace(layer, table=as_object(role)), "config_file")
            if path and (found := read_layer(path, problems)):
                agents[name] = found
    return agents


def _profiles(home: Path, base: Layer | None, problems: Problems) -> dict[str, Layer]:
    """Older versions keep profiles as tables of `config.toml`, newer ones as files beside it."""
    tables = as_object(base.table.get("profiles")) if base else {}
    profiles = {name: replace(base, table=as_object(table)) for name, table in tables.items() if base}
    for path in sorted(home.glob("*.config.toml")):
        if layer := read_layer(path, problems):
            profiles[path.name.removesuffix(".config.toml")] = layer
    return profiles


def _agreement(layers: Sequence[Layer | None], shown: ShownSettings) -> int:
    """How many of the settings in these layers history bears out, unless it contradicts one."""
    table = Configuration([layer for layer in layers if layer]).table
    if not any(name in table for name in (*_TELLING, "model", "model_reasoning_effort")):
        return 0
    agrees = {name: as_text(table[name]).strip() == value for name, value in shown().items() if name in table}
    return sum(agrees.values()) if all(agrees.get(name, True) for name in _TELLING) else _CONTRADICTED


def _without(layer: Layer, names: Sequence[str]) -> Layer:
    return replace(layer, table={name: value for name, value in layer.table.items() if name not in names})


def merged(lower: Json, upper: Json) -> Json:
    """One layer over another: tables are merged, and any other value is replaced."""
    if not (isinstance(lower, dict) and isinstance(upper, dict)):
        return upper
    return lower | {name: merged(lower.get(name), value) for name, value in upper.items()}
