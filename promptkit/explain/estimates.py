"""How many tokens a piece is likely to have, and how few or many it can have."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from msgspec import Struct

from promptkit.explain.outlines import RequestOutline
from promptkit.explain.pieces import ANY_SIZE, Piece, Role

FRAME = 150
"""The most tokens that a provider puts around a piece."""
NOISE = 0.25
"""How far an estimate is commonly off."""

_USUAL_FRAME = 8
_USUAL_BYTES_PER_TOKEN = 3.0
_MOST_BYTES_PER_TOKEN = 12
_PROSE_TO_RESULTS, _DENSEST_PROSE = 1.2, 2.5
"""Without a sample of prose, it is taken to have longer tokens than the code and logs in results."""
_SAMPLE_BYTES = 600


class Extent(Struct, frozen=True, gc=False):
    """How many tokens some pieces have at least, are expected to have, and have at most."""

    least: int
    expected: int
    most: int


class Estimator:
    """Turns bytes into tokens as a model did elsewhere in the thread. Results, calls and prose differ."""

    def __init__(self, ratios: dict[str, float]) -> None:
        self._result = ratios.get("result") or ratios.get("call") or _USUAL_BYTES_PER_TOKEN
        self._prose = ratios.get("reply") or max(_PROSE_TO_RESULTS * self._result, _DENSEST_PROSE)
        self._ratios = {"result": self._result, "call": ratios.get("call") or self._result}

    def of(self, piece: Piece) -> int:
        if piece.most_unseen == ANY_SIZE:
            return 0
        bytes_per_token = self._ratios.get(piece.role, self._prose)
        return round(piece.text_bytes / bytes_per_token) + piece.usual_unseen + _USUAL_FRAME

    def of_text(self, pieces: Iterable[Piece]) -> int:
        """Only what can be read of some prose."""
        return round(sum(piece.text_bytes for piece in pieces) / self._prose)

    def extent(self, pieces: Iterable[Piece]) -> Extent:
        """No token is shorter than a byte. Of reasoning, a provider may count less than can be read."""
        counted_bytes, expected, most = 0, 0, FRAME
        for piece in pieces:
            counted_bytes += 0 if piece.role == "reasoning" else piece.text_bytes
            expected += self.of(piece)
            most += piece.text_bytes + piece.usual_unseen + piece.most_unseen + FRAME
        return Extent(counted_bytes // _MOST_BYTES_PER_TOKEN, expected, most)


def estimators(outlines: Sequence[RequestOutline]) -> dict[str | None, Estimator]:
    """One for each model, fitted to the steps whose counts measure one kind of text."""
    sizes = {outline.request.model: Counter[str]() for outline in outlines}
    tokens = {model: Counter[str]() for model in sizes}
    for last, this in pairwise(outlines):
        for role, size, count in _samples(last, this):
            if size >= _SAMPLE_BYTES and size / _MOST_BYTES_PER_TOKEN < count < size:
                sizes[this.request.model][role] += size
                tokens[this.request.model][role] += count
    return {
        model: Estimator({role: size / tokens[model][role] for role, size in by_role.items()})
        for model, by_role in sizes.items()
    }


def _samples(last: RequestOutline, this: RequestOutline) -> Iterator[tuple[Role, int, int]]:
    """The role, bytes and tokens of each text that the counts of two requests measure."""
    before, usage = last.usage, this.usage
    if last.request.partial or not (before and usage and last.shared is this.shared):
        return
    added: dict[Role, int] = defaultdict(int)
    for piece in this.shared[last.length : this.length]:
        added["unsaved" if piece.most_unseen else piece.role] += piece.text_bytes or 1
    if not (added["unsaved"] or added["input"]):
        yield "result", added["result"], usage.input - before.input - before.output
    if before.reasoning or not added["reasoning"]:
        yield (
            "call" if added["call"] else "reply",
            added["reply"] + added["call"],
            before.output - before.reasoning,
        )
