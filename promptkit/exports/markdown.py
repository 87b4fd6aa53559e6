"""Transcripts as Markdown. Recorded text stands only in code blocks and spans, so none of it is live."""

import re
from collections.abc import Iterator
from datetime import datetime

from promptkit.archive.listing import ListedThread
from promptkit.exports.source import ExportSource
from promptkit.records.transcript import Entry, EntryKind
from promptkit.wording.figures import dollars
from promptkit.wording.marks import marks_of
from promptkit.wording.printable import one_line, printable

_HEADINGS: dict[EntryKind, str] = {
    "user": "User",
    "assistant": "Assistant",
    "reasoning": "Reasoning",
    "tool_call": "Tool call",
    "tool_result": "Tool result",
    "context": "Injected context",
    "plan": "Plan",
    "checkpoint": "Context replaced",
    "turn_end": "Turn ended",
    "notice": "Notice",
    "warning": "Warning",
    "error": "Error",
}
_BACKTICKS = re.compile("`+")
_SPAN_WIDTH = 500


def markdown(listed: ListedThread, source: ExportSource) -> Iterator[bytes]:
    facts = "".join(f"- {name}: {value}\n" for name, value in _facts(listed, source))
    yield f"# Thread {code(listed.id)}\n\n{facts}\n".encode()
    for entry in source.entries(source.open(listed)):
        if entry.kind != "turn_end" or entry.status != "completed" or entry.text:
            yield _section(entry).encode()


def _facts(listed: ListedThread, source: ExportSource) -> Iterator[tuple[str, str]]:
    recorded = {
        "Title": source.title(listed),
        "Agent": f"{listed.agent} {listed.version or ''}",
        "Model": listed.model,
        "Project": listed.project,
        "Forked from" if listed.relation == "fork" else "Spawned by": listed.parent,
    }
    yield from ((name, code(source.text(value))) for name, value in recorded.items() if value)
    if listed.started:
        yield "Started", _time(listed.started)
    if any(response.usage for response in source.responses[listed.id]):
        usage, at_least = listed.usage, "" if listed.complete else "at least "
        tokens = f"{usage.input:,} in ({usage.cached_input:,} cached), {usage.output:,} out"
        yield "Own tokens", at_least + tokens
        cost = source.cost_of(listed)
        yield "Own cost", "unpriced" if cost is None else at_least + code(dollars(cost))


def _section(entry: Entry) -> str:
    level = "##" if entry.kind in ("user", "checkpoint") else "###"
    heading = f"{level} {_HEADINGS[entry.kind]} {code(entry.label)}".rstrip()
    marks = [
        entry.time and _time(entry.time),
        entry.request and f"request {entry.request}",
        entry.call_id and code(entry.call_id),
        *(code(mark.text) if mark.kind in ("status", "child") else mark.text for mark in marks_of(entry)),
        *map(code, entry.files),
    ]
    blocks = (heading, " · ".join(str(mark) for mark in marks if mark), entry.text and fenced(entry.text))
    return "".join(f"{block}\n\n" for block in blocks if block)


def _time(time: datetime) -> str:
    return time.isoformat(" ", "seconds").replace("+00:00", " UTC")


def fenced(text: str) -> str:
    fence, lines = _delimiter(text, 3), printable(text).removesuffix("\n")
    return f"{fence}text\n{lines}\n{fence}"


def code(text: str) -> str:
    line = one_line(text, _SPAN_WIDTH)
    if not line:
        return ""
    delimiter, padding = _delimiter(line, 1), " " if "`" in line else ""
    return f"{delimiter}{padding}{line}{padding}{delimiter}"


def _delimiter(text: str, at_least: int) -> str:
    """More backticks than the text has in a row, so that it cannot close them."""
    longest = max(map(len, _BACKTICKS.findall(text)), default=0)
    return "`" * max(at_least, longest + 1)
