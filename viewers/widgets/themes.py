"""The two themes, and the values that each gives to the colour names of `model.drawing.look`."""

from rich.color import Color
from rich.terminal_theme import TerminalTheme
from textual.theme import Theme

# Each name's value in the dark theme and in the light one.
_COLOURS = {
    "background": ("#16181f", "#fcfcfa"),
    "foreground": ("#d5d9e4", "#272b35"),
    "black": ("#232838", "#e9edf6"),  # behind the selection
    "red": ("#f7768e", "#c0283f"),
    "green": ("#9ece6a", "#2b7a2f"),
    "yellow": ("#e8c46c", "#8a6500"),
    "blue": ("#7aa2f7", "#2459c9"),
    "magenta": ("#f08fd0", "#b02a86"),
    "cyan": ("#6fd0f0", "#0a7594"),
    "white": ("#454c63", "#b9bfcc"),  # frames and rails
    "bright_black": ("#929ab3", "#626a7b"),  # secondary text
    "bright_red": ("#ff9e64", "#b84e0a"),  # orange
    "bright_green": ("#9ece6a", "#2b7a2f"),
    "bright_yellow": ("#e8c46c", "#8a6500"),
    "bright_blue": ("#bb9af7", "#7442c8"),  # violet
    "bright_magenta": ("#f08fd0", "#b02a86"),
    "bright_cyan": ("#4fd6a8", "#0b7d62"),  # teal
    "bright_white": ("#d5d9e4", "#272b35"),
}


def _colours(dark: bool) -> dict[str, str]:
    return {name: values[0 if dark else 1] for name, values in _COLOURS.items()}


def terminal_theme(*, dark: bool) -> TerminalTheme:
    background, foreground, *named = (Color.parse(value).get_truecolor() for value in _colours(dark).values())
    return TerminalTheme(background, foreground, list(named[:8]), list(named[8:]))


def app_theme(*, dark: bool) -> Theme:
    colours = _colours(dark)
    return Theme(
        name="dark" if dark else "light",
        dark=dark,
        primary=colours["blue"],
        accent=colours["blue"],
        foreground=colours["foreground"],
        background=colours["background"],
        surface=colours["black"],
        panel=colours["black"],
    )
