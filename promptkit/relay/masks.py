"""Keep credentials out of a relay journal. Only the journal's copy is masked, never what is relayed."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

from promptkit.records.values import Json, JsonObject, as_text, compact
from promptkit.secrets.credentials import MASK, without_secrets

_SECRET_NAME = re.compile(
    r"((api|access|private|secret)[_-]?|[_-])key$|(token|secret|passw(or)?d|authorization|cookie|credentials?)$",
    re.IGNORECASE,
)
_SECRET_TABLE = re.compile(r"(^|\.)(env|(http_?)?headers|query_params)(\.|$)", re.IGNORECASE)
_LOGIN_METHOD = re.compile(r"login|auth|attestation|account/.*/setup", re.IGNORECASE)
_LABELS = ("type", "name", "methodId")


class Masks:
    """Masks one run's arguments and messages, which must be given in order."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self._in_command = _secret_arguments(command)
        named = [value for name, value in environment.items() if _SECRET_NAME.search(name)]
        self._known = [*named, *self._in_command]
        self._is_login = "login" in command
        self._logins: set[tuple[str, bytes]] = set()

    def argument(self, argument: str) -> str:
        name, sign, value = argument.partition("=")
        if argument in self._in_command:
            return MASK
        return name + sign + MASK if value in self._in_command else self._string(argument)

    def line(self, text: str) -> str:
        """A line that is not JSON. Those of a login command are keys and codes."""
        return MASK if self._is_login else self._string(text)

    def message(self, sender: str, message: JsonObject) -> JsonObject:
        id = compact(message.get("id"))
        if "method" in message:
            is_login = bool(_LOGIN_METHOD.search(as_text(message["method"])))
            if is_login and "id" in message:
                self._logins.add(("agent" if sender == "client" else "client", id))
        else:
            is_login = (sender, id) in self._logins
            self._logins.discard((sender, id))
        masked: JsonObject = self.value(message, secret=self._is_login)
        payloads = [name for name in ("params", "result", "error") if is_login and name in message]
        return masked | {name: self.value(message[name], secret=True) for name in payloads}

    def value(self, value: Json, *, secret: bool = False) -> Json:
        """The same shape, so that a masked message still fits its schema."""
        if isinstance(value, str):
            return MASK if secret and value else self._string(value)
        if isinstance(value, list):
            return [self.value(inner, secret=secret) for inner in value]
        if not isinstance(value, dict):
            return value
        setting = as_text(value.get("keyPath") or value.get("name"))
        masked = {}
        for name, inner in value.items():
            named_secret = _is_secret(name) or (name == "value" and _is_secret(setting))
            masked[name] = self.value(inner, secret=named_secret or (secret and name not in _LABELS))
        return masked

    def _string(self, text: str) -> str:
        return without_secrets(text, self._known)


def _is_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name) or _SECRET_TABLE.search(name))


def _secret_arguments(command: Sequence[str]) -> list[str]:
    """The values in `--api-key X`, `--api-key=X` and `API_KEY=X`."""
    secrets = []
    for previous, argument in pairwise(["", *command]):
        name, _, value = argument.partition("=")
        if value and " " not in name and _is_secret(name.lstrip("-")):
            secrets += [value, value.strip("\"'")]
        elif previous.startswith("-") and "=" not in previous and _SECRET_NAME.search(previous):
            secrets += [] if argument.startswith("-") else [argument]
    return secrets
