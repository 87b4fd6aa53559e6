"""Read a journal's wires. Its events are never looked at."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from promptkit.agents.agent import Sender
from promptkit.apis.outline import outline_of
from promptkit.apis.responses import input_items
from promptkit.capture.damage import Damage, may_be_lost
from promptkit.capture.exchange import addressing, sender_of, was_refused
from promptkit.journal.records import WireReply
from promptkit.journal.wires import Sent, index_wires
from promptkit.records.errors import Problems, StrPath, location
from promptkit.records.transcript import parse_time
from promptkit.records.values import Json, JsonObject, as_text, compact, text_hash
from promptkit.records.wire import Wire

_UNANSWERED = WireReply(wire=1, error="no response was recorded")


def read_wires(path: StrPath, problems: Problems) -> Iterator[Wire]:
    return (wire for _, wire in read_senders_and_wires(path, problems))


def has_untied_wires(path: StrPath) -> bool:
    """Whether it holds requests of which its events say nothing, as the hooks and the proxy record them."""
    wires = index_wires(path, Problems()).values()
    return any(not (sent.record.request or (sent.reply and sent.reply.request)) for sent in wires)


def read_senders_and_wires(path: StrPath, problems: Problems) -> Iterator[tuple[Sender, Wire]]:
    """Every attempt at a request, in the order sent. A steer counts as one only if it began a response."""
    damage = Damage(problems)
    wires = index_wires(path, damage)
    server = _Server(wires)
    for sent in wires.values():
        if read := _read(sent, server, location(path, sent.line)):
            _, wire = read
            if wire.unreadable:
                problems.add(f"wire {sent.record.wire} cannot be read: {wire.unreadable}", path, sent.line)
            elif wire.carried is None:
                problems.add("continues a response or a steer that the journal lacks", path, sent.line)
            yield read
    lost = damage.lost_requests(Path(path), ("wire",), (sent.line for sent in wires.values()))
    # A reply without its wire tells of a line that is gone altogether.
    for loss in lost or [loss for loss in damage.losses() if "no earlier line" in loss.cause]:
        cause, source = may_be_lost(loss.cause), location(path, loss.line)
        yield Sender(), Wire(api="responses", text="{}", unreadable=cause, source=source)


def _read(sent: Sent, server: "_Server", source: str) -> tuple[Sender, Wire] | None:
    record, reply = sent.record, sent.reply or _UNANSWERED
    try:
        text, unreadable = sent.text(), None
        outline = outline_of(text)
        if record.sha256 not in (None, text_hash(text)):
            raise ValueError("it no longer has the hash it was sent with")
    except ValueError as error:
        text, outline, unreadable = "{}", outline_of("{}"), str(error)
    if outline.type == "response.steer":
        if not reply.response_id:
            return None
        text = compact(server.successor(sent.body())).decode()
    previous = as_text(outline.previous_response_id) if record.api == "responses" else ""
    carried = server.carried(sent, previous)
    if not unreadable:
        server.remember(sent)
    sender = Sender(thread=record.thread or reply.thread)
    if not sender.thread:
        sender = sender_of(record.api, record.url or "", record.headers, outline)
    return sender, Wire(
        api=record.api,
        text=text,
        unreadable=unreadable,
        transport=record.transport,
        carried=carried,
        purpose=sender.purpose if record.purpose == "turn" else record.purpose,
        thread=sender.thread or sender.parent,
        request=record.request or reply.request,
        attempt=record.attempt,
        time=parse_time(record.time),
        status=reply.status,
        error=reply.error,
        refused=bool(sent.reply)
        and was_refused(record.transport, reply.status, reply.error, reply.response_id),
        details=reply.details,
        response_id=reply.response_id,
        output=reply.output,
        usage=reply.usage,
        source=source,
        **addressing(record.url or "", record.headers, outline.anthropic_beta),
    )


class _Server:
    """What a Responses server held after each response, worked out only once a request continues it."""

    def __init__(self, wires: Mapping[int, Sent]) -> None:
        self._wires = wires
        self._answered: dict[str, Sent] = {}
        self._carried: dict[int, tuple[Json, ...] | None] = {}

    def remember(self, sent: Sent) -> None:
        if sent.reply and sent.reply.response_id:
            self._answered[sent.reply.response_id] = sent

    def successor(self, steer: JsonObject) -> JsonObject:
        """The request that the server made by itself: the steered one again, with no input of its own."""
        body = steer
        seen = set()
        while body.get("type") == "response.steer":
            earlier = self._answered.get(as_text(body.get("previous_response_id")))
            if earlier is None or earlier.record.wire in seen:
                break
            seen.add(earlier.record.wire)
            body = earlier.body()
        return body | {"previous_response_id": steer.get("previous_response_id"), "input": []}

    def carried(self, sent: Sent, previous: str) -> tuple[Json, ...] | None:
        if not previous:
            return ()
        earlier = self._answered.get(previous)
        held = None if earlier is None else self._held_after(earlier)
        try:
            steers = [self._wires[wire].body() for wire in (sent.reply or _UNANSWERED).steers]
        except (KeyError, ValueError):
            held = None
        if held is not None:
            held += tuple(item for steer in steers for item in input_items(steer.get("input")))
        self._carried[sent.record.wire] = held
        return held

    def _held_after(self, sent: Sent) -> tuple[Json, ...] | None:
        carried, body = self._carried.get(sent.record.wire, ()), sent.body()
        if carried is None:
            return None
        own = [] if body.get("type") == "response.steer" else input_items(body.get("input"))
        return (*carried, *own, *(sent.reply or _UNANSWERED).output)
