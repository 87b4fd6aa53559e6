"""Copy what an agent saved of a recorded run, so that the run's folder replays by itself."""

import contextlib
import json
import shutil
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from promptkit.agents.codex.header import header_of, read_meta
from promptkit.agents.codex.home import HISTORY_FOLDERS, provider_name, read_config
from promptkit.files.discovery import claude_home, codex_home, walk
from promptkit.files.lines import read_objects
from promptkit.records.errors import Problems
from promptkit.records.values import Json, JsonObject, as_object, as_text
from promptkit.relay.masks import Masks

_REQUEST_SETTINGS = (
    *("model_verbosity", "model_reasoning_summary", "service_tier", "compact_prompt"),
    *("features", "tools", "agents", "web_search", "tool_output_token_limit"),
)
_UUID_LENGTH = 36

FlatConfig = dict[tuple[str, ...], Json]
"""Each value by its path of keys."""


def traced_threads(traces: Iterable[Path], problems: Problems) -> dict[str, str]:
    """The threads that made requests, each with the name that Codex knew its provider by."""
    threads = {}
    for trace in traces:
        for _, record in read_objects(trace, problems):
            event = as_object(record.get("payload"))
            if event.get("type") == "inference_started":
                threads[as_text(event.get("thread_id"))] = as_text(event.get("provider_name"))
    return threads


def copy_rollouts(ids: Iterable[str], folder: Path, problems: Problems) -> list[JsonObject]:
    """Copy these threads' rollouts and their ancestors'. Returns each file's `session_meta`."""
    home = codex_home()
    roots = [home / name for name in HISTORY_FOLDERS if (home / name).is_dir()]
    saved = [Path(file) for root in roots for file in walk(root, problems)]
    pending, copied = list(ids), dict[Path, JsonObject]()
    while pending:
        id = pending.pop()
        for file in saved:
            if len(id) == _UUID_LENGTH and id in file.name and file not in copied:
                _copy(file, home, folder)
                copied[file] = read_meta(file, problems)
                header = header_of(copied[file], file)
                pending += filter(None, (header.parent, header.base.rollout if header.base else None))
    return list(copied.values())


def copy_transcripts(ids: Iterable[str], folder: Path, problems: Problems) -> int:
    """Copy these Claude Code sessions with their sub-agents. Returns how many files that was."""
    home, wanted = claude_home(), set(ids)
    sessions = [path for path in home.glob("projects/*/*") if path.name.removesuffix(".jsonl") in wanted]
    files = [Path(file) for session in sessions for file in walk(session, problems)]
    for file in files:
        _copy(file, home, folder)
    return len(files)


def write_settings(
    folder: Path,
    command: Sequence[str],
    metas: Iterable[JsonObject],
    traced: Mapping[str, str],
    masks: Masks,
    problems: Problems,
) -> None:
    """A `config.toml` with the settings that shape requests and that rollouts do not hold."""
    config = read_config(codex_home(), problems)
    given = dict(_flattened(config)) | _overrides(command)
    settings = {key: value for key, value in given.items() if key[0] in _REQUEST_SETTINGS}
    earlier = dict(_flattened(read_config(folder, problems)))
    names = {key: name for key, name in earlier.items() if key[0] == "model_providers"}
    for meta in metas:
        id = as_text(meta.get("model_provider"))
        key: tuple[str, ...] = ("model_providers", id, "name")
        name = traced.get(as_text(meta.get("id"))) or names.get(key) or given.get(key)
        if name := name or provider_name(id, config):
            names[key] = name
    lines = ["# Written by `promptkit record`: the settings that replay needs, and no others."]
    for key, value in (settings | names).items():
        if _is_plain(value):
            (masked,) = masks.value({".".join(key): value}).values()
            lines.append(f"{'.'.join(map(_toml, key))} = {_toml(masked)}")
    (folder / "config.toml").write_text("\n".join(lines) + "\n", encoding="utf-8")


def _copy(file: Path, home: Path, folder: Path) -> None:
    target = folder / file.relative_to(home)
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(file, target)


def _overrides(command: Sequence[str]) -> FlatConfig:
    """Codex's `-c key=value`, whose value is TOML or else a bare string, and `--enable FEATURE`."""
    settings: FlatConfig = {}
    words = [part for word in command for part in (word.split("=", 1) if word.startswith("--") else [word])]
    for flag, argument in pairwise(words):
        if flag in ("--enable", "--disable"):
            settings["features", argument] = flag == "--enable"
        elif flag in ("-c", "--config"):
            key, _, text = argument.partition("=")
            value: Json = text.strip()
            with contextlib.suppress(tomllib.TOMLDecodeError):
                value = tomllib.loads(f"value = {text}")["value"]
            settings |= _flattened(value, tuple(key.strip().split(".")))
    return settings


def _flattened(value: Json, key: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Json]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _flattened(inner, (*key, name))
    else:
        yield key, value


def _is_plain(value: Json) -> bool:
    return all(map(_is_plain, value)) if isinstance(value, list) else isinstance(value, str | int)


def _toml(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False)
