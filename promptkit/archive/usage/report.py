"""Count tokens and cost. Each response counts once, for the thread that made it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import Literal, get_args

from msgspec.structs import replace

from promptkit.archive.catalog.families import Bucket, ThreadSummary
from promptkit.archive.catalog.threads import Catalog, open_catalog
from promptkit.archive.filters import Filter, project_key
from promptkit.archive.usage.totals import Totals, total
from promptkit.records.errors import InputError, Problem, Problems, StrPath
from promptkit.records.usage import Service

Grouping = Literal["thread", "root", "day", "month", "model", "project", "agent"]

_BY_DATE = ("day", "month")


@dataclass(frozen=True, kw_only=True)
class UsageReport:
    total: Totals
    threads: Mapping[str, Totals]
    """Each thread's own part by id, the most recently active first."""
    groups: Mapping[str | None, Totals]
    """By what was asked for. The key is None where history does not tell."""
    unpriced: tuple[str | None, ...]
    """The models that have no price; None stands for requests whose model is unknown."""
    unpriced_services: tuple[tuple[str | None, Service], ...]
    """Those of them whose requests were not served on standard terms, each with its terms."""
    problems: tuple[Problem, ...]


def usage(
    path: StrPath | None = None,
    *,
    by: Grouping = "thread",
    timezone: tzinfo | None = None,
    prices: StrPath | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    project: StrPath | None = None,
    agent: str | None = None,
    model: str | None = None,
    thread: str | None = None,
) -> UsageReport:
    """Count the history in a file or folder; with no path, the user's agent homes.

    Days are cut in `timezone`, or in the local one. `prices` is a TOML file of dated overrides.
    """
    if by not in get_args(Grouping):
        raise InputError(f"cannot group by {by!r}; choose from {', '.join(get_args(Grouping))}")
    chosen = Filter(since=since, until=until, project=project, agent=agent, model=model, thread=thread)
    return report(open_catalog(path, Problems()), chosen, by, timezone, prices)


def report(
    catalog: Catalog, chosen: Filter, by: Grouping, zone: tzinfo | None, prices: StrPath | None
) -> UsageReport:
    threads = chosen.threads(catalog)
    if chosen.period() or by in _BY_DATE:
        threads = _cut_at_edges(threads, catalog, chosen, by, zone)
    if chosen.period() or chosen.model:
        threads = [_narrowed(thread, chosen) for thread in threads]
    threads = catalog.repriced(threads, prices)
    by_thread = {thread.id: total(thread.buckets, damaged=thread.damaged) for thread in threads}
    buckets = [bucket for thread in threads for bucket in thread.buckets]
    unpriced = {
        (bucket.model, bucket.service) for bucket in buckets if bucket.requests and bucket.cost is None
    }
    groups: dict[str | None, Totals] = dict(by_thread.items())
    if by != "thread":
        groups = _grouped(threads, _key_function(by, catalog, zone), keep_order=by == "root")
    return UsageReport(
        total=total(buckets, damaged=not catalog.whole or any(thread.damaged for thread in threads)),
        threads=by_thread,
        groups=groups,
        unpriced=tuple(sorted({model for model, _ in unpriced}, key=_unknown_last)),
        unpriced_services=tuple(sorted(((model, terms) for model, terms in unpriced if terms), key=repr)),
        problems=tuple(catalog.problems),
    )


def _cut_at_edges(
    threads: list[ThreadSummary], catalog: Catalog, chosen: Filter, by: Grouping, zone: tzinfo | None
) -> list[ThreadSummary]:
    """The threads, counted again request by request where a bucket spans the edge of the period or a day."""
    edges = chosen.period() or ()

    def spans_edge(bucket: Bucket) -> bool:
        if bucket.first is None or bucket.last is None or bucket.first == bucket.last:
            return False
        if by in _BY_DATE and _day(bucket.first, zone) != _day(bucket.last, zone):
            return True
        return any(bucket.first < edge <= bucket.last for edge in edges)

    to_cut = [thread.id for thread in threads if any(map(spans_edge, thread.buckets))]
    if not to_cut:
        return threads
    from promptkit.archive.catalog.counting import buckets_of
    from promptkit.archive.catalog.pricing import price

    by_id, prices = {thread.id: thread for thread in threads}, catalog.prices()
    for used in catalog.usages(to_cut):
        thread, buckets = by_id[used.info.id], buckets_of(used, apart=True)
        price(buckets, prices)
        unitemized = [bucket for bucket in thread.buckets if bucket.agent_total]
        by_id[thread.id] = replace(thread, buckets=buckets + unitemized)
    return list(by_id.values())


def _narrowed(thread: ThreadSummary, chosen: Filter) -> ThreadSummary:
    taken = [one for one in thread.buckets if chosen.takes_time(one.first) and chosen.takes_model(one.model)]
    return replace(thread, buckets=taken)


def _key_function(
    by: Grouping, catalog: Catalog, zone: tzinfo | None
) -> Callable[[ThreadSummary, Bucket], str | None]:
    spellings: dict[str, str] = {}
    functions: dict[str, Callable[[ThreadSummary, Bucket], str | None]] = {
        "root": lambda thread, _: catalog.root(thread.id),
        "day": lambda _, bucket: None if bucket.first is None else _day(bucket.first, zone),
        "month": lambda _, bucket: None if bucket.first is None else _day(bucket.first, zone)[:7],
        "model": lambda _, bucket: bucket.model,
        "project": lambda thread, _: (
            thread.project and spellings.setdefault(project_key(thread.project), thread.project)
        ),
        "agent": lambda thread, _: thread.agent,
    }
    return functions[by]


def _grouped(
    threads: list[ThreadSummary], key_of: Callable[[ThreadSummary, Bucket], str | None], *, keep_order: bool
) -> dict[str | None, Totals]:
    buckets: dict[str | None, list[Bucket]] = {}
    damaged: set[str | None] = set()
    for thread in threads:
        for bucket in thread.buckets:
            key = key_of(thread, bucket)
            buckets.setdefault(key, []).append(bucket)
            if thread.damaged:
                damaged.add(key)
    keys = list(buckets) if keep_order else sorted(buckets, key=_unknown_last)
    return {key: total(buckets[key], damaged=key in damaged) for key in keys}


def _day(time: float, zone: tzinfo | None) -> str:
    return datetime.fromtimestamp(time, zone).date().isoformat()


def _unknown_last(key: str | None) -> tuple[bool, str]:
    return key is None, key or ""
