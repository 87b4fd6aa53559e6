"""Trace each text of a rebuilt Codex request to its origin.

Codex's own labels decide what a part is, since a user can type any tag. Where a rollout has none, the
events around a message tell whether a person typed it.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from promptkit.agents.codex.origins.declarations import Declarations, mcp_server
from promptkit.agents.codex.origins.fragments import Fragments
from promptkit.agents.codex.origins.pieces import Piece, Topic, by_groups, runtime, spans_of, split_by, whole
from promptkit.agents.codex.origins.recogniser import Recogniser, recogniser_for
from promptkit.agents.codex.origins.user_files import UserFiles
from promptkit.agents.codex.rebuild.draft import Addition, CodexDraft
from promptkit.agents.codex.rebuild.setup import ThreadSetup
from promptkit.agents.codex.rollout.context import SavedItem
from promptkit.agents.codex.rollout.header import spawn_of, subagent_of, turn_predates
from promptkit.agents.codex.rollout.messages import DEVELOPER_INSTRUCTIONS, labels_of
from promptkit.apis.content import LABELS, parsed_object
from promptkit.apis.readable import readable_texts
from promptkit.records import pointers
from promptkit.records.errors import location
from promptkit.records.text import Origin, Span
from promptkit.records.values import JsonObject, as_object, as_objects, as_text

Traced = Iterator[tuple[str, Iterable[Piece]]]

_INSTRUCTIONS = Topic("base instructions", "codex-rs/models-manager/models.json")
_HISTORY = Topic("filled-in history", "codex-rs/core/src/context_manager/normalize.rs")
_ENVELOPE = Topic("agent message header", "codex-rs/core/src/context/inter_agent_message.rs")
_INIT_COMMAND = Topic("command /init", "codex-rs/tui/prompt_for_init_command.md")
_AGENT_MESSAGE = re.compile(r"Message Type: (.*)\nTask name: (.*)\nSender: (.*)\nPayload:\n((?s:.*))")
_CUT_MARK = re.compile(r"…\d+ (?:tokens|chars) truncated…|\A\[omitted \d+ text items \.\.\.\]\Z")
_SCRIPTED_MCP_CALL = re.compile(r"\btools\.(mcp__\w+)")
_RESOURCE_CALL = re.compile(r"\btools\.read_mcp_resource\((\{[^{}]*\})")
_RESOURCE_FIELD = re.compile(r"""\b(server|uri)["']?\s*:\s*["']([^"']+)""")
_LISTED_MCP_TOOL = re.compile(r'"name": ?"(mcp__\w+)",\s*"description": ?"((?:[^"\\]|\\.)*+)"')
_BLOCKED_BY_HOOK = re.compile(r"(?:Script error:\n)?[\w ]{1,30} blocked by PreToolUse hook: (.*)", re.DOTALL)
_HOOK_PROMPT = re.compile(r'<hook_prompt hook_run_id="(\w+):\d+:([^"]*)">')
_OUTPUT_LABELS = {"message": "reply", "tool_search_call": "tool search", "web_search_call": "web search"}
_PART = re.compile(r"/content/(\d+)/")


def attribute(
    body: JsonObject,
    draft: CodexDraft,
    setup: ThreadSetup,
    *,
    models: Iterable[str | None],
    host_tools: list[JsonObject],
    instruction_files: Sequence[str],
    replies: bool,
) -> list[Span]:
    """The spans of every text whose item history accounts for.

    `models` are those that the thread used. Without `replies`, what the model wrote is left out.
    """
    recogniser = recogniser_for(setup, tuple(dict.fromkeys(filter(None, (body["model"], *models)))))
    tracer = _OriginTracer(setup, recogniser, UserFiles(setup, instruction_files), host_tools)
    traced = tracer.request(body, draft, replies=replies)
    return [span for pointer, pieces in traced for span in spans_of(pointer, pieces)]


class _OriginTracer:
    def __init__(
        self, setup: ThreadSetup, recogniser: Recogniser, files: UserFiles, host_tools: list[JsonObject]
    ) -> None:
        self._meta, self._header = setup.meta, location(setup.header.path, 1)
        self._recogniser, self._files = recogniser, files
        self._declarations = Declarations(recogniser, files, host_tools, self._header)
        self._fragments = Fragments(recogniser, self._declarations, files)
        self._result_labels: dict[str, str] = {}
        is_child = bool(spawn_of(setup.meta))
        self._hook_events: tuple[str, ...] = ("SubagentStart",) if is_child else ("SessionStart",)
        """The events whose hooks can have written at the place that tracing has reached."""

    def request(self, body: JsonObject, draft: CodexDraft, *, replies: bool) -> Traced:
        if instructions := as_text(body.get("instructions")):
            yield "/instructions", self._instructions(instructions)
        yield from self._declarations.pieces(body.get("tools"), "/tools")
        for index, item in enumerate(map(as_object, body["input"])):
            pointer = f"/input/{index}"
            if "tools" in item:
                yield from self._declarations.pieces(item["tools"], f"{pointer}/tools")
            elif saved := draft.saved.get(pointer):
                yield from self._saved_item(pointer, item, saved, replies=replies)
                self._hook_events = _hook_events_after(saved, self._hook_events)
            else:
                for place, text in readable_texts(item, pointer):
                    yield place, self._added(text, draft.added.get(pointer))

    def _instructions(self, text: str) -> Iterable[Piece]:
        """Codex saves whether its base instructions came from a model's catalog entry."""
        provenance = as_object(as_object(self._meta.get("base_instructions")).get("provenance"))
        if provenance.get("type") == "custom":
            custom = self._files.custom_instructions(text, self._header)
            return [(text, custom)] if custom.kind == "file" else self._recogniser.whole_pins(text, custom)
        if provenance.get("type") == "model":
            label = f"instructions/{as_text(provenance.get('model'))}"
            return self._recogniser.split(
                text, _INSTRUCTIONS, Origin(kind="upstream", source=self._header, label=label)
            )
        return self._recogniser.split(text, _INSTRUCTIONS)

    def _added(self, text: str, reason: Addition | None) -> Iterable[Piece]:
        if reason == "instructions":
            return self._instructions(text)
        if reason == "compaction-request" and (
            custom := self._files.setting("compact_prompt", text, "custom compaction prompt")
            or self._files.named_by("experimental_compact_prompt_file", text)
        ):
            return [(text, custom)]
        if reason == "aborted-output":
            return [(text, self._recogniser.framing(_HISTORY))]
        return self._recogniser.split(text, Topic(reason or ""))

    def _saved_item(self, pointer: str, item: JsonObject, saved: SavedItem, *, replies: bool) -> Traced:
        kind = as_text(item.get("type")) or "message"
        is_reply = kind == "reasoning" or kind.endswith("_call") or item.get("role") == "assistant"
        if kind.endswith("_call"):
            self._result_labels[as_text(item.get("call_id"))] = _result_label(item)
        if is_reply and not replies:
            return
        source = location(saved.path, saved.line)
        for place, text in readable_texts(item, pointer):
            if kind.endswith("_output"):
                was_rewritten = _saved_text(saved, place.removeprefix(pointer)) != text
                yield place, self._tool_result(text, item, source, was_rewritten)
            elif kind == "agent_message":
                yield place, self._agent_message(text, source)
            elif is_reply:
                label = f"call to {item['name']}" if "name" in item else _OUTPUT_LABELS.get(kind, kind)
                yield place, [(text, Origin(kind="model", source=source, label=label))]
            elif _saved_text(saved, place.removeprefix(pointer)) != text:
                yield place, self._recogniser.split(text, _HISTORY)
            elif kind == "message":
                part = _PART.search(place)
                yield place, self._message_part(text, saved, int(part[1]) if part else 0)

    def _tool_result(self, text: str, item: JsonObject, source: str, was_rewritten: bool) -> Iterable[Piece]:
        label = self._result_labels.get(as_text(item.get("call_id")), "tool result")
        result = Origin(kind="tool", source=source, label=label)
        if item.get("name") == "goal_objective":
            return [(text, Origin(kind="user", source=source, label="goal"))]
        if blocked := _BLOCKED_BY_HOOK.fullmatch(text):
            return by_groups(blocked, result, whole(self._files.hook(("PreToolUse",), source)))
        if label.startswith("result of exec") and not was_rewritten and "mcp__" in text:
            return split_by(_LISTED_MCP_TOOL, text, partial(_listed_mcp_tool, result), whole(result))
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
            return self._typed(text, kind, source)
        if kind == "model.base_instructions":
            return self._instructions(text)
        is_developers = kind == DEVELOPER_INSTRUCTIONS or provenance.get("type") == "developer_instructions"
        if is_developers or not kind:
            label = "developer instructions"
            if (configured := self._files.setting("developer_instructions", text, label)) or is_developers:
                return [(text, configured or Origin(kind="user", source=source, label=label))]
        if found := _HOOK_PROMPT.match(text):
            event = found[1].title().replace("_", "")
            return [(text, self._files.hook((event,), source, found[2]))]
        if provenance.get("hook") is True or kind.startswith("hooks.") or text.startswith("<hook_prompt "):
            return [(text, self._files.hook(self._hook_events, source))]
        by_host = saved.metadata.get("client_authored") is True or kind.startswith("additional_content.")
        if by_host or (not kind and text.startswith("<app-context>")):
            return [(text, runtime("added by the host", source))]
        if kind in ("", "compaction.summary") and saved.item.get("role") == "user":
            summary = Origin(kind="model", source=source, label="compaction summary")
            pieces = list(self._recogniser.whole_pins(text, summary))
            if kind or pieces[0][1].label == "compaction/summary-prefix":
                return pieces
        return self._fragments.split(text, kind, source)

    def _typed(self, text: str, kind: str, source: str) -> list[Piece]:
        """A slash command is saved as the text that it stands for."""
        if self._recogniser.is_pin(text, "turn/init-command"):
            return [(text, self._recogniser.framing(_INIT_COMMAND))]
        label = "goal" if kind == "user.goal" else "message"
        return self._files.custom_prompt(text, Origin(kind="user", source=source, label=label))

    def _is_parents_task(self, saved: SavedItem) -> bool:
        """A spawned thread gets its task in the user's role, after any history that it inherited."""
        meta = self._meta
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


def _hook_events_after(saved: SavedItem, before: tuple[str, ...]) -> tuple[str, ...]:
    """History does not say which hook wrote a message, but each event has its place in a turn."""
    kind = as_text(saved.item.get("type"))
    if saved.typed_by_user:
        return ("UserPromptSubmit",)
    if kind.endswith(("_call", "_output")):
        return ("PreToolUse", "PostToolUse")
    if saved.item.get("role") == "assistant" or kind.startswith("compaction"):
        return ("SessionStart",)
    return before


def _listed_mcp_tool(result: Origin, found: re.Match[str]) -> Iterable[Piece]:
    """A script can print the declarations of tools, which are their server's text."""
    declared = Origin(kind="mcp", source=f"MCP server {mcp_server(found[1])}", label=found[1])
    return by_groups(found, result, whole(declared))


def _result_label(call: JsonObject) -> str:
    """A result is the tool's; the label names any MCP server that the call, or its script, went to."""
    name = as_text(call.get("name")) or as_text(call.get("type")).removesuffix("_call")
    script = as_text(call.get("input")) if name == "exec" else ""
    scripted = _SCRIPTED_MCP_CALL.findall(script)
    servers = sorted(set(filter(None, map(mcp_server, (as_text(call.get("namespace")), name, *scripted)))))
    resources = [dict(_RESOURCE_FIELD.findall(arguments)) for arguments in _RESOURCE_CALL.findall(script)]
    if name == "read_mcp_resource":
        resources.append(parsed_object(call.get("arguments")))
    servers += [f"{one['server']}, {one['uri']}" for one in resources if {"server", "uri"} <= one.keys()]
    return f"result of {name}" + (f" (MCP server {', '.join(servers)})" if servers else "")
