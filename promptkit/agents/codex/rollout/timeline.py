"""Follow a thread's lines in order, as Codex does when it resumes one."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from promptkit.agents.codex.rollout.lines import IGNORED_LINES, ITEM_TYPES, Line, Payload, Place, Rollouts
from promptkit.agents.codex.rollout.messages import labelled_as_typed, looks_typed, message_text
from promptkit.agents.codex.rollout.requests import Calls, Cursor
from promptkit.agents.codex.rollout.settings_lines import SettingsLines
from promptkit.agents.codex.rollout.steps import RequestPoint, Step, StepKind, context_steps
from promptkit.records.values import as_objects, as_text

_NEVER_SENT = ("ghost_snapshot", "other")
_EVENT_ALIASES = {
    "turn_started": "task_started",
    "turn_complete": "task_complete",
    "UserMessage": "user_message",
    "AgentMessage": "agent_message",
    "Plan": "plan",
    "ExitedReviewMode": "exited_review_mode",
}
_SHOWN_EVENTS = frozenset({"agent_message", "plan", "error", "warning", "stream_error"})


class Timeline:
    """The steps and calls of one thread."""

    def __init__(self, rollouts: Rollouts) -> None:
        self.steps: list[Step] = []
        self.calls = Calls(Cursor())
        self.children: dict[str, str] = {}
        """The thread that a tool call started or addressed, by call id."""
        self.used_mcp = self.used_plan_tool = False
        self.imitations: set[str] = set()
        """What a person typed that looks like Codex's own context."""
        self.unknown_types: Counter[str] = Counter()
        self._rollouts = rollouts
        self._turn: str | None = None
        self._turn_over = False
        self._awaits_reply = False
        self._settings = SettingsLines(self.calls)
        self._handlers: dict[str, Callable[[Place, Line, Payload], None]] = {
            "response_item": self._item,
            "event_msg": self._event,
            "turn_context": self._turn_context,
            "token_usage_record": self._usage_record,
            "compacted": self._compacted,
            "dynamic_tools_updated": lambda place, _, __: self._settings.set(dynamic_tools=place),
        }

    @property
    def cursor(self) -> Cursor:
        return self.calls.cursor

    def feed(self, place: Place, line: Line, payload: Payload) -> None:
        self.calls.cursor.timestamp = line.timestamp
        if handler := self._handlers.get(line.type):
            handler(place, line, payload)
        elif line.type not in IGNORED_LINES:
            self.unknown_types[line.type] += 1

    def revert(self, cursor: Cursor, kept_steps: int) -> None:
        """Go back to an earlier cursor, undoing every step after the first `kept_steps`."""
        self.calls.cursor = replace(cursor)
        self._undo(self.steps[kept_steps:])

    def lose_base(self, place: Place) -> None:
        self.cursor.head = self._step("gap", "gap", place)

    def _item(self, place: Place, line: Line, item: Payload) -> None:
        if item.type in _NEVER_SENT or item.role == "system":
            return
        if item.type not in ITEM_TYPES:
            self.unknown_types[f"response_item/{item.type}"] += 1
        step = self._step("item", item.type, place)
        step.role, step.call_id = item.role, item.call_id
        self.used_plan_tool |= item.name == "update_plan"
        self.used_mcp |= as_text(item.name).startswith("mcp__")
        if item.role == "assistant" or item.type == "reasoning" or item.type.endswith("_call"):
            if not self._turn_over:  # a review's verdict and injected items come from no request
                self._output(step, line.metadata.sampled_through_sequence if line.metadata else None)
            self._awaits_reply = False
        elif item.type.endswith("_output"):
            self.calls.tool_output()
        else:
            self._input(step, item)
        step.previous, self.cursor.head = self.cursor.head, step
        step.calls_before = len(self.calls.own)

    def _output(self, step: Step, sequence: int | None) -> None:
        call, head = self.calls.output(sequence), self.cursor.head
        step.call = call
        if sequence is not None or head is None or head.call is not call:
            return
        if step.type == "reasoning" or step.role == head.role == "assistant":
            call.restart = head

    def _input(self, step: Step, item: Payload) -> None:
        kinds = (item.labels and item.labels.content_item_kinds) or []
        aborts = "generic.turn_aborted" in kinds
        if item.type == "message":
            typed = labelled_as_typed(kinds)
            if typed is None:
                message = self._rollouts.payload(step.place)
                typed, aborts = looks_typed(message), message_text(message).startswith("<turn_aborted>")
            step.typed = typed and item.role == "user"
        if aborts:
            self._end_unanswered()
        if aborts or step.typed:
            self.calls.interruption()
        self.calls.input()
        step.steers = step.typed and self._turn is not None and self.calls.latest is not None
        # Mail that comes as a turn ends waits for the next one.
        self._awaits_reply |= step.typed or (item.type == "agent_message" and self.calls.latest is None)
        if item.type == "configuration_update":
            self._settings.set(updates_effort=True)
        is_hooks_own_id = bool(item.id) and "_" not in as_text(item.id)
        if item.type == "message" and self.cursor.settings.sends_ids != bool(item.id) and not is_hooks_own_id:
            self._settings.set(sends_ids=bool(item.id) or (step.inherited and self.cursor.settings.sends_ids))

    def _usage_record(self, place: Place, line: Line, record: Payload) -> None:
        self.calls.usage_record(record)
        self._awaits_reply = False

    def _event(self, place: Place, line: Line, event: Payload) -> None:
        name = event.item.type if event.item else event.type
        name = _EVENT_ALIASES.get(name, name)
        if name == "token_count":
            self.calls.token_count(event)
        elif name == "task_started":
            self._turn = event.turn_id or f"line-{place.line}"
            self._turn_over = self._awaits_reply = False
            self.calls.boundary()
            self._settings.turn_started(event)
            self._step("event", name, place)
        elif name in ("task_complete", "turn_aborted"):
            head = self.cursor.head  # only a failed request ends a turn on a tool's output
            self._awaits_reply |= (
                name == "task_complete" and head is not None and head.type.endswith("_output")
            )
            self._end_unanswered()
            self._step("event", name, place)
            self._turn, self._turn_over = None, self._turn is not None
            self.calls.boundary()
        elif name == "user_message":
            self._user_event(place)
        elif name == "thread_settings_applied":
            self._settings.applied(event, in_turn=self._turn is not None)
        elif name == "thread_rolled_back":
            self._roll_back(event.num_turns)
            self._step("event", name, place)
        elif name in _SHOWN_EVENTS:
            self._step("event", name, place)
        else:
            self._note_activity(name, event)

    def _note_activity(self, name: str, event: Payload) -> None:
        self.used_mcp |= name in ("McpToolCall", "mcp_tool_call_end")
        self._turn_over |= name == "exited_review_mode"
        call_id = event.item.id if event.item else event.event_id or event.call_id
        child = event.item.agent_thread_id if event.item else event.agent_thread_id or event.new_thread_id
        if call_id and child:
            self.children[call_id] = child

    def _user_event(self, place: Place) -> None:
        """Only what a person sent is echoed as an event, whatever tags it holds."""
        self._turn_over = False
        last = self.steps[-1] if self.steps else None
        if last and last.kind == "item" and last.role == "user":
            if not last.typed:
                self.imitations.add(message_text(self._rollouts.payload(last.place)))
            last.steers |= self._turn is not None and self.calls.latest is not None
            last.typed = self._awaits_reply = True
        else:
            self._step("event", "user_message", place)

    def _end_unanswered(self) -> None:
        """A turn that ends straight after its input did send a request."""
        if self._awaits_reply and not self._turn_over:
            self.calls.begin()
        self._awaits_reply = False

    def _turn_context(self, place: Place, line: Line, context: Payload) -> None:
        # Where turns have ids their starts are saved, so this one comes with items that a client injects.
        self._turn_over = self._turn is None and context.turn_id is not None
        self._settings.turn_context(context)

    def _compacted(self, place: Place, line: Line, checkpoint: Payload) -> None:
        call = self._compaction_call(place, checkpoint)
        if call:
            call.compaction = "local" if checkpoint.message else "remote"
            call.response_id = checkpoint.compaction_response_id or call.response_id
        step = self._step("checkpoint", "compacted", place)
        step.call, step.previous = call, self.cursor.head
        self.cursor.head, self.cursor.opening = step, None
        self._settings.compacted(call)
        self.calls.rewrite("compaction")

    def _compaction_call(self, place: Place, checkpoint: Payload) -> RequestPoint | None:
        latest, head = self.calls.latest, self.cursor.head
        if latest and latest.response_id and latest.response_id == checkpoint.compaction_response_id:
            return latest
        if summary := as_text(checkpoint.message):
            # Newer versions save the summary as a reply first; older ones save only the checkpoint.
            replied = latest and head and head.call is latest and head.role == "assistant"
            if replied and head and summary.endswith(message_text(self._rollouts.payload(head.place))):
                return latest
            return self.calls.begin()
        replacement = as_objects(self._rollouts.payload(place).get("replacement_history"))
        sealed = any(as_text(item.get("type")).startswith("compaction") for item in replacement)
        return self.calls.begin() if sealed else None

    def _roll_back(self, user_messages: int) -> None:
        cut, step = None, self.cursor.head
        while step and user_messages > 0:
            if step.typed or step.type == "agent_message":
                cut, user_messages = step, user_messages - 1
            step = step.previous
        if cut is None:
            return
        # Context updates go with the message they led up to; the thread's opening context stays.
        first = cut
        while (before := first.previous) and before.role in ("user", "developer") and not before.typed:
            first = before
        cut = first if first.previous else cut
        self.cursor.head = cut.previous
        undone = self.steps[self.steps.index(cut) :]
        left, doubtful = len(context_steps(cut.previous)), self.cursor.settings.doubtful_steps
        if any(step.kind == "checkpoint" and not step.rolled_back for step in undone):
            self._settings.set(doubtful_steps=left)
        elif doubtful:
            self._settings.set(doubtful_steps=min(doubtful, left))
        self._undo(undone)

    def _undo(self, steps: list[Step]) -> None:
        for step in steps:
            step.rolled_back = True
        self.calls.rewrite("rollback")

    def _step(self, kind: StepKind, type: str, place: Place) -> Step:
        cursor = self.calls.cursor
        step = Step(
            kind=kind,
            type=type,
            place=place,
            timestamp=cursor.timestamp,
            turn=self._turn,
            inherited=cursor.inherited,
            calls_before=len(self.calls.own),
        )
        self.steps.append(step)
        return step
