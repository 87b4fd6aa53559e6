"""Record a run of an agent into a folder: its standard streams, its requests and its saved history."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from promptkit.agents.agent import RecordedRun
from promptkit.agents.discovery import detect, homes
from promptkit.agents.registry import agents
from promptkit.files.formats import Format
from promptkit.files.writing import PRIVATE_FILE, PRIVATE_FOLDER, make_folder
from promptkit.records.errors import InputError, Problems
from promptkit.records.sources import Sources
from promptkit.relay.log import RelayLog
from promptkit.relay.masks import ProtocolMasker
from promptkit.relay.process import find_program, has_terminal, run_observed

_LOGS, _JOURNALS, _TRACES = "relay-*.jsonl", "journal-????????T*.jsonl", "trace/*/*.json*"
_ASKS_FOR_JSON = re.compile(r"--(?:[\w-]+-)?json|(?:--[\w-]+=)?(?:stream-)?json")


@dataclass(frozen=True, slots=True)
class RecordedCommand:
    status: int
    """The command's exit status, negative if a signal ended it."""
    log: Path
    histories: int
    """How many of the agent's own files were copied."""
    traced: bool
    compactions: int
    """How many times a traced thread was compacted. Codex's trace holds none of those requests whole."""


def record(
    command: Sequence[str], folder: Path, problems: Problems, variables: Mapping[str, str] = {}
) -> RecordedCommand:
    """Run a command on this process's standard streams, with `variables` added to its environment.

    Once it has started, nothing here raises.
    """
    find_program(command[0])
    prepare_folder(folder)
    earlier_traces = set(folder.glob(_TRACES))
    started = datetime.now(UTC)
    path = folder / f"relay-{started:%Y%m%dT%H%M%S}-{os.getpid()}.jsonl"
    log = RelayLog(path, ProtocolMasker(command, os.environ), problems)
    environment = {**os.environ, **variables}
    is_interactive = has_terminal() and not any(map(_ASKS_FOR_JSON.fullmatch, command))
    for agent in agents().values():
        environment = {**agent.standalone_env, **environment, **agent.recording_env(folder)}
        if is_interactive:
            command = agent.interactive_command(command)
    status = run_observed(command, environment, None if is_interactive else log.observe)
    log.close(status)
    histories, compactions, traces = 0, 0, []
    try:
        traces = sorted(set(folder.glob(_TRACES)) - earlier_traces)
        _index_dumps(traces)
        run = RecordedRun(command, folder, _spoken_of(path), traces, started.timestamp())
        histories = sum(agent.keep_history(run, problems) for agent in agents().values())
        if histories and any(trace.name == "trace.jsonl" for trace in traces):
            compactions = _compactions_since(started, folder)
        _make_private(folder / "trace")
    except Exception as error:  # the caller is owed the command's own status
        problems.add(f"the agent's history was not copied whole: {error}", folder)
    return RecordedCommand(status, path, histories, traced=bool(traces), compactions=compactions)


def prepare_folder(folder: Path) -> None:
    """Runs may share a folder, since an editor starts its agent again with the same command."""
    for home in homes():
        if folder.resolve().is_relative_to(home.root.resolve()):
            raise InputError(f"lies inside {home.root}, which belongs to an agent; write elsewhere", folder)
    try:
        make_folder(folder)
        named = (path for name in (_LOGS, _JOURNALS) for path in folder.glob(name) if path.is_file())
        if any(folder.iterdir()) and not any(
            detect(path) in (Format.RELAY, Format.JOURNAL) for path in named
        ):
            raise InputError("holds other files; choose a new folder, or one that holds a recording", folder)
        make_folder(folder / "trace")  # agents write there with the usual permissions
        _make_private(folder / "trace")
    except OSError as error:
        raise InputError(f"cannot be used as the output folder: {error.strerror}", folder) from error


def _index_dumps(traces: Sequence[Path]) -> None:
    from promptkit.capture.dump import write_missing_index

    for folder in {trace.parent for trace in traces}:
        write_missing_index(folder)


def _make_private(folder: Path) -> None:
    for path in (folder, *folder.rglob("*")):
        if not path.is_symlink():
            path.chmod(PRIVATE_FOLDER if path.is_dir() else PRIVATE_FILE)


def _compactions_since(started: datetime, folder: Path) -> int:
    from promptkit.reading import read

    times = (checkpoint.time for thread in read(folder).threads for checkpoint in thread.checkpoints())
    return sum(time is not None and time >= started for time in times)


def _spoken_of(log: Path) -> list[str]:
    # Imported late, so that the agent starts without waiting for it.
    from promptkit.protocols.reader import open_threads

    return [thread.info.id for thread in open_threads(Format.RELAY, [log], Sources(), Problems())]
