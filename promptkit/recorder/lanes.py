"""Follow the requests, responses and steers on one Responses WebSocket, and write them down.

Each lane (`stream_id`) answers its requests in order. Steering input belongs to the server until
the `response.created` of the response that carries it, which may be one that nobody asked for.
"""

from collections import defaultdict, deque
from dataclasses import dataclass, field

from promptkit.apis.replies import Reply, ReplyStream, error_message, reply_stream
from promptkit.journal.records import RequestMade, SteerChange, WireReply
from promptkit.recorder.attempts import Attempt, Call
from promptkit.recorder.log import Log
from promptkit.records.transcript import SteeringState
from promptkit.records.values import Json, JsonObject, as_object, as_text


@dataclass(slots=True)
class Response:
    """A response that was asked for, or that the server began by itself."""

    attempt: Attempt
    previous: str | None
    items: list[Json]
    """The request's whole input, with what the server already held."""
    id: str | None = None
    steering: dict[str, Json] = field(default_factory=dict)
    stream: ReplyStream = field(default_factory=lambda: reply_stream("responses"))

    def held(self) -> list[Json]:
        """What the server holds once this response has ended."""
        return [*self.items, *self.stream.reply().output]


@dataclass(slots=True, eq=False)
class SentSteer:
    attempt: Attempt
    target: Response
    items: list[Json]
    number: int | None
    """Its number in the target's thread, if the target has one."""
    id: str | None = None
    state: SteeringState = "sent"


@dataclass(slots=True)
class Lane:
    waiting: deque[Response] = field(default_factory=deque)
    current: Response | None = None


class Lanes:
    def __init__(self, log: Log) -> None:
        self._log = log
        self.lanes: dict[str, Lane] = defaultdict(Lane)
        self.steers: list[SentSteer] = []

    def receive(self, event: JsonObject) -> None:
        kind, lane = as_text(event.get("type")), self.lanes[as_text(event.get("stream_id"))]
        idle = lane.current is None or lane.current.stream.ended
        if kind.startswith("response.steer."):
            self._steer_changed(kind.removeprefix("response.steer."), event)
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
                response.attempt.end(response.stream.reply(), **response.steering)

    def abandon(self) -> None:
        """The connection is lost. What became of its steers is unknown, so their states stand."""
        for steer in self.steers:
            if call := steer.target.attempt.call:
                self._log.server_steers -= {(call.thread, steer.number)}
        self.steers.clear()
        for lane in self.lanes.values():
            for response in (lane.current, *lane.waiting):
                if response and not response.stream.ended:
                    response.attempt.end(response.stream.reply(), **response.steering)
        self.lanes.clear()

    def _begin(self, lane: Lane, id: str) -> None:
        last, lane.current = lane.current, None
        queued = [steer for steer in self.steers if steer.target is last and steer.state != "sent"]
        if last and queued and not (lane.waiting and _needs_input(last, queued)):
            response = self._successor(last, queued[0].attempt)
        elif lane.waiting:
            response = lane.waiting.popleft()
        else:
            raise ValueError(f"response {id} answers a frame that did not go through the recorder's socket")
        response.id, lane.current = id, response
        if last and queued and response.previous == last.id:
            self._commit(queued, last, response)

    def _successor(self, last: Response, steer: Attempt) -> Response:
        response = Response(steer, last.id, last.held())
        if earlier := last.attempt.call:
            number = len(self._log.state.threads[earlier.thread].requests) + 1
            self._log.write(RequestMade(thread=earlier.thread, request=number, continues=earlier.request))
            steer.call = Call(earlier.thread, number, "responses")
            response.steering = {"thread": earlier.thread, "request": number}
        return response

    def _commit(self, steers: list[SentSteer], last: Response, response: Response) -> None:
        """The server puts steering input after what it holds, and ahead of the request's own."""
        response.steering["steers"] = tuple(steer.attempt.wire for steer in steers)
        self._log.write(WireReply(wire=response.attempt.wire, response_id=response.id, **response.steering))
        held = len(last.held())
        response.items[held:held] = [item for steer in steers for item in steer.items]
        self.steers = [steer for steer in self.steers if steer not in steers]
        earlier, call = last.attempt.call, response.attempt.call
        if not (earlier and call and earlier.thread == call.thread):
            for steer in steers:
                self._mark(steer, "failed", reason="the server gave it to a request outside this thread")
            return
        # Counted in the thread's own items, as a framing may put others before them.
        at = len(self._log.state.threads[call.thread].request(earlier.request).answered())
        for steer in steers:
            self._mark(steer, "committed", request=call.request, at=at)
            at += len(steer.items)

    def _steer_changed(self, state: str, event: JsonObject) -> None:
        named = as_object(event.get("steer"))
        same_target = [steer for steer in self.steers if steer.target.id == named.get("previous_response_id")]
        known = [steer for steer in same_target if steer.id and steer.id == named.get("id")]
        # The server answers steers in the order it got them, and gives each its id in the answer.
        steer = next(iter(known or (steer for steer in same_target if steer.state == "sent")), None)
        if steer is None:
            return
        steer.id = as_text(named.get("id")) or None
        if state == "accepted":
            self._mark(steer, "accepted")
        elif state == "pending":
            self._mark(steer, "pending", reason=as_text(event.get("reason")) or None)
        elif state == "failed":
            self.steers.remove(steer)
            steer.attempt.end(Reply(error=error_message(event)))
            self._mark(steer, "failed", reason=error_message(event))

    def _mark(self, steer: SentSteer, state: SteeringState, **details: Json) -> None:
        steer.state = state
        if (call := steer.target.attempt.call) and steer.number:
            self._log.write(SteerChange(thread=call.thread, steer=steer.number, state=state, **details))


def _needs_input(response: Response, steers: list[SentSteer]) -> bool:
    """Whether the server waits for the client's tool results, rather than going on by itself."""
    kinds = (item.get("type") for item in response.stream.reply().output)
    calls = {"function_call", "custom_tool_call", "mcp_approval_request"}
    return any(steer.state == "pending" for steer in steers) or any(kind in calls for kind in kinds)
