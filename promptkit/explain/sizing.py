"""Give each piece its tokens from the counts that the provider reported.

What a request adds to the one before is the difference of their inputs. The reply accounts for its
output count, and the rest belongs to what came with it, as long as that is a size which such text
can have. Otherwise the text is estimated, and the difference stays unexplained.
"""

from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Literal, NamedTuple

from promptkit.explain.estimates import FRAME, NOISE, WRITTEN, Estimator, least, most
from promptkit.explain.hits import reported
from promptkit.explain.outlines import RequestOutline
from promptkit.explain.pieces import ANY_SIZE, Piece, Role
from promptkit.records.usage import Usage

Basis = Literal["measured", "divided", "estimated"]

_HEAD_REASONS = ("tools_changed", "system_changed")


class SizedPiece(NamedTuple):
    piece: Piece
    tokens: int
    basis: Basis


class SizedRequest(NamedTuple):
    """A request as the first `length` of some slots, whose tokens add up to its input.

    Requests share one list of slots until a piece in it leaves or changes its size.
    """

    slots: list[SizedPiece]
    length: int
    dropped_reasoning: int = 0
    """The tokens of earlier reasoning that the provider no longer counted."""
    dropped_from: int = 0
    """How many tokens came before the first of them."""


def apportion(total: int, weights: Sequence[int]) -> list[int]:
    """Whole numbers in proportion to the weights, which add up to `total`."""
    if not any(weights):
        weights = [1] * len(weights)
    whole, reached, given, shares = sum(weights), 0, 0, []
    for weight in weights:
        reached += weight
        shares.append((2 * total * reached + whole) // (2 * whole) - given)
        given += shares[-1]
    return shares


class Sizer:
    """Takes a thread's requests with reported usage in order."""

    def __init__(self, parent: "Sizer | None" = None) -> None:
        self.sizes: dict[Piece, SizedPiece] = dict(parent.sizes) if parent else {}
        self._followers: dict[Piece, tuple[Piece, ...]] = dict(parent._followers) if parent else {}
        """Tokens with no place in the body, which stay as long as the piece that they came with."""
        self._drops_reasoning: dict[str | None, bool] = dict(parent._drops_reasoning) if parent else {}
        self._passing: list[Piece] = []
        """The reasoning and the hosted tools' results in context, which a provider may drop."""
        self._estimator = Estimator({})
        self._last: RequestOutline | None = None
        self._slots: list[SizedPiece] = []
        self._is_rewritten = False
        """Whether the request at hand does more than add to the last one."""
        self._resized: set[Piece] = set()

    def size(
        self, position: RequestOutline, usage: Usage, estimator: Estimator, *, searches: bool
    ) -> SizedRequest:
        """`searches` says that the provider ran a tool for its answer, and counted the results as input."""
        self._estimator = estimator
        new, growth = self._added(position, usage)
        reply = self._size_reply(new, position)
        rest = [piece for piece in new if piece not in self.sizes]
        growth -= self._tokens(reply)
        dropped = self._drop_reasoning(rest, growth, position.request.model)
        growth += sum(dropped.values())
        searches |= any(piece.hosted for piece in reply)
        if not self._size_beside_search(position, rest, growth, searches=searches):
            self._size_rest(position, reply, rest, growth)
        self._passing += [piece for piece in rest if piece.role == "reasoning"]
        dropped_from = self._lay_out(position, new, usage.input)
        self._last = position
        return SizedRequest(self._slots, len(self._slots), sum(dropped.values()), dropped_from)

    def _lay_out(self, position: RequestOutline, new: list[Piece], total: int) -> int:
        """Bring the slots up to date, and count the tokens before the first that changed its size."""
        resized, self._resized = self._resized.difference(new), set()
        if self._is_rewritten:
            self._slots = self._with_followers(position.pieces())
        elif new:
            self._slots = [*self._slots] if resized else self._slots
            self._slots += self._with_followers(new)
        else:
            end = position.outline[position.length - 1]
            at = next(at for at in reversed(range(len(self._slots))) if self._slots[at].piece is end)
            self._slots = self._slots[:at] + self._with_followers([end])
        at = len(self._slots)
        while resized and at:
            at -= 1
            piece = self._slots[at].piece
            self._slots[at] = self.sizes[piece]
            total -= self.sizes[piece].tokens
            resized.discard(piece)
        return total

    def _added(self, position: RequestOutline, usage: Usage) -> tuple[list[Piece], int]:
        """The pieces that have no size yet, and the tokens that the others do not account for."""
        last = self._last
        before = reported(last.request) if last else None
        self._is_rewritten = not (
            last and last.outline is position.outline and last.length <= position.length
        )
        if last and before and not self._is_rewritten:
            new = position.outline[last.length : position.length]
            if not any(piece in self.sizes for piece in new):
                return new, usage.input - before.input
        if "compaction" in position.request.after:
            self._followers.clear()
        self._is_rewritten, pieces = True, position.pieces()
        kept = self._with_followers(piece for piece in pieces if piece in self.sizes)
        self._passing = [
            piece
            for piece, tokens, _ in kept
            if tokens and (piece.role == "reasoning" or (piece.role == "unsaved" and piece.hosted))
        ]
        new = [piece for piece in pieces if piece not in self.sizes]
        return new, usage.input - sum(slot.tokens for slot in kept)

    def _size_reply(self, new: list[Piece], position: RequestOutline) -> list[Piece]:
        """Size the last response by its output count and give its pieces, if the count can be theirs."""
        last = self._last
        if not (last and (before := reported(last.request))):
            return []
        if last.outline is not position.outline:
            pieces, end = position.pieces(), last.outline[last.length - 1]
            new = pieces[pieces.index(end) + 1 :] if end in pieces else []
        run = takewhile(
            lambda piece: (piece.role in WRITTEN or piece.hosted) and piece not in self.sizes, new
        )
        reply = [piece for piece in run if piece.role in WRITTEN]
        thoughts = [piece for piece in reply if piece.role == "reasoning"]
        spoken = [piece for piece in reply if piece.role != "reasoning"]
        said = before.output - before.reasoning if spoken else 0
        is_counted = bool(before.reasoning or not (thoughts and spoken))
        if not is_counted:
            said = min(said, self._estimator.total(spoken))
        if not least(spoken) <= said <= most(spoken):
            return []
        self._divide(spoken, said, is_counted=is_counted)
        self._divide(thoughts, before.output - said, is_counted=is_counted)
        self._passing += thoughts
        return reply

    def _drop_reasoning(self, rest: list[Piece], growth: int, model: str | None) -> dict[Piece, int]:
        """Some models stop counting earlier reasoning when a turn starts. The counts tell which do."""
        starts_turn = any(piece.role == "input" for piece in rest)
        if not self._passing or not (starts_turn or growth < least(rest)):
            return {}
        held, expected = self._tokens(self._passing), self._estimator.total(rest)
        noise, fall = NOISE * expected + 30, expected - growth
        fits = (1 - NOISE) * held - noise <= fall <= (1 + 2 * NOISE) * held + noise
        if not starts_turn:
            drops = fits and held > noise
        elif held > 3 * noise and (fits or abs(fall) <= noise):
            drops = self._drops_reasoning[model] = fits
        elif held > 3 * noise:
            drops = self._drops_reasoning.get(model, False) and fall > held / 2
        else:
            drops = self._drops_reasoning.get(model, False) or (fits and growth < least(rest))
        if not drops:
            return {}
        dropped = {piece: self.sizes[piece].tokens for piece in self._passing}
        self.sizes.update((piece, SizedPiece(piece, 0, "measured")) for piece in dropped)
        self._resized.update(dropped)
        self._passing = []
        return dropped

    def _size_beside_search(
        self, position: RequestOutline, rest: list[Piece], growth: int, *, searches: bool
    ) -> bool:
        """A hosted tool's results come and go with no text to show for them."""
        expected = self._estimator.total(rest)
        change, noise = growth - expected, NOISE * expected + FRAME
        found = [piece for piece in self._passing if piece.role == "unsaved"]
        if searches and change > noise and not any(piece.most_unseen for piece in rest):
            self._passing.append(self._follow(position, "unsaved", change))
        elif found and noise < -change <= self._tokens(found):
            self._rescale(found, change)
        else:
            return False
        self._estimate(rest)
        return True

    def _size_rest(
        self, position: RequestOutline, reply: list[Piece], rest: list[Piece], growth: int
    ) -> None:
        expected = self._estimator.total(rest)
        change = growth - expected
        is_near = abs(change) <= NOISE * expected + FRAME
        if not is_near and self._resize_kept(position, rest, change):
            return
        if self._share(rest, growth):
            return
        self._estimate(rest)
        if reply and is_near and growth + self._tokens(reply) > 0:
            self._rescale([*reply, *rest], change)
        else:
            self._follow(position, "unexplained", change)

    def _resize_kept(self, position: RequestOutline, rest: list[Piece], change: int) -> bool:
        """Unsaved tools and instructions take a change if there is a sign of one. So does a new tokenizer."""
        request, last = position.request, self._last
        other_model = bool(last and last.request.model != request.model)
        reason = request.cache_miss.reason if request.cache_miss else None
        is_afresh = not last or (
            "compaction" in request.after and not any(piece.most_unseen for piece in rest)
        )
        if not (is_afresh or other_model or reason in _HEAD_REASONS):
            return False
        kept = [piece for piece in position.pieces() if piece in self.sizes]
        head = [piece for piece in kept if piece.most_unseen == ANY_SIZE][:1]
        tokens = self._tokens(head)
        if head and tokens + change >= 0 and not (other_model and abs(change) > NOISE * tokens):
            self._rescale(head, change)
        elif other_model and 2 * abs(change) < self._tokens(kept):
            self._rescale(kept, change)
        else:
            return False
        self._estimate(rest)
        return True

    def _share(self, pieces: list[Piece], total: int) -> bool:
        """Give a measured sum to some pieces, if they can account for it."""
        if not pieces or total < (least(pieces) if self._last else 0):
            return not pieces and not total
        room, expected = max(piece.most_unseen for piece in pieces), self._estimator.total(pieces)
        beyond = total - expected
        is_roomy = len(pieces) > 1 and room and beyond > (0 if room == ANY_SIZE else NOISE * expected)
        if is_roomy and beyond <= sum(piece.most_unseen for piece in pieces):
            takers = [piece for piece in pieces if piece.most_unseen == room][
                : 1 if room == ANY_SIZE else None
            ]
            self._estimate(pieces)
            self._divide(takers, self._tokens(takers) + beyond, is_counted=False)
        elif total <= most(pieces):
            self._divide(pieces, total)
        else:
            return False
        return True

    def _follow(self, position: RequestOutline, role: Role, tokens: int) -> Piece:
        """Put tokens that have no place in the body after the request's last piece."""
        end, follower = (
            position.outline[position.length - 1],
            Piece(role, None, hosted=role == "unsaved"),
        )
        self.sizes[follower] = SizedPiece(follower, tokens, "divided")
        self._followers[end] = (*self._followers.get(end, ()), follower)
        return follower

    def _with_followers(self, pieces: Iterable[Piece]) -> list[SizedPiece]:
        sizes, followers = self.sizes, self._followers
        return [sizes[each] for piece in pieces for each in (piece, *followers.get(piece, ()))]

    def _rescale(self, pieces: list[Piece], change: int) -> None:
        shares = apportion(self._tokens(pieces) + change, [self.sizes[piece].tokens for piece in pieces])
        self.sizes.update(
            (p, SizedPiece(p, tokens, "divided")) for p, tokens in zip(pieces, shares, strict=True)
        )
        self._resized.update(pieces)

    def _divide(self, pieces: list[Piece], total: int, *, is_counted: bool = True) -> None:
        if len(pieces) == 1:
            self.sizes[pieces[0]] = SizedPiece(pieces[0], total, "measured" if is_counted else "divided")
        elif pieces:
            shares = apportion(total, list(map(self._estimator.of, pieces)))
            self.sizes.update(
                (p, SizedPiece(p, tokens, "divided")) for p, tokens in zip(pieces, shares, strict=True)
            )

    def _estimate(self, pieces: list[Piece]) -> None:
        self.sizes.update(
            (piece, SizedPiece(piece, self._estimator.of(piece), "estimated")) for piece in pieces
        )

    def _tokens(self, pieces: list[Piece]) -> int:
        return sum(self.sizes[piece].tokens for piece in pieces)
