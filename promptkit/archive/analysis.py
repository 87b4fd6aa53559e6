"""Run a job over many whole threads: in workers, and once for each state of their files."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import cache
from importlib import import_module
from typing import NamedTuple, TypeVar

from promptkit.archive.catalog.families import Family, ThreadSummary
from promptkit.archive.catalog.store import Store, cache_file, digest, pack, unpack
from promptkit.archive.catalog.threads import Catalog, open_families
from promptkit.archive.catalog.workers import Progress, run_all
from promptkit.archive.filters import Filter
from promptkit.prices.costs import Prices
from promptkit.records.errors import InputError, Problem, Problems, StrPath
from promptkit.records.sources import Sources

Result = TypeVar("Result")


class _FamilyJob(NamedTuple):
    job: str
    family: Family
    threads: dict[str, Filter]
    """Each with the filter that its requests go through."""
    prices: Prices


class _FamilyResults(NamedTuple):
    results: dict[str, bytes]
    failures: list[Problem]
    is_current: bool
    """False if the files have changed since they were catalogued."""


def analyse(
    catalog: Catalog,
    chosen: Filter,
    job: str,
    shape: type[Result],
    prices_file: StrPath | None = None,
    progress: Progress | None = None,
    *,
    fuller_job: str | None = None,
) -> Iterator[tuple[str, Result]]:
    """The id and result of each chosen thread, in no set order. One that cannot be read is a problem.

    `job` is "module:function", so that it is imported only if it has to run. It is called with a
    `Thread`, the `Prices`, and a test of whether a `RequestInfo` counts, and returns a `shape`.
    A cached result of `fuller_job` serves as well.
    """
    prices = catalog.prices(prices_file)
    overrides = prices.overrides.entries if prices.overrides else None
    with closing(Store(cache_file(catalog.roots))) as store:
        tasks: dict[Family, _FamilyJob] = {}
        keys: dict[str, str] = {}
        state_of = cache(_state)
        for thread in chosen.threads(catalog):
            family, narrowed = catalog.family(thread.id), _narrowed(chosen, thread)
            if narrowed.period() is None:  # else it would seldom be asked for again
                state = (thread.id, narrowed.model, overrides, state_of(family))
                keys[thread.id], fuller = (
                    f"{family.key}\0{digest((name, state))}" for name in (job, fuller_job)
                )
                if packed := store.get(keys[thread.id]) or (fuller_job and store.get(fuller)):
                    yield thread.id, unpack(packed, shape)
                    continue
            tasks.setdefault(family, _FamilyJob(job, family, {}, prices)).threads[thread.id] = narrowed
        if tasks:
            import_module(job.partition(":")[0])  # so that forked workers need not each import it
        sized = [(family.size, task) for family, task in tasks.items()]
        for outcome in run_all(_run, sized, "Reading requests", progress, effort=10):
            for failure in outcome.failures:
                catalog.problems.add(failure.cause, failure.path, failure.line)
            for id, packed in outcome.results.items():
                if id in keys and outcome.is_current and catalog.store:
                    store.put(keys[id], packed)
                yield id, unpack(packed, shape)


def _state(family: Family) -> str:
    """It changes when a file does, and when a relative joins the family."""
    return digest((family.stamps, family.side_files, family.settings))


def _narrowed(chosen: Filter, thread: ThreadSummary) -> Filter:
    """Only those conditions on requests that leave out some of this thread's."""
    narrowed = Filter()
    if not all(chosen.takes_model(bucket.model) for bucket in thread.buckets):
        narrowed = replace(narrowed, model=chosen.model)
    if not all(chosen.takes_time(time) for bucket in thread.buckets for time in (bucket.first, bucket.last)):
        narrowed = replace(narrowed, since=chosen.since, until=chosen.until)
    return narrowed


def _run(task: _FamilyJob) -> _FamilyResults:
    module, _, name = task.job.partition(":")
    job = getattr(import_module(module), name)
    results, failures = {}, []
    try:
        opened = open_families([task.family], Sources(), Problems())
    except InputError:
        opened = {}
    for id, narrowed in reversed(task.threads.items()):  # parents first, since a fork builds on its parent
        try:
            if id not in opened:
                raise InputError(f"no longer holds thread {id}", task.family.key)
            results[id] = pack(job(opened.pop(id), task.prices, narrowed.takes))
        except InputError as error:
            failures.append(
                Problem(
                    f"thread {id} is left out: {error.cause}", str(error.path or task.family.key), error.line
                )
            )
    return _FamilyResults(results, failures, task.family.is_current())
