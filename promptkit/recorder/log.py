"""What every part of a recorder shares: the file, the state it amounts to, and one lock."""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any
from weakref import WeakSet

import msgspec

from promptkit.apis.content import parsed_object
from promptkit.journal.file import JournalFile
from promptkit.journal.pieces import PieceStore
from promptkit.journal.records import Captured, Event, Header, Part, WireReply, WireSent
from promptkit.journal.state import JournalState, SavedJournal
from promptkit.journal.wires import index_wires
from promptkit.recorder.names import Start, ThreadNames
from promptkit.records.errors import Problem, Problems, StrPath, UnsupportedError
from promptkit.records.rebuilt import ITEMS_KEY, Api
from promptkit.records.values import Json, compact, loads, text_hash
from promptkit.secrets.masking import Masker

_SHARED_BYTES = 512
"""Parts this large are stored once and then repeated by hash."""

BUSY_THREADS = 16
"""For this many threads the last request is remembered, so that only what the next one adds is worked on."""

_logger = logging.getLogger("promptkit")


class OpenJournal:
    """An open journal. Hold `lock` across any look at `state` and the writes that depend on it."""

    def __init__(self, path: StrPath, header: Header, *, resume: bool = False) -> None:
        self.path = os.fspath(path)
        self.lock = threading.RLock()
        self.problems = Problems(_announce)
        self.state, self.pieces, self.last_wire = JournalState(), PieceStore(), 0
        self.server_steers: set[tuple[str, int]] = set()
        """The steers, by thread and number, that went to a server and so are not the runtime's to commit."""
        self.under_way: dict[str, Any] = {}
        """The attempt behind each response that goes on in the background, by the response's id."""
        self.masker = Masker()
        self._clean_items: dict[str | None, list[Json]] = {}
        self.file = JournalFile(path, self.problems)
        earlier: dict[str, Start] = {}
        if self.file.lines:
            self.state = SavedJournal(path, self.problems).state
            wires = index_wires(path, self.problems, self.pieces)
            self.last_wire = max(wires, default=0)
            sent = (wire.record for wire in wires.values())
            earlier = {wire.thread: wire.start for wire in sent if wire.thread and wire.start}
            earlier |= {id: thread.start for id, thread in self.state.threads.items()}
        else:
            self.write(header)
        self.names = ThreadNames(earlier, resume=resume)
        _OPEN.add(self)

    def write(self, record: Header | Event | Captured) -> None:
        """Raises UnsupportedError for an event that breaks the rules. A failed write is reported."""
        with self.lock:
            record.time = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
            line = compact(msgspec.to_builtins(record))
            if isinstance(record, Event):
                try:
                    # Read back from the line, the state shares no object with the caller.
                    self.state.apply(msgspec.convert(loads(line), type(record)), self.file.lines + 1)
                except ValueError as error:
                    raise UnsupportedError(f"cannot record this {_name(record)}: {error}") from None
            # The state keeps its credentials, since it gives the runtime its context.
            if isinstance(record, WireReply):  # its headers have passed the allow-list, and are to be kept
                fields = loads(line)
                headers = {"headers": fields.pop("headers")} if "headers" in fields else {}
                line = compact(self.masker.traffic(fields) | headers)
            elif not isinstance(record, WireSent):
                line = self.masker.traffic_text(line.decode()).encode()
            try:
                self.file.append(line)
            except OSError as error:
                self.report(f"cannot be written: {error.strerror or error}; records are waiting in memory")

    def shared(self, part: Part) -> Part:
        """The part as it is to be written: whole the first time, and after that by hash if it is large."""
        encoded = compact(msgspec.to_builtins(part))
        if len(encoded) < _SHARED_BYTES:
            return part
        digest = text_hash(self.masker.traffic_text(encoded.decode()))[:32]
        known = self.state.parts.get(digest)
        if known and known.value == part.value:
            return Part(hash=digest)
        return Part(value=part.value, origins=part.origins, hash=digest)

    def masked_body(self, api: Api, text: str, thread: str | None) -> str:
        """A body without its credentials. Items that the thread's last body held were searched then."""
        body, key = parsed_object(text), ITEMS_KEY[api]
        items, clean = body.get(key), self._clean_items.pop(thread, [])
        if not isinstance(items, list):
            return self.masker.traffic_text(text)
        unseen = body | {key: items[len(clean) :]} if items[: len(clean)] == clean else body
        if self.masker.traffic(unseen) is not unseen:
            return self.masker.traffic_text(text)
        self._clean_items[thread] = items
        if len(self._clean_items) > BUSY_THREADS:
            del self._clean_items[next(iter(self._clean_items))]
        return text

    def close(self) -> None:
        """Release the journal. What its disk refuses goes to a temporary file, if there is room for one."""
        with self.lock:
            if self.file.is_closed:
                return
            try:
                self.file.close()
            except OSError as error:
                self.report(f"{self._rescue()}: {error.strerror or error}")

    def _rescue(self) -> str:
        count = self.file.unwritten
        if not count:
            return "may not have reached the disk"
        with suppress(OSError):
            return f"lacks its last {count} records until you append {self.file.save_unwritten()} to it"
        return f"lost its last {count} records"

    def report(self, cause: str) -> None:
        self.problems.add(cause, self.path)

    @contextmanager
    def guarding(self, what: str) -> Iterator[None]:
        """Hold the lock, and turn any failure into a report, so that the caller's request goes on."""
        try:
            with self.lock:
                yield
        except Exception as error:
            self.report(f"could not record {what}: {self.masker.text(str(error)) or type(error).__name__}")


_OPEN = WeakSet[OpenJournal]()


def _let_go_in_child() -> None:
    """A forked child shares its parent's file lock, and may copy a thread's lock that nobody will release."""
    for log in _OPEN:
        log.lock = threading.RLock()
        log.file.disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_let_go_in_child)


def _name(event: Event) -> object:
    return event.__struct_config__.tag


def _announce(problem: Problem) -> None:
    _logger.warning("promptkit: %s", problem)
