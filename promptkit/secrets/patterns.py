"""Find credentials in text, which may be JSON escaped to any depth.

A finding never holds a quote or half an escape, so replacing it leaves JSON valid.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from promptkit.secrets.names import DOUBTFUL_ENDINGS, SENSITIVE_ENDINGS, may_be_sensitive
from promptkit.secrets.placeholders import IMAGE


class FoundSecret(NamedTuple):
    start: int
    end: int
    kind: str
    distinctive: bool = True
    """Whether the same characters are the secret wherever they stand, which is not so of `postgres`."""


# Each begins with a literal, which `re` finds many times faster than any of several alternatives.
_TOKENS = {
    "anthropic-key": [r"sk-ant-[\w-]{20,}"],
    "openai-key": [r"sk-(?!ant-)(?=[\w-]{0,40}[\dA-Z])[\w-]{20,}", r"ek_(?=[A-Za-z]{0,40}\d)[A-Za-z\d]{16,}"],
    "github-token": [r"gh[pousr]_[A-Za-z\d]{30,}", r"github_pat_\w{30,}"],
    "gitlab-token": [r"glpat-[\w-]{20,}"],
    "aws-key-id": [r"AKIA[A-Z\d]{16}(?![A-Za-z\d])", r"ASIA[A-Z\d]{16}(?![A-Za-z\d])"],
    "google-key": [r"AIza[\w-]{35,}", r"ya29\.[\w-]{30,}", r"GOCSPX-[\w-]{20,}"],
    "slack-token": [r"xox[a-z]-[A-Za-z\d-]{10,}", r"xapp-\d-[A-Za-z\d-]{10,}"],
    "slack-webhook": [r"hooks\.slack\.com/services/[\w/]{20,}"],
    "stripe-key": [r"sk_(?:live|test)_\w{16,}", r"rk_(?:live|test)_\w{16,}", r"whsec_\w{24,}"],
    "npm-token": [r"npm_[A-Za-z\d]{36,}"],
    "pypi-token": [r"pypi-Ag[\w-]{50,}"],
    "huggingface-token": [r"hf_[A-Za-z\d]{30,}"],
    "sendgrid-key": [r"SG\.[\w-]{20,}\.[\w-]{30,}"],
    "groq-key": [r"gsk_[A-Za-z\d]{40,}"],
    "xai-key": [r"xai-[A-Za-z\d]{40,}"],
    "digitalocean-token": [r"do[opr]_v1_[a-f\d]{64}"],
    "discord-webhook": [r"discord\.com/api/webhooks/\d+/[\w-]{20,}"],
    "jwt": [r"eyJ[\w-]{8,2048}+\.eyJ[\w-]{8,}+\.[\w-]{8,}"],
}
# A token inside a word or inside base64 is chance. It may follow an escape or a colour, and a short name
# may be joined to it, as in `log-sk-…`.
_WORD_START = re.compile(
    r"(?:[^\w-]|\\[nrt]|\\u[\da-fA-F]{4}|%[\dA-F]{2}|\[[\d;]*[mK])(?:[\w-]{0,32}[-_])?\Z", re.ASCII
)
_LOOK_BACK = 64
_TOKEN_PATTERNS = [(kind, re.compile(form, re.ASCII)) for kind, forms in _TOKENS.items() for form in forms]

_ESCAPE = (
    r"\\++(?:/|u(?!00[01]|002[027])[\da-f]{4})"  # of a slash, or of a visible character other than a quote
)
_QUOTE = r"""\\*+["']"""
_SPACE = r"(?:\s|\\++[nrt])*+"
_BARE = rf"""(?:[^\s\\"'`,;&<>(){{}}\[\]]|{_ESCAPE}){{1,4096}}+"""

_KEY_BLOCK = re.compile(r'-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----((?:[^"-]|-(?!----))*+)(-----END )?')
_MAX_KEY_LENGTH = 20_000
_KEY_LINE = re.compile(r"\\+(?:u[\da-f]{4}|[nrt])|((?:[A-Za-z\d+/]|\\++/){8,}=*)")
_URL_PASSWORD = re.compile(rf"""://[^\s\\"'/:@]{{0,100}}:((?:[^\s\\"'/@]|{_ESCAPE}){{1,200}})@""")
_URL_TOKEN = re.compile(r"://([\w-]{20,200})@", re.ASCII)

# The patterns below run on text in lower case.
# What follows each of these is a secret if it is distinctive.
_LEAD_INS = [
    ("secret", "bearer "),
    ("password", rf"--(?:[a-z]+-)?password[ ]+(?:{_QUOTE})?"),
    ("secret", rf"--(?:[a-z]+-)?(?:token|secret|api-key)[ ]+(?:{_QUOTE})?"),
    ("password", rf"curl (?:.{{0,300}}? )??(?:-u|--user) ?(?:{_QUOTE})?[\w.@+-]{{1,100}}:"),
    ("password", rf"mysql.{{0,200}}? -p(?:{_QUOTE})?"),
    ("password", "<password>"),
    ("password", rf"_pass=(?:{_QUOTE})?"),
    ("password", rf"pwd=(?<=[_;]pwd=)(?:{_QUOTE})?"),
    ("password", rf"sshpass -p ?(?:{_QUOTE})?"),
    ("password", rf"docker login .{{0,200}}?-p (?:{_QUOTE})?"),
    ("password", rf"login \S{{1,100}}?{_SPACE}password "),
    ("secret", r"sig(?<=[?&-]sig)(?:nature)?="),
    ("private-key", "-key-data: "),
]
_LED_PATTERNS = [(kind, re.compile(f"{lead_in}({_BARE})")) for kind, lead_in in _LEAD_INS]
_ASSIGNMENT = rf"""
    (?:[_-]?key(?:_base)?)? (?:{_QUOTE})? \]?
    (?P<sign> [ ]*(?::=|=>|[:=])(?:[ \t]|\\++t)*
           | ,{_SPACE}{_QUOTE}value{_QUOTE}:\s* )  # the second is a HAR's header
    (?:\[{_SPACE}(?={_QUOTE}))?
    (?: (?P<quote>{_QUOTE}) (?:(?:bearer|basic|token)[ ])?
        (?![\s,:}}\]]) (?P<quoted>(?:[^\n\\"']|{_ESCAPE}){{1,4096}}+) (?=(?P=quote))
      | (?:(?:bearer|basic|token)[ ])? (?P<bare>{_BARE}) (?![(\[]) )
"""
_NAMED_PATTERNS = [
    (kind, re.compile(name + _ASSIGNMENT, re.VERBOSE))
    for kind, names in SENSITIVE_ENDINGS.items()
    for name in names
]
_DOUBTFUL_PATTERNS = [re.compile(name + _ASSIGNMENT, re.VERBOSE) for name in DOUBTFUL_ENDINGS]
_NAME_START = re.compile(r"[?&]?[\w-]*\Z", re.ASCII)
UUID = re.compile(r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}")
_STANDS_FOR_A_SECRET = re.compile(
    r"""
    \$[a-z_]+$ | \$?[{(<%\[] .* [})>%\]]$  # a variable or a slot in a template
    | [*x.•…]+$ | .*\.\.\.$ | .*\[redacted:  # already hidden
    | (?:true|false|null|none|string|include|same-origin)$ | your[_ -]
    """,
    re.IGNORECASE | re.VERBOSE,
)
_GENERATED = re.compile(r"[\w+=~-]{16,}", re.ASCII)
_CODE = re.compile(
    r"""
    [A-Za-z_]\w*(?:\.[a-z_][a-z_\d]*)+  # settings.oauth2
    | [a-z]+\d{0,3}(?:_[a-z]+\d{0,3})+  # oauth2_token
    | [\d.e+-]+ | (?:~|\.{0,2})/[a-z_./-]+\d*  # a number or a path
    """,
    re.VERBOSE,
)

_BASE64_DIGIT = r"(?:[A-Za-z\d+/]|\\++/)"
_BASE64_REST = r"(?:[A-Za-z\d+/]++|\\++/)*+=*"
# Any data in an address, and a string that begins as a PNG, JPEG, GIF, WebP, WAV or PDF file does.
_IMAGES = [
    re.compile(f";base64,({_BASE64_DIGIT}{{12}}{_BASE64_REST})"),
    re.compile(rf'"((?:iVBORw0KGgo|\\*+/9j\\*+/|R0lGOD|UklGR|JVBERi0){_BASE64_DIGIT}{{32}}{_BASE64_REST})'),
]


def find_images(text: str) -> Iterator[FoundSecret]:
    """Pictures, documents and sounds in base64. They cannot be searched, and may show anything."""
    for pattern in _IMAGES:
        yield from (FoundSecret(*found.span(1), IMAGE) for found in pattern.finditer(text))


def find_secrets(text: str) -> Iterator[FoundSecret]:
    """Findings may overlap. Those that know their kind best come first."""
    for kind, pattern in _TOKEN_PATTERNS:
        for found in pattern.finditer(text):
            if _WORD_START.search(" " + text[max(found.start() - _LOOK_BACK, 0) : found.start()]):
                yield FoundSecret(*found.span(), kind)
    for block in _KEY_BLOCK.finditer(text):
        yield from _key_lines(text, block)
    for found in _URL_PASSWORD.finditer(text):
        if not _STANDS_FOR_A_SECRET.match(found[1]):
            yield FoundSecret(*found.span(1), "password", is_distinctive(found[1]))
    for found in _URL_TOKEN.finditer(text):
        if looks_generated(found[1]):
            yield FoundSecret(*found.span(1), "secret")
    lowered = text.replace("İ", "I").lower()  # the one letter whose lower case is longer
    yield from _by_name(text, lowered)


def _by_name(text: str, lowered: str) -> Iterator[FoundSecret]:
    for kind, pattern in _LED_PATTERNS:
        for found in pattern.finditer(lowered):
            value = text[found.start(1) : found.end(1)]
            if is_distinctive(value) and not _STANDS_FOR_A_SECRET.match(value):
                yield FoundSecret(*found.span(1), kind)
    for kind, pattern in _NAMED_PATTERNS:
        for found in pattern.finditer(lowered):
            yield from _assigned(text, found, kind)
    for pattern in _DOUBTFUL_PATTERNS:
        for found in pattern.finditer(lowered):
            start, end = found.span("quoted" if found["quoted"] else "bare")
            if looks_generated(text[start:end]) and _names_a_key(text, found, text[start:end]):
                yield FoundSecret(start, end, "secret")


def _names_a_key(text: str, found: re.Match[str], value: str) -> bool:
    """A UUID under such a name is more often the id of a thread, unless the name is a variable's."""
    opening = _NAME_START.search(text, max(found.start() - 60, 0), found.start())
    name = text[opening.start() if opening else found.start() : found.start("sign")].rstrip("\\\"']")
    if name.startswith(("?", "&")):
        name = f"query_{name[1:]}"
    return may_be_sensitive(name) and (name.isupper() or not UUID.fullmatch(value))


def _key_lines(text: str, block: re.Match[str]) -> Iterator[FoundSecret]:
    """Each line of a private key on its own, since tools number, cut and reflow them."""
    shortest = 8 if block[2] else 40  # with no end mark, other text follows
    for line in _KEY_LINE.finditer(text, block.start(1), min(block.end(1), block.start(1) + _MAX_KEY_LENGTH)):
        if line[1] and len(line[1]) >= shortest and not line[1][1:].islower():
            yield FoundSecret(*line.span(1), "private-key", distinctive=len(line[1]) >= 16)


def _assigned(text: str, found: re.Match[str], kind: str) -> Iterator[FoundSecret]:
    start, end = found.span("quoted" if found["quoted"] else "bare")
    value = text[start:end] if found["quoted"] else text[start:end].rstrip(".:")
    if _STANDS_FOR_A_SECRET.match(value):
        return
    if is_distinctive(value):
        yield FoundSecret(start, start + len(value), kind)
        return
    # An ordinary word is a secret only where it is plainly a value: quoted, or set as a variable is.
    is_variable = found["sign"] == "=" and text[found.start() : found.start("sign")].isupper()
    may_be_a_word = (
        kind == "password" or found[0].startswith("cookie") or (" " not in value and len(value) >= 16)
    )
    if len(value) >= 4 and (is_variable or (found["quoted"] and may_be_a_word)):
        yield FoundSecret(start, start + len(value), kind, distinctive=False)


def is_distinctive(value: str) -> bool:
    """Whether these characters, if they are a secret in one place, are that secret wherever they stand."""
    if len(value) < 8 or " " in value or _CODE.fullmatch(value):
        return False
    has_digit, has_letter = any(map(str.isdigit, value)), any(map(str.isalpha, value))
    return has_letter and (has_digit or (len(value) >= 32 and not value.islower() and not value.isupper()))


def looks_generated(value: str) -> bool:
    """Whether a value under a name that leaves it in doubt is long and random enough to be a key."""
    return _GENERATED.fullmatch(value) is not None and is_distinctive(value)
