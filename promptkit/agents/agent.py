"""All that the rest of promptkit may ask of an agent. Three methods are enough to serve every command."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, ClassVar, Literal, Protocol

from promptkit.records.errors import Problems
from promptkit.records.sources import Sources
from promptkit.records.thread import Purpose, Thread
from promptkit.records.values import JsonObject

if TYPE_CHECKING:  # a warm `ls` or `search` has no time to import these
    from promptkit.agents.places import Places
    from promptkit.agents.survey import ThreadUsage
    from promptkit.records.rebuilt import Api

ToolKinds = Mapping[str, Literal["command", "edit", "search"]]


@dataclass(frozen=True, slots=True)
class Home:
    """A folder that belongs to an agent. promptkit never writes there."""

    root: Path
    history: tuple[Path, ...] = ()
    """The files or folders in it that are read when a command is given no path."""


@dataclass(frozen=True, slots=True)
class Sender:
    """Who sent a captured request, and why."""

    agent: str = "sdk"
    thread: str | None = None
    parent: str | None = None
    purpose: Purpose = "turn"


@dataclass(frozen=True, slots=True)
class Environment:
    """The git state and the policies under which a thread ran, named as the Parquet export's columns."""

    thread: dict[str, str] = field(default_factory=dict)
    turns: dict[str, dict[str, str]] = field(default_factory=dict)
    """By turn id."""
    is_archived: bool = False


@dataclass(frozen=True, slots=True)
class RecordedRun:
    """A command that `promptkit record` has run to its end."""

    command: Sequence[str]
    folder: Path
    threads: Sequence[str]
    """The threads that its standard streams spoke of."""
    traces: Sequence[Path]
    """The request traces that it wrote into the folder: each file `trace/*/*.json*` that is new."""
    started: float
    """When it started, in seconds since 1970."""


class Surveyor(Protocol):
    """Counts an agent's lines faster than its reader does, and goes on from where a file last ended."""

    @property
    def Survey(self) -> type[Any]:  # noqa: N802
        """A tagged msgspec struct with a line's `shape`, `take(lines)`, and `unknown` record types."""

    def is_named_like_history(self, name: str) -> bool: ...

    def read_header(self, survey: Any, stream: BinaryIO, path: str, problems: Problems) -> None: ...

    def related(self, path: str, survey: Any) -> set[str]:
        """Names that a file has in common with those that it may repeat."""

    def divide(self, surveys: Mapping[str, Any], problems: Problems) -> "Iterator[ThreadUsage]":
        """Give each thread of some related files the requests that it made itself."""


class Agent(ABC):
    """Its module is imported by every command, so it imports its readers only inside its methods."""

    name: ClassVar[str]
    """As in `--agent`, `ThreadInfo.agent` and `ThreadInfo.format`."""
    title: ClassVar[str]
    """Its files, for messages: "Claude Code transcripts"."""
    tool_kinds: ClassVar[ToolKinds] = {}
    """Its tools that run a command, edit a file or search the web, by name."""
    standalone_env: ClassVar[Mapping[str, str]] = {}
    """Variables that make it send its own requests, where a shared background server would."""
    needs_ancestors: ClassVar[bool] = True
    """Whether a fork or a sub-agent is whole only beside the threads that it came from."""

    @abstractmethod
    def homes(self) -> Sequence[Home]:
        """Where it keeps the user's files. They need not exist."""

    @abstractmethod
    def owns(self, record: JsonObject) -> bool:
        """Whether one of a file's first JSON lines shows that the file is this agent's history."""

    @abstractmethod
    def open(self, paths: Sequence[Path], sources: Sources, problems: Problems) -> list[Thread]:
        """The threads in some of its files. A bad file is a problem, and costs no other."""

    def opens_with(self, start: bytes, path: Path) -> bool:
        """Whether a file's first bytes already show it to be history, with no line decoded."""
        return False

    def home_of(self, path: Path) -> Home | None:
        """The home around one of its files, told from the folders that the file lies in."""
        return None

    def surveyor(self) -> Surveyor | None:
        """Without one, its files are counted by reading their threads."""
        return None

    def related(self, path: Path) -> set[str]:
        """With no surveyor: files that share one of these names are opened together."""
        return {str(path)}

    def revisions(self, paths: Sequence[Path]) -> Mapping[str, int]:
        """For files that hold many threads: by id, a checksum of all that a thread is read from.

        A thread is counted again only when this changes. It and its sub-agents must share one checksum.
        """
        return {}

    def counted_with(self, path: Path) -> Iterable[Path]:
        """Files that hold part of the usage of a file that was named alone. They need not exist."""
        return ()

    def titles(self, roots: Sequence[Path], files: Collection[str]) -> Mapping[str, str]:
        """The names that the user gave to threads, by id, where these are kept outside their files."""
        return {}

    def sender(self, api: "Api", headers: Mapping[str, str], body: JsonObject) -> Sender | None:
        """None unless this agent sent the request."""
        return None

    def places(self) -> "Places | None":
        """Where it writes the values that the parity gate masks, such as the date."""
        return None

    def environment(self, thread: str, paths: Sequence[str]) -> Environment:
        return Environment()

    def side_files(self, path: Path) -> Iterable[Path]:
        """Files that are read only beside this one, and are copied with it. They need not exist."""
        return ()

    def read_with(self, paths: Sequence[Path]) -> Iterable[Path]:
        """With no surveyor: other files and folders that these are read from. They need not exist."""
        return [side for path in paths for side in self.side_files(path)]

    def settings(self, home: Home) -> Mapping[str, str]:
        """What a copy of history needs of the home's settings, as the text of files by name."""
        return {}

    def copy(self, path: Path, threads: Collection[str], hide: Callable[[str], str] | None) -> bytes | None:
        """A file like this one that holds only these threads, with `hide` applied to its texts.

        None, for a text file, has it copied as it stands. A database must make its own copy.
        """
        return None

    def recording_env(self, folder: Path) -> Mapping[str, str]:
        """The variables that make it write its requests below `folder / "trace"`, which is private."""
        return {}

    def interactive_command(self, command: Sequence[str]) -> Sequence[str]:
        """A command that `record` is about to run in a terminal, with any flag that recording needs."""
        return command

    def pointed_at(self, command: list[str], openai_base_url: str) -> list[str]:
        """The command, changed to use this address if it starts this agent and the variables would not do."""
        return command

    def service_reply(self, path: str, headers: Mapping[str, str], run: Path) -> JsonObject | None:
        """What `play` answers to a GET without which the agent would not send the run's requests."""
        return None

    def keep_history(self, run: RecordedRun, problems: Problems) -> int:
        """Copy what it saved of a run into the run's folder. Returns how many files that was."""
        return 0
