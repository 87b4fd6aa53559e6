"""What Codex does to a compaction request and never saves."""

from promptkit.history.codex.draft import Draft
from promptkit.history.codex.items import TRUNCATED_OUTPUTS
from promptkit.history.codex.setup import Setup
from promptkit.history.codex.steps import Call
from promptkit.history.codex.truncation import BYTES_PER_TOKEN
from promptkit.records.values import Json, JsonObject, compact

_NEARLY_FULL = 0.8
_OVERFLOW_NOTE = "Whether Codex shortened this compaction request turns on an estimate that it does not save."


def finish_compaction_request(draft: Draft, call: Call, setup: Setup) -> None:
    items, window = draft.body["input"], call.settings.context_window
    estimate = _tokens([draft.body.get("instructions"), items])
    if window and estimate > window * _NEARLY_FULL:
        if call.compaction == "remote":
            _replace_trailing_outputs(draft, estimate - window, setup)
        else:  # the oldest items go, one each time that the server refuses the request
            draft.assume(["/input"], _OVERFLOW_NOTE)
    pointer = f"/input/{len(items)}"
    if call.compaction == "local":
        items.append(_prompt(draft, pointer, setup))
    elif not setup.era.compacts_by_endpoint:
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


def _replace_trailing_outputs(draft: Draft, excess: int, setup: Setup) -> None:
    """From the end, tool outputs give way to one sentence until the context fits."""
    items, sentence = draft.body["input"], setup.release.text("compaction/overflow-output")
    for number in reversed(range(len(items))):
        if items[number].get("type") not in TRUNCATED_OUTPUTS:
            break
        pointer = f"/input/{number}/output"
        draft.assume([pointer], _OVERFLOW_NOTE)
        if excess > 0:
            excess -= _tokens(items[number].get("output"))
            items[number] = items[number] | {"output": sentence}
            if sentence is None:
                draft.lack(
                    [pointer], "The sentence that replaces an overflowing output needs --codex BINARY."
                )


def _tokens(value: Json) -> int:
    return len(compact(value)) // BYTES_PER_TOKEN
