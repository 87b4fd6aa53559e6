"""Learn from a real Codex what it sends after its first request.

Every value that the scripts give is known, so each can be found again and made a slot. A wording in which one
is not found is left out, and a conversation then refuses to give it.
"""

import re
from collections.abc import Collection, Generator, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from promptkit.agents.codex.prompt.context import ENVIRONMENT
from promptkit.agents.codex.prompt.form import ChildForm, Form, FormPart, Later, LocalCompaction, SkillFile
from promptkit.agents.codex.prompt.outputs import KEPT_BYTES
from promptkit.agents.codex.prompt.pin import (
    EFFORT,
    form_message,
    form_part,
    labelled_texts,
    parameters_of,
    slotted,
)
from promptkit.agents.codex.prompt.rehearsal import (
    ANSWER,
    SKILL,
    SKILL_TEXT,
    TASK,
    Rehearsal,
    Role,
    output_of,
    rehearsed,
)
from promptkit.agents.codex.prompt.workspace import Scope, skills_under
from promptkit.agents.codex.rollout.messages import labels_of, message_text
from promptkit.apis.content import parsed_object
from promptkit.inventory.probe import ToolSetting, declared_tools, tool_namespaces
from promptkit.inventory.stub import custom_call, function_call, mcp_stub_server
from promptkit.records.values import Json, JsonObject, as_object, as_objects, as_text, compact, loads

_LINE = "promptkit\n"
_LINES, _MANY_LINES = 7_000, 200_000
_REST = r"(?s:promptkit\n.*)"
_TENTHS, _SECONDS = r"\d+\.\d(?!\d)", r"\d+\.\d{4}"
_FULL_SHARE, _SKILLS_SHARE = 0.9, 0.02  # of the context window
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
_MCP_RESULTS = {
    "plain": {"content": [{"type": "text", "text": "promptkit"}]},
    "structured": {"content": [], "structuredContent": {"promptkit": 1}},
    "image": {"content": [{"type": "image", "data": PIXEL, "mimeType": "image/png"}]},
}
_CHILDREN = (("fresh", "fresh", ""), ("fork", "fork", "root"), ("fork of a child", "deeper", "fresh"))
"""Each kind of child, its role, and the role that it inherits from."""


def pin_later(binary: Path, form: Form, setting: ToolSetting, model: JsonObject) -> Later:
    """`model` is the catalog's entry."""
    learner, servers = _Learner(form), setting.mcp_servers
    with rehearsed(
        binary, setting, {"root": partial(learner.lead, servers), "fresh": learner.delegate}
    ) as run:
        learner.from_agents(run)
    # Any other provider gets written summaries. Only the script's own commands run, so they need no sandbox.
    plain = replace(
        setting,
        provider_name="other",
        sandbox="danger-full-access",
        approval_policy="never",
        mcp_servers={} if learner.has_scripts else {"stub": mcp_stub_server(_MCP_RESULTS)},
    )
    with rehearsed(
        binary, plain, {"root": learner.run_scripts if learner.has_scripts else learner.call_tools}
    ) as run:
        learner.from_summary(run)
    policy, window = as_object(model.get("truncation_policy")), model.get("context_window")
    sizes = (model.get("auto_compact_token_limit"), window and int(window * _FULL_SHARE))
    return Later(
        wordings=tuple(learner.wordings.values()),
        output_limit=policy.get("limit") or 10_000,
        limit_in_tokens=policy.get("mode") == "tokens",
        compacts_at=min(filter(None, sizes), default=None),
        skill_list_tokens=window and int(window * _SKILLS_SHARE),
        mcp_servers=tuple(servers),
        **learner.fields,
    )


class _Learner:
    """Holds the roles that the rehearsals play, and what their requests have shown."""

    def __init__(self, form: Form) -> None:
        self.wordings: dict[str, FormPart] = {}
        self.fields: JsonObject = {}
        """The other fields of `Later`."""
        self._form = form
        self._namespaces = tool_namespaces(form.tools)
        self.has_scripts = "exec" in self._namespaces
        self._agents: list[str] = []
        self._nickname: dict[str, str] = {}

    def run_scripts(self, _first: JsonObject) -> Role:
        big = {"cmd": _printing(_MANY_LINES), "max_output_tokens": 20}
        sources = (
            "text('promptkit')",
            "throw 'promptkit'",
            f"text({compact(_LINE).decode()}.repeat({_LINES}))",
            f"text((await tools.exec_command({compact(big).decode()})).output)",
            "await tools.exec_command({cmd: 'sleep 20', yield_time_ms: 250, login: false})",
            "yield_control(); await new Promise(done => setTimeout(done, 500))",
        )
        calls = [custom_call("exec", source) for source in sources]
        body = yield calls
        done, failed, long, longest, _, running = (output_of(call, body) for call in calls)
        self._learn("a script", done[0], tenths_of_seconds=_TENTHS)
        self._learn("a failed script", failed[0], tenths_of_seconds=_TENTHS)
        self._learn("a script's error", failed[-1], text="promptkit")
        self._learn("a running script", running[0], tenths_of_seconds=_TENTHS, session=r"(?<=ID )\S+")
        self._learn_cuts(long[-1], longest[-1])

    def call_tools(self, _first: JsonObject) -> Role:
        commands = (
            {"cmd": "echo promptkit; exit 73"},
            {"cmd": "echo promptkit; sleep 20", "yield_time_ms": 1500},
            {"cmd": _printing(_LINES)},
            {"cmd": _printing(_MANY_LINES), "max_output_tokens": 20},
        )
        calls = [function_call("exec_command", {**command, "login": False}) for command in commands]
        calls += [function_call(name, {}, "mcp__stub") for name in _MCP_RESULTS]
        calls.append(custom_call("apply_patch", "*** Begin Patch\n*** Add File: a\n+a\n*** End Patch"))
        body = yield calls
        done, running, long, longest, plain, structured, _, patch = (
            output_of(call, body)[0] for call in calls
        )
        parts = (part for item in body["input"] for part in as_objects(item.get("output")))
        self.fields["image_detail"] = next((part["detail"] for part in parts if "detail" in part), "high")
        heading = {"chunk": r"(?<=Chunk ID: )\w+", "seconds": _SECONDS, "tokens": r"(?<=count: )\d+"}
        self._learn("a command", done, **heading, exit_code="73", text=r"(?s:(?<=Output:\n).*)")
        self._learn(
            "a running command", running, **heading, session=r"(?<=ID )\d+", text=r"(?s:(?<=Output:\n).*)"
        )
        self._learn("MCP output", plain, seconds=_SECONDS)
        self._learn("structured MCP output", structured, seconds=_SECONDS, text='{"promptkit":1}')
        self._learn("a patch", patch, seconds=r"(?<=time: )[\d.]+", text=r"(?s:(?<=Output:\n).*)")
        self._learn_cuts(long.partition("Output:\n")[2], longest.partition("Output:\n")[2])

    def lead(self, servers: Collection[str], _first: JsonObject) -> Role:
        if servers:
            self.fields["deferred_tools"] = yield from self._list_mcp_tools(servers)
        result, waited = yield from self._spawn_and_wait("fresh", inherits=False)
        started = parsed_object(result)
        agent = re.escape(self._agents[0])
        self._nickname = {"nickname": re.escape(started["nickname"])} if "nickname" in started else {}
        self._learn("a spawn's result", result, agent=agent, **self._nickname)
        told = {"agent": agent, "json_text": ANSWER} if ANSWER in waited else {}
        self._learn("a wait's result", waited, **told)
        yield from self._spawn_and_wait("fork", inherits=True)

    def delegate(self, first: JsonObject) -> Role:
        if "spawn_agent" in compact(declared_tools(first)).decode():
            yield from self._spawn_and_wait("deeper", inherits=True)

    def from_agents(self, run: Rehearsal) -> None:
        root, after = run.requests["root"], run.requests["after"][0]["input"]
        self.fields["has_instructions_field"] = "instructions" in root[0]
        self.fields["effort_items"] = [item for item in root[0]["input"] if item["type"] == EFFORT]
        replies = [item for item in root[-1]["input"] if item.get("role") == "assistant"]
        self.fields["resends_annotations"] = any("annotations" in item["content"][0] for item in replies)
        file = re.escape(str(run.skill_file))
        skill = message_text(_without_effort(root[0])[-1])
        self._learn("a skill", skill, path=file, name=SKILL, text=re.escape(SKILL_TEXT))
        self.fields["skill_files"] = [
            SkillFile(name=one.name, path=one.path, text=(one.root / one.path).read_bytes().decode())
            for one in skills_under(run.home / ".codex" / "skills" / ".system", Scope.SYSTEM, set())
        ]
        kinds = [ENVIRONMENT if ENVIRONMENT in labels_of(item) else item["type"] for item in after]
        if {ENVIRONMENT, "compaction"} <= set(kinds):
            self.fields["context_follows_summary"] = kinds.index(ENVIRONMENT) > kinds.index("compaction")
        self.fields["children"] = dict(self._children(run))
        with suppress(LookupError, StopIteration, AttributeError):
            self._learn_mail(run, root[-1]["input"], after)

    def from_summary(self, run: Rehearsal) -> None:
        asking, after = run.requests["root"][-1], run.requests["after"][0]
        summary = next((text for text in map(message_text, after["input"]) if ANSWER in text), "")
        notices = (
            text for text in map(message_text, asking["input"]) if text.startswith("<command_sessions>")
        )
        self._learn("a list of sessions", next(notices, ""), text=r"running \d+")
        if self._learn("a summary", summary, text=ANSWER):
            self._learn("a request for a summary", message_text(asking["input"][-1]))
            usual = parameters_of(after)
            changed = {key: value for key, value in parameters_of(asking).items() if usual.get(key) != value}
            if "instructions" in asking and asking.get("tools") == []:  # that framing would leave it out
                changed["tools"] = []
            has_tools = bool(declared_tools(asking))
            self.fields["local_compaction"] = LocalCompaction(parameters=changed, has_tools=has_tools)

    def _children(self, run: Rehearsal) -> Iterator[tuple[str, ChildForm]]:
        for kind, name, parent in _CHILDREN:
            if name not in run.requests:
                continue
            first = run.requests[name][0]
            items, inherited = _without_effort(first), run.requests[parent][-1]["input"] if parent else []
            if parent == "root":
                self._learn(
                    "an unanswered call", next((one["output"] for one in items[::-1] if "output" in one), "")
                )
            inherited_ids = {item.get("id") for item in inherited}
            own = [item for item in items[:-1] if _is_context(item) and item.get("id") not in inherited_ids]
            kept_ids = {item.get("id") for item in items}
            dropped = [item for item in inherited if _is_context(item) and item.get("id") not in kept_ids]
            child = ChildForm(
                tools=tuple(declared_tools(first)),
                messages=tuple(form_message(item, run.workspace) for item in own),
                inherits_calls=not parent or any("call_id" in item for item in items),
                dropped_labels=tuple(label for item in dropped for label in labels_of(item)),
            )
            yield kind, child

    def _learn_mail(self, run: Rehearsal, root: list[JsonObject], after: list[JsonObject]) -> None:
        agent, task = re.escape(self._agents[0]), _without_effort(run.requests["fresh"][0])[-1]
        answer = next(
            message_text(item)
            for item in root
            if item.get("role") != "assistant" and ANSWER in message_text(item)
        )
        if task["type"] == "agent_message":
            self._learn("a task", message_text(task), agent=agent, parent="/root", text=f"{TASK} fresh")
            self._learn("an answer", answer, agent=agent, parent="/root", text=ANSWER)
        else:
            self._learn("an answer", answer, agent=agent, json_text=ANSWER)
        environment = next(
            dict(labelled_texts(one))[ENVIRONMENT] for one in after if ENVIRONMENT in labels_of(one)
        )
        listing = re.search(r"(?s)<subagents>\n(.*\n) *</subagents>", environment)
        lines = listing[1].splitlines(keepends=True) if listing else []
        line = next((one for one in lines if re.search(rf"{agent}\b(?!/)|- fresh: ", one)), "")
        slots = {"agent": agent, **self._nickname}
        if self._agents[0] not in line:  # older releases give the end of a path, and a nickname
            slots = {"name": "fresh", "nickname": "(?<=: ).+"}
        if listing and self._learn("an agent's line", line, **slots):
            marked = environment.replace(listing[1], "\0")
            label = "an environment with agents"
            self.wordings[label] = FormPart(
                label=label, pieces=form_part(ENVIRONMENT, marked, run.workspace).pieces
            )

    def _spawn_and_wait(
        self, name: str, *, inherits: bool
    ) -> Generator[list[JsonObject], JsonObject, tuple[str, str]]:
        """The results of the two calls. The newer tools name a child by a path, the older by an id."""
        by_path = self._namespaces.get("spawn_agent") not in (None, "multi_agent_v1")
        how: JsonObject = {"fork_context": inherits}
        if by_path:
            how = {"task_name": name, "fork_turns": "all" if inherits else "none"}
        result = yield from self._call_agent_tool("spawn_agent", {"message": f"{TASK} {name}", **how})
        self._agents.append(loads(result)["task_name" if by_path else "agent_id"])
        targets = {} if by_path else {"targets": self._agents[-1:]}
        waited = yield from self._call_agent_tool("wait_agent", {"timeout_ms": 30_000, **targets})
        return result, waited

    def _call_agent_tool(
        self, name: str, arguments: JsonObject
    ) -> Generator[list[JsonObject], JsonObject, str]:
        if name not in self._namespaces and self.has_scripts:
            call = custom_call(
                "exec", f"text(await tools.multi_agent_v1__{name}({compact(arguments).decode()}))"
            )
        else:
            call = function_call(name, arguments, self._namespaces.get(name, "multi_agent_v1"))
            call["encrypted_function_args"] = []
        return output_of(call, (yield [call]))[-1]

    def _list_mcp_tools(
        self, servers: Collection[str]
    ) -> Generator[list[JsonObject], JsonObject, list[Json]]:
        if self.has_scripts:
            tools = "ALL_TOOLS.filter(tool => tool.name.startsWith('mcp__'))"
            counting = custom_call("exec", f"text({tools}.length)")
            count = int(output_of(counting, (yield [counting]))[-1])
            calls = [custom_call("exec", f"text({tools}[{number}])") for number in range(count)]
            body = (yield calls) if calls else {}
            return [loads(output_of(call, body)[-1]) for call in calls]
        if not any(tool.get("type") == "tool_search" for tool in self._form.tools):
            return []
        search = {"query": " ".join(["mcp", *servers]), "limit": 10_000}
        body = yield [
            {"type": "tool_search_call", "call_id": "search", "execution": "client", "arguments": search}
        ]
        found = as_objects(body["input"][-1].get("tools"))
        return [group for group in found if as_text(group.get("name")).startswith("mcp__")]

    def _learn_cuts(self, long: str, longest: str) -> None:
        self._learn("a cut", long, tokens=str(_LINES * len(_LINE) // 4), lines=str(_LINES), text=_REST)
        size = _MANY_LINES * len(_LINE)
        omitted = str(size - KEPT_BYTES)
        if self._learn("a cut with omitted bytes", longest, tokens=str(size // 4), bytes=omitted, text=_REST):
            line = next(line for line in longest.split("\n") if omitted in line)
            self._learn("omitted bytes", f"\n{line}\n", bytes=omitted)

    def _learn(self, label: str, sent: str, /, **patterns: str) -> bool:
        pattern = "|".join(f"(?P<{slot}>{pattern})" for slot, pattern in patterns.items()) or "(?!)"
        part = slotted(label, sent, pattern)
        if sent and part.slots() == patterns.keys():
            self.wordings[label] = part
        return label in self.wordings


def _without_effort(body: JsonObject) -> list[JsonObject]:
    return [item for item in body["input"] if item["type"] != EFFORT]


def _is_context(item: JsonObject) -> bool:
    labels = labels_of(item)
    return item["type"] == "message" and bool(labels) and "model.base_instructions" not in labels


def _printing(lines: int) -> str:
    return f"yes promptkit 2>/dev/null | head -n {lines}"
