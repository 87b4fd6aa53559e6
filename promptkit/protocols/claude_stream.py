"""Claude Code's `stream-json`. Sub-agents speak in the same stream, and become threads of their own."""

from collections import defaultdict

from promptkit.apis.content import as_shown, text_of
from promptkit.apis.entries import block_entries
from promptkit.protocols.messages import LogMessage
from promptkit.protocols.transcript import UNCOUNTED, LogTranscript, grown_by
from promptkit.protocols.translator import Translator
from promptkit.records.transcript import Entry
from promptkit.records.usage import Usage, anthropic_usage, count_of, extra_usage, priced_by
from promptkit.records.values import Json, JsonObject, as_object, as_objects, as_text

# Partial messages are all repeated whole, and the rest is progress.
_SILENT = (
    "stream_event",
    "tool_progress",
    "tool_use_summary",
    "rate_limit_event",
    "auth_status",
    "keep_alive",
)
_NOT_TYPED = ("[Request interrupted by user", "<local-command-", "<task-notification>")


class ClaudeStream(Translator):
    agent = "claude"

    def __init__(self, format: str) -> None:
        super().__init__(format)
        self._session = ""
        self._children: dict[str, str] = {}
        """Sub-agent ids by the id of the call that started them."""
        self._callers: dict[str, LogTranscript] = {}
        self._early_inputs: list[str] = []
        self._seen: set[tuple[str, str]] = set()
        self._running_totals: dict[str, dict[str, Usage]] = {}
        """By session, the latest `modelUsage`."""

    def end_of_process(self) -> None:
        super().end_of_process()
        self._session = ""
        self._running_totals.clear()

    def _read(self, message: LogMessage) -> None:
        event = message.body
        kind = as_text(event.get("type"))
        if kind.startswith("control_") or kind in _SILENT:
            return
        if message.sender == "client" or (kind == "user" and "session_id" not in event):
            self._early_inputs += filter(None, [text_of(as_object(event.get("message")).get("content"))])
        else:
            self._session = as_text(event.get("session_id")) or self._session
        if not self._session:
            return
        session = self._thread(self._session)
        while self._early_inputs:
            session.submit(self._early_inputs.pop(0))
        if message.sender != "client" and "session_id" in event and not self._is_repeat(event):
            self._output(session, kind, event)

    def _is_repeat(self, event: JsonObject) -> bool:
        key = (self._session, as_text(event.get("uuid")))
        is_repeat = bool(key[1]) and key in self._seen
        self._seen.add(key)
        return is_repeat

    def _output(self, session: LogTranscript, kind: str, event: JsonObject) -> None:
        if kind == "system":
            self._system(session, event)
        elif kind == "assistant":
            self._assistant(self._speaker(session, event), as_object(event.get("message")))
        elif kind == "user":
            self._user(self._speaker(session, event), event)
        elif kind == "result":
            self._add_own_totals(session, event)
            _result(session, event)
        else:
            self.unknown[kind or "no type"] += 1

    def _add_own_totals(self, session: LogTranscript, result: JsonObject) -> None:
        """Recent versions say what each result adds. Older ones give a total since their process began."""
        added = _by_model(result.get("model_usage_since_last_result", result.get("modelUsage")))
        if "model_usage_since_last_result" not in result:
            totals, before = added, self._running_totals.get(self._session, {})
            self._running_totals[self._session] = totals
            grown = {
                model: grown_by(totals.get(model, Usage()), before.get(model, Usage()))
                for model in totals | before
            }
            added = {model: usage for model, usage in grown.items() if usage}
            turn = anthropic_usage(as_object(result.get("usage")))
            if len(added) < len(grown) or sum(usage.input for usage in added.values()) < turn.input:
                added = totals  # the total did not grow by this turn, so it is that of a new process
        for model, usage in added.items():
            session.own_totals[model] += usage

    def _speaker(self, session: LogTranscript, event: JsonObject) -> LogTranscript:
        call = as_text(event.get("parent_tool_use_id"))
        return self._child(session, call, as_text(event.get("agent_id"))) if call else session

    def _child(self, session: LogTranscript, call: str, id: str) -> LogTranscript:
        if call not in self._children:
            self._children[call] = id or call
            parent = self._callers.get(call, session)
            parent.call(call, "", "", child=id or call)
            child = self._thread(id or call)
            child.describe(relation="spawn", parent=parent.info.id, project=session.info.project)
            child.begin_turn()
        return self._thread(self._children[call])

    def _system(self, session: LogTranscript, event: JsonObject) -> None:
        call = as_text(event.get("tool_use_id"))
        match event.get("subtype"):
            case "init":
                session.describe(
                    project=as_text(event.get("cwd")), version=as_text(event.get("claude_code_version"))
                )
                session.model = as_text(event.get("model")) or session.model
                session.begin_turn()
            case "compact_boundary":
                session.compaction()
            case "api_retry":
                session.add("warning", f"retrying after {as_shown(event.get('error'))}")
            case "hook_response":
                if output := as_text(event.get("output") or event.get("stdout")):
                    session.add("context", output, label=f"hook {as_text(event.get('hook_name'))}")
            case "task_started" if call and event.get("task_type") == "local_agent":
                self._child(session, call, as_text(event.get("task_id")))
            case "task_notification" if call in self._children:
                child, summary = self._thread(self._children[call]), as_text(event.get("summary"))
                if summary and not any(entry.kind == "assistant" for entry in child.entries[-1:]):
                    child.add("notice", summary, label="report")
                child.end_turn("completed" if event.get("status") == "completed" else "stopped")

    def _assistant(self, transcript: LogTranscript, message: JsonObject) -> None:
        transcript.begin_turn()
        if (model := as_text(message.get("model"))) and model != "<synthetic>":
            transcript.model = model
        response_id = as_text(message.get("id")) or None
        for block in as_objects(message.get("content")):
            for entry in block_entries("assistant", block):
                self._add(transcript, entry, response_id)

    def _add(self, transcript: LogTranscript, entry: Entry, response_id: str | None = None) -> None:
        id = entry.call_id or ""
        if entry.kind == "tool_call":
            self._callers[id] = transcript
            transcript.call(id, entry.label, entry.text, entry.files).response_id = response_id
        elif entry.kind == "tool_result":
            transcript.finish(id, entry.status or "completed", entry.text)
        elif entry.kind == "plan":
            transcript.plan(entry.text)
        else:
            transcript.add(entry.kind, entry.text, label=entry.label, response_id=response_id)

    def _user(self, transcript: LogTranscript, event: JsonObject) -> None:
        content = as_object(event.get("message")).get("content")
        results = [block for block in as_objects(content) if block.get("type") == "tool_result"]
        for block in results:
            self._add(transcript, block_entries("user", block)[0])
        rest = [block for block in as_objects(content) if block.get("type") != "tool_result"]
        text = text_of(rest if results else content)
        if text.startswith(_NOT_TYPED):
            transcript.add("notice", text)
        elif text and (results or event.get("isSynthetic")):
            transcript.add("context", text)
        elif text:
            transcript.deliver(text)


def _by_model(reported: Json) -> dict[str, Usage]:
    totals = {}
    for model, counts in as_object(reported).items():
        count = defaultdict(int, {name: count_of(value) for name, value in as_object(counts).items()})
        totals[model] = Usage(
            input=count["inputTokens"] + count["cacheReadInputTokens"] + count["cacheCreationInputTokens"],
            cached_input=count["cacheReadInputTokens"],
            cache_write=count["cacheCreationInputTokens"],
            cache_write_1h=count["cacheCreationEphemeral1hInputTokens"],
            output=count["outputTokens"],
            reasoning=count["thinkingTokens"],
        )
    return totals


def _result(session: LogTranscript, event: JsonObject) -> None:
    """Its `usage` is the turn's own. Assistant events carry only the count at the start of a reply."""
    session.begin_turn()
    reported, reason = as_object(event.get("usage")), as_text(event.get("terminal_reason"))
    session.spend(anthropic_usage(reported))
    _, session.service = priced_by(event, {})
    if extra_usage(reported):  # only the turn's last reply lists its steps
        session.add(
            "notice", "The stream leaves out an advisor's or a declined attempt's tokens.", label=UNCOUNTED
        )
    if reason == "aborted_streaming":
        session.add("notice", "The stream leaves out an interrupted reply's tokens.", label=UNCOUNTED)
    if reason.startswith("aborted"):
        session.end_turn("stopped")
    elif event.get("is_error") or event.get("subtype") != "success":
        session.fail(text_of([event.get("result"), event.get("errors")]) or as_text(event.get("subtype")))
    else:
        session.end_turn("completed")
