"""How Claude Code's versions and models differ, where a transcript does not show it.

Each change is listed under the oldest version that was seen to behave so. A version between two rows is
read as the older one.
"""

import re
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal


@dataclass(frozen=True, slots=True, kw_only=True)
class Version:
    saves_reminders: bool = False
    """Whether a reminder leaves an attachment line, with its data if not its wording."""
    ends_joined_text: bool = False
    """Whether text gains a line feed when the text of another user line follows it."""
    unsaved_in_agents: Literal["never", "once", "once if it can delegate", "always"] = "never"
    """How often a sub-agent's tool results are followed by a reminder that leaves no line."""
    tool_hooks_apart: bool = False
    """Whether what a hook adds around a tool call is sent as user text until the next prompt."""
    later_settings: tuple[str, ...] = ()
    """The settings that a request can have beyond those of every version."""
    calls_last: bool = False
    """Whether a reply's tool calls are moved behind its texts."""
    wraps_notices: bool | None = False
    """Whether a warning is put before the notice of a finished task; None if that is not known."""
    tidies_replies: bool = False
    """Whether blank texts and another model's thinking are left out."""
    reminders_beside_results: bool = False
    """Whether a model that takes system turns gets its other reminders beside a tool result, not in it."""
    strips_plan: bool = True
    """Whether the call that presents a plan is sent without it. Where there is a request log, that tells."""
    summarises_kept_lines: bool = False
    """Whether a request for a summary also carries the lines that the compaction will keep."""
    steers_as_user: bool = False
    """Whether every mid-turn message stays in the user's turn, and not only one that is marked so."""


CHANGES: dict[tuple[int, ...], dict[str, Any]] = {
    (2, 1, 80): {"ends_joined_text": True},
    (2, 1, 100): {"tool_hooks_apart": True, "unsaved_in_agents": "once"},
    (2, 1, 101): {"saves_reminders": True},
    (2, 1, 119): {"later_settings": ("diagnostics", "fallbacks")},
    (2, 1, 150): {"unsaved_in_agents": "never"},
    (2, 1, 178): {"unsaved_in_agents": "once if it can delegate", "calls_last": True},
    (2, 1, 179): {"wraps_notices": None},
    (2, 1, 185): {"tidies_replies": True},
    (2, 1, 217): {"wraps_notices": True},
    (2, 1, 250): {"unsaved_in_agents": "always", "tool_hooks_apart": False},
    (2, 1, 292): {"reminders_beside_results": True},
    (2, 1, 300): {"strips_plan": False},
    (2, 1, 330): {"summarises_kept_lines": True},
    (2, 1, 358): {"steers_as_user": True},
}

AGENTS_THAT_CANNOT_DELEGATE = ("Explore", "Plan")

_WITH_SYSTEM_TURNS = re.compile(r"claude-(opus-4-8|(opus|sonnet|fable|mythos)-5)")
_WITHOUT_SYSTEM_TURNS = re.compile(r"claude-(3|\w+-4-([0-7](?!\d)|2025))")
_WITH_TAGGED_SYSTEM_TURNS = re.compile(r"claude-sonnet-5(?!-\d\b)")


@cache
def numbers_of(version: str | None) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d{1,9}", version or "")[:3]))


@cache
def version_of(version: str | None) -> Version:
    found = Version()
    for since, change in CHANGES.items():
        if since <= numbers_of(version):
            found = replace(found, **change)
    return found


def takes_system_turns(model: str | None) -> bool | None:
    """Whether a model gets reminders as messages with the role `system`; None if that is not known."""
    if _WITH_SYSTEM_TURNS.search(model or ""):
        return True
    return False if _WITHOUT_SYSTEM_TURNS.search(model or "") else None


def keeps_reminder_tags(model: str | None) -> bool:
    """Whether a reminder has its tags in a system turn too."""
    return bool(_WITH_TAGGED_SYSTEM_TURNS.search(model or ""))
