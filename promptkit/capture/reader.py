"""Read any capture as wires: lazily, in capture order, with deltas joined to what they continue."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from importlib import import_module
from operator import itemgetter
from pathlib import Path

from promptkit.agents.agent import Sender
from promptkit.apis.parts import items_of, link_in
from promptkit.apis.registry import output_items
from promptkit.apis.responses import input_items
from promptkit.capture.bodies import BodyParser, SharedBody
from promptkit.capture.exchange import Exchange, addressing, sender_of, was_refused
from promptkit.files.formats import Format
from promptkit.records.errors import Problems, StrPath
from promptkit.records.rebuilt import ITEMS_KEY
from promptkit.records.values import Json, JsonObject
from promptkit.records.wire import Wire
from promptkit.secrets.masking import Masker

_BACKGROUND = re.compile(r'"background":\s*true')
_READ_FRAMES = (None, "response.create", "response.steer")
_AWAITED_RETRIES = 64
"""How many failed requests of one length may be retried side by side."""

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
    return map(Traffic(problems).wire_of, _with_fetched_replies(exchanges))


def _by_time(exchanges: Iterator[Exchange]) -> list[Exchange]:
    """One with no time stays behind the one before it."""
    timed, time = [], 0.0
    for exchange in exchanges:
        time = exchange.time.timestamp() if exchange.time else time
        timed.append((time, exchange))
    return [exchange for _, exchange in sorted(timed, key=itemgetter(0))]


def _with_fetched_replies(exchanges: Iterable[Exchange]) -> Iterator[Exchange]:
    """A response that runs in the background is fetched later, so what follows it waits until then."""
    waiting: list[Exchange] = []
    running: dict[str | None, Exchange] = {}
    for exchange in exchanges:
        if not exchange.polls:
            waiting.append(exchange)
            if exchange.reply.response_id and not exchange.reply.usage and _BACKGROUND.search(exchange.text):
                running[exchange.reply.response_id] = exchange
        elif exchange.polls in running and exchange.reply.usage:
            running.pop(exchange.polls).reply = exchange.reply
        if not running:
            yield from waiting
            waiting.clear()
    yield from waiting


class Traffic:
    """Makes wires of exchanges in their order, since a request may continue or retry an earlier one."""

    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        self._masker = Masker()
        self._parser = BodyParser(self._masker)
        self._answered: dict[str, Wire] = {}
        """By response id, the requests whose context the server may hold."""
        self._unstored: dict[str | None, str] = {}
        """By thread, the id of its last response that the server was told not to store."""
        self._failures: dict[str | int, deque[Wire]] = {}
        """The attempts that await a retry, by their thread, or by their length if they name none."""

    def wire_of(self, exchange: Exchange) -> tuple[Sender, Wire]:
        sent, unreadable = self._parsed(exchange)
        body = sent.value()
        sender, reply = sender_of(exchange, body), exchange.reply
        carried, inherited = self._carried_by(exchange, link_in(body))
        retried = self._take_failure(sender.thread, body)
        wire = Wire(
            api=exchange.api,
            text=sent,
            unreadable=unreadable,
            withheld=exchange.withheld,
            transport="websocket" if body.get("type") == "response.create" else exchange.transport,
            carried=carried,
            inherited=inherited,
            purpose=sender.purpose,
            thread=sender.thread or sender.parent,
            request=exchange.request,
            attempt=exchange.attempt or (retried.attempt + 1 if retried and not unreadable else 1),
            time=exchange.time,
            status=exchange.status,
            error=self._error_of(exchange),
            refused=was_refused(exchange),
            response_id=reply.response_id,
            output=tuple(self._masker.traffic(list(reply.output))),
            usage=reply.usage,
            details=reply.details,
            source=exchange.source,
            **addressing(exchange.url, exchange.headers, body.get("anthropic_beta")),
        )
        if unreadable and exchange.warns:
            self._problems.add(f"a request cannot be read: {unreadable}", wire.source)
        elif wire.carried is None:
            self._problems.add(f"continues {link_in(body)}, which the capture lacks", wire.source)
        if wire.error:
            key = sender.thread or len(items_of(body))
            self._failures.setdefault(key, deque(maxlen=_AWAITED_RETRIES)).append(wire)
        if wire.api == "responses" or body.get("thread"):
            self.answered(wire, is_stored=wire.transport == "websocket" or body.get("store") is not False)
        return sender, wire

    def answered(self, wire: Wire, *, is_stored: bool = True) -> None:
        """Take note of a reply that a later request may continue.

        Of unstored ones a thread's last counts too, since traces write a socket's first request as HTTP.
        """
        if not wire.response_id or wire.carried is None or wire.unreadable:
            return
        if not is_stored:
            self._answered.pop(self._unstored.get(wire.thread, ""), None)
            self._unstored[wire.thread] = wire.response_id
        self._answered[wire.response_id] = wire

    def _parsed(self, exchange: Exchange) -> tuple[SharedBody, str | None]:
        """A request's body, or an empty one and the reason."""
        unreadable = exchange.unreadable or (None if exchange.text else "its body was not captured")
        try:
            sent = self._parser.parse("{}" if unreadable else exchange.text)
        except ValueError as error:
            return self._parser.parse("{}"), f"its body is damaged: {error}"
        if exchange.transport == "websocket" and (kind := sent.value().get("type")) not in _READ_FRAMES:
            return self._parser.parse("{}"), f"it is a {kind!r} frame, which promptkit does not read"
        return sent, unreadable

    def _error_of(self, exchange: Exchange) -> str | None:
        if not exchange.reply.error:
            return f"HTTP status {exchange.status}" if (exchange.status or 0) >= 400 else None
        # A server may quote the key that it refuses, so the masker must know the request's.
        self._masker.headers(exchange.headers)
        self._masker.request_url(exchange.url)
        return self._masker.text(exchange.reply.error)

    def _take_failure(self, thread: str | None, body: JsonObject) -> Wire | None:
        """The failed attempt that a request repeats. A named thread's next request is its last chance."""
        unlabelled = {"client_metadata": None}
        waiting = (
            self._failures.pop(thread, deque())
            if thread
            else self._failures.get(len(items_of(body)), deque())
        )
        for place, failed in enumerate(waiting):
            if failed.as_sent() | unlabelled == body | unlabelled:
                del waiting[place]
                return failed
        return None

    def _carried_by(self, exchange: Exchange, previous: str) -> tuple[tuple[Json, ...] | None, JsonObject]:
        """The items that a request leaves to the server, and the fields that a Messages thread does."""
        if not previous:
            return (), {}
        if exchange.held is not None:
            return exchange.held, {}
        earlier = self._answered.get(previous)
        if earlier is None or exchange.steered is None:
            return None, {}
        body = earlier.body()
        items = input_items(body.get(ITEMS_KEY[earlier.api])) + output_items(earlier.api, earlier.output)
        kept = ("system", "tools") if earlier.api == "messages" else ()
        return (*items, *exchange.steered), {name: body[name] for name in kept if name in body}
