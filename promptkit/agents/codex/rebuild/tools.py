"""Tool declarations for requests whose history does not hold them, and which of them are in doubt.

A probe shows the tools of a new thread with an API key. A login, the terminal and MCP servers add others, and
change the descriptions that list them. A flag can add, remove or reword almost any tool, but only with
wording that the binary holds.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from promptkit.agents.codex.config import TOOL_SETTINGS
from promptkit.agents.codex.rebuild.configuration import agent_layers
from promptkit.agents.codex.rebuild.draft import CodexDraft, RequestFacts
from promptkit.agents.codex.rebuild.hypotheses import Hypothesis
from promptkit.agents.codex.rebuild.setup import ThreadSetup
from promptkit.agents.codex.rollout.context import SavedItem
from promptkit.agents.codex.rollout.files import Rollouts
from promptkit.agents.codex.rollout.header import spawn_of
from promptkit.agents.codex.rollout.messages import labels_of, message_text
from promptkit.agents.codex.rollout.steps import RequestPoint
from promptkit.apis.readable import readable_texts
from promptkit.inventory.upstream import binary_strings
from promptkit.inventory.verbatim import is_mostly_in
from promptkit.records.errors import InputError
from promptkit.records.pointers import resolve
from promptkit.records.values import Json, JsonObject, as_object, as_objects, as_text, compact

if TYPE_CHECKING:
    from promptkit.inventory.probe import ToolSetting

_OPTIONAL = (
    *("mcp__*", "list_mcp_resource*", "read_mcp_resource", "tool_search", "tool_suggest", "*plugin*"),
    *("image_gen*", "web_search", "web", "web.*", "*_goal", "memories*"),
)
"""The tools that an account, a client or a flag adds or removes with no trace in history."""
_LISTING_OTHERS = ("exec", "tool_search", "spawn_agent")
"""The tools whose descriptions list other tools, custom agents or an account's models."""
_SEARCH_OPTIONS = ("external_web_access", "filters", "user_location", "search_context_size")
"""What flags and settings choose about the web search."""

_LISTED_NAME = re.compile(r"^- [\w -]+(?:: |$)(?:Tools in the \w+ namespace\.)?")
_GENERATED = re.compile(r"```ts\n.*?```$|^### `.*?$|^## \S+$", re.DOTALL | re.MULTILINE)

_FLAGS_NOTE = "The tools are those of the settings at hand; a flag on the command line may have changed them."
_OPTIONAL_NOTE = (
    "The probe cannot see the tools that a login, the terminal, an MCP server or a flag adds or removes."
)


class ToolProbe:
    """Probes once for each distinct setting of one thread."""

    def __init__(self, setup: ThreadSetup, rollouts: Rollouts, called: Collection[str]) -> None:
        self._setup, self._rollouts = setup, rollouts
        self._shows_servers = any(name.startswith("mcp__") for name in called)
        self._answers: dict[str, list[JsonObject] | InputError] = {}

    def tools(
        self, draft: CodexDraft, facts: RequestFacts, hypothesis: Hypothesis
    ) -> list[JsonObject] | None:
        """The tools, or None with a note that says why not."""
        if obstacle := self._obstacle() if facts.slug else "History does not name the model to probe.":
            draft.notes.append(obstacle)
            return None
        self._shows_servers = self._shows_servers or any(map(_announces_mcp_tools, facts.context))
        setting = self._setting(facts, hypothesis)
        answer = self._probe(replace(setting, stand_in_tools=1) if self._lacks_servers() else setting)
        if not isinstance(answer, InputError) and _names_stand_in(answer):
            answer = self._probe(replace(setting, stand_in_tools=0))
        if isinstance(answer, InputError):
            draft.notes.append(f"The probe for tools failed: {answer}")
            return None
        return answer

    def assume(
        self,
        draft: CodexDraft,
        facts: RequestFacts,
        hypothesis: Hypothesis,
        *,
        may_be_resumed: bool,
    ) -> None:
        """Mark what is in doubt of the probed list, and any id that derives from it."""
        setup, (pointer, *ids) = self._setup, draft.probed
        draft.assume(ids)
        if setup.release.version != setup.version:
            draft.assume(
                [pointer], f"The tools are those of Codex {setup.release.version}, not {setup.version}."
            )
            return
        if may_be_resumed:
            draft.assume([pointer], "A resume may have changed the tools, which history would not show.")
            return
        tools, listing = resolve(draft.body, pointer), self._listing_unseen(facts, hypothesis)
        draft.assume([pointer], _FLAGS_NOTE, otherwise=tools)
        draft.could_hold[pointer] = partial(_could_be_declared, self._binary, tools, listing)
        draft.unseen_tools += _OPTIONAL
        for name, place, _ in _flattened(tools, pointer):
            if _is_optional(name):
                draft.assume([place], _OPTIONAL_NOTE, otherwise=None)
            if name == "web_search":
                draft.assume(f"{place}/{option}" for option in _SEARCH_OPTIONS)
            if name.rpartition(".")[2] in listing:
                draft.assume([f"{place}/description", f"{place}/parameters"], _OPTIONAL_NOTE)

    @property
    def _binary(self) -> Path:
        assert self._setup.release.binary
        return self._setup.release.binary

    def _listing_unseen(self, facts: RequestFacts, hypothesis: Hypothesis) -> Collection[str]:
        """The tools whose descriptions may list something that the probe did not have."""
        may_have_more = self._setup.may_be_signed_in or facts.entry.rival or self._has_custom_agents()
        if may_have_more or self._lacks_servers():
            return _LISTING_OTHERS
        # A flag may have named a server. Another probe shows where that would be listed.
        with_server = self._probe(replace(self._setting(facts, hypothesis), stand_in_tools=1))
        if isinstance(with_server, InputError):
            return _LISTING_OTHERS
        return {name.rpartition(".")[2] for name, _, tool in _flattened(with_server) if _names_stand_in(tool)}

    def _obstacle(self) -> str | None:
        setup = self._setup
        if not setup.sources.codex:
            return "History does not hold the tools; add --codex BINARY --probe to get them from Codex."
        if not setup.sources.probe:
            return "History does not hold the tools; add --probe to get them from Codex."
        if isinstance(setup.meta.get("source"), dict) and not spawn_of(setup.meta):
            return "This thread is one of Codex's own, such as a review, whose tools a probe cannot get."
        return None

    def _servers(self) -> JsonObject:
        servers = as_object(self._setup.configuration.get("mcp_servers"))
        return {name: as_object(one) for name, one in servers.items() if as_object(one).get("enabled", True)}

    def _servers_to_start(self) -> JsonObject:
        """A copy of a home keeps only the names of its servers."""
        servers = self._servers() if self._setup.sources.probe_mcp else {}
        return {name: server for name, server in servers.items() if {"command", "url"} & server.keys()}

    def _lacks_servers(self) -> bool:
        """Whether the thread had an MCP server that the probe does not start."""
        meta, servers = self._setup.meta, self._servers()
        if meta.get("originator") == "codex-tui" or meta.get("creator_account_id"):
            return True
        return servers != self._servers_to_start() if servers else self._shows_servers

    def _has_custom_agents(self) -> bool:
        configuration = self._setup.configuration
        return bool(agent_layers(configuration.layers, configuration.folders, self._setup.problems)) or any(
            isinstance(role, dict) for role in as_object(configuration.get("agents")).values()
        )

    def _probe(self, setting: "ToolSetting") -> list[JsonObject] | InputError:
        from promptkit.inventory.probe import probe_tools

        if (key := setting.key()) not in self._answers:
            try:
                self._answers[key] = probe_tools(self._binary, setting)
            except InputError as error:
                self._rollouts.problems.add(f"the probe failed: {error.cause}", error.path)
                self._answers[key] = error
        return self._answers[key]

    def _setting(self, facts: RequestFacts, hypothesis: Hypothesis) -> "ToolSetting":
        from promptkit.inventory.probe import ToolSetting

        setup, state = self._setup, facts.point.state
        config = {name: hypothesis.config[name] for name in TOOL_SETTINGS if name in hypothesis.config}
        # The files of custom agents are not in the probe's home.
        agents = as_object(config.get("agents")).items()
        config["agents"] = {name: value for name, value in agents if not isinstance(value, dict)}
        if hypothesis.rules.drops_plan_passages:  # from then on it is off unless configured
            plan = {"update_plan": {"enabled": hypothesis.plan_tool}}
            config = config | {"tools": as_object(config.get("tools")) | plan}
        depth = spawn_of(setup.meta).get("depth", 0)
        switched_on_v1 = state.multi_agent_version == "v1" and state.first_model != facts.slug
        return ToolSetting(
            model=facts.slug or "",
            provider_name=hypothesis.provider_name,
            sandbox=state.sandbox,
            approval_policy=state.approval_policy,
            multi_agent_version=state.multi_agent_version,
            first_model=state.first_model if switched_on_v1 else None,
            spawn_depth=depth if isinstance(depth, int) else 1,
            dynamic_tools=host_tools(facts.point, setup, self._rollouts),
            catalog=str(facts.entry.file) if facts.entry.file else None,
            config=config,
            mcp_servers=self._servers_to_start(),
        )


def host_tools(point: RequestPoint, setup: ThreadSetup, rollouts: Rollouts) -> list[JsonObject]:
    """The tools that Codex's host had registered by the time of a request."""
    update = point.state.dynamic_tools
    return as_objects(rollouts.payload(update).get("tools") if update else setup.meta.get("dynamic_tools"))


def _is_optional(name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in _OPTIONAL)


def _could_be_declared(binary: Path, probed: Json, listing: Collection[str], sent: Json) -> bool:
    """Whether other settings could make Codex send these tools, because all that is new is in its binary."""
    data = binary_strings(binary).data
    known = {name: _lines_of(tool) for name, _, tool in _flattened(probed)}
    for name, _, tool in _flattened(sent):
        bare = name.rpartition(".")[2]
        if name not in known:
            is_possible = _is_optional(name) or bare.encode("utf-8", "replace") in data
        else:
            novel = () if bare in listing else _lines_of(tool) - known[name]
            is_possible = all(_is_other_wording(line, known[name], data) for line in novel)
        if not is_possible:
            return False
    return True


def _is_other_wording(line: str, probed: set[str], data: bytes) -> bool:
    """Whether a line is another of Codex's own. It may fill values in, but never changes only the spacing."""
    if line.split() in (other.split() for other in probed):
        return not line
    line = _LISTED_NAME.sub("", line)
    return line.encode("utf-8", "replace") in data or is_mostly_in(line, data)


def _lines_of(tool: JsonObject) -> set[str]:
    """Those of its descriptions, without what Codex generates from a schema."""
    texts = (_GENERATED.sub("", text) for _, text in readable_texts(tool))
    return {line for text in texts for line in text.split("\n")}


def _names_stand_in(value: Json) -> bool:
    from promptkit.inventory.probe import STAND_IN

    return STAND_IN.encode() in compact(value)


def _flattened(tools: Json, pointer: str = "", namespace: str = "") -> Iterator[tuple[str, str, JsonObject]]:
    """The name, the pointer and the own fields of each tool and namespace."""
    for number, tool in enumerate(as_objects(tools)):
        name, place = namespace + as_text(tool.get("name") or tool.get("type")), f"{pointer}/{number}"
        yield name, place, {key: value for key, value in tool.items() if key != "tools"}
        yield from _flattened(tool.get("tools"), f"{place}/tools", f"{name}.")


def _announces_mcp_tools(saved: SavedItem) -> bool:
    return "tools.deferred_namespaces" in labels_of(saved.item) and "mcp__" in message_text(saved.item)
