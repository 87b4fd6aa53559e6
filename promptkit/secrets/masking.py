"""The one step that keeps credentials out of what promptkit stores.

    masker = Masker()
    headers = masker.headers(request.headers)
    body = masker.traffic_text(request.text)
    error = masker.error(reply.error)  # also masks what the headers and the body held

Masking is always on, and spares what a model read or wrote, since replay compares that exactly.
Redaction, which an export does on request, covers that text too; see `replacing`.
"""

import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, pairwise
from urllib.parse import unquote

from promptkit.files.text import parse_toml
from promptkit.records.values import Json, JsonObject, as_text, compact, loads
from promptkit.secrets.commands import (
    SHORT_FLAG,
    curl_credentials,
    is_header_flag,
    is_table_flag,
    shell_words,
    with_flags,
)
from promptkit.secrets.literals import rewritten_json
from promptkit.secrets.names import (
    is_kept_header,
    is_kept_query,
    is_kept_step,
    is_sensitive,
    is_sensitive_table,
    may_be_sensitive,
)
from promptkit.secrets.patterns import UUID, find_secrets, is_distinctive, looks_generated
from promptkit.secrets.placeholders import MASK, within_placeholder

_SHORTEST_SECRET = 8  # shorter words, such as `Bearer`, occur by chance
_RECENT_VALUES = 200
_LABELS = ("type", "name", "methodId", "domain")
"""These say what a credential is for, and keep a masked message valid under its schema."""
_SERVER_ADDRESS = re.compile(
    r"(?:server|base)_?ur[li]$|api_?base$|endpoint$|(?:webhook|callback|proxy)(?:_?ur[li])?$", re.IGNORECASE
)
_BASE_URL = re.compile(r"base_?url$|api_?base$", re.IGNORECASE)
_PROSE = ("text", "content", "instructions", "system", "prompt", "description", "thinking", "delta", "stdout")
"""A model reads or wrote a string under one of these keys, even if it is only an address."""
_MODEL_DATA = ("input", "output", "args", "arguments", "action", "json", "functionResponse", "variables")
"""An object under one of these keys is what a model wrote or read, whatever its own keys are called."""
_NEVER_CREDENTIALS = (
    *("schema", "input_schema", "inputSchema", "output_schema", "parametersJsonSchema"),
    *("properties", "$defs", "definitions", "input_examples", "logprobs", "filters"),
)
_RULE_SOURCE = "hostCredential"
"""In a request's `safeguards`, this names a source of permission rules, and holds that source's folder."""
_ABSOLUTE_PATH = re.compile(r"/|[A-Za-z]:[\\/]|\\\\")
_ERRORS = ("error", "message")
_CONTAINERS = (dict, list)
_CONFIG = re.compile(r"^args$|config|server|provider|gateway", re.IGNORECASE)
_PLAIN_SETTING = re.compile(
    r"(?:^|[-_.])(?:model|region|version|id|session|dir|path|home|host)$", re.IGNORECASE
)

_HEADER = re.compile(r"([^:=]*)([:=]\s*)(.*)", re.S)
_HEADER_BREAK = re.compile(r"[\s;,]+|=(?=[^=])")
_ADDRESS = re.compile(
    r"(?P<scheme>[\w+.-]*://)?(?(scheme)(?:(?!git@)(?P<user>[^/?#]*)@)?)(?P<rest>[^?#]*)(?P<query>.*)", re.S
)
_LOGIN = re.compile(r"""\b[\w+.-]{1,32}://[^\s/?#"<>\\]+@""")
_ADDRESS_IN_TEXT = re.compile(r"""(?:https?|wss?)://[^\s"'<>\\]*[^\s"'<>\\.,;:)`]""")
# A platform names the model in the rest of the path, and replay reads it there.
_MODEL_STEPS = re.compile(r"(?=/models/[^/]*$|/model/.+/(?:invoke|converse|count-tokens)[a-z-]*$)")
_QUERY_FIELD = re.compile(r"([?#&])(?:([^?#&=]*)=)?([^#&]+)")
_FIELD_NAME = re.compile(r'"([^"\\]{1,200})"\s*:')
_ASSIGNMENT = re.compile(r"""(-{0,2}(?:[\w.-]|"[^"]*"|'[^']*')+)(\s*=\s*)(.+)""", re.S)
_JSON_START = re.compile(r"""\s*(?:\[\s*)?\{\s*["']?[\w$.-]+["']?\s*:""")


class Masker:
    """Masks the credentials of one run, and remembers them, since servers and programs echo them."""

    def __init__(self, environment: Mapping[str, str] = {}, *, searches_text: bool = True) -> None:
        self.header_keys: set[str] = set()
        """What has stood in a header or query field that is named like a key."""
        self._known = {value for name, value in environment.items() if may_be_sensitive(name)}
        self._recent: dict[str, None] = {}
        """The last values of masked headers and queries. Each request has new ones, so not all are kept."""
        self._searches_text = searches_text

    def text(self, text: str) -> str:
        """Free text, such as an error, without the known credentials or anything in the form of one."""
        if len(text) < _SHORTEST_SECRET or not self._searches_text:
            return text
        text = self.without_known(text)
        pieces, position = [], 0
        for found in sorted(find_secrets(text)):
            if found.start >= position and not within_placeholder(text, found.start):
                pieces += [text[position : found.start], MASK]
                position = found.end
            elif found.start < position:
                position = max(position, found.end)
        return "".join([*pieces, text[position:]])

    def error(self, value: Json) -> Json:
        """A failure as an agent saves it, which may quote the request's address and the reply's headers."""
        if isinstance(value, str):
            return self.text(_ADDRESS_IN_TEXT.sub(lambda found: self._quoted_address(found[0]), value))
        if isinstance(value, list):
            return [self.error(inner) for inner in value]
        if not isinstance(value, dict):
            return value
        tables = {name: self._saved_headers("", value[name]) for name in value if is_sensitive_table(name)}
        return {name: tables[name] if name in tables else self.error(value[name]) for name in value}

    def without_known(self, text: str) -> str:
        secrets = chain(self._known, self._recent)
        found = [secret for secret in secrets if len(secret) >= _SHORTEST_SECRET and secret in text]
        for secret in sorted(found, key=len, reverse=True):
            text = text.replace(secret, MASK)
        return text

    def headers(self, headers: Mapping[str, str]) -> dict[str, str]:
        """Only the headers on the allow-list, under lower-case names."""
        masked = {name.lower(): self.header(name, value) for name, value in headers.items()}
        return {name: value for name, value in masked.items() if is_kept_header(name)}

    def header(self, name: str, value: str) -> str:
        """The value of a header on the allow-list, and the mask for any other."""
        if is_kept_header(name):
            return str(self._without_logins(value))  # one may list the project's git remotes
        self._remember(name, {*value.split(), *_HEADER_BREAK.split(value)})
        return value and MASK

    def query(self, name: str, value: str) -> str:
        """The value of a query field on the allow-list, and the mask for any other."""
        if is_kept_query(name):
            return value
        self._remember(f"query_{name}", {value, unquote(value)})
        return value and MASK

    def request_url(self, url: str) -> str:
        """As `url`, with the path masked by an allow-list too. Some gateways take their key there."""
        parts = _ADDRESS.fullmatch(self.url(url))
        assert parts
        start, *model = _MODEL_STEPS.split(parts["rest"], maxsplit=1)
        steps = start.split("/")
        kept = [step if is_kept_step(step, before) else MASK for before, step in pairwise(steps)]
        self._remember("step", set(steps[1:]) - set(kept))
        return (parts["scheme"] or "") + "/".join([steps[0], *kept]) + "".join(model) + parts["query"]

    def url(self, url: str) -> str:
        """An address without its user and password, and with its query masked by the allow-list."""
        parts = _ADDRESS.fullmatch(url)
        assert parts
        if ":" in (user := unquote(parts["user"] or "")) or looks_generated(user):  # not a person's name
            self._masked(user.split(":", 1)[-1])

        def field(found: re.Match[str]) -> str:
            mark, name, value = found.groups()
            return mark + ("" if name is None else f"{name}=") + self.query(name or "", value)

        return (parts["scheme"] or "") + parts["rest"] + _QUERY_FIELD.sub(field, parts["query"])

    def traffic(self, value: Json) -> Json:
        """A model API's body, event, item or tool list, or any JSON around them, without its credentials.

        These are the tokens and headers given to hosted tools, and an SDK's `extra_*` fields, at any depth.
        The value itself is returned if it holds none.
        """
        if isinstance(value, list):
            items = [self.traffic(inner) if isinstance(inner, _CONTAINERS) else inner for inner in value]
            return value if items == value else items
        if not isinstance(value, dict) or value.get("type") == "object":  # the second is a JSON Schema
            return value
        changed = {}
        for name, inner in value.items():
            if _has_login(name, inner):
                masked = self._without_logins(self._traffic_field(name, inner, value))
            elif not _is_ordinary(name):
                masked = self._traffic_field(name, inner, value)
            elif isinstance(inner, _CONTAINERS):
                masked = self.traffic(inner)
            else:
                continue
            if masked is not inner and masked != inner:
                changed[name] = masked
        return value | changed if changed else value

    def traffic_text(self, text: str) -> str:
        """As `traffic`, for JSON text, of which no other character changes. Other text passes `text`."""
        try:
            value = loads(text)
            masked = self.traffic(value)
        except (ValueError, RecursionError):
            return self.text(text)
        return text if masked is value else rewritten_json(text, value, masked)

    def settings(self, value: Json, *, secret: bool = False, is_config: bool = False) -> Json:
        """A protocol message or configuration, in the same shape. Every string in it is searched.

        `secret` masks all of its strings, as for the contents of a login. In configuration, a list of
        strings is taken for a command line, and an address for a server's.
        """
        if isinstance(value, str):
            if secret:
                return self._masked(value)
            return self._config_text(value) if is_config else self.text(value)
        if isinstance(value, list):
            if secret or not is_config:
                return [self.settings(inner, secret=secret, is_config=is_config) for inner in value]
            words = self.command([as_text(inner) for inner in value])  # a port may be given as a number
            return [
                word if isinstance(inner, str) else self.settings(inner, is_config=True)
                for inner, word in zip(value, words, strict=True)
            ]
        if not isinstance(value, dict):
            return value
        setting = as_text(value.get("keyPath") or value.get("name") or value.get("key"))
        masked = {}
        for key, inner in value.items():
            name = setting if key == "value" else key
            is_secret = _is_secret_setting(name, is_config) or (secret and key not in _LABELS)
            inner = self._without_logins(inner) if _has_login(name, inner) else inner
            if is_secret and isinstance(inner, str) and _is_plain_setting(name):
                masked[key] = inner and MASK
            elif isinstance(inner, str) and _BASE_URL.search(name) and not is_secret:
                masked[key] = self.request_url(inner)
            elif is_sensitive_table(name):
                masked[key] = self._table(inner, is_config or bool(_CONFIG.search(name)))
            else:
                in_config = is_config or bool(_CONFIG.search(name) or _SERVER_ADDRESS.search(name))
                masked[key] = self.settings(inner, secret=is_secret, is_config=in_config)
        return masked

    def command(self, arguments: Sequence[str]) -> list[str]:
        """A command line, with the JSON and TOML in its arguments searched too."""
        masked = [self._argument(flag, word, name) for flag, name, word in with_flags(arguments)]
        return [self.without_known(word) for word in masked]  # one may repeat what a later one names

    def _table(self, table: Json, is_config: bool = False) -> Json:
        """The keys of a table of headers or variables are the user's own, so none of them is a label."""
        if isinstance(table, dict):
            table = table | {
                key: self._masked(table[key]) for key in _LABELS if isinstance(table.get(key), str)
            }
        return self.settings(table, secret=True, is_config=is_config)

    def _argument(self, flag: str, argument: str, name: str = "") -> str:
        """One word of a command line, given its flag, and its name if it is the value in `-H NAME VALUE`."""
        if name and is_header_flag(flag):
            return self.header(name, argument)
        if name:
            return self._assigned(name, argument, is_variable=True)
        if may_be_sensitive(f"flag_{flag}"):
            return self._masked(argument)
        if (short := SHORT_FLAG.fullmatch(argument)) and short[2] and not short[2].startswith("="):
            value = self._argument(f"-{short[1][-1]}", short[2])
            if value != short[2]:  # if not, it may be a long flag with one dash
                return short[1] + value
        if (credentials := curl_credentials(flag, argument)) is not None:
            for credential in credentials:
                self._masked(credential)
            return MASK
        if is_table_flag(flag) and _JSON_START.match(argument):
            return self._config_text(argument, is_table=True)
        if is_header_flag(flag) and (header := _HEADER.fullmatch(argument)):
            return header[1] + header[2] + self.header(header[1].strip(), header[3].strip())
        if assignment := _ASSIGNMENT.fullmatch(argument):
            name, sign, value = assignment.groups()
            return name + sign + self._assigned(name, value, is_variable=is_table_flag(flag))
        return self._config_text(argument)

    def _assigned(self, name: str, value: str, *, is_variable: bool) -> str:
        """The value in `name=value`, where the name is a flag's, a variable's or a TOML setting's."""
        if name.startswith("-") and "." not in name:  # `-ca.b=1` is a setting, joined to its flag
            return self._argument(name, value)
        is_secret = is_variable or _is_secret_setting(name, is_config=True)
        with suppress(ValueError):
            parsed = parse_toml(f"value = {value}")["value"]
            if isinstance(parsed, dict | list):
                masked = self.settings(parsed, secret=is_secret, is_config=True)
                return value if masked == parsed else toml_value(masked)
        if not is_secret:
            bare = value.strip("\"'")
            masked = self.request_url(bare) if _BASE_URL.search(name) else self._config_text(bare)
            return value.replace(bare, masked, 1)
        return MASK if _is_plain_setting(name) else self._masked(value.strip("\"'"))

    def _config_text(self, text: str, *, is_table: bool = False) -> str:
        """It may be JSON, an address, or a command line for a shell."""
        if _ADDRESS_IN_TEXT.fullmatch(text):
            return self._server_address(text)
        try:
            with suppress(ValueError):
                if text.lstrip().startswith(("{", "[")):
                    value = loads(text)
                    masked = self._table(value) if is_table else self.settings(value, is_config=True)
                    return text if masked == value else rewritten_json(text, value, masked)
            words = shell_words(text)
            if words is None or _JSON_START.match(text):  # what cannot be parsed cannot be searched
                return MASK
            if len(words) > 1 and (masked := self.command(words)) != words:
                text = shlex.join(masked)
        except RecursionError:
            return MASK
        return self.text(_ADDRESS_IN_TEXT.sub(lambda found: self.url(found[0]), self._without_logins(text)))

    def _without_logins(self, value: Json) -> Json:
        """A text, or a list of texts, whose addresses have lost their users and passwords."""
        if isinstance(value, list):
            return list(map(self._without_logins, value))
        return _LOGIN.sub(lambda found: self.url(found[0]), value) if isinstance(value, str) else value

    def _traffic_field(self, name: str, value: Json, holder: JsonObject) -> Json:
        if name in _NEVER_CREDENTIALS or (name in _MODEL_DATA and not isinstance(value, list)):
            return value
        if name == "parameters" and "name" in holder:  # a function's schema
            return value
        if name == "metadata" and isinstance(value, dict):
            searched = {key: inner for key, inner in value.items() if not _is_label(key, inner)}
            return value | dict(self.traffic(searched))
        if name == _RULE_SOURCE and _ABSOLUTE_PATH.match(as_text(value)):
            return value
        if is_sensitive(name) or name == "domain_secrets":
            return self.settings(value, secret=True)
        if not isinstance(value, str):
            if is_sensitive_table(name):
                return self._table(value)
            return self.settings(value, secret=True) if may_be_sensitive(name) else self.traffic(value)
        if may_be_sensitive(name) and looks_generated(value):
            return self._masked(value)
        # An image's address has no name beside it, and an MCP server's has.
        is_mcp_server = name == "url" and holder.get("type") == "url" and "name" in holder
        if is_mcp_server or _SERVER_ADDRESS.search(name):
            return self._server_address(value)
        return self.without_known(value) if name in _ERRORS else value

    def _server_address(self, url: str) -> str:
        """Hosted MCP servers also take their key as a step of the path."""
        steps = url.partition("?")[0].split("/")[3:]
        masked = self.url(url)
        for key in filter(looks_generated, steps):
            masked = masked.replace(key, self._masked(key))
        return masked

    def _quoted_address(self, url: str) -> str:
        """A request's path goes by the allow-list. That of a page which the error refers to stays."""
        path = url.partition("?")[0].rstrip("/")
        is_request = is_kept_step(path.rpartition("/")[2], "") or _MODEL_STEPS.search(path)
        return self.request_url(url) if is_request else self._server_address(url)

    def _saved_headers(self, name: str, value: Json) -> Json:
        if isinstance(value, dict):
            return {key: self._saved_headers(key, inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [self._saved_headers(name, inner) for inner in value]
        return self.header(name, value) if isinstance(value, str) else value

    def _remember(self, name: str, values: set[str]) -> None:
        if may_be_sensitive(name):
            self.header_keys |= values
        else:
            values = set() if _is_plain_setting(name) else set(filter(is_distinctive, values))
        for value in values:
            self._recent[value] = self._recent.pop(value, None)
        while len(self._recent) > _RECENT_VALUES:
            del self._recent[next(iter(self._recent))]

    def _masked(self, secret: str) -> str:
        # A plain word, such as `production` in a table of variables, would be masked all over the run.
        self._known.update(
            word for word in (secret, *secret.split()) if not word.isalpha() and word[:1] != "/"
        )
        return secret and MASK


def may_hold_credentials(text: str) -> bool:
    """Whether a stretch of JSON text has a field or an address that `Masker.traffic` might change."""
    return any(map(_may_be_credential, set(_FIELD_NAME.findall(text)))) or bool(
        "@" in text and _LOGIN.search(text)
    )


def toml_value(value: Json) -> str:
    """A value as TOML writes it on one line."""
    if isinstance(value, dict):
        members = (f"{toml_value(name)} = {toml_value(inner)}" for name, inner in value.items())
        return "{" + ", ".join(members) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(toml_value, value))}]"
    if isinstance(value, str | bool):
        return compact(value).decode().replace("\x7f", "\\u007f")  # JSON's form is TOML's too, but for DEL
    return str(value)


@lru_cache(maxsize=4096)
def _is_ordinary(name: str) -> bool:
    """Whether no rule for traffic names this field, which is so of nearly all in a long conversation."""
    is_named = name in (*_NEVER_CREDENTIALS, *_MODEL_DATA, *_ERRORS, "parameters", "metadata")
    return not (is_named or _may_be_credential(name))


def _may_be_credential(name: str) -> bool:
    is_named = name in ("domain_secrets", "url") or _SERVER_ADDRESS.search(name)
    return bool(is_named) or may_be_sensitive(name) or is_sensitive_table(name)


def _has_login(name: str, value: Json) -> bool:
    """Whether a field is an address with a user or a password, or a list or metadata that holds one."""
    if isinstance(value, list):
        return bool(value) and isinstance(value[0], str) and any(_has_login(name, one) for one in value)
    if not isinstance(value, str) or name in _PROSE or name in _MODEL_DATA:
        return False
    return bool(_LOGIN.search(value) if name.endswith("metadata") else _LOGIN.match(value))


def _is_label(name: str, value: Json) -> bool:
    """Metadata holds the user's own labels, such as `ticket_key`, which are words and numbers or a UUID."""
    if not isinstance(value, str) or is_sensitive(name) or "://" in value:
        return False
    return bool(UUID.fullmatch(value)) or not re.search(r"\d[A-Za-z]", value)


def _is_plain_setting(name: str) -> bool:
    """Its value is masked where it stands, but is not looked for elsewhere: it names a model or a thread."""
    return bool(_PLAIN_SETTING.search(name))


def _is_secret_setting(name: str, is_config: bool) -> bool:
    """The name may be a dotted path, as in `mcp_servers.stock.env.REGION`."""
    steps = name.split(".")
    is_environment = is_config and any("environment" in step.lower() for step in steps)
    return is_environment or may_be_sensitive(name) or any(map(is_sensitive_table, steps))
