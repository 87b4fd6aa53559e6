"""Usage and times as JSON, and counts and ids as the history commands print them."""

from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal
from itertools import pairwise

from promptkit.records.usage import Usage
from promptkit.records.values import JsonObject
from promptkit.wording.phrases import counted

_SHORTEST_ID = 8


def usage_json(usage: Usage, cost: Decimal | None) -> JsonObject:
    return {name: getattr(usage, name) for name in Usage.__slots__} | {"cost_usd": decimal_json(cost)}


def decimal_json(cost: Decimal | None) -> str | None:
    return None if cost is None else f"{cost.normalize():f}"


def time_json(time: datetime | None) -> str | None:
    return time.isoformat() if time else None


def request_count(count: int, *, by_turn: bool) -> str:
    return counted(count, "turn") if by_turn else f"{count:,}"


def short_ids(ids: Iterable[str]) -> dict[str, str]:
    """A start of each id that is just long enough for `--thread` to take."""
    ordered = sorted(ids)
    lengths = dict.fromkeys(ordered, _SHORTEST_ID)
    for one, following in pairwise(ordered):
        if one[:_SHORTEST_ID] == following[:_SHORTEST_ID]:
            differences = (
                place for place, pair in enumerate(zip(one, following, strict=False)) if pair[0] != pair[1]
            )
            lengths[following] = next(differences, len(one)) + 1
            lengths[one] = max(lengths[one], lengths[following])
    return {id: id[:length] for id, length in lengths.items()}
