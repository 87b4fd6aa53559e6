"""Open captures as threads, for traffic that left no history behind."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import count
from pathlib import Path

from promptkit.agents.agent import Sender
from promptkit.apis.parts import common_start, items_of, without_link
from promptkit.apis.readable import author_of, readable_texts
from promptkit.apis.registry import injected_as, item_entries, output_items
from promptkit.capture.grouping import Grouping, entry_key, instructions_of, items_in
from promptkit.capture.journal import has_untied_wires
from promptkit.capture.reader import read_senders_and_wires
from promptkit.files.formats import Format
from promptkit.records.errors import InputError, Problems
from promptkit.records.pointers import join, replaced, resolve, split
from promptkit.records.rebuilt import ITEMS_KEY, Rebuilt, RequestInfo
from promptkit.records.sources import Sources
from promptkit.records.text import Origin, Span
from promptkit.records.thread import Thread, ThreadInfo, namesake_id
from promptkit.records.transcript import Checkpoint, Entry
from promptkit.records.usage import (
    cache_miss_of,
    extra_usage,
    passes_of,
    priced_by,
    web_searches,
)
from promptkit.records.values import JsonObject, as_object, as_objects, as_text, compact
from promptkit.records.wire import Wire
from promptkit.wording.phrases import counted


def open_threads(format: str, paths: Sequence[Path], sources: Sources, problems: Problems) -> list[Thread]:
    """The threads in some captures of one format. A journal's own threads are not among them."""
    return list(threads_of(format, {path: _read(format, path, problems) for path in paths}, problems))


def threads_of(
    format: str, files: Mapping[Path, Iterable[tuple[Sender, Wire]]], problems: Problems
) -> "list[CapturedThread]":
    """The same, from the requests of each file."""
    threads: dict[str, CapturedThread] = {}
    earlier: Counter[Hashable] = Counter()
    for path, requests in files.items():
        own: Counter[Hashable] = Counter()
        taken = set(threads)
        try:
            for sender, wire in _by_thread(requests):
                identity = _identity(wire) if len(files) > 1 else None
                own[identity] += 1
                if own[identity] <= earlier[identity]:  # this file is a copy of another
                    continue
                info = _info(format, sender, wire, taken)
                if info.id not in threads:
                    threads[info.id] = CapturedThread(info)
                threads[info.id].add(wire, path)
        except InputError as error:
            if len(files) == 1:
                raise
            problems.add(error.cause, path, error.line)
        earlier |= own
    return list(threads.values())


class CapturedThread(Thread):
    """Each request repeats the conversation, so the transcript shows only what is new in it."""

    basis = "capture"

    def __init__(self, info: ThreadInfo) -> None:
        super().__init__(info)
        self.wires: list[Wire] = []
        """Its turns and compactions, in the order of `requests`."""
        self._side_wires: list[Wire] = []
        self._carriers: dict[int, str] = {}
        self._searched = 0

    def add(self, wire: Wire, path: Path) -> None:
        (self.wires if _is_in_conversation(wire) else self._side_wires).append(wire)
        if str(path) not in self.info.paths:
            self.info = replace(self.info, paths=(*self.info.paths, str(path)))

    def entries(self) -> Iterator[Entry]:
        novelty, from_agent = _Novelty(), self.info.agent != "sdk"
        for index, wire in enumerate(self.wires, 1):
            body = wire.as_meant()
            model, _ = priced_by(wire.details, body)
            if wire.unreadable:
                text = f"A request cannot be read: {wire.unreadable}"
                yield Entry(kind="warning", text=text, time=wire.time, request=index, path=wire.source)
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

    def side_requests(self) -> Sequence[RequestInfo]:
        return [_request_info(index, wire) for index, wire in enumerate(self._side_wires, 1)]

    def origins(self, rebuilt: Rebuilt) -> Sequence[Span]:
        """Each text is credited by its role, to the first request that carried it."""
        first = self._first_carriers(rebuilt.index)
        spans = []
        for pointer, text in readable_texts(rebuilt.body):
            kind = author_of(rebuilt.body, pointer)
            if kind == "user" and self.info.agent != "sdk":
                item = as_object(resolve(rebuilt.body, join(*split(pointer)[:2])))
                kind = "runtime" if injected_as(text, item) else "user"
            origin = Origin(kind=kind, source=first.get(hash(text), self.wires[rebuilt.index - 1].source))
            spans.append(Span(pointer=pointer, start=0, end=len(text), origin=origin))
        return spans

    def checkpoints(self) -> Sequence[Checkpoint]:
        asked = [(number, wire) for number, wire in enumerate(self.wires, 1) if _compacted(wire)]
        return [
            Checkpoint(
                index=index,
                time=wire.time,
                request=number,
                next_request=number + 1 if number < len(self.wires) else None,
                summary=_summary_in(wire) or None,
                encrypted=any(_is_sealed(item) for item in output_items(wire.api, wire.output)),
            )
            for index, (number, wire) in enumerate(asked, 1)
        ]

    def context_around(self, checkpoint: Checkpoint) -> tuple[list[JsonObject], list[JsonObject]]:
        """The items of the request for a summary and of the next one, each with its own prompt."""
        before, after = (
            as_objects(items_of(self.rebuild(number).body)) if number else []
            for number in (checkpoint.request, checkpoint.next_request)
        )
        return before, after

    def _first_carriers(self, count: int) -> dict[int, str]:
        for wire in self.wires[self._searched : count]:
            for _, text in readable_texts(wire.as_sent()):
                self._carriers.setdefault(hash(text), wire.source)
        self._searched = max(self._searched, count)
        return self._carriers

    @cached_property
    def _requests(self) -> list[RequestInfo]:
        requests = [_request_info(index, wire) for index, wire in enumerate(self.wires, 1)]
        return [
            replace(request, after=("compaction",)) if before and _compacted(before) else request
            for before, request in zip([None, *self.wires], requests, strict=False)
        ]

    def _rebuild(self, index: int) -> Rebuilt:
        wire = self.wires[index - 1]
        notes = [f"This request is read from a capture ({wire.source}), not rebuilt from history."]
        body, unknown = wire.body(), wire.withheld
        if wire.unreadable:
            notes.append(f"It cannot be read: {wire.unreadable}.")
            body = dict.fromkeys(("model", "tools", ITEMS_KEY[wire.api]))
            unknown = tuple(f"/{name}" for name in body)
        elif wire.carried is None:
            notes.append("It continues a response that the capture lacks, so earlier input is missing.")
        elif wire.carried:  # with the link too, a server would put those items in twice
            notes.append(
                f"It is a delta, which left the first {counted(len(wire.carried), 'item')} to the server."
            )
            body = without_link(body)
        if wire.withheld:
            notes.append("The capture leaves out the text of thinking.")
        for pointer in wire.withheld:
            body = replaced(body, pointer, None)
        return Rebuilt(
            thread=self.info.id,
            index=index,
            response_id=wire.response_id,
            api=wire.api,
            body=body,
            unknown=unknown,
            notes=tuple(notes),
        )


def _request_info(index: int, wire: Wire) -> RequestInfo:
    model, service = priced_by(wire.details, wire.lifted | wire.as_meant(), wire.server)
    return RequestInfo(
        index=index,
        purpose="side" if wire.purpose == "warmup" else wire.purpose,
        model=model,
        response_id=wire.response_id,
        time=wire.time,
        usage=wire.usage,
        service=service,
        extra=extra_usage(as_object(wire.details.get("usage"))),
        passes=passes_of(as_object(wire.details.get("usage"))),
        partial=bool(wire.usage) and wire.error is not None and wire.api == "messages",
        refused=wire.refused,
        web_searches=web_searches(wire.details, wire.output),
        cache_miss=cache_miss_of(wire.details),
    )


def _summary_in(wire: Wire) -> str:
    items = output_items(wire.api, wire.output)
    entries = (entry for item in items for entry in item_entries(wire.api, item, from_agent=False))
    return "\n".join(entry.text for entry in entries if entry.kind == "assistant")


def _is_sealed(item: JsonObject) -> bool:
    return as_text(item.get("type")).startswith("compaction")


def _compacted(wire: Wire) -> bool:
    return wire.purpose == "compaction" and not wire.error


class _Novelty:
    """Tells which entries of a request no earlier request or response has shown."""

    def __init__(self) -> None:
        self._shown: Counter[Hashable] = Counter()
        self._items: list[JsonObject] = []
        """The last request's. `_keys` has the keys of each one's entries, and `_present` counts them."""
        self._keys: list[list[Hashable]] = []
        self._present: Counter[Hashable] = Counter()

    def count(self, entry: Entry) -> None:
        self._shown[entry_key(entry)] += 1

    def of_request(self, wire: Wire, body: JsonObject, *, from_agent: bool) -> Iterator[Entry]:
        instructions = {"role": "system", "content": instructions_of(body)}
        if self._items[:1] == [instructions]:  # the very object is quicker to compare
            instructions = self._items[0]
        items = [instructions, *items_in(wire, body)]
        same = common_start(items, self._items)
        self._present.subtract(key for keys in self._keys[same:] for key in keys)
        self._items = items
        del self._keys[same:]
        for item in items[same:]:
            entries = item_entries(wire.api, item, from_agent=from_agent)
            self._keys.append([entry_key(entry) for entry in entries])
            for entry, key in zip(entries, self._keys[-1], strict=True):
                self._present[key] += 1
                if self._present[key] > self._shown[key]:
                    self._shown[key] += 1
                    yield entry


def _read(format: str, path: Path, problems: Problems) -> Iterator[tuple[Sender, Wire]]:
    if format != Format.JOURNAL or has_untied_wires(path):
        yield from read_senders_and_wires(format, path, problems, by_time=True)


def _by_thread(requests: Iterable[tuple[Sender, Wire]]) -> Iterator[tuple[Sender, Wire]]:
    """Each request that was part of a conversation or was billed, with a sender that has a thread.

    A side request, or one that cannot be read, goes to the latest thread if it names none that has turns.
    """
    grouping = Grouping()
    known: dict[str | None, tuple[Sender, Wire]] = {}  # each thread's last request, the latest last
    latest: Sender | None = None
    early: list[tuple[Sender, Wire]] = []
    for sender, wire in requests:
        if wire.request or not (_is_in_conversation(wire) or _was_billed(wire)):
            continue
        if _is_in_conversation(wire) and (sender.thread or not wire.unreadable):
            latest = _asker_of(sender, wire, known, grouping) or grouping.placed(sender, wire)
            known.pop(latest.thread, None)
            known[latest.thread] = latest, wire
            yield from ((latest, waiting) for _, waiting in early)
            early.clear()
            yield latest, wire
        elif latest:
            yield sender if sender.thread in known else latest, wire
        else:
            early.append((sender, wire))
    if early:
        sender, first = early[0]
        sender = replace(sender, thread=sender.thread or grouping.new_id(first))
        yield from ((sender, wire) for _, wire in early)


def _asker_of(
    sender: Sender, wire: Wire, known: Mapping[str | None, tuple[Sender, Wire]], grouping: Grouping
) -> Sender | None:
    """An agent's compaction that names no thread is that of the one it repeats most of, or of the latest."""
    if wire.purpose != "compaction" or sender.thread or sender.agent == "sdk" or grouping.continued_by(wire):
        return None
    own = [each for each in reversed(list(known.values())) if each[0].agent == sender.agent]
    items = items_of(wire.body())
    return max(own, key=lambda each: common_start(items, items_of(each[1].body())))[0] if own else None


def _unused(name: str, taken: set[str]) -> str:
    return next(id for number in count(1) if (id := namesake_id(name, number)) not in taken)


def _is_in_conversation(wire: Wire) -> bool:
    return wire.purpose in ("turn", "compaction")


def _was_billed(wire: Wire) -> bool:
    """Whether a request outside the conversation may have cost anything."""
    if wire.purpose == "warmup":
        return bool(wire.usage and wire.usage.input)
    return not (wire.counts_tokens or wire.refused)


def _identity(wire: Wire) -> Hashable:
    """A gateway may give many responses one id, so the id alone does not tell a copy."""
    return wire.response_id, wire.time, hash(wire.text), hash(compact(wire.output))


def _info(format: str, sender: Sender, first: Wire, taken: set[str]) -> ThreadInfo:
    id, parent = sender.thread or "", sender.parent
    if format == Format.JOURNAL and sender.agent == "sdk":  # each runtime chooses its own, so names may clash
        id, parent = _unused(id, taken), parent and _unused(parent, taken)
    return ThreadInfo(
        id=id,
        agent=sender.agent,
        format=format,
        paths=(),
        relation="spawn" if parent else "root",
        parent=parent,
        started=first.time,
    )
