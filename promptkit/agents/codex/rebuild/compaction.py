"""What Codex does to a compaction request and never saves."""

from promptkit.agents.codex.rebuild.draft import Draft
from promptkit.agents.codex.rebuild.items import TRUNCATED_OUTPUTS
from promptkit.agents.codex.rebuild.setup import Setup
from promptkit.agents.codex.rebuild.truncation import BYTES_PER_TOKEN
from promptkit.agents.codex.rollout.steps import RequestPoint
from promptkit.records.pointers import resolve
from promptkit.records.values import Json, JsonObject, as_text, compact

# Shares of the context window. They leave room for the error in an estimate from bytes.
_NEARLY_FULL = 0.8
_SURELY_FITS = 0.4
_OVERFLOW_OUTPUT = "compaction/overflow-output"
_OVERFLOW_NOTE = "Whether Codex shortened this compaction request turns on an estimate that it does not save."


def finish_compaction_request(draft: Draft, point: RequestPoint, setup: Setup) -> None:
    items, window = draft.body["input"], point.settings.context_window
    estimate = _tokens([draft.body.get("instructions"), items])
    if window and estimate > window * _NEARLY_FULL:
        if point.compaction == "remote":
            _replace_trailing_outputs(draft, estimate - window, setup)
        else:
            _assume_oldest_items(draft, estimate - window * _SURELY_FITS)
    pointer = f"/input/{len(items)}"
    if point.compaction == "local":
        items.append(_prompt(draft, pointer, setup))
    elif not setup.rules.compacts_by_endpoint:
        items.append({"type": "compaction_trigger"})
    else:
        return
    draft.added[pointer] = "compaction-request"


def _prompt(draft: Draft, pointer: str, setup: Setup) -> JsonObject:
    text = setup.config.get("compact_prompt") or setup.release.text("compaction/prompt")
    if text is None:
        pointer += "/content/0/text"
        draft.lack([pointer], "Codex does not save its compaction prompt; --codex BINARY supplies it.")
        if pinned := setup.release.sha256("compaction/prompt"):
            draft.hashes[pointer] = pinned
    return {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}


def _assume_oldest_items(draft: Draft, excess: float) -> None:
    """Each time that the server refuses the request, the oldest item goes, and a call takes its output."""
    oldest, calls = [], set[str]()
    for pointer, saved in draft.saved.items():
        call = as_text(saved.item.get("call_id"))
        if excess > 0 or (call and call in calls):
            oldest.append(pointer)
            calls.add(call)
            excess -= _tokens(resolve(draft.body, pointer))
    draft.assume_inside("input", oldest, _OVERFLOW_NOTE, otherwise=None)


def _replace_trailing_outputs(draft: Draft, excess: int, setup: Setup) -> None:
    """From the end, tool outputs give way to one sentence until the context fits."""
    items, sentence = draft.body["input"], setup.release.text(_OVERFLOW_OUTPUT)
    for number in reversed(range(len(items))):
        if items[number].get("type") not in TRUNCATED_OUTPUTS:
            break
        pointer, output = f"/input/{number}/output", items[number].get("output")
        draft.assume([pointer], _OVERFLOW_NOTE, otherwise=output if excess > 0 else sentence)
        if sentence is None and (pinned := setup.release.sha256(_OVERFLOW_OUTPUT)):
            draft.hashes[pointer] = pinned
        if excess > 0:
            excess -= _tokens(output)
            items[number] = items[number] | {"output": sentence}
            if sentence is None:
                draft.lack([pointer], "--codex BINARY supplies the sentence that replaces an output.")


def _tokens(value: Json) -> int:
    return len(compact(value)) // BYTES_PER_TOKEN
