"""Numbers, times and places, short enough for a column."""

from datetime import datetime
from pathlib import PureWindowsPath


def amount(count: float) -> str:
    """A count in at most five characters: 950, 12.3k, 240k, 1.2M."""
    for size, unit in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(count) >= size * 0.9995:
            scaled = count / size
            return f"{scaled:.1f}{unit}" if scaled < 99.95 else f"{scaled:.0f}{unit}"
    return f"{count:.0f}"


def percent(part: float, whole: float) -> str:
    """A share that is rounded to neither 0% nor 100% unless it is that."""
    if not whole or not part:
        return "0%"
    if part / whole < 0.005:
        return "<1%"
    return f"{min(part / whole, 0.99) if part < whole else 1:.0%}"


def local_time(time: datetime | None, pattern: str) -> str:
    try:
        return time.astimezone().strftime(pattern) if time else ""
    except (OverflowError, OSError, ValueError):  # a recorded time that the platform cannot convert
        return ""


def short_place(place: str, width: int = 40) -> str:
    """The end of a file's name, with its line, which tells the most."""
    if len(place) <= width:
        return place
    name = PureWindowsPath(place).name
    return name if len(name) <= width else "…" + name[len(name) - width + 1 :]


def joined(*parts: str | None) -> str:
    return " · ".join(part for part in parts if part)
