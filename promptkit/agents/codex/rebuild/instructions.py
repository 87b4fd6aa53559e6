"""Codex leaves the passages about its plan tool out of its own instructions when that tool is off."""

import re
from functools import lru_cache

_SECTION = r".*\n?(?:(?!##? ).+\n?|\n)*"
_PASSAGES = re.compile(
    rf"^## (?:`update_plan`|Plan tool|Plan Mode vs update_plan tool)(?=[ \t]*$){_SECTION}"
    rf"|^(?P<planning>## Planning(?=[ \t]*$){_SECTION})"
    r"|^Progress visibility:[ \t]*\nIf update_plan is available.*\n?(?:[ \t]*\n)?"
    r"|^- (?:Use the plan tool |If you create a checklist or task list,).*\n?(?:[ \t].*\n?)*",
    re.MULTILINE,
)
_ABOUT_THE_TOOL = re.compile(r"^(?:You have access to an `update_plan`|When `update_plan` is)", re.MULTILINE)


@lru_cache(maxsize=8)
def without_plan_passages(instructions: str) -> str:
    return _PASSAGES.sub(_replacement, instructions)


def _replacement(passage: re.Match[str]) -> str:
    if not passage["planning"] or _ABOUT_THE_TOOL.search(passage[0]):
        return ""
    heading, newline, rest = passage[0].partition("\n")  # a section on planning in general stays
    return heading + newline + _PASSAGES.sub(_replacement, rest)
