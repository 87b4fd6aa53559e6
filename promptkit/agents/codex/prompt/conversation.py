"""One thread's context, kept as Codex keeps it. The runtime sends the requests and runs the tools."""

import re
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from promptkit.agents.codex.prompt import outputs
from promptkit.agents.codex.prompt.context import WorkspacePrompt, message, text_parts
from promptkit.agents.codex.prompt.form import ChildForm
from promptkit.agents.codex.prompt.slots import tool_origin, worded
from promptkit.agents.codex.rebuild.truncation import Budget, truncate_output
from promptkit.agents.codex.versions import version_rules
from promptkit.apis.content import parsed_object
from promptkit.framing.layouts import frame
from promptkit.framing.plain import flatten
from promptkit.framing.public import to_public
from promptkit.inventory.lock import version_key
from promptkit.records.errors import InputError, UnsupportedError
from promptkit.records.request import Request
from promptkit.records.sdk_objects import sdk_json
from promptkit.records.text import Origin, Text
from promptkit.records.values import Json, JsonObject, as_objects, as_text, compact

_CALLS = ("function_call", "custom_tool_call")
_KEPT_BY_REMOTE, _KEPT_BY_LOCAL, _LONGEST_KEPT_TASK = 64_000, 20_000, 10_000  # tokens
_FORKS_WHOLE_FROM = (0, 162)  # from then on, a number of turns means all
_MODEL = Origin(kind="model")


@dataclass(frozen=True, slots=True)
class _ContextEntry:
    item: JsonObject
    is_request: bool = False
    """Whether a user or a parent asked for something in it. Only these outlive a compaction."""
    labels: tuple[str, ...] = ()
    """Codex's names for the parts of a context message."""


class CodexConversation:
    """A thread from `CodexPrompt.conversation` or `spawn`.

    Tell it what happens, and `request` gives what Codex would send next. A call is the model's own item,
    as a dict or as the SDK's object.
    """

    name: str
    """What other agents call it, such as `/root/review`."""
    nickname: str

    def __init__(self, prompt: WorkspacePrompt, thread: str, *, public: bool) -> None:
        self.name, self.nickname = "/root", ""
        self._prompt, self._form, self._thread, self._public = prompt, prompt.form, thread, public
        self._own = ChildForm(tools=self._form.tools, messages=self._form.messages)
        self._tools = self._own.tools
        self._entries = self._context(self._own)
        self._children: list[CodexConversation] = []
        self._is_child = self._lacks_context = False
        self._answered = 0
        self._sessions = ""
        self._lacks_effort = True

    def request(self) -> Request:
        """The next request."""
        if self._lacks_context:
            self._restore_context(before_last_request=True)
        self._state_effort()
        return self._settings.model_copy(update={"input": tuple(entry.item for entry in self._entries)})

    def add_user(self, text: str | Text) -> None:
        """Add what a user typed, and then each skill that it names as `$name`."""
        skills = self._prompt.invoked_skills(str(text))
        if self._lacks_context:
            self._restore_context(before_last_request=not self._form.later.context_follows_summary)
        typed = Text.of(text, Origin(kind="user", label="task")) if isinstance(text, str) else text
        said = message("user") | {"content": [{"type": "input_text", "text": typed}]}
        self._entries += [_ContextEntry(said, is_request=True), *map(_ContextEntry, skills)]

    def add(self, *items: object) -> None:
        """Add a response's output, or any other items of the Responses API."""
        for item in map(_as_item, items):
            if item.get("role") == "assistant" or "role" not in item:
                self._state_effort()
            if item.get("type") == "reasoning":
                item = self._as_codex_resends(item)
            elif item.get("role") == "assistant" and not self._form.later.resends_annotations:
                item = _without_annotations(item)
            self._entries.append(_ContextEntry(item, is_request=item.get("role") == "user"))
            if item.get("role") != "user" and not as_text(item.get("type")).endswith("_output"):
                self._answered = len(self._entries)

    def add_result(self, call: object, output: str | Text | list[dict[str, Any]]) -> None:
        """Answer a call with output that gets no heading, as for a tool of your own."""
        self._entries.append(_ContextEntry(outputs.result_item(self._form, _as_call(call), output)))

    def add_script_result(
        self,
        call: object,
        *shown: object,
        seconds: float = 0,
        error: str | None = None,
        cell: str | None = None,
    ) -> None:
        """Answer `exec` or `wait` with each value that the script passed to `text()`.

        Give the `error` that it threw, or the `cell` of a script that is still running.
        """
        values: JsonObject = {"seconds": seconds}
        status = "a script"
        if error is not None:
            status, values["error"] = "a failed script", error
        elif cell is not None:
            status, values["session"] = "a running script", cell
        self.add_result(call, outputs.of_script(self._form, _as_call(call), shown, status, **values))

    def command_result(
        self,
        output: str,
        *,
        exit_code: int = 0,
        seconds: float = 0,
        session: int | None = None,
        max_output_tokens: int | None = None,
    ) -> dict[str, Any]:
        """What `tools.exec_command` returns to a script. Give the `session` of a command still running."""
        budget = None if max_output_tokens is None else Budget(max_output_tokens)
        return {
            "chunk_id": outputs.chunk_id(),
            "wall_time_seconds": seconds,
            **({"exit_code": exit_code} if session is None else {"session_id": session}),
            "original_token_count": outputs.tokens_in(output),
            "output": str(outputs.command_text(self._form, output, budget, {})),
        }

    def add_command_result(
        self, call: object, output: str, *, exit_code: int = 0, seconds: float = 0, session: int | None = None
    ) -> None:
        """Answer `exec_command` or `write_stdin`, for a model that calls them with no script."""
        ended = {"exit_code": exit_code} if session is None else {"session": session}
        self.add_result(call, outputs.of_command(self._form, _as_call(call), output, ended, seconds))

    def add_patch_result(self, call: object, output: str, *, seconds: float = 0) -> None:
        """Answer an `apply_patch` that succeeded, for a model that calls it with no script."""
        self.add_result(call, outputs.of_patch(self._form, _as_call(call), output, seconds))

    def add_mcp_result(self, call: object, result: dict[str, Any], *, seconds: float = 0) -> None:
        """Answer a direct call to an MCP tool with the result of the server's `tools/call`."""
        self.add_result(call, outputs.of_mcp_tool(self._form, _as_call(call), result, seconds))

    def add_search_result(self, call: object, names: Sequence[str]) -> None:
        """Answer `tool_search` with these MCP tools, best first, each named as `mcp__server.tool`."""
        known = {
            f"{group['name']}.{tool['name']}": (group, tool)
            for group in self._form.later.deferred_tools
            for tool in as_objects(group.get("tools"))
        }
        groups: dict[str, JsonObject] = {}
        for name in names:
            if name not in known:
                raise InputError(
                    f"the prompt has no MCP tool {name!r}; there are: {', '.join(known) or 'none'}"
                )
            group, tool = known[name]
            groups.setdefault(group["name"], group | {"tools": []})["tools"].append(tool)
        answer = {"call_id": _as_item(call).get("call_id"), "status": "completed", "execution": "client"}
        found = self._with_origins(groups.values())
        self._entries.append(_ContextEntry({"type": "tool_search_output", **answer, "tools": list(found)}))

    def add_sessions(self, running: Iterable[int], exited: Iterable[int] = ()) -> None:
        """Say which commands still run, and which have ended unpolled, after answering a response's calls.

        From 0.177 Codex tells the model whenever this changes. For an earlier release nothing is added.
        """
        groups = {"running": sorted(running), "exited; poll to collect": sorted(exited)}
        sessions = " | ".join(" ".join([state, *map(str, ids)]) for state, ids in groups.items() if ids)
        if sessions != self._sessions and self._form.find("a list of sessions"):
            self._sessions = sessions
            if not self._lacks_context:
                self._entries.append(_ContextEntry(message("developer", self._sessions_notice())))

    def is_full(self, total_tokens: int) -> bool:
        """Whether Codex would compact now, given the `total_tokens` of the last response's usage."""
        limit = self._form.later.compacts_at
        if limit is None:
            raise self._form.lacks("size at which to compact")
        added = (flatten(entry.item)[0] for entry in self._entries[self._answered :])
        return total_tokens + sum(outputs.tokens_in(compact(item).decode()) for item in added) >= limit

    def compaction_request(self, *, local: bool = False) -> Request:
        """The request that asks OpenAI's server to compact, or with `local` asks for a written summary."""
        request = self.request()
        if not local:
            return request.model_copy(update={"input": (*request.input, {"type": "compaction_trigger"})})
        asking = message("user", worded(self._form, "a request for a summary"))
        pinned = self._form.later.local_compaction
        assert pinned
        return request.model_copy(
            update={
                "input": (*request.input, asking),
                "tools": request.tools if pinned.has_tools else (),
                "parameters": request.parameters | pinned.parameters,
            }
        )

    def compact(self, output: Iterable[object]) -> None:
        """Replace the context, given the output of the response to `compaction_request`."""
        items = list(map(_as_item, output))
        asked = [entry.item for entry in self._entries if entry.is_request]
        if sealed := [item for item in items if item.get("type") == "compaction"]:
            kept, summary = _newest(asked, _KEPT_BY_REMOTE), sealed[0]
        elif written := _last_answer(items):
            kept = _newest([item for item in asked if item.get("role") == "user"], _KEPT_BY_LOCAL)
            if version_rules(self._form.release).labels_provenance:
                kept[:1] = map(_parted_at_cut, kept[:1])
            summary = message("user", worded(self._form, "a summary", text=Text.of(written, _MODEL)))
        else:
            raise InputError("the output holds neither a compaction item nor a summary")
        self._entries = [*(_ContextEntry(item, is_request=True) for item in kept), _ContextEntry(summary)]
        self._lacks_context, self._tools = True, self._own.tools
        self.__dict__.pop("_settings", None)

    def spawn(self, call: object, *, nickname: str = "Helper") -> "CodexConversation":
        """Start the child that a `spawn_agent` call asks for, with its task, and answer the call.

        For a call that a script made, pass its arguments; the script's result is then yours to add.
        """
        item = _as_item(call)
        is_call = item.get("type") == "function_call"
        arguments = parsed_object(item.get("arguments")) if is_call else item
        for key in ("model", "reasoning_effort", "agent_type"):
            if arguments.get(key):
                raise UnsupportedError(f"a child with its own `{key}` needs a prompt pinned for that")
        turns = as_text(arguments.get("fork_turns"))
        if turns.isdecimal() and version_key(self._form.release) < _FORKS_WHOLE_FROM:
            raise UnsupportedError(f"a child cannot inherit only the last {turns} of its parent's turns")
        task = as_text(arguments.get("message"))
        if self._form.find("a task"):  # the newer tools name a child by a path, the older by an id
            child = self._child(f"{self.name}/{arguments.get('task_name')}", inherits=turns != "none")
            is_plain = item.get("encrypted_function_args") == []
            child._entries.append(self._task_for(child, task, is_plain=is_plain))
        else:
            child = self._child(str(uuid.uuid4()), inherits=bool(arguments.get("fork_context")))
            child.add_user(Text.of(task, _MODEL))
        child.nickname = nickname
        self._children.append(child)
        if is_call:
            self.add_result(item, worded(self._form, "a spawn's result", agent=child.name, nickname=nickname))
        return child

    def add_wait_result(self, call: object, child: "CodexConversation") -> None:
        """Answer a `wait_agent` that ended when this child finished, and add the child's answer."""
        self.add_result(call, worded(self._form, "a wait's result", **child._answer_for(self)))
        self.add_answer(child)

    def add_answer(self, child: "CodexConversation") -> None:
        """Add the message by which a child that has finished gives its last words to this thread."""
        text = worded(self._form, "an answer", **child._answer_for(self))
        item = _mail(child, self, text_parts(text)) if self._form.find("a task") else message("user", text)
        self._entries.append(_ContextEntry(item))

    @cached_property
    def _settings(self) -> Request:
        form = self._form
        request = Request(
            model=form.model,
            instructions=Text.of(form.instructions, form.origin("model.base_instructions")),
            tools=self._tools,
            parameters=form.parameters | {"prompt_cache_key": self._thread},
            framing="codex-lite/1" if form.lite else "codex/1",
        )
        if form.later.has_instructions_field:
            request = request.model_copy(update={"framing": "responses/1"})
        if self._public:
            public = to_public(frame(request).body).body
            parameters = {key: public[key] for key in request.parameters if key in public}
            changes = {"tools": public["tools"], "parameters": parameters, "framing": "responses/1"}
            request = request.model_copy(update=changes)
        return request.model_copy(update={"tools": self._with_origins(request.tools)})

    def _with_origins(self, tools: Iterable[JsonObject]) -> tuple[JsonObject, ...]:
        return tuple(
            _with_origin(tool, tool_origin(self._form, as_text(tool.get("name")), "tool declaration"))
            for tool in tools
        )

    def _as_codex_resends(self, reasoning: JsonObject) -> JsonObject:
        kept: JsonObject = {key: reasoning[key] for key in ("type", "id", "summary") if key in reasoning}
        content = reasoning.get("content")
        if content or (content is None and not self._public):
            kept["content"] = content
        return kept | {"encrypted_content": reasoning.get("encrypted_content")}

    def _context(self, form: ChildForm, agents: Sequence[Text] = ()) -> list[_ContextEntry]:
        entries = (
            _ContextEntry(
                self._prompt.context_message(one, agents), labels=tuple(part.label for part in one.parts)
            )
            for one in form.messages
        )
        return [entry for entry in entries if entry.item["content"]]

    def _state_effort(self) -> None:
        """Codex does so once in each thread, at the end of its first request."""
        if self._lacks_effort and any(entry.is_request for entry in self._entries):
            self._entries += map(_ContextEntry, self._form.later.effort_items)
            self._lacks_effort = False

    def _sessions_notice(self) -> Text:
        return worded(self._form, "a list of sessions", text=self._sessions or "none")

    def _restore_context(self, *, before_last_request: bool) -> None:
        agents = [
            worded(
                self._form,
                "an agent's line",
                agent=one.name,
                name=one.name.rpartition("/")[2],
                nickname=one.nickname,
            )
            for one in sorted(self._children, key=lambda child: child.name)
        ]
        context = self._context(self._own, agents)
        if self._sessions:
            context[0].item["content"][:0] = text_parts(self._sessions_notice())
        asked = [place for place, entry in enumerate(self._entries) if entry.is_request]
        place = (asked[-1] if asked else 0) if before_last_request else len(self._entries)
        self._entries[place:place] = context
        self._lacks_context, self._answered = False, len(self._entries)

    def _child(self, name: str, *, inherits: bool) -> "CodexConversation":
        child = CodexConversation(self._prompt, self._thread, public=self._public)
        child.name, child._is_child, child._own = name, True, self._child_form("fresh")
        if inherits:
            fork = self._child_form("fork of a child" if self._is_child else "fork")
            child._tools = self._tools if fork.inherits_calls else fork.tools
            child._entries = self._inherited(fork) + self._context(fork)
        else:
            child._tools, child._entries = child._own.tools, self._context(child._own)
        return child

    def _child_form(self, kind: str) -> ChildForm:
        if kind not in self._form.later.children:
            raise self._form.lacks(f"first request of a child ({kind})")
        return self._form.later.children[kind]

    def _inherited(self, child: ChildForm) -> list[_ContextEntry]:
        kept = [entry for entry in self._entries if set(entry.labels).isdisjoint(child.dropped_labels)]
        if not child.inherits_calls:
            return [entry for entry in kept if _is_said(entry.item)]
        answered = {entry.item.get("call_id") for entry in self._entries if "output" in entry.item}
        entries = []
        for entry in kept:
            entries.append(entry)
            if entry.item.get("type") in _CALLS and entry.item["call_id"] not in answered:
                aborted = worded(self._form, "an unanswered call")
                entries.append(_ContextEntry(outputs.result_item(self._form, entry.item, aborted)))
        return entries

    def _task_for(self, child: "CodexConversation", task: str, *, is_plain: bool) -> _ContextEntry:
        text = Text.of(task if is_plain else "", _MODEL)
        content = text_parts(worded(self._form, "a task", agent=child.name, parent=self.name, text=text))
        if not is_plain:
            content.append({"type": "encrypted_content", "encrypted_content": task})
        return _ContextEntry(
            _mail(self, child, content), is_request=outputs.tokens_in(task) <= _LONGEST_KEPT_TASK
        )

    def _answer_for(self, parent: "CodexConversation") -> dict[str, str | Text]:
        answer = _last_answer([entry.item for entry in self._entries])
        quoted = compact(answer).decode()[1:-1]
        texts = {"text": Text.of(answer, _MODEL), "json_text": Text.of(quoted, _MODEL)}
        return {"agent": self.name, "parent": parent.name, **texts}


def _as_item(given: object) -> JsonObject:
    item = sdk_json(given)
    if not isinstance(item, dict):
        raise InputError(f"expected an item of the Responses API, not a {type(given).__name__}")
    return item


def _as_call(given: object) -> JsonObject:
    call = _as_item(given)
    if call.get("type") not in _CALLS or not call.get("call_id"):
        raise InputError(f"expected a function call or a custom tool call, not {call.get('type')!r}")
    return call


def _without_annotations(reply: JsonObject) -> JsonObject:
    if not isinstance(parts := reply.get("content"), list):
        return reply
    bare = [{key: part[key] for key in part if key not in ("annotations", "logprobs")} for part in parts]
    return reply | {"content": bare}


def _mail(author: CodexConversation, recipient: CodexConversation, content: list[JsonObject]) -> JsonObject:
    return {"type": "agent_message", "author": author.name, "recipient": recipient.name, "content": content}


def _is_said(item: JsonObject) -> bool:
    return "role" in item and (item["role"] != "assistant" or item.get("phase") == "final_answer")


def _texts_of(item: JsonObject) -> list[str]:
    content = item.get("content")
    parts = as_objects(content) if isinstance(content, list) else [{"text": content}]
    return [str(part["text"]) for part in parts if part.get("text")]


def _last_answer(items: Sequence[JsonObject]) -> str:
    return next(("".join(_texts_of(item)) for item in reversed(items) if item.get("role") == "assistant"), "")


def _newest(items: Sequence[JsonObject], tokens: int) -> list[JsonObject]:
    """The last messages that fit, of which the oldest may be cut."""
    kept = []
    for item in reversed(items):
        size = max(1, sum(map(outputs.tokens_in, _texts_of(item))))
        if size > tokens:
            if tokens:
                kept.append(item | {"content": truncate_output(flatten(item["content"])[0], Budget(tokens))})
            break
        kept.append(item)
        tokens -= size
    return kept[::-1]


def _parted_at_cut(item: JsonObject) -> JsonObject:
    """Where each part is labelled with its author, the mark of a cut in a kept message is one of its own."""
    texts = _texts_of(item)
    pieces = [piece for text in texts for piece in re.split(r"(…\d+ tokens truncated…)", text)]
    if len(pieces) == len(texts):
        return item
    return item | {"content": [{"type": "input_text", "text": piece} for piece in pieces if piece]}


def _with_origin(value: Json, origin: Origin, key: str = "") -> Json:
    """A copy of a tool in which each description and grammar is a `Text`."""
    if isinstance(value, dict):
        return {name: _with_origin(inner, origin, name) for name, inner in value.items()}
    if isinstance(value, list):
        return [_with_origin(inner, origin) for inner in value]
    is_prose = isinstance(value, str) and key in ("description", "definition")
    return Text.of(value, origin) if is_prose else value
