"""What a replay found. A mismatch is a value; it is raised only on request."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from promptkit.compare.changes import ChangeKind
from promptkit.records.errors import InputError, MismatchError, Problem
from promptkit.records.values import Json, JsonObject

if TYPE_CHECKING:
    from promptkit.records.text import Origin

Outcome = Literal["matched", "differs", "partial", "unverifiable"]
PairedBy = Literal["record", "response id", "content", "order"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Difference:
    """One place where what was sent is not what was rebuilt."""

    kind: ChangeKind
    """`added` is only in the recorded request, and `removed` only in the rebuilt one."""
    pointer: str
    """The place in the rebuilt request."""
    recorded_pointer: str
    rebuilt: Json
    recorded: Json
    subject: str
    """What the difference is in, such as `user message` or `tool apply_patch`."""
    origin: "Origin | None" = None
    probed: bool = False
    """The rebuilt value came from a probe, which may itself be the cause."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Verdict:
    """The judgement of one recorded request."""

    verdict: Outcome
    thread: str | None
    index: int | None = None
    """The rebuilt request that it was paired with."""
    response_id: str | None = None
    source: str = ""
    """The file and the entry or line that holds it."""
    paired_by: PairedBy | None = None
    differences: tuple[Difference, ...] = ()
    unknown: tuple[str, ...] = ()
    rules: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    _read: Callable[[], JsonObject] | None = field(default=None, repr=False, compare=False)

    def recorded(self) -> JsonObject:
        """The body that was sent, read again from the capture."""
        if self._read is None:
            raise InputError("this request was checked against its digest, and no capture holds its body")
        return self._read()


@dataclass(frozen=True, slots=True, kw_only=True)
class Unjudged:
    """A warm-up or a side request, which history does not keep and replay does not judge."""

    purpose: str
    thread: str | None
    response_id: str | None
    source: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Report:
    """The verdicts of a replay, in capture order."""

    requests: tuple[Verdict, ...]
    other: tuple[Unjudged, ...] = ()
    uncaptured: tuple[tuple[str, int], ...] = ()
    """Thread and number of each request that history implies and the capture lacks."""
    problems: tuple[Problem, ...] = ()

    @property
    def differences(self) -> list[Difference]:
        return [difference for request in self.requests for difference in request.differences]

    @property
    def exit_status(self) -> int:
        """0 if there are requests and all matched, 1 if any differs, otherwise 3."""
        outcomes = {request.verdict for request in self.requests}
        return 0 if outcomes == {"matched"} else 1 if "differs" in outcomes else 3

    @property
    def matched(self) -> bool:
        return self.exit_status == 0

    def summary(self) -> str:
        """The tally in one sentence."""
        if not self.requests:
            return "No request was checked."
        counts = Counter(request.verdict for request in self.requests)
        total = len(self.requests)
        tally = [f"{counts.pop('matched', 0)} of {total} request{'s' * (total > 1)} matched"]
        tally += [
            f"{count} {'differ' if name == 'differs' and count > 1 else name}"
            for name, count in counts.items()
        ]
        return ", ".join(tally) + "."

    def raise_for_mismatch(self) -> None:
        """Raise MismatchError, an AssertionError, unless every request matched."""
        if not self.matched:
            from promptkit.compare.wording import plain, report_lines

            raise MismatchError(plain(report_lines(self, matched=False)))
