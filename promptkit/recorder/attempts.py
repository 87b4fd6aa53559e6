"""Write one attempt at a request and its reply, for any transport.

The reply is written twice: for the wire, and for the thread. Replay needs the two kept apart.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from promptkit.apis.registry import output_items
from promptkit.apis.replies import Reply
from promptkit.journal.records import Purpose, ResponseEnded, ResponseStatus, WireReply, WireSent
from promptkit.recorder.log import Log
from promptkit.recorder.outcome import finished, replaces_context, settle_context
from promptkit.records.rebuilt import Api
from promptkit.records.values import text_hash


@dataclass(slots=True)
class Call:
    """A recorded request, to which its attempts are tied."""

    thread: str
    request: int
    api: Api
    purpose: Purpose = "turn"
    attempts: int = 0
    answered: bool = False
    failed: bool = False


@dataclass(slots=True)
class Attempt:
    """A wire that awaits its reply."""

    log: Log
    api: Api
    wire: int
    call: Call | None
    url: str = ""

    @property
    def compacts(self) -> bool:
        return self.url.endswith("/compact")

    def end(
        self, reply: Reply, *, status: int | None = None, headers: Mapping[str, str] = {}, **steering: Any
    ) -> None:
        error = reply.error or (f"HTTP status {status}" if (status or 0) >= 300 else None)
        outcome: dict[str, Any] = {
            "response_id": reply.response_id,
            "usage": reply.usage,
            "details": reply.details,
            "error": error and self.log.masker.text(error),
        }
        headers = self.log.masker.headers(headers)
        self.log.write(
            WireReply(
                wire=self.wire, status=status, headers=headers, output=reply.output, **outcome, **steering
            )
        )
        if call := self.call:
            call.answered, call.failed = not error, bool(error)
            self._end_request(call, reply, status, outcome)

    def _end_request(self, call: Call, reply: Reply, status: int | None, outcome: dict[str, Any]) -> None:
        # Of several chat choices, only one can go on.
        output = output_items(self.api, reply.output[:1] if self.api == "chat" else reply.output)
        request = self.log.state.threads[call.thread].request(call.request)
        replaces = call.answered and bool(output) and (self.compacts or replaces_context(request, output))
        self.log.write(
            ResponseEnded(
                thread=call.thread,
                request=call.request,
                status=_status(reply, outcome["error"]),
                output=() if replaces else tuple(output),
                provider=urlsplit(self.url).netloc or None,
                refused=(status or 0) >= 300,
                **outcome,
            )
        )
        kept = finished(self.api, reply, output, request.carried.settings.tools.value)
        if replaces or (call.answered and kept != output):
            settle_context(self.log, request, kept, replaces=replaces)


def begin_attempt(
    log: Log,
    api: Api,
    sent: str,
    call: Call | None,
    *,
    url: str = "",
    headers: Mapping[str, str] = {},
    **details: Any,
) -> Attempt:
    """Write a wire without its credentials. `details` are further fields of its record."""
    url = log.masker.url(url).partition("?")[0].partition("#")[0]
    details |= {"url": url or None, "headers": log.masker.headers(headers)}
    text = log.masked_body(api, sent, call.thread if call else details.get("thread"))
    if call:
        call.attempts += 1
        call.failed = False
        tie = {"thread": call.thread, "request": call.request, "attempt": call.attempts}
        details = {"purpose": call.purpose, **details, **tie}
    body, pieces = log.pieces.split(text)
    log.last_wire += 1
    log.write(
        WireSent(wire=log.last_wire, api=api, sha256=text_hash(text), body=body, pieces=pieces, **details)
    )
    log.pieces.define(pieces)
    return Attempt(log, api, log.last_wire, call, url)


def _status(reply: Reply, error: str | None) -> ResponseStatus:
    if error:
        return "failed"
    if reply.incomplete:
        return "steered" if reply.incomplete == "steered" else "incomplete"
    return "completed"
