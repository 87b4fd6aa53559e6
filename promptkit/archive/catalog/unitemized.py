"""Hold the requests that history shows against the agent's own total, and keep what is left over.

Claude Code, for one, sums the requests behind titles and web searches without saving them. Where the
match is in doubt, a request is taken to be in the total, so that no usage is invented.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import inf

from promptkit.agents.survey import AgentTotal, RequestUsage, ThreadUsage
from promptkit.archive.catalog.families import Bucket
from promptkit.records.usage import INPUT, OUTPUT, Tokens, sum_tokens

_MODEL_SUFFIXES = re.compile(r"(-\d{8})?(\[.*\])?$")
"""A date or a window size, which the name that was asked for and the name that answered may differ in."""


def unitemized(usages: Sequence[ThreadUsage]) -> Iterator[list[Bucket]]:
    """For each thread, a bucket for each model of each total that exceeds its requests."""
    spawned: defaultdict[str | None, list[ThreadUsage]] = defaultdict(list)
    for used in usages:
        if used.info.relation == "spawn" and not used.agent_totals:
            spawned[used.info.parent].append(used)
    for used in usages:
        yield list(_buckets(used, spawned)) if used.agent_totals else []


def _buckets(used: ThreadUsage, spawned: defaultdict[str | None, list[ThreadUsage]]) -> Iterator[Bucket]:
    members = [used]
    for member in members:  # grows as sub-agents are found
        members += spawned.pop(member.info.id, ())
    runs: defaultdict[float, list[AgentTotal]] = defaultdict(list)
    for total in used.agent_totals:
        runs[-inf if total.since is None else total.since].append(total)
    starts = sorted(runs)
    for start, next_start in zip(starts, [*starts[1:], inf], strict=True):
        saved = max(inf if total.until is None else total.until for total in runs[start])
        # A sub-agent may have worked on between its parent's last record and the saving of the total.
        shown = _between(used.requests, start, saved)
        shown += [one for member in members[1:] for one in _between(member.requests, start, next_start)]
        yield from _excess(runs[start], shown, used.updated if saved == inf else saved)


def _excess(totals: list[AgentTotal], shown: list[RequestUsage], time: float | None) -> list[Bucket]:
    """Empty if the requests account for all of the totals."""
    buckets, searches_shown = [], sum(request.web_searches for request in shown)
    for total, rest in zip(totals, _rests(totals, shown), strict=True):
        model = total.model and total.model.partition("[")[0]
        searches = max(0, total.web_searches - searches_shown)
        searches_shown -= total.web_searches - searches
        buckets.append(Bucket(time, time, model, rest, web_searches=searches, agent_total=total))
    exceeds = any(one.tokens[INPUT] or one.tokens[OUTPUT] or one.web_searches for one in buckets)
    return buckets if exceeds else []


def _between(requests: list[RequestUsage], start: float, end: float) -> list[RequestUsage]:
    return [request for request in requests if request.time is None or start <= request.time <= end]


def _rests(totals: list[AgentTotal], shown: list[RequestUsage]) -> list[Tokens]:
    """Requests are taken off their own model's total first, and what does not fit there off the others."""
    by_model: defaultdict[str, list[Tokens]] = defaultdict(list)
    for request in shown:
        if request.tokens:
            by_model[_key(request.model)].append(request.tokens)
    unplaced = {model: _classes(sum_tokens(rows)) for model, rows in by_model.items()}
    rests = [_classes(total.tokens) for total in totals]
    for total, rest in zip(totals, rests, strict=True):
        _cancel(rest, unplaced.get(_key(total.model), []))
    for rest in rests:
        for counts in unplaced.values():
            _cancel(rest, counts)
    return [
        (fresh + cached + written, cached, written, min(written, for_an_hour), output, min(output, reasoning))
        for fresh, cached, written, for_an_hour, output, reasoning in rests
    ]


def _classes(tokens: Tokens) -> list[int]:
    """The counts with the cache's parts taken out of the input, so that each class is compared by itself."""
    sent, cached, written, *others = tokens
    return [max(0, sent - cached - written), cached, written, *others]


def _cancel(one: list[int], other: list[int]) -> None:
    for place, shared in enumerate(map(min, one, other)):
        one[place] -= shared
        other[place] -= shared


def _key(model: str | None) -> str:
    return _MODEL_SUFFIXES.sub("", model or "")
