"""Write rows of the agent-history tables as one Parquet file a table, in bounded memory."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow
import pyarrow.parquet

from promptkit.exports.parquet.columns import COLUMNS
from promptkit.exports.parquet.thread_rows import Row
from promptkit.files.writing import writing
from promptkit.records.values import JsonObject

_TYPES = {
    "string": pyarrow.string(),
    "long": pyarrow.int64(),
    "int": pyarrow.int32(),
    "double": pyarrow.float64(),
    "dollars": pyarrow.decimal128(28, 12),
    "bool": pyarrow.bool_(),
    "time": pyarrow.timestamp("us"),  # Arrow moves a time with a zone to UTC
}
_GROUP_ROWS, _GROUP_CHARACTERS = 20_000, 16 << 20


def table_files(folder: Path) -> dict[str, Path]:
    return {name: folder / f"{name}.parquet" for name in COLUMNS}


def is_export(table: Path) -> bool:
    """Whether promptkit wrote this table. Other programs write the same schema, and say so as it does."""
    try:
        writers = pyarrow.parquet.read_table(
            table.with_name("provenance.parquet"), columns=["ingester_version"]
        )
        is_ours = all(str(name).startswith("promptkit ") for name in writers[0].to_pylist())
        columns = pyarrow.parquet.read_schema(table).names
    except (OSError, pyarrow.ArrowException):
        return False
    return is_ours and len(writers) > 0 and columns == list(COLUMNS[table.stem])


def write_tables(rows: Iterable[Row], folder: Path) -> list[Path]:
    """Every table is written, also an empty one, since the schema's view names them."""
    paths = table_files(folder)
    with ExitStack() as stack:
        tables = {}
        for name, path in paths.items():
            tables[name] = _Table(name, stack.enter_context(writing(path)))
            stack.callback(tables[name].writer.close)
        for name, row in rows:
            tables[name].add(row)
        for table in tables.values():  # all are on the disk before the first takes its place
            table.finish()
    return list(paths.values())


class _Table:
    def __init__(self, name: str, stream: BinaryIO) -> None:
        self._schema = pyarrow.schema([(column, _TYPES[kind]) for column, kind in COLUMNS[name].items()])
        self.writer = pyarrow.parquet.ParquetWriter(stream, self._schema, compression="zstd")
        self._stream = stream
        self._rows: list[JsonObject] = []
        self._characters = 0

    def add(self, row: JsonObject) -> None:
        self._rows.append(row)
        self._characters += sum(len(value) for value in row.values() if isinstance(value, str))
        if len(self._rows) >= _GROUP_ROWS or self._characters >= _GROUP_CHARACTERS:
            self.flush()

    def finish(self) -> None:
        self.flush()
        self.writer.close()
        self._stream.flush()
        os.fsync(self._stream.fileno())

    def flush(self) -> None:
        if self._rows:
            columns = [
                _array([row.get(field.name) for row in self._rows], field.type) for field in self._schema
            ]
            self.writer.write_table(pyarrow.Table.from_arrays(columns, schema=self._schema))
            self._rows, self._characters = [], 0


def _array(values: list[Any], kind: Any) -> Any:
    try:
        return pyarrow.array(values, kind)
    except (UnicodeError, OverflowError, pyarrow.ArrowException):
        return pyarrow.array([_storable(value, kind) for value in values], kind)


def _storable(value: Any, kind: Any) -> Any:
    """A lone surrogate in an id is spelt out, and a number or time that the column cannot hold is null."""
    if isinstance(value, str):
        return value.encode("utf-8", "backslashreplace").decode()
    try:
        pyarrow.scalar(value, kind)
    except (OverflowError, pyarrow.ArrowException):
        return None
    return value
