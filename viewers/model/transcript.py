"""A thread's transcript as a document that grows while it is read."""

import pickle
import re
import tempfile
import threading
import weakref
from bisect import bisect_right, insort
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import islice
from operator import attrgetter

from promptkit.records.transcript import Entry, EntryKind
from promptkit.viewers.model.drawing.blocks import Block, Document
from promptkit.viewers.model.steps import StepCost, StepKey, key_of, prompt_block, step_block

_BATCH = 300
_IN_MEMORY_BYTES = 4 << 20


class EntryStore:
    """Entries in a nameless temporary file. Any thread may add or get."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close).atexit = False  # a worker may still be writing at exit
        self._lock = threading.Lock()
        self._size = 0

    def add(self, entry: Entry) -> int:
        """Store an entry without its provider item, and return the key that gets it back."""
        data = pickle.dumps(replace(entry, item=None))
        with self._lock:
            key = self._file.seek(self._size)
            self._size += self._file.write(data)
        return key

    def get(self, key: int) -> Entry:
        with self._lock:
            self._file.seek(key)
            entry: Entry = pickle.load(self._file)
        return entry


class Depth(IntEnum):
    PROMPTS = 0
    REPLIES = 1
    TOOLS = 2
    EVERYTHING = 3


_DEPTHS: dict[EntryKind, Depth] = {
    "user": Depth.PROMPTS,
    "assistant": Depth.REPLIES,
    "checkpoint": Depth.REPLIES,
    "error": Depth.REPLIES,
    "plan": Depth.REPLIES,
    "reasoning": Depth.TOOLS,
    "tool_call": Depth.TOOLS,
    "tool_result": Depth.TOOLS,
    "warning": Depth.TOOLS,
}


@dataclass(slots=True)
class StoredStep:
    """What stays in memory of an entry, and of the results that answer it."""

    key: int
    position: int
    """The entry's number in `Thread.entries()`."""
    kind: EntryKind
    depth: Depth
    request: int | None
    call_id: str | None
    names_child: bool
    identity: int
    """The hash of its `StepKey`, which is far smaller than the key."""
    results: tuple["StoredStep", ...] = ()


class TranscriptDocument(Document):
    def __init__(self) -> None:
        self.depth = Depth.TOOLS
        self.verbatim = False
        """Whether replies and tool input are shown as written, with nothing rendered."""
        self.steps: list[StoredStep] = []
        self.prompts: list[int] = []
        """The steps that are prompts."""
        self.checkpoints: list[int] = []
        """The steps that are the thread's own checkpoints."""
        self.spawns: list[int] = []
        """The steps that name a child thread."""
        self.costs: Mapping[int, StepCost] = {}
        """By step."""
        self.entry_count = 0
        self.complete = False
        self._store = EntryStore()
        self._calls: dict[str, int] = {}
        self._firsts: dict[int, int] = {}
        """The first step of each identity."""
        self._repeats = Counter[int]()
        """How many later steps have the identity of such a first one."""

    def batches(self, entries: Iterable[Entry], first: int = 0) -> Iterator[list[StoredStep]]:
        """Store entries, on a worker. An empty batch marks the end."""
        steps = (self._stored(entry, position) for position, entry in enumerate(entries, first))
        while batch := list(islice(steps, _BATCH)):
            yield batch
        yield []

    def extend(self, batch: list[StoredStep]) -> None:
        """Show a stored batch, with each tool result under its call."""
        self.entry_count += len(batch)
        for step in batch:
            call_id, step.call_id = step.call_id, None
            index = len(self.steps)
            if step.kind == "tool_result" and call_id in self._calls:
                index = self._calls[call_id]
                self.steps[index].results += (step,)
            else:
                self.steps.append(step)
                if (first := self._firsts.setdefault(step.identity, index)) != index:
                    self._repeats[first] += 1
            if call_id and step.kind in ("tool_call", "plan"):
                self._calls[call_id] = index
            elif step.kind == "user":
                self.prompts.append(index)
            elif step.kind == "checkpoint" and not self._store.get(step.key).inherited:
                self.checkpoints.append(index)
            if step.names_child:
                insort(self.spawns, index)

    def __len__(self) -> int:
        return len(self.steps)

    def shows(self, index: int) -> bool:
        return self.steps[index].depth <= self.depth

    def entries(self, index: int) -> list[Entry]:
        """A step's entry, then its results."""
        step = self.steps[index]
        return [self._store.get(part.key) for part in (step, *step.results)]

    def block(self, index: int) -> Block:
        entry, *results = self.entries(index)
        cost, sharing = self.costs.get(index), self._repeats[index]
        block = step_block(
            entry, results, settled=self.complete, verbatim=self.verbatim, cost=cost, sharing=sharing
        )
        follows_another = any(map(self.shows, range(index - 1, -1, -1)))
        return block if follows_another else replace(block, above=())

    def holds(self, index: int, pattern: re.Pattern[str]) -> bool:
        return any(pattern.search(entry.text) or pattern.search(entry.label) for entry in self.entries(index))

    def step_of_entry(self, position: int) -> int | None:
        """The step that shows an entry, once that has been read."""
        if position >= self.entry_count:
            return None
        last = bisect_right(self.steps, position, key=attrgetter("position")) - 1
        for index in range(last, -1, -1):
            step = self.steps[index]
            if any(part.position == position for part in (step, *step.results)):
                return index
        return None

    def step_of_keys(self, keys: Iterable[StepKey]) -> int | None:
        """The step of the first key that has one."""
        return next(
            (self._firsts[identity] for identity in map(hash, keys) if identity in self._firsts), None
        )

    def step_of_request(self, request: int) -> int | None:
        """The first step that this request or a later one produced."""
        return next((index for index, step in enumerate(self.steps) if (step.request or 0) >= request), None)

    def request_of_step(self, index: int) -> int | None:
        """The request that produced a step or, for the model's input, the next that was answered."""
        return next((step.request for step in islice(self.steps, index, None) if step.request), None)

    def _stored(self, entry: Entry, position: int) -> StoredStep:
        depth = _DEPTHS.get(entry.kind, Depth.EVERYTHING)
        if entry.child or (entry.kind == "turn_end" and entry.status not in ("completed", "unknown", None)):
            depth = min(depth, Depth.TOOLS)
        request = entry.request if entry.kind != "user" else None
        key = self._store.add(entry)
        return StoredStep(
            key, position, entry.kind, depth, request, entry.call_id, bool(entry.child), hash(key_of(entry))
        )


class Outline(Document):
    """A transcript's prompts, one to a row."""

    def __init__(self, transcript: TranscriptDocument) -> None:
        self.transcript = transcript

    def __len__(self) -> int:
        return len(self.transcript.prompts)

    def block(self, index: int) -> Block:
        return prompt_block(self.transcript.entries(self.transcript.prompts[index])[0], index + 1)
