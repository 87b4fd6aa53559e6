"""The one interface through which commands and the viewer read any agent's history."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING, ClassVar, Literal

from promptkit.records.errors import InputError
from promptkit.records.transcript import Checkpoint, Entry, Steer
from promptkit.records.values import JsonObject

if TYPE_CHECKING:  # a warm `ls` or `search` needs none of these, and has no time to import them
    from promptkit.records.rebuilt import DigestCheck, Rebuilt, RequestInfo
    from promptkit.records.text import Span
    from promptkit.records.usage import Usage

Relation = Literal["root", "fork", "spawn"]
Purpose = Literal["turn", "compaction", "warmup", "side"]


@dataclass(frozen=True, slots=True, kw_only=True)
class ThreadInfo:
    """What the start of a thread's files says about it."""

    id: str
    agent: str
    """`codex`, `claude`, or the name that another runtime gave itself."""
    format: str
    paths: tuple[str, ...]
    relation: Relation = "root"
    parent: str | None = None
    project: str | None = None
    """The working directory, as the agent wrote it."""
    version: str | None = None
    started: datetime | None = None


def unused_id(name: str, taken: Container[str]) -> str:
    """The name itself, or else the first of `name~2`, `name~3` and so on that no other thread has."""
    id, number = name, 1
    while id in taken:
        number += 1
        id = f"{name}~{number}"
    return id


def namesake_id(id: str, number: int) -> str:
    """The id of the first, second or later thread of that id among separate histories."""
    return id if number == 1 else f"{id}@{number}"


def renamed(info: ThreadInfo, ids: Mapping[str, str]) -> ThreadInfo:
    """With new ids, by old ones, for the thread and its parent."""
    id, parent = ids.get(info.id, info.id), ids.get(info.parent or "", info.parent)
    return info if (id, parent) == (info.id, info.parent) else replace(info, id=id, parent=parent)


class Thread(ABC):
    """One conversation with a model. Opening is cheap; files are read as questions are asked."""

    basis: ClassVar[Literal["history", "protocol", "capture"]] = "history"
    """Only requests rebuilt from `history` are evidence in a replay."""

    info: ThreadInfo
    companions: "list[Thread]"
    """Protocol logs of this same thread, which know things that its history does not."""
    forked_from: "Thread | None" = None
    """The parent of a fork, if it was opened too."""

    def __init__(self, info: ThreadInfo) -> None:
        self.info, self.companions = info, []

    @abstractmethod
    def entries(self) -> Iterator[Entry]:
        """The transcript in order, streamed, with inherited and rolled-back entries marked."""

    def read_on(self) -> Sequence[Entry] | None:
        """Take in what was added to the files since they were read, reading nothing else again.

        Returns the entries that follow those of the last `entries()` and of earlier calls; afterwards
        every method answers for the longer thread. None asks the caller to open the thread anew, as
        when a file was rewritten or a rollback changes earlier entries.
        """
        return None

    def title(self) -> str:
        """The name that the thread was given, if it has one. Otherwise its first prompt names it."""
        return ""

    def opening(self, count: int) -> list[Entry]:
        """The first entries, without reading a large file to its end. Marks may be missing."""
        return list(islice(self.entries(), count))

    def requests(self) -> "Sequence[RequestInfo]":
        """The thread's own model requests in the order they were sent."""
        return ()

    def side_requests(self) -> "Sequence[RequestInfo]":
        """Requests that were billed but are no part of the conversation, such as one for a title."""
        return ()

    def is_damaged(self) -> bool:
        """Whether part of it could not be read, in a file that has no lines for a problem to name."""
        return False

    def own_totals(self) -> "Mapping[str, Usage]":
        """The agent's own sums by model, or under "" for all. They may cover requests that are not shown."""
        return {}

    def extending(self) -> Collection[int]:
        """The requests that surely repeat the one before, and only add its reply and what followed that.

        An agent may name them to spare the ledger from rebuilding each. In doubt, it leaves a request out.
        """
        return ()

    def rebuild(self, index: int | None = None) -> "Rebuilt":
        """Request number `index`, or the last one."""
        count = self._request_count()
        if not count:
            raise InputError(f"thread {self.info.id} holds no model request of its own", self.info.paths[0])
        if index is not None and not 1 <= index <= count:
            raise InputError(f"thread {self.info.id} has requests 1 to {count}, and no request {index}")
        return self._rebuild(count if index is None else index)

    def _request_count(self) -> int:
        return len(self.requests())

    def _rebuild(self, index: int) -> "Rebuilt":
        raise NotImplementedError

    def origins(self, rebuilt: "Rebuilt") -> "Sequence[Span]":
        """The spans of a request whose origin this thread knows. They never overlap, but may leave gaps."""
        return ()

    def input_origins(self, rebuilt: "Rebuilt") -> "Sequence[Span]":
        """As `origins`, but it may leave out the model's own replies, reasoning and calls, to save time."""
        return self.origins(rebuilt)

    def checkpoints(self) -> Sequence[Checkpoint]:
        """Each time the thread's context was replaced."""
        return ()

    def context_around(self, checkpoint: Checkpoint) -> tuple[list[JsonObject], list[JsonObject]]:
        """The provider items in context just before a checkpoint, and those that replaced them."""
        raise NotImplementedError

    def steers(self) -> Sequence[Steer]:
        """Steering messages as this thread's own files show them."""
        steers: list[Steer] = []
        waiting: list[int] = []
        for entry in self.entries():
            if entry.steering and not entry.inherited:
                waiting += [len(steers)] if entry.steering == "committed" else []
                steers.append(Steer(text=entry.text, state=entry.steering, time=entry.time))
            while waiting and entry.request and not entry.steering:  # the next reply answers what carried it
                place = waiting.pop()
                steers[place] = replace(steers[place], request=entry.request)
        return steers

    def check_digest(self, index: int) -> "DigestCheck | None":
        """The agent's own digest of a request against the reconstruction, if it logged one."""
        return None

    def instruction_files(self) -> Sequence[str]:
        """The instruction files that the agent said it had loaded."""
        return [path for companion in self.companions for path in companion.instruction_files()]
