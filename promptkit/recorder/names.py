"""Give the threads of one run their ids, in a journal that earlier runs may have written to."""

from collections.abc import Mapping
from dataclasses import dataclass

from promptkit.journal.records import ThreadStart, WireThread
from promptkit.records.thread import unused_id

Start = ThreadStart | WireThread


@dataclass(frozen=True, slots=True)
class Scope:
    """A `Recorder.scope` block."""

    name: str
    outer: "Scope | None"


class ThreadNames:
    """A name means one thread within a run. An earlier run's thread is found only by a run that resumes."""

    def __init__(self, earlier: Mapping[str, Start], *, resume: bool) -> None:
        last = max((start.run for start in earlier.values()), default=0)
        self.run = max(last, 1) if resume else last + 1
        self.first: str | None = None
        """The run's first thread of events, to which requests go if they name none."""
        self._taken = set(earlier)
        self._starts: dict[str, Start] = {}
        self._ids: dict[tuple[type[Start], str], str] = {}
        for id, start in earlier.items() if resume else ():
            self.add(id, start)

    def find(self, kind: type[Start], name: str) -> str | None:
        return self._ids.get((kind, name))

    def unused(self, name: str) -> str:
        return unused_id(name, self._taken)

    def add(self, id: str, start: Start) -> None:
        self._taken.add(id)
        self._starts[id] = start
        self._ids[type(start), id] = self._ids[type(start), start.name or id] = id
        if self.first is None and isinstance(start, ThreadStart) and start.run == self.run:
            self.first = id

    def of_wire(self, scope: Scope) -> dict[str, object]:
        """The fields that put a wire with no request into its scope's thread."""
        id = self.find(WireThread, scope.name)
        if id is None:
            id = self.unused(scope.name)
            name = None if id == scope.name else scope.name
            self.add(id, WireThread(parent=self._parent(scope), name=name, run=self.run))
        return {"thread": id, "start": self._starts[id]}

    def _parent(self, scope: Scope) -> str | None:
        """The nearest scope around this one that has made a request."""
        if scope.outer is None:
            return None
        name = scope.outer.name
        return self.find(WireThread, name) or self.find(ThreadStart, name) or self._parent(scope.outer)
