"""Give each piece its tokens from the counts that the provider reported.

What a request adds to the one before is the difference of their inputs. The reply accounts for its
output count, and the rest belongs to what came with it, as long as that is a size which such text
can have. Otherwise the text is estimated, and the difference stays unexplained.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from promptkit.explain.estimates import FRAME, NOISE, Estimator, Extent
from promptkit.explain.outlines import RequestOutline
from promptkit.explain.pieces import ANY_SIZE, WRITTEN, Piece, Role
from promptkit.records.usage import Usage

Basis = Literal["measured", "divided", "estimated"]
Dropping = Literal["reasoning dropped", "hosted tool", "context edited"]

_HEAD_REASONS = ("tools_changed", "system_changed")
_LEAST_NOISE = 30


class SizedPiece(Struct, frozen=True, gc=False):
    piece: Piece
    tokens: int
    basis: Basis


class Dropped(NamedTuple):
    """Tokens that the provider stopped counting, though the request did not change."""

    why: Dropping
    tokens: int
    start: int
    """How many tokens came before the first of them."""


class SizedRequest(Struct, frozen=True, gc=False):
    """A request as the first `length` of some sized pieces, whose tokens add up to its input.

    Requests share one list until a piece in it leaves or changes its size.
    """

    shared: list[SizedPiece]
    length: int
    dropped: Dropped | None


def apportion(total: int, weights: Sequence[int]) -> list[int]:
    """Whole numbers in proportion to the weights, which add up to `total`."""
    if not any(weights):
        weights = [1] * len(weights)
    whole, reached, given, shares = sum(weights), 0, 0, []
    for weight in weights:
        reached += weight
        rounded = (2 * total * reached + whole) // (2 * whole)
        shares.append(rounded - given)
        given = rounded
    return shares


class Sizer:
    """Takes a thread's requests with reported usage in order. A fork starts from its parent's sizes."""

    _outline: RequestOutline
    _estimator: Estimator
    """With `_outline`, those of the request at hand."""

    def __init__(self, parent: "Sizer | None" = None) -> None:
        self.sizes: dict[Piece, SizedPiece] = dict(parent.sizes) if parent else {}
        self._followers: dict[Piece, tuple[Piece, ...]] = dict(parent._followers) if parent else {}
        """Tokens with no place in the body, which stay as long as the piece that they came with."""
        self._drops_reasoning: dict[str | None, bool] = dict(parent._drops_reasoning) if parent else {}
        self._droppable: list[Piece] = []
        """The reasoning and the hosted tools' results in context, which a provider may stop counting."""
        self._last: RequestOutline | None = None
        self._last_usage = Usage()
        self._shared: list[SizedPiece] = []
        self._resized: set[Piece] = set()
        self._dropped = Counter[Dropping]()

    def size(
        self, outline: RequestOutline, usage: Usage, estimator: Estimator, *, ran_tool: bool
    ) -> SizedRequest:
        """`ran_tool` says that the provider ran a tool for its answer, and counted the results as input."""
        self._outline, self._estimator = outline, estimator
        added = self._only_added()
        new, growth = (added, usage.input - self._last_usage.input) if added else self._rewritten(usage)
        reply = self._size_reply(new, growth)
        rest = [piece for piece in new if piece not in self.sizes]
        growth -= self._tokens(reply)
        extent = estimator.extent(rest)
        if self._droppable and self._has_dropped_reasoning(rest, extent, growth):
            growth += self._drop_reasoning()
        self._size_rest(
            reply, rest, extent, growth, ran_tool=ran_tool or any(piece.hosted for piece in reply)
        )
        self._droppable += [piece for piece in rest if piece.role == "reasoning"]
        sized = self._lay_out(added, usage.input)
        self._last, self._last_usage = outline, usage
        return sized

    def _only_added(self) -> list[Piece]:
        """The new pieces, or none if the request does anything else than add new pieces to the last."""
        last, outline = self._last, self._outline
        added = outline.shared[last.length : outline.length] if last and last.shared is outline.shared else []
        return added if self.sizes.keys().isdisjoint(added) else []

    def _rewritten(self, usage: Usage) -> tuple[list[Piece], int]:
        """The pieces that have no size yet, and the tokens that the others do not account for."""
        if "compaction" in self._outline.request.after:
            self._followers.clear()
        pieces = self._outline.pieces()
        kept = self._with_followers(piece for piece in pieces if piece in self.sizes)
        self._droppable = [sized.piece for sized in kept if sized.tokens and _is_droppable(sized.piece)]
        new = [piece for piece in pieces if piece not in self.sizes]
        return new, usage.input - sum(sized.tokens for sized in kept)

    def _lay_out(self, added: list[Piece], total: int) -> SizedRequest:
        if not added:
            self._shared = self._with_followers(self._outline.pieces())
        elif self._resized.issubset(added):
            self._shared += self._with_followers(added)
            self._resized.clear()
        else:
            self._shared = self._shared + self._with_followers(added)
        start, at = total, len(self._shared)
        while self._resized and at:
            at -= 1
            piece = self._shared[at].piece
            self._shared[at] = self.sizes[piece]
            start -= self.sizes[piece].tokens
            self._resized.discard(piece)
        self._resized.clear()
        dropped = None
        if self._dropped:
            dropped = Dropped(max(self._dropped, key=self._dropped.__getitem__), self._dropped.total(), start)
            self._dropped.clear()
        return SizedRequest(self._shared, len(self._shared), dropped)

    def _size_reply(self, new: list[Piece], growth: int) -> list[Piece]:
        """Size the last response by its output count and give its pieces, if the count can be theirs."""
        reply, usage = self._last_reply(new), self._last_usage
        thoughts = [piece for piece in reply if piece.role == "reasoning"]
        spoken = [piece for piece in reply if piece.role != "reasoning"]
        said, extent = usage.output - usage.reasoning if spoken else 0, self._estimator.extent(spoken)
        expected = extent.expected
        if self._last and self._last.request.partial and usage.output < (1 - 2 * NOISE) * expected:
            return []  # the count was saved before the reply ended
        is_too_high = said > 2 * expected + FRAME and not (thoughts or usage.reasoning)
        if is_too_high and growth - self._estimator.extent(new).expected < (said - expected) / 2:
            return []  # the count covers reasoning that is never sent back
        is_counted = bool(usage.reasoning or not (thoughts and spoken))
        if not is_counted:
            said = min(expected, said * expected // (expected + self._estimator.of_text(thoughts)))
        if not extent.least <= said <= extent.most:
            return []
        self._divide(spoken, said, is_counted=is_counted)
        self._divide(thoughts, usage.output - said, is_counted=is_counted)
        self._droppable += thoughts
        return reply

    def _last_reply(self, new: list[Piece]) -> list[Piece]:
        """What the model wrote just after the last request's end."""
        if not self._last:
            return []
        if self._last.shared is not self._outline.shared:
            pieces, end = self._outline.pieces(), self._last.end
            new = pieces[pieces.index(end) + 1 :] if end in pieces else []
        reply = []
        for piece in new:
            if piece in self.sizes or not (piece.role in WRITTEN or piece.hosted):
                break
            if piece.role in WRITTEN:
                reply.append(piece)
        return reply

    def _has_dropped_reasoning(self, rest: list[Piece], extent: Extent, growth: int) -> bool:
        """Some models stop counting earlier reasoning when a turn starts. The counts tell which do."""
        starts_turn = any(piece.role == "input" for piece in rest)
        if not (starts_turn or growth < extent.least):
            return False
        held, fall = self._tokens(self._droppable), extent.expected - growth
        noise = NOISE * extent.expected + _LEAST_NOISE
        fits = (1 - NOISE) * held - noise <= fall <= (1 + 2 * NOISE) * held + noise
        if not starts_turn:
            return fits and held > noise
        model, would_show = self._outline.request.model, held > 3 * noise
        if would_show and (fits or abs(fall) <= noise):
            self._drops_reasoning[model] = fits
            return fits
        did_before = self._drops_reasoning.get(model, False)
        if would_show:
            return did_before and fall > held / 2
        return did_before or (fits and growth < extent.least)

    def _drop_reasoning(self) -> int:
        """Give the number of tokens that this takes away."""
        tokens = self._tokens(self._droppable)
        for piece in self._droppable:
            why: Dropping = "reasoning dropped" if piece.role == "reasoning" else "hosted tool"
            self._dropped[why] += self.sizes[piece].tokens
            self._resize(piece, 0, "measured")
        self._droppable = []
        return tokens

    def _size_rest(
        self, reply: list[Piece], rest: list[Piece], extent: Extent, growth: int, *, ran_tool: bool
    ) -> None:
        change = growth - extent.expected
        is_near = abs(change) <= NOISE * extent.expected + FRAME
        if not is_near and (
            self._put_on_hosted_tool(rest, change, ran_tool=ran_tool) or self._put_on_kept(rest, change)
        ):
            self._estimate(rest)
        elif not is_near and change < 0 and self._outline.clearable:
            self._estimate(rest)
            self._clear_oldest(-change)
        elif not self._share(rest, extent, growth):
            self._estimate(rest)
            if reply and is_near and growth + self._tokens(reply) > 0:
                self._rescale([*reply, *rest], change)
            else:
                self._follow("unexplained", change)

    def _put_on_hosted_tool(self, rest: list[Piece], change: int, *, ran_tool: bool) -> bool:
        """A hosted tool's results come and go with no text to show for them."""
        if change > 0 and ran_tool and not any(piece.most_unseen for piece in rest if piece.role != "tool"):
            self._droppable.append(self._follow("unsaved", change))
            return True
        results = [piece for piece in self._droppable if piece.role == "unsaved"]
        if not 0 < -change <= self._tokens(results):
            return False
        self._rescale(results, change)
        self._dropped["hosted tool"] -= change
        return True

    def _put_on_kept(self, rest: list[Piece], change: int) -> bool:
        """Unsaved tools and instructions take a change if there is a sign of one. So does a new tokenizer."""
        request = self._outline.request
        other_model = bool(self._last and self._last.request.model != request.model)
        head_changed = request.cache_miss and request.cache_miss.reason in _HEAD_REASONS
        compacted = "compaction" in request.after and not any(piece.most_unseen for piece in rest)
        if self._last and not (compacted or other_model or head_changed):
            return False
        kept = [piece for piece in self._outline.pieces() if piece in self.sizes]
        head = [piece for piece in kept if piece.most_unseen == ANY_SIZE][:1]
        tokens = self._tokens(head)
        if head and tokens + change >= 0 and not (other_model and abs(change) > NOISE * tokens):
            self._rescale(head, change)
        elif other_model and 2 * abs(change) < self._tokens(kept):
            self._rescale(kept, change)
        else:
            return False
        return True

    def _clear_oldest(self, fall: int) -> None:
        """A provider that was allowed to edit the context begins at its start."""
        for piece in self._outline.pieces():
            if piece.role in self._outline.clearable and (cleared := min(self.sizes[piece].tokens, fall)):
                self._resize(piece, self.sizes[piece].tokens - cleared, "estimated")
                self._dropped["context edited"] += cleared
                fall -= cleared
        if fall:
            self._follow("unexplained", -fall)

    def _share(self, pieces: list[Piece], extent: Extent, total: int) -> bool:
        """Give a measured sum to some pieces, if they can account for it."""
        if not pieces or total < (extent.least if self._last else 0):
            return not pieces and not total
        beyond = total - extent.expected
        if len(pieces) > 1 and (takers := _takers(pieces, beyond, NOISE * extent.expected)):
            self._estimate(pieces)
            self._divide(takers, self._tokens(takers) + beyond, is_counted=False)
        elif total <= extent.most:
            self._divide(pieces, total)
        else:
            return False
        return True

    def _follow(self, role: Role, tokens: int) -> Piece:
        """Put tokens that have no place in the body after the request's last piece."""
        end, follower = self._outline.end, Piece(role, None, hosted=role == "unsaved")
        self.sizes[follower] = SizedPiece(follower, tokens, "divided")
        self._followers[end] = (*self._followers.get(end, ()), follower)
        return follower

    def _with_followers(self, pieces: Iterable[Piece]) -> list[SizedPiece]:
        sizes, followers = self.sizes, self._followers
        return [sizes[each] for piece in pieces for each in (piece, *followers.get(piece, ()))]

    def _rescale(self, pieces: list[Piece], change: int) -> None:
        shares = apportion(self._tokens(pieces) + change, [self.sizes[piece].tokens for piece in pieces])
        for piece, tokens in zip(pieces, shares, strict=True):
            self._resize(piece, tokens, "divided")

    def _resize(self, piece: Piece, tokens: int, basis: Basis) -> None:
        self.sizes[piece] = SizedPiece(piece, tokens, basis)
        self._resized.add(piece)

    def _divide(self, pieces: list[Piece], total: int, *, is_counted: bool = True) -> None:
        if len(pieces) == 1:
            self.sizes[pieces[0]] = SizedPiece(pieces[0], total, "measured" if is_counted else "divided")
        elif pieces:
            shares = apportion(total, list(map(self._estimator.of, pieces)))
            for piece, tokens in zip(pieces, shares, strict=True):
                self.sizes[piece] = SizedPiece(piece, tokens, "divided")

    def _estimate(self, pieces: list[Piece]) -> None:
        for piece in pieces:
            self.sizes[piece] = SizedPiece(piece, self._estimator.of(piece), "estimated")

    def _tokens(self, pieces: list[Piece]) -> int:
        return sum([self.sizes[piece].tokens for piece in pieces])


def _takers(pieces: list[Piece], excess: int, noise: float) -> list[Piece]:
    """The pieces without text, such as images, that can take what the estimates leave over."""
    rooms = [piece.most_unseen for piece in pieces]
    largest = max(rooms)
    if largest == ANY_SIZE and excess > 0:
        return [pieces[rooms.index(largest)]]
    return [piece for piece in pieces if piece.most_unseen == largest] if noise < excess <= sum(rooms) else []


def _is_droppable(piece: Piece) -> bool:
    return piece.role == "reasoning" or (piece.role == "unsaved" and piece.hosted)
