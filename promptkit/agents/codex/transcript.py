"""A timeline as the transcript that a person reads."""

from collections.abc import Iterator

from promptkit.agents.codex import item_text
from promptkit.agents.codex.rollout import Rollouts
from promptkit.agents.codex.steps import Step
from promptkit.agents.codex.timeline import Timeline
from promptkit.apis.entries import call_entries
from promptkit.records.transcript import Entry, EntryKind, parse_time
from promptkit.records.values import JsonObject, as_object, as_objects, as_text

_ECHOES: dict[str, EntryKind] = {"user_message": "user", "agent_message": "assistant"}
_EVENT_KINDS: dict[str, EntryKind] = {**_ECHOES, "plan": "plan", "error": "error"}


def transcript(timeline: Timeline, rollouts: Rollouts) -> Iterator[Entry]:
    reader = _Reader(timeline)
    try:
        for step in timeline.steps:
            if reader.is_shown(step):
                payload = {} if step.kind == "gap" else rollouts.payload(step.place)
                for entry in reader.entries(step, payload):
                    yield _placed(entry, step, payload)
    finally:
        rollouts.release()


def _placed(entry: Entry, step: Step, payload: JsonObject) -> Entry:
    entry.time, entry.turn, entry.item = parse_time(step.timestamp), entry.turn or step.turn, payload
    entry.inherited, entry.rolled_back = step.inherited, step.rolled_back
    entry.path, entry.line = str(step.place.path), step.place.line
    if call := step.call:
        entry.request, entry.response_id = call.index, call.response_id
        entry.model = call.settings.model
    return entry


class _Reader:
    def __init__(self, timeline: Timeline) -> None:
        items = [step for step in timeline.steps if step.kind == "item"]
        self._children = timeline.children
        self._answered = {step.call_id for step in items if step.type.endswith("_output")}
        self._turns_with_message = {(step.turn, step.role) for step in items if step.typed or step.call}
        self._tool_names: dict[str | None, str] = {}
        self._open_turn: Step | None = None

    def is_shown(self, step: Step) -> bool:
        """Events repeat messages, and are shown only where the message itself was not saved."""
        if step.kind == "event" and step.type in _ECHOES:
            return (step.turn, _ECHOES[step.type]) not in self._turns_with_message
        # A local compaction's reply is shown once, as its checkpoint.
        return not (step.kind == "item" and step.call and step.call.compaction)

    def entries(self, step: Step, payload: JsonObject) -> list[Entry]:
        if step.kind == "gap":
            return [Entry(kind="warning", text="The file that this thread continues is missing.")]
        if step.kind == "checkpoint":
            summary = as_text(payload.get("message"))
            sealed = "The context was replaced; no readable summary was saved."
            return [Entry(kind="checkpoint", label="compaction", text=summary or sealed)]
        if step.kind == "event":
            return self._event(step, payload)
        if step.type.endswith("_call"):
            return self._tool_call(step, payload)
        if step.type.endswith("_output"):
            text = item_text.content_text(payload.get("output")) or item_text.tools_text(payload.get("tools"))
            name, status = self._tool_names.get(step.call_id, ""), item_text.result_status(text)
            return [Entry(kind="tool_result", text=text, label=name, call_id=step.call_id, status=status)]
        return _message(step, payload)

    def _tool_call(self, step: Step, call: JsonObject) -> list[Entry]:
        entry, *plans = call_entries(call, step.call_id)
        self._tool_names[step.call_id] = entry.label
        entry.status = "completed" if step.call_id is None or step.call_id in self._answered else "open"
        entry.child = self._children.get(step.call_id or "")
        return [entry, *plans]

    def _event(self, step: Step, event: JsonObject) -> list[Entry]:
        if step.type == "task_started":
            unfinished, self._open_turn = self._open_turn, step
            if not unfinished:
                return []
            return [Entry(kind="turn_end", text="", status="unknown", turn=unfinished.turn)]
        if step.type in ("task_complete", "turn_aborted"):
            self._open_turn = None
            error = as_text(as_object(event.get("error")).get("message"))
            status = "stopped" if error or step.type == "turn_aborted" else "completed"
            end = Entry(kind="turn_end", text=as_text(event.get("reason")), status=status)
            return [Entry(kind="error", text=error), end] if error else [end]
        if step.type == "thread_rolled_back":
            text = f"Rolled back {event.get('num_turns')} turn(s)."
            return [Entry(kind="notice", label="rollback", text=text)]
        item = as_object(event.get("item"))
        text = item_text.content_text(event.get("message") or item.get("text") or item.get("content"))
        return [Entry(kind=_EVENT_KINDS.get(step.type, "warning"), text=text)]


def _message(step: Step, item: JsonObject) -> list[Entry]:
    text = item_text.content_text(item.get("content"))
    if step.typed:
        return [Entry(kind="user", text=text, steering="committed" if step.steers else None)]
    if step.role == "assistant":
        return [Entry(kind="assistant", text=text)]
    if step.type == "reasoning":
        summaries = [as_text(part.get("text")) for part in as_objects(item.get("summary"))]
        thought = "\n\n".join(filter(None, [*summaries, text]))
        return [Entry(kind="reasoning", text=thought)] if thought else []
    if step.type == "agent_message":
        return [Entry(kind="user", text=text, label=f"from {item.get('author')}")]
    if step.type == "additional_tools":
        return [Entry(kind="context", label="tools", text=item_text.tools_text(item.get("tools")))]
    if step.type == "message":
        return [Entry(kind="context", label=item_text.context_label(item), text=text)]
    if effort := as_object(item.get("reasoning")).get("effort"):
        return [Entry(kind="notice", label="settings", text=f"Reasoning effort: {effort}")]
    return [Entry(kind="notice", label=step.type, text=text or f"An item of type {step.type}.")]
