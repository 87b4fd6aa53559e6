"""Trace each text of a rebuilt Codex request to its origin.

Codex's own labels decide what a part is, since a user can type any tag. Where a rollout has none, the
events around a message tell whether a person typed it.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from promptkit.agents.codex.header import subagent_of, turn_predates
from promptkit.agents.codex.home import read_config
from promptkit.agents.codex.origins.declarations import Declarations, mcp_server
from promptkit.agents.codex.origins.evidence import Evidence
from promptkit.agents.codex.origins.fragments import Fragments
from promptkit.agents.codex.origins.pieces import Piece, Topic, by_groups, runtime, spans_of, split_by, whole
from promptkit.agents.codex.origins.recogniser import recogniser_for
from promptkit.agents.codex.rollout.context import SavedItem
from promptkit.agents.codex.rollout.messages import labels_of
from promptkit.apis.content import LABELS
from promptkit.apis.readable import readable_texts
from promptkit.records import pointers
from promptkit.records.errors import Problems, location
from promptkit.records.text import Origin, Span
from promptkit.records.values import JsonObject, as_object, as_objects, as_text

Traced = Iterator[tuple[str, Iterable[Piece]]]

_INSTRUCTIONS = Topic("base instructions", "codex-rs/models-manager/models.json")
_HISTORY = Topic("filled-in history", "codex-rs/core/src/context_manager/normalize.rs")
_ENVELOPE = Topic("agent message header", "codex-rs/core/src/context/inter_agent_message.rs")
_AGENT_MESSAGE = re.compile(r"Message Type: (.*)\nTask name: (.*)\nSender: (.*)\nPayload:\n((?s:.*))")
_CUT_MARK = re.compile(r"…\d+ (?:tokens|chars) truncated…|\A\[omitted \d+ text items \.\.\.\]\Z")
_SCRIPTED_MCP_CALL = re.compile(r"\btools\.(mcp__\w+)")
_OUTPUT_LABELS = {"message": "reply", "tool_search_call": "tool search", "web_search_call": "web search"}
_PART = re.compile(r"/content/(\d+)/")


def attribute(evidence: Evidence) -> list[Span]:
    """The spans of every text whose item history accounts for."""
    return [span for pointer, pieces in _Tracer(evidence).request() for span in spans_of(pointer, pieces)]


class _Tracer:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._body = evidence, evidence.rebuilt.body
        self._header = location(evidence.setup.header.path, 1)
        self._recogniser = recogniser_for(
            evidence.setup.release, evidence.setup.home, as_text(self._body.get("model"))
        )
        self._declarations = Declarations(self._recogniser, evidence.host_tools, self._header)
        self._fragments = Fragments(evidence, self._recogniser, self._declarations)
        self._config_path = str(evidence.setup.home / "config.toml") if evidence.setup.home else ""
        self._result_labels: dict[str, str] = {}

    @cached_property
    def _config(self) -> JsonObject:
        return read_config(self._evidence.setup.home, Problems())  # the rebuild has reported any fault in it

    def request(self) -> Traced:
        if instructions := as_text(self._body.get("instructions")):
            yield "/instructions", self._instructions(instructions)
        yield from self._declarations.pieces(self._body.get("tools"), "/tools")
        for index, item in enumerate(as_objects(self._body.get("input"))):
            pointer = f"/input/{index}"
            if "tools" in item:
                yield from self._declarations.pieces(item["tools"], f"{pointer}/tools")
            elif saved := self._evidence.saved.get(pointer):
                yield from self._saved_item(pointer, item, saved)
            else:
                reason = self._evidence.added.get(pointer)
                yield from (
                    (place, self._added(text, reason)) for place, text in readable_texts(item, pointer)
                )

    def _instructions(self, text: str) -> Iterable[Piece]:
        """Codex saves whether its base instructions came from a model's catalog entry."""
        provenance = as_object(
            as_object(self._evidence.setup.meta.get("base_instructions")).get("provenance")
        )
        if provenance.get("type") == "custom":
            return self._recogniser.whole_pins(
                text, Origin(kind="user", source=self._header, label="custom instructions")
            )
        if provenance.get("type") == "model":
            label = f"instructions/{as_text(provenance.get('model'))}"
            return self._recogniser.split(
                text, _INSTRUCTIONS, Origin(kind="upstream", source=self._header, label=label)
            )
        return self._recogniser.split(text, _INSTRUCTIONS)

    def _added(self, text: str, reason: str | None) -> Iterable[Piece]:
        if reason == "instructions":
            return self._instructions(text)
        if reason == "compaction-request" and text == self._config.get("compact_prompt"):
            return [(text, Origin(kind="user", source=self._config_path, label="custom compaction prompt"))]
        if reason == "aborted-output":
            return [(text, self._recogniser.framing(_HISTORY))]
        return self._recogniser.split(text, Topic(reason or ""))

    def _saved_item(self, pointer: str, item: JsonObject, saved: SavedItem) -> Traced:
        kind, source = as_text(item.get("type")) or "message", location(saved.path, saved.line)
        if kind.endswith("_call"):
            self._result_labels[as_text(item.get("call_id"))] = _result_label(item)
        for place, text in readable_texts(item, pointer):
            was_rewritten = _saved_text(saved, place.removeprefix(pointer)) != text
            if kind.endswith("_output"):
                yield place, self._tool_result(text, item, source, was_rewritten)
            elif kind == "agent_message":
                yield place, self._agent_message(text, source)
            elif kind == "reasoning" or kind.endswith("_call") or item.get("role") == "assistant":
                label = f"call to {item['name']}" if "name" in item else _OUTPUT_LABELS.get(kind, kind)
                yield place, [(text, Origin(kind="model", source=source, label=label))]
            elif was_rewritten:
                yield place, self._recogniser.split(text, _HISTORY)
            elif kind == "message":
                part = _PART.search(place)
                yield place, self._message_part(text, saved, int(part[1]) if part else 0)

    def _tool_result(self, text: str, item: JsonObject, source: str, was_rewritten: bool) -> Iterable[Piece]:
        label = self._result_labels.get(as_text(item.get("call_id")), "tool result")
        result = Origin(kind="tool", source=source, label=label)
        if not was_rewritten:
            return [(text, result)]
        if _CUT_MARK.search(text):
            return split_by(
                _CUT_MARK, text, lambda found: [(found[0], runtime("truncation mark"))], whole(result)
            )
        return self._recogniser.whole_pins(text, result)

    def _agent_message(self, text: str, source: str) -> Iterable[Piece]:
        written = whole(Origin(kind="model", source=source, label="message from another agent"))
        found = _AGENT_MESSAGE.fullmatch(text)
        if not found:
            return written(text)
        value = whole(runtime(_ENVELOPE.label, source))
        return by_groups(found, self._recogniser.framing(_ENVELOPE), value, value, value, written)

    def _message_part(self, text: str, saved: SavedItem, part: int) -> Iterable[Piece]:
        source = location(saved.path, saved.line)
        kind, provenance = _labels(saved, part)
        if kind.startswith("user.") or (not kind and saved.typed_by_user):
            if self._is_parents_task(saved):
                return [(text, Origin(kind="model", source=source, label="message from another agent"))]
            return [(text, Origin(kind="user", source=source, label="message"))]
        if kind == "model.base_instructions":
            return self._instructions(text)
        if kind == "generic.developer_instructions" or provenance.get("type") == "developer_instructions":
            return [(text, Origin(kind="user", source=source, label="developer instructions"))]
        if not kind and text == self._config.get("developer_instructions"):
            return [(text, Origin(kind="user", source=self._config_path, label="developer instructions"))]
        if provenance.get("hook") is True or kind.startswith("hooks.") or text.startswith("<hook_prompt "):
            return [(text, runtime("hook output", source))]
        if saved.metadata.get("client_authored") is True or kind.startswith("additional_content."):
            return [(text, runtime("added by the host", source))]
        if kind in ("", "compaction.summary") and saved.item.get("role") == "user":
            summary = Origin(kind="model", source=source, label="compaction summary")
            pieces = list(self._recogniser.whole_pins(text, summary))
            if kind or pieces[0][1].label == "compaction/summary-prefix":
                return pieces
        return self._fragments.split(text, kind, source)

    def _is_parents_task(self, saved: SavedItem) -> bool:
        """A spawned thread gets its task in the user's role, after any history that it inherited."""
        meta = self._evidence.setup.meta
        if "thread_spawn" not in subagent_of(meta):
            return False
        turn = as_text(as_object(saved.item.get(LABELS)).get("turn_id"))
        inherited = turn_predates(turn, as_text(meta.get("id")))
        return not (meta.get("forked_from_id") if inherited is None else inherited)


def _labels(saved: SavedItem, part: int) -> tuple[str, JsonObject]:
    """The kind and the provenance that Codex gave one part of a message."""
    kinds = labels_of(saved.item)
    details = as_objects(as_object(saved.item.get(LABELS)).get("content_item_metadata"))
    kind = kinds[part] if part < len(kinds) and kinds[part] != "unknown" else ""
    return kind, as_object(details[part].get("provenance")) if part < len(details) else {}


def _saved_text(saved: SavedItem, pointer: str) -> object:
    try:
        return pointers.resolve(saved.item, pointer)
    except LookupError:
        return None


def _result_label(call: JsonObject) -> str:
    """A result is the tool's; the label names any MCP server that the call, or its script, went to."""
    name = as_text(call.get("name")) or as_text(call.get("type")).removesuffix("_call")
    scripted = _SCRIPTED_MCP_CALL.findall(as_text(call.get("input"))) if name == "exec" else []
    servers = sorted(set(filter(None, map(mcp_server, (as_text(call.get("namespace")), name, *scripted)))))
    return f"result of {name}" + (f" (MCP server {', '.join(servers)})" if servers else "")
