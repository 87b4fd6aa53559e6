"""Read a recorded run for playing: every request with its reply, and its thread."""

import math
from collections.abc import Callable
from datetime import datetime
from functools import cache
from pathlib import Path

from promptkit.agents.discovery import find
from promptkit.agents.registry import agents
from promptkit.capture.grouping import Grouping
from promptkit.capture.reader import read_senders_and_wires
from promptkit.files.formats import ACCEPTED_CAPTURES, Format
from promptkit.files.lines import first_objects
from promptkit.files.streams import read_start
from promptkit.reading import open_files
from promptkit.records.errors import InputError, Problems, StrPath
from promptkit.records.sources import Sources
from promptkit.records.thread import Thread
from promptkit.records.transcript import parse_time
from promptkit.records.wire import Wire
from promptkit.serving.compactions import Recorded, insert_compactions
from promptkit.serving.recording import journal_starts

_HEADER_BYTES = 4 << 20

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

    @cache
    def history() -> list[Thread]:
        return list(open_files(found, frozenset(agents()), sources, problems))

    @cache
    def turns() -> set[str]:
        ids = (request.response_id for saved in history() for request in saved.requests())
        return set(filter(None, ids))

    since = _latest_start(Path(path), problems)
    run: Recorded = []
    for format in _FULLEST_FIRST:
        paths = found.files.get(format, ())
        files = sorted((_read(format, file, turns, problems) for file in paths), key=_start)
        read = [recorded for file in files for recorded in file if _is_since(recorded[1], since)]
        known = {name for thread, wire in run for name in (thread, wire.response_id) if name}
        repeated = {thread for thread, wire in read if thread in known or wire.response_id in known}
        if format is Format.CODEX_TRACE and read:
            traced = {thread for thread, _ in read}
            for saved in history():
                if saved.info.id in traced:
                    insert_compactions(read, saved)
        run += [(thread, wire) for thread, wire in read if thread not in repeated]
    if not any(wire.purpose in ("turn", "compaction") for _, wire in run):
        cause = f"no model request to play; found {found.describe()}. Accepted: {ACCEPTED_CAPTURES}"
        raise InputError(cause, path)
    return run


def _latest_start(folder: Path, problems: Problems) -> datetime | None:
    """When the last run began, if `record` or `play -o` has kept several in this folder."""
    headers = (
        next(first_objects(read_start(log, _HEADER_BYTES)), {}) for log in folder.glob("relay-*.jsonl")
    )
    recorded = list(filter(None, (parse_time(header.get("time")) for header in headers)))
    kept = journal_starts(folder)
    if max(len(recorded), len(kept)) < 2:
        return None
    latest = max(recorded + kept)
    problems.add(f"holds several runs; only the latest is played, from {latest:%Y-%m-%d %H:%M:%S %Z}", folder)
    return latest


def _is_since(wire: Wire, start: datetime | None) -> bool:
    if start and not wire.time:
        raise InputError(
            "has no time to tell which run of the folder it is from; name one capture", wire.source
        )
    return not (start and wire.time and wire.time < start)


def _read(format: Format, path: Path, turns: Callable[[], set[str]], problems: Problems) -> Recorded:
    """`turns` gives the response ids that history holds. Those requests are turns, whatever they resemble."""
    # Branches of one conversation may run at once, and so arrive in any order.
    grouping, recorded = Grouping(splits_branches=True), []
    for sender, wire in read_senders_and_wires(format, path, problems):
        if wire.purpose == "side" and wire.response_id and wire.response_id in turns():
            wire = wire.model_copy(update={"purpose": "turn"})
        is_in_conversation = wire.purpose in ("turn", "compaction")
        thread = (grouping.placed(sender, wire) if is_in_conversation else sender).thread or ""
        # The program is given what stands in for a withheld text, so that is what it has to send back.
        recorded.append((thread, wire.model_copy(update={"withheld": (), "thread": thread})))
    return recorded


def _start(recorded: Recorded) -> float:
    return next((wire.time.timestamp() for _, wire in recorded if wire.time), math.inf)
