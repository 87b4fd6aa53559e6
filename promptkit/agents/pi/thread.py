"""A pi session as a thread."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

from promptkit.agents.pi import prompt
from promptkit.agents.pi.conversation import PiMessage, shell_text
from promptkit.agents.pi.rebuild import Rebuilder, last_reply, request_for_summary
from promptkit.agents.pi.requests import Requests, has_failed
from promptkit.agents.pi.session import Node, Session
from promptkit.agents.tracing import TracedDraft
from promptkit.apis.content import ENCRYPTED, blocks_of, text_of
from promptkit.records.rebuilt import ITEMS_KEY, Api, Rebuilt, RequestInfo
from promptkit.records.text import Span
from promptkit.records.thread import Thread, ThreadInfo
from promptkit.records.transcript import Checkpoint, Entry, EntryKind
from promptkit.records.values import JsonObject, as_object, as_objects, as_text, compact

_TURN_ENDS = {"stop": "completed", "length": "completed", "aborted": "stopped", "error": "stopped"}
_SHAPE_NOTHING = ("custom", "custom_message", "label", "session_info", "usage")
"""The entries that change nothing which was sent before them."""


class PiThread(Thread):
    def __init__(self, agent: str, session: Session) -> None:
        super().__init__(
            ThreadInfo(
                id=session.id,
                agent=agent,
                format=agent,
                paths=(str(session.path),),
                relation="fork" if session.parent else "root",
                parent=session.parent,
                project=as_text(session.header.get("cwd")) or None,
                started=session.started,
            )
        )
        self._session = session
        self._turn: str | None = None
        """The turn of the last entry that `entries` or `read_on` gave."""

    def title(self) -> str:
        names = [node.record.get("name") for node in self._session.nodes if node.type == "session_info"]
        return as_text(names[-1]) if names else ""

    def entries(self) -> Iterator[Entry]:
        return self._entries(self._session.nodes, None, rolled_back=self._abandoned())

    def read_on(self) -> Sequence[Entry] | None:
        requests, newest = self._requests, self._session.nodes[-1:]
        added = self._session.read_on()
        if added is None:
            return None
        requests.take(added)
        if any(node.parent is not before for before, node in pairwise([*newest, *added])):
            return None  # the user has gone to another branch, which changes earlier entries
        return list(self._entries(added, self._turn, rolled_back=set()))

    def requests(self) -> Sequence[RequestInfo]:
        return self._requests.listed

    def side_requests(self) -> Sequence[RequestInfo]:
        return self._requests.side

    def extending(self) -> Collection[int]:
        requests = self._requests.by_node
        return {requests[node].index for before, node in pairwise(requests) if _only_adds(before, node)}

    def _rebuild(self, index: int) -> Rebuilt:
        api, draft = self._draft(index)
        return draft.finish(self.info.id, index, self._requests.listed[index - 1].response_id, api)

    def origins(self, rebuilt: Rebuilt) -> Sequence[Span]:
        _, draft = self._draft(rebuilt.index)
        return list(draft.spans())

    def checkpoints(self) -> Sequence[Checkpoint]:
        numbers = {node: request.index for node, request in self._requests.by_node.items()}
        abandoned, found = self._abandoned(), []
        for index, node in enumerate(self._compactions(), 1):
            later = (one for one in numbers if one.line > node.line and one.role == "assistant")
            checkpoint = Checkpoint(
                index=index,
                time=node.time,
                request=numbers.get(node),
                next_request=next((numbers[one] for one in later if node in one.branch()), None),
                summary=as_text(node.record.get("summary")) or None,
                rolled_back=node in abandoned,
            )
            found.append(checkpoint)
        return found

    def context_around(self, checkpoint: Checkpoint) -> tuple[list[JsonObject], list[JsonObject]]:
        node = self._compactions()[checkpoint.index - 1]
        return self._items_after(node.parent, node), self._items_after(node, node)

    def instruction_files(self) -> Sequence[str]:
        prompts = (node.message for node in self._session.nodes if node.role == "system")
        return list(dict.fromkeys(path for saved in prompts for path in prompt.rules_files(saved)))

    def _entries(self, nodes: Iterable[Node], turn: str | None, rolled_back: set[Node]) -> Iterator[Entry]:
        for node in nodes:
            # A message that follows a tool's result arrived while the turn was running.
            steers = node.role == "user" and node.parent is not None and node.parent.role == "toolResult"
            if node.role == "user" and not steers:
                self._turn = turn = as_text(node.record.get("id")) or str(node.line)
            request = self._requests.by_node.get(node) if node.role == "assistant" else None
            for entry in _entries_of(node):
                entry.time, entry.turn = node.time, turn
                entry.path, entry.line = str(self._session.path), node.line
                entry.inherited, entry.rolled_back = node.inherited, node in rolled_back
                entry.steering = "committed" if steers else None
                if request:
                    entry.request, entry.model = request.index, request.model
                    entry.response_id = request.response_id
                yield entry

    def _abandoned(self) -> set[Node]:
        """The entries that are not on the branch of the newest one."""
        nodes = self._session.nodes
        return set(nodes).difference(nodes[-1].branch()) if nodes else set()

    def _compactions(self) -> list[Node]:
        return [node for node in self._session.nodes if node.type == "compaction" and not node.inherited]

    def _draft(self, index: int) -> tuple[Api, TracedDraft]:
        node = self._requests.nodes[index - 1]
        if node.role == "assistant":
            return self._rebuilder.context(node.parent, node.message, node.thinking or "off")
        return request_for_summary(node, self._requests.listed[index - 1].model)

    def _items_after(self, leaf: Node | None, compaction: Node) -> list[JsonObject]:
        api, draft = self._rebuilder.context(leaf, last_reply(compaction))
        return as_objects(draft.finish(self.info.id, 0, None, api).body_with_excerpts()[ITEMS_KEY[api]])

    @cached_property
    def _rebuilder(self) -> Rebuilder:
        return Rebuilder(self._session)

    @cached_property
    def _requests(self) -> Requests:
        return Requests(self._session.nodes)


def _only_adds(before: Node, reply: Node) -> bool:
    """Whether the request for a reply repeats that for the reply before it, and only adds to it."""
    is_kept = before.message.get("content") and not has_failed(before.message)
    terms = {(node.role, node.model, node.provider, node.thinking) for node in (before, reply)}
    node = reply.parent
    while node and (node.role in ("user", "toolResult", "bashExecution") or node.type in _SHAPE_NOTHING):
        node = node.parent
    return bool(is_kept and len(terms) == 1 and node is before)


def _entries_of(node: Node) -> Iterator[Entry]:
    saved = node.message or node.record
    match node.role or node.type:
        case "user":
            yield Entry(kind="user", text=text_of(saved.get("content")), item=saved)
        case "assistant":
            yield from _reply(saved)
        case "toolResult":
            result = Entry(kind="tool_result", text=text_of(saved.get("content")), item=saved)
            status = "failed" if saved.get("isError") else "completed"
            call, name = as_text(saved.get("toolCallId")), as_text(saved.get("toolName"))
            yield replace(result, label=name, call_id=call.partition("|")[0], status=status)
        case "system":
            text = prompt.whole_prompt([PiMessage("system", saved, "")]).text
            yield Entry(kind="context", text=text, label="system prompt", item=saved)
        case "bashExecution":
            kind: EntryKind = "notice" if saved.get("excludeFromContext") else "context"
            yield Entry(kind=kind, text=shell_text(saved), label="shell output", item=saved)
        case "custom_message" | "hookMessage" | "custom" if "content" in saved:
            label = as_text(saved.get("customType"))
            yield Entry(kind="context", text=text_of(saved["content"]), label=label)
        case "compaction":
            yield Entry(kind="checkpoint", text=as_text(saved.get("summary")), label="compaction")
        case "branch_summary":
            yield Entry(kind="context", text=as_text(saved.get("summary")), label="branch summary")
        case "context_edit":
            text = text_of(as_object(saved.get("replacement")).get("content") or "")
            text = text or "An earlier message left the context."
            yield Entry(kind="notice", text=text, label="context edit")
        case "model_change" if node.parent and node.parent.model not in (None, node.model):
            yield Entry(kind="notice", text=f"The model is now {node.model}.", label="model")


def _reply(reply: JsonObject) -> Iterator[Entry]:
    for block in blocks_of(reply.get("content")):
        if block.get("type") == "thinking":
            yield Entry(kind="reasoning", text=as_text(block.get("thinking")) or ENCRYPTED, item=block)
        elif block.get("type") == "toolCall":
            arguments = as_object(block.get("arguments"))
            yield Entry(
                kind="tool_call",
                text=compact(arguments).decode(),
                label=as_text(block.get("name")),
                call_id=as_text(block.get("id")).partition("|")[0],
                files=(path,) if (path := as_text(arguments.get("path"))) else (),
                item=block,
            )
        elif text := text_of(block):
            yield Entry(kind="assistant", text=text, item=block)
    reason = as_text(reply.get("stopReason"))
    if reason == "error":
        yield Entry(kind="error", text=as_text(reply.get("errorMessage")))
    if reason in _TURN_ENDS:
        yield Entry(kind="turn_end", text="", status=_TURN_ENDS[reason])
