"""Join streamed deltas, for the two APIs that never send a finished item."""

from promptkit.apis.content import parsed_object
from promptkit.records.values import Json, JsonObject, as_object, as_objects, as_text


def finished_block(start: JsonObject, deltas: list[JsonObject]) -> JsonObject:
    """A Messages content block."""
    block = dict(start)
    pieces: dict[str, list[str]] = {}
    for delta in deltas:
        for name, value in delta.items():
            if name == "citation":
                block["citations"] = [*as_objects(block.get("citations")), value]
            elif name != "type" and isinstance(value, str):
                pieces.setdefault(name, []).append(value)
    if arguments := "".join(pieces.pop("partial_json", ())):
        block["input"] = parsed_object(arguments)
    return block | {name: as_text(block.get(name)) + "".join(texts) for name, texts in pieces.items()}


def merge_delta(whole: JsonObject, delta: JsonObject) -> None:
    """Add a Chat Completions delta to the message so far."""
    for name, value in delta.items():
        if isinstance(value, dict):
            whole[name] = as_object(whole.get(name))
            merge_delta(whole[name], value)
        elif isinstance(value, list):
            whole[name] = as_objects(whole.get(name))
            for part in as_objects(value):
                merge_delta(_slot(whole[name], part.get("index")), part)
        elif isinstance(value, str) and name not in ("role", "id", "type"):
            whole[name] = as_text(whole.get(name)) + value
        elif value not in (None, ""):
            whole[name] = value


def _slot(parts: list[JsonObject], index: Json) -> JsonObject:
    """The part that a delta with this index continues, or a new one."""
    for part in parts:
        if index is not None and part.get("index") == index:
            return part
    parts.append({})
    return parts[-1]


def without_indexes(message: JsonObject) -> JsonObject:
    calls = [
        {name: value for name, value in call.items() if name != "index"}
        for call in as_objects(message.get("tool_calls"))
    ]
    return {**message, "tool_calls": calls} if calls else message
