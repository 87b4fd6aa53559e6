"""Copy what Codex saved of a recorded run, so that the run's folder replays by itself."""

import contextlib
import json
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from promptkit.agents.agent import RecordedRun
from promptkit.agents.codex.header import header_of, read_meta
from promptkit.agents.codex.home import HISTORY_FOLDERS, codex_home, provider_name, read_config
from promptkit.agents.saving import copy_from_home
from promptkit.files.folders import walk
from promptkit.files.lines import read_objects
from promptkit.records.errors import Problems
from promptkit.records.values import Json, JsonObject, as_object, as_text

_REQUEST_SETTINGS = (
    *("model_verbosity", "model_reasoning_summary", "service_tier", "compact_prompt"),
    *("features", "tools", "agents", "web_search", "tool_output_token_limit"),
)
_UUID_LENGTH = 36

FlatConfig = dict[tuple[str, ...], Json]
"""Each value by its path of keys."""


def keep_history(run: RecordedRun, problems: Problems) -> int:
    traced = traced_threads(run.traces, problems)
    metas = copy_rollouts([*traced, *run.threads], run.folder, problems)
    if metas:
        write_settings(run, metas, traced, problems)
    elif traced:
        problems.add("Codex saved no rollout of this run in CODEX_HOME, so it cannot be replayed", run.folder)
    return len(metas)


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
                copy_from_home(file, home, folder)
                copied[file] = read_meta(file, problems)
                header = header_of(copied[file], file)
                pending += filter(None, (header.parent, header.base.rollout if header.base else None))
    return list(copied.values())


def write_settings(
    run: RecordedRun, metas: Iterable[JsonObject], traced: Mapping[str, str], problems: Problems
) -> None:
    """A `config.toml` with the settings that shape requests and that rollouts do not hold."""
    config = read_config(codex_home(), problems)
    given = dict(_flattened(config)) | _overrides(run.command)
    settings = {key: value for key, value in given.items() if key[0] in _REQUEST_SETTINGS}
    earlier = dict(_flattened(read_config(run.folder, problems)))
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
            (masked,) = run.mask({".".join(key): value}).values()
            lines.append(f"{'.'.join(map(_toml, key))} = {_toml(masked)}")
    (run.folder / "config.toml").write_text("\n".join(lines) + "\n", encoding="utf-8")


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
