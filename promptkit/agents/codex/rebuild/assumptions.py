"""Mark what a rebuilt request only assumes.

A replay excuses any change at an assumed place, so each doubt names as little as it can.
"""

from collections.abc import Iterator, Sequence

from promptkit.agents.codex.rebuild.draft import Draft
from promptkit.agents.codex.rebuild.items import TRUNCATED_OUTPUTS, is_image
from promptkit.agents.codex.rebuild.models import SMALLEST_BUDGET
from promptkit.agents.codex.rebuild.setup import Setup
from promptkit.agents.codex.rollout.context import SavedItem
from promptkit.agents.codex.rollout.messages import labels_of
from promptkit.agents.codex.rollout.steps import Step
from promptkit.apis.content import LABELS
from promptkit.records.pointers import resolve
from promptkit.records.values import JsonObject, compact
from promptkit.secrets.placeholders import holds_placeholder

_CATALOG_SETTINGS = ("/parallel_tool_calls", "/reasoning", "/include", "/stream_options", "/service_tier")


def provider_note(setup: Setup) -> str:
    return f"Provider {setup.provider_id!r} is assumed to be named OpenAI; see --provider-name."


def assume_provider(draft: Draft, setup: Setup) -> None:
    """Under any other name, a provider is not sent these."""
    first_party = [
        f"/input/{number}/{field}"
        for number, item in enumerate(draft.body["input"])
        for field in (LABELS, "encrypted_function_args")
        if field in item
    ]
    first_party += ["/stream_options"] if "stream_options" in draft.body else []
    draft.assume(first_party, provider_note(setup), otherwise=None)


def assume_model(draft: Draft, setup: Setup, *, layout_is_saved: bool) -> None:
    """For a model that no catalog at hand lists, doubt what an entry would have decided."""
    note = f"No catalog at hand describes model {draft.body['model']}; --catalog FILE or --codex BINARY may."
    draft.assume(_CATALOG_SETTINGS, note)
    if setup.provider_id != "openai" and setup.release.knows_every_model:
        return  # only OpenAI's service adds to the catalog that Codex was built with
    for pointer, saved in draft.saved.items():
        draft.assume(pointer + place for place in _shaped_by_model(saved, setup))
    if not layout_is_saved:  # Lite moves these two to the start of the input
        draft.assume(["/instructions", "/tools"], otherwise=None)
        draft.assume_inside("input", ["/input/0"])


def assume_redacted_cuts(draft: Draft) -> None:
    """Codex cut the original text, which a redacted copy no longer holds."""
    for pointer, saved in draft.saved.items():
        whole = saved.item.get("output")
        if (
            whole
            and resolve(draft.body, pointer)["output"] != whole
            and holds_placeholder(compact(whole).decode())
        ):
            draft.assume([f"{pointer}/output"], "A redacted tool output may have been cut at other places.")


def assume_items_before(draft: Draft, certain: Sequence[Step], why: str) -> None:
    """Doubt the saved items that the context holds besides those of its last, `certain` steps."""
    lines = {(step.place.path, step.place.line) for step in certain}
    earlier = [pointer for pointer, saved in draft.saved.items() if (saved.path, saved.line) not in lines]
    draft.assume_inside("input", earlier or ["/input/0"], why)


def assume_upgrade(draft: Draft, oldest: str) -> None:
    """A newer version labels the messages that an older one saved bare, and those that it adds."""
    relabelled = [
        f"/input/{number}/{LABELS}"
        for number, item in enumerate(draft.body["input"])
        if item.get("type") == "message" and (f"/input/{number}" in draft.added or not labels_of(item))
    ]
    why = f"Codex {oldest} or later resumed this thread; it is read as {oldest}."
    draft.assume(["/stream_options", *relabelled], why)


def assume_retry(draft: Draft, resent: Sequence[JsonObject]) -> None:
    """Items that were finished before a stream broke stay in history, and the retry carries them."""
    why = "The response may be two attempts, the second of which also carried the first one's output."
    for number, item in enumerate(resent, len(draft.body["input"])):
        draft.assume_inside("input", [f"/input/{number}"], why, otherwise=item)


def _shaped_by_model(saved: SavedItem, setup: Setup) -> Iterator[str]:
    item = saved.item
    if item.get("type") in TRUNCATED_OUTPUTS:
        has_budget = "fallback_token_limit_override" in saved.metadata
        may_be_cut = not has_budget and len(compact(item.get("output"))) > SMALLEST_BUDGET
        if may_be_cut or setup.rules.restates_shell_output:
            yield "/output"
    for field in ("content", "output"):
        if isinstance(item.get(field), list):
            yield from (f"/{field}/{number}" for number, part in enumerate(item[field]) if is_image(part))
