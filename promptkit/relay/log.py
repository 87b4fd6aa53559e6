"""The relay's observer. It writes on a thread of its own, and drops bytes sooner than delay them."""

import contextlib
import os
import queue
import re
import threading
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from promptkit.files.writing import open_private, writing
from promptkit.protocols.messages import RELAY_VERSION
from promptkit.records.errors import InputError, Problems
from promptkit.records.values import Json, JsonObject, compact, loads
from promptkit.relay.masks import ProtocolMasker
from promptkit.secrets.masking import Masker
from promptkit.version import VERSION

MAX_LINE_BYTES = 64 << 20
MAX_BACKLOG_BYTES = 256 << 20
_CLOSING_SECONDS = 60
_NAMING = re.compile(r"(?:^|_)(?:id|model)$|Id$")
"""Fields that name a thread or a model, which a gateway's headers may repeat."""


@dataclass(slots=True)
class _Chunk:
    sender: str
    time: datetime
    data: bytes
    dropped_before: int


@dataclass(slots=True)
class _UnfinishedLine:
    """The unfinished line of one direction."""

    data: bytearray = field(default_factory=bytearray)
    size: int = 0
    has_gap: bool = False


class RelayLog:
    def __init__(self, path: Path, masks: ProtocolMasker, problems: Problems) -> None:
        self._path, self._masks, self._problems = path, masks, problems
        self._file = open(path, "xb", opener=open_private)  # noqa: SIM115
        self._queue: queue.SimpleQueue[_Chunk | int] = queue.SimpleQueue()
        self._lines = {"client": _UnfinishedLine(), "agent": _UnfinishedLine()}
        # Each count has one writer, so observing needs no lock.
        self._queued = dict.fromkeys(self._lines, 0)
        self._dropped = dict.fromkeys(self._lines, 0)
        self._written = 0
        self._failed = False
        header = {
            "promptkit_relay": RELAY_VERSION,
            "promptkit": VERSION,
            "time": _now().isoformat(),
            "command": masks.masked_command,
            "cwd": os.getcwd(),
        }
        self._write(header)
        self._writer = threading.Thread(target=self._write_until_closed, daemon=True)
        self._writer.start()

    def observe(self, sender: str, data: bytes) -> None:
        """Never blocks and never raises. One thread calls it for each sender."""
        if self._failed:
            return
        if sum(self._queued.values()) - self._written + len(data) > MAX_BACKLOG_BYTES:
            self._dropped[sender] += len(data)
            return
        self._queued[sender] += len(data)
        self._queue.put(_Chunk(sender, _now(), data, self._dropped[sender]))
        self._dropped[sender] = 0

    def close(self, status: int) -> None:
        for sender, dropped in self._dropped.items():
            self._queue.put(_Chunk(sender, _now(), b"", dropped))
        self._queue.put(status)
        self._writer.join(_CLOSING_SECONDS)
        if self._writer.is_alive():
            self._problems.add(f"still unwritten after {_CLOSING_SECONDS} s; its end is left out", self._path)

    def _write_until_closed(self) -> None:
        try:
            while isinstance(chunk := self._queue.get(), _Chunk):
                self._take(chunk)
                self._written += len(chunk.data)
            for sender in self._lines:
                self._end_line(sender, _now())
            self._write({"time": _now().isoformat(), "exit": chunk})
        except Exception as error:  # whatever goes wrong here, the agent's run goes on
            self._failed = True
            self._problems.add(f"recording stopped ({error}); the rest of the run is left out", self._path)
        finally:
            with contextlib.suppress(OSError):
                self._file.close()

    def _take(self, chunk: _Chunk) -> None:
        if chunk.dropped_before:
            self._lines[chunk.sender].has_gap = True
            self._lines[chunk.sender].size += chunk.dropped_before
        *ended, rest = chunk.data.split(b"\n")
        for piece in ended:
            self._extend(chunk.sender, piece)
            self._end_line(chunk.sender, chunk.time)
        self._extend(chunk.sender, rest)

    def _extend(self, sender: str, piece: bytes) -> None:
        line = self._lines[sender]
        line.size += len(piece)
        if line.size <= MAX_LINE_BYTES:
            line.data += piece

    def _end_line(self, sender: str, time: datetime) -> None:
        line, self._lines[sender] = self._lines[sender], _UnfinishedLine()
        if not line.size:
            return
        record = {"time": time.isoformat(), "from": sender}
        if line.has_gap:
            why = "they came faster than they could be saved"
        elif line.size > MAX_LINE_BYTES:
            why = f"the line is over the limit of {MAX_LINE_BYTES >> 20} MiB"
        else:
            try:
                self._write(record | self._content(sender, bytes(line.data)))
                return
            except RecursionError:
                why = "the line is nested too deeply to be searched for credentials"
        omitted = f"{line.size} bytes from the {sender}: {why}"
        self._problems.add(f"the relay left out {omitted}", self._path)
        self._write(record | {"omitted": omitted})

    def _content(self, sender: str, data: bytes) -> JsonObject:
        with contextlib.suppress(ValueError):
            if isinstance(message := loads(data), dict):
                return {"message": self._masks.message(sender, message)}
        return {"text": self._masks.line(data.decode("utf-8", "replace"))}

    def _write(self, record: JsonObject) -> None:
        self._file.write(compact(record) + b"\n")
        self._file.flush()


def mask_again(path: Path, masker: Masker, problems: Problems) -> None:
    """Take out of a finished log what a proxy saw in requests, since the program may have printed it."""

    def masked(value: Json) -> Json:
        if isinstance(value, dict):
            return {key: inner if _NAMING.search(key) else masked(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [masked(inner) for inner in value]
        return masker.without_known(value) if isinstance(value, str) else value

    def masked_line(line: bytes) -> bytes:
        text = line.decode("utf-8", "replace")
        with contextlib.suppress(ValueError):  # a full disk may have cut the last line
            if masker.without_known(text) != text:
                return compact(masked(loads(line))) + b"\n"
        return line

    try:
        with open(path, "rb") as lines:
            if any(masked_line(line) != line for line in lines):
                lines.seek(0)
                with writing(path) as stream:
                    stream.writelines(map(masked_line, lines))
    except (OSError, InputError, RecursionError) as error:
        problems.add(f"may still hold a credential that the program printed: {error}", path)


def _now() -> datetime:
    return datetime.now(UTC)
