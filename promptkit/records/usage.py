"""Token counts, with one meaning across providers, and the one rule for what a request is priced by."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import cast
from urllib.parse import urlsplit

from promptkit.records.values import Json, JsonObject, as_object, as_objects, as_text

Tokens = tuple[int, int, int, int, int, int]
"""The fields of `Usage` in their order; a history holds too many responses to build one for each."""
INPUT, OUTPUT = 0, 4
"""Their places in `Tokens`."""
NO_TOKENS: Tokens = (0, 0, 0, 0, 0, 0)

_STANDARD_TERMS = frozenset({"", "auto", "default", "standard", "standard_only", "global", "not_available"})
_MAKERS = frozenset({"", "openai", "anthropic", "api.openai.com", "api.anthropic.com", "chatgpt.com"})
# OpenAI's and Vertex's regional addresses carry a surcharge for some models, which the price list lacks.
_REGIONAL_HOST = re.compile(r"\w+\.api\.openai\.com|.+-aiplatform\.googleapis\.com|aiplatform\.\w+\.rep\..+")
# The names that providers give to input, output, cache reads, cache writes and the total.
_OPENAI_COUNTS = (
    ("input_tokens", "prompt_tokens"),
    ("output_tokens", "completion_tokens"),
    ("cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens"),
    ("cache_write_tokens", "cache_creation_tokens", "cache_creation_input_tokens"),
    ("total_tokens",),
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Usage:
    """Tokens as a provider reported them.

    `cached_input` and `cache_write` are parts of `input`, `cache_write_1h` is part of
    `cache_write`, and `reasoning` is part of `output`.
    """

    input: int = 0
    cached_input: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    output: int = 0
    reasoning: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{name: getattr(self, name) + getattr(other, name) for name in self.__slots__})

    def tokens(self) -> Tokens:
        return (
            self.input,
            self.cached_input,
            self.cache_write,
            self.cache_write_1h,
            self.output,
            self.reasoning,
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Service:
    """How a request was served, where that departs from the standard terms of the model's maker."""

    tier: str | None = None
    """Such as `priority`, `flex` or `batch`."""
    speed: str | None = None
    region: str | None = None
    provider: str | None = None
    """The provider's name in the agent's settings, or the host and port that the request went to."""
    assumed: bool = False
    """Whether its price is in doubt: the tier is from today's settings, or the region may have cost more."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ExtraUsage:
    """Work that was billed with a request but lies outside its counts."""

    kind: str
    """`advisor_message`, `compaction`, `message` (declined before a fallback) or `attempt` (failed)."""
    model: str | None
    """None if it is the request's own."""
    usage: Usage | None
    """None for an attempt that was declined before it wrote anything, which may or may not be billed."""


@dataclass(frozen=True, slots=True, kw_only=True)
class CacheMiss:
    """The provider's own account of why a request missed the cache."""

    reason: str
    """The provider's word, such as `tools_changed`."""
    tokens: int | None = None


def sum_tokens(rows: Sequence[Tokens]) -> Tokens:
    if len(rows) == 1:
        return rows[0]
    return cast(Tokens, tuple(map(sum, zip(*rows, strict=True)))) or NO_TOKENS


def usage_of(tokens: Tokens) -> Usage:
    sent, cached, written, written_1h, output, reasoning = tokens
    return Usage(
        input=sent,
        cached_input=cached,
        cache_write=written,
        cache_write_1h=written_1h,
        output=output,
        reasoning=reasoning,
    )


def priced_by(
    reply: JsonObject, request: JsonObject, provider: str | None = None
) -> tuple[str | None, Service | None]:
    """A request's model and service: each as the reply states it, and failing that as the request asked.

    Both are bodies of any API, and either may be empty. `provider` is a configured name or a URL.
    """
    bodies = (as_object(reply.get("usage")), reply, request)

    def stated(key: str) -> str | None:
        return next(filter(None, (as_text(body.get(key)) for body in bodies)), None)

    model, asked = stated("model"), as_text(request.get("model"))
    # On Bedrock the price depends on the routing, which only the request's name for the model tells.
    if model and f"anthropic.{model}" in asked:
        model = asked
    tier, speed, region = stated("service_tier"), stated("speed"), stated("inference_geo")
    return model, service_of(tier, speed, region, provider, model)


@lru_cache(maxsize=256)
def service_of(
    tier: str | None = None,
    speed: str | None = None,
    region: str | None = None,
    provider: str | None = None,
    model: str | None = None,
    *,
    assumed: bool = False,
) -> Service | None:
    """The service that these words name; None for the standard one."""
    host = _host(provider or "").lower()
    lacks_region = "vertex" in host or ("bedrock" in host and (model or "").startswith("claude"))
    service = Service(
        tier=_unless_standard(tier),
        speed=_unless_standard(speed),
        region=_unless_standard(region),
        provider=None if host in _MAKERS else host,
        assumed=assumed or lacks_region or bool(_REGIONAL_HOST.fullmatch(host)),
    )
    return None if service == Service() else service


def _unless_standard(word: str | None) -> str | None:
    word = (word or "").lower()
    return None if word in _STANDARD_TERMS else word


def _host(provider: str) -> str:
    """The rest of a URL may hold credentials."""
    if "://" not in provider:
        return provider
    try:
        return urlsplit(provider).netloc.rpartition("@")[2].removesuffix(":443")
    except ValueError:
        return "unknown"


def extra_among(iterations: Sequence[ExtraUsage]) -> tuple[ExtraUsage, ...]:
    """Those iterations of a Messages reply that its own counts leave out.

    Ordinary ones only break those counts down, unless another model then took over.
    """
    serving = {step.model for step in iterations if step.kind == "fallback_message"}
    wrote = {step.model for step in iterations if step.kind == "message" and step.usage and step.usage.output}
    extra = []
    for step in iterations:
        if step.kind in ("advisor_message", "compaction"):
            extra.append(step)
        elif step.kind == "message" and serving and step.model not in serving:
            extra.append(step if step.model in wrote else replace(step, usage=None))
    return tuple(extra)


def passes_among(iterations: Sequence[ExtraUsage]) -> tuple[Usage, ...]:
    """Those iterations that a reply's own counts are the sum of, if there are several."""
    extra = {step.model for step in extra_among(iterations) if step.kind == "message"}
    own = [step for step in iterations if step.kind in ("message", "fallback_message")]
    passes = tuple(step.usage for step in own if step.usage and step.model not in extra)
    return passes if len(passes) > 1 else ()


def extra_usage(reported: JsonObject) -> tuple[ExtraUsage, ...]:
    """What the `usage` of a Messages reply reports only under `iterations`."""
    return extra_among(_iterations(reported))


def passes_of(reported: JsonObject) -> tuple[Usage, ...]:
    """The passes that the `usage` of a Messages reply is the sum of, if there are several."""
    return passes_among(_iterations(reported))


def _iterations(reported: JsonObject) -> list[ExtraUsage]:
    return [
        ExtraUsage(
            kind=as_text(step.get("type")),
            model=as_text(step.get("model")) or None,
            usage=anthropic_usage(step),
        )
        for step in as_objects(reported.get("iterations"))
    ]


def web_searches(reply: JsonObject, output: Iterable[Json]) -> int:
    """The searches that the provider ran for a reply. Messages counts them, and Responses lists them."""
    counted = as_object(as_object(reply.get("usage")).get("server_tool_use")).get("web_search_requests")
    items = map(as_object, output)
    return count_of(counted) + sum(is_web_search(item.get("type"), item.get("action")) for item in items)


def is_web_search(item_type: Json, action: Json) -> bool:
    """Whether an item of a Responses reply has a fee. Opening a page and finding in it have none."""
    return bool(item_type == "web_search_call" and as_object(action).get("type", "search") == "search")


def cache_miss_of(reply: JsonObject) -> CacheMiss | None:
    """The reason that a Messages or Responses reply gives for missing the cache, if it gives one."""
    told = as_object(as_object(reply.get("diagnostics")).get("cache_miss_reason"))
    told = told or as_object(reply.get("prompt_cache_diagnostics"))
    reason = as_text(told.get("reason") or told.get("type"))
    if reason in ("", "cache_hit"):
        return None
    tokens = told.get("cache_missed_input_tokens", told.get("cache_missed_tokens"))
    return CacheMiss(reason=reason, tokens=None if tokens is None else count_of(tokens))


def codex_usage(reported: JsonObject) -> Usage:
    """Usage as Codex saves it."""
    return Usage(
        input=count_of(reported.get("input_tokens")),
        cached_input=count_of(reported.get("cached_input_tokens")),
        cache_write=count_of(reported.get("cache_write_input_tokens")),
        output=count_of(reported.get("output_tokens")),
        reasoning=count_of(reported.get("reasoning_output_tokens")),
    )


def openai_usage(reported: JsonObject) -> Usage:
    """Usage from the Responses or the Chat Completions API, or from an imitation of them."""
    read = as_object(reported.get("input_tokens_details") or reported.get("prompt_tokens_details"))
    written = as_object(reported.get("output_tokens_details") or reported.get("completion_tokens_details"))
    counts = {key: count_of(value) for key, value in (*reported.items(), *read.items()) if value}
    sent, output, cached, cache_write, total = (
        next((counts[key] for key in keys if key in counts), 0) for keys in _OPENAI_COUNTS
    )
    rest = max(0, total - sent - output) if sent else 0
    if rest and rest in (cache_write, cached + cache_write):  # a gateway left these out of the input
        sent, rest = sent + rest, 0
    # Gemini and xAI leave reasoning out of the output, but not out of the total.
    return Usage(
        input=sent,
        cached_input=cached,
        cache_write=cache_write,
        output=output + rest,
        reasoning=count_of(written.get("reasoning_tokens")) or rest,
    )


def anthropic_usage(reported: JsonObject) -> Usage:
    """Usage from the Messages API, whose `input_tokens` leaves out cache reads and writes."""
    cached = count_of(reported.get("cache_read_input_tokens"))
    written = count_of(reported.get("cache_creation_input_tokens"))
    return Usage(
        input=count_of(reported.get("input_tokens")) + cached + written,
        cached_input=cached,
        cache_write=written,
        cache_write_1h=count_of(as_object(reported.get("cache_creation")).get("ephemeral_1h_input_tokens")),
        output=count_of(reported.get("output_tokens")),
        reasoning=count_of(as_object(reported.get("output_tokens_details")).get("thinking_tokens")),
    )


def count_of(value: Json) -> int:
    """Tools that re-save JSON turn 12 into 12.0 or "12"."""
    if isinstance(value, int):
        return value
    try:
        return int(float(value))
    except (TypeError, ValueError, OverflowError):
        return 0
