"""One thread's sums, as the cache keeps them. Money is in whole picodollars, and None without a price."""

from decimal import Decimal

from msgspec import Struct, field

Name = tuple[str, str]
"""The category and the name of a skill, MCP server, tool or rules file."""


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
    kind: str
    label: str
    source: str
    used: Name | None
    """The tool, server or skill whose uses count for it."""


class CarriedResult(Struct, array_like=True, gc=False):
    tool: str
    detail: str
    call_id: str | None
    request: int
    tokens: int
    carried: Sum


class Loss(Struct, array_like=True, gc=False):
    request: int
    cause: str | None
    lost: Sum


class Account(Struct, array_like=True):
    input: Sum
    """Its count is that of the requests with usage."""
    output: Sum
    causes: list[tuple[str | None, Sum]]
    losses: list[Loss]
    """Only the costliest, as with `results`."""
    missing: int
    """Requests that history shows without their usage."""
    unpriced: list[str | None]
    unsaved: Sum = field(default_factory=Sum)
    unexplained: Sum = field(default_factory=Sum)
    sources: list[tuple[SourceKey, Sum]] = []
    standing: list[tuple[Name, Sum]] = []
    """Each count is that of the requests which carried it."""
    uses: list[tuple[Name, int]] = []
    results: list[CarriedResult] = []


def rank(amount: Sum) -> tuple[int, int]:
    """Sorts the costliest first, and what has no price by its tokens."""
    return -(amount.cost or 0), -amount.tokens


def usd(picodollars: int | None) -> Decimal | None:
    return None if picodollars is None else Decimal(picodollars).scaleb(-12)
