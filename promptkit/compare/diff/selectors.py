"""What the sides of a diff name: `SOURCE` or `SOURCE@SELECTOR`."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Union

from promptkit.agents.discovery import find
from promptkit.apis.parts import ITEM_FIELDS, items_of
from promptkit.compare.sides import Side, held_items
from promptkit.files.streams import read_whole
from promptkit.reading import History, open_found
from promptkit.records.errors import InputError, Problems, StrPath
from promptkit.records.rebuilt import Api, Rebuilt
from promptkit.records.sources import Sources
from promptkit.records.thread import Thread
from promptkit.records.values import Json, JsonObject, as_object, as_objects, loads

if TYPE_CHECKING:
    from promptkit.records.request import Request
    from promptkit.records.wire import Wire

Operand = Union[StrPath, JsonObject, Rebuilt, "Request", "Wire"]

_REQUEST = re.compile(r"(?:(?P<thread>.+):)?(?P<number>\d{1,6}|last)")


@dataclass(frozen=True)
class Pending:
    """A request that is built only when its turn comes."""

    name: str
    side: Callable[[], Side]


@dataclass(frozen=True)
class Run:
    """Requests by thread. A single request is a run of one."""

    threads: dict[str, list[Pending]]
    last: Callable[[], Pending]
    is_single: bool


def split_selector(operand: StrPath) -> tuple[str, str | None]:
    """The longest start that is a path is the source, since paths and thread names may hold `@` too."""
    text = os.fspath(operand)
    cuts = [place for place, character in enumerate(text) if character == "@" and place]
    if os.path.exists(text) or not cuts or "/" in text[cuts[-1] :]:
        return text, None
    cut = next((cut for cut in reversed(cuts) if os.path.exists(text[:cut])), cuts[-1])
    return text[:cut], text[cut + 1 :]


def open_run(operand: Operand, name: str, sources: Sources, problems: Problems) -> Run:
    """The requests that an operand names. `name` serves for one that is no path."""
    if not isinstance(operand, str | os.PathLike):
        return _single(Pending(name, partial(_side_of_object, operand, name)))
    source, selector = split_selector(operand)
    found = find(source, problems)
    if found.unrecognised == found.roots:
        if selector:
            raise InputError(f"is no history or capture, so @{selector} selects nothing in it", source)
        return _single(Pending(source, partial(_side_of_file, source, problems)))
    return _selected(open_found(found, sources, problems), source, selector)


def side_of_request(thread: Thread, index: int, name: str | None = None) -> Side:
    rebuilt = thread.rebuild(index)
    # A capture's expanded delta holds the server's own copies of earlier outputs.
    is_expanded = thread.basis == "capture" and rebuilt.body.get("previous_response_id")
    held = len(items_of(rebuilt.body)) if is_expanded else None
    name = name or f"{thread.info.id} #{index}"
    return Side(rebuilt.body, name, rebuilt.api, thread, index, rebuilt.unknown, held)


def _selected(history: History, source: str, selector: str | None) -> Run:
    request = _REQUEST.fullmatch(selector or "")

    def pending(thread: Thread, index: int | None) -> Pending:
        index = thread.rebuild(index).index if index is None or request else index
        name = f"{source}@{index}" if len(history.threads) == 1 else f"{source}@{thread.info.id}:{index}"
        return Pending(name, partial(side_of_request, thread, index, name))

    def chosen(id: str | None) -> Thread:
        try:
            return history.thread(id)
        except InputError as error:
            raise InputError(error.cause.replace("--thread", "@THREAD:N"), source) from error

    if request:
        number = None if request["number"] == "last" else int(request["number"])
        return _single(pending(chosen(request["thread"]), number))
    threads = [chosen(selector.removesuffix(":"))] if selector else history.threads
    requests = {
        thread.info.id: [pending(thread, info.index) for info in thread.requests()]
        for thread in threads
        if thread.requests()
    }
    if not requests:
        raise InputError("holds no model request", source)
    return Run(requests, lambda: pending(threads[0] if selector else chosen(None), None), is_single=False)


def _single(request: Pending) -> Run:
    return Run({"": [request]}, lambda: request, is_single=True)


def _side_of_object(operand: object, name: str) -> Side:
    from promptkit.framing.layouts import frame
    from promptkit.records.request import Request
    from promptkit.records.wire import Wire

    if isinstance(operand, Rebuilt):
        return Side(operand.body, name, operand.api, unknown=operand.unknown)
    if isinstance(operand, Wire):
        unknown = ("/input",) if operand.carried is None else ()
        return Side(operand.body(), name, operand.api, unknown=unknown, held=held_items(operand))
    if isinstance(operand, Request):
        framed = frame(operand)
        return Side(framed.body, name, framed.api)
    from promptkit.framing.plain import flatten

    if not _is_body(operand):
        raise InputError(
            f"{name} is no request: give a Request, a path, or a body with `input` or `messages`"
        )
    body, _ = flatten(operand)
    return Side(body, name, api_of(body))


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
    return Side(as_object(body), path, api_of(as_object(body)), unknown=unknown)


def _is_body(value: Json) -> bool:
    return any(name in as_object(value) for name in ITEM_FIELDS)


def api_of(body: JsonObject) -> Api:
    """The API that a bare body is for, told from its shape."""
    if "messages" not in body:
        return "responses"
    messages, tools = as_objects(body["messages"]), as_objects(body.get("tools"))
    if "system" in body or any("input_schema" in tool for tool in tools):
        return "messages"
    only_chat = any(message.get("role") in ("system", "developer", "tool") for message in messages)
    return "chat" if only_chat or tools or "max_tokens" not in body else "messages"
