"""How many tokens a piece is likely to have, and how few or many it can have."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

from promptkit.explain.hits import reported
from promptkit.explain.outlines import RequestOutline
from promptkit.explain.pieces import ANY_SIZE, Piece

FRAME = 150
"""The most tokens that a provider puts around a piece."""
NOISE = 0.25
"""How far an estimate is commonly off."""
WRITTEN = ("reply", "reasoning", "call")

_USUAL_FRAME = 8
_USUAL_BYTES_PER_TOKEN = 3.0
_MOST_BYTES_PER_TOKEN = 12
_PROSE_TO_RESULTS, _DENSEST_PROSE = 1.2, 2.5
"""Without a sample of prose, it is taken to have longer tokens than the code and logs in results."""
_SAMPLE_BYTES = 600


class Estimator:
    """Turns bytes into tokens as a model did elsewhere in the thread. Results, calls and prose differ."""

    def __init__(self, ratios: dict[str, float]) -> None:
        self._result = ratios.get("result") or ratios.get("call") or _USUAL_BYTES_PER_TOKEN
        self._prose = ratios.get("reply") or max(_PROSE_TO_RESULTS * self._result, _DENSEST_PROSE)
        self._ratios = {"result": self._result, "call": ratios.get("call") or self._result}

    def of(self, piece: Piece) -> int:
        if piece.most_unseen == ANY_SIZE:
            return 0
        return (
            round(piece.text_bytes / self._ratios.get(piece.role, self._prose))
            + piece.usual_unseen
            + _USUAL_FRAME
        )

    def total(self, pieces: Iterable[Piece]) -> int:
        return sum(map(self.of, pieces))


def estimators(positions: Sequence[RequestOutline]) -> dict[str | None, Estimator]:
    """One for each model, fitted to the steps whose counts measure one kind of text."""
    sizes, tokens = Counter[tuple[str | None, str]](), Counter[tuple[str | None, str]]()
    for last, this in pairwise(positions):
        before, usage = reported(last.request), reported(this.request)
        if not (before and usage and last.outline is this.outline):
            continue
        added = this.outline[last.length : this.length]
        roles: dict[str, int] = defaultdict(int)
        for piece in added:
            roles["other" if piece.most_unseen else piece.role] += piece.text_bytes or 1
        samples = []
        if not (roles["other"] or roles["input"]):
            samples.append(("result", roles["result"], usage.input - before.input - before.output))
        if before.reasoning or not roles["reasoning"]:
            said = roles["reply"] + roles["call"]
            samples.append(("call" if roles["call"] else "reply", said, before.output - before.reasoning))
        for role, size, count in samples:
            if size >= _SAMPLE_BYTES and size / _MOST_BYTES_PER_TOKEN < count < size:
                sizes[this.request.model, role] += size
                tokens[this.request.model, role] += count
    return {
        model: Estimator({key[1]: size / tokens[key] for key, size in sizes.items() if key[0] == model})
        for model in {position.request.model for position in positions}
    }


def least(pieces: Iterable[Piece]) -> int:
    return sum(piece.text_bytes for piece in pieces if piece.role != "reasoning") // _MOST_BYTES_PER_TOKEN


def most(pieces: Iterable[Piece]) -> int:
    """No token is shorter than a byte."""
    return FRAME + sum(piece.text_bytes + piece.usual_unseen + piece.most_unseen + FRAME for piece in pieces)
