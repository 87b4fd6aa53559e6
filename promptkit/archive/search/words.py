"""How text is compared, and how it is cut into the words of the index."""

import unicodedata
from bisect import bisect_right

LONGEST_LOOKUP = 250
"""The index is asked for no more than so many characters of a text."""

_PIECE, _OVERLAP = 8000, 5 * LONGEST_LOOKUP
_BEFORE, _AFTER = 60, 100
# SQLite's `ascii` tokenizer agrees: letters, digits and everything beyond ASCII make up words.
_BLANK_SEPARATORS = bytes(byte if byte > 127 or chr(byte).isalnum() else 32 for byte in range(256))


def fold(text: str) -> str:
    """The form in which case, and how an accent is encoded, make no difference."""
    return text.lower() if text.isascii() else unicodedata.normalize("NFC", text.casefold())


def spaced_words(folded: str) -> bytes:
    """The text with a space in place of everything that is no part of a word."""
    return folded.encode("utf-8", "replace").translate(_BLANK_SEPARATORS)


def indexed_words(text: str) -> bytes:
    """The words by which a text is found. FTS5 would cut a very long one, so that goes in pieces."""
    words = spaced_words(fold(text))
    if all(b" " in words[start : start + _PIECE] for start in range(0, len(words) - _PIECE, _PIECE)):
        return words
    starts = range(0, len(words), _PIECE)
    pieces = (words[start : start + _PIECE + _OVERLAP].decode("utf-8", "ignore") for start in starts)
    return " ".join(pieces).encode()


def locate(wanted: str, text: str) -> tuple[int, int] | None:
    """Where in a text a folded string first occurs."""
    start = fold(text).find(wanted)
    if start < 0:
        return None
    end = start + len(wanted)
    if text.isascii() or fold(text[start:end]) == wanted:
        return start, end
    return _unfolded(text, start), _unfolded(text, end - 1) + 1


def _unfolded(text: str, offset: int) -> int:
    """The place in a text of an offset in its folded form. Folding changes lengths: ß becomes ss."""
    base = 0
    while base + _PIECE < len(text) and (size := len(fold(text[base : base + _PIECE]))) <= offset:
        base, offset = base + _PIECE, offset - size
    piece = text[base : base + _PIECE]
    return base + bisect_right(range(len(piece) + 1), offset, key=lambda end: len(fold(piece[:end]))) - 1


def excerpt(text: str, start: int, end: int) -> str:
    """A match with some text on either side, on one line."""
    left, right = max(0, start - _BEFORE), end + _AFTER
    return "…" * (left > 0) + " ".join(text[left:right].split()) + "…" * (right < len(text))
