"""The agents that promptkit reads."""

from collections.abc import Mapping
from functools import cache
from importlib import import_module

from promptkit.agents.agent import Agent

# Each module has an `AGENT`. A file is offered to them in this order.
MODULES = (
    "promptkit.agents.codex.agent",
    "promptkit.agents.claude.agent",
    "promptkit.agents.pi.agent",
    "promptkit.agents.opencode.agent",
)


@cache
def agents() -> Mapping[str, Agent]:
    """By name, which is also the format of their history files."""
    found: list[Agent] = [import_module(module).AGENT for module in MODULES]
    return {agent.name: agent for agent in found}
