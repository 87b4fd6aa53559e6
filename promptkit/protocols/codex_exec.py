"""The output of `codex exec --json`. It never holds the prompt."""

import re
from contextlib import suppress
from pathlib import Path

from promptkit.files.lines import read_objects
from promptkit.protocols.codex_items import read_item
from promptkit.protocols.messages import LogMessage
from promptkit.protocols.rpc import error_text
from promptkit.protocols.transcript import UNCOUNTED, LogTranscript, grown_by
from promptkit.protocols.translator import Translator
from promptkit.records.errors import InputError, Problems
from promptkit.records.usage import Usage, codex_usage
from promptkit.records.values import JsonObject, as_object, as_text, value_hash

_UUID7 = re.compile(r"([0-9a-f]{8})-([0-9a-f]{4})-7[0-9a-f-]{21}")
_CLOCK_SLACK_SECONDS = 1


class CodexExec(Translator):
    agent = "codex"

    def __init__(self, format: str) -> None:
        super().__init__(format)
        self._current = ""
        self._totals: dict[str, Usage] = {}

    def end_of_process(self) -> None:
        super().end_of_process()
        self._current = ""

    def _read(self, message: LogMessage) -> None:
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
            self._end_turn(transcript, message)
        elif kind == "error":
            transcript.add("error", error_text(event))
        elif kind != "thread.started":
            self.unknown[kind or "no type"] += 1

    def _end_turn(self, transcript: LogTranscript, message: LogMessage) -> None:
        event = message.body
        transcript.begin_turn()
        if reported := as_object(event.get("usage")):
            self._spend(transcript, reported, message)
        if event["type"] == "turn.completed":
            transcript.end_turn("completed")
        else:
            transcript.fail(error_text(event.get("error")))

    def _spend(self, transcript: LogTranscript, reported: JsonObject, message: LogMessage) -> None:
        total, before = codex_usage(reported), self._totals.get(self._current)
        self._totals[self._current] = total
        if not _is_running_total(reported):
            transcript.spend(total)
        elif before or not _predates_run(self._current, message):
            transcript.spend(grown_by(total, before or Usage()) or total)
        else:
            text = "This run resumed the thread, and its total includes earlier runs that the log lacks."
            transcript.add("notice", text, label=UNCOUNTED)


def first_running_total(path: Path) -> int:
    """Orders the logs of one thread's runs, which hold no times."""
    with suppress(InputError):
        for _, event in read_objects(path, Problems()):
            if reported := as_object(event.get("usage")):
                return codex_usage(reported).input if _is_running_total(reported) else 0
    return 0


def _is_running_total(reported: JsonObject) -> bool:
    """A resumed thread reports its total so far, except in versions too old to count reasoning."""
    return "reasoning_output_tokens" in reported


def _predates_run(thread: str, message: LogMessage) -> bool:
    """A thread's id begins with the millisecond in which the thread was made."""
    id = _UUID7.fullmatch(thread)
    if not (id and message.run_started):
        return False
    return int(id[1] + id[2], 16) / 1000 < message.run_started.timestamp() - _CLOCK_SLACK_SECONDS
