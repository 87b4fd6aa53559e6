"""Survey a transcript in one typed pass.

A reply is saved as a line for each block, and each line repeats the usage. It counts once, with
its largest output count.
"""

from collections.abc import Iterable
from typing import ClassVar

from msgspec import Struct

from promptkit.agents.claude.transcript.header import Header
from promptkit.agents.claude.transcript.lines import BOOKKEEPING_TYPES, TREE_TYPES
from promptkit.agents.claude.transcript.survey_lines import Attachment, Line, Message, Reported
from promptkit.agents.claude.transcript.wording import INTERRUPTED
from promptkit.agents.survey import RequestUsage, ToolResult, seconds, text_size, title_of
from promptkit.records.values import as_object, as_objects, as_text

Identity = tuple[str, float | None]

_SYNTHETIC_MODEL = "<synthetic>"
_KNOWN_TYPES = TREE_TYPES | BOOKKEEPING_TYPES | {"api-request-blob", "api-request-shape"}
_TURN_SOURCES = ("sdk", "repl_main_thread", "agent")
_BILLED_APART = ("advisor_message", "compaction")


def identities(step: RequestUsage | ToolResult) -> tuple[Identity, Identity]:
    """A copy shares one of these with its original. The id alone will not do: some gateways reuse one."""
    size = step.size if isinstance(step, ToolResult) else step.tokens[0] if step.tokens else None
    return (step.key, size), (step.key, size if step.time is None else step.time)


class ClaudeSurvey(Struct, tag="claude", array_like=True, gc=False):
    shape: ClassVar = Line

    header: Header | None = None
    name: str = ""
    summary: str = ""
    prompt: str = ""
    spends: list[RequestUsage] = []
    boundaries: list[RequestUsage] = []
    """A request without usage for each compaction; the session's file of calls may hold that usage."""
    calls: list[RequestUsage] = []
    """In a file of calls, each call. Its scope is the sub-agent that made it, if one did."""
    results: list[ToolResult] = []
    unknown: dict[str, int] = {}

    # Where the pass stands.
    timestamp: str | None = None
    model: str | None = None
    unanswered: RequestUsage | None = None
    """A logged request that no reply has followed yet."""
    streaming: int | None = None
    """The place in `spends` of the reply that the next line may continue."""
    request_id: str | None = None

    def take(self, lines: Iterable[Line]) -> None:
        known = {identity: spend for spend in self.spends for identity in identities(spend)}
        previous = None
        for line in lines:
            kind, message = line.type, line.message
            if kind == "api-request-blob":
                continue
            self.timestamp = line.timestamp or self.timestamp
            if kind == "assistant" and isinstance(message, Message):
                report = (message.id, message.stop_reason, message.usage)
                if report != previous or self.unanswered or not message.id:  # else it tells nothing new
                    self._reply(line, message, known)
                previous = report
            elif kind == "user" and isinstance(message, Message):
                self._input(line, message)
            elif line.attachment and line.attachment.type == "model_call":
                self._call(line, line.attachment)
            else:
                self._other(kind or "(none)", line)

    def requests(self) -> list[RequestUsage]:
        """Every request so far but compactions, the one that the file ends in included."""
        return [*self.spends, self.unanswered] if self.unanswered else self.spends

    def _reply(self, line: Line, message: Message, known: dict[Identity, RequestUsage]) -> None:
        self.unanswered = None
        if message.model == _SYNTHETIC_MODEL or line.is_api_error_message:
            return
        self.model = message.model or self.model
        reply = self._spend(line, message.id or line.request_id or line.uuid, message.usage)
        reply.response_id, reply.partial = message.id, not message.stop_reason
        by_size, by_time = identities(reply)
        begun = known.get(by_size) or known.get(by_time) or self._continued(reply, line)
        if begun is None:
            self.streaming, self.request_id = len(self.spends), line.request_id
            self.spends.append(reply)
            known[by_size] = known[by_time] = reply
        else:
            begun.partial = begun.partial and reply.partial
            if reply.tokens and (not begun.tokens or reply.tokens[4] >= begun.tokens[4]):
                begun.tokens, begun.tier = reply.tokens, reply.tier
                known[by_size] = begun
        if message.usage and message.usage.iterations:
            self._iterations(line, reply.key, message.usage.iterations, known)

    def _continued(self, reply: RequestUsage, line: Line) -> RequestUsage | None:
        """The latest reply, if this line goes on with it although the input count has changed."""
        latest = None if self.streaming is None else self.spends[self.streaming]
        if latest and (latest.key, self.request_id) == (reply.key, line.request_id):
            return latest if line.request_id or latest.partial or not reply.tokens else None
        return None

    def _iterations(
        self, line: Line, key: str, steps: list[Reported], known: dict[Identity, RequestUsage]
    ) -> None:
        """Ordinary iterations only break the reply's usage down; an advisor's is found nowhere else."""
        for number, step in enumerate(steps):
            if step.type in _BILLED_APART:
                spend = self._spend(line, f"{key}#{number}", step)
                spend.model = step.model or spend.model
                if known.setdefault(identities(spend)[0], spend) is spend:
                    self.spends.append(spend)

    def _input(self, line: Line, message: Message) -> None:
        blocks = message.content if isinstance(message.content, list) else []
        earlier_results = len(self.results)
        for block in blocks:
            if key := block.tool_use_id:
                time, size = seconds(self.timestamp), text_size(block.content)
                self.results.append(ToolResult(key, _session(line), None, time, self.model, size))
        if len(self.results) == earlier_results and not line.is_meta:
            self.streaming = None
            if not self.prompt and not line.is_compact_summary:
                texts = [as_text(text) for text in (message.content, *(block.text for block in blocks))]
                self.prompt = title_of(text for text in texts if not text.startswith(("<", INTERRUPTED)))

    def _call(self, line: Line, attachment: Attachment) -> None:
        """A call is two lines: what was sent, then what came."""
        if sent := as_object(attachment.sent):
            call = self._spend(line, line.uuid, None)
            runs = as_objects(as_object(sent.get("from")).get("runs"))
            call.scope = as_text(runs[0].get("agentId")) if runs else None
            call.model = as_text(sent.get("model")) or None
            self.calls.append(call)
        elif attachment.came and attachment.came.usage:
            if not self.calls or self.calls[-1].tokens:
                self.calls.append(self._spend(line, line.uuid, None))
            self.calls[-1].tokens = attachment.came.usage.tokens()
            self.calls[-1].partial = not attachment.came.stop_reason

    def _other(self, kind: str, line: Line) -> None:
        if kind == "api-request":
            if (line.query_source or "sdk").startswith(_TURN_SOURCES):
                self.spends += [self.unanswered] if self.unanswered else []
                self.unanswered = self._spend(line, line.timestamp, None)
        elif line.subtype == "api_error":
            self.unanswered = None  # a refused request uses no tokens
        elif line.subtype == "compact_boundary":
            self.boundaries.append(self._spend(line, line.uuid, None))
        elif kind == "custom-title":
            self.name = title_of([line.custom_title])
        elif kind == "ai-title":
            self.summary = title_of([line.ai_title])
        elif kind not in _KNOWN_TYPES:
            self.unknown[kind] = self.unknown.get(kind, 0) + 1

    def _spend(self, line: Line, key: str | None, usage: Reported | None) -> RequestUsage:
        spend = RequestUsage(key or "", _session(line), None, seconds(self.timestamp), self.model)
        if usage:
            spend.tokens = usage.tokens()
            spend.tier = "fast" if usage.speed == "fast" else usage.service_tier
        return spend


def _session(line: Line) -> str | None:
    """The session in which a line was first written, as far as the line says."""
    if line.forked_from:
        return as_text(as_object(line.forked_from).get("sessionId")) or line.session_id
    return line.request_session_id or line.session_id
