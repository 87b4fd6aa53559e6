"""Codex's app-server JSON-RPC, in both directions or the server's alone."""

from collections import defaultdict

from promptkit.apis.content import checklist, files_of, text_of
from promptkit.protocols.codex_items import read_item, snake_keys
from promptkit.protocols.messages import LogMessage
from promptkit.protocols.rpc import OpenRequests, error_text
from promptkit.protocols.transcript import LogTranscript
from promptkit.protocols.translator import Translator
from promptkit.records.transcript import Entry, EntryKind, unix_time
from promptkit.records.usage import Usage, codex_usage, service_of
from promptkit.records.values import JsonObject, as_object, as_objects, as_text

_TEXT_DELTAS: dict[str, EntryKind] = {
    "item/agentMessage/delta": "assistant",
    "item/reasoning/summaryTextDelta": "reasoning",
    "item/reasoning/textDelta": "reasoning",
    "item/plan/delta": "plan",
}
_WARNINGS = ("warning", "configWarning", "guardianWarning", "deprecationNotice")
_TURN_ENDS = {"completed": "completed", "interrupted": "stopped", "failed": "stopped"}


class AppServer(Translator):
    agent = "codex"

    def __init__(self, format: str) -> None:
        super().__init__(format)
        self._requests = OpenRequests()
        self._inputs: dict[tuple[str, int], Entry] = {}
        self._terms: dict[str, JsonObject] = defaultdict(dict)
        self._totals: dict[str, set[Usage]] = defaultdict(set)
        self._early_warnings: list[str] = []
        self._latest: LogTranscript | None = None

    def _read(self, message: LogMessage) -> None:
        request = self._requests.pair(message)
        method, params = as_text(message.body.get("method")), as_object(message.body.get("params"))
        if not method:
            self._response(request, message.body)
        elif method == "initialize":
            self.end_of_process()
            self._latest = None
        elif method in _WARNINGS:
            self._warn(params)
        elif method == "thread/started":
            self._describe(as_object(params.get("thread")))
        elif method.startswith(("turn/", "item/", "model/", "error")) or "id" not in message.body:
            self._event(method, params, message)

    def _event(self, method: str, params: JsonObject, message: LogMessage) -> None:
        id = as_text(params.get("threadId"))
        if not id or (id not in self.transcripts and not method.startswith(("turn/", "item/"))):
            return
        self._latest = transcript = self._thread(id)
        if method in ("turn/start", "turn/steer"):
            text, files = text_of(params.get("input")), files_of(params.get("input"))
            entry = transcript.submit(text, files, steering=method == "turn/steer")
            self._inputs[message.path, message.line] = entry
            transcript.model = as_text(params.get("model")) or transcript.model
            if method == "turn/start":
                self._configure(transcript, params, for_turn=params.get("serviceTierForTurn"))
        elif method.startswith("item/"):
            self._item_event(transcript, method, params)
        elif method.startswith("turn/"):
            _turn_event(transcript, method, params)
        else:
            self._thread_event(transcript, method, params)

    def _item_event(self, transcript: LogTranscript, method: str, params: JsonObject) -> None:
        id, delta = as_text(params.get("itemId")), as_text(params.get("delta"))
        if method in ("item/started", "item/completed"):
            item = as_object(params.get("item"))
            read_item(transcript, item, self.unknown, finished=method == "item/completed")
            if item.get("kind") == "started" or item.get("tool") == "spawnAgent":
                self._spawned(transcript, item)
        elif method in _TEXT_DELTAS:
            transcript.write(_TEXT_DELTAS[method], id, delta, append=True)
        elif method.endswith("/outputDelta"):
            transcript.output(id, delta, append=True)
        elif method == "item/tool/call":
            call = {**params, "type": "dynamicToolCall", "id": params.get("callId")}
            read_item(transcript, call, self.unknown, finished=False)
        elif method.endswith("/requestApproval"):
            asked = text_of([params.get("reason"), params.get("command")])
            transcript.add("notice", asked, label="approval request", call_id=id)

    def _thread_event(self, transcript: LogTranscript, method: str, params: JsonObject) -> None:
        if method == "thread/tokenUsage/updated":
            self._count(transcript, params)
        elif method == "thread/compacted":
            if not any(entry.kind == "checkpoint" for entry in transcript.entries[-2:]):
                transcript.compaction()
        elif method in ("thread/settings/updated", "model/rerouted"):
            model = as_object(params.get("threadSettings")).get("model") or params.get("toModel")
            transcript.model = as_text(model) or transcript.model
            self._configure(transcript, as_object(params.get("threadSettings")))
        elif method == "error":
            transcript.add("warning" if params.get("willRetry") else "error", error_text(params.get("error")))

    def _configure(self, transcript: LogTranscript, settings: JsonObject, for_turn: object = None) -> None:
        """Settings hold until they are changed. `for_turn` is a tier that holds for one turn alone."""
        terms = self._terms[transcript.info.id]
        terms |= {key: settings[key] for key in ("serviceTier", "modelProvider") if key in settings}
        tier = as_text(for_turn or terms.get("serviceTier")).replace("fast", "priority")
        provider = as_text(terms.get("modelProvider"))
        transcript.service = service_of(tier, provider=provider)

    def _count(self, transcript: LogTranscript, params: JsonObject) -> None:
        """Totals are sent again unchanged, and a fork or a resumed thread starts with an old one."""
        reported = as_object(params.get("tokenUsage"))
        total, last = (codex_usage(snake_keys(as_object(reported.get(key)))) for key in ("total", "last"))
        seen = self._totals[transcript.info.id]
        if total not in seen and transcript.turn and params.get("turnId", transcript.turn) == transcript.turn:
            transcript.spend(last)
        seen.add(total)

    def _response(self, request: LogMessage | None, response: JsonObject) -> None:
        result = as_object(response.get("result"))
        method = as_text(request.body.get("method")) if request else ""
        params = as_object(request.body.get("params")) if request else {}
        transcript = self.transcripts.get(as_text(params.get("threadId")))
        entry = self._inputs.pop((request.path, request.line), None) if request else None
        if "error" in response and transcript:
            reason = f"{method}: {error_text(response['error'])}"
            if entry:
                transcript.refuse(entry, reason)
            else:
                transcript.add("error", reason)
        elif entry and transcript:
            transcript.accept(entry)
        elif method in ("thread/rollback", "thread/revert") and transcript:
            _roll_back(transcript, params)
        elif "thread" in result and method in ("", "thread/start", "thread/resume", "thread/fork"):
            self._opened(result, transcript if method == "thread/fork" else None)

    def _opened(self, result: JsonObject, forked_from: LogTranscript | None) -> None:
        thread = as_object(result["thread"])
        transcript = self._describe(thread)
        if transcript is None:
            return
        if forked_from:
            transcript.describe(relation="fork", parent=forked_from.info.id)
        if transcript.info.parent:
            self._totals[transcript.info.id] |= self._totals[transcript.info.parent]
        transcript.model = as_text(result.get("model")) or transcript.model
        self._configure(transcript, result)
        sources = text_of(result.get("instructionSources")).split("\n")
        transcript.instruction_files += filter(None, sources)
        if not any(entry.turn for entry in transcript.entries):
            self._earlier_turns(transcript, as_objects(thread.get("turns")))

    def _earlier_turns(self, transcript: LogTranscript, turns: list[JsonObject]) -> None:
        start = len(transcript.entries)
        for turn in turns:
            transcript.begin_turn(as_text(turn.get("id")))
            for item in as_objects(turn.get("items")):
                read_item(transcript, item, self.unknown, finished=True)
            transcript.end_turn(_TURN_ENDS.get(as_text(turn.get("status")), "unknown"))
        for entry in transcript.entries[start:]:
            entry.inherited, entry.time = transcript.info.relation == "fork", None

    def _describe(self, thread: JsonObject) -> LogTranscript | None:
        if not as_text(thread.get("id")):
            return None
        self._latest = transcript = self._thread(thread["id"])
        spawner, forked_from = as_text(thread.get("parentThreadId")), as_text(thread.get("forkedFromId"))
        transcript.describe(
            relation="spawn" if spawner else "fork" if forked_from else None,
            parent=spawner or forked_from,
            project=as_text(thread.get("cwd")),
            version=as_text(thread.get("cliVersion")),
            started=unix_time(thread.get("createdAt")),
        )
        while self._early_warnings:
            transcript.add("warning", self._early_warnings.pop(0))
        return transcript

    def _spawned(self, parent: LogTranscript, item: JsonObject) -> None:
        for id in text_of([item.get("agentThreadId"), item.get("receiverThreadIds")]).split():
            child = self._thread(id)
            child.describe(relation="spawn", parent=parent.info.id, project=parent.info.project)
            child.model = child.model or as_text(item.get("model")) or None
            self._configure(child, self._terms[parent.info.id])
            self._totals[id] |= self._totals[parent.info.id]

    def _warn(self, params: JsonObject) -> None:
        text = text_of([params.get(key) for key in ("message", "summary", "details")])
        if transcript := self.transcripts.get(as_text(params.get("threadId")), self._latest):
            transcript.add("warning", text)
        else:
            self._early_warnings.append(text)


def _turn_event(transcript: LogTranscript, method: str, params: JsonObject) -> None:
    turn = as_object(params.get("turn"))
    if method == "turn/started":
        transcript.begin_turn(as_text(turn.get("id")))
    elif method == "turn/completed":
        transcript.begin_turn(as_text(turn.get("id")))
        if turn.get("error"):
            transcript.fail(error_text(turn["error"]))
        transcript.end_turn(_TURN_ENDS.get(as_text(turn.get("status")), "unknown"))
    elif method == "turn/plan/updated":
        transcript.plan(checklist(params.get("plan")))


def _roll_back(transcript: LogTranscript, params: JsonObject) -> None:
    kept = [entry for entry in transcript.entries if entry.turn and not entry.rolled_back]
    turns = list(dict.fromkeys(entry.turn for entry in kept))
    count, first = params.get("numTurns"), params.get("beforeTurnId")
    if isinstance(count, int):
        undone = turns[max(0, len(turns) - count) :]
    else:
        undone = turns[turns.index(first) :] if first in turns else turns  # it predates the log
    for entry in kept:
        entry.rolled_back = entry.turn in undone
