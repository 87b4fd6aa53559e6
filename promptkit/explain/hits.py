"""What two requests' reported usage says about the cache, by each provider's rules."""

from collections.abc import Iterable
from datetime import timedelta
from itertools import pairwise
from typing import get_args

from promptkit.records.rebuilt import Api, RequestInfo
from promptkit.records.usage import Usage

_FRAMING = 2
"""So few tokens are the markup around a cache marker, and no text."""
_STEP = 128
_BLOCK = 1024 + _STEP
"""A provider that caches unasked keeps whole blocks, so up to this much of a prompt's end is never cached."""


def reported(request: RequestInfo) -> Usage | None:
    """A request's usage, if the provider counted its input. Some gateways report zeros."""
    return request.usage if request.usage and request.usage.input > 0 else None


def at_start(request: RequestInfo) -> Usage | None:
    """The usage that shows what a request found in the cache. A hosted tool makes the model read again."""
    return request.passes[0] if request.passes else reported(request)


def at_end(request: RequestInfo) -> Usage | None:
    """The usage that shows what a request left in the cache."""
    return request.passes[-1] if request.passes else reported(request)


def lost_tokens(api: Api, before: Usage, now: Usage) -> int:
    """The tokens that one request left in the cache and the next did not read."""
    lost = min(_left_in_cache(api, before), now.input) - now.cached_input
    if api == "messages":
        return lost if lost > _FRAMING else 0
    went_back = now.cached_input < before.cached_input and lost >= _STEP
    return lost if lost > _BLOCK or went_back else 0


def may_have_losses(requests: Iterable[RequestInfo]) -> bool:
    """Whether one of the requests lost tokens by any API's rules. Only its body tells the API."""
    steps = ((at_end(before), at_start(now)) for before, now in pairwise(filter(reported, requests)))
    apis = get_args(Api)
    return any(before and now and lost_tokens(api, before, now) for before, now in steps for api in apis)


def is_full_hit(api: Api, before: Usage, now: Usage) -> bool:
    """Whether the provider read back all that it had cached, which proves that the prefix is the same."""
    slack = _FRAMING if api == "messages" else _STEP - 1
    return now.cached_input > 0 and now.cached_input >= _left_in_cache(api, before) - slack


def lifetime(api: Api, last_write: Usage | None) -> timedelta:
    """How long a provider promises to keep an unused prefix, going by the last usage that shows a write."""
    if last_write and last_write.cache_write_1h:
        return timedelta(hours=1)
    return timedelta(minutes=30 if last_write and api != "messages" else 5)


def _left_in_cache(api: Api, usage: Usage) -> int:
    if api == "messages" or usage.cache_write:
        return usage.cached_input + usage.cache_write
    return usage.input
