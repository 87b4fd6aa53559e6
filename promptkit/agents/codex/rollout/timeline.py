"""Follow a thread's lines in order, as Codex does when it resumes one."""

from collections import Counter
from dataclasses import dataclass, replace

from msgspec import structs

from promptkit.agents.codex.rollout.context import ContextLoader
from promptkit.agents.codex.rollout.files import Rollouts, TimelineLine, TimelinePayload, placed
from promptkit.agents.codex.rollout.lines import IGNORED_LINES, ITEM_TYPES, is_model_output
from promptkit.agents.codex.rollout.messages import labelled_as_typed, looks_typed, message_text
from promptkit.agents.codex.rollout.requests import NEVER_SENT, RequestFinder, Settings
from promptkit.agents.codex.rollout.rollback import head_after_rollback, without_checkpoint
from promptkit.agents.codex.rollout.steps import (
    RequestPoint,
    Rewrite,
    RolloutStep,
    StepKind,
    ThreadState,
    Turn,
    context_steps,
)
from promptkit.agents.codex.versions import version_rules
from promptkit.files.places import Place
from promptkit.files.tail import Tail
from promptkit.records.values import as_object, as_text

_EVENT_ALIASES = {
    "turn_started": "task_started",
    "turn_complete": "task_complete",
    "UserMessage": "user_message",
    "AgentMessage": "agent_message",
    "Plan": "plan",
}
_SHOWN_EVENTS = frozenset({"agent_message", "plan", "error", "warning", "stream_error"})


@dataclass(slots=True)
class Cursor:
    """Where reading stands. A revert goes back to a copy of it."""

    head: RolloutStep | None = None
    settings: Settings = Settings()  # noqa: RUF009
    state: ThreadState = ThreadState()  # noqa: RUF009
    opening: tuple[str | None, str | None] | None = None
    """The model and effort of the first request since the last checkpoint, model switch or new file."""
    inherited: bool = False


class Timeline:
    """The steps and requests of one thread."""

    def __init__(self, rollouts: Rollouts) -> None:
        self.steps: list[RolloutStep] = []
        self.points: list[RequestPoint] = []
        """The thread's own requests."""
        self.cursor = Cursor()
        self.children: dict[str, str] = {}
        """The thread that a tool call started or addressed, by call id."""
        self.called: set[str] = set()
        """The names and namespaces of the tools that the model called."""
        self.models: dict[str | None, None] = {}
        """The models of its turns, inherited ones included, as an ordered set."""
        self.imitations: set[str] = set()
        """What a person typed that looks like Codex's own context."""
        self.unknown_types: Counter[str] = Counter()
        self._rollouts = rollouts
        self._finder = RequestFinder()
        self._latest: RequestPoint | None = None
        self._rewrites: tuple[Rewrite, ...] = ()
        self._turn = Turn(None)
        self._turn_id: str | None = None
        self._last_place: Place | None = None
        self._tail: Tail | None = None

    def start_file(self, version: str | None) -> None:
        """Requests are found file by file, as the survey finds them."""
        settings = structs.replace(self.cursor.settings, provider=None)  # each file's first line names it
        self._finder = RequestFinder(settings=settings, totals=self._finder.totals)
        self._turn = Turn(version)

    def feed(self, place: Place, line: TimelineLine, payload: TimelinePayload) -> None:
        finder, kind = self._finder, line.type or ""
        finder.timestamp, finder.ordinal = line.timestamp or finder.timestamp, line.ordinal
        if kind == "response_item":
            self._item(place, payload, line.metadata and line.metadata.sampled_through_sequence)
        elif kind == "event_msg":
            self._event(place, payload)
        else:
            self._record(place, kind, payload)
        self.cursor.settings, self._last_place = finder.settings, place

    def mark_end(self) -> None:
        """Remember the last line that was fed, by which `read_on` tells that its file has only grown."""
        if last := self._last_place:
            self._tail = Tail(str(last.path))
            self._tail.mark(last.line, last.offset + last.length)

    def read_on(self) -> bool:
        """Feed the lines that were added to the last file. False if it has not simply grown."""
        scanned = self._tail.added(TimelineLine, self._rollouts.problems) if self._tail else None
        if scanned is None or self._last_place is None or self.cursor.inherited:
            return False
        added = list(placed(self._last_place.path, scanned))
        if any(payload.type == "thread_rolled_back" for *_, payload in added):
            return False
        for place, line, payload in added:
            self.feed(place, line, payload)
        self._rollouts.problems.count_unknown(self._last_place.path, self.unknown_types)
        self.unknown_types.clear()
        self.mark_end()
        return True

    def revert(self, cursor: Cursor, kept_steps: int) -> None:
        """Go back to an earlier cursor, undoing every step after the first `kept_steps`."""
        self.cursor = replace(cursor)
        self._undo(self.steps[kept_steps:])

    def lose_base(self, place: Place) -> None:
        self.cursor.head = self._step("gap", "gap", place)

    def _place_new_request(self) -> RequestPoint | None:
        """If the line just read began a request, note the context that it carried."""
        found, cursor, settings = self._finder.found, self.cursor, self._finder.settings
        if not found or (self._latest and self._latest.request is found[-1]):
            return None
        self._finder.date_last()
        if cursor.opening is None or cursor.opening[0] != settings.model:
            cursor.opening = (settings.model, settings.effort)
        self._latest = RequestPoint(
            request=found[-1],
            head=cursor.head,
            settings=settings,
            state=cursor.state,
            turn=self._turn,
            opening_effort=cursor.opening[1],
            timestamp=self._finder.timestamp,
            index=None if cursor.inherited else len(self.points) + 1,
            after=self._rewrites,
        )
        self._rewrites = ()
        if not cursor.inherited:
            self.points.append(self._latest)
        return self._latest

    def _item(self, place: Place, item: TimelinePayload, sequence: object) -> None:
        kind = item.type or ""
        self._finder.item(kind, item, sequence)
        self._place_new_request()
        if kind in NEVER_SENT or item.role == "system":
            return
        if kind not in ITEM_TYPES:
            self.unknown_types[f"response_item/{kind}"] += 1
        step = self._step("item", kind, place)
        step.role, step.call_id = as_text(item.role) or None, as_text(item.call_id) or None
        if is_model_output(kind, item.role):
            self.called.update((as_text(item.name), as_text(item.namespace)))
            if not self._finder.outside_requests:
                self._output(step, is_numbered=sequence is not None)
        elif not kind.endswith("_output"):
            self._input(step, item)
        step.previous, self.cursor.head = self.cursor.head, step

    def _output(self, step: RolloutStep, *, is_numbered: bool) -> None:
        point, head = self._latest, self.cursor.head
        step.point = point
        self._turn.samples.setdefault("output", step.place)
        if is_numbered or point is None or head is None or head.point is not point:
            return
        if step.type == "reasoning" or step.role == head.role == "assistant":
            point.restart = head

    def _input(self, step: RolloutStep, item: TimelinePayload) -> None:
        if step.type == "configuration_update":
            self._set(updates_effort=True)
        if step.type != "message":
            return
        if step.role == "user":
            typed = labelled_as_typed((item.labels and item.labels.content_item_kinds) or [])
            step.typed = looks_typed(self._rollouts.payload(step.place)) if typed is None else typed
            step.steers = step.typed and self._is_mid_turn()
            if step.typed:
                self._turn.samples.setdefault("prompt", step.place)
        sends_ids = self.cursor.state.sends_ids
        is_hooks_own_id = bool(item.id) and "_" not in as_text(item.id)
        if sends_ids != bool(item.id) and not is_hooks_own_id:
            self._set(sends_ids=bool(item.id) or (step.inherited and sends_ids))

    def _event(self, place: Place, event: TimelinePayload) -> None:
        name = as_text(event.item.type if event.item else event.type)
        self._finder.event(name, event)
        name = _EVENT_ALIASES.get(name, name)
        if (point := self._place_new_request()) and point.head and self._cut_it_short(point.head, name):
            point.head.requests_before, point.head = len(self.points), point.head.previous
        if name == "task_started":
            if self._turn_id:  # the turn before it never ended
                self._turn = Turn(self._turn.version)
            self._turn_id = event.turn_id or f"line-{place.line}"
            self._turn.samples[name] = place
            self._set(context_window=event.model_context_window)
            self._step("event", name, place)
        elif name in ("task_complete", "turn_aborted"):
            self._step("event", name, place)
            self._turn.samples[name] = place
            self._turn, self._turn_id = Turn(self._turn.version), None
        elif name == "user_message":
            self._user_event(place)
        elif name == "thread_settings_applied":
            self._turn.samples.setdefault(name, place)
        elif name == "thread_rolled_back":
            self._roll_back(event.num_turns)
            self._step("event", name, place)
        elif name in _SHOWN_EVENTS:
            self._step("event", name, place)
        else:
            self._note_activity(name, event)

    def _cut_it_short(self, last: RolloutStep, event: str) -> bool:
        """Whether the last item is the steer or the notice of an abort, which is saved before its event."""
        if event == "turn_aborted" and last.type == "message" and not last.typed:
            return message_text(self._rollouts.payload(last.place)).startswith("<turn_aborted>")
        return event == "user_message" and last.role == "user"

    def _note_activity(self, name: str, event: TimelinePayload) -> None:
        if name in ("McpToolCall", "mcp_tool_call_end"):
            self.called.add("mcp__")
        call_id = event.item.id if event.item else event.event_id or event.call_id
        child = event.item.agent_thread_id if event.item else event.agent_thread_id or event.new_thread_id
        if as_text(call_id) and as_text(child):
            self.children[call_id] = child

    def _user_event(self, place: Place) -> None:
        """Only what a person sent is echoed as an event, whatever tags it holds."""
        last = self.steps[-1] if self.steps else None
        if last and last.kind == "item" and last.role == "user":
            if not last.typed:
                self.imitations.add(message_text(self._rollouts.payload(last.place)))
            last.typed, last.steers = True, last.steers or self._is_mid_turn()
        else:
            self._step("event", "user_message", place)
        if self._turn_id is None:  # the oldest versions mark no turns
            self._turn = Turn(self._turn.version)

    def _is_mid_turn(self) -> bool:
        return self._finder.in_turn and self._finder.running

    def _record(self, place: Place, kind: str, payload: TimelinePayload) -> None:
        self._finder.record(kind, payload)
        self._place_new_request()
        self._turn.samples.setdefault(kind, place)
        if kind == "turn_context":
            self._turn_context(place, payload)
        elif kind == "compacted":
            self._checkpoint(place)
        elif kind == "dynamic_tools_updated":
            self._set(dynamic_tools=place)
        elif kind not in IGNORED_LINES and kind != "token_usage_record":
            self.unknown_types[kind] += 1

    def _turn_context(self, place: Place, context: TimelinePayload) -> None:
        point, chosen = self._latest, self._finder.settings
        self.models[context.model] = None
        is_turns_first = self._turn.samples["turn_context"] is place
        if point and point.request.compaction and point.turn is self._turn and is_turns_first:
            # A compaction before a turn has that turn's settings, which are saved only now.
            point.settings = structs.replace(
                point.settings,
                next_model=point.request.next_model,
                effort=chosen.effort,
                turn_summary=chosen.turn_summary,
            )
        self._set(
            first_model=self.cursor.state.first_model or context.model,
            multi_agent_version=as_text(context.multi_agent_version) or None,
            sandbox=as_text(as_object(context.sandbox_policy).get("type")) or None,
            approval_policy=context.approval_policy,
        )

    def _checkpoint(self, place: Place) -> None:
        step = self._step("checkpoint", "compacted", place)
        step.point, step.previous = self._latest if self._finder.just_compacted else None, self.cursor.head
        self.cursor.head, self.cursor.opening = step, None
        self._set(doubtful_steps=None)
        self._note_rewrite("compaction")

    def _roll_back(self, turns: int) -> None:
        live = [step for step in self.steps if not step.rolled_back]
        asked = [
            step for step in live if step.kind == "item" and (step.typed or step.type == "agent_message")
        ]
        if turns <= 0 or not asked:
            return
        first = asked[max(len(asked) - turns, 0)]
        undone, context = live[live.index(first) :], context_steps(self.cursor.head)
        checkpoints = [step for step in self.steps if step.kind == "checkpoint"]
        last = checkpoints[-1] if checkpoints else None
        crosses = last is not None and (last in undone or (last.turn is not None and last.turn == first.turn))
        rules, loader = version_rules(self._turn.version), ContextLoader(self._rollouts, self.imitations)
        if (
            last
            and crosses
            and rules.rollback_loses_checkpoint
            and all(step.turn == last.turn for step in checkpoints)
        ):
            context = without_checkpoint(context)
        self.cursor.head = head_after_rollback(context, turns, loader, rules)
        left, doubtful = len(context_steps(self.cursor.head)), self.cursor.state.doubtful_steps
        if crosses:
            self._set(doubtful_steps=left)
        elif doubtful:
            self._set(doubtful_steps=min(doubtful, left))
        self._undo([*undone, *context[left:]])

    def _undo(self, steps: list[RolloutStep]) -> None:
        for step in steps:
            step.rolled_back = True
        self._note_rewrite("rollback")

    def _note_rewrite(self, cause: Rewrite) -> None:
        if cause not in self._rewrites:
            self._rewrites += (cause,)

    def _set(self, **changes: object) -> None:
        self.cursor.state = structs.replace(self.cursor.state, **changes)

    def _step(self, kind: StepKind, type: str, place: Place) -> RolloutStep:
        step = RolloutStep(
            kind=kind,
            type=type,
            place=place,
            timestamp=self._finder.timestamp,
            turn=self._turn_id,
            inherited=self.cursor.inherited,
            requests_before=len(self.points),
        )
        self.steps.append(step)
        return step
