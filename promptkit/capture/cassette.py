"""Cassettes of vcrpy and go-vcr, in YAML or JSON. Loading builds plain data, whatever tags a file holds."""

from collections.abc import Iterator
from email.utils import parsedate_to_datetime
from functools import partial
from pathlib import Path

import yaml

from promptkit.capture.damage import Damage, lost_at
from promptkit.capture.exchange import Exchange, HttpCall, header_map, http_exchange, status_of
from promptkit.files.compression import body_text
from promptkit.files.streams import read_whole
from promptkit.files.text import MAX_NESTING
from promptkit.records.errors import InputError, Problems
from promptkit.records.transcript import parse_time
from promptkit.records.values import Json, JsonObject, as_object, as_text, compact, loads

_MAX_ALIASED_GROWTH = 100
"""How many times its own size a cassette may grow to when its YAML aliases are written out."""


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """The safe loader, which also reads the tags that Python 2 wrote on text, and leaves dates as text."""


for _tag in ("python/unicode", "python/str", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", yaml.SafeLoader.construct_scalar)


def read_exchanges(path: Path, problems: Problems) -> Iterator[Exchange]:
    damage = Damage(problems)
    interactions = as_object(load_cassette(path, damage)).get("interactions")
    if not isinstance(interactions, list):
        raise InputError("a cassette needs a list at `interactions`", path)
    for number, interaction in enumerate(interactions, 1):
        if exchange := _exchange(as_object(interaction), f"{path} interaction {number}", problems):
            yield exchange
    for loss in damage.losses():
        yield lost_at(str(path), loss.cause)


def _exchange(interaction: JsonObject, source: str, problems: Problems) -> Exchange | None:
    request, response = as_object(interaction.get("request")), as_object(interaction.get("response"))
    url = as_text(request.get("uri") or request.get("url"))
    if not url or not response:  # YAML that is cut short is often still valid
        return Exchange(source=source, unreadable="the interaction lacks its URL or its response")
    call = HttpCall(
        method=as_text(request.get("method")),
        url=url,
        headers=request.get("headers"),
        sent=partial(_text, request),
        received=partial(_text, response),
        source=source,
    )
    exchange = http_exchange(call, problems)
    if exchange is None:
        return None
    exchange.time = parse_time(_iso_date(header_map(response.get("headers")).get("date", "")))
    statuses = (
        as_object(response.get("status")).get("code"),
        response.get("status_code"),
        response.get("code"),
    )
    exchange.status = next(filter(None, map(status_of, statuses)), None)
    return exchange


def load_cassette(path: Path, problems: Problems) -> Json:
    data = read_whole(path, problems)
    try:
        if data.lstrip().startswith(b"{"):
            return loads(data)
        _check_limits(data, path)
        return yaml.load(data, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise InputError(f"invalid or unsafe YAML: {error.problem}", path, line) from error
    except (yaml.YAMLError, ValueError, LookupError, RecursionError) as error:
        raise InputError(f"not a readable cassette: {error}", path) from error


def _check_limits(data: bytes, path: Path) -> None:
    """Deep nesting would crash the C loader, and a few nested aliases can stand for gigabytes."""
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    total = 0
    for event in yaml.parse(data, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
            total += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = total - start
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = len(event.value) + 1
            total += sizes[event.anchor]
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in sizes:
                raise InputError(f"the alias *{event.anchor} names no finished value", path)
            total += sizes[event.anchor]
        if len(opened) > MAX_NESTING:
            raise InputError(f"nested deeper than the limit of {MAX_NESTING} levels", path)
        if total > _MAX_ALIASED_GROWTH * len(data):
            raise InputError(f"its aliases expand past {_MAX_ALIASED_GROWTH} times its size", path)


def _text(message: JsonObject) -> str:
    """vcrpy's `body`, its older `content` for httpx, or the `parsed_body` that some projects save."""
    if message.get("parsed_body") is not None:
        return compact(message["parsed_body"]).decode()
    body = message.get("body", message.get("content"))
    if isinstance(body, dict) and body and "string" not in body:  # a client that was given JSON, not bytes
        return compact(body).decode()
    body = body.get("string") if isinstance(body, dict) else body
    encoding = header_map(message.get("headers")).get("content-encoding", "")
    return body_text(body, encoding) if isinstance(body, bytes) else as_text(body)


def _iso_date(http_date: str) -> str:
    try:
        return parsedate_to_datetime(http_date).isoformat()
    except (ValueError, OverflowError):
        return ""
