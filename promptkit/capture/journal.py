"""Read a journal's wires. Its events are never looked at."""

import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path

from promptkit.apis.content import parsed_object
from promptkit.apis.model_api import Reply
from promptkit.apis.parts import common_prefix
from promptkit.apis.responses import input_items
from promptkit.capture.damage import Damage, lost_at
from promptkit.capture.exchange import UNANSWERED, Exchange
from promptkit.journal.records import WireReply
from promptkit.journal.wires import Sent, index_wires
from promptkit.records.errors import Problems, StrPath, location
from promptkit.records.transcript import parse_time
from promptkit.records.values import JsonObject, as_text, compact

_HASHED_AT_ONCE = 16_384


def has_untied_wires(path: StrPath) -> bool:
    """Whether it holds requests of which its events say nothing, as the hooks and the proxy record them."""
    wires = index_wires(path, Problems()).values()
    return any(not (sent.record.request or (sent.reply and sent.reply.request)) for sent in wires)


def read_exchanges(path: Path, problems: Problems) -> Iterator[Exchange]:
    """A steer counts as a request only if it began a response."""
    damage = Damage(problems)
    wires = index_wires(path, damage)
    answered: dict[str, Sent] = {}
    hasher = _Hasher()
    for sent in wires.values():
        exchange = _exchange(sent, location(path, sent.line), hasher)
        if _is_steer(exchange):
            if not exchange.reply.response_id:
                continue
            exchange.text = compact(_successor(sent, answered)).decode()
        exchange.steered = _steering_input(sent, wires)
        if exchange.reply.response_id and not exchange.unreadable:
            answered[exchange.reply.response_id] = sent
        yield exchange
    lost = damage.lost_requests(path, ("wire",), (sent.line for sent in wires.values()))
    # A reply without its wire tells of a line that is gone altogether.
    for loss in lost or [loss for loss in damage.losses() if "no earlier line" in loss.cause]:
        yield lost_at(location(path, loss.line), loss.cause)


class _Hasher:
    """Gives `text_hash` of one text after another, without hashing again the start that they share."""

    def __init__(self) -> None:
        self._start, self._state, self._last_rest = "", hashlib.sha256(), ""

    def hash(self, text: str) -> str:
        if not text.startswith(self._start):
            self._last_rest = self._start + self._last_rest
            self._start, self._state = "", hashlib.sha256()
        rest = text[len(self._start) :]
        shared = common_prefix(rest, self._last_rest)
        if shared > _HASHED_AT_ONCE:
            self._state.update(rest[:shared].encode("utf-8", "surrogatepass"))
            self._start, rest = self._start + rest[:shared], rest[shared:]
        self._last_rest = rest
        whole = self._state.copy()
        whole.update(self._last_rest.encode("utf-8", "surrogatepass"))
        return whole.hexdigest()


def _exchange(sent: Sent, source: str, hasher: _Hasher) -> Exchange:
    record, reply = sent.record, sent.reply or WireReply(wire=sent.record.wire, error=UNANSWERED)
    exchange = Exchange(
        api=record.api,
        source=source,
        url=record.url or "",
        headers=record.headers,
        transport=record.transport,
        time=parse_time(record.time),
        status=reply.status,
        reply=Reply(
            response_id=reply.response_id,
            output=reply.output,
            usage=reply.usage,
            error=reply.error,
            details=reply.details,
        ),
        thread=record.thread or reply.thread,
        parent=record.start.parent if record.start else None,
        request=record.request or reply.request,
        attempt=record.attempt if record.request or record.attempt > 1 else None,
        purpose=record.purpose,
    )
    try:
        exchange.text = sent.text()
    except ValueError as error:
        exchange.unreadable = f"wire {record.wire} is damaged: {error}"
    else:
        if record.sha256 is not None and record.sha256 != hasher.hash(exchange.text):
            exchange.unreadable = f"wire {record.wire} no longer has the hash it was sent with"
    return exchange


def _is_steer(exchange: Exchange) -> bool:
    may_be = exchange.transport == "websocket" and "response.steer" in exchange.text
    return may_be and parsed_object(exchange.text).get("type") == "response.steer"


def _successor(steer: Sent, answered: Mapping[str, Sent]) -> JsonObject:
    """The request that the server made by itself: the steered one again, with no input of its own."""
    body = first = steer.body()
    seen = set()
    while body.get("type") == "response.steer":
        earlier = answered.get(as_text(body.get("previous_response_id")))
        if earlier is None or earlier.record.wire in seen:
            break
        seen.add(earlier.record.wire)
        body = earlier.body()
    return body | {"previous_response_id": first.get("previous_response_id"), "input": []}


def _steering_input(sent: Sent, wires: Mapping[int, Sent]) -> tuple[JsonObject, ...] | None:
    try:
        steers = [wires[number].body() for number in (sent.reply.steers if sent.reply else ())]
    except (KeyError, ValueError):
        return None
    return tuple(item for steer in steers for item in input_items(steer.get("input")))
