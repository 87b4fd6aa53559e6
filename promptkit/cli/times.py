"""Read times and time zones as people type them. What could mean two things is refused."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo

_AGO = re.compile(r"-?(?P<count>\d+(?:\.\d+)?) ?(?P<unit>[a-z]+?)s?(?: ago)?")
_UNITS = {
    **dict.fromkeys(("m", "min", "minute"), timedelta(minutes=1)),
    **dict.fromkeys(("h", "hr", "hour"), timedelta(hours=1)),
    **dict.fromkeys(("d", "day"), timedelta(days=1)),
    **dict.fromkeys(("w", "week"), timedelta(weeks=1)),
    **dict.fromkeys(("mo", "month"), timedelta(days=30)),
    **dict.fromkeys(("y", "year"), timedelta(days=365)),
}
_DAYS_FROM_TODAY = {"yesterday": -1, "today": 0, "tomorrow": 1}
_MONTH = re.compile(r"(\d{4})[-/.](\d\d?)")
_DATE = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?!\d)|(\d{4})(\d\d)(\d\d)(?!\d)")
_OFFSET = re.compile(r"(?:utc|gmt)?(?P<sign>[+-])(?P<hours>[01]?\d|2[0-3])(?::?(?P<minutes>[0-5]\d))?")
_FORMS = "2026-10-18, 2026-10-18T09:30, 2026-10, today, yesterday, 90m, 3h, 14d or 2w"


def read_zone(typed: str) -> tzinfo | None:
    """None stands for the local zone. Raises ValueError."""
    name = typed.strip().lower().replace(" ", "_")
    if name == "local":
        return None
    if name in ("utc", "z"):
        return UTC
    if offset := _OFFSET.fullmatch(name):
        ahead = timedelta(hours=int(offset["hours"]), minutes=int(offset["minutes"] or 0))
        return timezone(ahead if offset["sign"] == "+" else -ahead)
    from zoneinfo import ZoneInfo, available_timezones

    with suppress(LookupError, ValueError, OSError):
        return ZoneInfo(typed)
    # Listing the zones is slow, so it is kept for a name in another case, or a city alone.
    zones = [zone for zone in available_timezones() if f"/{zone.lower()}".endswith(f"/{name}")]
    if len(zones) != 1:
        raise ValueError(f"{typed!r} is no known time zone; write it like Asia/Tokyo or +09:00.")
    return ZoneInfo(zones[0])


def read_time(typed: str, zone: tzinfo | None, *, at_end: bool) -> datetime:
    """A day or a month stands for its start, or with `at_end` for its end. Raises ValueError."""
    if re.fullmatch(r"\d+ ?M", typed.strip()):
        raise ValueError(f"{typed!r} could be minutes or months; write m or mo.")
    try:
        moment = _moment(" ".join(typed.lower().split()), zone, at_end)
        return moment.replace(tzinfo=moment.tzinfo or zone).astimezone(UTC)
    except (ValueError, OverflowError, OSError) as error:
        raise ValueError(f"{typed!r} is no time; write it like {_FORMS}.") from error


def _moment(text: str, zone: tzinfo | None, at_end: bool) -> datetime:
    if text == "now":
        return datetime.now(UTC)
    if (ago := _AGO.fullmatch(text)) and ago["unit"] in _UNITS and not text.endswith("ms"):
        return datetime.now(UTC) - float(ago["count"]) * _UNITS[ago["unit"]]
    if month := _MONTH.fullmatch(text):
        start = datetime(int(month[1]), int(month[2]), 1)
        return (start + timedelta(days=31)).replace(day=1) if at_end else start
    day, clock = _day_and_clock(text, zone)
    if clock:
        return datetime.combine(day, time.fromisoformat(re.sub(r"^(?=\d:)", "0", clock).upper()))
    return datetime.combine(day + timedelta(days=1) if at_end else day, time())


def _day_and_clock(text: str, zone: tzinfo | None) -> tuple[date, str]:
    word, _, clock = text.partition(" ")
    if word in _DAYS_FROM_TODAY:
        return datetime.now(zone).date() + timedelta(days=_DAYS_FROM_TODAY[word]), clock
    if found := _DATE.match(text):
        year, month, day = (int(number) for number in found.groups() if number)
        return date(year, month, day), text[found.end() :].lstrip("t ")
    return date.fromisoformat(text.upper()), ""
