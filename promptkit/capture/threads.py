"""Open captures as threads, for traffic that left no history behind."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from promptkit.agents.agent import Sender
from promptkit.apis.content import text_of
from promptkit.apis.registry import item_entries, output_items
from promptkit.apis.responses import input_items
from promptkit.capture.reader import read_senders_and_wires
from promptkit.records.errors import InputError, Problems
from promptkit.records.rebuilt import ITEMS_KEY, Rebuilt, RequestInfo
from promptkit.records.sources import Sources
from promptkit.records.thread import Thread, ThreadInfo
from promptkit.records.transcript import Entry
from promptkit.records.values import JsonObject, as_object, as_objects, as_text, text_hash
from promptkit.records.wire import Wire


def open_threads(format: str, paths: Sequence[Path], sources: Sources, problems: Problems) -> list[Thread]:
    threads: dict[str, CapturedThread] = {}
    for path in paths:
        try:
            for id, sender, wire in _by_thread(format, path, problems):
                if id not in threads:
                    threads[id] = CapturedThread(_info(id, format, sender, wire))
                threads[id]._add(wire, path)
        except InputError as error:
            if len(paths) == 1:
                raise
            problems.add(error.cause, path, error.line)
    return list(threads.values())


class CapturedThread(Thread):
    """Each request repeats the conversation, so the transcript shows only what is new in it."""

    basis = "capture"

    def __init__(self, info: ThreadInfo) -> None:
        super().__init__(info)
        self._wires: list[Wire] = []
        self._answered: set[tuple[str, int]] = set()

    def entries(self) -> Iterator[Entry]:
        novelty, from_agent = _Novelty(), self.info.agent != "sdk"
        for index, wire in enumerate(self._wires, 1):
            body = wire.body()
            model = as_text(body.get("model")) or None
            for entry in novelty.of_request(wire, body, from_agent=from_agent):
                entry.time, entry.path = wire.time, wire.source
                yield entry
            for item in output_items(wire.api, wire.output):
                for entry in item_entries(wire.api, item, from_agent=False):
                    novelty.count(entry)
                    entry.time, entry.path, entry.model = wire.time, wire.source, model
                    entry.request, entry.response_id = index, wire.response_id
                    yield entry
            if wire.error:
                yield Entry(kind="error", text=wire.error, time=wire.time, request=index, path=wire.source)

    def requests(self) -> Sequence[RequestInfo]:
        return self._requests

    @cached_property
    def _requests(self) -> list[RequestInfo]:
        return [
            RequestInfo(
                index=index,
                purpose="compaction" if wire.purpose == "compaction" else "turn",
                model=as_text(wire.body().get("model")) or None,
                response_id=wire.response_id,
                time=wire.time,
                usage=wire.usage,
                after=("compaction",) if index > 1 and self._wires[index - 2].purpose == "compaction" else (),
            )
            for index, wire in enumerate(self._wires, 1)
        ]

    def _rebuild(self, index: int) -> Rebuilt:
        wire = self._wires[index - 1]
        notes = [f"This request is read from a capture ({wire.source}), not rebuilt from history."]
        if wire.carried is None:
            notes.append("It continues a response that the capture lacks, so earlier input is missing.")
        return Rebuilt(
            thread=self.info.id,
            index=index,
            response_id=wire.response_id,
            api=wire.api,
            body=wire.body(),
            notes=tuple(notes),
        )

    def _add(self, wire: Wire, path: Path) -> None:
        if wire.response_id:
            answer = (wire.response_id, len(wire.output))
            if answer in self._answered and self.info.paths != (str(path),):  # a second copy of the capture
                return
            self._answered.add(answer)
        self._wires.append(wire)
        if str(path) not in self.info.paths:
            self.info = replace(self.info, paths=(*self.info.paths, str(path)))


class _Novelty:
    """Tells which entries of a request no earlier request or response has shown."""

    def __init__(self) -> None:
        self._shown: Counter[Hashable] = Counter()
        self._items: list[JsonObject] = []
        self._keys: list[list[Hashable]] = []

    def count(self, entry: Entry) -> None:
        self._shown[_key(entry)] += 1

    def of_request(self, wire: Wire, body: JsonObject, *, from_agent: bool) -> Iterator[Entry]:
        instructions = {"role": "system", "content": _instructions(body)}
        items = [instructions, *_items(wire, body)]
        pairs = enumerate(zip(items, self._items, strict=False))
        same = next((place for place, (new, old) in pairs if new != old), min(len(items), len(self._items)))
        self._items, self._keys = items, self._keys[:same]
        present = Counter(key for keys in self._keys for key in keys)
        for item in items[same:]:
            entries = item_entries(wire.api, item, from_agent=from_agent)
            self._keys.append([_key(entry) for entry in entries])
            for entry, key in zip(entries, self._keys[-1], strict=True):
                present[key] += 1
                if present[key] > self._shown[key]:
                    self._shown[key] += 1
                    yield entry


def _key(entry: Entry) -> Hashable:
    """A client's copy of a call can gain default arguments, so calls are told apart by id."""
    if entry.kind == "tool_call" and entry.call_id:
        return entry.kind, entry.call_id
    return entry.kind, entry.call_id, entry.text.strip()


def _instructions(body: JsonObject) -> str:
    given = body.get("instructions") or body.get("system")
    blocks = given if isinstance(given, list) else [given]
    # Claude Code's first block is a header that changes from request to request.
    return text_of([block for block in blocks if not text_of(block).startswith("x-anthropic-billing-header")])


def _items(wire: Wire, body: JsonObject) -> list[JsonObject]:
    return as_objects(input_items(body.get(ITEMS_KEY[wire.api])))


def _by_thread(format: str, path: Path, problems: Problems) -> Iterator[tuple[str, Sender, Wire]]:
    """Requests that name no thread belong together if they share a conversation or an opening message."""
    unnamed: dict[str, str] = {}
    for sender, wire in read_senders_and_wires(format, path, problems):
        if wire.purpose not in ("turn", "compaction"):
            continue
        id = wire.thread or unnamed.setdefault(_opening(wire), _made_up_id(wire))
        yield id, sender, wire


def _opening(wire: Wire) -> str:
    body = wire.body()
    if conversation := body.get("conversation"):
        return as_text(conversation) or as_text(as_object(conversation).get("id"))
    said = (text_of(item.get("content")) for item in _items(wire, body) if item.get("role") == "user")
    return next(said, "")


def _made_up_id(first: Wire) -> str:
    """From content alone, so that a renamed capture keeps its ids."""
    return "capture-" + text_hash(f"{first.response_id} {first.text}")[:12]


def _info(id: str, format: str, sender: Sender, first: Wire) -> ThreadInfo:
    return ThreadInfo(
        id=id,
        agent=sender.agent,
        format=format,
        paths=(),
        relation="spawn" if sender.parent else "root",
        parent=sender.parent,
        started=first.time,
    )
