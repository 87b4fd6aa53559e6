"""Codex's model catalog: its entries, the plain facts in them, and their prompt texts."""

import re
from collections.abc import Iterator, Sequence

import msgspec

from promptkit.records import pointers
from promptkit.records.errors import InputError, StrPath
from promptkit.records.values import Json, JsonObject, as_object, as_text

CATALOG_PATH = "codex-rs/models-manager/models.json"

# The area of each key under `model_messages`, and the kind that Codex labels its text with in a request.
_MESSAGE_GROUPS = {
    "approvals": ("environment", "permissions.instructions"),
    "permissions": ("environment", "permissions.instructions"),
    "auto_review": ("environment", ""),
    "confirmation_policies": ("environment", ""),
    "guardian_v2": ("environment", ""),
    "tools": ("tools", ""),
    "collaboration_modes": ("collaboration", "collaboration_mode.instructions"),
    "multi_agent": ("collaboration", "multi_agent.role_instructions"),
    "apps": ("skills", ""),
    "plugins": ("skills", ""),
    "token_budget": ("compaction", ""),
    "persistent_instructions": ("turn", ""),
    "persistent_turn_budget": ("turn", ""),
}
_NOT_FACTS = frozenset(
    {
        "additional_speed_tiers",
        "availability_nux",
        "available_in_plans",
        "base_instructions",
        "description",
        "display_name",
        "minimal_client_version",
        "model_messages",
        "name",
        "priority",
        "supported_in_api",
        "upgrade",
        "visibility",
    }
)
_UNIFIED_EXEC = ("unified_exec", "shell_command", "local", "default")
"""Recent versions read each of these shell types as the first."""
_NAMESPACED = re.compile(r"[A-Za-z0-9_-]+/([^/]*)")


class _Truncation(msgspec.Struct):
    limit: int = 0


class _Reckoned(msgspec.Struct):
    """The facts that a rebuild computes with."""

    context_window: int | None = None
    input_modalities: list[str] = []
    truncation_policy: _Truncation | None = None


def catalog_entries(catalog: Json, path: StrPath) -> list[JsonObject]:
    """The entries of `models.json`, or of the `models_cache.json` that Codex fetches."""
    models = as_object(catalog).get("models")
    if not isinstance(models, list) or not models:
        raise InputError('is no model catalog: expected an object with a list of "models"', path)
    for index, model in enumerate(models):
        if fault := fault_in(model):
            raise InputError(f"the catalog entry at /models/{index} {fault}", path)
    return models


def fault_in(model: Json) -> str | None:
    """What makes an entry unusable, if anything."""
    if not as_text(as_object(model).get("slug")):
        return 'has no "slug"'
    try:
        msgspec.convert(model, _Reckoned)
    except (msgspec.ValidationError, UnicodeError) as error:
        return f"is malformed: {error}"
    return None


def match_model(slug: str, models: Sequence[JsonObject]) -> JsonObject | None:
    """The entry that Codex would use: the longest slug that starts this one, less any `provider/`."""
    namespaced = _NAMESPACED.fullmatch(slug)
    for wanted in (slug, namespaced[1]) if namespaced else (slug,):
        if matches := [model for model in models if wanted.startswith(model["slug"])]:
            return max(matches, key=lambda model: len(model["slug"]))
    return None


def require_model(slug: str, models: Sequence[JsonObject], holder: StrPath) -> JsonObject:
    model = match_model(slug, models)
    if model is None:
        known = ", ".join(model["slug"] for model in models) or "none"
        raise InputError(f"{holder} has no model {slug!r}; its models are: {known}")
    return model


def model_facts(value: Json) -> Json:
    """A catalog entry without its prose, its nulls and what only the model picker uses."""
    if isinstance(value, list):
        return [model_facts(inner) for inner in value if not _is_prose(inner)]
    if isinstance(value, dict):
        kept = (key for key in value if key not in _NOT_FACTS and value[key] is not None)
        return {key: model_facts(value[key]) for key in kept if not _is_prose(value[key])}
    return value


def stated_by_both(facts: Json, others: Json) -> Json:
    """The facts that can be held against the others, where one side is a catalog that Codex printed.

    It prints a catalog with its defaults added, its unused facts dropped and its old words replaced.
    """
    if isinstance(facts, list) and isinstance(others, list):
        return [*map(stated_by_both, facts, others), *facts[len(others) :]]
    if not (isinstance(facts, dict) and isinstance(others, dict)):
        return facts
    shared = {key: stated_by_both(facts[key], others[key]) for key in facts if key in others}
    shells = facts.get("shell_type"), others.get("shell_type")
    if shells[0] != shells[1] and all(shell in _UNIFIED_EXEC for shell in shells):
        del shared["shell_type"]
    return shared


def instructions_of(model: JsonObject) -> tuple[str, str] | None:
    """The pointer within an entry to its base instructions, and their text."""
    if template := as_text(as_object(model.get("model_messages")).get("instructions_template")):
        return "/model_messages/instructions_template", template
    text = as_text(model.get("base_instructions"))
    return ("/base_instructions", text) if text else None


def messages_of(model: JsonObject) -> Iterator[tuple[str, str, str, str]]:
    """The name, content kind, pointer and text of each prompt in an entry but its base instructions."""
    plain = as_text(model.get("base_instructions"))
    if plain and instructions_of(model) not in (("/base_instructions", plain), None):
        yield "instructions/plain", "model.base_instructions", "/base_instructions", plain
    for pointer, text in pointers.strings(as_object(model.get("model_messages"))):
        if pointer != "/instructions_template" and _is_prose(text):
            area, kind = _MESSAGE_GROUPS.get(pointers.split(pointer)[0], ("instructions", ""))
            yield area + pointer.replace("_", "-"), kind, "/model_messages" + pointer, text


def _is_prose(value: Json) -> bool:
    return isinstance(value, str) and len(value.split(maxsplit=1)) > 1
