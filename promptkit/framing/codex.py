"""The bodies that Codex itself sends."""

import uuid
from collections.abc import Sequence
from typing import Literal

from promptkit.apis.content import LABELS
from promptkit.records.values import Json, JsonObject, compact

Layout = Literal["lite", "classic", "classic-instructions"]
"""`lite` sends instructions and tools as input items. `classic` sends tools at the top level, and
`classic-instructions`, its older form, sends the instructions there too."""


def native_body(
    *,
    model: str | None,
    instructions: str | None,
    tools: Sequence[Json] | None,
    items: Sequence[Json],
    parameters: JsonObject,
    thread: str | None,
    layout: Layout,
    labelled: bool = True,
) -> JsonObject:
    """Lay out a request. None stands for an unknown part, and makes the id derived from it None too.

    With no `thread` the added items get no ids. Only a provider named OpenAI gets `labelled` items.
    """
    body: JsonObject = {"model": model}
    prefix: list[JsonObject] = []
    if layout == "lite":
        declared = None if tools is None else list(tools)
        ids = _content_id("at", thread, None if declared is None else compact(declared).decode())
        prefix.append({"type": "additional_tools", **ids, "role": "developer", "tools": declared})
    if layout == "classic-instructions":
        body["instructions"] = instructions
    elif instructions != "":
        prefix.append(_instructions_message(instructions, thread, labelled))
    body["input"] = [*prefix, *items]
    if layout != "lite":
        body["tools"] = None if tools is None else list(tools)
    return body | parameters


def _instructions_message(text: str | None, thread: str | None, labelled: bool) -> JsonObject:
    return {
        "type": "message",
        **_content_id("msg", thread, text),
        "role": "developer",
        "content": [{"type": "input_text", "text": text}],
        **({LABELS: {"content_item_kinds": ["model.base_instructions"]}} if labelled and thread else {}),
    }


def _content_id(prefix: str, thread: str | None, content: str | None) -> JsonObject:
    if thread is None:
        return {}
    if content is None:
        return {"id": None}
    namespace = uuid.uuid5(uuid.NAMESPACE_OID, thread)
    return {"id": f"{prefix}_{uuid.uuid5(namespace, content.encode('utf-8', 'replace').decode())}"}
