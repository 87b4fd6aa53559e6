"""Write one attempt at a request and its reply, for any transport.

The reply is written twice: for the wire, and for the thread. Replay needs the two kept apart.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit

from promptkit.apis.content import parsed_object
from promptkit.apis.model_api import CUT_SHORT, DROPPED, Reply
from promptkit.apis.registry import output_items
from promptkit.apis.replies import read_reply
from promptkit.files.compression import body_text
from promptkit.journal.records import Purpose, ResponseEnded, ResponseStatus, WireReply, WireSent
from promptkit.recorder.log import OpenJournal
from promptkit.recorder.outcome import finished, replaces_context, settle_context
from promptkit.records.rebuilt import Api
from promptkit.records.values import text_hash


@dataclass(slots=True)
class RecordedRequest:
    """A recorded request, to which its attempts are tied."""

    thread: str
    request: int
    api: Api
    purpose: Purpose = "turn"
    attempts: int = 0
    answered: bool = False
    failed: bool = False


@dataclass(frozen=True, slots=True)
class Received:
    """An HTTP response, as far as it came."""

    status: int | None
    headers: Mapping[str, str]
    body: bytes
    was_dropped: bool = False

    def reply(self, api: Api) -> Reply:
        if not self.body and (self.status or 0) < 300:
            return Reply(error=CUT_SHORT)
        return read_reply(api, self.body, self.headers.get("content-encoding", ""))

    def has_ended(self, reply: Reply) -> bool:
        """Whether its reply is the last word on a response, which may go on in the background."""
        if not reply.response_id or reply.error == CUT_SHORT:
            return False
        with suppress(ValueError):
            response = parsed_object(body_text(self.body, self.headers.get("content-encoding", "")))
            return response.get("status") not in ("queued", "in_progress")
        return True


@dataclass(slots=True)
class Attempt:
    """A wire that awaits its reply."""

    log: OpenJournal
    api: Api
    wire: int
    call: RecordedRequest | None
    url: str = ""
    is_polled: bool = False
    """Whether it has had a reply, which said only that the response is under way."""

    def end_http(self, received: Received, trouble: str | None = None, *, reply: Reply | None = None) -> None:
        """`trouble` is why the response stopped. It is of no account if the reply is whole all the same."""
        reply = reply or received.reply(self.api)
        if self.is_polled and not received.has_ended(reply):
            return
        if trouble and (reply.error or not received.body):
            self.log.report(f"request {self.wire}: {trouble}")
            reply = replace(reply, error=CUT_SHORT if received.body else trouble)
        if received.was_dropped and reply.error == CUT_SHORT:
            reply = replace(reply, details=reply.details | {DROPPED: True})
        self.end(reply, status=received.status, headers=received.headers)
        if self.api == "responses" and reply.response_id:
            self.log.under_way.pop(reply.response_id, None)
            if not received.has_ended(reply):
                self.log.under_way[reply.response_id] = replace(self, is_polled=True)

    def end(
        self, reply: Reply, *, status: int | None = None, headers: Mapping[str, str] = {}, **steering: Any
    ) -> None:
        error = reply.error or (f"HTTP status {status}" if (status or 0) >= 300 else None)
        outcome: dict[str, Any] = {
            "response_id": reply.response_id,
            "usage": reply.usage,
            "details": reply.details,
            "error": self.log.masker.error(error),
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

    def _end_request(
        self, call: RecordedRequest, reply: Reply, status: int | None, outcome: dict[str, Any]
    ) -> None:
        # Of several chat choices, only one can go on.
        output = output_items(self.api, reply.output[:1] if self.api == "chat" else reply.output)
        request = self.log.state.threads[call.thread].request(call.request)
        replaces = (
            call.answered
            and bool(output)
            and (self.url.endswith("/compact") or replaces_context(request, output))
        )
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
    log: OpenJournal,
    api: Api,
    sent: str,
    call: RecordedRequest | None,
    *,
    url: str = "",
    headers: Mapping[str, str] = {},
    **details: Any,
) -> Attempt:
    """Write a wire without its credentials. `details` are further fields of its record."""
    url = log.masker.request_url(url).partition("?")[0].partition("#")[0]
    details |= {"url": url or None, "headers": log.masker.headers(headers)}
    retries = headers.get("x-stainless-retry-count", "")  # how the official SDKs count
    details["attempt"] = int(retries) + 1 if retries.isdecimal() else 1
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
