"""Pair the frames of one Responses WebSocket into requests and replies."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from promptkit.apis.replies import ReplyStream, reply_stream
from promptkit.capture.exchange import Exchange, input_items
from promptkit.records.values import JsonObject, as_object, as_text, compact


@dataclass(frozen=True, slots=True)
class Frame:
    """One text frame, with its JSON parsed."""

    sent: bool
    text: str
    event: JsonObject
    time: datetime | None
    source: str


@dataclass(slots=True)
class _Call:
    frame: Frame
    steered: tuple[JsonObject, ...] = ()
    stream: ReplyStream = field(default_factory=lambda: reply_stream("responses"))
    response_id: str = ""


def socket_exchanges(frames: Iterable[Frame], headers: Mapping[str, str]) -> Iterator[Exchange]:
    """An exchange for each response asked for, in the order of asking."""
    connection = _Connection()
    for frame in frames:
        if frame.sent:
            connection.send(frame)
        else:
            connection.receive(frame)
    for call in connection.calls:
        yield Exchange(
            api="responses",
            text=call.frame.text,
            source=call.frame.source,
            headers=headers,
            transport="websocket",
            time=call.frame.time,
            reply=call.stream.reply(),
            steered=call.steered,
        )


class _Connection:
    """Each lane (`stream_id`) answers its requests in order."""

    def __init__(self) -> None:
        self.calls: list[_Call] = []
        self._waiting: dict[str, deque[_Call]] = defaultdict(deque)
        self._current: dict[str, _Call] = {}
        self._steers: dict[str, list[Frame]] = defaultdict(list)

    def send(self, frame: Frame) -> None:
        kind = frame.event.get("type")
        if kind == "response.create":
            self.calls.append(_Call(frame))
            self._waiting[as_text(frame.event.get("stream_id"))].append(self.calls[-1])
        elif kind == "response.steer":
            self._steers[as_text(frame.event.get("previous_response_id"))].append(frame)

    def receive(self, frame: Frame) -> None:
        event = frame.event
        kind, lane = event.get("type"), as_text(event.get("stream_id"))
        current = self._current.get(lane)
        idle = current is None or current.stream.ended
        if kind == "response.steer.failed":
            self._drop_steer(as_object(event.get("steer")))
        elif kind == "response.created" or (idle and kind in ("error", "response.failed")):
            self._begin(lane, event)
        elif current and not idle:
            current.stream.add(event)

    def _begin(self, lane: str, event: JsonObject) -> None:
        previous, waiting = self._current.get(lane), self._waiting[lane]
        response = as_object(event.get("response"))
        if waiting:
            call = waiting.popleft()
            steers = self._steers.pop(as_text(call.frame.event.get("previous_response_id")), [])
            call.steered = tuple(_steering_input(steers))
        elif previous and response and self._steers[previous.response_id]:
            call = _successor(previous, self._steers.pop(previous.response_id))
            self.calls.append(call)
        else:
            return  # the capture began after the request was sent
        call.response_id = as_text(response.get("id"))
        call.stream.add(event)
        self._current[lane] = call

    def _drop_steer(self, failed: JsonObject) -> None:
        steers = self._steers[as_text(failed.get("previous_response_id"))]
        same = [steer for steer in steers if steer.event.get("input") == failed.get("input")]
        if steers:
            steers.remove((same or steers)[0])


def _successor(previous: _Call, steers: list[Frame]) -> _Call:
    """The request that the server makes by itself after a steer: the same settings, and the new input."""
    event = previous.frame.event | {
        "previous_response_id": previous.response_id,
        "input": _steering_input(steers),
    }
    return _Call(Frame(True, compact(event).decode(), event, steers[-1].time, steers[-1].source))


def _steering_input(steers: list[Frame]) -> list[JsonObject]:
    return [item for steer in steers for item in input_items(steer.event.get("input"))]
