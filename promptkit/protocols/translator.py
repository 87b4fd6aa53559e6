"""What the readers of all protocols share."""

from abc import ABC, abstractmethod
from collections import Counter
from datetime import datetime

from promptkit.protocols.messages import LogMessage
from promptkit.protocols.transcript import Cursor, LogTranscript
from promptkit.records.thread import ThreadInfo
from promptkit.records.transcript import parse_time, unix_time
from promptkit.records.values import as_object


class Translator(ABC):
    """Turns messages into transcripts. One serves all files of a protocol, since a thread can span them."""

    agent: str

    def __init__(self, format: str) -> None:
        self.transcripts: dict[str, LogTranscript] = {}
        self.unknown: Counter[str] = Counter()
        """The types met that this reader does not know."""
        self._format = format
        self._cursor = Cursor()

    def read(self, message: LogMessage) -> None:
        self._cursor.message, self._cursor.time = message, message.time or _stated_time(message)
        self._read(message)

    def end_of_process(self) -> None:
        for transcript in self.transcripts.values():
            transcript.end_turn("unknown")
            transcript.forget_ids()

    @abstractmethod
    def _read(self, message: LogMessage) -> None: ...

    def _thread(self, id: str) -> LogTranscript:
        if id not in self.transcripts:
            info = ThreadInfo(id=id, agent=self.agent, format=self._format, paths=())
            self.transcripts[id] = LogTranscript(info, self._cursor)
        transcript, path = self.transcripts[id], self._cursor.message.path
        if path not in transcript.info.paths:
            transcript.describe(paths=(*transcript.info.paths, path))
        if self._cursor.time and not transcript.info.started:
            transcript.describe(started=self._cursor.time)
        return transcript


def _stated_time(message: LogMessage) -> datetime | None:
    body, params = message.body, as_object(message.body.get("params"))
    milliseconds = body.get("emittedAtMs") or params.get("completedAtMs") or params.get("startedAtMs")
    return unix_time(milliseconds, 1000) or parse_time(body.get("timestamp") or body.get("written_at"))
