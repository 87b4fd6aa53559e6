"""The names under which credentials stand, and the headers and query fields that are known to hold none."""

import re
from functools import lru_cache

SENSITIVE_ENDINGS = {
    "password": ["passw(?:or)?d", "passphrase"],
    "secret": [
        "secret",
        "token",
        "credentials?",
        "api[_-]?key",
        "acc(?:ess|ount)[_-]?key",
        "private[_-]?key",
        "connection[_-]?string",
    ],
    "header": ["authorization", "cookie"],
}
"""How a credential's name ends, in lower case, by the kind of credential."""

DOUBTFUL_ENDINGS = ("key", "pat", "pass", "bearer", "auth", "authentication")
"""Last words that a credential's name shares with harmless ones, as in `gateway_key` and `sort_key`."""

_ENDINGS = "|".join(ending for endings in SENSITIVE_ENDINGS.values() for ending in endings)
_SENSITIVE = re.compile(rf"(?:{_ENDINGS})(?:_?key(?:_base)?|_helper)?$")
_DOUBTFUL = re.compile(rf"_(?:{'|'.join(DOUBTFUL_ENDINGS)})$|^auth(?:entication)?$")
_HARMLESS = re.compile(
    r"(?:^|_)(?:(?:cache|idempotency|public|primary|foreign|sort|partition)_key"
    r"|(?:page|pagination|progress|stop|eos|bos|pad)_token)$"
)
_TABLE = re.compile(
    r"(?:^|_)(?:env|env_vars|headers(?:_helper)?|cookies|query_params|extra_query|default_query)$"
)
_WORD_BREAK = re.compile(r"(?<=[a-z\d])(?=[A-Z])|[^A-Za-z\d]+")

_KEPT_HEADERS = re.compile(
    r"""
    accept(-encoding)? | content-(type|encoding|length) | transfer-encoding | connection | upgrade | date
    | user-agent | (x-(client-)?)?request-id | retry-after(-ms)? | x-should-retry
    | openai-(beta|model|processing-ms|version) | anthropic-(beta|version) | (x|anthropic)-ratelimit-[\w-]+
    | x-stainless-(retry-count|lang|package-version) | x-amzn-bedrock-service-tier
    # How agents name themselves, their threads and the purpose of a request.
    | originator | version | x-app | (session|thread|conversation)[_-]id | x-(parent-)?session-(id|affinity)
    | x-codex-(turn-metadata|parent-thread-id|window-id|beta-features)
    | x-openai-(subagent|internal-codex-responses-lite)
    | x-claude-code-(session-id|agent-id|prompt-id|request-class) | x-claude-1p-request-class
    | x-opencode-(client|session|session-id)
    """,
    re.VERBOSE,
)
_KEPT_STEPS = re.compile(
    r"""
    v\d{1,3}((alpha|beta)\d?)? | api | backend-api | openai | anthropic | codex | compat(ible-mode)? | gateway
    | proxy | responses | compact | input_tokens | messages | count_tokens | batches | chat | completions?
    | complete | embeddings | models? | deployments | projects | locations | publishers | oauth | token |
    """,
    re.VERBOSE,
)
_NAMING_STEPS = ("deployments", "locations", "publishers")
_KEPT_QUERY = ("beta", "api-version", "client_version", "alt", "stream", "model")


@lru_cache(maxsize=4096)
def is_sensitive(name: str) -> bool:
    """Whether a field, flag or variable of this name holds a credential, however the name is spelt."""
    words = _words(name)
    return bool(_SENSITIVE.search(words)) and not _HARMLESS.search(words)


@lru_cache(maxsize=4096)
def may_be_sensitive(name: str) -> bool:
    """As `is_sensitive`, and true also of a name that leaves it in doubt."""
    words = _words(name)
    return is_sensitive(name) or (bool(_DOUBTFUL.search(words)) and not _HARMLESS.search(words))


@lru_cache(maxsize=4096)
def is_sensitive_table(name: str) -> bool:
    """Whether any value in a table of this name may be a credential, such as `env` and `extra_headers`."""
    return bool(_TABLE.search(_words(name)))


def is_kept_header(name: str) -> bool:
    """Only these headers are ever stored with their values. A gateway may take its key in any other."""
    return bool(_KEPT_HEADERS.fullmatch(name.lower()))


def is_kept_step(step: str, before: str) -> bool:
    """Only these steps of a request's path are ever stored. A gateway may take its key as any other."""
    return bool(_KEPT_STEPS.fullmatch(step)) or before in _NAMING_STEPS


def is_kept_query(name: str) -> bool:
    """Only these fields of an address's query are ever stored with their values."""
    return name in _KEPT_QUERY


def _words(name: str) -> str:
    return _WORD_BREAK.sub("_", name).strip("_").lower()
