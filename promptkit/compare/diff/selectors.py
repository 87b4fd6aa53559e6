"""What the sides of a diff name: `SOURCE` or `SOURCE@SELECTOR`."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Union

from promptkit.agents.discovery import Found, find
from promptkit.apis.parts import ITEM_FIELDS
from promptkit.capture.threads import CapturedThread
from promptkit.compare.origins import ThreadOrigins
from promptkit.compare.sides import Side
from promptkit.files.streams import read_whole
from promptkit.reading import History, open_found
from promptkit.records.errors import InputError, Problems, StrPath
from promptkit.records.rebuilt import Api, Rebuilt
from promptkit.records.sources import Sources
from promptkit.records.thread import Thread
from promptkit.records.values import Json, JsonObject, as_object, as_objects, loads
from promptkit.secrets.masking import Masker

if TYPE_CHECKING:
    from promptkit.records.request import Request
    from promptkit.records.wire import Wire

Selection = Union[StrPath, JsonObject, Rebuilt, "Request", "Wire"]
"""One side of a comparison as it is given: a path with an optional `@selector`, or a request itself."""

LAST = -1

_REQUEST = re.compile(r"(?:(?P<thread>.+):)?(?P<number>\d{1,6}|last)")


@dataclass(frozen=True)
class LazyRequest:
    """A request that is built only when its turn comes."""

    build: Callable[[], Side]
    number: int | None = None
    """Its number in its thread, if the thread accounts for it."""
    name: str = ""
    position: int | None = None
    """Its place in the order of sending, if nothing names its thread, so that the thread is a guess."""

    def side(self) -> Side:
        return replace(self.build(), name=self.name)


@dataclass(frozen=True)
class Opened:
    """The threads under a path, and how to list the requests of each."""

    history: History
    requests_of: Callable[[Thread], list[LazyRequest]]


@dataclass(frozen=True)
class Run:
    """Requests by thread. A single request is a run of one."""

    threads: dict[str, list[LazyRequest]]
    last: Callable[[], LazyRequest]
    is_single: bool


def split_selector(selection: StrPath) -> tuple[str, str | None]:
    """The longest start that is a path is the source, since paths and thread names may hold `@` too."""
    text = os.fspath(selection)
    cuts = [place for place, character in enumerate(text) if character == "@" and place]
    if os.path.exists(text) or not cuts or "/" in text[cuts[-1] :]:
        return text, None
    cut = next((cut for cut in reversed(cuts) if os.path.exists(text[:cut])), cuts[-1])
    return text[:cut], text[cut + 1 :]


def open_rebuilt(found: Found, sources: Sources, problems: Problems) -> Opened:
    return Opened(open_found(found, sources, problems), rebuilt_requests)


def open_run(
    selection: Selection,
    name: str,
    sources: Sources,
    problems: Problems,
    open_path: Callable[[Found, Sources, Problems], Opened] = open_rebuilt,
) -> Run:
    """The requests that a selection names. `name` serves for one that is no path."""
    if not isinstance(selection, str | os.PathLike):
        return _single(LazyRequest(partial(_side_of_object, selection, name), name=name))
    source, selector = split_selector(selection)
    found = find(source, problems)
    if found.unrecognised == found.roots:
        if selector:
            raise InputError(f"is no history or capture, so @{selector} selects nothing in it", source)
        return _single(LazyRequest(partial(_side_of_file, source, problems), name=source))
    return _selected(open_path(found, sources, problems), source, selector)


def rebuilt_requests(thread: Thread) -> list[LazyRequest]:
    origins = ThreadOrigins(thread)
    return [
        LazyRequest(partial(side_of_request, thread, request.index, origins), request.index)
        for request in thread.requests()
    ]


def side_of_request(thread: Thread, index: int, origins: ThreadOrigins) -> Side:
    name = f"{thread.info.id} #{index}"
    if isinstance(thread, CapturedThread):
        return replace(Side.of_wire(thread.wires[index - 1], name), origins=origins.of_request(index))
    return Side.of_rebuilt(thread.rebuild(index), name, origins.of_request(index))


def select(history: History, source: str, selector: str | None) -> tuple[Sequence[Thread], int | None]:
    """The threads that a selector names, and the number if it names one request. The last is `LAST`."""
    if not selector:
        return history.threads, None
    if request := _REQUEST.fullmatch(selector):
        number = LAST if request["number"] == "last" else int(request["number"])
        return [_thread(history, source, request["thread"])], number
    return [_thread(history, source, selector.removesuffix(":"))], None


def _thread(history: History, source: str, id: str | None) -> Thread:
    try:
        return history.thread(id)
    except InputError as error:
        raise InputError(error.cause.replace("--thread", "@THREAD:N"), source) from error


def _selected(opened: Opened, source: str, selector: str | None) -> Run:
    history = opened.history

    def named(thread: Thread) -> list[LazyRequest]:
        start = f"{source}@" if len(history.threads) == 1 else f"{source}@{thread.info.id}:"
        requests = opened.requests_of(thread)
        return [replace(each, name=each.name or f"{start}{each.number}") for each in requests]

    def one(thread: Thread, number: int) -> LazyRequest:
        fitting = [each for each in named(thread) if number in (LAST, each.number)]
        if not fitting:
            thread.rebuild(None if number == LAST else number)  # it says which requests there are
            raise InputError(f"no capture holds that request of thread {thread.info.id}", source)
        return fitting[-1]

    threads, number = select(history, source, selector)
    if number is not None:
        return _single(one(threads[0], number))
    requests = {thread.info.id: listed for thread in threads if (listed := named(thread))}
    if not requests:
        raise InputError("holds no model request", source)
    return Run(
        requests,
        lambda: one(threads[0] if selector else _thread(history, source, None), LAST),
        is_single=False,
    )


def _single(request: LazyRequest) -> Run:
    return Run({"": [request]}, lambda: request, is_single=True)


def _side_of_object(selection: object, name: str) -> Side:
    from promptkit.framing.layouts import Framed, as_sent, frame
    from promptkit.records.request import Request
    from promptkit.records.wire import Wire

    if isinstance(selection, Rebuilt):
        return Side.of_rebuilt(selection)
    if isinstance(selection, Wire):
        return Side.of_wire(selection)
    if isinstance(selection, Request):
        framed = as_sent(frame(selection))
        return Side(Masker().traffic(framed.body), api=framed.api)
    from promptkit.framing.plain import flatten

    if not _is_body(selection):
        raise InputError(
            f"{name} is no request: give a Request, a path, or a body with `input` or `messages`"
        )
    body, _ = flatten(selection)
    framed = as_sent(Framed(api=_api_of(body), body=body, texts={}))
    return Side(Masker().traffic(framed.body), api=framed.api, is_api_guessed=True)


def _side_of_file(path: str, problems: Problems) -> Side:
    """A bare body, or one as `promptkit render --json` prints it."""
    try:
        document = loads(read_whole(path, problems))
    except (ValueError, RecursionError) as error:
        raise InputError(f"is no history, capture, pinned version or JSON body: {error}", path) from error
    body = document if _is_body(document) else as_object(document).get("body")
    if not _is_body(body):
        raise InputError("is JSON, but no request body: it has neither `input` nor `messages`", path)
    listed = document.get("unknown") if body is not document else None
    unknown = tuple(map(str, listed)) if isinstance(listed, list) else ()
    return Side(
        Masker().traffic(body),
        api=_api_of(as_object(body)),
        unknown=unknown,
        is_rebuilt=body is not document,
        is_api_guessed=True,
    )


def _is_body(value: Json) -> bool:
    return any(name in as_object(value) for name in ITEM_FIELDS)


def _api_of(body: JsonObject) -> Api:
    """The API that a bare body is for, told from its shape."""
    if "input" in body:
        return "responses"
    messages, tools = as_objects(body["messages"]), as_objects(body.get("tools"))
    if "system" in body or any("input_schema" in tool for tool in tools):
        return "messages"
    only_chat = any(message.get("role") in ("system", "developer", "tool") for message in messages)
    return "chat" if only_chat or tools or "max_tokens" not in body else "messages"
