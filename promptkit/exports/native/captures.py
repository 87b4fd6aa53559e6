"""Rewrite a HAR file, a cassette or a claude-tap trace without the credentials that carried its requests.

All three are trees of exchanges that name their parts alike, so one walk serves them.
"""

import base64
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from promptkit.capture.exchange import header_map, posted_to
from promptkit.capture.har import content_text
from promptkit.files.compression import body_text
from promptkit.files.json_list import BrokenJsonError, items_at
from promptkit.files.streams import open_forward, read_whole
from promptkit.files.text import TOO_DEEP, is_too_deep
from promptkit.records.errors import InputError, Problems
from promptkit.records.values import Json, JsonObject, as_object, as_text, compact, loads, pretty
from promptkit.secrets.masking import Masker
from promptkit.secrets.placeholders import MASK

_ADDRESSES = ("url", "uri", "path", "redirectURL", "upstream_base_url")
_BODIES = (
    *("postData", "content", "body", "parsed_body", "blobs"),
    *("_webSocketMessages", "sse_events", "ws_events"),
)
_BODY_TEXTS = ("text", "string", "data", "body", "content")
_MODEL_REQUEST = re.compile(r'"(?:model|messages|input|contents)\\*"\s*:')
_FORM = re.compile(r"[\w.%+-]+=[^\s&]*(?:&[\w.%+-]+=[^\s&]*)*")
_EVENT_DATA = re.compile(r"(?<![^\r\n])(data: ?)(\{[^\r\n]*)")


class CaptureMasker:
    """`expand` writes every encoded body out as text, so that redaction can search it."""

    def __init__(self, path: Path, masker: Masker, problems: Problems, *, expand: bool) -> None:
        self._path, self._masker, self._problems, self._expand = path, masker, problems, expand

    def har(self) -> str:
        data = read_whole(self._path, self._problems)
        try:
            har = loads(data)
        except (ValueError, RecursionError):
            return "".join(self._cut_har())
        masked = self.document(har)
        return data.decode("utf-8", "surrogateescape") if masked == har else pretty(masked)

    def document(self, value: Json) -> Json:
        if is_too_deep(value):
            raise InputError(f"is {TOO_DEEP}", self._path)
        return self._part("", value, {}, is_model=True)

    def _cut_har(self) -> Iterator[str]:
        """The whole entries of a damaged file. The copy ends as abruptly, so that no replay of it passes."""
        yield '{"log": {"version": "1.2", "entries": [\n'
        with open_forward(self._path, self._problems) as stream, suppress(BrokenJsonError, LookupError):
            for entry in items_at(stream, ("log", "entries")):
                yield pretty(self.document(entry)) + ",\n"
        self._problems.add("is damaged; the copy holds only the entries before the damage", self._path)

    def _part(self, name: str, value: Json, holder: JsonObject, *, is_model: bool) -> Json:
        if name in _BODIES:
            return self._body(value, holder, is_model=is_model)
        if name.lower().endswith("headers"):
            return _pairs(value, self._masker.header)
        if name in ("queryString", "params"):
            return _pairs(value, self._masker.query)
        if name.lower().endswith("cookies"):
            return []
        if isinstance(value, list):
            return [self._part("", inner, holder, is_model=is_model) for inner in value]
        if isinstance(value, dict):
            return self._object(value, is_model=_asks_a_model(value) if "request" in value else is_model)
        if isinstance(value, bytes):
            value = value.decode("utf-8", "replace")
        return self._field(name, value) if isinstance(value, str) else value

    def _field(self, name: str, value: str) -> Json:
        if name in _ADDRESSES or value.startswith(("http://", "https://", "ws://", "wss://")):
            return self._masker.request_url(value)
        if name.lower().endswith("headerstext"):
            return MASK
        return self._masker.settings({name: value})[name]

    def _object(self, value: JsonObject, *, is_model: bool) -> JsonObject:
        # A body may echo what a header held, so headers are masked first.
        order = sorted(value, key=lambda key: (key == "response", key in _BODIES))
        masked = {key: self._part(key, value[key], value, is_model=is_model) for key in order}
        if _is_expanded(value, masked):
            masked["headers"] = _without_encoding(masked.get("headers"))
        return {key: masked[key] for key in value}

    def _body(self, body: Json, message: JsonObject, *, is_model: bool) -> Json:
        """A body as text, as bytes, parsed, or in a wrapper that holds one of those."""
        if isinstance(body, str):
            return self._text(body, is_model=is_model)
        if isinstance(body, bytes):
            return self._encoded(body, message, is_model=is_model)
        if isinstance(body, list):
            return [self._body(inner, message, is_model=is_model) for inner in body]
        if not _is_wrapper(body):
            return self._masker.traffic(body) if is_model else self._masker.settings(body, is_config=True)
        if "base64" in (body.get("encoding"), body.get("_encoding")) or body.get("opcode") == 2:
            return self._encoded(body, message, is_model=is_model)
        return {
            key: self._body(inner, message, is_model=is_model)
            if key in _BODY_TEXTS
            else self._part(key, inner, body, is_model=is_model)
            for key, inner in body.items()
        }

    def _encoded(self, body: bytes | JsonObject, message: JsonObject, *, is_model: bool) -> Json:
        """It stays as it is unless it has something to hide. What cannot be decoded cannot be checked."""
        headers = header_map(message.get("headers"))
        try:
            if isinstance(body, bytes):
                text = body_text(body, headers.get("content-encoding", ""))
            elif "opcode" in body:
                text = body_text(base64.b64decode(as_text(body.get("data"))))
            else:
                text = content_text(body, headers)
        except (ValueError, TypeError) as error:
            self._problems.add(
                f"left out a body that cannot be searched for credentials: {error}", self._path
            )
            masked = ""
        else:
            masked = self._text(text, is_model=is_model)
            if masked == text and not self._expand:
                return body
        if isinstance(body, bytes):
            return masked
        if "opcode" in body:
            return body | {"opcode": 1, "data": masked}
        return {key: inner for key, inner in body.items() if not key.endswith("encoding")} | {"text": masked}

    def _text(self, text: str, *, is_model: bool) -> str:
        masker = self._masker
        if _FORM.fullmatch(text):
            return masker.url(f"?{text}")[1:]
        if not is_model:
            return str(masker.settings(text, is_config=True))
        if text.lstrip().startswith("{") or not _EVENT_DATA.search(text):
            return masker.traffic_text(text)
        return _EVENT_DATA.sub(lambda event: event[1] + masker.traffic_text(event[2]), text)


def _asks_a_model(exchange: JsonObject) -> bool:
    """Other traffic, such as the refresh of a login, has no conversation to spare and is searched whole."""
    request = as_object(exchange["request"])
    url = next((request[name] for name in _ADDRESSES if isinstance(request.get(name), str)), None)
    if url and not posted_to(url, "", {}):  # a request for a client's secret may name a model too
        return False
    for holder in (request, exchange):
        for body in (holder[name] for name in _BODIES if holder.get(name)):
            is_encoded = isinstance(body, bytes) or "base64" in as_object(body).values()
            if is_encoded or _MODEL_REQUEST.search(body if isinstance(body, str) else compact(body).decode()):
                return True
    return False


def _is_wrapper(body: Json) -> bool:
    """HAR's `{mimeType, text}` or a frame, vcrpy's `{string}`, or claude-tap's `{event, data}`."""
    keys = as_object(body).keys()
    is_har = "mimeType" in keys or ("text" in keys and keys <= {"text", "size", "encoding", "_encoding"})
    return is_har or keys == {"string"} or ("data" in keys and body.get("type") in ("send", "receive"))


def _is_expanded(message: JsonObject, masked: JsonObject) -> bool:
    """Whether a cassette's compressed bytes have become text."""

    def has_bytes(holder: JsonObject) -> bool:
        bodies = (holder.get("body"), holder.get("content"), as_object(holder.get("body")).get("string"))
        return any(isinstance(body, bytes) for body in bodies)

    return "headers" in message and has_bytes(message) and not has_bytes(masked)


def _without_encoding(headers: Json) -> JsonObject:
    return {name: value for name, value in as_object(headers).items() if name.lower() != "content-encoding"}


def _pairs(pairs: Json, mask: Callable[[str, str], str]) -> Json:
    """Names with values: as HAR's list, a list of two-item lists, or a table of values or lists of them."""

    def masked(name: Json, value: Json) -> Json:
        if isinstance(value, list):
            return [masked(name, inner) for inner in value]
        text = value.decode("utf-8", "replace") if isinstance(value, bytes) else str(value)
        return value if value is None or mask(str(name), text) == text else MASK

    def pair(given: Json) -> Json:
        if isinstance(given, dict):
            return {"name": given.get("name"), "value": masked(given.get("name"), given.get("value"))}
        return [given[0], masked(*given)] if isinstance(given, list) and len(given) == 2 else MASK

    if isinstance(pairs, dict):
        return {name: masked(name, value) for name, value in pairs.items()}
    return list(map(pair, pairs)) if isinstance(pairs, list) else pairs and MASK
