"""Record a run of an agent into a folder: its journal, Codex's request trace and its saved history."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from promptkit.agents.agent import RecordedRun
from promptkit.agents.registry import agents
from promptkit.files.formats import Format
from promptkit.records.errors import InputError, Problems
from promptkit.records.sources import Sources
from promptkit.relay.journal import RelayJournal
from promptkit.relay.masks import Masks
from promptkit.relay.process import find_program, run_observed

_JOURNALS, _TRACES = "relay-*.jsonl", "trace/*/trace.jsonl"


@dataclass(frozen=True, slots=True)
class Recording:
    status: int
    """The command's exit status, negative if a signal ended it."""
    journal: Path
    histories: int
    """How many of the agent's own files were copied."""
    traced: bool
    compactions: int
    """How many times a traced thread was compacted. Codex's trace holds none of those requests whole."""


def record(command: Sequence[str], folder: Path, problems: Problems) -> Recording:
    """Run a command on this process's standard streams. Once it has started, nothing here raises."""
    find_program(command[0])
    _prepare(folder)
    earlier_traces = set(folder.glob(_TRACES))
    masks = Masks(command, os.environ)
    started = datetime.now(UTC)
    path = folder / f"relay-{started:%Y%m%dT%H%M%S}-{os.getpid()}.jsonl"
    journal = RelayJournal(path, masks, problems)
    environment = dict(os.environ)
    for agent in agents().values():
        environment |= agent.recording_env(folder)
    status = run_observed(command, environment, journal.observe)
    journal.close(status)
    histories, compactions, traces = 0, 0, []
    try:
        traces = sorted(set(folder.glob(_TRACES)) - earlier_traces)
        histories = _copy_history(command, path, traces, masks, problems)
        compactions = _compactions_since(started, folder) if traces and histories else 0
    except Exception as error:  # the caller is owed the command's own status
        problems.add(f"the agent's history was not copied whole: {error}", folder)
    return Recording(status, path, histories, traced=bool(traces), compactions=compactions)


def _prepare(folder: Path) -> None:
    """Runs may share a folder, since an editor starts its agent again with the same command."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        holds_other_files = any(folder.iterdir()) and not any(folder.glob(_JOURNALS))
    except OSError as error:
        raise InputError(f"cannot be used as the output folder: {error.strerror}", folder) from error
    if holds_other_files:
        raise InputError("holds other files; choose a new folder, or one that holds a recording", folder)


def _compactions_since(started: datetime, folder: Path) -> int:
    from promptkit.reading import read

    times = (checkpoint.time for thread in read(folder).threads for checkpoint in thread.checkpoints())
    return sum(time is not None and time >= started for time in times)


def _copy_history(
    command: Sequence[str], journal: Path, traces: list[Path], masks: Masks, problems: Problems
) -> int:
    # Imported late, so that the agent starts without waiting for it.
    from promptkit.protocols.reader import open_threads

    spoken = [thread.info.id for thread in open_threads(Format.RELAY, [journal], Sources(), Problems())]
    run = RecordedRun(command, journal.parent, spoken, traces, masks.settings)
    return sum(agent.keep_history(run, problems) for agent in agents().values())
