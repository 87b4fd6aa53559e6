"""Make recorded text safe to put on a terminal."""

import re

# Control codes other than tab and line feed, bidirectional overrides, and lone surrogates.
_UNSAFE = re.compile("\r\n|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text with every control code made visible, so that none can act."""
    return _UNSAFE.sub(_visible, text)


def one_line(text: str, width: int) -> str:
    """The start of a text on one printable line of at most `width` characters."""
    line = printable(" ".join(text.lstrip()[: width * 8].split()))
    return line if len(line) <= width else line[: width - 1] + "…"


def _visible(found: re.Match[str]) -> str:
    if found[0] == "\r\n":
        return "\n"
    code = ord(found[0])
    if code < 0x20:
        return chr(0x2400 + code)  # the Control Pictures block
    return "\ufffd" if 0xD800 <= code <= 0xDFFF else f"\\u{code:04x}"
