"""Take a compaction's request and reply from saved history, since Codex's trace holds neither."""

from collections.abc import Mapping

from promptkit.apis.parts import value_at
from promptkit.records import pointers
from promptkit.records.thread import Thread
from promptkit.records.transcript import Checkpoint
from promptkit.records.values import Json, JsonObject, as_text, compact, loads, text_hash
from promptkit.records.wire import Wire

Recorded = list[tuple[str, Wire]]
"""Each request of a run with its thread, in the order sent."""


class RebuiltWire(Wire):
    """A request that history stands in for."""

    hashes: Mapping[str, str]
    """The pinned hash of each text that history lacks, such as the compaction prompt."""

    def completed_by(self, arriving: Wire) -> Wire:
        """With each of those texts that the arriving request has exactly. Any other then differs."""
        body, sent = self.body(), arriving.body()
        for pointer, pinned in self.hashes.items():
            text = as_text(value_at(sent, pointer))
            _put(body, pointer, text if text_hash(text) == pinned else f"[the text with SHA-256 {pinned}]")
        return self.model_copy(update={"text": compact(body).decode()})


def insert_compactions(run: Recorded, thread: Thread) -> None:
    """Put each compaction of a thread where it happened among the thread's traced requests."""
    id = thread.info.id
    for checkpoint in thread.checkpoints():
        own = {place: wire for place, (name, wire) in enumerate(run) if name == id}
        times = {place: wire.time for place, wire in own.items() if wire.time}
        if not (checkpoint.request and checkpoint.time and times):
            continue
        response_id = thread.requests()[checkpoint.request - 1].response_id
        place = next((place for place, time in times.items() if time >= checkpoint.time), max(own) + 1)
        earlier = [wire for other, wire in own.items() if other < place]
        if not earlier or (response_id and any(wire.response_id == response_id for wire in own.values())):
            continue  # it belongs to an earlier run of the thread, or was traced after all
        before = next((wire.body() for wire in reversed(earlier) if not wire.unreadable), {})
        wire = _rebuilt(thread, checkpoint, checkpoint.request, before)
        if earlier[-1].purpose == "compaction" and earlier[-1].unreadable:  # the trace's outline of it
            run[max(other for other in own if other < place)] = id, wire
        else:
            run.insert(place, (id, wire))


def _rebuilt(thread: Thread, checkpoint: Checkpoint, index: int, before: JsonObject) -> Wire:
    """What history lacks or only assumes, such as the tools, is taken from the traced request before."""
    rebuilt, asked = thread.rebuild(index), thread.requests()[index - 1]
    body = loads(compact(rebuilt.body))
    assumed = [pointer for pointer in rebuilt.assumed if not isinstance(value_at(body, pointer), dict | None)]
    for pointer in (*rebuilt.unknown, *assumed):
        if (value := value_at(before, pointer)) is not None:
            _put(body, pointer, value)
    lacking = [pointer for pointer in rebuilt.unknown if value_at(body, pointer) is None]
    return RebuiltWire(  # type: ignore[call-arg]  # the plugin does not see `text`
        api=rebuilt.api,
        text=compact(body).decode(),
        withheld=tuple(pointer for pointer in lacking if pointer not in rebuilt.hashes),
        hashes={pointer: rebuilt.hashes[pointer] for pointer in lacking if pointer in rebuilt.hashes},
        purpose="compaction",
        thread=thread.info.id,
        time=checkpoint.time,
        response_id=asked.response_id,
        output=(_output(thread, checkpoint),),
        usage=asked.usage,
        source=f"{thread.info.paths[0]} request {index}",
    )


def _output(thread: Thread, checkpoint: Checkpoint) -> JsonObject:
    _, after = thread.context_around(checkpoint)
    sealed = [item for item in after if checkpoint.encrypted and "encrypted_content" in item]
    if sealed:
        return sealed[-1]
    _, _, summary = (checkpoint.summary or "").partition("\n")  # the first line is the agent's own
    part = {"type": "output_text", "text": summary, "annotations": []}
    return {"type": "message", "role": "assistant", "content": [part]}


def _put(body: JsonObject, pointer: str, value: Json) -> None:
    *steps, last = pointers.split(pointer)
    holder = pointers.resolve(body, pointers.join(*steps))
    holder[int(last) if isinstance(holder, list) else last] = value
