"""The request log of recent versions: settings, system prompt, tools, and a hash for each message."""

import hashlib
import re
from decimal import Decimal
from functools import cached_property, lru_cache

from promptkit.agents.claude.transcript.index import Index
from promptkit.agents.claude.transcript.nodes import OrderedPlace
from promptkit.apis.content import blocks_of
from promptkit.files.places import RecordReader
from promptkit.records.values import Json, JsonObject, as_object, as_objects, as_text, compact

_EXPONENT = re.compile(rb"e(?:[1-9]\d+|-6)[,}\]]")
_STRING_OR_NUMBER = re.compile(rb'"(?:[^"\\]++|\\.)*+"|([\d.]+e-?\d+)')
_BEYOND_16_BITS = range(0xF0, 0xF5)
"""The bytes with which such a character starts in UTF-8."""


class RequestLog:
    def __init__(self, index: Index, records: RecordReader) -> None:
        self._index, self._records = index, records
        self._request_at = lru_cache(maxsize=2)(records.at)  # each is compared with both of its neighbours
        self._latest: tuple[OrderedPlace | None, list[str]] = (None, [])
        self._shape: tuple[OrderedPlace | None, JsonObject] = (None, {})

    def shape(self, request: JsonObject) -> tuple[OrderedPlace | None, JsonObject]:
        """The system blocks and tools of a request, and where they are saved."""
        place = self._index.stored.get(as_text(request.get("shapeHash")))
        if place is not self._shape[0]:
            self._shape = place, as_object(self._records.at(place).get("shape")) if place else {}
        return self._shape

    def hashes(self, place: OrderedPlace) -> list[str] | None:
        """A request's message hashes: some of an earlier request's, then its own. None if one is lost."""
        steps: list[tuple[int, list[str]]] = []
        at = place
        while at is not self._latest[0]:
            request = self._request_at(at)
            keep = request.get("keep", 0)
            if not isinstance(keep, int):
                return None
            steps.append((keep, _tail(request)))
            if not keep:
                break
            base = self._index.logged.get(as_text(request.get("base")))
            if not base or base.order >= at.order:
                return None
            at = base
        hashes = list(self._latest[1])
        for keep, tail in reversed(steps):
            hashes[keep:] = tail
        self._latest = place, hashes
        return hashes

    def only_adds(self, earlier: OrderedPlace | None, later: OrderedPlace | None) -> bool:
        """Whether a request has the settings, prefix and messages of an earlier one, or neither is logged."""
        if not (earlier and later):
            return earlier is later
        old, new = self._request_at(earlier), self._request_at(later)
        if any(old.get(key) != new.get(key) for key in ("shapeHash", "params")):
            return False
        sent, longer = self.hashes(earlier), self.hashes(later)
        return longer[: len(sent)] == sent if sent and longer else sent == longer

    def message(self, hash: str) -> tuple[OrderedPlace, JsonObject] | None:
        """A message that the log holds in full, provided that it still has its hash."""
        if place := self._index.stored.get(hash):
            message = as_object(self._records.at(place).get("message"))
            message["content"] = blocks_of(message.get("content"))  # hashed as blocks, however it is stored
            if logged_hash(message) == hash:
                return place, message
        return None

    @cached_property
    def ever_sent(self) -> set[str]:
        return {hash for place in self._index.logged.values() for hash in _tail(self._records.at(place))}


def logged_hash(value: JsonObject) -> str:
    """SHA-256 of JSON as JavaScript writes it, with the keys in the order in which that sorts them."""
    data = compact(value, sort_keys=True)
    if any(byte in data for byte in _BEYOND_16_BITS):
        data = compact(_sorted_by_code_units(value))
    if _EXPONENT.search(data):
        data = _STRING_OR_NUMBER.sub(lambda found: _js_number(found[1]) if found[1] else found[0], data)
    return hashlib.sha256(data).hexdigest()


def _sorted_by_code_units(value: Json) -> Json:
    if isinstance(value, dict):
        keys = sorted(value, key=lambda key: key.encode("utf-16-be", "surrogatepass"))
        return {key: _sorted_by_code_units(value[key]) for key in keys}
    return list(map(_sorted_by_code_units, value)) if isinstance(value, list) else value


def _js_number(written: bytes) -> bytes:
    """JavaScript gives every exponent a sign, and writes millionths without one."""
    if written.endswith(b"e-6"):
        return f"{Decimal(written.decode()):f}".encode()
    return written if b"e-" in written else written.replace(b"e", b"e+")


def with_cache_markers(body: JsonObject, request: JsonObject) -> JsonObject:
    """The body with the request's markers. Only what holds a marker is copied."""
    for marker in as_objects(request.get("cacheControl")):
        if isinstance(path := marker.get("path"), list) and path:
            body = _marked(body, path, marker.get("value"))
    return body


def digest_of(body: JsonObject, request: JsonObject) -> str:
    """The digest covers the beta flags, which go in a header, and not `stream` or `diagnostics`."""
    covered = {key: value for key, value in body.items() if key not in ("stream", "diagnostics")}
    params = as_object(request.get("params"))
    covered |= {key: params[key] for key in ("betas", "stream", "diagnostics") if key in params}
    return logged_hash(covered)


def _marked(value: Json, path: list[Json], marker: Json) -> Json:
    if not path:
        return {**value, "cache_control": marker} if isinstance(value, dict) else value
    key = path[0]
    in_list = isinstance(value, list) and isinstance(key, int) and 0 <= key < len(value)
    if in_list or (isinstance(value, dict) and isinstance(key, str) and key in value):
        value = value.copy()
        value[key] = _marked(value[key], path[1:], marker)
    return value


def _tail(request: JsonObject) -> list[str]:
    tail = request.get("tail")
    return list(map(as_text, tail)) if isinstance(tail, list) else []
