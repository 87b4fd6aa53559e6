"""A pi session as a thread."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from promptkit.agents.pi import prompt
from promptkit.agents.pi.conversation import Message, shell_text
from promptkit.agents.pi.rebuild import Rebuilder
from promptkit.agents.pi.session import Node, Session
from promptkit.apis.content import ENCRYPTED, blocks_of, text_of
from promptkit.records.rebuilt import ITEMS_KEY, Rebuilt, RequestInfo
from promptkit.records.text import Span
from promptkit.records.thread import Thread, ThreadInfo
from promptkit.records.transcript import Checkpoint, Entry, EntryKind
from promptkit.records.values import JsonObject, as_object, as_objects, as_text, compact

_TURN_ENDS = {"stop": "completed", "length": "completed", "aborted": "stopped", "error": "stopped"}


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

    def title(self) -> str:
        names = (
            node.record.get("name") for node in reversed(self._session.nodes) if node.type == "session_info"
        )
        return as_text(next(names, None))

    def entries(self) -> Iterator[Entry]:
        session, turn = self._session, None
        current = set(session.nodes[-1].branch()) if session.nodes else set()
        for node in session.nodes:
            # A message that follows a tool's result arrived while the turn was running.
            steers = node.role == "user" and node.parent is not None and node.parent.role == "toolResult"
            if node.role == "user" and not steers:
                turn = as_text(node.record.get("id")) or str(node.line)
            request = session.requests.get(node) if node.role == "assistant" else None
            for entry in _entries(node):
                entry.time, entry.turn, entry.path, entry.line = node.time, turn, str(session.path), node.line
                entry.inherited, entry.rolled_back = node.inherited, node not in current
                entry.steering = "committed" if steers else None
                if request:
                    entry.request, entry.response_id, entry.model = (
                        request.index,
                        request.response_id,
                        request.model,
                    )
                yield entry

    def requests(self) -> Sequence[RequestInfo]:
        return list(self._session.requests.values())

    def _rebuild(self, index: int) -> Rebuilt:
        node = self._request_nodes[index - 1]
        api, draft = self._rebuilder.request(node)
        return draft.finish(self.info.id, index, self._session.requests[node].response_id, api)

    def origins(self, rebuilt: Rebuilt) -> Sequence[Span]:
        return list(self._rebuilder.request(self._request_nodes[rebuilt.index - 1])[1].spans())

    def checkpoints(self) -> Sequence[Checkpoint]:
        session, found = self._session, []
        current = set(session.nodes[-1].branch()) if session.nodes else set()
        for index, node in enumerate(self._compactions, 1):
            turns = (one for one in self._request_nodes if one.line > node.line and one.role == "assistant")
            following = next((one for one in turns if node in one.branch()), None)
            checkpoint = Checkpoint(
                index=index,
                time=node.time,
                request=session.requests[node].index if node in session.requests else None,
                next_request=session.requests[following].index if following else None,
                summary=as_text(node.record.get("summary")) or None,
                rolled_back=node not in current,
            )
            found.append(checkpoint)
        return found

    def context_around(self, checkpoint: Checkpoint) -> tuple[list[JsonObject], list[JsonObject]]:
        node = self._compactions[checkpoint.index - 1]
        return self._items_after(node.parent, node), self._items_after(node, node)

    def instruction_files(self) -> Sequence[str]:
        prompts = (
            Message("system", node.message, "") for node in self._session.nodes if node.role == "system"
        )
        return list(dict.fromkeys(path for message in prompts for path in prompt.rules_files(message)))

    def _items_after(self, leaf: Node | None, compaction: Node) -> list[JsonObject]:
        api, draft = self._rebuilder.context(leaf, self._rebuilder.last_reply(compaction))
        return as_objects(draft.finish(self.info.id, 0, None, api).body_with_excerpts()[ITEMS_KEY[api]])

    @cached_property
    def _rebuilder(self) -> Rebuilder:
        return Rebuilder(self._session)

    @cached_property
    def _request_nodes(self) -> list[Node]:
        return list(self._session.requests)

    @cached_property
    def _compactions(self) -> list[Node]:
        return [node for node in self._session.nodes if node.type == "compaction" and not node.inherited]


def _entries(node: Node) -> Iterator[Entry]:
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
            text = prompt.whole_prompt([Message("system", saved, "")]).text
            yield Entry(kind="context", text=text, label="system prompt", item=saved)
        case "bashExecution":
            kind: EntryKind = "notice" if saved.get("excludeFromContext") else "context"
            yield Entry(kind=kind, text=shell_text(saved), label="shell output", item=saved)
        case "custom_message" | "hookMessage" | "custom" if "content" in saved:
            yield Entry(
                kind="context", text=text_of(saved["content"]), label=as_text(saved.get("customType"))
            )
        case "compaction":
            yield Entry(kind="checkpoint", text=as_text(saved.get("summary")), label="compaction")
        case "branch_summary":
            yield Entry(kind="context", text=as_text(saved.get("summary")), label="branch summary")
        case "context_edit":
            text = (
                text_of(as_object(saved.get("replacement")).get("content"))
                if saved.get("replacement")
                else ""
            )
            yield Entry(
                kind="notice", text=text or "An earlier message left the context.", label="context edit"
            )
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
