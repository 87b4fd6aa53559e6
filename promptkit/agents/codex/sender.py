"""Where Codex sends its requests; and whether it sent one, and why, judged from its headers and body.

Recent versions name both. The wording looked for here serves older ones, and is only ever looked for
at the start of the last user message.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urljoin

from promptkit.agents.agent import Sender
from promptkit.agents.codex.config import readable_config
from promptkit.agents.codex.home import NAME, codex_home
from promptkit.apis.content import parsed_object
from promptkit.apis.parts import items_of, user_texts
from promptkit.records.thread import Purpose
from promptkit.records.values import JsonObject, as_object, as_text

_KINDS: dict[str, Purpose] = {"compaction": "compaction", "prewarm": "warmup", "memory": "side"}
_PROVIDER_FLAG = re.compile(r"(?:-c=?|--config=)?model_providers\.([\w-]+)[.=]")
_UNSAVED_THREADS = ("thread_title", "memory_consolidation")
_LAUNCHER_WORD = re.compile(r"npx|bunx|p?npm|yarn|exec|dlx|env|nice|nohup|time|timeout|-.*|\w+=.*|\d+[smh]?")
"""What may stand before Codex's name in a command that starts it, as in `timeout 60 npx -y @openai/codex`."""
_COMPACTION = "You are performing a CONTEXT CHECKPOINT COMPACTION"


def pointed_at(command: list[str], base_url: str) -> list[str]:
    """Codex ignores OPENAI_BASE_URL, so each of its providers gets the address in a flag."""
    own = next((place for place, word in enumerate(command) if not _LAUNCHER_WORD.fullmatch(word)), 0)
    if Path(command[own]).stem.lower().partition("@")[0] != NAME:
        return command
    end = command.index("--", own) if "--" in command[own:] else len(command)
    providers = {found[1] for argument in command[:end] if (found := _PROVIDER_FLAG.match(argument))}
    for path in codex_home().glob("*config.toml"):
        providers |= as_object(readable_config(path).get("model_providers")).keys()
    addresses = {"openai_base_url": base_url}
    addresses |= {f"model_providers.{name}.base_url": base_url for name in sorted(providers)}
    # With a login, Codex would move its requests to the account's own server if these shared a host name.
    addresses["chatgpt_base_url"] = urljoin(base_url, "/backend-api/").replace("127.0.0.1", "localhost")
    flags = [word for key, address in addresses.items() for word in ("-c", f'{key}="{address}"')]
    return [*command[:end], *flags, *command[end:]]  # flags after a subcommand overrule those before it


def sender_of(headers: Mapping[str, str], body: JsonObject) -> Sender | None:
    named = _metadata(headers, body)
    if "originator" not in named and not any(name.startswith("x-codex-") for name in named):
        return None
    # A child's `session_id` is its root's in the versions that also send a thread id.
    threads = (as_text(named.get(name)) for name in ("thread_id", "thread-id", "session_id"))
    parent = as_text(named.get("x-codex-parent-thread-id") or named.get("parent_thread_id"))
    return Sender(NAME, next(filter(None, threads), None), parent or None, _purpose(named, body))


def _metadata(headers: Mapping[str, str], body: JsonObject) -> JsonObject:
    """The body overrules the headers, which on a WebSocket describe only the first request."""
    named = {**headers, **as_object(body.get("client_metadata"))}
    return named | parsed_object(named.get("x-codex-turn-metadata"))


def _purpose(named: JsonObject, body: JsonObject) -> Purpose:
    kind = as_text(named.get("request_kind"))
    if named.get("thread_source") in _UNSAVED_THREADS:
        return "side"
    if kind in _KINDS and (kind != "prewarm" or body.get("client_metadata")):
        return _KINDS[kind]
    texts = user_texts(items_of(body)[-1:])
    if not kind and any(text.startswith(_COMPACTION) for text in texts):
        return "compaction"
    schema = as_object(as_object(as_object(body.get("text")).get("format")).get("schema"))
    wants_title = as_object(schema.get("properties")).keys() == {"title"}
    return "side" if wants_title and any("title" in text[:200] for text in texts) else "turn"
