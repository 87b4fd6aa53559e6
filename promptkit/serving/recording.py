"""Write a server's traffic into a journal, on a thread of its own so that no reply waits for the disk."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from promptkit.apis.content import parsed_object
from promptkit.apis.model_api import Address
from promptkit.apis.responses import input_items, is_text_delta
from promptkit.files.compression import body_text
from promptkit.journal.records import Header
from promptkit.journal.wires import index_wires
from promptkit.recorder.attempts import Attempt, Received, begin_attempt
from promptkit.recorder.lanes import Lanes
from promptkit.recorder.log import OpenJournal
from promptkit.records.errors import InputError, Problems, StrPath

_HEAD_START_SECONDS = 0.05
_JOURNAL_NAME = "journal-%Y%m%dT%H%M%S%f.jsonl"


def new_journal_in(folder: Path) -> Path:
    """Runs may share a folder, and each has a journal of its own."""
    return folder / datetime.now(UTC).strftime(_JOURNAL_NAME)


def journal_starts(folder: Path) -> list[datetime]:
    """When each journal that `new_journal_in` named was begun."""
    starts = []
    for path in folder.glob("journal-*.jsonl"):
        with suppress(ValueError):
            starts.append(datetime.strptime(path.name, _JOURNAL_NAME).replace(tzinfo=UTC))
    return starts


class Recording:
    """Work is done in the order it is handed in. A failure is a problem, and never reaches a request."""

    def __init__(self, path: StrPath, problems: Problems) -> None:
        self.log = OpenJournal(path, Header(promptkit_journal=1))
        for problem in self.log.problems:
            problems.add(problem.cause, problem.path, problem.line)
        self.log.problems = problems
        self.requests = 0
        self._worker = ThreadPoolExecutor(1, "promptkit recording")

    def later(self, what: str, work: Callable[[], object]) -> None:
        def guarded() -> None:
            with self.log.guarding(what):
                work()

        self._worker.submit(guarded)

    def poll(self, response_id: str, received: Received) -> None:
        """Take what a request has learnt of a response that may have gone on in the background."""

        def end() -> None:
            if attempt := self.log.under_way.get(response_id):
                attempt.end_http(received)

        self.later("a response", end)

    def close(self) -> None:
        self._worker.shutdown()
        self.log.close()
        if self.log.file.unwritten:
            try:
                self.requests = len(index_wires(self.log.path, Problems()))
            except InputError:  # not even its header was written
                self.requests = 0


class RecordedCall:
    """One HTTP request to a model, and its response."""

    _attempt: Attempt

    def __init__(
        self, recording: Recording, address: Address, url: str, headers: Mapping[str, str], body: bytes
    ) -> None:
        self._recording = recording
        self.under_way = threading.Event()
        """Set it once the response has begun. Until then, recording would take the processor from it."""
        recording.requests += 1

        def begin() -> None:
            self.under_way.wait(_HEAD_START_SECONDS)
            text = ""  # a request that cannot be expanded is still accounted for
            with suppress(ValueError):
                text = body_text(body, headers.get("content-encoding", ""))
            self._attempt = begin_attempt(
                recording.log, address.api, text, None, url=url, headers=headers, purpose=address.purpose
            )

        recording.later("a request", begin)

    def end(self, received: Received, trouble: str | None = None) -> None:
        self.under_way.set()
        self._recording.later("a response", lambda: self._attempt.end_http(received, trouble))


class RecordedFrames:
    """The frames of one Responses WebSocket."""

    def __init__(self, recording: Recording, url: str, headers: Mapping[str, str]) -> None:
        self._recording, self._url, self._headers = recording, url, headers
        self._lanes = Lanes(recording.log)

    def sent(self, text: str) -> None:
        def write() -> None:
            event = parsed_object(text)
            self._recording.requests += (
                event.get("type") == "response.create" and event.get("generate") is not False
            )
            items = input_items(event.get("input"))
            self._lanes.send(text, event, items, None, url=self._url, headers=self._headers)

        self._recording.later("a WebSocket frame", write)

    def received(self, text: str) -> None:
        if not is_text_delta(text):
            self._recording.later("a WebSocket event", lambda: self._lanes.receive(parsed_object(text)))

    def close(self, trouble: str) -> None:
        """`trouble` says who hung up, which matters only if a response was unfinished."""

        def close() -> None:
            for response in self._lanes.unfinished():
                self._recording.log.report(f"request {response.note.attempt.wire}: {trouble}")
            self._lanes.close()

        self._recording.later("the end of a WebSocket", close)
