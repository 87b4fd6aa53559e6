"""Requests as saved history implies them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from promptkit.records.pointers import replaced
from promptkit.records.usage import CacheMiss, ExtraUsage, Service, Usage
from promptkit.records.values import Json, JsonObject

Api = Literal["responses", "messages", "chat"]

ITEMS_KEY: Mapping[Api, str] = {"responses": "input", "messages": "messages", "chat": "messages"}

GAP = "[…]"
"""Stands, in a text that is shown to people, for wording that history does not hold."""


@dataclass(frozen=True, slots=True, kw_only=True)
class RequestInfo:
    """What is known of a request without building its body."""

    index: int
    """Counts from 1 within the thread, inherited requests left out."""
    purpose: Literal["turn", "compaction", "side"] = "turn"
    """A `side` request, such as one for a title, is billed but is no part of the conversation."""
    model: str | None = None
    """The model that answered, or failing that the one that was asked."""
    response_id: str | None = None
    time: datetime | None = None
    usage: Usage | None = None
    """None where history holds no usage for it, which is not the same as zero."""
    after: tuple[Literal["compaction", "rollback"], ...] = ()
    """What rewrote the context since the thread's previous request."""
    service: Service | None = None
    """None for the standard terms of the model's maker."""
    effort: str | None = None
    """The level of thinking that the user chose, where history records it but not how it was sent."""
    extra: tuple[ExtraUsage, ...] = ()
    """What was billed with this request beyond `usage`. A usage report counts each as a request."""
    passes: tuple[Usage, ...] = ()
    """What `usage` is the sum of, where the model read its context again after each hosted tool."""
    partial: bool = False
    """Whether `usage` was saved before the response ended, and so may be too low."""
    refused: bool = False
    """Whether the provider turned the attempt away, so that it used no tokens."""
    summed: bool = False
    """Whether its tokens were saved only as part of the next request's `usage`, so that none are missing."""
    web_searches: int = 0
    """Those that the provider ran for it, each of which has a fee."""
    cache_miss: CacheMiss | None = None
    reported: datetime | None = None
    """When its usage was reported, where history tells that apart from `time`."""

    @property
    def counted_at(self) -> float | None:
        """The moment that decides its day and its price, in seconds since 1970."""
        time = self.reported or self.time
        return time.timestamp() if time else None

    def __post_init__(self) -> None:
        if self.usage and not (self.usage.input or self.usage.output):  # a gateway's way to say nothing
            object.__setattr__(self, "usage", None)


@dataclass(frozen=True, slots=True, kw_only=True)
class Rebuilt:
    """One request, rebuilt from history and pinned sources alone.

    Bodies of one thread share their items: copy before changing one.
    """

    thread: str
    index: int
    response_id: str | None
    api: Api
    body: JsonObject
    unknown: tuple[str, ...] = ()
    """Pointers to what the sources cannot tell. Each holds None in `body`."""
    excerpts: Mapping[str, tuple[str | None, ...]] = field(default_factory=dict)
    """For an unknown text, the pieces of it that history does hold, in order. None is missing wording."""
    assumed: tuple[str, ...] = ()
    """Pointers to settings that history does not record, rendered at their defaults."""
    alternatives: Mapping[str, Json] = field(default_factory=dict)
    """For an assumed pointer that can hold only one other value, that value.

    None means absence. The pointer's own value leaves open only the assumed places inside it.
    """
    could_hold: Mapping[str, Callable[[Json], bool]] = field(default_factory=dict, compare=False, repr=False)
    """For a place whose other values are too many to list, whether the agent could have sent a value."""
    probed: tuple[str, ...] = ()
    """Pointers to what came from running the agent, not from history."""
    unseen_tools: tuple[str, ...] = ()
    """Patterns for the names of tools that a probe cannot see, and that a probed list may have held too."""
    hashes: Mapping[str, str] = field(default_factory=dict)
    """The pinned SHA-256 of a text that history lacks, by which a recorded one can still be recognised."""
    notes: tuple[str, ...] = ()
    """Sentences for people: why something is unknown, and how to supply it."""

    def body_with_excerpts(self) -> JsonObject:
        """The body to show and search: each text that is known in part holds that part, with `GAP` marks."""
        body = self.body
        for pointer, pieces in self.excerpts.items():
            body = replaced(body, pointer, excerpt_text(pieces))
        return body


@dataclass(frozen=True, slots=True, kw_only=True)
class DigestCheck:
    """The digest that an agent logged for a request, beside that of the reconstruction."""

    logged: str
    rebuilt: str | None
    """None if part of the request is unknown."""


def excerpt_text(pieces: Iterable[str | None]) -> str:
    """A text that is known in part, as it is shown. Origins count their offsets in this."""
    return "".join(GAP if piece is None else piece for piece in pieces)
