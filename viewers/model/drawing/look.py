"""The styles that the model draws in.

Colours are the sixteen terminal names, which each theme gives its own values, so a change of
theme lays nothing out again. Whatever a colour tells, a word or a glyph tells as well.
"""

from rich.style import Style

PLAIN = Style()
STRONG = Style(bold=True)
MUTED = Style(color="bright_black")
ASIDE = Style(color="bright_black", italic=True)
FILLED_IN = Style(underline=True)
FAINT = Style(color="white")
ACCENT = Style(color="blue")
KEY = Style(color="blue", bold=True)
GOOD = Style(color="green")
WARNING = Style(color="yellow")
BAD = Style(color="red")
CODE = Style(color="cyan")
CHECKPOINT = Style(color="magenta")
SELECTED = Style(bgcolor="black")
MATCH = Style(color="yellow", reverse=True, bold=True)
CURRENT_TAB = Style(color="blue", reverse=True, bold=True)

ORIGINS = {
    "upstream": Style(color="blue"),
    "template": Style(color="bright_cyan"),
    "file": Style(color="green"),
    "mcp": Style(color="magenta"),
    "runtime": Style(color="cyan"),
    "user": Style(color="yellow"),
    "model": Style(color="bright_blue"),
    "tool": Style(color="bright_red"),
    "unknown": MUTED,
}
VERDICTS = {"matched": GOOD, "differs": BAD, "partial": WARNING, "unverifiable": WARNING}


def clickable(style: Style, command: str) -> Style:
    """A style whose text runs a command when it is clicked."""
    return style + Style.from_meta({"command": command})
