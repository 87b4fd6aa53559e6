"""Turn a body into printable text with styles: Markdown, patches and code."""

import io
import re
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from rich.console import Console
from rich.style import Style
from rich.theme import Theme

from promptkit.viewers.model.drawing import look
from promptkit.viewers.model.drawing.blocks import Body
from promptkit.wording.printable import printable

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from pygments.lexer import Lexer
    from rich.syntax import SyntaxTheme

Pieces = Iterable[tuple[str, Style]]

# Beyond these sizes text is shown plain, since parsing it would hold up the keys.
_LARGEST_PARSED = 60_000
_LONG_LINE = re.compile(r"^.{2000}", re.MULTILINE)

_MARKDOWN_SIGN = re.compile(r"[`*|]|\]\(|__|^\s*(?:[-+#>~]|\d+[.)] )", re.MULTILINE)
_ARGUMENT_NAME = re.compile(r"^(\w+: )", re.MULTILINE)
_PATCH_LINES = (
    (("*** ", "+++ ", "--- ", "diff "), look.STRONG),
    (("@@",), look.CODE),
    (("+",), look.GOOD),
    (("-",), look.BAD),
)
_TOKEN_STYLES: dict[tuple[str, ...], Style] = {
    ("Comment",): look.ASIDE,
    ("Keyword",): Style(color="bright_blue"),
    ("Keyword", "Constant"): Style(color="bright_red"),
    ("Operator", "Word"): Style(color="bright_blue"),
    ("Literal", "String"): look.GOOD,
    ("Literal", "Number"): Style(color="bright_red"),
    ("Error",): look.GOOD,  # as a rule, a string that a fold has cut short
    ("Name", "Builtin"): look.CODE,
    ("Name", "Variable"): look.CODE,
    ("Name", "Function"): look.ACCENT,
    ("Name", "Class"): look.ACCENT,
    ("Name", "Tag"): look.ACCENT,
    ("Generic", "Inserted"): look.GOOD,
    ("Generic", "Deleted"): look.BAD,
}
_MARKDOWN_STYLES = {
    **{f"markdown.h{level}": look.KEY for level in range(1, 7)},
    "markdown.code": look.CODE,
    "markdown.block_quote": look.ASIDE,
    "markdown.hr": look.FAINT,
    "markdown.item.bullet": look.ACCENT,
    "markdown.item.number": look.ACCENT,
    "markdown.link_url": look.MUTED,
    "markdown.table.border": look.FAINT,
    "markdown.table.header": look.STRONG,
}


def highlighted(body: Body, width: int) -> Pieces:
    if body.pieces:
        return [(printable(text).expandtabs(4), style) for text, style in body.pieces]
    text = printable(body.text).expandtabs(4).strip("\n").rstrip()
    if body.syntax is None or len(text) > _LARGEST_PARSED:
        return [(text, look.PLAIN)]
    if body.syntax == "markdown":
        return _markdown(text, width) if _MARKDOWN_SIGN.search(text) else [(text, look.PLAIN)]
    if body.syntax == "arguments":
        pieces = enumerate(_ARGUMENT_NAME.split(text))
        return [(piece, look.MUTED if number % 2 else look.PLAIN) for number, piece in pieces]
    return _patch(text) if body.syntax == "patch" else _code(text, body.syntax)


def _patch(text: str) -> Iterator[tuple[str, Style]]:
    for row in re.findall(r".*\n|.+", text):
        yield row, next((style for starts, style in _PATCH_LINES if row.startswith(starts)), look.PLAIN)


def _code(text: str, language: str) -> Pieces:
    lexer = _lexer(language)
    if lexer is None or (language != "json" and _LONG_LINE.search(text)):
        return [(text, look.PLAIN)]
    style_of = _code_theme().get_style_for_token
    return [(value, style_of(token)) for token, value in lexer.get_tokens(text)]


@lru_cache(64)
def _lexer(language: str) -> "Lexer | None":
    from pygments.lexers import LEXERS, find_lexer_class

    # Asking Pygments for a name it lacks makes it scan every installed package for plugins.
    for _, name, aliases, patterns, _ in LEXERS.values():
        if (language in aliases or f"*.{language}" in patterns) and (found := find_lexer_class(name)):
            return found(stripnl=False, ensurenl=False)
    return None


@cache
def _code_theme() -> "SyntaxTheme":
    from rich.syntax import ANSISyntaxTheme

    return ANSISyntaxTheme(_TOKEN_STYLES)


def _markdown(text: str, width: int) -> Iterator[tuple[str, Style]]:
    from rich.markdown import Markdown

    document = Markdown("", hyperlinks=False, code_theme=_code_theme())  # type: ignore[arg-type]
    document.parsed = _parser().parse(text)
    for token in document.parsed:
        if token.tag == "h1":  # Rich would centre it
            token.tag = "h2"
        for child in token.children or ():
            if child.type == "softbreak":  # in a chat, a new line is meant as one
                child.type = "hardbreak"
    console = Console(file=io.StringIO(), width=max(width, 10), theme=Theme(_MARKDOWN_STYLES))
    previous_blank = True
    for row in console.render_lines(document, pad=False):
        blank = not any(segment.text.strip() for segment in row)
        if not blank:
            # Character references are decoded by now, so the text is made safe once more.
            yield from ((printable(segment.text), segment.style or look.PLAIN) for segment in row)
        if not (blank and previous_blank):
            yield "\n", look.PLAIN
        previous_blank = blank


@cache
def _parser() -> "MarkdownIt":
    """Rich's own parser drops whatever looks like HTML, and agents write tags that matter."""
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("image")
