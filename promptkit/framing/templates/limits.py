"""Stop a runaway template, which Jinja's sandbox lets loop and grow without end.

A rendering has one budget. Each step costs a little, and each character or member that it makes costs more.
The few operations that can make a huge value in one go are paid for before they run.
"""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import wraps
from typing import Any

from jinja2 import TemplateRuntimeError

MAX_STEPS, MAX_SECONDS = 1_000_000, 3
_STEP = 100
INCLUDE = 20 * _STEP

_PADDING = frozenset({"center", "ljust", "rjust", "zfill", "to_bytes"})
_REPEATING = frozenset({"*", "expandtabs", "indent", "tojson"})
_COUNTING = frozenset({"batch", "slice", "round", "generate_lorem_ipsum"})
_WIDTH = re.compile(r"(?:%[-+ #0]*|\{[^{}]*:[^{}\d]*)(\d*)(?:\.(\d+))?")
_GIVEN_WIDTH = re.compile(r"%[-+ #0-9.]*\*|:[^{}]*\{")
"""A width that is one of the values, as in `%*d` and `{:{}}`."""
_LONGEST_NUMBER = 1 << 16  # bits


@dataclass(slots=True)
class _Budget:
    left: int
    deadline: float
    """In the thread's processor time, for filters that work long and make little."""


_budget: ContextVar[_Budget | None] = ContextVar("budget", default=None)


@contextmanager
def budget() -> Iterator[None]:
    token = _budget.set(_Budget(MAX_STEPS * _STEP, time.thread_time() + MAX_SECONDS))
    try:
        yield
    finally:
        _budget.reset(token)


def spend(size: int = 0) -> None:
    if current := _budget.get():
        current.left -= _STEP + size
        if current.left < 0:
            limit = f"{MAX_STEPS:,} steps, where {_STEP} characters of text count as one"
            raise TemplateRuntimeError(f"the template runs away: it takes more than {limit}")


def each(members: Iterable[Any]) -> Iterator[Any]:
    for member in members:
        _check_time()
        spend()
        yield member


def _check_time() -> None:
    if (current := _budget.get()) and time.thread_time() > current.deadline:
        raise TemplateRuntimeError(f"the template runs away: it computes for more than {MAX_SECONDS} seconds")


def paid_for(value: Any) -> Any:
    _check_time()
    spend(len(value) if isinstance(value, str | bytes | list | tuple) else 0)
    return value


def weighed(value: Any) -> Any:
    """Pay for all that a list or dict holds, since one that holds another twice prints twice as long."""
    pending = [value]
    while pending:
        inner = pending.pop()
        spend(len(inner) if isinstance(inner, str) else 0)
        if isinstance(inner, list | tuple | dict):
            pending += inner.values() if isinstance(inner, dict) else inner
    return value


def limited(name: str, function: Callable[..., Any], *first: Any) -> Callable[..., Any]:
    """A filter that pays for its work."""

    @wraps(function)
    def paying(*args: Any, **kwargs: Any) -> Any:
        foresee(name, [*first, *args, *kwargs.values()])
        return paid_for(function(*args, **kwargs))

    return paying


def foresee(operation: str, operands: list[Any]) -> None:
    """Pay for the most that an operator, a filter or a string's method could make of its operands."""
    numbers = [abs(operand) for operand in operands if isinstance(operand, int)]
    texts = [operand for operand in operands if isinstance(operand, str)]
    sized = [operand for operand in operands if isinstance(operand, str | bytes | list | tuple | range)]
    if operation in ("*", "**") and len(numbers) == 2:
        bits = [number.bit_length() for number in numbers]
        if (sum(bits) if operation == "*" else (bits[0] - 1) * numbers[1]) > _LONGEST_NUMBER:
            raise TemplateRuntimeError("the template runs away: it makes a number of over 19,000 digits")
    elif operation in _PADDING:
        spend(sum(numbers))
    elif operation in _COUNTING:
        spend(sum(numbers) * _STEP * (_STEP if operation == "generate_lorem_ipsum" else 1))
    elif operation in _REPEATING and numbers:
        spend(max(numbers) * _places(operation, sized))
    elif operation == "replace" and len(texts) == 3:
        spend(texts[0].count(texts[1]) * len(texts[2]))
    elif operation == "join" and len(sized) == 2:
        spend(len(sized[0]) * len(sized[1]))
    elif operation in ("%", "format") and texts:
        spend(sum(int(width[:12] or 0) for widths in _WIDTH.findall(texts[0]) for width in widths))
        if _GIVEN_WIDTH.search(texts[0]):
            values = [value for operand in operands if isinstance(operand, tuple) for value in operand]
            spend(sum(abs(value) for value in (*numbers, *values) if isinstance(value, int)))
    elif operation == "sum" and len(sized) == 2:  # each list that is added copies those before it
        spend(len(sized[0]) * sum(len(member) for member in sized[0] if isinstance(member, Sized)))
    else:
        spend(sum(len(operand) * 4 for operand in sized if isinstance(operand, range)))


def _places(operation: str, sized: Sequence[Sized]) -> int:
    """How many times over the number among the operands counts."""
    if operation == "*":
        return len(str(sized[0])) if sized else 0
    text = str(sized[0]) if sized else ""
    return 1 + text.count("\n") + text.count("\t") + (text.count(",") if operation == "tojson" else 0)
