"""Read any capture as wires: lazily, in capture order, with deltas joined to what they continue."""

from collections.abc import Callable, Iterator
from functools import cached_property
from importlib import import_module
from operator import itemgetter
from pathlib import Path

import msgspec

from promptkit.agents.agent import Sender
from promptkit.apis.outline import LISTS, Outline, outline_of
from promptkit.apis.registry import output_items
from promptkit.apis.responses import input_items
from promptkit.capture.exchange import Exchange, addressing, sender_of, was_refused
from promptkit.files.formats import Format
from promptkit.records.errors import Problems, StrPath
from promptkit.records.rebuilt import ITEMS_KEY
from promptkit.records.values import Json, JsonObject, loads
from promptkit.records.wire import Wire
from promptkit.secrets.masking import Masker

# Each module has a `read_exchanges(path, problems)`, and is imported only when its format turns up.
_READERS: dict[str, str] = {
    Format.JOURNAL: "promptkit.capture.journal",
    Format.HAR: "promptkit.capture.har",
    Format.CLAUDE_TAP: "promptkit.capture.tap",
    Format.CODEX_TRACE: "promptkit.capture.trace",
    Format.CLAUDE_DUMP: "promptkit.capture.dump",
    Format.VCR: "promptkit.capture.cassette",
}


def read_wires(format: str, path: StrPath, problems: Problems) -> Iterator[Wire]:
    """Every attempt at a model request in one file, failed and unreadable ones too."""
    return (wire for _, wire in read_senders_and_wires(format, Path(path), problems))


def read_senders_and_wires(
    format: str, path: Path, problems: Problems, *, by_time: bool = False
) -> Iterator[tuple[Sender, Wire]]:
    """`by_time` puts a HAR file's entries in the order they were sent, which the format does not promise."""
    exchanges = import_module(_READERS[format]).read_exchanges(path, problems)
    if by_time and format == Format.HAR:
        exchanges = _by_time(exchanges)
    return map(Traffic(problems).wire_of, exchanges)


def _by_time(exchanges: Iterator[Exchange]) -> list[Exchange]:
    """One with no time stays behind the one before it."""
    timed, time = [], 0.0
    for exchange in exchanges:
        time = exchange.time.timestamp() if exchange.time else time
        timed.append((time, exchange))
    return [exchange for _, exchange in sorted(timed, key=itemgetter(0))]


class Traffic:
    """Makes wires of exchanges in their order, since a request may continue or retry an earlier one."""

    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        self._contexts, self._masker = _Contexts(), _BodyMasker()
        self._failures: dict[str, Wire] = {}
        """By thread, or by text where none is named, since other requests may come before a retry."""

    def wire_of(self, exchange: Exchange) -> tuple[Sender, Wire]:
        outline, unreadable = _outline(exchange)
        sender, reply = sender_of(exchange, outline), exchange.reply
        text = "{}" if unreadable else self._masker.body(exchange.text)
        error = reply.error or (f"HTTP status {exchange.status}" if (exchange.status or 0) >= 400 else None)
        if error:  # a server may quote the key that it refuses
            self._masker.headers(exchange.headers)
            self._masker.url(exchange.url)
            error = self._masker.text(error)
        failed = self._failures.pop(sender.thread or text, None)
        carried, inherited = self._contexts.carried_by(exchange, outline)
        retries = failed and not unreadable and _same_request(failed.text, text)
        wire = Wire(
            api=exchange.api,
            text=text,
            unreadable=unreadable,
            withheld=exchange.withheld,
            transport="websocket" if outline.type == "response.create" else exchange.transport,
            carried=carried,
            inherited=inherited,
            purpose=sender.purpose,
            thread=sender.thread or sender.parent,
            request=exchange.request,
            attempt=exchange.attempt or (failed.attempt + 1 if failed and retries else 1),
            time=exchange.time,
            status=exchange.status,
            error=error,
            refused=was_refused(exchange),
            response_id=reply.response_id,
            output=tuple(self._masker.traffic(list(reply.output))),
            usage=reply.usage,
            details=reply.details,
            source=exchange.source,
            **addressing(exchange.url, exchange.headers, outline.anthropic_beta),
        )
        if unreadable and exchange.warns:
            self._problems.add(f"a request cannot be read: {unreadable}", wire.source)
        elif wire.carried is None:
            self._problems.add(f"continues {outline.continues()}, which the capture lacks", wire.source)
        if wire.error:
            self._failures[sender.thread or text] = wire
        if wire.api == "responses" or outline.thread:
            stored = wire.transport == "websocket" or outline.store is not False
            self._contexts.remember(wire, stored=stored, reread=exchange.reread)
        return sender, wire

    def answered(self, wire: Wire) -> None:
        """Take note of the reply to a request that had none yet when it was made a wire."""
        self._contexts.remember(wire, stored=True)


def _outline(exchange: Exchange) -> tuple[Outline, str | None]:
    """A request's outline, or an empty one and the reason."""
    if exchange.unreadable or not exchange.text:
        return Outline(), exchange.unreadable or "its body was not captured"
    try:
        return outline_of(exchange.text), None
    except ValueError as error:
        return Outline(), f"its body is damaged: {error}"


class _BodyMasker(Masker):
    """Looks at each tool and item once, since a capture repeats them in every later request."""

    def __init__(self) -> None:
        super().__init__()
        self._clean: set[int] = set()

    def body(self, text: str) -> str:
        try:
            for name, value in msgspec.json.decode(text, type=dict[str, msgspec.Raw]).items():
                is_list = name in LISTS and memoryview(value)[0] == ord("[")
                for part in msgspec.json.decode(value, type=list[msgspec.Raw]) if is_list else [value]:
                    if (key := hash((name, bytes(part)))) not in self._clean:
                        field = {name: [loads(bytes(part))] if is_list else loads(bytes(part))}
                        if self.traffic(field) is not field:
                            return self.traffic_text(text)
                        self._clean.add(key)
        except (msgspec.DecodeError, UnicodeError, RecursionError):  # msgspec refuses lone surrogates
            return self.traffic_text(text)
        return text


class _Held:
    """A request and its reply, as the server holds them. It is parsed only once another continues it."""

    def __init__(self, wire: Wire, reread: Callable[[], str] | None) -> None:
        self._wire = wire.model_copy(update={"text": ""}) if reread else wire
        self._reread = reread

    @cached_property
    def context(self) -> tuple[tuple[Json, ...], JsonObject]:
        """Its items, and for a Messages thread the fields that later requests may leave out."""
        wire = self._wire
        body = wire.inherited | loads(self._reread() if self._reread else wire.text)
        sent = input_items(body.get(ITEMS_KEY[wire.api]))
        kept = {name: body[name] for name in ("system", "tools") if name in body and wire.api == "messages"}
        return (*(wire.carried or ()), *sent, *output_items(wire.api, wire.output)), kept


class _Contexts:
    """What the server holds after each response."""

    def __init__(self) -> None:
        self._held: dict[str, _Held] = {}
        self._unstored: dict[str | None, str] = {}

    def remember(self, wire: Wire, *, stored: bool, reread: Callable[[], str] | None = None) -> None:
        """Of unstored responses a thread's last is kept: traces write a socket's first request as HTTP."""
        if not wire.response_id or wire.carried is None or wire.unreadable:
            return
        if not stored:
            self._held.pop(self._unstored.get(wire.thread, ""), None)
            self._unstored[wire.thread] = wire.response_id
        self._held[wire.response_id] = _Held(wire, reread)

    def carried_by(self, exchange: Exchange, outline: Outline) -> tuple[tuple[Json, ...] | None, JsonObject]:
        """The items and the fields that a request leaves to the server."""
        previous = outline.continues()
        if not previous:
            return (), {}
        if exchange.held is not None:
            return exchange.held, {}
        if previous not in self._held or exchange.steered is None:
            return None, {}
        items, fields = self._held[previous].context
        return items + exchange.steered, fields


def _same_request(first: str, second: str) -> bool:
    """Codex writes `client_metadata` in a new key order each time."""
    ignored = {"client_metadata": None}
    return first == second or (
        len(first) == len(second) and loads(first) | ignored == loads(second) | ignored
    )
