"""Write down the requests, responses and steers on one Responses WebSocket."""

from dataclasses import dataclass, field

from promptkit.apis.model_api import Reply
from promptkit.apis.websocket import Connection, Response, Steer
from promptkit.journal.records import RequestMade, SteerChange, WireReply
from promptkit.recorder.attempts import Attempt, RecordedRequest, begin_attempt
from promptkit.recorder.log import OpenJournal
from promptkit.recorder.thread import RecordedThread
from promptkit.records.transcript import SteeringState
from promptkit.records.values import Json, JsonObject


@dataclass(slots=True)
class SentFrame:
    """What the journal knows of a `response.create` or a `response.steer`."""

    attempt: Attempt
    items: list[Json]
    """A request's whole input, with what the server already held."""
    steer: tuple[str, int] | None = None
    """A steer's thread and its number there, if its target has a thread."""
    steering: dict[str, Json] = field(default_factory=dict)
    """The fields that tie its reply to steers."""


class Lanes(Connection[SentFrame]):
    def __init__(self, log: OpenJournal) -> None:
        super().__init__()
        self._log = log

    def send(
        self, text: str, event: JsonObject, items: list[Json], call: RecordedRequest | None, **details: Json
    ) -> None:
        """Write a client's frame, if a model may read it. `details` go to `begin_attempt`."""
        if event.get("type") not in ("response.create", "response.steer"):
            if "input" in event:  # such as `response.inject`, which replay then calls unverifiable
                begin_attempt(self._log, "responses", text, None, transport="websocket", **details)
            return
        if event.get("generate") is False:
            details["purpose"] = "warmup"
        attempt = begin_attempt(self._log, "responses", text, call, transport="websocket", **details)
        frame = SentFrame(attempt, items)
        if event["type"] == "response.create":
            self.asked(event, frame)
            return
        for target in self.current():
            if target.id == event.get("previous_response_id") and (steered := target.note.attempt.call):
                frame.steer = steered.thread, RecordedThread(self._log, steered.thread).steer(*items)
                self._log.server_steers.add(frame.steer)
        self.steered(event, frame)

    def current(self) -> list[Response[SentFrame]]:
        """The latest response of each lane that has had one."""
        return [lane.current for lane in self.lanes.values() if lane.current and lane.current.id]

    def close(self) -> None:
        self._log.server_steers -= {steer.note.steer for steer in self.steers}
        super().close()

    def on_begin(self, response: Response[SentFrame], last: Response[SentFrame] | None) -> None:
        if last and response.automatic:
            response.note = self._successor(last, response.note.attempt)
        if last and response.steers:
            self._commit(last, response)

    def on_end(self, response: Response[SentFrame]) -> None:
        response.note.attempt.end(response.stream.reply(), **response.note.steering)

    def on_steer(self, steer: Steer[SentFrame], reason: str | None) -> None:
        if steer.state == "failed":
            steer.note.attempt.end(Reply(error=reason))
        self._mark(steer, steer.state, reason=reason)

    def on_unasked(self, response_id: str) -> None:
        raise ValueError(
            f"response {response_id} answers a frame that did not go through the recorder's socket"
        )

    def _successor(self, last: Response[SentFrame], steer: Attempt) -> SentFrame:
        frame = SentFrame(steer, held_after(last))
        if earlier := last.note.attempt.call:
            number = len(self._log.state.threads[earlier.thread].requests) + 1
            self._log.write(RequestMade(thread=earlier.thread, request=number, continues=earlier.request))
            steer.call = RecordedRequest(earlier.thread, number, "responses")
            frame.steering = {"thread": earlier.thread, "request": number}
        return frame

    def _commit(self, last: Response[SentFrame], response: Response[SentFrame]) -> None:
        frame, steers = response.note, response.steers
        frame.steering["steers"] = tuple(steer.note.attempt.wire for steer in steers)
        self._log.write(WireReply(wire=frame.attempt.wire, response_id=response.id, **frame.steering))
        held = len(held_after(last))
        frame.items[held:held] = [item for steer in steers for item in steer.items]
        earlier, call = last.note.attempt.call, frame.attempt.call
        if not (earlier and call and earlier.thread == call.thread):
            for steer in steers:
                self._mark(steer, "failed", reason="the server gave it to a request outside this thread")
            return
        # Counted in the thread's own items, as a framing may put others before them.
        at = len(self._log.state.threads[call.thread].request(earlier.request).answered())
        for steer in steers:
            self._mark(steer, "committed", request=call.request, at=at)
            at += len(steer.items)

    def _mark(self, steer: Steer[SentFrame], state: SteeringState, **details: Json) -> None:
        if steer.note.steer:
            thread, number = steer.note.steer
            self._log.write(SteerChange(thread=thread, steer=number, state=state, **details))


def held_after(response: Response[SentFrame]) -> list[Json]:
    """What the server holds once a response has ended."""
    return [*response.note.items, *response.stream.reply().output]
