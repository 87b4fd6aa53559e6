"""A thread's requests, one to a row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from promptkit.compare.replay.report import Verdict
from promptkit.records.rebuilt import RequestInfo
from promptkit.viewers.model.chart_bars import MARKS
from promptkit.viewers.model.drawing import look
from promptkit.viewers.model.drawing.blocks import Block, Document, Line, line
from promptkit.viewers.model.drawing.words import amount, joined, percent

_VERDICT_SIGNS = {"matched": "✓", "differs": "✗", "partial": "≈", "unverifiable": "?"}


@dataclass(frozen=True)
class RequestList(Document):
    requests: Sequence[RequestInfo]
    verdicts_on: Callable[[int], Sequence[Verdict]]

    def __len__(self) -> int:
        return len(self.requests)

    def block(self, index: int) -> Block:
        request = self.requests[index]
        usage = request.usage
        size = amount(usage.input) if usage else "?"
        cached = f"{percent(usage.cached_input, usage.input)} cached" if usage else ""
        judged = [verdict.verdict for verdict in self.verdicts_on(request.index)]
        return Block(
            heading=line(
                (f"{request.index:>{max(2, len(str(len(self))))}}", look.STRONG),
                f" {size:>6}",
                (f" {cached:>11} ", look.MUTED),
                *(MARKS[event] for event in request.after),
            ),
            aside=line((_VERDICT_SIGNS[judged[0]], look.VERDICTS[judged[0]])) if judged else (),
        )


def request_summary(request: RequestInfo) -> Line:
    usage = request.usage
    tokens = "usage unknown"
    if usage:
        tokens = f"{amount(usage.input)} in · {percent(usage.cached_input, usage.input)} cached"
    purpose = "compaction request  " if request.purpose == "compaction" else ""
    return line((purpose, look.CHECKPOINT), (joined(request.model, tokens), look.MUTED))
