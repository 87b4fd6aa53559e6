"""Count the files that have no survey, such as journals, captures and databases, by reading their threads."""

from collections.abc import Container, Iterator
from pathlib import Path

from promptkit.agents.discovery import Found
from promptkit.agents.survey import (
    AgentTotal,
    RequestUsage,
    ThreadUsage,
    ToolResult,
    seconds_of,
    text_size,
    title_of,
)
from promptkit.files.formats import CAPTURES
from promptkit.reading import open_files
from promptkit.records.errors import InputError, Problems
from promptkit.records.rebuilt import RequestInfo
from promptkit.records.sources import Sources
from promptkit.records.thread import Thread
from promptkit.records.usage import Service, Usage


def read_usages(
    format: str, paths: list[Path], problems: Problems, leave_out: Container[str]
) -> list[ThreadUsage]:
    try:
        threads = _open(format, paths, problems)
        return [thread_usage(thread) for thread in threads if thread.info.id not in leave_out]
    except InputError as error:
        if len(paths) > 1:  # one bad file must not cost the others
            return [used for path in paths for used in read_usages(format, [path], problems, leave_out)]
        problems.add(error.cause, error.path or paths[0], error.line)
        return []


def _open(format: str, paths: list[Path], problems: Problems) -> list[Thread]:
    if format in CAPTURES:
        from promptkit.capture.threads import open_threads

        return open_threads(format, paths, Sources(), problems)
    return open_files(Found([], {format: paths}), frozenset({format}), Sources(), problems)


def thread_usage(thread: Thread) -> ThreadUsage:
    """Usage comes from the thread's requests, or where it has none, from the ends of its turns."""
    from promptkit.protocols.reader import ProtocolThread
    from promptkit.protocols.transcript import UNCOUNTED

    requests = [*thread.requests(), *thread.side_requests()]
    title, model, time = title_of([thread.title()]), None, seconds_of(thread.info.started)
    if requests:
        model = requests[0].model
    turns, results = [], []
    for entry in thread.entries():
        model, time = entry.model or model, seconds_of(entry.time) or time
        if entry.inherited:
            continue
        if entry.kind == "user":
            title = title or title_of([entry.text])
        elif entry.kind == "tool_result":
            results.append(
                ToolResult(
                    key="", scope=None, ordinal=None, time=time, model=model, size=text_size(entry.text)
                )
            )
        elif entry.kind == "turn_end" or entry.label == UNCOUNTED:
            service = thread.service_of(entry.turn) if isinstance(thread, ProtocolThread) else None
            turns.append(_request_usage(time, model, service, entry.usage))
    billed = [part for request in requests if not request.refused for part in _billed(request)]
    return ThreadUsage(
        info=thread.info,
        title=title,
        updated=time,
        requests=billed if requests else turns,
        results=results,
        by_turn=bool(turns) and not requests,
        is_captured=thread.basis == "capture",
        is_damaged=thread.is_damaged(),
        agent_totals=[
            AgentTotal(name or None, usage.tokens()) for name, usage in thread.own_totals().items()
        ],
    )


def _billed(request: RequestInfo) -> Iterator[RequestUsage]:
    time = seconds_of(request.reported or request.time)
    own = _request_usage(time, request.model, request.service, Usage() if request.summed else request.usage)
    own.response_id, own.partial, own.web_searches = (
        request.response_id,
        request.partial,
        request.web_searches,
    )
    yield own
    for extra in request.extra:
        yield _request_usage(time, extra.model or request.model, request.service, extra.usage)


def _request_usage(
    time: float | None, model: str | None, service: Service | None, usage: Usage | None
) -> RequestUsage:
    tokens = usage.tokens() if usage else None
    return RequestUsage(
        key="", scope=None, ordinal=None, time=time, model=model, tokens=tokens, service=service
    )
