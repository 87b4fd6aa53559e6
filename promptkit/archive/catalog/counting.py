"""Count a family: give each thread its own responses, then sum them into buckets.

This runs in workers, and so leaves the pricing to the one process that has loaded the price list.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from promptkit.agents.registry import agents
from promptkit.agents.survey import RequestUsage, ThreadUsage, ToolResult, seconds_of
from promptkit.archive.catalog.families import ABSENT, Bucket, Family, ThreadSummary, side_stamp
from promptkit.archive.catalog.surveys import FileSurvey, survey_file, surveyors, unpack_survey
from promptkit.archive.catalog.unitemized import unitemized
from promptkit.files.formats import bodies_of
from promptkit.records.errors import Problems
from promptkit.records.usage import INPUT, NO_TOKENS, Tokens, sum_tokens

# Days begin on a quarter of an hour in every time zone, and most rates that depend on the size of a
# request change at these sizes. So a bucket seldom has to be taken apart again.
_BUCKET_SECONDS = 900
_SIZE_LIMITS = (200_000, 272_000)
_INSTANT = 1e-6


def family_of(files: list[FileSurvey[Any]]) -> Family:
    """Uncounted as yet."""
    stamps, checksums = {file.path: file.stamp for file in files}, [file.checksum for file in files]
    related = sorted({name for file in files for name in file.related})
    return Family(files[0].format, stamps, checksums, {}, {}, related)


def count(
    files: list[FileSurvey[Any]], earlier: Sequence[ThreadSummary] = (), *, apart: bool = False
) -> Family:
    """The family of these files with its threads and problems.

    An `earlier` thread is kept if its revision has not changed. `apart` is as for `buckets_of`.
    """
    family, problems = family_of(files), Problems()
    family.side_files = {path: side_stamp(path) for path in map(str, _side_files(family))}
    revisions = _revisions(family)
    kept = [one for one in earlier if one.revision is not None and one.revision == revisions.get(one.id)]
    usages = usages_of(files, problems, leave_out={thread.id for thread in kept})
    family.settings = {path: side_stamp(path) for used in usages for path in used.depends_on}
    with_threads = {path for used in usages for path in used.info.paths}
    with_threads.update(path for thread in kept for path in thread.paths)
    damaged = {file.path for file in files if file.damage}
    if family.format not in surveyors():
        # A reader reports a lost line with its number, and a lost file without one.
        lost = (problem.path for problem in problems if problem.line or problem.path not in with_threads)
        damaged.update(family.stamps.keys() & lost)
    family.threads = [
        _summary(used, buckets_of(used, apart=apart) + rest, not damaged.isdisjoint(used.info.paths))
        for used, rest in zip(usages, unitemized(usages), strict=True)
    ]
    for thread in family.threads:
        thread.revision = revisions.get(thread.id)
    family.threads += kept
    family.problems, family.unreadable = list(problems), bool(damaged - with_threads)
    if family.unreadable and family.side_files:
        # A database may only have been locked. This stamp is never current, so it is tried again.
        family.settings[family.key] = ABSENT
    return family


def _revisions(family: Family) -> Mapping[str, int]:
    agent = agents().get(family.format or "") if family.side_files else None
    return agent.revisions([Path(path) for path in family.stamps]) if agent else {}


def _side_files(family: Family) -> Iterable[Path]:
    """A survey reads one file alone. A reader may also read those beside it, such as a database's log."""
    if family.format in surveyors():
        return ()
    paths = list(map(Path, family.stamps))
    if agent := agents().get(family.format or ""):
        return [*(Path(f"{path.resolve()}-wal") for path in paths), *agent.read_with(paths)]
    bodies = [body for path in paths for body in bodies_of(path, family.format)]
    return [*bodies, *{body.parent for body in bodies}]  # a folder's stamp tells of a new file


def load_surveys(stored: Mapping[str, bytes | None]) -> list[FileSurvey[Any]]:
    """The survey of each file, made anew where the cache has lost it."""
    return [unpack_survey(packed) if packed else survey_file(path) for path, packed in stored.items()]


def usages_of(
    files: list[FileSurvey[Any]], problems: Problems, leave_out: Container[str] = ()
) -> list[ThreadUsage]:
    for file in files:
        file.report(problems)
    format = files[0].format
    if format is None:
        return []
    if format not in surveyors():
        from promptkit.archive.catalog.unsurveyed import read_usages

        return read_usages(format, [Path(file.path) for file in files], problems, leave_out)
    surveys = {file.path: file.survey for file in files if file.format == format}
    usages = list(surveyors()[format].divide(surveys, problems))
    for used in usages:
        for request in used.requests:
            if request.tokens == NO_TOKENS:  # as a gateway that does not count says
                request.tokens = None
    return usages


def buckets_of(used: ThreadUsage, *, apart: bool = False) -> list[Bucket]:
    """Sum a thread's requests and tool results. With `apart`, only those of one time and size go together."""
    requests: defaultdict[Hashable, list[RequestUsage]] = defaultdict(list)
    results: defaultdict[Hashable, list[ToolResult]] = defaultdict(list)
    period = _INSTANT if apart else _BUCKET_SECONDS
    for request in used.requests:
        size = request.tokens[INPUT] if request.tokens else 0
        size_class = size if apart else bisect_left(_SIZE_LIMITS, size)
        start = None if request.time is None else request.time // period
        requests[start, request.model, request.service, size_class].append(request)
    for result in used.results:
        start = None if result.time is None else result.time // period
        results[start, result.model, None, 0].append(result)
    return [_bucket(requests.get(key, []), results.get(key, [])) for key in {**requests, **results}]


def _bucket(requests: list[RequestUsage], results: list[ToolResult]) -> Bucket:
    steps = [*requests, *results]
    times = [step.time for step in steps if step.time is not None]
    bucket = Bucket(min(times), max(times), steps[0].model) if times else Bucket(None, None, steps[0].model)
    bucket.tool_results, bucket.tool_bytes = len(results), sum([result.size for result in results])
    known = []
    for request in requests:
        bucket.service = request.service
        bucket.web_searches += request.web_searches
        if tokens := request.tokens:
            known.append(tokens)
            if request.partial or _lacks_input(tokens):
                bucket.partial += 1
    bucket.requests, bucket.missing = len(known), len(requests) - len(known)
    if known:
        bucket.tokens = sum_tokens(known)
        bucket.smallest, bucket.largest = min(known)[INPUT], max(known)[INPUT]
    return bucket


def _lacks_input(tokens: Tokens) -> bool:
    """Some gateways count only the output, or leave the cache's part out of the input."""
    sent, cached, written, _, output, _ = tokens
    return sent < cached + written or (sent == 0 and output > 0)


def _summary(used: ThreadUsage, buckets: list[Bucket], has_damaged_file: bool) -> ThreadSummary:
    info = used.info
    started = seconds_of(info.started)
    return ThreadSummary(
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
        damaged=used.is_damaged or has_damaged_file,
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
