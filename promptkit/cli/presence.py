"""The answers of `promptkit blame` to whether some text reached the model. Each gives its exit status."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from promptkit.cli.bars import print_wrapped
from promptkit.cli.differences import as_json_value
from promptkit.cli.output import note, print_json, print_table, say
from promptkit.explain.assumptions import in_words
from promptkit.explain.blame import Blame, Tracer
from promptkit.explain.presence import (
    FileLines,
    RequestStretch,
    file_hiding_places,
    hiding_places,
    life_of,
    lines_reached,
)
from promptkit.files.text import read_text
from promptkit.records.errors import InputError
from promptkit.records.text import Origin
from promptkit.records.thread import Thread
from promptkit.wording.phrases import counted, some
from promptkit.wording.printable import one_line

_HELD, _ABSENT, _CANNOT_TELL = 0, 1, 3
_WHERE_WIDTH = 44
_STATES = {
    "reached": "reached the model",
    "cut": "cut short",
    "missing": "did not arrive",
    "unknown": "cannot tell",
}


def report_absence(blamed: Blame, text: str) -> int:
    rebuilt = blamed.rebuilt
    request = f"request {rebuilt.index} of thread {rebuilt.thread}"
    if places := hiding_places(rebuilt, text):
        note(f"cannot tell whether {request} held that text. {_could_be_in(places)}")
        return _CANNOT_TELL
    note(f"{request} does not hold that text.")
    return _ABSENT


def show_life(thread: Thread, text: str, tracer: Tracer, *, json: bool) -> int:
    stretches = life_of(thread, text, tracer)
    if not stretches:
        raise InputError(f"thread {thread.info.id} holds no model request of its own", thread.info.paths[0])
    if json:
        print_json({"thread": thread.info.id, "stretches": as_json_value(tuple(stretches))})
    else:
        print_wrapped(_fate(stretches), bold=True)
        rows = [(_numbers(each), each.after or "", *_whereabouts(each)) for each in stretches]
        say()
        print_table(("REQUESTS", "AFTER", "TEXT", "WHERE"), rows)
    if any(stretch.held for stretch in stretches):
        return _HELD
    return _CANNOT_TELL if any(stretch.unknown for stretch in stretches) else _ABSENT


def show_file(blamed: Blame, file: Path, sent: datetime | None, *, json: bool) -> int:
    content, rebuilt = read_text(file), blamed.rebuilt
    if not content.strip():
        raise InputError("holds no text to look for", file)
    runs = lines_reached(blamed, content, file)
    if json:
        lines = as_json_value(tuple(runs))
        print_json({"thread": rebuilt.thread, "index": rebuilt.index, "file": str(file), "lines": lines})
    else:
        print_wrapped(_arrival(runs, file.name, blamed), bold=True)
        rows = [
            (_numbers(run), _STATES[run.state], _origins([run.origin] if run.origin else [])) for run in runs
        ]
        say()
        print_table(("LINES", "", "AS"), rows)
    states = {run.state for run in runs}
    if states != {"reached"} and sent and file.stat().st_mtime > sent.timestamp():
        note(f"{file.name} was written after this request, so it may have been different then.")
    return _ABSENT if states & {"cut", "missing"} else _CANNOT_TELL if "unknown" in states else _HELD


def _fate(stretches: Sequence[RequestStretch]) -> str:
    held = [place for place, stretch in enumerate(stretches) if stretch.held]
    if not held:
        if places := [place for stretch in stretches for place in stretch.unknown]:
            return f"History cannot tell: it is in none of the saved text. {_could_be_in(places)}"
        return "It is in none of the thread's requests."
    last = stretches[-1]
    if last.held:
        survivals = [stretch.held for stretch in stretches[held[0] + 1 :] if stretch.after == "compaction"]
        compactions = counted(len(survivals), "compaction")
        record = (
            f" It survived {compactions}."
            if all(survivals)
            else f" It survived {sum(survivals)} of {compactions}."
        )
        return f"The last request, {last.last}, still holds it.{record if survivals else ''}"
    gone = stretches[held[-1] + 1]
    if gone.after:
        sentence = f"The {gone.after} before request {gone.first} dropped it, and it did not come back."
    else:
        sentence = f"Request {gone.first} no longer held it, and it did not come back."
    return f"{sentence} {_could_be_in(last.unknown, 'A copy')}" if last.unknown else sentence


def _could_be_in(places: Sequence[str], subject: str = "It") -> str:
    return f"{subject} could be in {in_words(places)}, which history does not show as text."


def _whereabouts(stretch: RequestStretch) -> tuple[str, str]:
    if stretch.held:
        return "held", _origins(stretch.origins)
    if stretch.unknown:
        return "cannot tell", one_line(f"maybe in {in_words(stretch.unknown)}", _WHERE_WIDTH)
    return "absent", ""


def _arrival(runs: Sequence[FileLines], name: str, blamed: Blame) -> str:
    total, request = runs[-1].last, f"request {blamed.rebuilt.index}"
    reached = sum(run.last - run.first + 1 for run in runs if run.state == "reached")
    if reached == total:
        return f"All of {name} is in {request}."
    sentence = f"{request.capitalize()} holds {reached:,} of the {counted(total, 'line')} of {name}."
    if any(run.state == "unknown" for run in runs):
        return f"{sentence} {_could_be_in(file_hiding_places(blamed.rebuilt), 'The rest')}"
    arrived = [run for run in runs if run.pointer]
    if arrived and runs[-1].state != "reached":
        how = "breaks off" if arrived[-1].state == "cut" else "ends"
        sentence += (
            f" What arrived {how} at line {arrived[-1].last:,}, {arrived[-1].end:,} bytes into the file."
        )
        if arrived[-1].state == "cut" and arrived[-1].origin and arrived[-1].origin.kind == "file":
            sentence += " That is how an agent's limit on the size of such files shows."
    return sentence


def _numbers(run: RequestStretch | FileLines) -> str:
    return str(run.first) if run.first == run.last else f"{run.first}-{run.last}"


def _origins(origins: Sequence[Origin]) -> str:
    names = dict.fromkeys(f"{each.kind}: {each.label}" if each.label else each.kind for each in origins)
    return one_line(some(list(names), 2), _WHERE_WIDTH)
