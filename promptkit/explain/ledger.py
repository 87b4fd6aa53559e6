"""Every token of every request of a thread, worked out in one pass."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, zip_longest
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
        self.thread, self.requests, self._tracer = thread, thread.requests(), tracer or Tracer()
        inherited = None if only else _inheritance(thread, self._tracer)
        tracker = PieceTracker(thread, self._tracer, inherited.sizes if inherited else ())
        watch, answers = CacheWatch(thread), {}
        self._outlines: dict[int, RequestOutline] = {}
        before_rewrites = {request.index - 1 for request in self.requests if request.after}
        for visit in visits(thread, [only] if only else conversation(thread)):
            index = visit.request.index
            self._outlines[index], answers[index] = tracker.follow(visit), watch.judge(visit)
            if index in before_rewrites:
                tracker.trace()  # while the thread still has this context at hand
        tracker.trace()
        self.pieces, self._estimators = tracker.pieces, estimators(list(self._outlines.values()))
        sizer = Sizer(inherited)
        self.sized = dict(self._sizes(sizer))
        if not only:
            _MEASURED[thread] = self._tracer, sizer
        for before, index in pairwise(self.sized):
            # After a sum of several passes the count falls, though nothing was dropped.
            if (dropped := self.sized[index].dropped) and not self.requests[before - 1].passes:
                answers[index] = watch.with_dropped(answers[index], dropped)
        self.cache = [
            answers.get(request.index) or first_of_its_kind(request, "It is no part of the conversation.")
            for request in self.requests
        ]

    def request(self, index: int | None = None) -> RequestContext:
        """Request number `index`, or the last one."""
        rebuilt = self.thread.rebuild(index)
        request = self.requests[rebuilt.index - 1]
        if request.index not in self._outlines:
            return Ledger(self.thread, self._tracer, only=request).request(request.index)
        pointers = pointers_in(rebuilt, self._outlines[request.index].pieces())
        held, usage = self._held_by(request.index), reported(request)
        return RequestContext(
            thread=self.thread.info.id,
            index=request.index,
            input=usage.input if usage else None,
            unsaved=sum(sized.tokens for sized in held if sized.piece.role == "unsaved"),
            unexplained=sum(sized.tokens for sized in held if sized.piece.role == "unexplained"),
            items=tuple(
                item
                for sized in held
                if sized.piece.role not in UNPLACED
                for item in self._items(sized, pointers[sized.piece])
            ),
        )

    def layers(self) -> list[dict[str, int]]:
        """Each request's tokens by kind of origin, with `unsaved` and `unexplained`, for a chart."""
        layers, totals = [], Counter[str]()
        summed, done = list[SizedPiece](), 0
        for request in self.requests:
            if sized := self.sized.get(request.index):
                if sized.shared is not summed:
                    kept = min(done, identical_length(summed, sized.shared))
                    totals.subtract(_by_kind(summed[kept:done]))
                    summed, done = sized.shared, kept
                totals.update(_by_kind(summed[done : sized.length]))
                done, layer = sized.length, totals
            else:
                layer = _by_kind(self._held_by(request.index) if request.index in self._outlines else [])
            layers.append({kind: tokens for kind, tokens in layer.items() if tokens})
        return layers

    @cached_property
    def first_requests(self) -> dict[Piece, int]:
        """The first request that held each piece."""
        first: dict[Piece, int] = {}
        done: dict[int, int] = {}
        for index, outline in self._outlines.items():
            for piece in outline.shared[done.get(id(outline.shared), 0) : outline.length]:
                first.setdefault(piece, index)
            done[id(outline.shared)] = outline.length
        return first

    def _sizes(self, sizer: Sizer) -> Iterator[tuple[int, SizedRequest]]:
        outlines = list(self._outlines.values())
        for outline, following in zip_longest(outlines, outlines[1:]):
            request = outline.request
            if usage := outline.usage:
                answer = outline.shared[outline.length : following.length] if following else ()
                ran_tool = bool(request.web_searches or request.passes) or any(
                    piece.hosted for piece in answer
                )
                yield (
                    request.index,
                    sizer.size(outline, usage, self._estimators[request.model], ran_tool=ran_tool),
                )

    def _held_by(self, index: int) -> list[SizedPiece]:
        """Without usage, a request keeps the sizes of the last one that had it, and the rest is estimated."""
        if sized := self.sized.get(index):
            return sized.shared[: sized.length]
        outline, counted = self._outlines[index], list(self.sized)
        place, estimator = bisect_left(counted, index), self._estimators[outline.request.model]
        known = {each.piece: each for each in self._held_by(counted[place - 1])} if place else {}
        return [
            known.get(piece) or SizedPiece(piece, estimator.of(piece), "estimated")
            for piece in outline.pieces()
        ]

    def _items(self, sized: SizedPiece, pointer: str) -> Iterator[LedgerItem]:
        piece = sized.piece
        is_shared_out = len(piece.credits) > 1 and sized.basis == "measured"
        for credit, tokens in zip(piece.credits, shared_out(piece, sized.tokens), strict=True):
            is_tool_text = piece.is_tool_text(credit)
            yield LedgerItem(
                pointer=pointer,
                origin=credit.origin,
                tokens=tokens,
                basis="divided" if is_shared_out else sized.basis,
                call_id=piece.call_id,
                tool=piece.name if is_tool_text else "",
                detail=piece.detail if is_tool_text else "",
                first_request=self.first_requests[piece],
            )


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


def shared_out(piece: Piece, amount: int) -> list[int]:
    """An amount shared out among a piece's credits by their length."""
    if len(piece.credits) == 1:
        return [amount]
    return apportion(amount, [credit.characters for credit in piece.credits])


def _by_kind(held: list[SizedPiece]) -> Counter[str]:
    totals = Counter[str]()
    for sized in held:
        piece = sized.piece
        if piece.role in UNPLACED:
            totals[piece.role] += sized.tokens
        else:
            for credit, tokens in zip(piece.credits, shared_out(piece, sized.tokens), strict=True):
                totals[credit.kind] += tokens
    return totals
