"""Forward a program's traffic to its provider unchanged, and record the model requests in it."""

import asyncio
import os
import re
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Self
from urllib.request import getproxies, proxy_bypass

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from promptkit.apis.registry import address_of
from promptkit.apis.responses import polled_response
from promptkit.capture.exchange import unread_api_at
from promptkit.files.compression import MAX_BODY_BYTES
from promptkit.recorder.attempts import Received
from promptkit.records.errors import InputError, Problems, StrPath
from promptkit.secrets.masking import Masker
from promptkit.serving.recording import RecordedCall, RecordedFrames, Recording
from promptkit.serving.server import (
    HOST,
    MAX_HEADER_BYTES,
    NO_ANSWER,
    LoopbackServer,
    bad_gateway,
    is_websocket,
    refusal,
)

# By the path under which each is served here: its variable, and the provider's own address.
_PROVIDERS = {
    "/openai/v1": ("OPENAI_BASE_URL", "https://api.openai.com/v1"),
    "/anthropic": ("ANTHROPIC_BASE_URL", "https://api.anthropic.com"),
}
_HOP_HEADER = re.compile(
    r"connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|host|expect|sec-websocket-.*", re.I
)
_READABLE_ENCODINGS = ("gzip", "deflate", "zstd", "identity")
_CONNECT_SECONDS = 30
_UNSENDABLE_CLOSE_CODES = (1005, 1006)
CLIENT_LEFT = "the client hung up before the response ended"

Socket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse[bool]


class Proxy(LoopbackServer):
    """Records into the journal at `path`. It forwards to the base URLs in `environment`, and nowhere else."""

    def __init__(
        self,
        path: StrPath,
        environment: Mapping[str, str] = os.environ,
        *,
        port: int = 0,
        problems: Problems | None = None,
    ) -> None:
        super().__init__(port, problems)
        self.upstreams = {
            prefix: _base_url(name, environment.get(name, "").strip() or default)
            for prefix, (name, default) in _PROVIDERS.items()
        }
        self._path = path
        self.unrecorded: set[str] = set()
        """The paths of the POSTs that were no model requests, and that `play` will therefore refuse."""

    @property
    def openai_base_url(self) -> str:
        return f"http://{HOST}:{self.port}/openai/v1"

    @property
    def anthropic_base_url(self) -> str:
        return f"http://{HOST}:{self.port}/anthropic"

    @property
    def requests(self) -> int:
        """How many model requests it has seen; once it is closed, less those that it could not write."""
        return self._recording.requests

    @property
    def masker(self) -> Masker:
        """It knows the credentials that the requests have carried."""
        return self._recording.log.masker

    def __enter__(self) -> Self:
        self._recording = Recording(self._path, self.problems)
        return super().__enter__()

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        self._recording.close()

    async def _start(self) -> None:
        self._connector = aiohttp.TCPConnector(limit=0)
        self._session = self._new_session()
        self._gateways = {url.origin(): _configured_gateway(url) for url in self.upstreams.values()}
        await super()._start()

    async def _stop(self) -> None:
        await super()._stop()
        await self._session.close()
        await self._connector.close()

    def _new_session(self, *middlewares: aiohttp.ClientMiddlewareType) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=self._connector,
            connector_owner=False,
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
            max_line_size=MAX_HEADER_BYTES,
            max_field_size=MAX_HEADER_BYTES,
            middlewares=middlewares,
        )

    async def _answer(self, request: web.Request) -> web.StreamResponse:
        url = self._upstream_url(request.rel_url)
        if url is None:
            return refusal(404, f"{request.path} is under neither base URL of this proxy")
        headers = _end_to_end(request.headers.items())
        if url.user is not None:  # as in the SDKs, a login in the base URL overrules the header
            headers.popall("Authorization", None)
        if accepted := headers.get("Accept-Encoding"):  # a reply in any other could not be recorded
            readable = (name for name in accepted.split(",") if name.strip().startswith(_READABLE_ENCODINGS))
            headers["Accept-Encoding"] = ",".join(readable).strip() or "identity"
        if is_websocket(request):
            return await self._forward_socket(request, url, headers)
        return await self._forward(request, url, headers)

    def _upstream_url(self, asked: URL) -> URL | None:
        if ".." in asked.path.replace("\\", "/").split("/"):
            return None
        for prefix, base in self.upstreams.items():
            if f"{asked.raw_path}/".startswith(f"{prefix}/"):
                return URL.build(
                    scheme=base.scheme,
                    authority=base.raw_authority,
                    path=base.raw_path.rstrip("/") + asked.raw_path.removeprefix(prefix),
                    query_string="&".join(filter(None, (base.raw_query_string, asked.raw_query_string))),
                    encoded=True,
                )
        return None

    async def _forward(self, request: web.Request, url: URL, headers: CIMultiDict[str]) -> web.StreamResponse:
        body = await request.read()
        call = self._recorded_call(request, url, body) if request.method == "POST" else None
        polled = polled_response(request.method, url.path)
        relay = _Relay(request, keeps_body=bool(call or polled), under_way=call.under_way if call else None)
        trouble: str | None = CLIENT_LEFT
        try:
            async with self._session.request(
                request.method,
                url,
                headers=headers,
                data=body or None,
                allow_redirects=False,
                proxy=self._gateways[url.origin()],
            ) as upstream:
                await relay.pass_on(upstream)
            trouble = None
        except _ClientLeftError:
            pass
        except (aiohttp.ClientError, OSError) as error:
            if not relay.response.prepared:
                trouble = _unreachable(url, error)
                if isinstance(error, aiohttp.ClientConnectorError):  # it never left, so it cost nothing
                    relay.status = 502
                return bad_gateway(trouble)
            trouble, relay.was_dropped = _server_left(url), True
            if request.transport:  # ending the response in order would pass it off as whole
                request.transport.close()
        finally:
            if call:
                call.end(relay.received(), trouble)
            elif polled:
                self._recording.poll(polled, relay.received())
        return relay.response

    def _recorded_call(self, request: web.Request, url: URL, body: bytes) -> RecordedCall | None:
        if address := address_of(url.raw_path):
            return RecordedCall(self._recording, address, str(url), request.headers, body)
        if name := unread_api_at(url.raw_path):
            self.problems.add(f"requests to {name} are forwarded, but not recorded")
        self.unrecorded.add(request.path)
        return None

    async def _forward_socket(
        self, request: web.Request, url: URL, headers: CIMultiDict[str]
    ) -> web.StreamResponse:
        offered = request.headers.get("Sec-WebSocket-Protocol", "").replace(",", " ").split()
        answered: CIMultiDict[str] = CIMultiDict()

        async def shake_hands(
            asking: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
        ) -> aiohttp.ClientResponse:
            """Give the client whatever is no upgrade, since aiohttp would follow a redirect."""
            answer = await send(asking)
            answered.extend(_end_to_end(answer.headers.items()))
            if answer.status != 101:
                raise _NoUpgradeError(
                    web.Response(status=answer.status, headers=answered, body=await answer.read())
                )
            return answer

        async with self._new_session(shake_hands) as session:
            try:
                upstream = await session.ws_connect(
                    url,
                    headers=headers,
                    protocols=offered,
                    max_msg_size=MAX_BODY_BYTES,
                    proxy=self._gateways[url.origin()],
                )
            except _NoUpgradeError as error:
                return error.response
            except (aiohttp.ClientError, OSError) as error:
                self.problems.add(trouble := _unreachable(url, error))
                return bad_gateway(trouble)
            async with upstream:
                client = web.WebSocketResponse(
                    protocols=[upstream.protocol] if upstream.protocol else (),
                    max_msg_size=MAX_BODY_BYTES,
                    compress=False,
                )
                client.headers.extend(answered)
                await client.prepare(request)
                frames = None
                if address_of(url.path):
                    frames = RecordedFrames(self._recording, str(url), request.headers)
                await _join(client, upstream, frames, url)
        return client


class _ClientLeftError(Exception):
    """A write to the client failed. aiohttp raises the same errors for either side."""


class _NoUpgradeError(Exception):
    def __init__(self, response: web.Response) -> None:
        self.response = response


class _Relay:
    """Passes one HTTP response on to the client, each piece as it arrives."""

    def __init__(self, request: web.Request, *, keeps_body: bool, under_way: threading.Event | None) -> None:
        self._request, self._keeps_body, self._under_way = request, keeps_body, under_way
        self._body = bytearray()
        self.response = web.StreamResponse()
        self.status: int | None = None
        self.was_dropped = False

    async def pass_on(self, upstream: aiohttp.ClientResponse) -> None:
        self.status = upstream.status
        self.response.set_status(upstream.status, upstream.reason)
        self.response.headers.extend(_end_to_end(upstream.headers.items()))
        # An SDK that retries hangs up on seeing the status, so an error is read before that is passed on.
        await self._write(await upstream.read() if self._keeps_body and upstream.status >= 400 else b"")
        async for chunk in upstream.content.iter_any():
            await self._write(chunk)
            if self._under_way:
                self._under_way.set()

    def received(self) -> Received:
        return Received(self.status, self.response.headers, bytes(self._body), self.was_dropped)

    async def _write(self, chunk: bytes) -> None:
        if self._keeps_body and len(self._body) <= MAX_BODY_BYTES:
            self._body += chunk
        try:
            await self.response.prepare(self._request)
            if chunk:
                await self.response.write(chunk)
        except ConnectionError:
            raise _ClientLeftError from None


async def _join(client: Socket, upstream: Socket, frames: RecordedFrames | None, url: URL) -> None:
    """Pass frames both ways until either side hangs up, and then hang up on the other in the same way."""
    troubles = []

    async def pump(source: Socket, target: Socket) -> None:
        with suppress(ConnectionError):
            async for message in source:
                if message.type is aiohttp.WSMsgType.BINARY:
                    await target.send_bytes(message.data)
                elif message.type is aiohttp.WSMsgType.TEXT:
                    if frames:
                        (frames.sent if source is client else frames.received)(message.data)
                    await target.send_str(message.data)
        troubles.append(CLIENT_LEFT if source is client else _server_left(url))
        code = source.close_code
        await target.close(code=code if code and code not in _UNSENDABLE_CLOSE_CODES else 1011)

    try:
        await asyncio.gather(pump(client, upstream), pump(upstream, client))
    finally:
        if frames:
            frames.close(next(iter(troubles), CLIENT_LEFT))


def _base_url(variable: str, value: str) -> URL:
    with suppress(ValueError):
        url = URL(value)
        if url.scheme in ("http", "https") and url.host:
            return url
    raise InputError(f"{variable} is not an http or https address")  # its value may hold a key


def _configured_gateway(url: URL) -> str | None:
    """The HTTP proxy through which the program itself would have reached an address."""
    host = url.host or ""
    if host in ("localhost", "::1") or host.startswith("127.") or proxy_bypass(host):
        return None
    gateways = getproxies()
    gateway = gateways.get(url.scheme) or gateways.get("all")
    return gateway if not gateway or "://" in gateway else f"http://{gateway}"


def _end_to_end(headers: Iterable[tuple[str, str]]) -> CIMultiDict[str]:
    """Without the headers that concern only one connection."""
    return CIMultiDict((name, value) for name, value in headers if not _HOP_HEADER.fullmatch(name))


def _server_left(url: URL) -> str:
    return f"{url.host_port_subcomponent} hung up before the response ended"


def _unreachable(url: URL, error: Exception) -> str:
    """aiohttp's own messages may quote the address with its query."""
    cause = getattr(error, "os_error", error)
    reason = (
        getattr(cause, "verify_message", None) or getattr(cause, "strerror", None) or type(error).__name__
    )
    if isinstance(cause, ConnectionError) and cause.errno:
        reason = os.strerror(cause.errno)
    return f"{NO_ANSWER} {url.host_port_subcomponent}: {reason}"
