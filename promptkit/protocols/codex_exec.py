"""The output of `codex exec --json`. It never holds the prompt."""

from dataclasses import asdict

from promptkit.protocols.codex_items import read_item
from promptkit.protocols.messages import Message
from promptkit.protocols.rpc import error_text
from promptkit.protocols.transcript import Transcript
from promptkit.protocols.translator import Translator
from promptkit.records.usage import Usage, codex_usage
from promptkit.records.values import JsonObject, as_object, as_text, value_hash


class CodexExec(Translator):
    agent = "codex"

    def __init__(self, format: str) -> None:
        super().__init__(format)
        self._current = ""
        self._totals: dict[str, Usage] = {}

    def end_of_process(self) -> None:
        super().end_of_process()
        self._current = ""

    def _read(self, message: Message) -> None:
        if message.sender == "client":  # a prompt that happens to be JSON
            return
        event = message.body
        kind = as_text(event.get("type"))
        if kind == "thread.started":
            self.end_of_process()
        self._current = self._current or as_text(event.get("thread_id")) or f"exec-{value_hash(event)[:12]}"
        transcript = self._thread(self._current)
        if kind == "turn.started":
            transcript.begin_turn()
        elif kind.startswith("item."):
            read_item(
                transcript, as_object(event.get("item")), self.unknown, finished=kind == "item.completed"
            )
        elif kind in ("turn.completed", "turn.failed"):
            self._end_turn(transcript, event)
        elif kind == "error":
            transcript.add("error", error_text(event))
        elif kind != "thread.started":
            self.unknown[kind or "no type"] += 1

    def _end_turn(self, transcript: Transcript, event: JsonObject) -> None:
        transcript.begin_turn()
        if reported := as_object(event.get("usage")):
            transcript.spend(self._added(reported))
        if event["type"] == "turn.completed":
            transcript.end_turn("completed")
        else:
            transcript.fail(error_text(event.get("error")))

    def _added(self, reported: JsonObject) -> Usage:
        """A resumed thread reports its total so far, except in versions too old to count reasoning."""
        total, before = codex_usage(reported), asdict(self._totals.get(self._current, Usage()))
        self._totals[self._current] = total
        added = {name: count - before[name] for name, count in asdict(total).items()}
        is_running_total = "reasoning_output_tokens" in reported and min(added.values()) >= 0
        return Usage(**added) if is_running_total else total
