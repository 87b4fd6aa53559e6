"""Costs and times as people read them."""

from datetime import datetime, tzinfo
from decimal import Decimal

_SMALLEST_SHOWN = Decimal("0.0001")


def dollars(cost: Decimal | None, *, complete: bool = True) -> str:
    """A cost, with `+` after it if it is only a lower bound. None is a cost that is not known."""
    if cost is None:
        return "?"
    if 0 < cost < _SMALLEST_SHOWN:
        figure = f"<${_SMALLEST_SHOWN}"
    else:
        figure = f"${cost:,.4f}" if 0 < cost < 1 else f"${cost:,.2f}"
    return figure if complete else f"{figure}+"


def clock(time: datetime | None, zone: tzinfo | None, *, seconds: bool = False) -> str:
    if time is None:
        return ""
    try:
        return time.astimezone(zone).strftime("%Y-%m-%d %H:%M:%S" if seconds else "%Y-%m-%d %H:%M")
    except (OverflowError, OSError, ValueError):  # at the calendar's ends, or before 1970 on Windows
        return time.isoformat()
