"""Threads as ATIF trajectories, each with the threads that it spawned embedded. Written step by step."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from promptkit.archive.listing import ListedThread
from promptkit.archive.usage.totals import known_sum
from promptkit.exports.atif.steps import StepWriter
from promptkit.exports.source import ExportSource
from promptkit.framing.fields import present
from promptkit.framing.tools import tool_for
from promptkit.records.errors import PromptkitError, UnsupportedError
from promptkit.records.thread import Thread
from promptkit.records.usage import Usage
from promptkit.records.values import JsonObject, as_objects, compact
from promptkit.wording.printable import inert_json

_VERSION = "ATIF-v1.7"
_NOTES = "Token totals are this thread's own: they leave out copied context and sub-agents."


class Trajectories:
    def __init__(self, source: ExportSource) -> None:
        self._source = source
        self._spawned = defaultdict[str | None, list[ListedThread]](list)
        ids = {listed.id for listed in source.threads}
        for listed in source.threads:
            is_embedded = listed.relation == "spawn" and listed.parent in ids and listed.root != listed.id
            self._spawned[listed.parent if is_embedded else None].append(listed)
        self.tops = self._spawned[None]
        """The threads that are documents of their own: roots and forks."""

    def document(self, listed: ListedThread, forks: Sequence[ListedThread] = ()) -> Iterator[bytes]:
        """One line of JSON. ATIF has no place for `forks` but its field for what it does not define."""
        yield from map(inert_json, self._trajectory(listed, listed.id, forks))
        yield b"\n"

    def _family(self, listed: ListedThread) -> list[ListedThread]:
        """A thread and all that its document embeds."""
        return [listed, *(member for child in self._spawned[listed.id] for member in self._family(child))]

    def _trajectory(
        self, listed: ListedThread, session: str, forks: Sequence[ListedThread] = ()
    ) -> Iterator[bytes]:
        source, children = self._source, self._spawned[listed.id]
        thread = source.open(listed)
        agent = present(
            name=listed.agent,
            version=listed.version or "unknown",
            model_name=listed.model,
            tool_definitions=_tool_definitions(thread),
        )
        extra = present(relation=listed.relation, parent=listed.parent, project=listed.project)
        head = {"schema_version": _VERSION, "session_id": session, "trajectory_id": listed.id, "agent": agent}
        # The object stays open, and so does `extra`, its last member.
        yield source.json(head | {"notes": _NOTES, "extra": extra}).removesuffix("}}").encode()
        yield from _list_member("forks", [self._trajectory(fork, fork.id) for fork in forks])
        yield b'},"steps":['
        writer = StepWriter(thread, source.responses[listed.id], {child.id for child in children})
        count = 0
        for count, step in enumerate(writer.steps(source.steps(thread)), 1):
            yield (b"," if count > 1 else b"") + compact({"step_id": count, **step})
        if not count:  # ATIF requires a step
            count = 1
            yield compact({"step_id": 1, "source": "system", "message": "", "extra": {"kind": "empty"}})
        yield b'],"final_metrics":' + compact(self._final_metrics(listed, count))
        yield from _list_member(
            "subagent_trajectories", [self._trajectory(child, session) for child in children]
        )
        yield b"}"

    def _final_metrics(self, listed: ListedThread, steps: int) -> JsonObject:
        metrics: JsonObject = {"total_steps": steps, "extra": {"usage_complete": listed.complete}}
        usages = [response.usage for response in self._source.responses[listed.id] if response.usage]
        if usages:
            total = sum(usages, Usage())
            metrics["total_prompt_tokens"], metrics["total_cached_tokens"] = total.input, total.cached_input
            metrics["total_completion_tokens"] = total.output
            costs = list(map(self._source.cost_of, self._family(listed)))  # ATIF counts sub-agents in it
            if (cost := known_sum(costs)) is not None:
                metrics["total_cost_usd"] = float(cost)
        return metrics


def _list_member(name: str, values: Sequence[Iterator[bytes]]) -> Iterator[bytes]:
    """A further member of an open JSON object, unless its list is empty."""
    for number, value in enumerate(values):
        yield b"," if number else f',"{name}":['.encode()
        yield from value
    if values:
        yield b"]"


def _tool_definitions(thread: Thread | None) -> list[JsonObject] | None:
    """The first request's tools, if history holds them, in the Chat Completions form where they have one."""
    try:
        body = thread.rebuild(1).body if thread else {}
    except PromptkitError:
        return None
    lists = [item for item in as_objects(body.get("input")) if item.get("type") == "additional_tools"]
    tools = [tool for holder in (body, *lists) for tool in as_objects(holder.get("tools"))]
    members = [member for tool in tools for member in as_objects(tool.get("tools")) or [tool]]
    return [_in_chat_form(member) for member in members] or None


def _in_chat_form(tool: JsonObject) -> JsonObject:
    essentials = {key: value for key, value in tool.items() if key not in ("cache_control", "defer_loading")}
    try:
        return tool_for("chat", essentials)
    except UnsupportedError:
        return tool
