"""Read a response body: JSON, server-sent events, or the event stream that Bedrock wraps them in."""

import binascii
import io
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from promptkit.apis.content import parsed_object
from promptkit.apis.model_api import CUT_SHORT, STREAM_DONE, Reply
from promptkit.apis.registry import APIS
from promptkit.apis.responses import is_text_delta
from promptkit.files.compression import DamagedError, body_text, expanded
from promptkit.records.rebuilt import Api
from promptkit.records.usage import anthropic_usage
from promptkit.records.values import JsonObject, as_object, as_objects

__all__ = ["CUT_SHORT", "Reply", "converse_reply", "parse_reply", "read_reply", "streamed_reply"]

_DATA = re.compile(r"^data: ?(.*)", re.MULTILINE)
_CONVERSE_USAGE = re.compile(r'"usage":\s*')
_CONVERSE_TIER = re.compile(r'"serviceTier":\s*\{\s*"type":\s*"(\w+)"')
# Found by their text, since recorders that save a body as text spoil the binary frames around them.
_BEDROCK_EVENT = re.compile(
    r'"bytes": ?"((?:[A-Za-z0-9+/]{4})*+[A-Za-z0-9+/=]{0,4})"|(\{"[Mm]essage":.*?"\})'
)


def read_reply(api: Api, data: bytes, content_encoding: str = "") -> Reply:
    """The reply in the bytes of a response body. Never raises."""
    try:
        return parse_reply(api, body_text(data, content_encoding))
    except ValueError as error:
        if not isinstance(error.__cause__, DamagedError):
            return Reply(error=f"the response could not be read: {error}")
    start = bytearray()  # a client may hang up after the last event, before the compressed data has ended
    with suppress(DamagedError):
        for chunk in expanded(io.BytesIO(data), deflate=content_encoding == "deflate"):
            start += chunk
    return parse_reply(api, start.decode("utf-8", "replace")) if start else Reply(error=CUT_SHORT)


def parse_reply(api: Api, text: str) -> Reply:
    """The reply in a response body. Never raises."""
    if text.lstrip().startswith("{"):
        return APIS[api].reply(parsed_object(text) or {"error": "the response is not valid JSON"})
    if ":message-type" in text[:200]:
        return streamed_reply(api, _bedrock_events(text))
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if not _DATA.search(text):
        return Reply(error=" ".join(text[:200].split()) or None)
    return streamed_reply(api, _server_sent_events(text))


def converse_reply(model: str, text: str) -> Reply:
    """Only the usage in a reply of Bedrock's Converse API, which comes last whether it is streamed or not."""
    try:
        reported = as_object(json.JSONDecoder().raw_decode(_CONVERSE_USAGE.split(text)[-1])[0])
    except (ValueError, RecursionError):
        reported = {}
    if "inputTokens" not in reported:
        return Reply()
    for_an_hour = (each for each in as_objects(reported.get("cacheDetails")) if each.get("ttl") == "1h")
    counts = {
        "input_tokens": reported["inputTokens"],
        "output_tokens": reported.get("outputTokens"),
        "cache_read_input_tokens": reported.get("cacheReadInputTokens"),
        "cache_creation_input_tokens": reported.get("cacheWriteInputTokens"),
        "cache_creation": {"ephemeral_1h_input_tokens": next(for_an_hour, {}).get("inputTokens")},
    }
    tiers = _CONVERSE_TIER.findall(text)
    tier = {"service_tier": tiers[-1]} if tiers else {}
    return Reply(usage=anthropic_usage(counts), details={"model": model} | tier)


def streamed_reply(api: Api, events: Iterable[JsonObject]) -> Reply:
    stream = APIS[api].reply_stream()
    for event in events:
        stream.add(event)
    return stream.reply()


def _server_sent_events(text: str) -> Iterator[JsonObject]:
    for block in text.split("\n\n"):
        data = "\n".join(_DATA.findall(block))
        if data and not is_text_delta(data):
            yield STREAM_DONE if data == "[DONE]" else parsed_object(data)


def _bedrock_events(text: str) -> Iterator[JsonObject]:
    for encoded, exception in _BEDROCK_EVENT.findall(text):
        if exception:
            yield {"error": next(iter(parsed_object(exception).values()), "failed")}
        else:
            try:
                yield parsed_object(binascii.a2b_base64(encoded).decode("utf-8", "replace"))
            except binascii.Error:
                return
