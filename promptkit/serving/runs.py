"""Read a recorded run for playing: every request with its reply, and its thread."""

import math
from collections.abc import Iterator
from pathlib import Path

from promptkit.agents.discovery import Found, find
from promptkit.agents.registry import agents
from promptkit.apis.parts import value_at
from promptkit.capture.grouping import Grouping
from promptkit.capture.reader import read_senders_and_wires
from promptkit.files.formats import ACCEPTED_CAPTURES, Format
from promptkit.reading import open_files
from promptkit.records import pointers
from promptkit.records.errors import InputError, Problems, StrPath
from promptkit.records.sources import Sources
from promptkit.records.thread import Thread
from promptkit.records.transcript import Checkpoint
from promptkit.records.values import JsonObject, compact, loads
from promptkit.records.wire import Wire

Recorded = list[tuple[str, Wire]]

# Where a folder holds one thread in several forms, the first of these is played. An agent's own come last.
_FULLEST_FIRST = (
    Format.JOURNAL,
    Format.HAR,
    Format.CLAUDE_TAP,
    Format.VCR,
    Format.CLAUDE_DUMP,
    Format.CODEX_TRACE,
)


def read_run(path: StrPath, sources: Sources, problems: Problems) -> Recorded:
    found = find(path, problems)
    run: Recorded = []
    for format in _FULLEST_FIRST:
        files = sorted((_read(format, file, problems) for file in found.files.get(format, ())), key=_start)
        read = [recorded for file in files for recorded in file]
        known = {name for thread, wire in run for name in (thread, wire.response_id) if name}
        repeated = {thread for thread, wire in read if thread in known or wire.response_id in known}
        if format is Format.CODEX_TRACE and read:
            read = _with_compactions(read, found, sources, problems)
        run += [(thread, wire) for thread, wire in read if thread not in repeated]
    if not any(wire.purpose in ("turn", "compaction") for _, wire in run):
        cause = f"no model request to play; found {found.describe()}. Accepted: {ACCEPTED_CAPTURES}"
        raise InputError(cause, path)
    return run


def _read(format: Format, path: Path, problems: Problems) -> Recorded:
    grouping, recorded = Grouping(), []
    for sender, wire in read_senders_and_wires(format, path, problems):
        thread = sender.thread or (grouping.thread_of(wire) if wire.purpose in ("turn", "compaction") else "")
        # The program is given what stands in for a withheld text, so that is what it has to send back.
        recorded.append((thread, wire.model_copy(update={"withheld": (), "thread": thread})))
    return recorded


def _start(recorded: Recorded) -> float:
    return next((wire.time.timestamp() for _, wire in recorded if wire.time), math.inf)


def _with_compactions(traced: Recorded, found: Found, sources: Sources, problems: Problems) -> Recorded:
    """A trace lacks the requests for a compaction, so they are taken from the history beside it."""
    run, names = list(traced), {thread for thread, _ in traced}
    for thread in open_files(found, frozenset(agents()), sources, problems):
        for checkpoint in thread.checkpoints() if thread.info.id in names else ():
            if checkpoint.request:
                _insert_compaction(run, thread, checkpoint, checkpoint.request)
    return run


def _insert_compaction(run: Recorded, thread: Thread, checkpoint: Checkpoint, index: int) -> None:
    id, requests = thread.info.id, thread.requests()
    asked = requests[index - 1]
    own = {place: wire for place, (name, wire) in enumerate(run) if name == id}
    times = [wire.time for wire in own.values() if wire.time]
    if asked.response_id and any(wire.response_id == asked.response_id for wire in own.values()):
        return
    if (
        checkpoint.time and times and checkpoint.time < min(times)
    ):  # it belongs to an earlier run of the thread
        return
    later = (
        place for place, wire in own.items() if wire.time and checkpoint.time and wire.time >= checkpoint.time
    )
    place = next(later, max(own) + 1)
    earlier = [other for other in own if other < place]
    rebuilt = thread.rebuild(index)
    body = loads(compact(rebuilt.body))
    sent = [own[other] for other in earlier if not own[other].unreadable]
    unknown = list(_fill_in(body, rebuilt.unknown, sent[-1].body() if sent else {}))
    wire = Wire(
        api=rebuilt.api,
        text=compact(body).decode(),
        withheld=tuple(unknown),
        purpose="compaction",
        thread=id,
        time=checkpoint.time,
        response_id=asked.response_id,
        output=tuple(_compaction_output(thread, checkpoint, index)),
        usage=asked.usage,
        source=f"{thread.info.paths[0]} request {index}",
    )
    if earlier and own[earlier[-1]].purpose == "compaction" and own[earlier[-1]].unreadable:  # its outline
        run[earlier[-1]] = id, wire
    else:
        run.insert(place, (id, wire))


def _fill_in(body: JsonObject, unknown: tuple[str, ...], before: JsonObject) -> Iterator[str]:
    """Take what history lacks, such as the tools, from the request before. Yields what stays unknown."""
    for pointer in unknown:
        holder, _, name = pointer.rpartition("/")
        if (value := value_at(before, pointer)) is None:
            yield pointer
        else:
            parent = pointers.resolve(body, holder)
            parent[int(name) if isinstance(parent, list) else name] = value


def _compaction_output(thread: Thread, checkpoint: Checkpoint, index: int) -> list[JsonObject]:
    if checkpoint.encrypted:
        _, after = thread.context_around(checkpoint)
        return [item for item in after if "encrypted_content" in item][-1:]
    part = {"type": "output_text", "text": checkpoint.summary or "", "annotations": []}
    return [{"type": "message", "role": "assistant", "content": [part]}]
