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
from promptkit.journal.threads import Held, JournalStep, ThreadState
from promptkit.records.transcript import Entry, parse_time


class JournalTranscript:
    """Tells a thread's steps as entries, each step once."""

    def __init__(self, thread: ThreadState, path: str) -> None:
        self._thread, self._path = thread, path
        self._told, self._turn = 0, 1
        self._tools: dict[str | None, str] = {}
        self._told_steers: set[tuple[str, int]] = set()

    def is_outdated(self) -> bool:
        """Whether a steer that was told has moved on since, which changes its entry."""
        return not self._told_steers.isdisjoint(self._untold_steers())

    def untold(self) -> Iterator[Entry]:
        # A steer is shown once, at its last state: for one that was committed, where it joined the context.
        steers = self._untold_steers()
        self._told_steers |= steers.keys()
        for step in self._thread.steps[self._told :]:
            event = step.event
            if not isinstance(event, SteerChange) or steers[event.thread, event.steer] is step:
                yield from (self._placed(entry, step) for entry in _entries(step))
            self._told += 1
            if isinstance(event, TurnEnd):
                self._turn += 1

    def _untold_steers(self) -> dict[tuple[str, int], JournalStep]:
        steps = self._thread.steps[self._told :]
        return {
            (step.event.thread, step.event.steer): step
            for step in steps
            if isinstance(step.event, SteerChange)
        }

    def _placed(self, entry: Entry, step: JournalStep) -> Entry:
        event = step.event
        entry.time, entry.turn = parse_time(event.time), str(self._turn)
        entry.path, entry.line = self._path, step.line
        entry.inherited = self._told < self._thread.inherited
        if entry.kind in ("tool_call", "tool_result"):
            entry.label = self._tools[entry.call_id] = entry.label or self._tools.get(entry.call_id, "")
        if isinstance(event, ResponseEnded):
            entry.response_id = event.response_id
            if not entry.inherited:
                entry.request = event.request
                entry.model = self._thread.request(event.request).carried.settings.model
        return entry


def _entries(step: JournalStep) -> list[Entry]:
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


def _new_entries(step: JournalStep) -> list[Entry]:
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
