"""Count a family: give each thread its own responses, then sum them into buckets."""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any, cast

from promptkit.archive.families import Bucket, Family, Summary
from promptkit.archive.prices import PriceList, Rates
from promptkit.archive.store import Store, unpack
from promptkit.archive.surveys import SURVEYED, FileSurvey, survey_file
from promptkit.archive.unsurveyed import read_shares
from promptkit.files.formats import Format
from promptkit.history.claude import survey_shares as claude
from promptkit.history.codex import survey_shares as codex
from promptkit.history.survey import Doubt, Share, Spend, Step, Tokens, ToolResult
from promptkit.records.errors import Problems

# Days begin on a quarter of an hour in every time zone, so a bucket seldom has to be taken apart again.
_BUCKET_SECONDS = 900


def count(family: Family, store: Store, prices: PriceList) -> None:
    """Fill in a family's threads and problems."""
    problems = Problems()
    files = load_surveys(family.stamps, store)
    shares = shares_of(files, problems)
    damaged = {problem.path for file in files for problem in file.damage}
    if not files[0].survey:
        damaged.update(problem.path for problem in problems if problem.line or not shares)
    family.format, family.stamps = files[0].format, {file.path: file.stamp for file in files}
    family.threads = [_summary(share, prices, not damaged.isdisjoint(share.info.paths)) for share in shares]
    family.problems = list(problems)
    family.unreadable = bool(damaged) and not shares


def load_surveys(paths: Iterable[str], store: Store) -> list[FileSurvey]:
    return [
        unpack(packed, FileSurvey) if (packed := store.get(path)) else survey_file(path) for path in paths
    ]


def shares_of(files: list[FileSurvey], problems: Problems) -> list[Share]:
    for file in files:
        file.report(problems)
    told = files[0].format
    if told is None:
        return []
    if told not in SURVEYED:
        return list(read_shares(told, [Path(file.path) for file in files], problems))
    surveys: Mapping[str, Any] = {file.path: file.survey for file in files if file.format is told}
    doubts: list[Doubt] = []
    shares = list((codex if told is Format.CODEX else claude).divide(surveys, doubts))
    for doubt in doubts:
        problems.add(doubt.cause, doubt.path)
    return shares


def buckets_of(share: Share, prices: PriceList, seconds: float = _BUCKET_SECONDS) -> list[Bucket]:
    """Sum a share over periods of that length. Responses are summed by rate, and each sum priced once."""
    periods: dict[tuple[float | None, str | None], list[Step]] = {}
    for step in (*share.spends, *share.results):
        period = None if step.time is None else step.time // seconds
        periods.setdefault((period, step.model), []).append(step)
    return [_bucket(steps, prices) for steps in periods.values()]


def _bucket(steps: list[Step], prices: PriceList) -> Bucket:
    times = [step.time for step in steps if step.time is not None]
    bucket = Bucket(min(times, default=None), max(times, default=None), steps[0].model)
    by_rates: dict[Rates | None, list[Tokens]] = {}
    for step in steps:
        if isinstance(step, ToolResult):
            bucket.tool_results += 1
            bucket.tool_bytes += step.size
        elif isinstance(step, Spend) and step.tokens:
            rates = prices.rates(step.model, step.tier, step.time, step.tokens[0])
            by_rates.setdefault(rates, []).append(step.tokens)
            bucket.requests += 1
            bucket.partial += step.partial
        else:
            bucket.missing += 1
    if by_rates:
        sums = {rates: _sum(tokens) for rates, tokens in by_rates.items()}
        bucket.tokens = _sum(sums.values())
        if None not in sums:
            bucket.cost = sum((rates.cost(tokens) for rates, tokens in sums.items() if rates), Decimal())
    return bucket


def _sum(rows: Iterable[Tokens]) -> Tokens:
    return cast(Tokens, tuple(map(sum, zip(*rows, strict=True))))


def _summary(share: Share, prices: PriceList, damaged: bool) -> Summary:
    info = share.info
    started = info.started.timestamp() if info.started else None
    replies = (spend for spend in reversed(share.spends) if spend.response_id)
    model = next(
        filter(None, (spend.model for spends in (replies, reversed(share.spends)) for spend in spends)), None
    )
    return Summary(
        id=info.id,
        agent=info.agent,
        relation=info.relation,
        parent=info.parent,
        project=info.project,
        version=info.version,
        title=share.title,
        model=model,
        started=started,
        updated=share.updated or started,
        paths=info.paths,
        damaged=damaged,
        buckets=buckets_of(share, prices),
    )
