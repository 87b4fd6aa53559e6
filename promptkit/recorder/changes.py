"""Say how a request departs from a thread's state, so that only the departure is written."""

from collections.abc import Sequence
from difflib import SequenceMatcher

from promptkit.framing.layouts import CALL_OPTIONS
from promptkit.journal.origins import to_part, with_texts
from promptkit.journal.records import Part, SettingsChange
from promptkit.journal.threads import Held, ThreadState
from promptkit.recorder.log import OpenJournal
from promptkit.records.request import Request
from promptkit.records.values import Json, as_text, compact

Range = tuple[int, int]


def without_call_options(request: Request) -> Request:
    parameters = {name: value for name, value in request.parameters.items() if name not in CALL_OPTIONS}
    return request.model_copy(update={"parameters": parameters})


def expanded(log: OpenJournal, request: Request) -> Request:
    """A request with the items that its `previous_response_id` stands for, if the journal has them all."""
    parameters = dict(request.parameters)
    earlier = log.state.responses.get(as_text(parameters.pop("previous_response_id", None)))
    if earlier is None or earlier.lost:
        return request
    if {"input", "previous_response_id"} & {*parameters, *earlier.carried.settings.parameters.value}:
        return request
    held = map(with_texts, earlier.answered())
    return request.model_copy(update={"input": (*held, *request.input), "parameters": parameters})


def settings_change(log: OpenJournal, thread: ThreadState, request: Request) -> SettingsChange | None:
    """The settings of a request that the thread does not have yet, if any."""
    parts = {name: to_part(getattr(request, name)) for name in ("instructions", "tools", "parameters")}
    changes: dict[str, Json] = {}
    for name in ("model", "framing"):
        if getattr(request, name) != getattr(thread.settings, name) or not thread.settings.model:
            changes[name] = getattr(request, name)
    for name, part in parts.items():
        held: Held = getattr(thread.settings, name)
        # Compared as text, since the order of keys in a tool's schema is something the model sees.
        if compact(part.value) != compact(held.value) or part.origins != held.origins:
            changes[name] = log.shared(part)
    return SettingsChange(thread=thread.start.thread, **changes) if changes else None


def context_change(log: OpenJournal, context: Sequence[Held], items: Sequence[Json]) -> list[Part | Range]:
    """`items` as ranges of the context, and parts for whatever it lacks."""
    values = [held.value for held in context]
    common = len(values) if list(items[: len(values)]) == values else 0  # the usual case, and much faster
    for value, item in zip(values[common:], items[common:], strict=False):
        if item != value and to_part(item).value != value:
            break
        common += 1
    parts = [to_part(item) for item in items[common:]]
    old = list(map(compact, values[common:]))
    matcher = SequenceMatcher(None, old, [compact(part.value) for part in parts], autojunk=False)
    change: list[Part | Range] = [(0, common)] if common else []
    for operation, start, end, new_start, new_end in matcher.get_opcodes():
        if operation == "equal":
            change.append((common + start, common + end))
        else:
            change += map(log.shared, parts[new_start:new_end])
    return change


def drops_history(thread: ThreadState, change: Sequence[Part | Range]) -> bool:
    """Whether items that the model has already seen are gone, and not merely rewritten in place."""
    seen = thread.requests[-1].carried.length if thread.requests else 0
    position = stand_ins = 0
    for element in (*change, (seen, seen)):
        if isinstance(element, Part):
            stand_ins += 1
            continue
        if min(element[0], seen) - position > stand_ins:
            return True
        position, stand_ins = element[1], 0
    return False
