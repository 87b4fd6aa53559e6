"""The messages in context at a point of the tree, before an API gives them its form."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from promptkit.agents.pi.requests import has_failed
from promptkit.agents.pi.session import Node, Session
from promptkit.agents.tracing import Piece, Said, said
from promptkit.apis.content import blocks_of
from promptkit.records.errors import location
from promptkit.records.text import OriginKind
from promptkit.records.values import Json, JsonObject, as_text

# The sentence with which pi 1.11.0 introduces each kind of summary (core/messages.js), and its last tag.
_SUMMARY_WORDING = {
    "compaction": ("ac06f8fc83053c847e5398d27d73d44f1d72060fcff526208e522ef79032097e", "\n</summary>"),
    "branch_summary": ("e07cec013fedae4f12f6ce7f83c0d8e89d05dde4959deb8e51aea0478ab127b9", "</summary>"),
}
_SKILL = re.compile(r'<skill name="([^"]+)" location="([^"]+)">\n.*?\n</skill>', re.DOTALL)
_LONE_SURROGATES = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True, slots=True, eq=False)
class PiMessage:
    role: Literal["system", "user", "assistant", "toolResult"]
    saved: JsonObject
    source: str
    blocks: list[JsonObject] = field(default_factory=list)
    """As pi saves them, with a `Said` for the text of each text block."""

    @property
    def line(self) -> int:
        return int(self.source.rpartition(":")[2])


class Conversations:
    """Makes each entry's message once, so that requests share it."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._made: dict[tuple[Node, Node | None], list[PiMessage]] = {}
        self._stand_ins: dict[PiMessage, dict[str, PiMessage]] = {}

    def up_to(self, leaf: Node | None) -> list[PiMessage]:
        nodes = self._in_context(leaf.branch() if leaf else [])
        edits = {as_text(node.record.get("targetId")): node for node in nodes if node.type == "context_edit"}
        messages = []
        for node in nodes:
            key = node, edits.get(as_text(node.record.get("id")) or "#")
            if key not in self._made:
                self._made[key] = list(self._messages(*key))
            messages += self._made[key]
        return messages

    def _in_context(self, branch: list[Node]) -> list[Node]:
        compaction = next((node for node in reversed(branch) if node.type == "compaction"), None)
        if compaction is None:
            return branch
        end, first = branch.index(compaction), self._session.first_kept(compaction)
        kept = branch[branch.index(first) : end] if first in branch else []
        kept = [node for node in kept if node.role != "system" and node.type != "compaction"]
        return [compaction, *kept, *branch[end + 1 :]]

    def _messages(self, node: Node, edit: Node | None) -> Iterator[PiMessage]:
        source, saved = location(self._session.path, node.line), node.message or node.record
        if edit:
            replacement = edit.record.get("replacement")
            if replacement is None:
                return
            content = replacement.get("content") if isinstance(replacement, dict) else replacement
            saved, source = saved | {"content": content}, location(self._session.path, edit.line)
        if node.type in _SUMMARY_WORDING:
            if isinstance(prompt := saved.get("systemMessage"), dict):
                yield PiMessage("system", prompt, source)
            yield PiMessage("user", saved, source, [_text(_summary(node.type, saved, source))])
        elif message := _message(node.role or node.type, saved, source):
            yield message

    def answered(self, messages: list[PiMessage]) -> list[PiMessage]:
        """Without the replies that failed, and with a result for every call, as the APIs demand."""
        sent: list[PiMessage] = []
        waiting: dict[str, PiMessage] = {}
        held: list[PiMessage] = []
        for message in messages:
            if message.role in ("user", "assistant"):
                sent += [*waiting.values(), *held]
                waiting, held = {}, []
            if message.role == "assistant":
                if has_failed(message.saved):
                    continue
                waiting = dict(self._stand_ins_for(message))
            elif message.role == "toolResult":
                waiting.pop(as_text(message.saved.get("toolCallId")), None)
            (held if message.role == "system" and waiting else sent).append(message)
        return [*sent, *waiting.values(), *held]

    def _stand_ins_for(self, reply: PiMessage) -> dict[str, PiMessage]:
        if reply not in self._stand_ins:
            text = _text(said("No result provided", "runtime", "missing tool result", reply.source))
            self._stand_ins[reply] = {
                as_text(call.get("id")): PiMessage(
                    "toolResult",
                    {"toolCallId": call.get("id"), "toolName": call.get("name"), "isError": True},
                    reply.source,
                    [text],
                )
                for call in reply.blocks
                if call.get("type") == "toolCall"
            }
        return self._stand_ins[reply]


def sendable(text: Json) -> str:
    """pi drops the halves of characters that a cut has left."""
    return _LONE_SURROGATES.sub("", as_text(text))


def shell_text(run: JsonObject) -> str:
    """A command that the user ran with `!`, as the model reads it."""
    output, status = as_text(run.get("output")), run.get("exitCode")
    parts = [f"Ran `{as_text(run.get('command'))}`\n" + (f"```\n{output}\n```" if output else "(no output)")]
    if run.get("cancelled"):
        parts.append("(command cancelled)")
    elif status:
        parts.append(f"Command exited with code {status}")
    if run.get("truncated"):
        if whole := as_text(run.get("fullOutputPath")):
            parts.append(f"[Output truncated. Full output: {whole}]")
        elif failure := as_text(run.get("fullOutputError")):
            parts.append(f"[Output truncated. Could not save the full output: {failure}]")
        else:
            parts.append("[Output truncated]")
    return "\n\n".join(parts)


def _message(role: str, saved: JsonObject, source: str) -> PiMessage | None:
    def blocks(kind: OriginKind, label: str) -> list[JsonObject]:
        return [
            block | {"text": _traced(sendable(block.get("text")), kind, label, source)}
            if block.get("type") == "text"
            else block
            for block in blocks_of(saved.get("content"))
        ]

    match role:
        case "system":
            return PiMessage("system", saved, source)
        case "user":
            return PiMessage("user", saved, source, blocks("user", "message"))
        case "assistant":
            return PiMessage("assistant", saved, source, blocks("model", "reply"))
        case "toolResult":
            return PiMessage(
                "toolResult", saved, source, blocks("tool", f"result of {saved.get('toolName')}")
            )
        case "custom" | "custom_message" | "hookMessage":
            return PiMessage("user", saved, source, blocks("runtime", f"extension {saved.get('customType')}"))
        case "bashExecution" if not saved.get("excludeFromContext"):
            text = said(sendable(shell_text(saved)), "tool", "shell output", source)
            return PiMessage("user", saved, source, [_text(text)])
    return None


def _traced(text: str, kind: OriginKind, label: str, source: str) -> Said:
    """`/skill:NAME` puts the skill's file before what the user typed."""
    if kind == "user" and (skill := _SKILL.match(text)):
        body = Piece(skill[0], "file", f"skill {skill[1]}", skill[2])
        return Said((body, Piece(text[skill.end() :], kind, label, source)))
    return said(text, kind, label, source)


def _summary(kind: str, saved: JsonObject, source: str) -> Said:
    sha256, closing = _SUMMARY_WORDING[kind]
    wording = Piece(None, "upstream", "wording around a summary", "pi 1.11.0: core/messages.js")
    summary = Piece(sendable(saved.get("summary")), "model", "summary", source)
    opening = wording._replace(sha256=sha256), wording._replace(text="<summary>\n")
    return Said((*opening, summary, wording._replace(text=closing)))


def _text(text: Said) -> JsonObject:
    return {"type": "text", "text": text}
