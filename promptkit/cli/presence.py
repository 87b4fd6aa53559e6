"""The answers of `promptkit blame` to whether some text reached the model. Each gives its exit status."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from promptkit.cli.bars import print_wrapped
from promptkit.cli.differences import as_json_value
from promptkit.cli.output import note, print_json, print_table, say
from promptkit.explain.assumptions import in_words, unreadable_places
from promptkit.explain.blame import Blame, Tracer, finder, searched_texts
from promptkit.explain.presence import FileLines, Stretch, life_of, lines_reached
from promptkit.files.text import read_text
from promptkit.records.errors import InputError
from promptkit.records.text import Origin
from promptkit.records.thread import Thread
from promptkit.wording.phrases import counted, some
from promptkit.wording.printable import one_line

_HELD, _ABSENT, _CANNOT_TELL = 0, 1, 3
_STATES = {
    "reached": "reached the model",
    "cut": "cut short",
    "missing": "did not arrive",
    "unknown": "cannot tell",
}


def report_absence(blamed: Blame, text: str) -> int:
    rebuilt, pattern = blamed.rebuilt, finder(text)
    places = unreadable_places(rebuilt) + [
        pointer
        for pointer, other in rebuilt.alternatives.items()
        if any(pattern.search(held) for _, held in searched_texts({"text": other}))
    ]
    request = f"request {rebuilt.index} of thread {rebuilt.thread}"
    if places:
        note(f"not found in {request}, but it could be in {in_words(places)}, which history does not show.")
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
        rows = [
            (_numbers(each), each.after or "", "held" if each.held else "not found", _origins(each.origins))
            for each in stretches
        ]
        say()
        print_table(("REQUESTS", "AFTER", "TEXT", "FROM"), rows)
    if any(stretch.held for stretch in stretches):
        return _HELD
    return _CANNOT_TELL if any(stretch.unknown for stretch in stretches) else _ABSENT


def show_file(blamed: Blame, file: Path, sent: datetime | None, *, json: bool) -> int:
    content, rebuilt = read_text(file), blamed.rebuilt
    if not content.strip():
        raise InputError("holds no text to look for", file)
    runs = lines_reached(blamed, content)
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


def _fate(stretches: Sequence[Stretch]) -> str:
    last = stretches[-1]
    doubt = (
        f" It could still be in {in_words(last.unknown)}, which history does not show."
        if last.unknown
        else ""
    )
    held = [place for place, stretch in enumerate(stretches) if stretch.held]
    if not held:
        return f"It is in none of the thread's requests.{doubt}"
    compactions = [stretch for stretch in stretches[held[0] + 1 :] if stretch.after == "compaction"]
    if last.held:
        survived = sum(stretch.held for stretch in compactions)
        history = (
            f" It was there after {survived} of {counted(len(compactions), 'compaction')}."
            if compactions
            else ""
        )
        return f"The last request, {last.last}, still holds it.{history}"
    gone = stretches[held[-1] + 1]
    cause = (
        f"The {gone.after} before request {gone.first} dropped it"
        if gone.after
        else f"Request {gone.first} no longer held it"
    )
    return f"{cause}, and it did not come back.{doubt}"


def _arrival(runs: Sequence[FileLines], name: str, blamed: Blame) -> str:
    total, request = runs[-1].last, f"request {blamed.rebuilt.index}"
    reached = sum(run.last - run.first + 1 for run in runs if run.state == "reached")
    if reached == total:
        return f"All of {name} is in {request}."
    sentence = f"{request.capitalize()} holds {reached:,} of the {counted(total, 'line')} of {name}."
    if any(run.state == "unknown" for run in runs):
        places = in_words(unreadable_places(blamed.rebuilt))
        return f"{sentence} The rest could be in {places}, which history does not show."
    arrived = [run for run in runs if run.pointer]
    if arrived and runs[-1].state != "reached":
        how = "breaks off" if arrived[-1].state == "cut" else "ends"
        sentence += (
            f" What arrived {how} at line {arrived[-1].last:,}, {arrived[-1].end:,} bytes into the file."
        )
        if arrived[-1].state == "cut" and arrived[-1].origin and arrived[-1].origin.kind == "file":
            sentence += " That is how an agent's limit on the size of such files shows."
    return sentence


def _numbers(run: Stretch | FileLines) -> str:
    return str(run.first) if run.first == run.last else f"{run.first}-{run.last}"


def _origins(origins: Sequence[Origin]) -> str:
    return one_line(
        some(
            list(
                dict.fromkeys(f"{each.kind}: {each.label}" if each.label else each.kind for each in origins)
            ),
            2,
        ),
        46,
    )
