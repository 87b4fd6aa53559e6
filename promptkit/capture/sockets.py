"""Pair the captured frames of one Responses WebSocket into requests and replies."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from promptkit.apis.websocket import Connection, Response
from promptkit.capture.exchange import Exchange
from promptkit.records.values import JsonObject, compact


@dataclass(frozen=True, slots=True)
class Frame:
    """One frame, with its JSON parsed. `event` is None if the frame is no JSON object."""

    sent: bool
    text: str
    event: JsonObject | None
    time: datetime | None
    source: str


class _CapturedConnection(Connection[Frame]):
    def __init__(self) -> None:
        super().__init__()
        self.responses: list[Response[Frame]] = []
        self._latest = Frame(False, "", None, None, "")

    def add(self, frame: Frame) -> None:
        self._latest = frame
        if not frame.sent:
            self.receive(frame.event or {})
        elif frame.event is None or frame.event.get("type") == "response.create":
            self.responses.append(self.asked(frame.event or {}, frame))
        elif frame.event.get("type") == "response.steer":
            self.steered(frame.event, frame)
        elif "input" in frame.event:  # it gets no response of its own, but the model may read it
            self.responses.append(Response(frame, frame.event))

    def on_begin(self, response: Response[Frame], last: Response[Frame] | None) -> None:
        if response.automatic:
            self.responses.append(response)

    def on_unasked(self, response_id: str) -> Response[Frame]:
        self.responses.append(Response(self._latest, {}))
        return self.responses[-1]


def socket_exchanges(frames: Iterable[Frame], handshake: Exchange) -> Iterator[Exchange]:
    """An exchange for each response asked for or given, in the order of asking."""
    connection = _CapturedConnection()
    for frame in frames:
        connection.add(frame)
    for response in connection.responses:
        frame, steered = response.note, [item for steer in response.steers for item in steer.items]
        exchange = replace(
            handshake,
            source=frame.source,
            transport="websocket",
            time=frame.time,
            reply=response.stream.reply(),
        )
        if "type" not in response.request:
            cut = frame.sent and frame.event is None
            exchange.unreadable = "its frame is not JSON" if cut else "its frame was not captured"
        elif response.automatic:
            exchange.text = compact(response.request | {"input": steered}).decode()
        else:
            exchange.text, exchange.steered = frame.text, tuple(steered)
        yield exchange
