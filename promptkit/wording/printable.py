"""Make recorded text safe to put on a terminal."""

import re

# Control codes other than tab and line feed, bidirectional overrides, and lone surrogates.
_UNSAFE = re.compile("\r\n|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_BREAKS = re.compile("[\n\u2028\u2029]")
# In UTF-8, those that JSON leaves raw. Each starts with a literal, which is found many times faster.
_RAW_IN_JSON = [
    re.compile(form) for form in (rb"\x7f", rb"\xc2[\x80-\x9f]", rb"\xe2(?:\x80[\xa8-\xae]|\x81[\xa6-\xa9])")
]


def printable(text: str) -> str:
    """The text with every control code made visible, so that none can act."""
    return _UNSAFE.sub(_visible, text)


def printable_name(text: str) -> str:
    """As `printable`, with line breaks visible too, so that a name cannot forge a line."""
    return _BREAKS.sub(_visible, printable(text))


def inert_json(data: bytes) -> bytes:
    """JSON of the same value, in which whatever could act on a terminal is an escape."""
    for lead, pattern in zip(b"\x7f\xc2\xe2", _RAW_IN_JSON, strict=True):
        if lead in data:
            data = pattern.sub(lambda found: b"\\u%04x" % ord(found[0].decode()), data)
    return data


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
