"""Check messages made from the lines against the request log, and fill in what only the log holds.

A logged message replaces ours only if it holds everything that our lines say. So the log can add
a wrapper or settle a layout, but it cannot hide that a line was changed after it was sent.
"""

from collections.abc import Sequence
from difflib import SequenceMatcher

from promptkit.agents.claude.rebuild.drafts import MessageDraft
from promptkit.agents.claude.rebuild.request_log import RequestLog
from promptkit.agents.claude.rebuild.turns import is_blank, is_thinking
from promptkit.agents.claude.transcript.nodes import Kind, Node
from promptkit.agents.claude.transcript.wording import (
    REMINDER,
    injected_as,
    message_blocks,
    rendered_blocks,
    untagged,
)
from promptkit.apis.content import blocks_of, text_of
from promptkit.files.places import RecordReader
from promptkit.records.errors import location
from promptkit.records.values import JsonObject, as_object, as_text


def reconcile(
    drafts: list[MessageDraft], hashes: list[str], log: RequestLog, records: RecordReader
) -> list[MessageDraft]:
    ours = [draft.hash for draft in drafts]
    if ours == hashes:
        return drafts
    by_hash = {draft.hash: draft for draft in drafts}
    settled: list[MessageDraft] = []
    for change, start, end, left, right in SequenceMatcher(None, ours, hashes, autojunk=False).get_opcodes():
        stretch = drafts[start:end]
        if change != "equal":
            lines = list(dict.fromkeys(line for draft in stretch for line in draft.lines))
            found = [by_hash.get(hash) or _from_log(hash, lines, log) for hash in hashes[left:right]]
            logged = list(filter(None, found))
            if len(logged) == len(found) and _accounts_for(logged, stretch, log, records):
                stretch = logged
        settled += stretch
    return settled


def _from_log(hash: str, lines: list[Node], log: RequestLog) -> MessageDraft | None:
    if not (found := log.message(hash)):
        return None
    place, message = found
    is_reply = message.get("role") == "assistant"
    own = [line for line in lines if (line.kind is Kind.REPLY) == is_reply]
    return MessageDraft(message, own, logged_at=location(place.path, place.line))


def _accounts_for(
    logged: Sequence[MessageDraft], ours: Sequence[MessageDraft], log: RequestLog, records: RecordReader
) -> bool:
    """A message that was once sent as we made it is intact, whatever Claude Code did to it later."""
    sent = [block for draft in logged for block in blocks_of(draft.message.get("content"))]
    return all(_holds(sent, draft, records) or draft.hash in log.ever_sent for draft in ours)


def _holds(sent: list[JsonObject], draft: MessageDraft, records: RecordReader) -> bool:
    """Injected text may have been wrapped or moved. What anyone said must be there as it is."""
    sent_text, our_text = _all_text(sent), _all_text(blocks_of(draft.message["content"]))
    thinks = any(map(is_thinking, sent))
    for line in draft.lines:
        record = records.at(line)
        for block in rendered_blocks(record) if line.kind is Kind.ATTACHMENT else message_blocks(record):
            text = as_text(block.get("text"))
            if text and (line.kind is Kind.ATTACHMENT or injected_as(record, text)):
                whole_lines = f"\n{untagged(text)}\n"
                is_held = whole_lines in sent_text or whole_lines not in our_text  # else in a neighbour
            elif line.kind is Kind.REPLY and (is_blank(block) or (is_thinking(block) and not thinks)):
                is_held = True
            else:
                is_held = any(_is_sent_form(other, block) for other in sent)
            if not is_held:
                return False
    return True


def _all_text(blocks: list[JsonObject]) -> str:
    texts = (
        text_of(block["content"]) if "content" in block else as_text(block.get("text")) for block in blocks
    )
    return "\n".join(["", *texts, ""])


def _is_sent_form(sent: JsonObject, saved: JsonObject) -> bool:
    kind = saved.get("type")
    if sent.get("type") != kind:
        return False
    if kind == "text":
        return as_text(sent.get("text")).rstrip("\n") == as_text(saved.get("text")).rstrip("\n")
    if kind == "tool_use":
        given = as_object(saved.get("input"))
        is_same_call = all(sent.get(key) == saved.get(key) for key in ("id", "name"))
        sent_input = as_object(sent.get("input"))
        return is_same_call and all(given.get(key) == value for key, value in sent_input.items())
    if kind == "tool_result":
        output, whole = (text_of(block.get("content")).strip() for block in (saved, sent))
        added = whole.removeprefix(output).lstrip() if whole.startswith(output) else None
        is_same_call = all(sent.get(key) == saved.get(key) for key in ("tool_use_id", "is_error"))
        return is_same_call and added is not None and (not added or added.startswith(REMINDER))
    return sent == saved
