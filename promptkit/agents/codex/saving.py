"""Copy what Codex saved of a recorded run, so that the run's folder replays by itself."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from itertools import pairwise
from pathlib import Path

from promptkit.agents.agent import RecordedRun
from promptkit.agents.codex.config import (
    CONFIG,
    as_toml,
    kept_settings,
    named_catalog,
    readable_config,
    shared_files,
)
from promptkit.agents.codex.home import (
    FETCHED_CATALOG,
    HISTORY_FOLDERS,
    codex_home,
    project_config_files,
    provider_name,
)
from promptkit.agents.codex.rollout.header import header_of, read_meta
from promptkit.agents.saving import copy_from_home
from promptkit.files.folders import walk
from promptkit.files.lines import read_objects
from promptkit.files.text import parse_toml, read_json
from promptkit.files.writing import write_file
from promptkit.records.errors import InputError, Problems
from promptkit.records.values import Json, JsonObject, as_object, as_text

_UUID_LENGTH = 36
_NO_DAEMON = "--no-daemon"
_SUBCOMMAND = re.compile(rb"^  ([a-z][a-z-]*)  ", re.MULTILINE)
_JOINED_FLAG = re.compile(r"(--[\w-]+)=(.*)|(-[cp])=?(.+)", re.DOTALL)


def without_daemon(command: Sequence[str]) -> Sequence[str]:
    """The terminal interface leaves its requests to a background server, unless it is told not to.

    A server that runs already would trace nothing, and a new one would go on tracing later sessions.
    """
    if any(word.startswith((_NO_DAEMON, "--remote")) for word in command):
        return command
    try:
        ask = [shutil.which(command[0]) or command[0], "--help"]
        usage = subprocess.run(ask, stdin=subprocess.DEVNULL, capture_output=True, timeout=20).stdout
    except (OSError, subprocess.TimeoutExpired):
        return command
    listed = {name.decode() for name in _SUBCOMMAND.findall(usage)}
    subcommand = next((word for word in command[1:] if word in listed), None)
    if _NO_DAEMON.encode() not in usage or subcommand not in (None, "resume", "fork"):
        return command
    return [command[0], _NO_DAEMON, *command[1:]]


def service_reply(path: str, headers: Mapping[str, str], run: Path) -> JsonObject | None:
    """With a login, Codex asks where its account is served before any model request, and for its catalog."""
    if path.endswith("/accounts/check"):
        account = {
            "id": headers.get("chatgpt-account-id"),
            "workspace_backend_origin": "https://promptkit.invalid",
            "account_routing_override": "NO_CONSTRAINT",
        }
        return {"accounts": [account]}
    if path.endswith("/models") and "originator" in headers:
        with suppress(InputError):
            return {"models": as_object(read_json(run / FETCHED_CATALOG)).get("models")}
    return None


def keep_history(run: RecordedRun, problems: Problems) -> int:
    traced = _traced_threads([trace for trace in run.traces if trace.name == "trace.jsonl"], problems)
    metas = _copy_rollouts([*traced, *run.threads], run.folder, problems)
    if metas:
        _write_settings(run, metas, traced)
    elif traced:
        problems.add("Codex saved no rollout of this run in CODEX_HOME, so it cannot be replayed", run.folder)
    return len(metas)


def _traced_threads(traces: Iterable[Path], problems: Problems) -> dict[str, str]:
    """The threads that made requests, each with the name that Codex knew its provider by."""
    threads = {}
    for trace in traces:
        for _, record in read_objects(trace, problems):
            event = as_object(record.get("payload"))
            if event.get("type") == "inference_started":
                threads[as_text(event.get("thread_id"))] = as_text(event.get("provider_name"))
    return threads


def _copy_rollouts(ids: Iterable[str], folder: Path, problems: Problems) -> list[JsonObject]:
    """Copy these threads' rollouts and their ancestors'. Returns each file's `session_meta`."""
    home, pending = codex_home(), list(ids)
    roots = [home / name for name in HISTORY_FOLDERS if pending and (home / name).is_dir()]
    saved = [Path(file) for root in roots for file in walk(root, problems)]
    copied = dict[Path, JsonObject]()
    while pending:
        id = pending.pop()
        for file in saved:
            if len(id) == _UUID_LENGTH and id in file.name and file not in copied:
                copy_from_home(file, home, folder)
                copied[file] = read_meta(file, problems)
                header = header_of(copied[file], file)
                pending += filter(None, (header.parent, header.base.rollout if header.base else None))
    return list(copied.values())


def _write_settings(run: RecordedRun, metas: Sequence[JsonObject], traced: Mapping[str, str]) -> None:
    """One `config.toml` with every layer that the run had, and the home's catalog and custom agents."""
    home, flags = codex_home(), list(pairwise(_words(run.command)))
    layers = [
        path for path in _config_files(home, flags, Path(as_text(metas[0].get("cwd")))) if path.is_file()
    ]
    config: JsonObject = reduce(_merged, map(readable_config, layers), {})
    # Older versions keep their profiles inside `config.toml`.
    profile = next(_profiles(flags), as_text(config.pop("profile", None)))
    inner = as_object(as_object(config.pop("profiles", None)).get(profile))
    config = reduce(_merged, [inner, *_overrides(flags)], config)
    earlier = readable_config(run.folder / CONFIG)
    providers = as_object(earlier.pop("model_providers", None))
    configured = as_object(kept_settings(config).get("model_providers"))
    for meta in metas:
        id = as_text(meta.get("model_provider"))
        if name := traced.get(as_text(meta.get("id"))) or (id not in providers and provider_name(id, config)):
            providers[id] = as_object(configured.get(id)) | {"name": name}
    settings = kept_settings(config | {"model_providers": {}})
    # A reader trusts a file for the requests that are younger, so the time tells since when it holds.
    since = max((path.stat().st_mtime for path in layers), default=run.started - 1)
    if (run.folder / CONFIG).exists():
        since = max(since, (run.folder / CONFIG).stat().st_mtime if earlier == settings else run.started)
    _write(run.folder / CONFIG, as_toml(settings | {"model_providers": providers}), since)
    for name, text in shared_files(home):
        _write(run.folder / name, text, (home / name).stat().st_mtime)
    for name, text in named_catalog(config, home).items():
        original = home / Path(config["model_catalog_json"]).expanduser()
        _write(run.folder / name, text, original.stat().st_mtime)


def _write(path: Path, text: str, time: float) -> None:
    write_file(path, text)
    os.utime(path, (time, time))


def _config_files(home: Path, flags: Sequence[tuple[str, str]], cwd: Path) -> Iterator[Path]:
    """The home's, the profile's, and those of a trusted project from its root down, weakest first."""
    yield home / CONFIG
    yield from (home / f"{name}.{CONFIG}" for name in _profiles(flags))
    yield from project_config_files(home, readable_config(home / CONFIG), cwd)


def _profiles(flags: Iterable[tuple[str, str]]) -> Iterator[str]:
    return (name for flag, name in flags if flag in ("-p", "--profile"))


def _words(command: Sequence[str]) -> Iterator[str]:
    """A command with each flag apart from its value."""
    for word in command:
        joined = _JOINED_FLAG.fullmatch(word)
        yield from filter(None, joined.groups()) if joined else [word]


def _overrides(flags: Iterable[tuple[str, str]]) -> Iterator[JsonObject]:
    """Codex's `-c key=value`, whose value is TOML or else a bare string, and the flags that stand for one."""
    for flag, argument in flags:
        if flag in ("--enable", "--disable"):
            yield {"features": {argument: flag == "--enable"}}
        elif "--search" in (flag, argument):
            yield {"web_search": "live"}
        elif flag in ("-c", "--config") and "=" in argument:
            key, _, text = argument.partition("=")
            value: Json = text.strip().strip("\"'")
            with suppress(ValueError):
                value = parse_toml(f"value = {text}")["value"]
            yield reduce(lambda inner, name: {name: inner}, reversed(key.strip().split(".")), value)


def _merged(under: Json, over: Json) -> Json:
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    return under | {name: _merged(under.get(name), value) for name, value in over.items()}
