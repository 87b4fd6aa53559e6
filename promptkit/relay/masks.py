"""Keep credentials out of a relay's log. Only the log's copy is masked, never what is relayed."""

import re
from collections.abc import Mapping, Sequence

from promptkit.records.values import JsonObject, as_object, as_text, compact
from promptkit.secrets.history import masked_history
from promptkit.secrets.masking import Masker
from promptkit.secrets.placeholders import MASK

_LOGIN_METHOD = re.compile(r"login|auth|attestation|account/.*/setup", re.IGNORECASE)


class ProtocolMasker(Masker):
    """Masks one run's command and messages, which must be given in order."""

    def __init__(
        self, command: Sequence[str], environment: Mapping[str, str], *, searches_text: bool = True
    ) -> None:
        super().__init__(environment, searches_text=searches_text)
        self.masked_command = self.command(command)
        self._is_login = "login" in command or "setup-token" in command
        self._logins: set[tuple[str, bytes]] = set()

    def line(self, text: str) -> str:
        """A line that is not JSON. Those of a login command are keys and codes."""
        return MASK if self._is_login else self.text(text)

    def message(self, sender: str, message: JsonObject) -> JsonObject:
        id = compact(message.get("id"))
        if "method" in message:
            is_login = bool(_LOGIN_METHOD.search(as_text(message["method"])))
            if is_login and "id" in message:
                self._logins.add(("agent" if sender == "client" else "client", id))
        else:
            is_login = (sender, id) in self._logins
            self._logins.discard((sender, id))
        payloads = [name for name in ("params", "result", "error") if is_login and name in message]
        masked: JsonObject = self.settings(masked_history(message, self), secret=self._is_login)
        return masked | {name: self.settings(message[name], secret=True) for name in payloads}

    def logged(self, record: JsonObject) -> JsonObject:
        """A line of any protocol log, for a copy. Only requests and their answers carry settings."""
        if "promptkit_relay" in record and isinstance(record.get("command"), list):
            return record | {"command": self.command([as_text(word) for word in record["command"]])}
        if "from" in record and isinstance(record.get("message"), dict):
            return record | {"message": self.logged(record["message"])}
        if "id" not in record and not as_text(record.get("type")).startswith("control_"):
            return as_object(masked_history(record, self))
        # With no direction, a request is taken for the client's and an answer for the agent's.
        return self.message("client" if "method" in record else "agent", record)
