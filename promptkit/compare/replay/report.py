"""What a replay found. A mismatch is a value; it is raised only on request."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from promptkit.compare.changes import Change, ChangeKind
from promptkit.compare.wording import WHOLE_REQUEST, StyledLine, Tone, change_lines, plain
from promptkit.records.errors import InputError, MismatchError, Problem
from promptkit.records.values import Json, JsonObject, compact
from promptkit.wording.phrases import counted, some

if TYPE_CHECKING:
    from promptkit.records.text import Origin

Outcome = Literal["matched", "differs", "partial", "unverifiable"]
PairedBy = Literal["record", "response id", "content", "order"]

_VERDICT_TONES: dict[str, Tone] = {"matched": "good", "differs": "removed"}
_REPLAY_KINDS = {"added": "sent, but not in history", "removed": "in history, but not sent"}
_MAX_DIFFERENCES = 5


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

    def as_change(self) -> Change:
        """The difference as a change from the rebuilt request to the recorded one."""
        return Change(
            kind=self.kind,
            pointer=self.pointer,
            new_pointer=self.recorded_pointer,
            before=self.rebuilt,
            after=self.recorded,
            subject=f"{self.subject} (probed)" if self.probed else self.subject,
            origin=self.origin,
        )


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
        """The body that was sent."""
        if self._read is None:
            raise InputError("this request was checked against its digest, and no capture holds its body")
        return deepcopy(self._read())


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
        tally = [f"{counts.pop('matched', 0)} of {counted(total, 'request')} matched"]
        tally += [
            f"{count} {'differ' if name == 'differs' and count > 1 else name}"
            for name, count in counts.items()
        ]
        return ", ".join(tally) + "."

    def raise_for_mismatch(self) -> None:
        """Raise MismatchError, an AssertionError, unless every request matched."""
        if not self.matched:
            raise MismatchError(plain(report_lines(self, matched=False)))


def report_lines(report: Report, *, matched: bool = True, full: bool = False) -> Iterator[StyledLine]:
    """A line for each request, or only for those that did not match, then the tally and next steps."""
    listed = [request for request in report.requests if matched or request.verdict != "matched"]
    yield from verdict_lines(listed, full=full)
    yield []
    yield [("heading", report.summary())]
    for sentence in _closing(report):
        yield [("same", sentence)]


def verdict_lines(requests: Sequence[Verdict], *, full: bool) -> Iterator[StyledLine]:
    shown: set[tuple[str, bytes]] = set()
    width = max((len(request.verdict) for request in requests), default=0)
    for request in requests:
        yield _request_line(request, width)
        yield from _difference_lines(request, shown, full)


def _request_line(request: Verdict, width: int) -> StyledLine:
    name = f"{request.thread} #{request.index}" if request.index else request.source
    details = [counted(len(request.differences), "difference")] if request.differences else []
    unknown = [pointer or WHOLE_REQUEST for pointer in request.unknown]
    details += [f"unknown: {some(unknown)}"] if unknown else []
    details += ["paired by order"] if request.paired_by == "order" else []
    details += [request.source] if request.differences else []
    verdict = (_VERDICT_TONES.get(request.verdict, "doubtful"), request.verdict.ljust(width))
    return [verdict, ("same", f"  {name}"), ("quiet", f"  {'; '.join(details)}" if details else "")]


def _difference_lines(request: Verdict, shown: set[tuple[str, bytes]], full: bool) -> Iterator[StyledLine]:
    """Later requests carry earlier items, so a difference is spelt out only the first time."""
    repeated, fresh = [], []
    for difference in request.differences:
        key = difference.pointer, compact([difference.rebuilt, difference.recorded])
        if key in shown:
            repeated.append(difference.pointer)
        else:
            fresh.append(difference)
        shown.add(key)
    for difference in fresh if full else fresh[:_MAX_DIFFERENCES]:
        yield from change_lines(difference.as_change(), full=full, kind=_REPLAY_KINDS.get(difference.kind))
    if not full and len(fresh) > _MAX_DIFFERENCES:
        yield [("quiet", f"  and {len(fresh) - _MAX_DIFFERENCES} more; --full shows all")]
    if repeated:
        yield [("quiet", f"  as above: {some(repeated)}")]


def _closing(report: Report) -> Iterator[str]:
    if report.differences:
        yield "Differences read [-rebuilt-]{+recorded+}."
    if rules := sorted({rule for request in report.requests for rule in request.rules}):
        yield f"Rules applied: {', '.join(rules)}."
    if report.other:
        warmups = sum(other.purpose == "warmup" for other in report.other)
        counts = {"warm-up": warmups, "side request": len(report.other) - warmups}
        yield f"Not judged: {' and '.join(counted(count, noun) for noun, count in counts.items() if count)}."
    if report.uncaptured:
        names = [f"{thread} #{index}" for thread, index in report.uncaptured]
        yield f"Not checked: {counted(len(names), 'request')} that the capture lacks ({some(names, 2)})."
    unsettled = (request for request in report.requests if request.verdict != "matched")
    yield from dict.fromkeys(note for request in unsettled for note in request.notes)
