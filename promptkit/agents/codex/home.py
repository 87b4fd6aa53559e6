"""The Codex home around a rollout, and its `config.toml` as it stands today."""

import os
from pathlib import Path

from promptkit.records.errors import Problems
from promptkit.records.values import JsonObject, as_object, as_text

NAME = "codex"
HISTORY_FOLDERS = ("sessions", "archived_sessions")
_BUILT_IN_PROVIDERS = {
    "openai": "OpenAI",
    "ollama": "gpt-oss",
    "lmstudio": "gpt-oss",
    "amazon-bedrock": "Bedrock",
}


def codex_home() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")


def home_of(rollout: Path) -> Path | None:
    return next(
        (folder.parent for folder in rollout.absolute().parents if folder.name in HISTORY_FOLDERS), None
    )


def read_config(home: Path | None, problems: Problems) -> JsonObject:
    """The settings, with the default profile's laid over them."""
    import tomllib

    if home is None or not (path := home / "config.toml").is_file():
        return {}
    try:
        config = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        problems.add(f"ignored this configuration: {error}", path)
        return {}
    return config | as_object(as_object(config.get("profiles")).get(as_text(config.get("profile"))))


def provider_name(id: str, config: JsonObject) -> str | None:
    """Rollouts hold a provider's id, but Codex decides by its name."""
    configured = as_object(as_object(config.get("model_providers")).get(id))
    return _BUILT_IN_PROVIDERS.get(id) or as_text(configured.get("name")) or None
