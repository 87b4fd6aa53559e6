"""Keep credentials out of a journal: in headers, addresses, request bodies and error messages."""

import re
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import urlsplit

from promptkit.records.values import Json, JsonObject, as_object, as_objects, as_text, loads
from promptkit.secrets.patterns import find_secrets
from promptkit.secrets.placeholders import MASK

KeyedSecrets = set[tuple[str, str]]
"""Credentials, each with the JSON key that it stands under."""

_KEPT_HEADERS = re.compile(
    r"content-type|user-agent|(x-)?request-id|retry-after(-ms)?|openai-(beta|model|processing-ms|version)"
    r"|anthropic-(beta|version)|(x|anthropic)-ratelimit-[\w-]+"
)
_SECRET_HEADERS = re.compile(r"auth|key|token|secret|cookie")
_SECRET_FIELDS = ("api_key", "authorization", "authorization_token")
_MARKS = ('"api_key"', '"authorization', '"headers"', '"domain_secrets"', '"server_url"', '"mcp_servers"')
_SHORTEST_SECRET = 8  # shorter words, such as `Bearer`, occur by chance
_STRING = r'"(?:[^"\\]|\\.)*+"'


def kept_headers(headers: Mapping[str, str]) -> dict[str, str]:
    return {name.lower(): value for name, value in headers.items() if _KEPT_HEADERS.fullmatch(name.lower())}


def header_secrets(headers: Mapping[str, str]) -> list[str]:
    """The credentials in a request's headers, which a server may echo in an error."""
    values = (value for name, value in headers.items() if _SECRET_HEADERS.search(name.lower()))
    return [word for value in values for word in value.split()]


def without_secrets(text: str, known: Iterable[str]) -> str:
    """Free text with the known credentials masked, and whatever else has the form of one."""
    if len(text) < _SHORTEST_SECRET:
        return text
    for secret in sorted(known, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, MASK)
    pieces, position = [], 0
    for found in sorted(find_secrets(text)):
        if found.start >= position:
            pieces += [text[position : found.start], MASK]
        position = max(position, found.end)
    return "".join([*pieces, text[position:]])


def bare_url(url: str) -> str:
    """An address without its user, password, query and fragment."""
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()


def body_secrets(text: str) -> KeyedSecrets:
    """The credentials that a JSON body gives to hosted tools."""
    return secrets_in(loads(text)) if any(mark in text for mark in _MARKS) else set()


def secrets_in(value: Json) -> KeyedSecrets:
    """The credentials in a body, in some of its fields, in an item or in a list of tools."""
    fields = {"tools": value} if isinstance(value, list) else as_object(value)
    return {(key, secret) for key, secret in _candidates(fields) if as_text(secret)}


def masked(text: str, secrets: KeyedSecrets) -> str:
    """JSON text with those credentials masked, and no other change."""

    def mask(found: re.Match[str]) -> str:
        return f'{found[1]}"{MASK}"' if (found[2], loads(found[3])) in secrets else found[0]

    keys = "|".join(re.escape(key) for key, _ in secrets)
    return re.sub(rf'("({keys})"\s*:\s*)({_STRING})', mask, text) if secrets else text


def _candidates(body: JsonObject) -> Iterator[tuple[str, Json]]:
    tools = as_objects(body.get("tools")) + as_objects(body.get("mcp_servers"))
    for item in as_objects(body.get("input")):
        tools += as_objects(item.get("tools"))
    yield "api_key", body.get("api_key")
    for tool in tools:
        yield from ((key, tool.get(key)) for key in _SECRET_FIELDS)
        yield from as_object(tool.get("headers")).items()
        for key in ("server_url", "url"):
            if re.search(r"\?|//[^/]*@", str(tool.get(key))):
                yield key, tool[key]
        for holder in (tool.get("container"), tool.get("environment")):
            policy = as_object(as_object(holder).get("network_policy"))
            yield from (("value", secret.get("value")) for secret in as_objects(policy.get("domain_secrets")))
