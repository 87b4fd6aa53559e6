"""What no schema can check in a journal: that each line fits the lines and the text that it refers to.

Readers make the best of most such faults, so only validation tells a writer of them.
"""

from collections.abc import Iterator

from promptkit.journal.bodies import Bodies
from promptkit.journal.records import ContextEdit, Part, SettingsChange
from promptkit.journal.state import JournalState, SavedJournal
from promptkit.journal.threads import Held, JournalStep, ThreadState
from promptkit.journal.wires import Sent, index_wires, readable
from promptkit.records.errors import Problems, PromptkitError, StrPath
from promptkit.records.pointers import resolve
from promptkit.records.values import Json, utf16_length

Fault = tuple[int, str]
"""A line and what is wrong with it."""


def check_references(path: StrPath, problems: Problems) -> None:
    state = SavedJournal(path, problems).state
    faults = [fault for thread in state.threads.values() for fault in _in_thread(thread)]
    for sent, _, _ in readable(index_wires(path, problems), path, problems):
        faults += _in_tie(sent, state)
    for line, cause in faults:
        problems.add(cause, path, line)


def _in_thread(thread: ThreadState) -> Iterator[Fault]:
    for step in thread.steps[thread.inherited :]:
        for cause in (*_in_ranges(step), *_in_origins(step)):
            yield step.line, cause
    bodies = Bodies()
    for request in thread.requests:
        try:
            bodies.of(request.carried)
        except PromptkitError as error:
            yield request.line, str(error)
            return  # those after it mostly fail for the same cause


def _in_ranges(step: JournalStep) -> Iterator[str]:
    if isinstance(step.event, ContextEdit) and step.around:
        length = step.around[0].length
        for element in step.event.context:
            if not isinstance(element, Part) and not element[0] <= element[1] <= length:
                yield f"the range {list(element)} is not within the context's {length} items"


def _in_origins(step: JournalStep) -> Iterator[str]:
    event = step.event
    parts: list[Held | Part] = [held for held in step.items if held.line == step.line]
    if isinstance(event, SettingsChange):
        parts += [part for part in (event.instructions, event.tools, event.parameters) if part]
    for part in parts:
        for span in part.origins:
            text = _text_at(part.value, span.pointer)
            if text is None:
                yield f"an origin points to {span.pointer!r}, where its value has no string"
            elif not span.start <= span.end <= len(text):
                hint = ", not UTF-16 units" if span.end == utf16_length(text) else ""
                yield f"an origin spans {span.start} to {span.end} of {len(text)} code points{hint}"


def _text_at(value: Json, pointer: str) -> str | None:
    try:
        found = resolve(value, pointer)
    except LookupError:
        return None
    return found if isinstance(found, str) else None


def _in_tie(sent: Sent, state: JournalState) -> Iterator[Fault]:
    name, number = sent.record.thread, sent.record.request
    if number is None or not state.threads:  # wires may stand alone
        return
    thread = state.threads.get(name or "")
    if thread is None or number > len(thread.requests):
        yield sent.line, f"it is tied to request {number} of thread {name!r}, which no event makes"
