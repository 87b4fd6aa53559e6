"""An HTTP server on loopback that runs on a thread of its own, and answers no web page."""

import asyncio
import logging
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Coroutine, Mapping
from typing import Any, Self, TypeVar
from urllib.request import getproxies

from aiohttp import web

from promptkit.files.compression import MAX_BODY_BYTES
from promptkit.records.errors import InputError, Problems
from promptkit.records.values import JsonObject, compact

Result = TypeVar("Result")

HOST = "127.0.0.1"
MAX_HEADER_BYTES = 1 << 20
NO_ANSWER = "no answer from"
"""How the proxy's message begins for a provider that it could not reach."""
NO_RETRY = {"x-should-retry": "false"}

_OWN_NAMES = (HOST, "localhost")
_GRACE_SECONDS = 0.2


class LoopbackServer(ABC):
    """It serves while it is open as a context manager."""

    def __init__(self, port: int, problems: Problems | None) -> None:
        self.port = port
        self.problems = Problems() if problems is None else problems
        self.refused_hosts: set[str] = set()
        """The hosts that a client wanted to reach with this server as its HTTP proxy."""

    @property
    def openai_base_url(self) -> str:
        return f"http://{HOST}:{self.port}/v1"

    @property
    def anthropic_base_url(self) -> str:
        return f"http://{HOST}:{self.port}"

    def environment(self) -> dict[str, str]:
        """The variables that point the official SDKs here, past any HTTP proxy that is configured."""
        variables = {"OPENAI_BASE_URL": self.openai_base_url, "ANTHROPIC_BASE_URL": self.anthropic_base_url}
        exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
        if getproxies().keys() - {"no"} and exempt != "*":
            variables |= dict.fromkeys(("no_proxy", "NO_PROXY"), f"{exempt},{HOST}" if exempt else HOST)
        return variables

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="promptkit server", daemon=True)
        self._thread.start()
        try:
            self._run(self._start())
        except OSError as error:
            self.__exit__()
            raise InputError(f"cannot listen on port {self.port}: {os.strerror(error.errno or 0)}") from error
        return self

    def __exit__(self, *_: object) -> None:
        self._run(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    @abstractmethod
    async def _answer(self, request: web.Request) -> web.StreamResponse: ...

    async def _start(self) -> None:
        @web.middleware  # a route would not match a CONNECT
        async def handle(request: web.Request, handler: object) -> web.StreamResponse:
            return await self._handle(request)

        self._runner = web.AppRunner(
            web.Application(middlewares=[handle], client_max_size=MAX_BODY_BYTES),
            access_log=None,
            logger=logging.Logger("quiet", logging.CRITICAL),  # it would print a malformed request's headers
            auto_decompress=False,
            handler_cancellation=True,
            shutdown_timeout=_GRACE_SECONDS,
            max_line_size=MAX_HEADER_BYTES,
            max_field_size=MAX_HEADER_BYTES,
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, HOST, self.port, backlog=1024).start()
        self.port = self._runner.addresses[0][1]

    async def _stop(self) -> None:
        await self._runner.cleanup()

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        if host := _other_host(request):
            self.refused_hosts.add(host)
            self.problems.add(f"refused a connection to {host}, since a played run stays on this machine")
            response = refusal(403, f"a played run stays on this machine, so {host} is out of reach")
            response.set_status(403, "promptkit keeps a played run on this machine")
            response.force_close()
            return response
        if _is_from_browser(request.headers):
            self.problems.add("refused a request that a web page may have sent")
            return refusal(403, "requests from web pages are refused")
        try:
            return await self._answer(request)
        except (web.HTTPException, ConnectionError):
            raise
        except Exception as error:
            self.problems.add(f"could not answer a request: {type(error).__name__}")
            return refusal(500, f"the request could not be answered: {type(error).__name__}")

    def _run(self, work: Coroutine[Any, Any, Result]) -> Result:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()


def _other_host(request: web.Request) -> str | None:
    """The host that a client names when it speaks to a proxy: in a CONNECT, or in a whole address."""
    if request.raw_path.startswith("/"):
        return None
    host = request.url.host
    return host if request.method == "CONNECT" or host not in _OWN_NAMES else None


def _is_from_browser(headers: Mapping[str, str]) -> bool:
    """A page cannot leave these headers out, nor choose `Host` when its own name is made to resolve here."""
    name = headers.get("Host", "").lower().partition(":")[0]
    return "Origin" in headers or "Sec-Fetch-Site" in headers or name not in _OWN_NAMES


def is_websocket(request: web.Request) -> bool:
    return request.headers.get("Upgrade", "").lower() == "websocket"


def error_body(message: str, kind: str = "invalid_request_error") -> JsonObject:
    """An error in a shape that the clients of all three APIs read, over HTTP or a WebSocket."""
    return {"type": "error", "error": {"type": kind, "message": message}}


def bad_gateway(trouble: str) -> web.Response:
    return json_response(502, error_body(f"promptkit: {trouble}", "api_error"))


def refusal(status: int, message: str) -> web.Response:
    """An error of promptkit's own, which the SDKs do not retry."""
    return json_response(status, error_body(f"promptkit: {message}"), NO_RETRY)


def json_response(status: int, body: JsonObject, headers: Mapping[str, str] = {}) -> web.Response:
    return web.Response(status=status, body=compact(body), content_type="application/json", headers=headers)
