"""The settings of Codex that shape a request: one list, for `record`, `export` and the probe.

A copy of history gets these and no others, since the rest of a `config.toml` may hold credentials.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from promptkit.agents.codex.home import FETCHED_CATALOG, is_azure
from promptkit.files.text import read_json, read_toml
from promptkit.records.errors import InputError
from promptkit.records.values import Json, JsonObject, as_object, as_text, pretty
from promptkit.secrets.masking import Masker, toml_value

TOOL_SETTINGS = ("features", "tools", "agents", "web_search")
"""Those that decide which tools are offered."""

SETTINGS = (
    *TOOL_SETTINGS,
    "compact_prompt",
    "developer_instructions",
    "experimental_compact_prompt_file",
    "instructions",
    "model",
    "model_catalog_json",
    "model_instructions_file",
    "model_reasoning_effort",
    "model_reasoning_summary",
    "model_supports_reasoning_summaries",
    "model_verbosity",
    "personality",
    "profile",
    "service_tier",
    "tool_output_token_limit",
)
CONFIG = "config.toml"

_CATALOG_FIELDS = ("fetched_at", "client_version", "models")
_HEADER = "# Written by promptkit: the settings that shape requests, and no others.\n"


def kept_settings(config: JsonObject) -> JsonObject:
    """Of a provider and of an MCP server, little more than the name is kept."""
    masker = Masker()
    kept = {name: config[name] for name in SETTINGS if name in config}
    kept |= {name: masker.settings(kept[name], is_config=True) for name in TOOL_SETTINGS if name in kept}
    tables = {
        "model_providers": _kept_provider,
        "mcp_servers": lambda server: _only(server, "enabled"),
        "profiles": kept_settings,
    }
    for name, keep in tables.items():
        if entries := as_object(config.get(name)):
            kept[name] = {key: keep(as_object(entry)) for key, entry in entries.items()}
    return kept


def as_toml(settings: JsonObject) -> str:
    return _HEADER + "".join(
        f"{toml_value(name)} = {toml_value(value)}\n" for name, value in settings.items()
    )


def home_files(home: Path) -> dict[str, str]:
    """What a copy of a home's history needs beside it, as text by relative path."""
    files = {}
    for path in (home / CONFIG, *sorted(home.glob(f"*.{CONFIG}"))):
        config = readable_config(path)
        if settings := kept_settings(config):
            files[path.name] = as_toml(settings)
        files |= named_catalog(config, home)
    return files | dict(shared_files(home))


def shared_files(home: Path) -> Iterator[tuple[str, str]]:
    """The custom agents and the fetched catalog, which hold for any profile."""
    for path in sorted(home.glob("agents/*.toml")):
        if config := readable_config(path):
            yield f"agents/{path.name}", as_toml(_only(config, "name", "description") | kept_settings(config))
    yield from _catalog(home / FETCHED_CATALOG).items()


def named_catalog(config: JsonObject, home: Path) -> Mapping[str, str]:
    """The file of `model_catalog_json`, under its base name, where a reader of the copy looks for it."""
    named = as_text(config.get("model_catalog_json"))
    return _catalog(home / Path(named).expanduser()) if named else {}


def readable_config(path: Path) -> JsonObject:
    """Silent about a file that is missing or damaged, which reading the history reports."""
    with suppress(InputError):
        return read_toml(path) if path.is_file() else {}
    return {}


def _kept_provider(provider: JsonObject) -> JsonObject:
    """Codex builds other requests for Azure, which it also knows by the start of the address."""
    kept = _only(provider, "name")
    if is_azure("", provider):
        address = Masker().url(as_text(provider.get("base_url"))).partition("?")[0]
        kept["base_url"] = "/".join(address.split("/")[:4])
    return kept


def _catalog(path: Path) -> dict[str, str]:
    with suppress(InputError):
        if path.is_file() and "models" in (catalog := as_object(read_json(path))):
            return {path.name: pretty(_only(catalog, *_CATALOG_FIELDS)) + "\n"}
    return {}


def _only(table: JsonObject, *names: str) -> dict[str, Json]:
    return {name: table[name] for name in names if name in table}
