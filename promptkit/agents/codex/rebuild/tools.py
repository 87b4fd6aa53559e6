"""Tool declarations for requests whose history does not hold them."""

from typing import TYPE_CHECKING

from promptkit.agents.codex.header import spawn_of
from promptkit.agents.codex.rebuild.draft import Draft
from promptkit.agents.codex.rebuild.setup import Setup
from promptkit.agents.codex.rollout.context import SavedItem
from promptkit.agents.codex.rollout.lines import Rollouts
from promptkit.agents.codex.rollout.messages import labels_of, message_text
from promptkit.agents.codex.rollout.steps import RequestPoint
from promptkit.agents.codex.rollout.timeline import Timeline
from promptkit.records.errors import InputError
from promptkit.records.values import JsonObject, as_object

if TYPE_CHECKING:
    from promptkit.inventory.probe import ToolSetting


class ToolProbe:
    """Probes once for each distinct setting of one thread."""

    def __init__(self, setup: Setup, rollouts: Rollouts, timeline: Timeline) -> None:
        self._setup, self._rollouts, self._used_mcp = setup, rollouts, timeline.used_mcp
        self._answers: dict[str, list[JsonObject] | InputError] = {}

    def tools(
        self,
        point: RequestPoint,
        context: list[SavedItem],
        draft: Draft,
        *,
        provider_name: str,
        plan_tool: bool,
    ) -> list[JsonObject] | None:
        """The tools, or None with a note that says why not."""
        model = draft.body["model"]
        if obstacle := self._obstacle(context) if model else "History does not name the model to probe.":
            draft.notes.append(obstacle)
            return None
        from promptkit.inventory.binary import locate_binary
        from promptkit.inventory.probe import probe_tools

        assert model and self._setup.sources.codex
        setting = self._setting(point, model, provider_name, plan_tool)
        key = repr(setting)
        if key not in self._answers:
            try:
                self._answers[key] = probe_tools(locate_binary(self._setup.sources.codex), setting)
            except InputError as error:
                self._rollouts.problems.add(f"the probe failed: {error.cause}", error.path)
                self._answers[key] = error
        answer = self._answers[key]
        if isinstance(answer, InputError):
            draft.notes.append(f"The probe for tools failed: {answer}")
            return None
        return answer

    def _obstacle(self, context: list[SavedItem]) -> str | None:
        setup = self._setup
        if not (setup.sources.probe and setup.sources.codex):
            return "History does not hold the tools; add --codex BINARY --probe to get them from Codex."
        if isinstance(setup.meta.get("source"), dict) and not spawn_of(setup.meta):
            return "This thread is one of Codex's own, such as a review, whose tools a probe cannot get."
        configured = bool(setup.config.get("mcp_servers"))
        if configured and not setup.sources.probe_mcp:
            return (
                "The tools depend on the MCP servers in config.toml; --probe-mcp lets the probe start them."
            )
        if not configured and (self._used_mcp or any(map(_announces_mcp_tools, context))):
            return "The tools depend on MCP servers that the home's config.toml does not name."
        return None

    def _setting(self, point: RequestPoint, model: str, provider_name: str, plan_tool: bool) -> "ToolSetting":
        from promptkit.inventory.probe import ToolSetting

        setup, settings = self._setup, point.settings
        config = setup.config
        if plan_tool and setup.rules.drops_plan_passages:  # it is off unless configured
            config = config | {"tools": as_object(config.get("tools")) | {"update_plan": {"enabled": True}}}
        depth = spawn_of(setup.meta).get("depth", 0)
        switched_on_v1 = settings.multi_agent_version == "v1" and settings.first_model != model
        return ToolSetting(
            model=model,
            provider_name=provider_name,
            sandbox=settings.sandbox,
            approval_policy=settings.approval_policy,
            multi_agent_version=settings.multi_agent_version,
            first_model=settings.first_model if switched_on_v1 else None,
            spawn_depth=depth if isinstance(depth, int) else 1,
            dynamic_tools=setup.host_tools(point, self._rollouts),
            catalog=str(setup.sources.catalog) if setup.sources.catalog else None,
            config=config,
            start_mcp_servers=setup.sources.probe_mcp,
        )


def _announces_mcp_tools(saved: SavedItem) -> bool:
    return "tools.deferred_namespaces" in labels_of(saved.item) and "mcp__" in message_text(saved.item)
