"""Every token of every request of a thread, worked out in one pass.

ledger = Ledger(thread)
ledger.request(9).items    # what fills request 9
ledger.cache[8].cause      # why it missed the cache
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from weakref import WeakKeyDictionary

from promptkit.explain.blame import Tracer
from promptkit.explain.cache import CacheBreak, CacheWatch, first_of_its_kind
from promptkit.explain.estimates import estimators
from promptkit.explain.hits import reported
from promptkit.explain.outlines import PieceTracker, RequestOutline, pointers_in
from promptkit.explain.pieces import Piece
from promptkit.explain.prefix import identical_length
from promptkit.explain.sizing import Basis, SizedPiece, SizedRequest, Sizer, apportion
from promptkit.explain.visits import conversation, visits
from promptkit.records.errors import PromptkitError
from promptkit.records.rebuilt import RequestInfo
from promptkit.records.text import Origin
from promptkit.records.thread import Thread

UNPLACED = ("unsaved", "unexplained")
"""The roles of tokens that have no text, and so no origin."""

_MEASURED = WeakKeyDictionary[Thread, tuple[Tracer, Sizer]]()
"""For the forks of each open thread: its pieces' sizes, and what traced them."""


@dataclass(frozen=True, slots=True, kw_only=True)
class LedgerItem:
    """The part of a tool, block, call or result that has one origin."""

    pointer: str
    origin: Origin
    tokens: int
    basis: Basis
    """`measured` by the provider's counts, `divided` from a measured sum by size, or `estimated`."""
    call_id: str | None = None
    """Set on a tool call and its result."""
    tool: str = ""
    """The tool that it declares, calls or answers for."""
    detail: str = ""
    """What that call was given, in short."""
    first_request: int = 0
    """The thread's first request that held it."""

    @property
    def is_declaration(self) -> bool:
        return bool(self.tool) and "/tools/" in self.pointer


@dataclass(frozen=True, slots=True, kw_only=True)
class RequestContext:
    """What fills one request. The items, `unsaved` and `unexplained` add up to `input`."""

    thread: str
    index: int
    input: int | None
    """The provider's count. Where history has none, new items are estimated."""
    unsaved: int
    """What history shows to be there without holding its text, such as an older system prompt."""
    unexplained: int
    """Growth that nothing in history accounts for. It is negative if the count fell for no such reason."""
    items: tuple[LedgerItem, ...]


class Ledger:
    """The tokens and the cache losses of a thread's requests."""

    requests: Sequence[RequestInfo]
    cache: list[CacheBreak]
    """One answer for each request, without prices or origins."""
    pieces: list[Piece]
    """All that the thread added to its context, in order."""
    sized: dict[int, SizedRequest]
    """By request, for those of the conversation whose input the provider counted."""

    def __init__(
        self, thread: Thread, tracer: Tracer | None = None, *, only: RequestInfo | None = None
    ) -> None:
        """`only` is a side request to size alone."""
        self._tracer = tracer or Tracer()
        inherited = None if only else _inheritance(thread, self._tracer)
        self.thread, self.requests = thread, thread.requests()
        tracker, watch = (
            PieceTracker(thread, self._tracer, inherited.sizes if inherited else ()),
            CacheWatch(),
        )
        self._positions: dict[int, RequestOutline] = {}
        answers = {}
        for visit in visits(thread, [only] if only else conversation(thread)):
            request = visit.request
            self._positions[request.index] = tracker.follow(visit)
            answers[request.index] = watch.judge(visit)
            if any(later.after for later in self.requests[request.index : request.index + 1]):
                tracker.trace()  # while the thread still has this context at hand
        tracker.trace()
        self.pieces, self._estimators = tracker.pieces, estimators(list(self._positions.values()))
        self._sizer = Sizer(inherited)
        self.sized = dict(self._sizes())
        if not only:
            _MEASURED[thread] = self._tracer, self._sizer
        for index, sized in self.sized.items():
            if sized.dropped_reasoning:
                answers[index] = watch.with_dropped_reasoning(
                    answers[index], sized.dropped_reasoning, sized.dropped_from
                )
        self.cache = [
            answers.get(request.index) or first_of_its_kind(request, "It is no part of the conversation.")
            for request in self.requests
        ]

    def request(self, index: int | None = None) -> RequestContext:
        """Request number `index`, or the last one."""
        rebuilt = self.thread.rebuild(index)
        index = rebuilt.index
        if index not in self._positions:
            return Ledger(self.thread, self._tracer, only=self.requests[index - 1]).request(index)
        request, pointers = self.requests[index - 1], pointers_in(rebuilt, self._positions[index].pieces())
        slots, usage = self._slots(index), reported(request)
        return RequestContext(
            thread=self.thread.info.id,
            index=index,
            input=usage.input if usage else None,
            unsaved=sum(slot.tokens for slot in slots if slot.piece.role == "unsaved"),
            unexplained=sum(slot.tokens for slot in slots if slot.piece.role == "unexplained"),
            items=tuple(
                item
                for slot in slots
                if slot.piece.role not in UNPLACED
                for item in self._items(slot, pointers[slot.piece])
            ),
        )

    def layers(self) -> list[dict[str, int]]:
        """Each request's tokens by kind of origin, with `unsaved` and `unexplained`, for a chart."""
        layers, totals = [], Counter[str]()
        summed, done = list[SizedPiece](), 0
        for request in self.requests:
            if sized := self.sized.get(request.index):
                if sized.slots is not summed:
                    kept = min(done, identical_length(summed, sized.slots))
                    totals.subtract(_by_kind(summed[kept:done]))
                    summed, done = sized.slots, kept
                totals.update(_by_kind(summed[done : sized.length]))
                done, layer = sized.length, totals
            else:
                layer = _by_kind(self._slots(request.index) if request.index in self._positions else [])
            layers.append({kind: tokens for kind, tokens in layer.items() if tokens})
        return layers

    @cached_property
    def first_requests(self) -> dict[Piece, int]:
        """The first request that held each piece."""
        first: dict[Piece, int] = {}
        done: dict[int, int] = {}
        for index, (_, outline, length) in self._positions.items():
            for piece in outline[done.get(id(outline), 0) : length]:
                first.setdefault(piece, index)
            done[id(outline)] = length
        return first

    def _sizes(self) -> Iterator[tuple[int, SizedRequest]]:
        positions = list(self._positions.values())
        for position, following in zip_longest(positions, positions[1:]):
            request, outline, length = position
            if usage := reported(request):
                answer = outline[length : following.length] if following else ()
                searches = any(piece.hosted for piece in answer)
                estimator = self._estimators[request.model]
                yield request.index, self._sizer.size(position, usage, estimator, searches=searches)

    def _slots(self, index: int) -> list[SizedPiece]:
        if sized := self.sized.get(index):
            return sized.slots[: sized.length]
        request, outline, length = self._positions[index]
        counted = list(self.sized)
        earlier = counted[: bisect_left(counted, index)][-1:]
        known = {slot.piece: slot for at in earlier for slot in self._slots(at)}
        return [
            known.get(piece) or SizedPiece(piece, self._estimators[request.model].of(piece), "estimated")
            for piece in outline[:length]
        ]

    def _items(self, slot: SizedPiece, pointer: str) -> Iterator[LedgerItem]:
        piece = slot.piece
        parts = by_origin(piece, slot.tokens)
        for origin, tokens in parts:
            item = LedgerItem(
                pointer=pointer,
                origin=origin,
                tokens=tokens,
                basis="divided" if len(parts) > 1 and slot.basis == "measured" else slot.basis,
                first_request=self.first_requests[piece],
            )
            if is_tool_text(piece, origin):
                item = replace(item, call_id=piece.call_id, tool=piece.name, detail=piece.detail)
            yield item


def _inheritance(thread: Thread, tracer: Tracer) -> Sizer | None:
    """The sizes measured in the thread that this one forked from. Each ancestor is gone through once."""
    ancestors: list[Thread] = []
    parent = thread.forked_from
    while parent and parent is not thread and parent not in ancestors and not _measured(parent, tracer):
        ancestors.append(parent)
        parent = parent.forked_from
    for ancestor in reversed(ancestors):
        _MEASURED[ancestor] = tracer, Sizer()  # stays if it cannot be read, or descends from itself
        with suppress(PromptkitError):
            Ledger(ancestor, tracer)
    return _measured(thread.forked_from, tracer) if thread.forked_from else None


def _measured(thread: Thread, tracer: Tracer) -> Sizer | None:
    traced_by, sizer = _MEASURED.get(thread, (None, None))
    return sizer if traced_by == tracer else None


def by_origin(piece: Piece, amount: int) -> list[tuple[Origin, int]]:
    """An amount shared out among a piece's origins by their length."""
    if len(piece.origins) == 1:
        return [(piece.origins[0][0], amount)]
    shares = apportion(amount, [length for _, length in piece.origins])
    return [(origin, share) for (origin, _), share in zip(piece.origins, shares, strict=True)]


def is_tool_text(piece: Piece, origin: Origin) -> bool:
    """Whether this part of a piece belongs to its tool, as a reminder inside a result does not."""
    if piece.role == "result":
        return origin.kind == "tool" or len(piece.origins) == 1
    return piece.role in ("call", "tool")


def _by_kind(slots: list[SizedPiece]) -> Counter[str]:
    totals = Counter[str]()
    for piece, tokens, _ in slots:
        if piece.role in UNPLACED:
            totals[piece.role] += tokens
        else:
            for origin, share in by_origin(piece, tokens):
                totals[origin.kind] += share
    return totals
