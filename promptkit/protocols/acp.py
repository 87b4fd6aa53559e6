"""The Agent Client Protocol. Version 1 ends a turn in the prompt's response, version 2 in an update."""

import re
from dataclasses import replace

from promptkit.agents.registry import agents
from promptkit.apis.content import files_of, text_of
from promptkit.protocols.acp_updates import Compactions, Tools, chosen_model, plan_text
from promptkit.protocols.messages import LogMessage
from promptkit.protocols.rpc import OpenRequests, error_text
from promptkit.protocols.transcript import LogTranscript
from promptkit.protocols.translator import Translator
from promptkit.records.transcript import Entry, EntryKind
from promptkit.records.usage import Usage, codex_usage
from promptkit.records.values import JsonObject, as_object, as_objects, as_text

_PROMPTS = ("session/prompt", "_session/steering")
_TEXTS: dict[str, EntryKind] = {"agent_message": "assistant", "agent_thought": "reasoning"}
_SEVERITIES: dict[str, EntryKind] = {"warning": "warning", "error": "error"}
_COUNTS = {
    "inputTokens": "input_tokens",
    "cachedReadTokens": "cached_input_tokens",
    "cachedWriteTokens": "cache_write_input_tokens",
    "outputTokens": "output_tokens",
    "thoughtTokens": "reasoning_output_tokens",
}
# `usage_update` says how full the context is, which is not what was spent.
_SILENT = (
    *("usage_update", "available_commands_update", "prompt_suggestions_update", "current_mode_update"),
    *("session_info_update", "cursor_update", "quota_status_update", "plan_removed", "replay_complete"),
)


class Acp(Translator):
    agent = "acp"

    def __init__(self, format: str) -> None:
        super().__init__(format)
        self._requests = OpenRequests()
        self._inputs: dict[tuple[str, int], Entry] = {}
        self._tools: dict[str, Tools] = {}
        self._compactions: dict[str, Compactions] = {}
        self._echoes: dict[str, tuple[str, list[JsonObject]]] = {}
        """By session, the id and the blocks of a user message whose chunks are still arriving."""
        self._letters: dict[tuple[str, str], Entry] = {}
        """Messages between sessions, by the session that shows one and its id."""
        self._loading: dict[str, bool] = {}
        """By session, whether the history now being replayed is in its transcript already."""

    def end_of_process(self) -> None:
        for id in list(self._echoes):
            self._deliver_echo(self.transcripts[id])
        for tools in self._tools.values():
            tools.show_unfinished()
        self._tools.clear()
        self._compactions.clear()
        self._letters.clear()
        self._loading.clear()
        super().end_of_process()

    def _read(self, message: LogMessage) -> None:
        request = self._requests.pair(message)
        method, params = as_text(message.body.get("method")), as_object(message.body.get("params"))
        id = as_text(params.get("sessionId"))
        if not method:
            self._response(request, message.body)
        elif method == "initialize":
            self.end_of_process()
        elif id and method == "session/update" and not self._loading.get(id):
            self._update(self._thread(id), as_object(params.get("update")))
        elif id and method in _PROMPTS:
            transcript, prompt = self._thread(id), params.get("prompt")
            self._inputs[message.path, message.line] = transcript.submit(text_of(prompt), files_of(prompt))
            transcript.begin_turn()
        elif id and (method == "session/load" or params.get("replayFrom")):
            transcript = self._thread(id)
            self._loading[id] = bool(transcript.entries)
            if not transcript.entries:
                transcript.add("notice", "What follows was replayed on loading, and may be only part of it.")
        elif id and method == "session/request_permission":
            call = as_object(as_object(params.get("subject", params)).get("toolCall"))
            asked = as_text(params.get("title") or call.get("title"))
            self._thread(id).add("notice", asked, label="approval request")

    def _update(self, transcript: LogTranscript, update: JsonObject) -> None:
        kind, message_id = as_text(update.get("sessionUpdate")), as_text(update.get("messageId"))
        if kind in _SILENT:
            return
        if kind.startswith("user_message"):
            self._echo(transcript, message_id, update)
            return
        self._deliver_echo(transcript)
        tools = self._tools.setdefault(transcript.info.id, Tools(transcript))
        if (whole := kind.removesuffix("_chunk")) in _TEXTS:
            transcript.write(_TEXTS[whole], message_id, text_of(update.get("content")), append=whole != kind)
        elif kind.startswith("tool_call"):
            tools.update(update)
        elif kind.startswith("terminal_"):
            tools.terminal(update)
        elif kind in ("plan", "plan_update"):
            transcript.plan(plan_text(update))
        else:
            self._session_update(transcript, kind, update)

    def _session_update(self, transcript: LogTranscript, kind: str, update: JsonObject) -> None:
        if kind in ("compaction_update", "compaction_summary_chunk"):
            self._compactions.setdefault(transcript.info.id, Compactions(transcript)).update(update)
        elif kind == "config_option_update":
            _configure(transcript, update)
        elif kind == "notice":
            text = text_of([as_text(update.get("title")), as_text(update.get("description"))])
            transcript.add(_SEVERITIES.get(as_text(update.get("severity")), "notice"), text)
        elif kind == "state_update":
            self._change_state(transcript, update)
        elif kind == "subagent_update" and as_text(update.get("sessionId")):
            self._sub_agent(transcript, update)
        elif kind in ("session_message", "session_message_chunk"):
            self._letter(transcript, update, append=kind.endswith("_chunk"))
        else:
            self.unknown[f"update {kind}"] += 1

    def _change_state(self, transcript: LogTranscript, state: JsonObject) -> None:
        if state.get("state") == "idle":
            self._end_turn(transcript, state)
        elif state.get("state") != "unknown":
            transcript.begin_turn()

    def _sub_agent(self, parent: LogTranscript, update: JsonObject) -> None:
        """The first update announces a child, whose own updates then come under its id."""
        child = self._thread(update["sessionId"])
        if child is not parent and not child.info.parent:
            child.describe(relation="spawn", parent=parent.info.id, project=parent.info.project)
            parent.add("notice", as_text(update.get("title")), label="sub-agent", child=child.info.id)
            child.begin_turn()
        child.describe(project=as_text(update.get("cwd")))
        if state := as_object(update.get("state")):
            self._change_state(child, state)

    def _letter(self, transcript: LogTranscript, update: JsonObject, *, append: bool) -> None:
        """A message from one session to another, which each of the two may show."""
        key = transcript.info.id, as_text(update.get("messageId"))
        if key not in self._letters:
            self._letters[key] = transcript.add("context", "", label="message")
        entry = self._letters[key]
        if "content" in update:
            entry.text = (entry.text if append else "") + text_of(update["content"])
        sender, recipient = as_text(update.get("senderSessionId")), as_text(update.get("recipientSessionId"))
        if sender == transcript.info.id or recipient not in ("", transcript.info.id):
            entry.kind, entry.label = "notice", f"message to {recipient or 'another session'}"
        elif sender:
            entry.label = f"message from {sender}"

    def _echo(self, transcript: LogTranscript, message_id: str, update: JsonObject) -> None:
        id, content = transcript.info.id, update.get("content")
        if id in self._echoes and self._echoes[id][0] != message_id:
            self._deliver_echo(transcript)
        blocks = self._echoes.setdefault(id, (message_id, []))[1]
        if isinstance(content, list):
            blocks[:] = as_objects(content)
        else:
            blocks.append(as_object(content))

    def _deliver_echo(self, transcript: LogTranscript) -> None:
        _, blocks = self._echoes.pop(transcript.info.id, ("", []))
        if blocks:
            transcript.deliver(text_of(blocks), files_of(blocks))

    def _response(self, request: LogMessage | None, response: JsonObject) -> None:
        result = as_object(response.get("result"))
        params = as_object(request.body.get("params")) if request else {}
        asked_of = as_text(params.get("sessionId"))
        if "protocolVersion" in result:
            name = as_text(as_object(result.get("agentInfo") or result.get("info")).get("name"))
            words = re.findall("[a-z]+", name.lower())
            self.agent = next((known for known in agents() if known in words), name or "acp")
        elif request and (entry := self._inputs.pop((request.path, request.line), None)):
            self._answered(self._thread(asked_of), entry, response)
        elif id := as_text(result.get("sessionId")) or (asked_of if "cwd" in params else ""):
            self._opened(id, params, response)
        elif asked_of and "configOptions" in result:
            _configure(self._thread(asked_of), result)
        elif asked_of and "modelId" in params and "error" not in response:
            self._thread(asked_of).model = as_text(params["modelId"]) or None
        elif "stopReason" in result:  # only the agent's side was saved
            running = [
                transcript
                for transcript in self.transcripts.values()
                if transcript.entries and transcript.info.relation != "spawn"
            ]
            if len(running) == 1:
                running[0].begin_turn()
                self._end_turn(running[0], result)

    def _opened(self, id: str, params: JsonObject, response: JsonObject) -> None:
        transcript, result = self._thread(id), as_object(response.get("result"))
        self._deliver_echo(transcript)
        self._loading.pop(id, None)
        transcript.describe(project=as_text(params.get("cwd")))
        transcript.model = chosen_model(result)
        if (parent := as_text(params.get("sessionId"))) and parent != id:
            transcript.describe(relation="fork", parent=parent)
        if "error" in response:
            transcript.add("error", error_text(response["error"]))

    def _answered(self, transcript: LogTranscript, entry: Entry, response: JsonObject) -> None:
        result = as_object(response.get("result"))
        if "error" in response or result.get("outcome") in ("failed", "promptRequired"):
            transcript.refuse(entry, error_text(response.get("error") or result.get("outcome")))
            if not entry.steering:
                transcript.end_turn("stopped")
        elif "stopReason" in result:
            if entry.steering or entry.turn == transcript.turn:
                transcript.begin_turn()
            if entry.steering in ("sent", "accepted", "pending"):  # it was queued, and has had its turn
                entry.steering = "failed" if result["stopReason"] == "cancelled" else "committed"
            self._end_turn(transcript, result)
        else:
            transcript.accept(entry)

    def _end_turn(self, transcript: LogTranscript, end: JsonObject) -> None:
        self._deliver_echo(transcript)
        models = as_objects(as_object(as_object(end.get("_meta")).get("quota")).get("model_usage"))
        if len(models) == 1:
            transcript.model = as_text(models[0].get("model")) or transcript.model
        if transcript.turn and (reported := as_object(end.get("usage"))):
            transcript.spend(_usage(reported))
        reason = as_text(end.get("stopReason"))
        if reason not in ("", "end_turn", "cancelled"):
            transcript.add("warning", f"the turn stopped: {reason}")
        transcript.end_turn("completed" if reason == "end_turn" else "stopped" if reason else "unknown")


def _configure(transcript: LogTranscript, holder: JsonObject) -> None:
    if any(option.get("category") == "model" for option in as_objects(holder.get("configOptions"))):
        transcript.model = chosen_model(holder)


def _usage(reported: JsonObject) -> Usage:
    """ACP's `inputTokens` leaves out cache reads and writes."""
    counts = {name: reported.get(theirs) for theirs, name in _COUNTS.items()}
    usage = codex_usage(counts)
    return replace(usage, input=usage.input + usage.cached_input + usage.cache_write)
