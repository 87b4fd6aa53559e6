"""A thread's tokens and costs, arranged for the pages that show them."""

from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from heapq import nsmallest
from itertools import chain
from typing import NamedTuple

from promptkit.explain.tree import UNSAVED, call_name, source_name
from promptkit.spending.bill import Bill, Charge
from promptkit.spending.reports import summed
from promptkit.viewers.model.steps import StepCost, StepKey

ITEMS = 50
"""How many of the costliest items are kept, and how many of the costliest tool results."""
_UNPLACED = {"unsaved": UNSAVED, "unexplained": "unexplained"}
_WRITTEN_KINDS = {"reply": "assistant", "reasoning": "reasoning"}


class Source(NamedTuple):
    name: str
    layer: str
    carried: int
    cost: Decimal | None
    costliest: Charge | None = None


class Costs:
    """Plain figures, which keep no thread in memory."""

    def __init__(self, bill: Bill) -> None:
        thread = bill.ledger.thread
        self.layers = bill.ledger.layers()
        self.cache = bill.cache_breaks()
        self.report = report = summed([(thread.info.id, bill.account())])
        in_doubt = any(one.partial or (one.service and one.service.assumed) for one in thread.requests())
        is_short = sum(own.input for own in thread.own_totals().values()) > report.input
        self.is_complete = not (
            report.missing or report.unpriced or in_doubt or is_short or thread.is_damaged()
        )
        self.sources = _sources(bill.charges())
        items = nsmallest(ITEMS, (one for one in bill.charges() if one.credit), key=_rank)
        results = nsmallest(
            ITEMS, (one for one in bill.charges() if one.role == "result" and one.call_id), key=_rank
        )
        self.charges = list(dict.fromkeys([*items, *results]))
        """The costliest items, then the costliest tool results that are not among them."""


def step_costs(bill: Bill, find_step: Callable[[Iterable[StepKey]], int | None]) -> dict[int, StepCost]:
    """By the step's place in the transcript."""
    costs: dict[int, StepCost] = {}
    for charge in bill.charges():
        if charge.credit and (step := find_step(_step_keys(charge))) is not None:
            tokens, cost, characters = costs.get(step, (0, None, 0))
            cost, characters = _plus(cost, charge.cost_usd), characters + charge.credit.characters
            costs[step] = StepCost(tokens + charge.tokens, cost, characters)
    return costs


def step_of(charge: Charge) -> tuple[StepKey, ...]:
    """The keys that the step which shows an item may have, the likeliest first."""
    return tuple(_step_keys(charge))


def layer_of(charge: Charge) -> str:
    return charge.credit.kind if charge.credit else charge.role


def name_of(charge: Charge) -> str:
    if charge.call_id:
        return call_name(charge.tool, charge.detail)
    return (charge.origin.label if charge.origin else "") or _source_name(charge)


def _step_keys(charge: Charge) -> Iterator[StepKey]:
    credit, credits, kind = charge.credit, charge.piece.credits, _WRITTEN_KINDS.get(charge.role)
    if charge.call_id:
        yield "tool_call", charge.call_id
    elif credit and kind:
        yield kind, credit.origin.source if credit.line else (charge.first_request or 0) - 1
    elif credit:
        # Text from a file or a template is shown by the step that holds the words around it.
        place = credits.index(credit)
        for near in chain(credits[place::-1], credits[place + 1 :]):
            kinds = ("user", "context") if near.kind == "user" else ("context", "checkpoint")
            yield from ((kind, near.origin.source) for kind in kinds)
        if charge.piece.call_id:
            yield "tool_call", charge.piece.call_id


def _source_name(charge: Charge) -> str:
    if charge.credit is None:
        return _UNPLACED[charge.role]
    return source_name(charge.credit.origin, is_declaration=charge.role == "tool")


def _sources(charges: Iterable[Charge]) -> list[Source]:
    sources: dict[str, Source] = {}
    for charge in charges:
        name = _source_name(charge)
        before = sources.get(name) or Source(name, "", 0, None)
        costliest = min(before.costliest or charge, charge, key=_rank)
        cost = _plus(before.cost, charge.cost_usd)
        sources[name] = Source(name, layer_of(costliest), before.carried + charge.carried, cost, costliest)
    return list(sources.values())


def _rank(charge: Charge) -> tuple[Decimal | int, int]:
    return -(charge.cost_usd or 0), -charge.carried


def _plus(cost: Decimal | None, more: Decimal | None) -> Decimal | None:
    return cost if more is None else (cost or 0) + more
