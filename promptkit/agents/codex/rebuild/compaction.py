"""What Codex does to a compaction request and never saves."""

from promptkit.agents.codex.rebuild.draft import CodexDraft, RequestFacts
from promptkit.agents.codex.rebuild.hypotheses import Hypothesis
from promptkit.agents.codex.rebuild.items import TRUNCATED_OUTPUTS
from promptkit.agents.codex.rebuild.setup import ThreadSetup
from promptkit.agents.codex.rebuild.truncation import BYTES_PER_TOKEN
from promptkit.records.values import Json, JsonObject, as_text, compact

# Shares of the context window. They leave room for the error in an estimate from bytes.
_NEARLY_FULL = 0.8
_SURELY_FITS = 0.4
_PROMPT = "compaction/prompt"
_OVERFLOW_OUTPUT = "compaction/overflow-output"
_OVERFLOW_NOTE = "Whether Codex shortened this compaction request turns on an estimate that it does not save."


def finish_compaction_request(draft: CodexDraft, facts: RequestFacts, hypothesis: Hypothesis) -> None:
    point, setup = facts.point, facts.setup
    items, window = draft.body["input"], point.state.context_window
    estimate = _tokens([draft.body.get("instructions"), items])
    if window and estimate > window * _NEARLY_FULL:
        if point.request.compaction == "remote":
            _replace_trailing_outputs(draft, estimate - window, setup)
        else:
            _assume_oldest_items(draft, estimate - window * _SURELY_FITS)
    pointer = f"/input/{len(items)}"
    if point.request.compaction == "local":
        items.append(_prompt(draft, pointer, setup))
    elif not hypothesis.rules.compacts_by_endpoint:
        items.append({"type": "compaction_trigger"})
    else:
        return
    draft.added[pointer] = "compaction-request"


def _prompt(draft: CodexDraft, pointer: str, setup: ThreadSetup) -> JsonObject:
    configuration, pointer = setup.configuration, f"{pointer}/content/0/text"
    text = configuration.text("compact_prompt", "experimental_compact_prompt_file")
    if text is None and (file := configuration.file("experimental_compact_prompt_file")):
        draft.lack([pointer], f"The compaction prompt came from {file}, which is not at hand.")
    elif text is None and (text := setup.release.text(_PROMPT)) is None:
        draft.lack_pinned(pointer, _PROMPT, setup.release)
    else:
        draft.assume([pointer], "The compaction prompt is not saved, and its setting may have been another.")
    return {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}


def _assume_oldest_items(draft: CodexDraft, excess: float) -> None:
    """Each time that the server refuses the request, the oldest item goes, and a call takes its output."""
    oldest, calls = [], set[str]()
    for number, item in enumerate(draft.body["input"][draft.first_item :], draft.first_item):
        call = as_text(item.get("call_id"))
        if excess > 0 or (call and call in calls):
            oldest.append(f"/input/{number}")
            calls.add(call)
            excess -= _tokens(item)
    draft.assume_inside("input", oldest, _OVERFLOW_NOTE, otherwise=None)


def _replace_trailing_outputs(draft: CodexDraft, excess: int, setup: ThreadSetup) -> None:
    """From the end, tool outputs give way to one sentence until the context fits."""
    items, sentence = draft.body["input"], setup.release.text(_OVERFLOW_OUTPUT)
    for number in reversed(range(draft.first_item, len(items))):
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
