"""The one set of rules for which requests a transcript shows, and what each used.

The survey and the reader both feed their lines, in file order, to a `RequestFinder`. A reply is saved as
a line for each block, and each line repeats the usage. It is one request, with its largest output count.
"""

from typing import Any, Literal

from msgspec import Struct

from promptkit.agents.claude.transcript.lines import (
    Answer,
    Attachment,
    LineFields,
    Reported,
    SavedMessage,
    Terms,
)
from promptkit.agents.claude.transcript.wording import INTERRUPTED
from promptkit.agents.survey import RequestUsage, seconds
from promptkit.records.usage import (
    INPUT,
    OUTPUT,
    ExtraUsage,
    Service,
    Tokens,
    Usage,
    cache_miss_of,
    extra_among,
    passes_among,
    service_of,
    usage_of,
)
from promptkit.records.values import JsonObject, as_object, as_objects, as_text

SYNTHETIC_MODEL = "<synthetic>"
"""The model of a reply that Claude Code wrote itself."""

_TURN_SOURCES = ("sdk", "repl_main_thread", "agent")
_COMMAND_TAGS = ("<command-name>", "<local-command-")
_MID_REPLY_TAGS = ("<command-", "<bash-")
_CUT_SHORT = "msg_cut_"
"""Put before the id of a reply, on the line of the block in which an error ended it."""
_NO_TERMS = Terms()
_CLOUDS = {"msg_bdrk_": "bedrock", "msg_vrtx_": "vertex"}
"""The providers that the start of a reply's id names."""
_CLOUD_MARK_LENGTH = len("msg_bdrk_")
# The most that has come between the newest reply's last line and the line at hand.
_NOTHING, _TOOL_RESULTS, _A_PROMPT = range(3)


class FoundRequest(RequestUsage, array_like=True, gc=False, eq=False):
    """Its key is the uuid of its first line, and its scope the session in which that was first written."""

    purpose: Literal["turn", "compaction", "side"] = "turn"
    answered: bool = False
    refused: bool = False
    request_id: str | None = None
    logged_as: str | None = None
    """Its id in the request log."""
    extra: tuple[ExtraUsage, ...] = ()
    """The iterations that `tokens` leaves out."""
    passes: tuple[Usage, ...] = ()
    """The iterations that `tokens` is the sum of."""


class _Unanswered(Struct, array_like=True, gc=False):
    """A prompt or a tool result that no reply has followed yet."""

    uuid: str | None
    parent_uuid: str | None
    timestamp: str | None
    is_typed: bool


class Progress(Struct, array_like=True, gc=False):
    """What a finder has found and where it stands, as plain data, so that a later one can go on."""

    requests: list[FoundRequest] = []
    """Each compaction is one request here, without usage. The session's file of calls may hold that."""
    newest: int | None = None
    """The place in `requests` of the reply that was last added to."""
    since: int = _NOTHING
    unanswered: _Unanswered | None = None
    model: str | None = None
    timestamp: str | None = None
    calls: dict[str, int] = {}
    """In a file of calls, the place in `requests` of the call that each line belongs to."""


class RequestFinder:
    def __init__(self, progress: Progress | None = None) -> None:
        self.progress = progress or Progress()
        self._requests = self.progress.requests
        self._by_key: dict[tuple[str, str | None], int] = {}
        self._by_ids: dict[tuple[str | None, str | None], int] = {}
        self._by_log_id: dict[str, int] = {}
        self._reused: set[str | None] = set()
        self._last: tuple[object, ...] = ()
        for place in range(len(self._requests)):
            self._remember(place)

    def take(self, line: LineFields[Any]) -> FoundRequest | None:
        """The request that a line sends, answers or ends, if it is such a line."""
        progress, kind, message = self.progress, line.type, line.message
        if kind == "api-request-blob":
            return None
        progress.timestamp = line.timestamp or progress.timestamp
        if kind == "assistant" and isinstance(message, SavedMessage):
            return self._reply(line, message)
        if kind == "user" and not progress.calls:
            self._input(line)
        elif kind == "api-request":
            return self._logged(line)
        elif line.subtype == "api_error":
            return self._refusal(line)
        elif line.subtype == "compact_boundary":
            return self._compaction(line)
        elif line.attachment and line.attachment.type == "model_call":
            return self._call(line, line.attachment)
        elif line.parent_uuid in progress.calls:
            progress.calls[line.uuid or ""] = place = progress.calls[line.parent_uuid or ""]
            return self._requests[place]
        # Before compactions had a boundary, the summary itself opened the new context.
        return self._compaction(line) if line.is_compact_summary and not line.parent_uuid else None

    def _input(self, line: LineFields[Any]) -> None:
        progress, (text, is_result) = self.progress, _start_of(line)
        is_prompt = text is not None and not (is_result or line.is_meta or text.startswith(_COMMAND_TAGS))
        if progress.since != _A_PROMPT:  # a slash or shell command can be run while a reply streams
            ends_reply = is_prompt and not (text or "").startswith(_MID_REPLY_TAGS)
            progress.since = _A_PROMPT if ends_reply else _TOOL_RESULTS
        if self._by_log_id or not (is_prompt or is_result):
            return
        is_typed = bool(text and line.prompt_id and not (text.startswith("<") or line.is_compact_summary))
        last = progress.unanswered
        is_sibling = last and last.parent_uuid == line.parent_uuid and last.uuid != line.uuid
        is_taken_back = is_typed and is_sibling and last and last.is_typed
        if is_taken_back or text == f"{INTERRUPTED}]":
            self._abandon(line)
        progress.unanswered = _Unanswered(line.uuid, line.parent_uuid, progress.timestamp, is_typed)
        if text and text.startswith(INTERRUPTED):
            progress.unanswered = None

    def _abandon(self, line: LineFields[Any], *, refused: bool = False) -> None:
        """Without a log, a request that ended before its first block shows only by what follows."""
        last = self.progress.unanswered
        if last and last.uuid and (last.uuid, None) not in self._by_key:
            request = self._new(line)
            request.key, request.time, request.refused = last.uuid, seconds(last.timestamp), refused
            self._add(request)

    def _reply(self, line: LineFields[Any], message: SavedMessage[Any]) -> FoundRequest | None:
        progress = self.progress
        if line.is_api_error_message:
            self._note_failure(line)
        elif message.model == SYNTHETIC_MODEL and progress.unanswered and progress.unanswered.is_typed:
            self._abandon(line)  # a resumed session stands this in for the reply that never came
        progress.unanswered = None
        if line.is_api_error_message or message.model == SYNTHETIC_MODEL:
            return None
        message.id = message.id and message.id.removeprefix(_CUT_SHORT)
        said = (message.id, line.request_id, line.request_ref, message.stop_reason, message.usage)
        if said == self._last and progress.since == _NOTHING and progress.newest is not None:
            return self._requests[progress.newest]
        tokens = message.usage.tokens() if message.usage else None
        place = self._by_key.get((line.uuid, message.id)) if line.uuid else None
        if place is None:
            place = self._with_ids(line, message.id)
            if place is None or not self._goes_on(place, line, tokens, is_last=bool(message.stop_reason)):
                place = self._begin(line, message)
        request = self._requests[place]
        self._last, progress.newest, progress.since = said, place, _NOTHING
        self._by_ids[message.id, line.request_id] = place
        _note_answer(request, message, tokens)
        progress.model = request.model
        return request

    def _note_failure(self, error: LineFields[Any]) -> None:
        """An error follows either a request that got no reply, or a reply that broke off."""
        if waiting := self._waiting(error):
            waiting.refused = True
        elif error.truncated_after_output and self.progress.newest is not None:
            self._requests[self.progress.newest].partial = True  # its lines claim a stop reason all the same
        elif error.api_error_status:
            self._abandon(error, refused=True)

    def _with_ids(self, line: LineFields[Any], response_id: str | None) -> int | None:
        """The last reply with a line's ids. The block in which a stream broke off has no request id."""
        newest = self.progress.newest
        if not line.request_id and newest is not None and self._requests[newest].response_id == response_id:
            return newest
        return self._by_ids.get((response_id, line.request_id))

    def _goes_on(self, place: int, line: LineFields[Any], tokens: Tokens | None, *, is_last: bool) -> bool:
        """Whether a line continues the reply that has its ids. Some gateways give all replies the same."""
        request = self._requests[place]
        if line.request_ref and request.logged_as and line.request_ref != request.logged_as:
            return False
        since = self.progress.since if place == self.progress.newest else _TOOL_RESULTS
        has_request_id, is_adjacent = bool(line.request_id), since == _NOTHING
        is_one_turn = since == _TOOL_RESULTS and request.response_id not in self._reused
        if not (tokens and tokens[INPUT] and request.tokens and request.tokens[INPUT]):
            ends_again = is_last and not request.partial and tokens != request.tokens
            return has_request_id or is_adjacent or (is_one_turn and not ends_again)
        if tokens[INPUT] == request.tokens[INPUT]:
            is_same_report = since == _TOOL_RESULTS and tokens == request.tokens
            return has_request_id or is_adjacent or request.partial or is_same_report
        # The input grows within a reply when the provider runs tools of its own. Its last line tells that.
        if request.partial:
            return has_request_id or is_adjacent or (is_one_turn and is_last)
        return has_request_id and is_adjacent

    def _begin(self, line: LineFields[Any], message: SavedMessage[Any]) -> int:
        """The place of a new reply: that of the logged request which it answers, if there is one."""
        request, place = self._new(line), self._waiting_for(line) if self._by_log_id else None
        if place is None:
            place = len(self._requests)
            self._requests.append(request)
        else:
            saved, request = request, self._requests[place]
            request.key, request.scope, request.time = saved.key, saved.scope, saved.time
        request.response_id, request.request_id = message.id, line.request_id
        request.logged_as = line.request_ref or request.logged_as
        request.answered, request.partial, request.refused = True, True, False
        self._remember(place)
        return place

    def _waiting_for(self, reply: LineFields[Any]) -> int | None:
        """A reply that names its request answers it even after an error, which Claude Code then retried."""
        place = self._by_log_id.get(reply.request_ref) if reply.request_ref else len(self._requests) - 1
        if place is None or not _is_open(request := self._requests[place]):
            return None
        return place if reply.request_ref or not request.refused else None

    def _logged(self, line: LineFields[Any]) -> FoundRequest | None:
        if not (line.query_source or "sdk").startswith(_TURN_SOURCES):
            return None
        id = as_text(line.id) or line.timestamp or ""
        if id in self._by_log_id:  # the line was written again, or after its reply
            return self._requests[self._by_log_id[id]]
        request = self._new(line)
        request.key = request.logged_as = id
        _note_terms(request, line.params or _NO_TERMS)
        return self._add(request)

    def _refusal(self, line: LineFields[Any]) -> FoundRequest | None:
        """The log has every attempt. Without it, an attempt shows only if it left an error line."""
        request = self._waiting(line) if self._by_log_id else self._once(line)
        self.progress.unanswered = None
        if request:
            request.refused = True
        return request

    def _waiting(self, error: LineFields[Any]) -> FoundRequest | None:
        """The logged request that an error ends. The retry may have been logged before the error's line."""
        time = seconds(error.timestamp)
        for request in reversed(self._requests):
            if not (time and request.time and request.time > time):
                return request if _is_open(request) and not request.refused else None
        return None

    def _compaction(self, line: LineFields[Any]) -> FoundRequest:
        request, self.progress.unanswered = self._once(line), None
        request.purpose = "compaction"
        return request

    def _call(self, line: LineFields[Any], attachment: Attachment) -> FoundRequest:
        """A call is a chain of lines: what was sent, its prompts, then what came."""
        calls, sent = self.progress.calls, as_object(attachment.sent)
        place = calls.get(line.uuid or "", None if sent else calls.get(line.parent_uuid or ""))
        if place is None and not sent and self._requests and not self._requests[-1].answered:
            place = len(self._requests) - 1
        if place is None:
            place, request = len(self._requests), self._add(self._new(line))
            request.purpose = "compaction" if attachment.source in (None, "compact") else "side"
            request.scope = next((as_text(run.get("agentId")) for run in carried_runs(sent)), None) or None
            _note_terms(request, Terms(*(as_text(sent.get(key)) for key in Terms.__struct_fields__)))
        request, calls[line.uuid or ""] = self._requests[place], place
        if (came := attachment.came) and came.usage:
            request.answered = request.partial = True
            _note_answer(request, came, came.usage.tokens())
        return request

    def _once(self, line: LineFields[Any]) -> FoundRequest:
        place = self._by_key.get((line.uuid, None)) if line.uuid else None
        return self._add(self._new(line)) if place is None else self._requests[place]

    def _new(self, line: LineFields[Any]) -> FoundRequest:
        progress = self.progress
        return FoundRequest(
            line.uuid or "", line.written_in(), None, seconds(progress.timestamp), progress.model
        )

    def _add(self, request: FoundRequest) -> FoundRequest:
        self._requests.append(request)
        self._remember(len(self._requests) - 1)
        return request

    def _remember(self, place: int) -> None:
        request = self._requests[place]
        self._by_key[request.key, request.response_id] = place
        if request.logged_as:
            self._by_log_id[request.logged_as] = place
        if request.answered:
            if (ids := (request.response_id, request.request_id)) in self._by_ids:
                self._reused.add(request.response_id)
            self._by_ids[ids] = place


def _start_of(line: LineFields[Any]) -> tuple[str | None, bool]:
    """The text of a user line's first block, None if it has no block, and whether that is a tool result."""
    content = line.message.content if isinstance(line.message, SavedMessage) else None
    if not content or isinstance(content, str):
        return as_text(content) or None, False
    return content[0].text or "", bool(content[0].tool_use_id)


def _is_open(request: FoundRequest) -> bool:
    return bool(request.logged_as) and not request.answered


def _note_answer(request: FoundRequest, answer: Answer, tokens: Tokens | None) -> None:
    """Early lines of a reply may hold a placeholder for the output count."""
    request.model = answer.model or request.model
    if answer.stop_reason:
        request.partial = False
    if answer.diagnostics:
        request.cache_miss = cache_miss_of({"diagnostics": answer.diagnostics}) or request.cache_miss
    usage = answer.usage
    if not usage or not tokens or (request.tokens and tokens[OUTPUT] < request.tokens[OUTPUT]):
        return
    request.tokens = tokens
    cloud = _CLOUDS.get(answer.id[:_CLOUD_MARK_LENGTH]) if answer.id else None
    request.service = _service(usage, request.service, cloud)
    if usage.server_tool_use:
        request.web_searches = usage.server_tool_use.web_search_requests or 0
    if usage.iterations and (len(usage.iterations) > 1 or usage.iterations[0].type != "message"):
        iterations = [_iteration(step) for step in usage.iterations]
        request.extra, request.passes = extra_among(iterations), passes_among(iterations)


def _note_terms(request: FoundRequest, asked: Terms) -> None:
    request.model, request.service = asked.model or request.model, _service(asked, None, None)


def _service(stated: Terms, asked: Service | None, provider: str | None) -> Service | None:
    tier, speed, region = stated.service_tier, stated.speed, stated.inference_geo
    if asked:
        tier, speed, region = tier or asked.tier, speed or asked.speed, region or asked.region
    # A cloud's price depends on the region, which its replies do not name.
    return service_of(tier, speed, region, provider, assumed=bool(provider))


def _iteration(step: Reported) -> ExtraUsage:
    return ExtraUsage(kind=step.type or "", model=step.model, usage=usage_of(step.tokens()))


def carried_runs(sent: JsonObject) -> list[JsonObject]:
    """The stretches of the conversation that a call carried, each by its first and last uuid."""
    runs = as_objects(as_object(sent.get("from")).get("runs"))
    return [run for run in runs if run.get("agentId") != "model-calls"]
