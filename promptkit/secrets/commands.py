"""Read a command line far enough to tell where it may hold a credential."""

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

from promptkit.secrets.names import is_sensitive_table, may_be_sensitive
from promptkit.secrets.patterns import looks_generated

_LONGEST_COMMAND = 1 << 16
_HEADER_FLAG = re.compile(r"-H|--(?:[\w-]+-)?headers?")
_LOGIN_FLAGS = ("-u", "-U", "--user", "--proxy-user")
# A short flag may follow others that take no value, and its value may be joined to it: `-sSume:pass`.
SHORT_FLAG = re.compile(r"(-(?:[fgiIkLNsSv]*[HuUb]|[dit]*e))(.*)", re.S)
_FLAG = re.compile(r"\s-")
_FLAG_WITH_QUOTE = re.compile(r"""\s-[\w-]+[\s=]*["']""")
_APOSTROPHE = re.compile(r"(?<=\w)'(?=(?:[stdm]|re|ll|ve)\b)")
_PAIR = re.compile(r"[\w.-]+(?:=|:(?!//))")
_NAME = re.compile(r"[A-Za-z][\w-]*")


def is_header_flag(flag: str) -> bool:
    return bool(_HEADER_FLAG.fullmatch(flag))


def is_table_flag(flag: str) -> bool:
    """Whether it gives headers, variables or a query, any value of which may be a credential."""
    return flag == "-e" or is_header_flag(flag) or (flag.startswith("--") and is_sensitive_table(flag))


def with_flags(arguments: Sequence[str]) -> Iterator[tuple[str, str, str]]:
    """Each word with the flag that it belongs to, and with its name if it is the value in `-H NAME VALUE`.

    A flag that gives a table may take several pairs, as in `-e A=1 B=2`.
    """
    flag, previous = "", ""
    runs_image = any(one == "run" and other.startswith("-") for one, other in pairwise(arguments))
    for word in arguments:
        if word.startswith("-"):
            yield "", "", word
            short = SHORT_FLAG.fullmatch(word)
            flag = "" if "=" in word else f"-{word[-1]}" if short and not short[2] else word
        elif previous.startswith("-"):
            yield flag, "", word
        elif is_table_flag(flag) and _is_name(previous) and not (runs_image and _is_image(word)):
            yield flag, previous, word
            flag = ""
        else:
            flag = flag if is_table_flag(flag) and _continues(flag, previous, word) else ""
            yield flag, "", word
        previous = word


def _is_name(word: str) -> bool:
    """A plain word is more often something else, as in `sudo -H codex exec`."""
    return bool(_NAME.fullmatch(word)) and (not word.islower() or "-" in word or may_be_sensitive(word))


def _is_image(word: str) -> bool:
    """In `docker run -e NAME image`, the variable has no value."""
    return word.islower() and not looks_generated(word)


def _continues(flag: str, previous: str, word: str) -> bool:
    pair = _PAIR.match(word)
    return bool(pair and _PAIR.match(previous) and (is_header_flag(flag) or pair[0].endswith("=")))


def shell_words(text: str) -> list[str] | None:
    """The words of text that may be a command with flags. None if a flag's value cannot be told apart."""
    if len(text) >= _LONGEST_COMMAND or not _FLAG.search(text):
        return []
    text = text.replace("\\\n", "")
    for attempt in (text, _APOSTROPHE.sub(r"\\'", text)):  # a comment may hold one
        with suppress(ValueError):
            return shlex.split(attempt)
    return None if _FLAG_WITH_QUOTE.search(text) else text.split()


def curl_credentials(flag: str, value: str) -> list[str] | None:
    """The user and password of `-u`, or the cookies of `-b`. None for any other argument."""
    if flag in _LOGIN_FLAGS and re.match(r"[^:]*:(?!//|\\)", value):
        return value.split(":", 1)
    return re.findall(r"=([^;]+)", value) if flag == "-b" and "=" in value else None
