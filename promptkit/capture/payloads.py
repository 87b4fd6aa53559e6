"""The payloads of a Codex trace folder: JSON files up to 0.16x, then records in zstd shards."""

import struct
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

from promptkit.files.streams import open_decoded, read_whole
from promptkit.records.errors import InputError, Problems
from promptkit.records.values import Json, JsonObject, as_object, as_objects, as_text, loads

RECORD_HEAD = struct.Struct("<HQ")  # the lengths of the id and of the body that follow


class Payloads(ExitStack):
    """Reads payloads by reference while it is open as a context manager."""

    def __init__(self, folder: Path, problems: Problems) -> None:
        super().__init__()
        self._folder, self._problems = folder, problems
        self._shards: dict[int, tuple[BinaryIO, dict[str, tuple[int, int]]]] = {}

    def text(self, reference: Json) -> str:
        """Raises InputError if the payload is not there."""
        text, parts = self._stored(as_object(reference)), as_objects(as_object(reference).get("parts"))
        if not parts:
            return text
        # Large values, such as images, are stored apart. The payload then lists the texts around them.
        around = None
        with suppress(ValueError, RecursionError):
            around = loads(text)
        if not isinstance(around, list) or len(around) != len(parts) + 1:
            raise InputError("it does not fit its parts")
        values = [*map(self._stored, parts), ""]
        return "".join(as_text(before) + value for before, value in zip(around, values, strict=True))

    def _stored(self, reference: JsonObject) -> str:
        shard, id = reference.get("shard"), as_text(reference.get("raw_payload_id"))
        if not isinstance(shard, int):
            return self._file(as_text(reference.get("path"))).decode("utf-8", "replace")
        path = self._folder / "payloads" / f"{shard:06}.zst"
        if shard not in self._shards:
            opened = self.enter_context(open_decoded(path, self._problems))
            self._shards[shard] = opened, index_shard(opened)
        stream, index = self._shards[shard]
        if id not in index:
            raise InputError(f"holds no payload {id!r}", path)
        offset, length = index[id]
        stream.seek(offset)
        return stream.read(length).decode("utf-8", "replace")

    def _file(self, name: str) -> bytes:
        path = self._folder / name.replace("\\", "/")
        if not name.isprintable() or not path.resolve().is_relative_to(self._folder.resolve()):
            raise InputError(f"the payload path {name!r} leads out of the trace folder")
        return read_whole(path, self._problems)


def index_shard(stream: BinaryIO) -> dict[str, tuple[int, int]]:
    """The offset and length of each whole record's body, by id."""
    index, offset, size = {}, 0, stream.seek(0, 2)
    while offset + RECORD_HEAD.size <= size:
        stream.seek(offset)
        id_length, length = RECORD_HEAD.unpack(stream.read(RECORD_HEAD.size))
        start = offset + RECORD_HEAD.size + id_length
        offset = start + length
        if offset <= size:
            index[stream.read(id_length).decode("utf-8", "replace")] = (start, length)
    return index
