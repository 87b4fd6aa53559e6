"""A transcript as ATIF steps: one for each model response, and one for every other entry."""

from collections.abc import Iterable, Iterator, Sequence, Set

from promptkit.exports.source import AnsweredEntry, CountedResponse, arguments_of
from promptkit.framing.fields import present
from promptkit.records.thread import Thread
from promptkit.records.transcript import Entry
from promptkit.records.values import JsonObject

_WRITTEN_BY_MODEL = ("assistant", "reasoning", "tool_call")


class StepWriter:
    """Tells one thread. `embedded` are the ids of the sub-agents that a step can refer to."""

    def __init__(
        self, thread: Thread | None, responses: Sequence[CountedResponse], embedded: Set[str]
    ) -> None:
        self._requests = {request.index: request for request in thread.requests()} if thread else {}
        self._unclaimed: dict[object, list[CountedResponse]] = {}
        for response in responses:  # older histories have no response ids, and only the figures tell
            if response.usage:
                self._unclaimed.setdefault(response.id or response.usage, []).append(response)
        self._embedded = embedded
        self._unnamed_calls = 0

    def steps(self, transcript: Iterable[AnsweredEntry]) -> Iterator[JsonObject]:
        """Every counted response gives its figures to one step, so that the steps sum to the totals."""
        for group in _by_response(transcript):
            replies = [step for step in group if step.entry.kind in _WRITTEN_BY_MODEL]
            if replies:
                yield self._agent_step(replies)
            for entry in (step.entry for step in group if step.entry.kind not in _WRITTEN_BY_MODEL):
                if entry.kind in ("checkpoint", "turn_end") and (response := self._claim(entry)):
                    yield _usage_step(response)
                if (entry.kind, entry.status) != ("turn_end", "completed"):
                    yield _other_step(entry)
        for waiting in self._unclaimed.values():
            yield from map(_usage_step, waiting)

    def _agent_step(self, replies: list[AnsweredEntry]) -> JsonObject:
        first = replies[0].entry
        calls, results = [], []
        for step in replies:
            if step.entry.kind == "tool_call":
                calls.append(self._call(step.entry))
                results += self._results(step, calls[-1]["tool_call_id"])
        return _common(first, "agent", response_id=first.response_id, request=first.request) | present(
            model_name=first.model,
            message=_joined(replies, "assistant"),
            reasoning_content=_joined(replies, "reasoning") or None,
            tool_calls=calls or None,
            observation={"results": results} if results else None,
            metrics=_metrics(self._claim(first)),
            llm_call_count=1 if first.request or first.response_id else None,
        )

    def _call(self, call: Entry) -> JsonObject:
        self._unnamed_calls += not call.call_id
        arguments = arguments_of(call)
        return present(
            tool_call_id=call.call_id or f"unnamed-{self._unnamed_calls}",
            function_name=call.label,
            arguments={"input": call.text} if arguments is None else arguments,
            extra=_unusual(call.status),
        )

    def _results(self, step: AnsweredEntry, call_id: str) -> list[JsonObject]:
        results = [
            present(source_call_id=call_id, content=result.text, extra=_unusual(result.status))
            for result in step.results
        ]
        child = next((entry.child for entry in (step.entry, *step.results) if entry.child), None)
        if child in self._embedded:
            results = results or [{"source_call_id": call_id}]
            results[0]["subagent_trajectory_ref"] = [{"trajectory_id": child}]
        return results

    def _claim(self, entry: Entry) -> CountedResponse | None:
        """The counted response behind an entry, unless an earlier step has it."""
        request = self._requests.get(entry.request or 0)
        usage = request.usage if request else entry.usage
        waiting = self._unclaimed.get(entry.response_id) or self._unclaimed.get(usage)
        return waiting.pop(0) if waiting and not entry.inherited else None


def _usage_step(response: CountedResponse) -> JsonObject:
    """For a request whose reply is no step of the transcript: a compaction, an advisor, a turn's total."""
    return present(
        timestamp=response.time and response.time.isoformat(),
        source="agent",
        model_name=response.model,
        message="",
        metrics=_metrics(response),
        extra=present(kind="usage", response_id=response.id),
    )


def _metrics(response: CountedResponse | None) -> JsonObject | None:
    if response is None or response.usage is None:
        return None
    usage = response.usage
    return present(
        prompt_tokens=usage.input,
        completion_tokens=usage.output,
        cached_tokens=usage.cached_input,
        cost_usd=None if response.cost_usd is None else float(response.cost_usd),
        extra={"cache_write_tokens": usage.cache_write, "reasoning_tokens": usage.reasoning},
    )


def _by_response(transcript: Iterable[AnsweredEntry]) -> Iterator[list[AnsweredEntry]]:
    """The entries of one response together, with any plan that its calls set out. Others come singly."""
    group: list[AnsweredEntry] = []
    for step in transcript:
        if group and _continues(group, step.entry):
            group.append(step)
        else:
            if group:
                yield group
            group = [step]
    if group:
        yield group


def _continues(group: list[AnsweredEntry], entry: Entry) -> bool:
    first = group[0].entry
    if first.kind not in _WRITTEN_BY_MODEL or entry.kind not in (*_WRITTEN_BY_MODEL, "plan"):
        return False
    if (entry.inherited, entry.rolled_back) != (first.inherited, first.rolled_back):
        return False
    if entry.kind == "plan":
        return True
    if first.request or first.response_id:
        return (entry.request, entry.response_id) == (first.request, first.response_id)
    # With no ids, a response is taken to end with its calls.
    return entry.kind == "tool_call" or all(step.entry.kind != "tool_call" for step in group)


def _other_step(entry: Entry) -> JsonObject:
    step = _common(
        entry,
        "user" if entry.kind == "user" else "system",
        kind=entry.kind,
        label=entry.label or None,
        status=entry.status,
        steering=entry.steering,
        call_id=entry.call_id,
        files=entry.files or None,
    )
    if entry.kind == "tool_result":  # a result may name only a call of its own step
        return step | {"message": "", "observation": {"results": [{"content": entry.text}]}}
    return step | {"message": entry.text}


def _common(entry: Entry, source: str, **extra: object) -> JsonObject:
    return present(
        timestamp=entry.time and entry.time.isoformat(),
        source=source,
        is_copied_context=entry.inherited or None,
        extra=present(turn=entry.turn, rolled_back=entry.rolled_back or None, **extra) or None,
    )


def _joined(steps: list[AnsweredEntry], kind: str) -> str:
    return "\n\n".join(step.entry.text for step in steps if step.entry.kind == kind and step.entry.text)


def _unusual(status: str | None) -> JsonObject | None:
    return None if status in (None, "completed") else {"status": status}
