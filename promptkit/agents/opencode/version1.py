"""opencode 1: the tables `message` and `part`."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache

from promptkit.agents.opencode.database import TEXT_TYPES, Snapshot
from promptkit.agents.opencode.steps import (
    Media,
    SessionStep,
    StepPart,
    ToolCall,
    Turn,
    Words,
    release_of,
    row_data,
    rules_piece,
)
from promptkit.agents.tracing import Piece, Said, said
from promptkit.records.errors import Problems
from promptkit.records.usage import count_of
from promptkit.records.values import Json, JsonObject, as_object, as_objects, as_text

_UNSENT_PARTS = ("step-start", "step-finish", "snapshot", "patch", "agent", "retry")
_STAND_INS = {
    "compaction": "What did we do so far?",
    "subtask": "The following tool was executed by the user",
}
_REMINDER = Words(said(None, "upstream", "reminder of plan or build mode"), "context")
_CLEARED = said("[Old tool result content cleared]", "runtime", "pruned result")
_NESTED_RULES = "Instructions from: "
_CACHE_APART_FROM, _REASONING_APART_FROM = (1, 0, 62), (1, 3, 16)
_REPORTS_CACHE_APART = re.compile("anthropic|bedrock")
_REPORTS_REASONING_APART = re.compile("google|xai|opencode/gemini")


@dataclass
class _MessageRows:
    id: str
    created: int = 0
    data: JsonObject = field(default_factory=dict)
    parts: dict[str, JsonObject] = field(default_factory=dict)
    first_event: int = 0
    removal: int | None = None


def read_steps(
    view: Snapshot, session: str, path: str, problems: Problems, version: str
) -> list[SessionStep]:
    messages = _undone_messages(view, session, path, problems)
    for id, _, created, text in view.rows_of([session], "message"):
        messages[id] = _MessageRows(str(id), count_of(created), row_data(text, id, path, problems))
    for id, message, _, text in view.rows_of([session], "part"):
        if message in messages:
            messages[message].parts[str(id)] = row_data(text, message, path, problems)
    unknown = Counter[str]()
    in_order = sorted(messages.values(), key=lambda message: (message.created, message.id))
    steps = [step for message in in_order for step in _steps(message, f"{path}#{message.id}", unknown)]
    problems.count_unknown(path, unknown)
    for step in steps if counts_overlap(version) else ():
        step.data["tokens"] = _kept_apart(step, release_of(version))
    return steps


def counts_overlap(version: str) -> bool:
    """Old releases saved the provider's counts, in most of which input and output include their parts."""
    return () < release_of(version) < _REASONING_APART_FROM


def _kept_apart(step: SessionStep, release: tuple[int, ...]) -> JsonObject:
    """A session names only the release that began it, so a step's own figures decide where they can."""
    tokens, used = as_object(step.data.get("tokens")), step.usage()
    fresh, output, total = (count_of(tokens.get(key)) for key in ("input", "output", "total"))
    if total:
        holds_reasoning = total < used.input + used.output
    else:
        is_apart = _REPORTS_REASONING_APART.match(f"{step.provider}/{step.model}")
        holds_reasoning = output >= used.reasoning and not is_apart
        may_hold_cache = release < _CACHE_APART_FROM and not _REPORTS_CACHE_APART.search(step.provider or "")
        if may_hold_cache and fresh >= used.cached_input and not used.cache_write:
            fresh -= used.cached_input
    return tokens | {"input": fresh, "output": max(0, output - used.reasoning) if holds_reasoning else output}


def _undone_messages(view: Snapshot, session: str, path: str, problems: Problems) -> dict[str, _MessageRows]:
    """An undo deletes rows, but recent releases still have each state of those in their table of events."""
    messages: dict[str, _MessageRows] = {}
    for _, number, kind, text in view.rows_of([session], "event", order="seq"):
        event = row_data(text, session, path, problems)
        saved, part = as_object(event.get("info")), as_object(event.get("part"))
        id = as_text(event.get("messageID") or saved.get("id") or part.get("messageID"))
        message = messages.setdefault(id, _MessageRows(id, first_event=count_of(number)))
        if saved:
            message.data, message.created = saved, count_of(as_object(saved.get("time")).get("created"))
        elif part:
            message.parts[as_text(part.get("id"))] = part
        elif kind.startswith("message.removed"):
            message.removal = count_of(number)
    return messages


def _steps(message: _MessageRows, source: str, unknown: Counter[str]) -> Iterator[SessionStep]:
    saved_parts = [message.parts[id] for id in sorted(message.parts)]
    for place, data in enumerate(_by_request(message.data, saved_parts)):
        role, error = as_text(data.get("role")), as_object(data.get("error"))
        if role not in ("user", "assistant", ""):  # a row without one is reported as damaged
            unknown[f"role {role}"] += 1
        step = SessionStep(
            id=f"{message.id}:{place}" if place else message.id,
            version=1,
            kind="compaction" if data.get("summary") is True else role,
            created=message.created,
            source=source,
            data=data,
            parts=[one for part in data["parts"] for one in _parts(part, role, source, unknown)],
            model=as_text(data.get("modelID")) or None,
            provider=as_text(data.get("providerID")) or None,
            error=as_text(as_object(error.get("data")).get("message") or error.get("name")) or None,
            order=message.first_event,
            undone=message.removal,
        )
        # A command that the user ran is saved as a reply too, but no model was asked for it.
        is_by_user = bool(step.parts) and all(part.get("type") != "step-start" for part in data["parts"])
        step.is_request = role == "assistant" and (step.usage().input > 0 or not is_by_user)
        yield step


def _by_request(message: JsonObject, parts: list[JsonObject]) -> Iterator[JsonObject]:
    """A message may hold the replies to several requests, and then has only the last one's tokens."""
    runs: list[list[JsonObject]] = [[]]
    tokens: dict[int, Json] = {}
    for part in parts:
        if part.get("type") == "step-start" and len(runs) - 1 in tokens:
            runs.append([])
        elif part.get("type") == "step-finish":
            tokens[len(runs) - 1] = part.get("tokens")
        runs[-1].append(part)
    for place, run in enumerate(runs):
        own = {"tokens": tokens.get(place)} if len(runs) > 1 else {}
        ending = {} if run is runs[-1] else {"finish": "tool-calls", "error": None}
        yield message | {"parts": run} | own | ending


def is_checkpoint(step: SessionStep) -> bool:
    return step.kind == "compaction" and bool(step.data.get("finish")) and not step.error


def turns(earlier: list[SessionStep], reply: SessionStep) -> list[Turn]:
    """What the model that gave `reply` was sent."""
    steps = _in_context([step for step in earlier if not step.was_undone_before(reply)])
    last_user = next((step for step in reversed(steps) if step.kind == "user"), None)
    agent = reply.data.get("agent")
    planned = any(step.kind == "assistant" and step.data.get("agent") == "plan" for step in steps)
    found = []
    for step in steps:
        if step.kind == "user":
            reminded = step is last_user and (agent == "plan" or (agent == "build" and planned))
            sent = [part for part in step.parts if not (isinstance(part, Words) and part.kind == "notice")]
            found.append(Turn("user", (*sent, _REMINDER) if reminded else tuple(sent)))
        elif step.kind in ("assistant", "compaction") and not _is_dropped(step):
            cleared = frozenset(_cleared_calls(step, reply.created))
            found.append(_reply_turn(step, step.shares_model(reply), cleared))
    return [turn for turn in found if turn.parts]


def rewrites_earlier_turns(step: SessionStep) -> bool:
    """Plan mode moves a reminder to the newest message, and pruning empties old results."""
    return step.data.get("agent") == "plan" or any(_cleared_calls(step, math.inf))


def _in_context(steps: list[SessionStep]) -> list[SessionStep]:
    """After a compaction: its question and summary, the tail that it kept, and all that followed."""
    summary = next((step for step in reversed(steps) if is_checkpoint(step)), None)
    places = {step.id: place for place, step in enumerate(steps)}
    if summary is None or (asked := places.get(as_text(summary.data.get("parentID")))) is None:
        return steps
    tails = (as_text(part.get("tail_start_id")) for part in steps[asked].data["parts"])
    kept, end = places.get(next(filter(None, tails), ""), asked), places[summary.id] + 1
    return [*steps[asked:end], *steps[kept:asked], *steps[end:]]


def _is_dropped(reply: SessionStep) -> bool:
    """A failed reply leaves the context, unless the user stopped it after it had said something."""
    spoke = any(part.get("type") not in ("step-start", "reasoning") for part in reply.data["parts"])
    was_stopped = as_object(reply.data.get("error")).get("name") == "MessageAbortedError"
    return bool(reply.data.get("error")) and not (was_stopped and spoke)


def _cleared_calls(step: SessionStep, now: float) -> Iterator[str]:
    """opencode prunes old results from the context, but keeps them with the time at which it did."""
    for part in step.data["parts"]:
        if 0 < count_of(as_object(as_object(part.get("state")).get("time")).get("compacted")) <= now:
            yield as_text(part.get("callID"))


@lru_cache(maxsize=4096)
def _reply_turn(step: SessionStep, is_own: bool, cleared: frozenset[str]) -> Turn:
    parts: list[StepPart] = []
    is_signed = any(isinstance(part, Words) and "signature" in part.native for part in step.parts)
    for part in step.parts:
        if isinstance(part, ToolCall) and part.id in cleared:
            part = replace(part, result=(_CLEARED,))
        elif isinstance(part, Words) and part.kind == "reasoning" and not is_own:
            part = replace(part, kind="assistant")
        elif isinstance(part, Words) and part.kind == "assistant" and not part.text.text and is_signed:
            part = replace(part, text=said(" ", "runtime", "empty reply"))
        parts.append(part)
    return Turn("assistant", tuple(parts), is_own)


def _parts(part: JsonObject, role: str, source: str, unknown: Counter[str]) -> Iterator[StepPart]:
    kind, text = as_text(part.get("type")), as_text(part.get("text"))
    native = as_object(next(iter(as_object(part.get("metadata")).values()), None))
    if kind == "reasoning":
        yield Words(said(text, "model", "thinking", source), "reasoning", native=native)
    elif kind == "text" and role == "assistant":
        yield Words(said(text, "model", "reply", source), "assistant", native=native)
    elif kind == "text" and (part.get("synthetic") or part.get("ignored")):
        added = said(text, "runtime", "added context", source)
        yield Words(added, "notice" if part.get("ignored") else "context")
    elif kind == "text":
        yield Words(said(text, "user", "message", source), "user")
    elif kind == "tool":
        yield _call(part, source, native)
    elif kind == "file":  # a text file or folder is sent as the text parts beside it
        if part.get("mime") not in TEXT_TYPES:
            yield _media(part)
    elif kind in _STAND_INS:
        yield Words(said(_STAND_INS[kind], "runtime", kind, source), "context", kind)
    elif part and kind not in _UNSENT_PARTS:
        unknown[kind] += 1


def _call(part: JsonObject, source: str, native: JsonObject) -> ToolCall:
    name, state = as_text(part.get("tool")), as_object(part.get("state"))
    told = as_object(state.get("metadata"))
    id, child = as_text(part.get("callID")), as_text(told.get("sessionId")) or None
    call = ToolCall(id=id, name=name, input=state.get("input"), source=source, native=native, child=child)
    if state.get("status") == "completed":
        attached = map(_media, as_objects(state.get("attachments")))
        return replace(call, result=(_result(as_text(state.get("output")), call, told), *attached))
    if state.get("status") != "error":
        result = said("[Tool execution was interrupted]", "runtime", "missing tool result", source)
        return replace(call, result=(result,), status="cancelled", is_error=True)
    if told.get("interrupted") is True and isinstance(told.get("output"), str):
        return replace(call, result=(_result(told["output"], call, told),), status="cancelled")
    result = _result(as_text(state.get("error")), call, told)
    return replace(call, result=(result,), status="failed", is_error=True)


def _result(text: str, call: ToolCall, told: JsonObject) -> Said:
    """A read brings the rules files of its folder along at its end."""
    pieces = [Piece(text, "tool", f"result of {call.name}", call.source)]
    for path in told["loaded"] if isinstance(told.get("loaded"), list) else ():
        before, heading, rules = (pieces[-1].text or "").partition(f"{_NESTED_RULES}{path}\n")
        if heading:
            pieces[-1:] = [pieces[-1]._replace(text=before + heading), rules_piece(str(path), rules)]
    return Said(tuple(pieces))


def _media(part: JsonObject) -> Media:
    return Media(as_text(part.get("mime")), as_text(part.get("url")), as_text(part.get("filename")))
