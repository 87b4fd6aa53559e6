"""Read any capture as wires: lazily, in capture order, with deltas joined to what they continue."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from promptkit.agents.agent import Sender
from promptkit.apis.outline import Outline, outline_of
from promptkit.capture.exchange import Exchange, input_items
from promptkit.capture.senders import purpose_of, sender_of
from promptkit.files.formats import Format
from promptkit.records.errors import Problems, StrPath
from promptkit.records.values import Json, as_text, loads
from promptkit.records.wire import Wire

# Each module has a `read_exchanges(path, problems)`, and is imported only when its format turns up.
_READERS: dict[str, str] = {
    Format.HAR: "promptkit.capture.har",
    Format.CLAUDE_TAP: "promptkit.capture.tap",
    Format.CODEX_TRACE: "promptkit.capture.trace",
    Format.VCR: "promptkit.capture.cassette",
}


def read_wires(format: str, path: StrPath, problems: Problems) -> Iterator[Wire]:
    """Every attempt at a model request in one file, failed ones too. Other traffic is left out."""
    return (wire for _, wire in read_senders_and_wires(format, Path(path), problems))


def read_senders_and_wires(format: str, path: Path, problems: Problems) -> Iterator[tuple[Sender, Wire]]:
    if format == Format.JOURNAL:
        from promptkit.capture import journal

        return ((Sender(thread=wire.thread), wire) for wire in journal.read_wires(path, problems))
    return _wires(import_module(_READERS[format]).read_exchanges(path, problems), problems)


def _wires(exchanges: Iterator[Exchange], problems: Problems) -> Iterator[tuple[Sender, Wire]]:
    contexts, failures = _Contexts(), dict[str | None, Wire]()
    for exchange in exchanges:
        try:
            outline = outline_of(exchange.text)
        except ValueError as error:
            cause = f"is unreadable: {error}" if exchange.text else "was not captured"
            problems.add(f"skipped a request whose body {cause}", exchange.source)
            continue
        sender, reply = sender_of(exchange, outline), exchange.reply
        failed = failures.pop(sender.thread, None)
        refused = f"HTTP status {exchange.status}" if (exchange.status or 0) >= 400 else None
        wire = Wire(
            api=exchange.api,
            text=exchange.text,
            transport="websocket" if outline.type == "response.create" else exchange.transport,
            carried=contexts.carried_by(exchange, outline),
            purpose=purpose_of(exchange, outline, sender),
            thread=sender.thread,
            attempt=failed.attempt + 1 if failed and _same_request(failed.text, exchange.text) else 1,
            time=exchange.time,
            status=exchange.status,
            error=reply.error or refused,
            response_id=reply.response_id,
            output=reply.output,
            usage=reply.usage,
            source=exchange.source,
        )
        if wire.carried is None:
            problems.add(f"continues {outline.previous_response_id}, which the capture lacks", wire.source)
        if wire.error:
            failures[sender.thread] = wire
        if wire.api == "responses":
            contexts.remember(wire, stored=wire.transport == "websocket" or outline.store is not False)
        yield sender, wire


@dataclass(slots=True)
class _Held:
    wire: Wire
    items: tuple[Json, ...] | None = None


class _Contexts:
    """What the server holds after each response. A request is parsed only once another continues it."""

    def __init__(self) -> None:
        self._held: dict[str, _Held] = {}
        self._unstored: dict[str | None, str] = {}

    def remember(self, wire: Wire, *, stored: bool) -> None:
        """Of unstored responses a thread's last is kept: traces write a socket's first request as HTTP."""
        if not wire.response_id or wire.carried is None:
            return
        if not stored:
            self._held.pop(self._unstored.get(wire.thread, ""), None)
            self._unstored[wire.thread] = wire.response_id
        self._held[wire.response_id] = _Held(wire)

    def carried_by(self, exchange: Exchange, outline: Outline) -> tuple[Json, ...] | None:
        previous = as_text(outline.previous_response_id)
        if not previous:
            return ()
        if exchange.held is not None:
            return exchange.held
        held = self._held.get(previous)
        if held is None:
            return None
        if held.items is None:
            sent = input_items(loads(held.wire.text).get("input"))
            held.items = (*(held.wire.carried or ()), *sent, *held.wire.output)
        return held.items + exchange.steered


def _same_request(first: str, second: str) -> bool:
    """Codex writes `client_metadata` in a new key order each time."""
    ignored = {"client_metadata": None}
    return first == second or (
        len(first) == len(second) and loads(first) | ignored == loads(second) | ignored
    )
