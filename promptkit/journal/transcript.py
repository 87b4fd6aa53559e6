"""The transcript that a thread's events amount to. Replacing the context takes nothing out of it."""

from collections.abc import Hashable, Iterator

from promptkit.apis.registry import item_entries
from promptkit.journal.records import (
    ContextCheckpoint,
    Note,
    RequestMade,
    ResponseEnded,
    SteerChange,
    ThreadStart,
    TurnEnd,
)
from promptkit.journal.threads import Held, Step, ThreadState
from promptkit.records.transcript import Entry, parse_time


def transcript(thread: ThreadState, path: str) -> Iterator[Entry]:
    steps, turn = thread.steps, 1
    # A steer is shown once, at its last state: for one that was committed, where it joined the context.
    steers = {
        (step.event.thread, step.event.steer): step for step in steps if isinstance(step.event, SteerChange)
    }
    tools: dict[str | None, str] = {}
    for position, step in enumerate(steps):
        event, inherited = step.event, position < thread.inherited
        if isinstance(event, SteerChange) and steers[event.thread, event.steer] is not step:
            continue
        for entry in _entries(step):
            entry.time, entry.turn, entry.inherited = parse_time(event.time), str(turn), inherited
            entry.path, entry.line = path, step.line
            if entry.kind in ("tool_call", "tool_result"):
                entry.label = tools[entry.call_id] = entry.label or tools.get(entry.call_id, "")
            if isinstance(event, ResponseEnded):
                entry.response_id = event.response_id
                if not inherited:
                    entry.request = event.request
                    entry.model = thread.request(event.request).carried.settings.model
            yield entry
        turn += isinstance(event, TurnEnd)


def _entries(step: Step) -> list[Entry]:
    entries = _new_entries(step)
    match step.event:
        case ContextCheckpoint(summary=summary) if step.around:
            before, after = step.around
            replaced = f"The context of {before.length} items was replaced by {after.length}."
            if summary:  # the item that holds it would only repeat it
                entries = [entry for entry in entries if summary not in entry.text]
            entries = [entry for entry in entries if entry.kind != "checkpoint"]
            entries.insert(0, Entry(kind="checkpoint", text=summary or replaced))
        case ResponseEnded(status="failed", error=error):
            entries.append(Entry(kind="error", text=error or "The request failed."))
        case ResponseEnded(status="incomplete"):
            entries.append(Entry(kind="warning", text="The response stopped before it was complete."))
        case RequestMade(continues=int(earlier), request=request):
            text = f"Request {earlier} was steered, and the server went on with request {request}."
            entries.append(Entry(kind="notice", label="steered", text=text))
        case SteerChange(state=state):
            for entry in entries:
                entry.kind, entry.steering = "user", state
        case Note(kind=kind, text=text):
            entries.append(Entry(kind=kind, text=text))
        case TurnEnd(status=status):
            entries.append(Entry(kind="turn_end", text="", status=status))
        case ThreadStart(relation="spawn", thread=child):
            entries.append(Entry(kind="notice", label="spawn", text=f"Started thread {child}.", child=child))
    return entries


def _new_entries(step: Step) -> list[Entry]:
    """An item that an edit rewrote without changing its words is not shown again."""
    entries = [entry for held in step.items for entry in _item_entries(held)]
    if entries and step.around:
        before, after = step.around
        dropped = set(before.items()) - set(after.items())
        shown = {_identity(entry) for held in dropped for entry in _item_entries(held)}
        return [entry for entry in entries if _identity(entry) not in shown]
    return entries


def _item_entries(held: Held) -> list[Entry]:
    # Only Responses has items that are not messages, and every API's messages are read alike.
    entries = item_entries("responses", held.value, from_agent=False)
    injected = [span for span in held.origins if span.kind != "user"]
    if injected and len(injected) == len(held.origins):
        label = next((span.label for span in injected if span.kind == "file"), injected[0].label)
        for entry in entries:
            if entry.kind == "user" and len(entry.text) <= sum(span.end - span.start for span in injected):
                entry.kind, entry.label = "context", label
    return entries


def _identity(entry: Entry) -> Hashable:
    return entry.kind, entry.call_id, entry.text
