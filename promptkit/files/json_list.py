"""Read one long list inside a JSON document item by item, holding little more than one item in memory."""

import codecs
import json
import re
from collections.abc import Iterator, Sequence
from typing import BinaryIO

from promptkit.records.values import Json, json_fault

_CHUNK_BYTES = 4 << 20
_NOT_BLANK = re.compile(r"[^ \t\r\n]")


class BrokenJsonError(ValueError):
    def __init__(self, cause: str, line: int) -> None:
        super().__init__(cause, line)
        self.cause, self.line = cause, line


def items_at(stream: BinaryIO, keys: Sequence[str]) -> Iterator[Json]:
    """The items of the list under these keys. What follows the list is not read.

    Raises LookupError if there is no such list, and BrokenJsonError at the first damage.
    """
    window = _Window(stream)
    for key in keys:
        if not window.takes("{"):
            raise LookupError(key)
        _pass_members_before(key, window)
    if not window.takes("["):
        raise LookupError(keys[-1])
    while not window.takes("]"):
        yield window.value()
        window.takes(",")


def _pass_members_before(key: str, window: "_Window") -> None:
    while not window.takes("}"):
        name = window.value()
        if window.takes(":") and name == key:
            return
        window.value()
        window.takes(",")
    raise LookupError(key)


class _Window:
    """The part of a stream's text that is being parsed."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._parser = json.JSONDecoder()
        self._text, self._position, self._first_line = "", 0, 1

    def takes(self, mark: str) -> bool:
        """Pass over this character if it is the next."""
        self._pass_blanks()
        found = self._text.startswith(mark, self._position)
        self._position += found
        return found

    def value(self) -> Json:
        self._pass_blanks()
        while True:
            try:
                value, end = self._parser.raw_decode(self._text, self._position)
            except (ValueError, RecursionError) as error:
                # Damage looks like a value that goes on, until there is no more to read.
                if not isinstance(error, json.JSONDecodeError) or not self._move_on():
                    raise self._broken(error) from None
            else:
                # A number may go on too: the window can end after its `e-`.
                if end + 2 < len(self._text) or not self._move_on():
                    self._position = end
                    return value

    def _pass_blanks(self) -> None:
        while not (found := _NOT_BLANK.search(self._text, self._position)):
            self._position = len(self._text)
            if not self._move_on():
                return
        self._position = found.start()

    def _move_on(self) -> bool:
        """Drop what is parsed and at least double the rest. False at the end of the stream."""
        data = self._stream.read(max(_CHUNK_BYTES, len(self._text) - self._position))
        if data:
            self._first_line = self._line_at(self._position)
            self._text, self._position = self._text[self._position :] + self._decoder.decode(data), 0
        return bool(data)

    def _line_at(self, position: int) -> int:
        return self._first_line + self._text.count("\n", 0, position)

    def _broken(self, error: Exception) -> BrokenJsonError:
        if isinstance(error, json.JSONDecodeError):
            return BrokenJsonError(json_fault(error), self._line_at(error.pos))
        cause = "nested too deeply" if isinstance(error, RecursionError) else "a number is too long"
        return BrokenJsonError(cause, self._line_at(self._position))
