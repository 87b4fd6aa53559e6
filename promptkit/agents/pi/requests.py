"""The model requests that a session's entries show, and what each used."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

from promptkit.agents.pi.session import Node
from promptkit.records.rebuilt import RequestInfo
from promptkit.records.transcript import unix_time
from promptkit.records.usage import Usage, count_of, service_of
from promptkit.records.values import JsonObject, as_object, as_text

_STARTS_WITH_HTTP_STATUS = re.compile(r"(?:[\w -]{0,30}\()?[45]\d\d\b")
_SPLIT_TURN = "\n\n---\n\n**Turn Context (split turn):**\n\n"
_NO_HISTORY = "No prior history."


class Requests:
    """A session's own requests, on every branch, in the order in which they were answered."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        self.listed: list[RequestInfo] = []
        self.nodes: list[Node] = []
        """For each of `listed`, the entry that holds its outcome."""
        self.by_node: dict[Node, RequestInfo] = {}
        self.side: list[RequestInfo] = []
        """Those that keep the cache warm, and those that tools and extensions made."""
        self._previous: Node | None = None
        self.take(nodes)

    def take(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            purpose = _purpose_of(node)
            if purpose and not node.inherited:
                self._add(node, purpose)
            if purpose in ("turn", "compaction"):
                self._previous = node

    def _add(self, node: Node, purpose: Literal["turn", "compaction", "side"]) -> None:
        request = _request_of(node, purpose)
        # The summary of a branch is numbered, because it becomes part of the conversation.
        if purpose == "side" and node.type != "branch_summary":
            self.side.append(replace(request, index=len(self.side) + 1))
            return
        if purpose != "side":
            request = replace(request, after=_rewritten_since(self._previous, node))
        if purpose == "compaction" and _took_two_requests(node):
            self._list(node, replace(request, usage=None, summed=request.usage is not None))
            request = replace(request, after=())
        self._list(node, request)

    def _list(self, node: Node, request: RequestInfo) -> None:
        self.by_node[node] = replace(request, index=len(self.listed) + 1)
        self.listed.append(self.by_node[node])
        self.nodes.append(node)


def usage_of(reply: JsonObject) -> Usage:
    """pi's `input` leaves out cache reads and writes, whatever the provider."""
    counts = as_object(reply.get("usage"))
    read, written = count_of(counts.get("cacheRead")), count_of(counts.get("cacheWrite"))
    return Usage(
        input=count_of(counts.get("input")) + read + written,
        cached_input=read,
        cache_write=written,
        cache_write_1h=count_of(counts.get("cacheWrite1h")),
        output=count_of(counts.get("output")),
        reasoning=count_of(counts.get("reasoning")),
    )


def has_failed(reply: JsonObject) -> bool:
    return reply.get("stopReason") in ("error", "aborted")


def _purpose_of(node: Node) -> Literal["turn", "compaction", "side"] | None:
    if node.role == "assistant":
        return None if _was_never_sent(node) else "turn"
    asked_a_model = "usage" in node.record or not node.record.get("fromHook")
    if node.type == "compaction" and asked_a_model:
        return "compaction"
    if node.type == "usage" or (node.type == "branch_summary" and asked_a_model):
        return "side"
    return "side" if node.role == "toolResult" and node.message.get("usage") else None


def _was_never_sent(node: Node) -> bool:
    """When the user stops a tool, pi saves an empty reply to a request that it then does not make."""
    reply, before = node.message, node.parent.message if node.parent else {}
    is_empty = not reply.get("content") and not reply.get("responseId") and not usage_of(reply).input
    stopped = reply.get("stopReason") == "aborted" or "aborted" in as_text(reply.get("errorMessage"))
    return is_empty and stopped and before.get("role") == "toolResult" and bool(before.get("isError"))


def _took_two_requests(compaction: Node) -> bool:
    """A cut in mid-turn has the start of that turn summarised apart from the turns before it, if any."""
    history, is_split, _ = as_text(compaction.record.get("summary")).rpartition(_SPLIT_TURN)
    if not is_split or history == _NO_HISTORY or compaction.record.get("fromHook"):
        return False
    earlier = [node for node in compaction.branch()[:-1] if node.type == "compaction"]
    return not earlier or history != earlier[-1].record.get("summary")


def _rewritten_since(previous: Node | None, node: Node) -> tuple[Literal["compaction", "rollback"], ...]:
    if previous is None:
        return ()
    compacted, step = False, node.parent
    while step and step.line >= previous.line:
        compacted = compacted or step.type == "compaction"
        if step is previous:
            return ("compaction",) if compacted else ()
        step = step.parent
    return ("rollback", "compaction") if compacted else ("rollback",)


def _request_of(node: Node, purpose: Literal["turn", "compaction", "side"]) -> RequestInfo:
    reply = node.message or node.record
    usage, failed = usage_of(reply), has_failed(reply)
    provider = as_text(reply.get("provider")) or node.provider
    has_status = bool(_STARTS_WITH_HTTP_STATUS.match(as_text(reply.get("errorMessage"))))
    model = as_text(reply.get("responseModel") or reply.get("model")) or node.model
    return RequestInfo(
        index=0,
        purpose=purpose,
        model=model,
        response_id=as_text(reply.get("responseId")) or None,
        time=unix_time(node.message.get("timestamp"), 1000) or node.time,
        usage=usage,
        service=service_of(provider=None if provider == "openai-codex" else provider, model=model),
        effort=node.thinking,
        partial=failed and usage.input > 0,
        refused=failed and not usage.input and has_status,
    )
