"""Count a family: give each thread its own responses, then sum them into buckets."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any, cast

from promptkit.agents.survey import AnyStep, RequestUsage, ThreadUsage, Tokens, ToolResult, seconds_of
from promptkit.archive.catalog.families import Bucket, Family, Summary
from promptkit.archive.catalog.store import Store
from promptkit.archive.catalog.surveys import FileSurvey, survey_file, surveyors, unpack_survey
from promptkit.archive.catalog.unsurveyed import read_shares
from promptkit.prices.costs import Prices
from promptkit.prices.rates import Rates
from promptkit.records.errors import Problems
from promptkit.records.usage import Service, service_of

# Days begin on a quarter of an hour in every time zone, so a bucket seldom has to be taken apart again.
_BUCKET_SECONDS = 900


def count(family: Family, store: Store, prices: Prices) -> None:
    """Fill in a family's threads and problems."""
    problems = Problems()
    files = load_surveys(family.stamps, store)
    shares = shares_of(files, problems)
    held = {path for share in shares for path in share.info.paths}
    damaged = {file.path for file in files if file.damage}
    if not files[0].survey:  # its reader reports a lost line with its number, and a lost file without
        lost = (problem.path for problem in problems if problem.line or problem.path not in held)
        damaged.update(family.stamps.keys() & lost)
    family.format, family.stamps = files[0].format, {file.path: file.stamp for file in files}
    family.threads = [_summary(share, prices, not damaged.isdisjoint(share.info.paths)) for share in shares]
    family.problems, family.unreadable = list(problems), bool(damaged - held)


def load_surveys(paths: Iterable[str], store: Store) -> list[FileSurvey[Any]]:
    return [unpack_survey(packed) if (packed := store.get(path)) else survey_file(path) for path in paths]


def shares_of(files: list[FileSurvey[Any]], problems: Problems) -> list[ThreadUsage]:
    for file in files:
        file.report(problems)
    told = files[0].format
    if told is None:
        return []
    if told not in surveyors():
        return list(read_shares(told, [Path(file.path) for file in files], problems))
    surveys: Mapping[str, Any] = {file.path: file.survey for file in files if file.format == told}
    return list(surveyors()[told].divide(surveys, problems))


def buckets_of(share: ThreadUsage, prices: Prices, seconds: float = _BUCKET_SECONDS) -> list[Bucket]:
    """Sum a share over periods of that length. Responses are summed by rate, and each sum priced once."""
    spends, results = _by_period(share.requests, seconds), _by_period(share.results, seconds)
    return [_bucket(spends.get(key, []), results.get(key, []), prices) for key in {**spends, **results}]


def _by_period(steps: list[AnyStep], seconds: float) -> dict[tuple[float | None, str | None], list[AnyStep]]:
    periods = defaultdict(list)
    for step in steps:
        periods[None if step.time is None else step.time // seconds, step.model].append(step)
    return periods


def _bucket(spends: list[RequestUsage], results: list[ToolResult], prices: Prices) -> Bucket:
    times = [step.time for step in (*spends, *results) if step.time is not None]
    bucket = Bucket(min(times, default=None), max(times, default=None), (spends or results)[0].model)
    bucket.tool_results, bucket.tool_bytes = len(results), sum([result.size for result in results])
    known = [spend for spend in spends if spend.tokens and (spend.tokens[0] or spend.tokens[4])]
    bucket.requests, bucket.missing = len(known), len(spends) - len(known)
    if known:
        bucket.partial = sum([spend.partial for spend in known])
        sums = {rates: _sum(tokens) for rates, tokens in _by_rates(known, bucket, prices).items()}
        bucket.tokens = _sum(sums.values())
        if None not in sums:
            bucket.cost = sum(
                (rates.cost(tokens).total for rates, tokens in sums.items() if rates), Decimal()
            )
    return bucket


def _by_rates(spends: list[RequestUsage], bucket: Bucket, prices: Prices) -> dict[Rates | None, list[Tokens]]:
    """Mostly one rate holds from a bucket's first and smallest request to its last and largest."""
    rows, (tier, *other_tiers) = (
        [spend.tokens for spend in spends if spend.tokens],
        {service(one) for one in spends},
    )
    lowest = prices.rates(bucket.model, tier, bucket.first, min(rows)[0])
    if not other_tiers and lowest is prices.rates(bucket.model, tier, bucket.last, max(rows)[0]):
        return {lowest: rows}
    by_rates = defaultdict(list)
    for spend, tokens in zip(spends, rows, strict=True):
        by_rates[prices.rates(spend.model, service(spend), spend.time, tokens[0])].append(tokens)
    return by_rates


def service(spend: RequestUsage) -> Service | None:
    return spend.service or (
        service_of(speed="fast")
        if spend.tier == "fast" and "claude" in (spend.model or "")
        else service_of(spend.tier)
    )


def _sum(rows: Iterable[Tokens]) -> Tokens:
    return cast(Tokens, tuple(map(sum, zip(*rows, strict=True))))


def _summary(share: ThreadUsage, prices: Prices, damaged: bool) -> Summary:
    info = share.info
    started = seconds_of(info.started)
    replies = (spend for spend in reversed(share.requests) if spend.response_id)
    model = next(
        filter(None, (spend.model for spends in (replies, reversed(share.requests)) for spend in spends)),
        None,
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
        by_turn=share.by_turn,
        buckets=buckets_of(share, prices),
    )
