"""Cut a tool's output as Codex does before sending it. The rollout holds the longer text."""

import math
from dataclasses import dataclass

from promptkit.records.values import Json, as_objects, as_text

BYTES_PER_TOKEN = 4
SMALLEST_BUDGET = 10_000
"""In bytes, for one tool output under any catalog."""

_ALLOWANCE = 1.2  # for a heading and for escaping
_MARK_BYTES = 80


@dataclass(frozen=True, slots=True)
class Budget:
    limit: int
    in_tokens: bool = True

    def cost(self, size: int) -> int:
        return math.ceil(size / BYTES_PER_TOKEN) if self.in_tokens else size

    def in_bytes(self) -> int:
        return self.limit * BYTES_PER_TOKEN if self.in_tokens else self.limit


def history_budget(limit: int, *, in_tokens: bool) -> Budget:
    """What history keeps of an output, which is a little more than the limit that tools cut to."""
    return Budget(math.ceil(limit * _ALLOWANCE), in_tokens)


def without_empty_parts(output: Json) -> Json:
    empty = {"type": "input_text", "text": ""}
    return [part for part in output if part != empty] if isinstance(output, list) else output


def truncate_output(output: Json, budget: Budget) -> Json:
    if isinstance(output, str):
        return _truncate_text(output, budget)
    return _truncate_parts(output, budget) if isinstance(output, list) else output


def text_size(output: Json) -> int:
    """The bytes of an output that count against a budget."""
    return sum(len(_utf8(text)) for text in texts_of(output))


def likely_budgets(sent: Json) -> list[Budget]:
    """Those that can leave an output of this size, given what the marks of a cut add to it."""
    size, tokens = text_size(sent), sum(Budget(0).cost(len(_utf8(text))) for text in texts_of(sent))
    in_tokens = range(max(tokens - _MARK_BYTES // BYTES_PER_TOKEN, 1), tokens + 2)
    in_bytes = range(max(size - _MARK_BYTES, 1), size + 2)
    return [*map(Budget, in_tokens), *(Budget(limit, in_tokens=False) for limit in in_bytes)]


def texts_of(output: Json) -> list[str]:
    return [output] if isinstance(output, str) else [as_text(part.get("text")) for part in as_objects(output)]


def _truncate_text(text: str, budget: Budget) -> str:
    """Keep half of the allowed bytes from each end, in whole characters."""
    data = _utf8(text)
    allowed = budget.in_bytes()
    if len(data) <= allowed:
        return text
    start = data[: allowed // 2].decode("utf-8", "ignore")
    end = data[len(data) - (allowed - allowed // 2) :].decode("utf-8", "ignore")
    if budget.in_tokens:
        return f"{start}…{budget.cost(len(data) - allowed)} tokens truncated…{end}"
    return f"{start}…{len(text) - len(start) - len(end)} chars truncated…{end}"


def _truncate_parts(parts: list[Json], budget: Budget) -> list[Json]:
    """Text parts spend one budget in order; images cost nothing."""
    kept, remaining, omitted = [], budget.limit, 0
    for part in parts:
        if not isinstance(part, dict) or part.get("type") != "input_text":
            kept.append(part)
        elif remaining:
            text = as_text(part.get("text"))
            kept.append({**part, "text": _truncate_text(text, Budget(remaining, budget.in_tokens))})
            remaining = max(0, remaining - budget.cost(len(_utf8(text))))
        else:
            omitted += 1
    if omitted:
        kept.append({"type": "input_text", "text": f"[omitted {omitted} text items ...]"})
    return kept


def _utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")
