"""Open protocol logs as threads. They show what the client saw, and hold no model request."""

import filecmp
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from promptkit.files.formats import Format
from promptkit.protocols.acp import Acp
from promptkit.protocols.app_server import AppServer
from promptkit.protocols.claude_stream import ClaudeStream
from promptkit.protocols.codex_exec import CodexExec, first_running_total
from promptkit.protocols.messages import protocol_of, read_messages
from promptkit.protocols.transcript import LogTranscript
from promptkit.protocols.translator import Translator
from promptkit.records.errors import InputError, Problems
from promptkit.records.sources import Sources
from promptkit.records.thread import Thread
from promptkit.records.transcript import Entry, Steer
from promptkit.records.usage import Service, Usage

_TRANSLATORS: dict[Format, Callable[[Format], Translator]] = {
    Format.APP_SERVER: AppServer,
    Format.CODEX_EXEC: CodexExec,
    Format.CLAUDE_STREAM: ClaudeStream,
    Format.ACP: Acp,
}


class ProtocolThread(Thread):
    """It has the id of the agent's own thread. Usage is on its `turn_end` entries alone."""

    basis = "protocol"

    def __init__(self, transcript: LogTranscript) -> None:
        super().__init__(transcript.info)
        self._transcript = transcript

    def entries(self) -> Iterator[Entry]:
        return map(replace, self._transcript.entries)

    def service_of(self, turn: str | None) -> Service | None:
        """The tier, speed, region and provider that served a turn; None for the standard ones."""
        return self._transcript.services.get(turn or "")

    def own_totals(self) -> Mapping[str, Usage]:
        """The agent's own sum for each model, which also covers sub-agents and side requests."""
        return self._transcript.own_totals

    def steers(self) -> Sequence[Steer]:
        return [
            Steer(text=entry.text, state=entry.steering, time=entry.time)
            for entry in self._transcript.steers
            if entry.steering and not entry.inherited
        ]

    def instruction_files(self) -> Sequence[str]:
        return list(dict.fromkeys([*self._transcript.instruction_files, *super().instruction_files()]))


def open_threads(format: Format, paths: Sequence[Path], sources: Sources, problems: Problems) -> list[Thread]:
    translators: dict[Format, Translator] = {}
    if len(paths) > 1 and format == Format.CODEX_EXEC:
        paths = sorted(paths, key=first_running_total)
    for path in _without_copies(paths):
        try:
            if protocol := protocol_of(format, path, problems):
                translator = translators.setdefault(protocol, _TRANSLATORS[protocol](format))
                _translate(translator, format, path, problems)
        except InputError as error:
            if len(paths) == 1:
                raise
            problems.add(error.cause, path, error.line)
    transcripts = (found for translator in translators.values() for found in translator.transcripts.values())
    return [ProtocolThread(transcript) for transcript in transcripts]


def _translate(translator: Translator, format: str, path: Path, problems: Problems) -> None:
    for message in read_messages(format, path, problems):
        translator.read(message)
    translator.end_of_process()
    problems.count_unknown(path, translator.unknown)
    translator.unknown.clear()


def _without_copies(paths: Sequence[Path]) -> Iterator[Path]:
    """Most protocols give their events no id, so a copied log would count twice."""
    by_size: dict[int, list[Path]] = {}
    for path in paths:
        alike = by_size.setdefault(path.stat().st_size, [])
        if not any(filecmp.cmp(path, other, shallow=False) for other in alike):
            alike.append(path)
            yield path
