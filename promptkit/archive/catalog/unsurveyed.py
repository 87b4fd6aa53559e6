"""Count journals, protocol logs and captures, which have no survey, by reading them as threads."""

from collections.abc import Iterator
from pathlib import Path

from promptkit.agents.discovery import Found, histories
from promptkit.agents.survey import (
    AgentTotal,
    RequestUsage,
    ThreadUsage,
    ToolResult,
    seconds_of,
    text_size,
    title_of,
)
from promptkit.files.formats import CAPTURES, PROTOCOLS
from promptkit.reading import open_files
from promptkit.records.errors import InputError, Problems
from promptkit.records.rebuilt import RequestInfo
from promptkit.records.sources import Sources
from promptkit.records.thread import Thread
from promptkit.records.usage import Usage


def read_usages(told: str, paths: list[Path], problems: Problems) -> Iterator[ThreadUsage]:
    try:
        threads = open_files(Found([], {told: paths}), histories() | PROTOCOLS, Sources(), problems)
        if told in CAPTURES:
            from promptkit.capture.threads import open_threads

            threads = open_threads(told, paths, Sources(), problems)
        yield from [thread_usage(thread) for thread in threads]
    except InputError as error:
        if len(paths) == 1:
            problems.add(error.cause, error.path or paths[0], error.line)
        else:  # one bad file must not cost the others
            yield from (used for path in paths for used in read_usages(told, [path], problems))


def thread_usage(thread: Thread) -> ThreadUsage:
    """Usage comes from the thread's requests, or where it has none, from the ends of its turns."""
    from promptkit.protocols.reader import ProtocolThread
    from promptkit.protocols.transcript import UNCOUNTED

    used = ThreadUsage(
        thread.info, title_of([thread.title()]), None, [], [], is_captured=thread.basis == "capture"
    )
    turns: list[RequestUsage] = []
    requests = (*thread.requests(), *thread.side_requests())
    model, time = requests[0].model if requests else None, seconds_of(thread.info.started)
    for entry in thread.entries():
        model, time = entry.model or model, seconds_of(entry.time) or time
        if entry.inherited:
            continue
        if entry.kind == "user":
            used.title = used.title or title_of([entry.text])
        elif entry.kind == "tool_result":
            used.results.append(ToolResult("", None, None, time, model, text_size(entry.text)))
        elif entry.kind == "turn_end" or entry.label == UNCOUNTED:
            turns.append(_request_usage(time, model, entry.usage))
            turns[-1].service = thread.service_of(entry.turn) if isinstance(thread, ProtocolThread) else None
    for request in requests:
        if not request.refused:
            used.requests += _billed(request)
    if total := thread.own_total():
        used.agent_totals = [AgentTotal("unknown", total.tokens())]
    used.by_turn = bool(turns) and not requests
    used.requests, used.updated = used.requests if requests else turns, time
    return used


def _billed(request: RequestInfo) -> Iterator[RequestUsage]:
    time = seconds_of(request.reported or request.time)
    own = _request_usage(time, request.model, Usage() if request.summed else request.usage)
    own.response_id, own.partial = request.response_id, request.partial
    for part in (
        own,
        *(_request_usage(time, one.model or request.model, one.usage) for one in request.extra),
    ):
        part.service = request.service
        yield part


def _request_usage(time: float | None, model: str | None, usage: Usage | None) -> RequestUsage:
    return RequestUsage("", None, None, time, model, usage.tokens() if usage else None)
