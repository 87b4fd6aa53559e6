"""Record what a runtime means and what it sends, in one journal."""

import inspect
import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, Protocol, Self, overload

from promptkit.apis.replies import parse_reply
from promptkit.framing.layouts import GrowingBody, api_of
from promptkit.framing.plain import flatten
from promptkit.journal.records import Header, Purpose, ResponseEnded, ThreadStart
from promptkit.recorder.attempts import RecordedRequest, begin_attempt
from promptkit.recorder.hooks import Hooks
from promptkit.recorder.log import BUSY_THREADS, OpenJournal
from promptkit.recorder.names import Scope
from promptkit.recorder.sockets import AsyncRecordedSocket, RecordedSocket
from promptkit.recorder.thread import RecordedThread, start_thread
from promptkit.records.errors import InputError, Problem, StrPath, UnsupportedError
from promptkit.records.rebuilt import Api
from promptkit.records.request import Request
from promptkit.records.values import compact


class _AsyncConnection(Protocol):
    def recv_bytes(self) -> Awaitable[bytes]: ...


class _SyncConnection(Protocol):
    def recv_bytes(self) -> bytes: ...


class Recorder:
    """Writes a journal, or adds a run to the one at `path`. Threads and asyncio tasks can share one.

    A run starts threads of its own. With `resume`, it goes on with those that the journal has.

    Once it is open, a failure to record never raises into a request: it is logged as a warning
    to the `promptkit` logger and listed in `problems`.
    """

    def __init__(
        self, path: StrPath, *, agent: str = "runtime", version: str | None = None, resume: bool = False
    ) -> None:
        self._log = OpenJournal(
            path, Header(promptkit_journal=1, agent=agent, version=version), resume=resume
        )
        # A list, emptied when its block ends, since a task started in the block keeps the variable.
        self._sending: ContextVar[list[RecordedRequest] | None] = ContextVar("sending", default=None)
        self._scope: ContextVar[Scope | None] = ContextVar("scope", default=None)
        self._bodies = lru_cache(BUSY_THREADS)(lambda conversation: GrowingBody())
        self._hooks = Hooks(self._log, lambda: next(iter(self._sending.get() or ()), None), self._scope.get)

    @property
    def problems(self) -> tuple[Problem, ...]:
        """Each failure to record so far, and any damage found in a continued journal."""
        return tuple(self._log.problems)

    def hooks(self) -> dict[str, list[Callable[[Any], Any]]]:
        """The `event_hooks` for the HTTP client of an `openai` or `anthropic` client, sync or async."""
        return {"request": [self._hooks.on_request], "response": [self._hooks.on_response]}

    def thread(self, id: str | None = None, *, project: StrPath | None = None) -> RecordedThread:
        """This run's thread of that id, started if it is new. With no id, the run's first thread."""
        with self._log.lock:
            names = self._log.names
            if found := names.find(ThreadStart, id) if id else names.first:
                return RecordedThread(self._log, found)
            return start_thread(self._log, id, project=project and os.fspath(project))

    @contextmanager
    def scope(self, name: str) -> Iterator[None]:
        """Name the thread of the requests that are made in the block, also by tasks that start in it.

        A scope that first opens inside another is that one's child.
        """
        if not (isinstance(name, str) and name):
            raise InputError(f"a scope takes a name, not {name!r}")
        token = self._scope.set(Scope(name, self._scope.get()))
        try:
            yield
        finally:
            self._scope.reset(token)

    @contextmanager
    def sending(
        self, request: Request, *, thread: RecordedThread | None = None, purpose: Purpose = "turn"
    ) -> Iterator[dict[str, Any]]:
        """Record a request and give its body. What the hooks see in the block, retries too, is tied to it."""
        self._check_own(thread)
        body = self._bodies(thread.id if thread else self._scope.get()).of(request)
        call = self._begin(request, api_of(request), thread, purpose)
        current = [call] if call else []
        token = self._sending.set(current)
        try:
            yield body
        except BaseException as error:
            if call and not (call.answered or call.failed):
                with self._log.guarding("a failed request"):
                    cause = type(error).__name__  # its message may quote an address or a key
                    self._log.write(
                        ResponseEnded(thread=call.thread, request=call.request, status="failed", error=cause)
                    )
            raise
        else:
            if call and not call.attempts:
                self._log.report("no request was seen in a `sending` block; does the client have `hooks()`?")
        finally:
            current.clear()
            self._sending.reset(token)

    def record(
        self,
        request: Request,
        *,
        sent: object,
        received: object = None,
        thread: RecordedThread | None = None,
        purpose: Purpose = "turn",
    ) -> None:
        """Record a request made over any other transport.

        `sent` is its body and `received` the response, whole or as server-sent events. Each may be
        bytes, text or parsed JSON; only the first two are exact.
        """
        self._check_own(thread)
        with self._log.guarding("a request"):
            api, text = api_of(request), _text(sent)
            if not text.lstrip().startswith("{"):
                raise ValueError("`sent` is not a JSON object; decompress it if need be")
            attempt = begin_attempt(self._log, api, text, self._begin(request, api, thread, purpose))
            if received is not None:
                attempt.end(parse_reply(api, _text(received)))

    @overload
    def websocket(self, connection: _SyncConnection) -> RecordedSocket: ...
    @overload
    def websocket(self, connection: _AsyncConnection) -> AsyncRecordedSocket: ...
    def websocket(self, connection: Any) -> RecordedSocket | AsyncRecordedSocket:
        """Wrap the connection from `client.responses.connect()`, sync or async."""
        if not all(hasattr(connection, name) for name in ("send_raw", "recv_bytes", "parse_event")):
            name = type(connection).__name__
            raise UnsupportedError(
                f"cannot record a {name}; pass what `with client.responses.connect()` gives"
            )
        wrapper = (
            AsyncRecordedSocket if inspect.iscoroutinefunction(connection.recv_bytes) else RecordedSocket
        )
        return wrapper(connection, self._log, self._begin)

    def flush(self) -> None:
        """Put every record so far on the disk itself. Raises OSError if that cannot be done."""
        with self._log.lock:
            self._log.file.flush()

    def close(self) -> None:
        """Flush and release the journal. Records that could not be written are reported."""
        self._log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _begin(
        self, request: Request, api: Api, thread: RecordedThread | None, purpose: Purpose
    ) -> RecordedRequest | None:
        self._check_own(thread)
        with self._log.guarding("a request"):
            thread = thread or self._thread_of(self._scope.get())
            return RecordedRequest(thread.id, thread._request(request, purpose), api, purpose)
        return None

    def _thread_of(self, scope: Scope | None) -> RecordedThread:
        if scope is None:
            return self.thread()
        parent = scope.outer and self._log.names.find(ThreadStart, scope.outer.name)
        if parent and not self._log.names.find(ThreadStart, scope.name):
            return RecordedThread(self._log, parent).spawn(scope.name)
        return self.thread(scope.name)

    def _check_own(self, thread: object) -> None:
        if thread is not None and getattr(thread, "_log", None) is not self._log:
            raise UnsupportedError("`thread` must come from this recorder's `thread`, `fork` or `spawn`")


def _text(body: object) -> str:
    if isinstance(body, bytes | bytearray):
        return body.decode("utf-8", "surrogateescape")
    return body if isinstance(body, str) else compact(flatten(body)[0]).decode()
