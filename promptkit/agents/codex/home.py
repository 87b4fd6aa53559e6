"""The Codex home around a rollout, and the files in it as they stand today."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TypeVar, cast

from promptkit.records.errors import InputError, Problems
from promptkit.records.values import JsonObject, as_object, as_text

NAME = "codex"
HISTORY_FOLDERS = ("sessions", "archived_sessions")
FETCHED_CATALOG = "models_cache.json"
INSTRUCTION_FILES = ("AGENTS.override.md", "AGENTS.md")

_BUILT_IN_PROVIDERS = {
    "openai": "OpenAI",
    "ollama": "gpt-oss",
    "lmstudio": "gpt-oss",
    "amazon-bedrock": "Bedrock",
}
_AZURE_HOSTS = (
    "openai.azure.",
    "cognitiveservices.azure.",
    "aoai.azure.",
    "azure-api.",
    "azurefd.",
    "windows.net/openai",
)
_NETWORK_PATH = re.compile(r"[/\\]{2}(?!\?\\[A-Za-z]:)")
_MAX_BYTES = 1 << 20
_Read = TypeVar("_Read")


def codex_home() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")


def home_of(rollout: Path) -> Path | None:
    return _home_around(os.path.dirname(os.path.abspath(rollout)))


@lru_cache(maxsize=1024)
def _home_around(folder: str) -> Path | None:
    folders = (Path(folder), *Path(folder).parents)
    return next((one.parent for one in folders if one.name in HISTORY_FOLDERS), None)


def provider_name(id: str, config: JsonObject) -> str | None:
    """Rollouts hold a provider's id, but Codex decides by its name."""
    configured = as_object(as_object(config.get("model_providers")).get(id))
    return _BUILT_IN_PROVIDERS.get(id) or as_text(configured.get("name")) or None


def is_azure(name: str, provider: JsonObject) -> bool:
    url = as_text(provider.get("base_url")).lower()
    return name.lower() == "azure" or any(host in url for host in _AZURE_HOSTS)


def project_folders(cwd: Path) -> list[Path]:
    """From the root of the repository down to the working directory."""
    upward = [cwd, *cwd.parents]
    root = next((depth for depth, folder in enumerate(upward) if os.path.exists(folder / ".git")), 0)
    return upward[root::-1]


def project_config_files(home: Path, config: JsonObject, cwd: str | Path) -> list[Path]:
    """Those of a trusted project, from its root down to the working directory. They need not exist."""
    projects = as_object(config.get("projects"))
    trusted = {Path(path) for path in projects if as_object(projects[path]).get("trust_level") == "trusted"}
    if _NETWORK_PATH.match(str(cwd)) or trusted.isdisjoint((Path(cwd), *Path(cwd).parents)):
        return []
    folders = project_folders(Path(cwd))
    own = [] if trusted.isdisjoint(folders) else [folder / ".codex" for folder in folders]
    return [folder / "config.toml" for folder in own if folder not in (home, codex_home())]


def is_local_file(path: str | Path) -> bool:
    """Paths come from a transcript, so none may lead to another machine or a device."""
    return not _NETWORK_PATH.match(str(path)) and os.path.isabs(path) and os.path.isfile(path)


def read_while_unchanged(
    path: Path, read: Callable[[Path, float], _Read], problems: Problems
) -> _Read | None:
    """What `read` makes of a file and its time of change. All threads of a home share one reading."""
    if not is_local_file(path):
        return None
    status = os.stat(path)
    result = _read_once(path, read, status.st_mtime, status.st_size, status.st_ctime_ns)
    if isinstance(result, InputError):
        problems.add(f"ignored this file: {result.cause}", path, result.line)
        return None
    return cast(_Read, result)


@lru_cache(maxsize=64)
def _read_once(path: Path, read: Callable[[Path, float], object], modified: float, *stamp: int) -> object:
    try:
        return read(path, modified)
    except InputError as error:
        return error


def text_as_codex_reads(path: str | Path | None) -> str:
    """The start of a file of instructions, or nothing if it is not on this machine."""
    if path and is_local_file(path):
        with suppress(OSError), open(path, "rb") as file:
            return file.read(_MAX_BYTES).decode("utf-8", "replace")
    return ""
