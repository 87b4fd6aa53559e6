"""Count a family: give each thread its own responses, then sum them into buckets.

This runs in workers, and so leaves the pricing to the one process that has loaded the price list.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

from promptkit.agents.registry import agents
from promptkit.agents.survey import RequestUsage, ThreadUsage, ToolResult, seconds_of
from promptkit.archive.catalog.families import ABSENT, Bucket, Family, Summary, side_stamp
from promptkit.archive.catalog.surveys import FileSurvey, survey_file, surveyors, unpack_survey
from promptkit.archive.catalog.unitemized import unitemized
from promptkit.records.errors import Problems
from promptkit.records.usage import sum_tokens

# Days begin on a quarter of an hour in every time zone, and most rates that depend on the size of a
# request change at these sizes. So a bucket seldom has to be taken apart again.
_BUCKET_SECONDS = 900
_SIZE_LIMITS = (200_000, 272_000)


def family_of(files: list[FileSurvey[Any]]) -> Family:
    """Uncounted as yet."""
    stamps, checksums = {file.path: file.stamp for file in files}, [file.checksum for file in files]
    related = sorted({name for file in files for name in file.related})
    return Family(files[0].format, stamps, checksums, {}, {}, related)


def count(files: list[FileSurvey[Any]], *, apart: bool = False) -> Family:
    """The family of these files with its threads and problems. `apart` is as for `buckets_of`."""
    family, problems = family_of(files), Problems()
    is_surveyed = family.format in surveyors()
    if not is_surveyed and (agent := agents().get(family.format or "")):
        beside = (side for file in files for side in (f"{file.path}-wal", *agent.side_files(Path(file.path))))
        family.side_files = {str(path): side_stamp(str(path)) for path in beside}
    usages = usages_of(files, problems)
    held = {path for used in usages for path in used.info.paths}
    damaged = {file.path for file in files if file.damage}
    if not is_surveyed:  # a reader reports a lost line with its number, and a lost file without
        lost = (problem.path for problem in problems if problem.line or problem.path not in held)
        damaged.update(family.stamps.keys() & lost)
    family.settings = {path: side_stamp(path) for used in usages for path in used.depends_on}
    family.threads = [
        _summary(used, buckets_of(used, apart=apart) + rest, not damaged.isdisjoint(used.info.paths))
        for used, rest in zip(usages, unitemized(usages), strict=True)
    ]
    family.problems, family.unreadable = list(problems), bool(damaged - held)
    if (
        family.unreadable and family.side_files
    ):  # a database may only have been locked, so try again next time
        family.settings[family.key] = ABSENT
    return family


def load_surveys(stored: Mapping[str, bytes | None]) -> list[FileSurvey[Any]]:
    """The survey of each file, made anew where the cache has lost it."""
    return [unpack_survey(packed) if packed else survey_file(path) for path, packed in stored.items()]


def usages_of(files: list[FileSurvey[Any]], problems: Problems) -> list[ThreadUsage]:
    for file in files:
        file.report(problems)
    told = files[0].format
    if told is None:
        return []
    if told not in surveyors():
        from promptkit.archive.catalog.unsurveyed import read_usages

        usages = list(read_usages(told, [Path(file.path) for file in files], problems))
    else:
        surveys = {file.path: file.survey for file in files if file.format == told}
        usages = list(surveyors()[told].divide(surveys, problems))
    for used in usages:
        for request in used.requests:
            # A gateway that does not count says 0. A thread's reader has made all zeros unknown already.
            if (tokens := request.tokens) and not tokens[0] and (tokens[4] or told in surveyors()):
                request.tokens, request.partial = tokens if tokens[4] else None, True
    return usages


def buckets_of(used: ThreadUsage, *, apart: bool = False) -> list[Bucket]:
    """Sum a thread's requests and tool results. With `apart`, only those of one time and size go together."""
    requests: defaultdict[Hashable, list[RequestUsage]] = defaultdict(list)
    results: defaultdict[Hashable, list[ToolResult]] = defaultdict(list)
    for request in used.requests:
        time, size = request.time, request.tokens[0] if request.tokens else 0
        if not apart:
            time, size = time and time // _BUCKET_SECONDS, bisect_left(_SIZE_LIMITS, size)
        requests[time, request.model, request.service, size].append(request)
    for result in used.results:
        time = result.time
        results[time if apart else time and time // _BUCKET_SECONDS, result.model, None, 0].append(result)
    return [_bucket(requests.get(key, []), results.get(key, [])) for key in {**requests, **results}]


def _bucket(requests: list[RequestUsage], results: list[ToolResult]) -> Bucket:
    steps = [*requests, *results]
    times = [step.time for step in steps if step.time is not None]
    bucket = Bucket(min(times), max(times), steps[0].model) if times else Bucket(None, None, steps[0].model)
    bucket.tool_results, bucket.tool_bytes = len(results), sum([result.size for result in results])
    known = [request.tokens for request in requests if request.tokens]
    bucket.requests, bucket.missing = len(known), len(requests) - len(known)
    if known:
        bucket.tokens, bucket.service = sum_tokens(known), requests[0].service
        bucket.smallest, bucket.largest = min(known)[0], max(known)[0]
        bucket.partial = len([request for request in requests if request.partial and request.tokens])
    return bucket


def _summary(used: ThreadUsage, buckets: list[Bucket], damaged: bool) -> Summary:
    info = used.info
    started = seconds_of(info.started)
    return Summary(
        id=info.id,
        agent=info.agent,
        relation=info.relation,
        parent=info.parent,
        project=info.project,
        version=info.version,
        title=used.title,
        model=_last_model(used.requests),
        started=started,
        updated=used.updated or started,
        paths=info.paths,
        damaged=damaged,
        by_turn=used.by_turn,
        is_captured=used.is_captured,
        buckets=buckets,
    )


def _last_model(requests: list[RequestUsage]) -> str | None:
    """That of the last reply, since an advisor or a compaction may have used another."""
    fallback = None
    for request in reversed(requests):
        if request.model and request.response_id:
            return request.model
        fallback = fallback or request.model
    return fallback
