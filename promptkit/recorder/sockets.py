"""Record a Responses WebSocket connection of the official `openai` client.

That connection bypasses the HTTP hooks. Frames are serialised here and pass through its public
`send_raw` and `recv_bytes`, so the journal has them exactly.
"""

from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from promptkit.apis.responses import input_items
from promptkit.apis.websocket import Response
from promptkit.framing.layouts import as_sent, frame
from promptkit.framing.plain import flatten
from promptkit.journal.records import Purpose
from promptkit.recorder.attempts import RecordedRequest
from promptkit.recorder.lanes import Lanes, SentFrame, held_after
from promptkit.recorder.log import OpenJournal
from promptkit.recorder.thread import RecordedThread, as_items
from promptkit.records.errors import UnsupportedError
from promptkit.records.rebuilt import Api
from promptkit.records.request import Request
from promptkit.records.values import JsonObject, as_object, as_objects, as_text, compact, loads

BeginCall = Callable[[Request, Api, RecordedThread | None, Purpose], RecordedRequest | None]


class _Socket:
    """All but the sending and receiving, which differ between sync and async."""

    def __init__(self, connection: Any, log: OpenJournal, begin_call: BeginCall) -> None:
        self._connection, self._log, self._begin_call = connection, log, begin_call
        self._lanes = Lanes(log)

    def _create(self, request: Request, thread: RecordedThread | None, purpose: Purpose) -> str:
        framed = as_sent(frame(request))
        if framed.api != "responses":
            raise UnsupportedError(f"the framing {request.framing} has no WebSocket transport")
        if framed.body.get("background"):
            raise UnsupportedError("background responses are not supported over a WebSocket")
        event = {"type": "response.create", **framed.body}
        if request.framing.startswith("responses/"):
            event.pop("stream", None)  # implied, and the API asks that it be left out
        items = input_items(event.get("input"))
        with self._log.lock:
            lane = self._lanes.lanes[as_text(event.get("stream_id"))]
            last = None if lane.waiting or "previous_response_id" in event else lane.current
            if last and last.id and not last.stream.reply().error:
                held = held_after(last)
                if items[: len(held)] == held:
                    event |= {"previous_response_id": last.id, "input": items[len(held) :]}
            return self._sent(event, self._begin_call(request, framed.api, thread, purpose), items)

    def _steer(self, items: tuple[object, ...], thread: RecordedThread | None) -> str:
        with self._log.lock:
            target = self._target(thread)
            given = as_items(items, reversed(as_objects(target.note.items)))
            messages = flatten(given)[0]
            if not messages or any(as_object(message).get("role") != "user" for message in messages):
                raise UnsupportedError("response.steer takes user messages, and nothing else")
            event = {"type": "response.steer", "previous_response_id": target.id, "input": messages}
            return self._sent(event, None, given)

    def _target(self, thread: RecordedThread | None) -> Response[SentFrame]:
        responses = self._lanes.current()
        if thread:
            responses = [
                one for one in responses if (call := one.note.attempt.call) and call.thread == thread.id
            ]
        if not responses:
            raise UnsupportedError("there is no response to steer until `response.created` has been received")
        if len(responses) > 1:
            raise UnsupportedError("several lanes have a response; name the `thread` to steer")
        return responses[0]

    def _send(self, event: Mapping[str, Any]) -> str:
        plain: JsonObject = flatten(event)[0]
        return self._sent(plain, None, input_items(plain.get("input")))

    def _sent(self, event: JsonObject, call: RecordedRequest | None, items: list[Any]) -> str:
        text = compact(event).decode()
        with self._log.guarding("a WebSocket frame"):
            self._lanes.send(text, event, items, call)
        return text

    def _received(self, data: bytes) -> Any:
        with self._log.guarding("a WebSocket event"):
            self._lanes.receive(as_object(loads(data)))
        return self._connection.parse_event(data)

    @contextmanager
    def _watching(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if _is_a(error, "ConnectionClosed"):
                with self._log.guarding("the end of a WebSocket"):
                    self._lanes.close()
            raise


class RecordedSocket(_Socket):
    """A connection whose requests, responses and steers are recorded. Use it in the connection's place."""

    def create(
        self, request: Request, *, thread: RecordedThread | None = None, purpose: Purpose = "turn"
    ) -> None:
        """Send a whole request; only its new items travel if the server holds the rest."""
        with self._watching():
            self._connection.send_raw(self._create(request, thread, purpose))

    def steer(self, *items: object, thread: RecordedThread | None = None) -> None:
        """Send `response.steer` for the running response. The server's events set the steer's state."""
        with self._watching():
            self._connection.send_raw(self._steer(items, thread))

    def send(self, event: Mapping[str, Any]) -> None:
        """Send any client event. A `response.create` sent this way is kept as a wire alone."""
        with self._watching():
            self._connection.send_raw(self._send(event))

    def recv(self) -> Any:
        """The next server event, as the connection's own `recv` gives it."""
        with self._watching():
            return self._received(self._connection.recv_bytes())

    def __iter__(self) -> Iterator[Any]:
        with _until_closed():
            while True:
                yield self.recv()


class AsyncRecordedSocket(_Socket):
    """`RecordedSocket` for an async connection."""

    async def create(
        self, request: Request, *, thread: RecordedThread | None = None, purpose: Purpose = "turn"
    ) -> None:
        with self._watching():
            await self._connection.send_raw(self._create(request, thread, purpose))

    async def steer(self, *items: object, thread: RecordedThread | None = None) -> None:
        with self._watching():
            await self._connection.send_raw(self._steer(items, thread))

    async def send(self, event: Mapping[str, Any]) -> None:
        with self._watching():
            await self._connection.send_raw(self._send(event))

    async def recv(self) -> Any:
        with self._watching():
            return self._received(await self._connection.recv_bytes())

    async def __aiter__(self) -> AsyncIterator[Any]:
        with _until_closed():
            while True:
                yield await self.recv()


@contextmanager
def _until_closed() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not _is_a(error, "ConnectionClosedOK"):
            raise


def _is_a(error: Exception, name: str) -> bool:
    """By name, since `websockets` is the SDK's dependency and not ours."""
    return any(base.__name__ == name for base in type(error).__mro__)
