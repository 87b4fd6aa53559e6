"""Claude Code's own running total, which also covers the requests that leave no reply in a transcript.

A `cost-state` line names the time at which its sum began. A resume goes on with the same sum, and so
does a fork made with `--fork-session`. `/clear` and `/branch` begin a new one.
"""

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import cast

from msgspec import Struct
from msgspec.structs import replace

from promptkit.agents.claude.transcript.lines import SurveyLine
from promptkit.agents.claude.transcript.requests import FoundRequest
from promptkit.agents.survey import AgentTotal
from promptkit.records.usage import Tokens
from promptkit.records.values import Json, JsonObject, as_object

_LARGEST = 1e15


class CostState(Struct, array_like=True, gc=False):
    session: str | None
    since: float | None
    until: float | None
    """The time of the last record before it."""
    models: dict[str, AgentTotal]


def cost_state(line: SurveyLine, until: float | None) -> CostState:
    models = {model: _sum_of(model, as_object(used)) for model, used in as_object(line.model_usage).items()}
    return CostState(line.session_id, _number(line.start_time) / 1000 or None, until, models)


def own_totals(
    states: Sequence[CostState],
    inherited_states: Sequence[CostState],
    requests: Sequence[FoundRequest],
    own: Sequence[FoundRequest],
    updated: float | None,
) -> list[AgentTotal]:
    """The last state of each sum, less what a fork took over from its parent."""
    if not states:
        return []
    mine = set(own)
    forked = max((one.time or 0 for one in requests if one.answered and one not in mine), default=None)
    began = min((request.time or 0 for request in own), default=math.inf)
    totals = []
    for since, state in {state.since: state for state in states}.items():
        before: dict[str, AgentTotal] = {}
        if forked is not None and (since or 0) <= forked:
            taken = [one for one in inherited_states if one.since == since and (one.until or 0) <= began]
            if not taken or not own:
                continue  # nothing tells the parent's part of this sum
            before, since = taken[-1].models, math.nextafter(forked, math.inf)
        # A sub-agent may have worked on after the last record of its parent.
        until = None if state.until == updated else state.until
        for model, total in state.models.items():
            own_part = _less(total, before[model]) if model in before else total
            totals.append(replace(own_part, since=since, until=until))
    return totals


def _sum_of(model: str, used: JsonObject) -> AgentTotal:
    def count(key: str) -> int:
        return int(_number(used.get(key)))

    cached, written = count("cacheReadInputTokens"), count("cacheCreationInputTokens")
    sent, for_an_hour = count("inputTokens") + cached + written, count("cacheCreationEphemeral1hInputTokens")
    tokens = (sent, cached, written, for_an_hour, count("outputTokens"), count("thinkingTokens"))
    cost = _number(used.get("costUSD"))
    dollars = round(Decimal(cost), 9).normalize() if cost else None
    return AgentTotal(model, tokens, dollars, web_searches=count("webSearchRequests"))


def _less(total: AgentTotal, taken: AgentTotal) -> AgentTotal:
    rest = tuple(max(0, ours - theirs) for ours, theirs in zip(total.tokens, taken.tokens, strict=True))
    cost = None if total.cost is None or taken.cost is None else max(Decimal(), total.cost - taken.cost)
    searches = max(0, total.web_searches - taken.web_searches)
    return AgentTotal(total.model, cast(Tokens, rest), cost, web_searches=searches)


def _number(value: Json) -> float:
    return value if isinstance(value, int | float) and 0 < value < _LARGEST else 0
