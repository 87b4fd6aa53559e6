"""A run in a form that people can review: YAML, in which each text stands once and keeps its lines.

A request that is `like` an earlier one gives only the fields that differ, and the items after the first
`keeps`. It holds what a journal's wires hold, less the times.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import msgspec
import yaml

from promptkit.apis.parts import items_field
from promptkit.apis.registry import APIS
from promptkit.files.text import read_text
from promptkit.files.writing import write_file
from promptkit.journal.wires import index_wires
from promptkit.records.errors import InputError, Problems, StrPath
from promptkit.records.values import Json, JsonObject, as_object, compact, loads
from promptkit.secrets.names import is_sensitive
from promptkit.secrets.replacing import Secrets

VERSION = 1
SUFFIX = ".yaml"

_HEADING = "# A run that promptkit plays to a test. `pytest --promptkit-record` brings it up to date.\n"
_SENT = ("api", "url", "transport", "purpose", "attempt", "thread", "start", "headers")
_REPLIED = ("status", "response_id", "output", "usage", "error", "details", "steers")
_UNSETTLED = re.compile(
    r"accept.*|connection|content-.*|transfer-encoding|(x-(client-)?)?request-id|x-stainless-.*"
)
"""Headers that change with a body's length, a request or the SDK's version, and tell a reviewer nothing."""
_LINES_TAG = "!lines"
# YAML cannot show these, or a space at the end of a line, in a block of text.
_NEEDS_QUOTES = re.compile(
    r"[^\n -~\xa0-\u2027\u202f-\u2065\u206a-\ud7ff\ue000-\ufefe\uff00-\ufffd\U00010000-\U0010fffe]"
)
_DIRECTION_MARK = re.compile(r"[\u202a-\u202e\u2066-\u2069]")
"""These reorder what a reviewer sees, and PyYAML leaves them raw even between quotes."""


def exchanges_in(journal: StrPath) -> list[JsonObject]:
    """Each request of a journal, whole, with its `reply`."""
    exchanges = []
    for wire in index_wires(journal, Problems()).values():
        sent, reply = msgspec.to_builtins(wire.record), msgspec.to_builtins(wire.reply) or {}
        sent["headers"] = {
            name: value
            for name, value in sorted(wire.record.headers.items())
            if not _UNSETTLED.fullmatch(name)
        }
        try:
            body = wire.body()
        except ValueError as error:
            raise InputError(
                f"request {wire.record.wire} cannot be stored: {error}", journal, wire.line
            ) from None
        exchange = {name: sent[name] for name in _SENT if sent.get(name)}
        exchange |= {"body": body, "reply": {name: reply[name] for name in _REPLIED if name in reply}}
        exchanges.append(loads(compact(exchange)))
    return exchanges


def redacted(
    exchanges: Sequence[JsonObject], earlier: Mapping[str, str]
) -> tuple[list[JsonObject], dict[str, int]]:
    """The exchanges with placeholders for secrets, and how many new secrets there were of each kind.

    `earlier` has the secret of each placeholder that the stored run holds already.
    """
    secrets, text = Secrets(earlier=earlier), compact(exchanges).decode()
    secrets.learn(text)
    secrets.add(value for name, value in os.environ.items() if is_sensitive(name) and value in text)
    return loads(secrets.hide(text)), secrets.counts()


def write_journal(exchanges: Sequence[JsonObject], path: Path) -> Path:
    """Request n stands on line 2n."""
    lines = [compact({"promptkit_journal": 1})]
    for number, exchange in enumerate(exchanges, 1):
        sent = {name: exchange[name] for name in _SENT if name in exchange}
        reply = exchange.get("reply")
        lines.append(
            compact({"type": "wire", "wire": number, **sent, "text": compact(exchange["body"]).decode()})
        )
        lines.append(compact({"type": "reply", "wire": number, **reply}) if reply else b"")
    write_file(path, b"\n".join([*lines, b""]))
    return path


def to_yaml(exchanges: Sequence[JsonObject]) -> str:
    exchanges = [_whole(exchange, ()) for exchange in exchanges]  # in one order, with no empty field
    requests = [_shortened(exchange, exchanges[:place]) for place, exchange in enumerate(exchanges)]
    document = {"promptkit_run": VERSION, "requests": requests}
    text = yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1 << 30)
    return _HEADING + _DIRECTION_MARK.sub(lambda mark: f"\\u{ord(mark[0]):04X}", text)


def read_run(path: Path) -> list[JsonObject]:
    return from_yaml(read_text(path), path)


def from_yaml(text: str, path: Path) -> list[JsonObject]:
    try:
        document = as_object(yaml.load(text, _Loader))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise InputError(f"is not usable YAML: {error.problem}", path, line) from None
    except (yaml.YAMLError, RecursionError, ValueError, TypeError) as error:
        raise InputError(f"is not usable YAML: {error}", path) from None
    if document.get("promptkit_run") != VERSION:
        raise InputError(f"is not a stored run: it lacks `promptkit_run: {VERSION}`", path)
    exchanges: list[JsonObject] = []
    try:
        for request in document["requests"]:
            exchanges.append(_whole(request, exchanges))
    except (LookupError, TypeError, ValueError, AttributeError):
        cause = f"it needs a `body` and an `api` ({', '.join(APIS)}), or must be `like` an earlier request"
        raise InputError(f"request {len(exchanges) + 1} cannot be read: {cause}", path) from None
    return exchanges


def _shortened(exchange: JsonObject, earlier: Sequence[JsonObject]) -> JsonObject:
    body, key = exchange["body"], items_field(exchange["body"])
    likeness = [(_shared_size(body, one["body"]), place) for place, one in enumerate(earlier)]
    size, place = max(likeness, default=(0, 0))
    if not size:
        return exchange
    model = earlier[place]
    short: JsonObject = {"like": place + 1}
    if keeps := len(list(_shared_items(body, model["body"]))):
        short["keeps"] = keeps
    short |= {name: exchange.get(name) for name in _SENT if exchange.get(name) != model.get(name)}
    if gone := [name for name in model["body"] if name not in body]:
        short["without"] = gone
    own = {name: value for name, value in body.items() if not _repeats(model["body"], name, value)}
    return short | {"body": own | ({key: body[key][keeps:]} if keeps else {}), "reply": exchange["reply"]}


def _whole(request: JsonObject, earlier: Sequence[JsonObject]) -> JsonObject:
    model: JsonObject = {"body": {}}
    if "like" in request:
        model = dict(enumerate(earlier, 1))[request["like"]]
    body = {name: value for name, value in model["body"].items() if name not in request.get("without", ())}
    body |= request["body"]
    if keeps := request.get("keeps"):
        key = items_field(body)
        body[key] = model["body"][key][:keeps] + request["body"][key]
    exchange = {name: value for name in _SENT if (value := request.get(name, model.get(name)))}
    if exchange["api"] not in APIS:
        raise ValueError
    return exchange | {"body": body, "reply": dict(request.get("reply") or {})}


def _repeats(body: JsonObject, name: str, value: Json) -> bool:
    """Compared as text, since a model sees the order of a schema's keys, and `1` is not `true`."""
    return name in body and body[name] == value and compact(body[name]) == compact(value)


def _shared_items(body: JsonObject, other: JsonObject) -> Iterator[bytes]:
    ours, theirs = body.get(items_field(body)), other.get(items_field(body))
    if isinstance(ours, list) and isinstance(theirs, list) and items_field(body) == items_field(other):
        for mine, their in zip(map(compact, ours), map(compact, theirs), strict=False):
            if mine != their:
                return
            yield mine


def _shared_size(body: JsonObject, other: JsonObject) -> int:
    fields = (
        value for name, value in body.items() if name != items_field(body) and _repeats(other, name, value)
    )
    return sum(map(len, (*map(compact, fields), *_shared_items(body, other))))


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Json) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.Node:
        needs_quotes = bool(_NEEDS_QUOTES.search(text))
        if "\n" not in text:
            return self.represent_scalar("tag:yaml.org,2002:str", text, '"' if needs_quotes else None)
        if not needs_quotes and not re.search(r" (\n|\Z)|\A\s|\n\n\Z", text):
            return self.represent_scalar("tag:yaml.org,2002:str", text, "|")
        lines = [self.represent_scalar("tag:yaml.org,2002:str", line, '"') for line in text.split("\n")]
        return yaml.SequenceNode(_LINES_TAG, lines, flow_style=False)


class _Loader(yaml.SafeLoader):
    def compose_node(self, parent: Json, index: Json) -> Json:
        if self.check_event(yaml.AliasEvent):  # a few of them can stand for gigabytes
            raise yaml.MarkedYAMLError(problem="a stored run has no aliases", problem_mark=self.get_mark())
        return super().compose_node(parent, index)

    def construct_lines(self, node: Json) -> str:
        return "\n".join(map(str, self.construct_sequence(node)))


_Dumper.add_representer(str, _Dumper.represent_text)
_Loader.add_constructor(_LINES_TAG, _Loader.construct_lines)
