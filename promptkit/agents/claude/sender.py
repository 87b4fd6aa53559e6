"""Whether Claude Code sent a request, and why, judged from the request's own headers and body.

Recent versions name the purpose, though not to a proxy. Otherwise it is told from the shape of the request,
and from wording at the start of a block of the last user message.
"""

import re
from collections.abc import Mapping

from promptkit.agents.agent import Sender
from promptkit.agents.claude.home import NAME
from promptkit.apis.content import parsed_object
from promptkit.apis.parts import items_of, user_texts
from promptkit.records.thread import Purpose
from promptkit.records.values import JsonObject, as_object, as_objects, as_text

_COMPACTION = re.compile(
    r"(CRITICAL: Respond with TEXT ONLY.{0,1000})?Your task is to create a detailed summary", re.DOTALL
)
_SIDE_OPENINGS = (
    "[SUGGESTION MODE",
    "<system-reminder>This is a side question from the user.",  # /btw
    "The user stepped away and is coming back. Recap in under",  # /recap
)
_CLASSES: dict[str, Purpose] = {
    "main": "turn",
    "subagent": "turn",
    "compaction": "compaction",
    "auxiliary": "side",
}
_OLD_SESSION = re.compile(r"_account_.*_session_([0-9a-f-]{36})$")


def sender_of(headers: Mapping[str, str], body: JsonObject) -> Sender | None:
    user = as_text(as_object(body.get("metadata")).get("user_id"))
    old = _OLD_SESSION.search(user)
    session = (
        headers.get("x-claude-code-session-id")
        or as_text(parsed_object(user).get("session_id"))
        or (old[1] if old else None)
    )
    kind = headers.get("x-claude-code-request-class", "")
    purpose = _CLASSES.get(kind) or _purpose(body)
    if not session:
        is_claude_code = headers.get("user-agent", "").startswith("claude-cli/")
        return Sender(NAME, purpose=purpose) if is_claude_code else None
    child = headers.get("x-claude-code-agent-id")
    if child or kind == "subagent":
        return Sender(NAME, child, session, purpose)
    return Sender(NAME, session, None, purpose)


def _purpose(body: JsonObject) -> Purpose:
    last = as_objects(items_of(body)[-2:])
    texts = user_texts(last)
    if any(_COMPACTION.match(text) for text in texts[-1:]):
        return "compaction"
    if body.get("max_tokens") == 1 or any(text.startswith(_SIDE_OPENINGS) for text in texts):
        return "side"
    # A conversation offers tools of its own or marks its end for caching; a one-off question does neither.
    has_tools = any("input_schema" in tool for tool in as_objects(body.get("tools")))
    cached = any("cache_control" in block for item in last for block in as_objects(item.get("content")))
    return "turn" if has_tools or cached else "side"
