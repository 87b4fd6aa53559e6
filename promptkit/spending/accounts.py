"""One thread's sums, as the cache keeps them. Money is in whole picodollars, and None without a price."""

from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from typing import TypeVar

from msgspec import Struct, field

from promptkit.records.text import OriginKind

Key = TypeVar("Key")
Name = tuple[str, str]
"""The category and the name of a skill, MCP server, tool, agent or rules file."""


class Sum(Struct, array_like=True, gc=False):
    tokens: int = 0
    cost: int | None = None
    count: int = 0

    def add(self, tokens: int, cost: int | None, count: int = 0) -> None:
        self.tokens += tokens
        self.count += count
        if cost is not None:
            self.cost = (self.cost or 0) + cost


class SourceKey(Struct, array_like=True, frozen=True, gc=False):
    kind: OriginKind
    label: str
    source: str
    used: Name | None
    """The tool, server or skill whose uses count for it."""


class CarriedResult(Struct, array_like=True, gc=False):
    tool: str
    detail: str
    call_id: str | None
    request: int
    carried: Sum


class Loss(Struct, array_like=True, gc=False):
    request: int
    cause: str | None
    lost: Sum


class Account(Struct, array_like=True):
    input: Sum = field(default_factory=Sum)
    """Its count is that of the requests with usage."""
    cached_input: int = 0
    output: Sum = field(default_factory=Sum)
    causes: list[tuple[str | None, Sum]] = []
    losses: list[Loss] = []
    """Only the costliest, as with `results`."""
    missing: int = 0
    """Requests that history shows without their usage."""
    unpriced: list[str | None] = []
    unsaved: Sum = field(default_factory=Sum)
    unexplained: Sum = field(default_factory=Sum)
    sources: list[tuple[SourceKey, Sum]] = []
    standing: list[tuple[Name, Sum]] = []
    """Each count is that of the requests which carried it."""
    uses: list[tuple[Name, int]] = []
    results: list[CarriedResult] = []


def total(sums: Iterable[Sum]) -> Sum:
    whole = Sum()
    for each in sums:
        whole.add(each.tokens, each.cost, each.count)
    return whole


def merged(pairs: Iterable[tuple[Key, Sum]]) -> dict[Key, Sum]:
    """The sum for each key, the costliest first."""
    totals = defaultdict[Key, Sum](Sum)
    for key, each in pairs:
        totals[key].add(each.tokens, each.cost, each.count)
    return dict(sorted(totals.items(), key=lambda pair: rank(pair[1])))


def rank(amount: Sum) -> tuple[int, int]:
    """Sorts the costliest first, and what has no price by its tokens."""
    return -(amount.cost or 0), -amount.tokens


def usd(picodollars: int | None) -> Decimal | None:
    return None if picodollars is None else Decimal(picodollars).scaleb(-12)
