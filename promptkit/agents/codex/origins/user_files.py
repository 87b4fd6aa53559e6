"""Which of the user's own files a text came from: settings, hooks, rules, custom agents and prompts.

History names few of them. A file is named outright only if it still holds the text; where only today's
settings point to one, the label says so.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path, PureWindowsPath

from promptkit.agents.codex.home import read_while_unchanged, text_as_codex_reads
from promptkit.agents.codex.origins.agents_md import split_agents_md
from promptkit.agents.codex.origins.pieces import Piece
from promptkit.agents.codex.rebuild.configuration import Layer, agent_layers, named_file
from promptkit.agents.codex.rebuild.setup import ThreadSetup
from promptkit.agents.survey import seconds_of
from promptkit.files.text import read_json
from promptkit.records.text import Origin
from promptkit.records.values import as_object, as_objects, as_text
from promptkit.secrets.masking import Masker

_FRONT_MATTER = re.compile(r"\A---\r?\n.*?\n---\r?\n", re.DOTALL)
_PLACEHOLDER = re.compile(r"(?<!\$)\$(?:[1-9]|[A-Z][A-Z0-9_]*)")
_TELLING_LENGTH = 24
"""With less fixed text, a message could fit a prompt that takes arguments by chance."""


class UserFiles:
    def __init__(self, setup: ThreadSetup, instruction_files: Sequence[str]) -> None:
        """`instruction_files` are the AGENTS.md files that a protocol log lists for the thread."""
        self._setup, self._instruction_files = setup, instruction_files

    def agents_md(self, text: str, directory: str | None, framing: Origin) -> Iterator[Piece]:
        home, version = self._setup.home, self._setup.header.version or ""
        return split_agents_md(
            text, directory, framing, home=home, listed=self._instruction_files, version=version
        )

    def setting(self, name: str, text: str, label: str) -> Origin | None:
        """The configuration file in which a setting has that text."""
        for layer in self._layers:
            if as_text(layer.table.get(name)).strip() == text.strip():
                agent = next((role for role, file in self._agents.items() if file.path == layer.path), None)
                label += f" of agent {agent}" if agent else ""
                return Origin(kind="user", source=_place(layer.path, name), label=label)
        return None

    def named_by(self, name: str, text: str) -> Origin | None:
        """The file that a setting names, if it holds that text."""
        for path in self._named_files(name):
            if text_as_codex_reads(path).strip() == text.strip():
                return Origin(kind="file", source=f"{path}:1", label=name)
        return None

    def custom_instructions(self, text: str, source: str) -> Origin:
        """For base instructions that are not Codex's own. `source` is the line that holds them."""
        name, label = "model_instructions_file", "custom instructions"
        if known := self.named_by(name, text) or self.setting("instructions", text, label):
            return known
        if path := next(self._named_files(name), None):
            label += f" (today's {name} is {path}, which is changed or gone)"
        return Origin(kind="user", source=source, label=label)

    def hook(self, events: tuple[str, ...], source: str, file: str = "") -> Origin:
        """For the output of a hook on one of these events. History names the `file` of some."""
        hooks = [
            (layer, event, command)
            for layer in self._hook_layers
            if not file or PureWindowsPath(file).name == layer.path.name
            for event in events
            for command in _commands(layer, event)
        ]
        if not hooks:
            return Origin(kind="runtime", source=file or source, label=f"hook {' or '.join(events)}")
        masker, started = Masker(), seconds_of(self._setup.header.started) or 0
        label = "hook " + " or ".join(dict.fromkeys(masker.text(command) for *_, command in hooks))
        if any(layer.modified > started for layer, *_ in hooks):
            label += " (by today's settings)"
        places = dict.fromkeys(_place(layer.path, event) for layer, event, _ in hooks)
        return Origin(kind="runtime", source=" or ".join(places), label=label)

    def rule(self, prefix: str, source: str) -> Origin:
        """For an approved command prefix, given as a JSON list."""
        wanted = "".join(prefix.split())
        place = next((place for line, place in self._rule_lines if wanted in line), None)
        return Origin(
            kind="file" if place else "user", source=place or source, label="approved command prefix"
        )

    def custom_prompt(self, text: str, typed: Origin) -> list[Piece]:
        """A message, split between the prompt file that it was expanded from and what was `typed`."""
        if path := self._prompts.get(text.strip()):
            return [(text, _in_prompt(path, text.strip()))]
        expansions = (_expanded(prompt, path, text, typed) for prompt, path in self._prompts.items())
        return next(filter(None, expansions), [(text, typed)])

    @cached_property
    def agent_descriptions(self) -> dict[str, Origin]:
        return {
            text: Origin(kind="file", source=_place(layer.path, "description"), label=f"custom agent {name}")
            for name, layer in self._described_agents()
            if (text := as_text(layer.table.get("description")).strip())
        }

    def _described_agents(self) -> Iterator[tuple[str, Layer]]:
        yield from self._agents.items()
        for layer in self._setup.configuration.layers:
            for name, role in as_object(layer.table.get("agents")).items():
                yield name, Layer(layer.path, as_object(role), layer.modified)

    def _named_files(self, name: str) -> Iterator[Path]:
        return filter(None, (named_file(layer, name) for layer in self._layers))

    @cached_property
    def _layers(self) -> list[Layer]:
        """The likeliest first. A resume may have chosen another profile."""
        configuration = self._setup.configuration
        return [*reversed(configuration.layers), *configuration.others]

    @cached_property
    def _agents(self) -> dict[str, Layer]:
        configuration = self._setup.configuration
        return agent_layers(configuration.layers, configuration.folders, self._setup.problems)

    @cached_property
    def _hook_layers(self) -> list[Layer]:
        problems = self._setup.problems
        files = (
            read_while_unchanged(folder / "hooks.json", _json_layer, problems)
            for folder in self._setup.configuration.folders
        )
        return [*filter(None, files), *self._setup.configuration.layers]

    @cached_property
    def _rule_lines(self) -> list[tuple[str, str]]:
        """Each line of the rules files without its spaces, and its place."""
        return [
            ("".join(line.split()).replace("'", '"'), f"{path}:{number}")
            for folder in self._setup.configuration.folders
            for path in sorted(folder.glob("rules/*.rules"))
            for number, line in enumerate(text_as_codex_reads(path).split("\n"), 1)
        ]

    @cached_property
    def _prompts(self) -> dict[str, Path]:
        paths = sorted(self._setup.home.glob("prompts/*.md")) if self._setup.home else []
        return {
            text: path for path in paths if (text := _FRONT_MATTER.sub("", text_as_codex_reads(path)).strip())
        }


def _expanded(prompt: str, path: Path, text: str, typed: Origin) -> list[Piece]:
    """The pieces of a text that is this prompt with its arguments filled in, or none."""
    passages = [passage.strip() for passage in _PLACEHOLDER.split(prompt)]
    fits = text.lstrip().startswith(passages[0]) and text.rstrip().endswith(passages[-1])
    if not fits or len(passages) == 1 or sum(map(len, passages)) < _TELLING_LENGTH:
        return []
    pieces = []
    for passage in filter(None, passages):
        argument, found, text = text.partition(passage)
        if not found:
            return []
        pieces += [(argument, typed), (passage, _in_prompt(path, passage))]
    return [*pieces, (text, typed)]


def _in_prompt(path: Path, passage: str) -> Origin:
    return Origin(kind="file", source=_place(path, passage), label=f"command /prompts:{path.stem}")


def _json_layer(path: Path, modified: float) -> Layer:
    return Layer(path, as_object(read_json(path)), modified)


def _commands(layer: Layer, event: str) -> Iterator[str]:
    for group in as_objects(as_object(layer.table.get("hooks")).get(event)):
        yield from filter(None, (as_text(hook.get("command")) for hook in as_objects(group.get("hooks"))))


def _place(path: Path, word: str) -> str:
    """A file with the first line that has a word."""
    before, found, _ = text_as_codex_reads(path).partition(word)
    line = before.count("\n") + 1 if found else 1
    return f"{path}:{line}"
