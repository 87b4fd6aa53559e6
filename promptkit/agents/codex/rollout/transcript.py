"""A timeline as the transcript that a person reads."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from promptkit.agents.codex.rollout.files import Rollouts
from promptkit.agents.codex.rollout.messages import context_tag, labels_of
from promptkit.agents.codex.rollout.steps import RolloutStep
from promptkit.agents.codex.rollout.timeline import Timeline
from promptkit.apis.content import text_of
from promptkit.apis.entries import call_entries
from promptkit.records.transcript import Entry, EntryKind, parse_time
from promptkit.records.values import Json, JsonObject, as_object, as_objects, as_text

_ECHOES: dict[str, EntryKind] = {"user_message": "user", "agent_message": "assistant"}
_EVENT_KINDS: dict[str, EntryKind] = {**_ECHOES, "plan": "plan", "error": "error"}
_FAILURE = re.compile(r'Script (?:failed|error)|(?:exited with code |Exit code: |"exit_code": ?)-?[1-9]')
_OPENING_TAG = re.compile(r"\s*<([\w ]+)>")
_STATUS_LENGTH = 300


class _Unsettled(NamedTuple):
    """A step that later lines may say more about."""

    step: RolloutStep
    manner: tuple[bool, ...]
    """What decided its entries. If that changes, the transcript must be read afresh."""
    entries: list[Entry]


class RolloutTranscript:
    """Turns a timeline's steps into entries, and can go on as the timeline grows."""

    def __init__(self, timeline: Timeline, rollouts: Rollouts) -> None:
        self._timeline, self._rollouts = timeline, rollouts
        self._given = self._noted = 0
        self._answered: set[str | None] = set()
        self._turns_with_message: set[tuple[str | None, str | None]] = set()
        self._tool_names: dict[str | None, str] = {}
        self._open_turn: RolloutStep | None = None
        self._unsettled: list[_Unsettled] = []

    def entries(self) -> Iterator[Entry]:
        """The entries that have not been given yet."""
        self._note_new_steps()
        try:
            for step in self._timeline.steps[self._given :]:
                entries = []
                if self._is_shown(step):
                    payload = {} if step.kind == "gap" else self._rollouts.payload(step.place)
                    entries = [self._placed(entry, step, payload) for entry in self._entries(step, payload)]
                self._given += 1
                if self._is_unsettled(step, entries):
                    self._unsettled.append(_Unsettled(step, self._manner(step), entries))
                yield from entries
        finally:
            self._rollouts.release()

    def read_on(self) -> list[Entry] | None:
        """The entries of new lines. Earlier ones get their status and ids; None if more of one changes."""
        if self._given < len(self._timeline.steps) or not self._timeline.read_on():
            return None
        self._note_new_steps()
        for step, manner, entries in self._unsettled:
            if manner != self._manner(step):
                return None
            for entry in entries:
                self._settle(entry, step)
        self._unsettled = [one for one in self._unsettled if self._is_unsettled(one.step, one.entries)]
        return list(self.entries())

    def _note_new_steps(self) -> None:
        steps = self._timeline.steps
        for step in steps[max(self._noted - 1, 0) :]:  # an event may show that the last one was typed
            if step.kind == "item" and step.type.endswith("_output"):
                self._answered.add(step.call_id)
            elif step.kind == "item" and (step.typed or step.point):
                self._turns_with_message.add((step.turn, step.role))
        self._noted = len(steps)

    def _is_unsettled(self, step: RolloutStep, entries: list[Entry]) -> bool:
        """Only open calls and the latest steps are kept, so that a long thread is not held in memory."""
        is_recent = step.requests_before + 1 >= len(self._timeline.points)
        return is_recent or any(entry.status == "open" for entry in entries)

    def _manner(self, step: RolloutStep) -> tuple[bool, ...]:
        return self._is_shown(step), step.typed, step.steers

    def _is_shown(self, step: RolloutStep) -> bool:
        """Events repeat messages, and are shown only where the message itself was not saved."""
        if step.kind == "event" and step.type in _ECHOES:
            return (step.turn, _ECHOES[step.type]) not in self._turns_with_message
        # A local compaction's reply is shown once, as its checkpoint.
        return not (step.kind == "item" and step.point and step.point.request.compaction)

    def _placed(self, entry: Entry, step: RolloutStep, payload: JsonObject) -> Entry:
        entry.time, entry.turn, entry.item = parse_time(step.timestamp), entry.turn or step.turn, payload
        entry.inherited, entry.rolled_back = step.inherited, step.rolled_back
        entry.path, entry.line = str(step.place.path), step.place.line
        self._settle(entry, step)
        return entry

    def _settle(self, entry: Entry, step: RolloutStep) -> None:
        """Fill in what only later lines tell."""
        if point := step.point:
            entry.request, entry.response_id = point.index, point.request.response_id
            entry.model = point.request.model
        if entry.kind == "tool_call":
            entry.status = "completed" if step.call_id is None or step.call_id in self._answered else "open"
            entry.child = self._timeline.children.get(step.call_id or "")

    def _entries(self, step: RolloutStep, payload: JsonObject) -> list[Entry]:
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
            text = content_text(payload.get("output")) or _tools_text(payload.get("tools"))
            name, status = self._tool_names.get(step.call_id, ""), _result_status(text)
            return [Entry(kind="tool_result", text=text, label=name, call_id=step.call_id, status=status)]
        return _message(step, payload)

    def _tool_call(self, step: RolloutStep, call: JsonObject) -> list[Entry]:
        entry, *plans = call_entries(call, step.call_id)
        self._tool_names[step.call_id] = entry.label
        return [entry, *plans]

    def _event(self, step: RolloutStep, event: JsonObject) -> list[Entry]:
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
        text = content_text(event.get("message") or item.get("text") or item.get("content"))
        return [Entry(kind=_EVENT_KINDS.get(step.type, "warning"), text=text)]


def _message(step: RolloutStep, item: JsonObject) -> list[Entry]:
    text = content_text(item.get("content"))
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
        return [Entry(kind="context", label="tools", text=_tools_text(item.get("tools")))]
    if step.type == "message":
        return [Entry(kind="context", label=_context_label(item), text=text)]
    if effort := as_object(item.get("reasoning")).get("effort"):
        return [Entry(kind="notice", label="settings", text=f"Reasoning effort: {effort}")]
    return [Entry(kind="notice", label=step.type, text=text or f"An item of type {step.type}.")]


def content_text(content: Json) -> str:
    """A string, or the parts of a message or tool output."""
    if isinstance(content, dict):  # an output of the oldest versions
        content = content.get("content")
    if isinstance(content, list):
        content = [text_of(part).removesuffix("\n") for part in content]
    return text_of(content)


def _context_label(item: JsonObject) -> str:
    """What an injected message is, by Codex's labels, else by its opening tag."""
    kinds = [kind for kind in dict.fromkeys(labels_of(item)) if kind != "unknown"]
    tag = _OPENING_TAG.match(content_text(item.get("content")))
    return ", ".join(kinds) or context_tag(item) or (tag[1] if tag else as_text(item.get("role")))


def _tools_text(tools: Json) -> str:
    """Declared tools, each with its description."""
    sections = []
    for tool in as_objects(tools):
        name = tool.get("name") or tool.get("type")
        sections.append(f"{name}: {as_text(tool.get('description'))}".rstrip())
        if "tools" in tool:
            sections.append(_tools_text(tool["tools"]))
    return "\n\n".join(sections)


def _result_status(text: str) -> str:
    if text.startswith("aborted") or "\naborted by user" in text[:_STATUS_LENGTH]:
        return "cancelled"
    return "failed" if _FAILURE.search(text, 0, _STATUS_LENGTH) else "completed"
