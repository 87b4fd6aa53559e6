"""The base instructions of a thread that does not hold them as an item."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

from promptkit.agents.codex.home import text_as_codex_reads
from promptkit.agents.codex.rebuild.draft import RequestFacts
from promptkit.agents.codex.rebuild.hypotheses import Hypothesis
from promptkit.agents.codex.rebuild.setup import ThreadSetup
from promptkit.agents.codex.rollout.steps import RequestPoint
from promptkit.records.usage import Usage, usage_of
from promptkit.records.values import as_object

_SECTION = r".*\n?(?:(?!##? ).+\n?|\n)*"
_PASSAGES = re.compile(
    rf"^## (?:`update_plan`|Plan tool|Plan Mode vs update_plan tool)(?=[ \t]*$){_SECTION}"
    rf"|^(?P<planning>## Planning(?=[ \t]*$){_SECTION})"
    r"|^Progress visibility:[ \t]*\nIf update_plan is available.*\n?(?:[ \t]*\n)?"
    r"|^- (?:Use the plan tool |If you create a checklist or task list,).*\n?(?:[ \t].*\n?)*",
    re.MULTILINE,
)
_ABOUT_THE_TOOL = re.compile(r"^(?:You have access to an `update_plan`|When `update_plan` is)", re.MULTILINE)
_UNCACHED_TAIL_TOKENS = 700
"""A cache is read in blocks, so even a full hit stops a little short of the earlier request's end."""


def base_instructions(facts: RequestFacts, hypothesis: Hypothesis) -> str | None:
    """Those the thread began with, even after a model switch. Old rollouts saved none."""
    saved = as_object(facts.setup.meta.get("base_instructions"))
    text = saved.get("text")
    if not isinstance(text, str):
        return facts.setup.release.text(f"instructions/{facts.slug}")
    is_codex_own = as_object(saved.get("provenance")).get("type") == "model"
    loses_passages = is_codex_own and hypothesis.rules.drops_plan_passages and not hypothesis.plan_tool
    return without_plan_passages(text) if loses_passages else text


def first_unproven_prefix(points: Sequence[RequestPoint], setup: ThreadSetup) -> int:
    """The number of the first request before which a resume may have changed the instructions or tools.

    History does not mark a resume. But a turn whose first request read from the cache as much as the thread's
    first request held began as that one did, unless the configuration says that it cannot have.
    """
    saved = as_object(setup.meta.get("base_instructions")).get("text")
    file = setup.configuration.file("model_instructions_file")
    is_replaced = bool(file) and text_as_codex_reads(file).strip() != saved
    usages = [usage_of(point.request.tokens) if point.request.tokens else Usage() for point in points]
    opening = next((usage.input for usage in usages if usage.input), 0)
    least_hit = max(opening - _UNCACHED_TAIL_TOKENS, 0)
    for number, (before, point) in enumerate(pairwise(points), 2):
        if point.turn is not before.turn and (is_replaced or usages[number - 1].cached_input <= least_hit):
            return number
    return len(points) + 1


@lru_cache(maxsize=8)
def without_plan_passages(instructions: str) -> str:
    """Codex leaves the passages about its plan tool out of its own instructions when that tool is off."""
    return _PASSAGES.sub(_replacement, instructions)


def _replacement(passage: re.Match[str]) -> str:
    if not passage["planning"] or _ABOUT_THE_TOOL.search(passage[0]):
        return ""
    heading, newline, rest = passage[0].partition("\n")  # a section on planning in general stays
    return heading + newline + _PASSAGES.sub(_replacement, rest)
