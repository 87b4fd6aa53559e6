"""Follow the requests, responses and steers on one Responses WebSocket.

Each lane (`stream_id`) answers its requests in order. Steering input belongs to the server until
the `response.created` of the response that carries it, which may be one that nobody asked for.
A subclass of `Connection` hears of each change, and gives every frame a `note` of its own.
"""

from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from promptkit.apis.model_api import ReplyStream, error_message
from promptkit.apis.responses import Responses, input_items
from promptkit.records.transcript import SteeringState
from promptkit.records.values import Json, JsonObject, as_object, as_text

Note = TypeVar("Note")

_CLIENT_CALLS = ("function_call", "custom_tool_call", "mcp_approval_request")


@dataclass(eq=False)
class Steer(Generic[Note]):
    note: Note
    target: str
    """The id of the response that it steers."""
    items: list[Json]
    position: int
    id: str | None = None
    state: SteeringState = "sent"


@dataclass(eq=False)
class Response(Generic[Note]):
    """A response that was asked for, or that the server began by itself."""

    note: Note
    """That of its `response.create`, or of the first steer if it is `automatic`."""
    request: JsonObject
    position: int = 0
    automatic: bool = False
    id: str | None = None
    steers: list[Steer[Note]] = field(default_factory=list)
    """The server put their input after what it held, and ahead of the request's own."""
    stream: ReplyStream = field(default_factory=Responses().reply_stream)


@dataclass
class Lane(Generic[Note]):
    waiting: deque[Response[Note]] = field(default_factory=deque)
    current: Response[Note] | None = None


class Connection(Generic[Note]):
    def __init__(self) -> None:
        self.lanes: dict[str, Lane[Note]] = defaultdict(Lane)
        self.steers: list[Steer[Note]] = []
        """Those that have neither failed nor entered a response."""
        self._frames_sent = 0

    def asked(self, event: JsonObject, note: Note) -> Response[Note]:
        """The client sent a `response.create`."""
        self._frames_sent += 1
        response = Response(note, event, self._frames_sent)
        self.lanes[as_text(event.get("stream_id"))].waiting.append(response)
        return response

    def steered(self, event: JsonObject, note: Note) -> None:
        """The client sent a `response.steer`."""
        self._frames_sent += 1
        target = as_text(event.get("previous_response_id"))
        self.steers.append(Steer(note, target, input_items(event.get("input")), self._frames_sent))

    def receive(self, event: JsonObject) -> None:
        kind, lane = as_text(event.get("type")), self.lanes[as_text(event.get("stream_id"))]
        idle = lane.current is None or lane.current.stream.ended
        if kind.startswith("response.steer."):
            self._answer_steer(kind.removeprefix("response.steer."), event)
            return
        if kind == "response.created":
            self._begin(lane, as_text(as_object(event.get("response")).get("id")))
        elif idle and kind in ("error", "response.failed") and lane.waiting:
            lane.current = lane.waiting.popleft()
        elif idle:
            return
        if response := lane.current:
            response.stream.add(event)
            if response.stream.ended:
                self.on_end(response)

    def unfinished(self) -> list[Response[Note]]:
        responses = (one for lane in self.lanes.values() for one in (lane.current, *lane.waiting))
        return [response for response in responses if response and not response.stream.ended]

    def close(self) -> None:
        """The connection is gone. What became of its steers is unknown, so their states stand."""
        for response in self.unfinished():
            self.on_end(response)
        self.lanes.clear()
        self.steers.clear()

    def on_begin(self, response: Response[Note], last: Response[Note] | None) -> None:
        """A response began. `last` is the one before it in its lane."""

    def on_end(self, response: Response[Note]) -> None:
        """A response ended, or will get no further."""

    def on_steer(self, steer: Steer[Note], reason: str | None) -> None:
        """The server accepted a steer, held it back or refused it."""

    def on_unasked(self, response_id: str) -> Response[Note] | None:
        """A response began whose request was not seen. Return one to gather its events all the same."""
        return None

    def _begin(self, lane: Lane[Note], id: str) -> None:
        last, lane.current = lane.current, None
        if last and not last.stream.ended:
            self.on_end(last)
        asked = lane.waiting[0] if lane.waiting else None
        # The server takes frames in order, so it has not seen an unanswered steer that followed the request.
        steers = [
            steer
            for steer in self.steers
            if last and steer.target == last.id
            if steer.state != "sent" or not asked or steer.position < asked.position
        ]
        response: Response[Note] | None
        if last and steers and not (asked and _waits_for_client(last, steers)):
            again: JsonObject = last.request | {"previous_response_id": last.id, "input": []}
            response = Response(steers[0].note, again, automatic=True)
        else:
            response = lane.waiting.popleft() if asked else self.on_unasked(id)
        if response is None:
            return
        response.id, lane.current = id, response
        if last and response.request.get("previous_response_id") == last.id:
            response.steers = steers
            self.steers = [steer for steer in self.steers if steer not in steers]
        self.on_begin(response, last)

    def _answer_steer(self, state: str, event: JsonObject) -> None:
        named = as_object(event.get("steer"))
        same_target = [steer for steer in self.steers if steer.target == named.get("previous_response_id")]
        known = [steer for steer in same_target if steer.id and steer.id == named.get("id")]
        # The server answers steers in the order it got them, and gives each its id in the answer.
        steer = next(iter(known or (steer for steer in same_target if steer.state == "sent")), None)
        if steer is None:
            return
        steer.id = as_text(named.get("id")) or None
        if state == "accepted":
            steer.state = "accepted"
            self.on_steer(steer, None)
        elif state == "pending":
            steer.state = "pending"
            self.on_steer(steer, as_text(event.get("reason")) or None)
        elif state == "failed":
            steer.state = "failed"
            self.steers.remove(steer)
            self.on_steer(steer, error_message(event))


def calls_client(output: tuple[Json, ...]) -> bool:
    """Whether a response's output asks the client for something."""
    return any(item.get("type") in _CLIENT_CALLS for item in output)


def _waits_for_client(response: Response[Note], steers: list[Steer[Note]]) -> bool:
    """Whether the server waits for the client's next request, rather than going on by itself."""
    return calls_client(response.stream.reply().output) or any(steer.state != "accepted" for steer in steers)
