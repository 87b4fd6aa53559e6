"""Put differences into words, the same for a terminal and for a failed assertion.

A line is a list of pieces, each with a tone that a terminal may colour.
"""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Literal

from promptkit.apis.parts import label, text_of
from promptkit.compare.changes import Change
from promptkit.compare.replay.report import Difference, Report, Verdict
from promptkit.compare.words import Piece, hunks
from promptkit.records.values import Json, compact
from promptkit.wording.phrases import counted, some
from promptkit.wording.printable import one_line, printable

if TYPE_CHECKING:
    from promptkit.records.text import Origin

Tone = Literal["same", "removed", "added", "heading", "quiet", "good", "doubtful"]
Line = list[tuple[Tone, str]]

_VERDICT_TONES: dict[str, Tone] = {"matched": "good", "differs": "removed"}
_REPLAY_KINDS = {"added": "sent, but not in history", "removed": "in history, but not sent"}
_MARKS = {"removed": ("[-", "-]"), "added": ("{+", "+}")}
_WHITESPACE = str.maketrans({" ": "␣", "\t": "⇥", "\n": "↵", "\r": "␍"})
_MAX_DIFFERENCES, _MAX_HUNKS, _MAX_PIECE, _EXCERPT = 5, 8, 600, 160


def plain(lines: Iterable[Line]) -> str:
    return "\n".join("".join(printable(text) for _, text in line) for line in lines)


def change_lines(change: Change, *, full: bool = False, kind: str | None = None) -> Iterator[Line]:
    """The place of a change, its words and its origin. `full` leaves no edit out."""
    what = kind or (f"moved to {change.new_pointer}" if change.kind == "moved" else change.kind)
    place = change.new_pointer if change.kind == "added" else change.pointer
    yield [
        ("heading", f"  {place or '(whole request)'}"),
        ("same", "  " + ": ".join(filter(None, (change.subject, what)))),
    ]
    if isinstance(change.before, str) and isinstance(change.after, str) and change.kind == "changed":
        yield from _text_lines(change.before, change.after, full)
    elif change.kind == "moved":
        yield [("quiet", f"    {_excerpt(change.before, full)}")]
    else:
        line: Line = [("same", "    ")]
        if change.kind != "added":
            line.append(_marked(("removed", _excerpt(change.before, full)), full))
        if change.kind != "removed":
            line.append(_marked(("added", _excerpt(change.after, full)), full))
        yield line
    if change.origin:
        yield [("quiet", f"    origin: {_origin(change.origin)}")]


def report_lines(report: Report, *, matched: bool = True, full: bool = False) -> Iterator[Line]:
    """A line for each request, or only for those that did not match, then the tally and next steps."""
    shown: set[tuple[str, bytes]] = set()
    width = max((len(request.verdict) for request in report.requests), default=0)
    for request in report.requests:
        if matched or request.verdict != "matched":
            yield _request_line(request, width)
            yield from _difference_lines(request, shown, full)
    yield []
    yield [("heading", report.summary())]
    for sentence in _closing(report):
        yield [("same", sentence)]


def _request_line(request: Verdict, width: int) -> Line:
    name = f"{request.thread} #{request.index}" if request.index else request.source
    details = [counted(len(request.differences), "difference")] if request.differences else []
    details += [f"unknown: {some(request.unknown)}"] if request.unknown else []
    details += ["paired by order"] if request.paired_by == "order" else []
    details += [request.source] if request.differences else []
    verdict = (_VERDICT_TONES.get(request.verdict, "doubtful"), request.verdict.ljust(width))
    return [verdict, ("same", f"  {name}"), ("quiet", f"  {'; '.join(details)}" if details else "")]


def _difference_lines(request: Verdict, shown: set[tuple[str, bytes]], full: bool) -> Iterator[Line]:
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
        yield from change_lines(as_change(difference), full=full, kind=_REPLAY_KINDS.get(difference.kind))
    if not full and len(fresh) > _MAX_DIFFERENCES:
        yield [("quiet", f"  and {len(fresh) - _MAX_DIFFERENCES} more; --full shows all")]
    if repeated:
        yield [("quiet", f"  as above: {some(repeated)}")]


def as_change(difference: Difference) -> Change:
    return Change(
        kind=difference.kind,
        pointer=difference.pointer,
        new_pointer=difference.recorded_pointer,
        before=difference.rebuilt,
        after=difference.recorded,
        subject=difference.subject + " (probed)" * difference.probed,
        origin=difference.origin,
    )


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


def _text_lines(before: str, after: str, full: bool) -> Iterator[Line]:
    found = hunks(before, after)
    for hunk in found if full else found[:_MAX_HUNKS]:
        gutter = f"    line {hunk.line}: " if "\n" in before else "    "
        line: Line = [("quiet", gutter)]
        for number, piece in enumerate(hunk.pieces, 1):
            tone, text = _marked(piece, full)
            ends_line = tone != "same" and piece[1].endswith("\n") and number < len(hunk.pieces)
            first, *rest = (text + "\n" * ends_line).split("\n")
            line.append((tone, first))
            for following in rest:
                yield line
                line = [("same", " " * len(gutter)), (tone, following)]
        yield line
    if not full and len(found) > _MAX_HUNKS:
        yield [("quiet", f"    and {counted(len(found) - _MAX_HUNKS, 'more edit')}; --full shows all")]


def _marked(piece: Piece, full: bool) -> Piece:
    kind, text = piece
    if kind == "same":
        return piece
    if not full and len(text) > _MAX_PIECE:
        half = _MAX_PIECE // 2
        text = f"{text[:half]} …{len(text) - _MAX_PIECE:,} more characters… {text[-half:]}"
    # Whitespace at the edge of an edit is easy to miss, and may be the whole edit.
    core = text.strip(" \t\r\n")
    start = text.index(core) if core else 0
    edges = text[:start].translate(_WHITESPACE), text[start + len(core) :].translate(_WHITESPACE)
    opening, closing = _MARKS[kind]
    return kind, opening + edges[0] + core.replace("\r", "␍") + edges[1] + closing


def _excerpt(value: Json, full: bool) -> str:
    if full:
        return compact(value).decode()
    said = text_of(value) if isinstance(value, dict) and label(value) else ""
    return one_line(said or compact(value).decode(), _EXCERPT)


def _origin(origin: "Origin") -> str:
    return ", ".join(filter(None, (origin.kind, origin.label, origin.source)))
