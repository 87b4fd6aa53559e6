"""A thread's tokens and costs, arranged for the pages that show them."""

from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from typing import NamedTuple

from promptkit.explain.tree import UNSAVED, call_name, source_name
from promptkit.spending.bill import Bill, Charge
from promptkit.spending.reports import summed
from promptkit.viewers.model.steps import StepCost, StepKey

_UNPLACED = {"unsaved": UNSAVED, "unexplained": "unexplained"}
_ENTRY_KINDS = {"reply": "assistant", "reasoning": "reasoning"}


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
        self.report = summed([(thread.info.id, bill.account())])
        is_partial = any(request.partial for request in thread.requests())
        self.is_complete = not (self.report.missing or self.report.unpriced or is_partial)
        self.charges = sorted(bill.charges(), key=lambda charge: (-(charge.cost_usd or 0), -charge.carried))
        """The costliest first."""
        self.sources = _sources(self.charges)
        by_step = defaultdict(list)
        for charge in self.charges:
            by_step[step_of(charge)].append(charge)
        self.steps = {
            key: StepCost(sum(charge.tokens for charge in charges), _cost_of(charges))
            for key, charges in by_step.items()
        }


def step_of(charge: Charge) -> StepKey:
    """The key of the step that shows an item, if the transcript has one."""
    if charge.call_id:
        return "tool_call", charge.call_id
    if charge.origin is None:
        return "", ""
    kind = "user" if charge.origin.kind == "user" else _ENTRY_KINDS.get(charge.role, "context")
    return kind, charge.origin.source


def layer_of(charge: Charge) -> str:
    return charge.origin.kind if charge.origin else charge.role


def name_of(charge: Charge) -> str:
    if charge.call_id:
        return call_name(charge.tool, charge.detail)
    return (charge.origin.label if charge.origin else "") or _source_name(charge)


def _source_name(charge: Charge) -> str:
    if charge.origin is None:
        return _UNPLACED[charge.role]
    return source_name(charge.origin, is_declaration=charge.role == "tool")


def _sources(charges: list[Charge]) -> list[Source]:
    groups = defaultdict(list)
    for charge in charges:
        groups[_source_name(charge)].append(charge)
    sources = [
        Source(name, layer_of(own[0]), sum(charge.carried for charge in own), _cost_of(own), own[0])
        for name, own in groups.items()
    ]
    return sorted(sources, key=lambda source: (-(source.cost or 0), -source.carried))


def _cost_of(charges: Iterable[Charge]) -> Decimal | None:
    priced = [charge.cost_usd for charge in charges if charge.cost_usd is not None]
    return sum(priced, Decimal()) if priced else None
