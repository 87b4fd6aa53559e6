"""Count journals and captures, which have no survey, by reading them as threads."""

from collections.abc import Iterator
from dataclasses import astuple
from pathlib import Path
from typing import cast

from promptkit.agents.discovery import Found, histories
from promptkit.agents.survey import (
    RequestUsage,
    ThreadUsage,
    Tokens,
    ToolResult,
    seconds_of,
    text_size,
    title_of,
)
from promptkit.files.formats import CAPTURES, PROTOCOLS, Format
from promptkit.reading import open_files
from promptkit.records.errors import InputError, Problems
from promptkit.records.sources import Sources
from promptkit.records.thread import Thread
from promptkit.records.usage import Usage


def read_shares(told: str, paths: list[Path], problems: Problems) -> Iterator[ThreadUsage]:
    try:
        threads = open_files(Found([], {told: paths}), histories() | PROTOCOLS, Sources(), problems)
        if not threads and (told in CAPTURES or told == Format.JOURNAL):
            from promptkit.capture.threads import open_threads

            threads = open_threads(told, paths, Sources(), problems)
        yield from [_share_of(thread) for thread in threads]
    except InputError as error:
        if len(paths) == 1:
            problems.add(error.cause, error.path or paths[0], error.line)
        else:  # one bad file must not cost the others
            yield from (share for path in paths for share in read_shares(told, [path], problems))


def _share_of(thread: Thread) -> ThreadUsage:
    """Usage comes from the thread's requests, or where it has none, from the ends of its turns."""
    from promptkit.protocols.transcript import UNCOUNTED

    share = ThreadUsage(thread.info, "", None, [], [])
    turns: list[RequestUsage] = []
    model, time = None, seconds_of(thread.info.started)
    for entry in thread.entries():
        model, time = entry.model or model, seconds_of(entry.time) or time
        if entry.inherited:
            continue
        if entry.kind == "user":
            share.title = share.title or title_of([entry.text])
        elif entry.kind == "tool_result":
            share.results.append(ToolResult("", None, None, time, model, text_size(entry.text)))
        elif entry.kind == "turn_end" or entry.label == UNCOUNTED:
            turns.append(_spend(time, model, entry.usage))
    for request in thread.requests():
        sent = seconds_of(request.time)
        if request.refused:
            continue
        own = _spend(sent, request.model, request.usage, request.response_id)
        own.partial = request.partial
        for spend in (own, *(_spend(sent, one.model or request.model, one.usage) for one in request.extra)):
            spend.service = request.service
            share.requests.append(spend)
    share.by_turn = bool(turns) and not share.requests
    share.requests, share.updated = share.requests or turns, time
    return share


def _spend(
    time: float | None, model: str | None, usage: Usage | None, response_id: str | None = None
) -> RequestUsage:
    return RequestUsage(
        "", None, None, time, model, cast(Tokens, astuple(usage)) if usage else None, response_id
    )
