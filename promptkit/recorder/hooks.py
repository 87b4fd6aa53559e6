"""Event hooks for the HTTP clients of the official SDKs, sync and async alike.

Neither SDK nor their HTTP library is imported: the hooks work with the objects they are handed.
"""

import re
from collections.abc import AsyncIterator, Callable, Generator, Iterator
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

from promptkit.apis.model_api import CUT_SHORT, Address
from promptkit.apis.registry import address_of
from promptkit.apis.responses import polled_response
from promptkit.recorder.attempts import Attempt, Received, RecordedRequest, begin_attempt
from promptkit.recorder.log import OpenJournal
from promptkit.recorder.names import Scope

_LAST_EVENT = re.compile(
    rb'"type": ?"(response\.(completed|incomplete|failed)|message_stop)"|[\r\n]data: ?\[DONE\]'
)
_OVERLAP = 40


class _Finished:
    """What a hook returns. An async client awaits it, and a sync client ignores it."""

    def __await__(self) -> Generator[None, None, None]:
        yield from ()


class Hooks:
    def __init__(
        self,
        log: OpenJournal,
        current_call: Callable[[], RecordedRequest | None],
        current_scope: Callable[[], Scope | None],
    ) -> None:
        self._log, self._current_call, self._current_scope = log, current_call, current_scope
        self._attempts: WeakKeyDictionary[Any, Attempt] = WeakKeyDictionary()

    def on_request(self, request: Any) -> _Finished:
        with self._log.guarding("a request"):
            address = address_of(str(request.url))
            if address and request.method == "POST":
                self._attempts[request] = self._begin(request, address)
            elif attempt := self._log.under_way.get(polled_response(request.method, request.url.path) or ""):
                self._attempts[request] = attempt
        return _Finished()

    def on_response(self, response: Any) -> _Finished:
        with self._log.guarding("a response"):
            if attempt := self._attempts.pop(response.request, None):
                listener = _Listener(attempt, response.status_code, response.headers)
                if response.is_closed:  # a mock or caching transport has read it already
                    listener.hear(response.content)
                    listener.finish()
                else:
                    response.stream = _tee_class(response.stream.__class__)(response.stream, listener)
        return _Finished()

    def _begin(self, request: Any, address: Address) -> Attempt:
        details: dict[str, Any] = {"url": str(request.url), "headers": request.headers}
        if address.purpose != "turn":
            details["purpose"] = address.purpose
        call = self._current_call()
        if call and (call.answered or call.api != address.api or address.purpose == "side"):
            call = None  # another request, made within the same `sending` block
        if call is None and (scope := self._current_scope()):
            details |= self._log.names.of_wire(scope)
        sent = request.content.decode("utf-8", "surrogateescape")
        return begin_attempt(self._log, address.api, sent, call, **details)


class _Listener:
    """Gathers a response body as the caller reads it."""

    def __init__(self, attempt: Attempt, status: int, headers: Any) -> None:
        self._attempt, self._status, self._headers = attempt, status, headers
        self._body = bytearray()
        self._ending = self._finished = self.was_dropped = False

    def hear(self, chunk: bytes) -> None:
        """Finish at the last event, since callers often go on from there and close the stream later."""
        if self._finished:
            return
        start = max(0, len(self._body) - _OVERLAP)
        self._body += chunk
        self._ending = self._ending or bool(_LAST_EVENT.search(self._body, start))
        if self._ending and self._body.endswith((b"\n\n", b"\r\r", b"\r\n\r\n")):
            self.finish(unless_cut_short=True)

    def finish(self, *, unless_cut_short: bool = False) -> None:
        with self._attempt.log.guarding("a response"):
            if self._finished:
                return
            received = Received(self._status, self._headers, bytes(self._body), self.was_dropped)
            reply = received.reply(self._attempt.api) if unless_cut_short else None
            if reply is None or reply.error != CUT_SHORT:
                self._finished, self._body = True, bytearray()
                self._attempt.end_http(received, reply=reply)


class _Tee:
    """Passes a byte stream on, chunk by chunk."""

    def __init__(self, stream: Any, listener: _Listener) -> None:
        self._stream, self._listener = stream, listener

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __iter__(self) -> Iterator[bytes]:
        try:
            for chunk in self._stream:
                self._listener.hear(chunk)
                yield chunk
        except Exception:
            self._listener.was_dropped = True
            raise

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._stream:
                self._listener.hear(chunk)
                yield chunk
        except Exception:
            self._listener.was_dropped = True
            raise

    def close(self) -> None:
        self._listener.finish()
        self._stream.close()

    async def aclose(self) -> None:
        self._listener.finish()
        await self._stream.aclose()


@cache
def _tee_class(stream: type) -> type:
    """httpx checks that a stream descends from its own sync or async base, so the tee takes the same one."""
    bases = [base for base in stream.__mro__ if base.__name__ in ("SyncByteStream", "AsyncByteStream")]
    return type("Tee", (_Tee, *bases), {})
