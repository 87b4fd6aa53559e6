"""The text and the files in content blocks, which the protocols shape much alike."""

from promptkit.records.values import Json, as_object, as_objects, as_text, compact

_FILE_KEYS = ("path", "file_path", "notebook_path", "uri")


def text_of(content: Json) -> str:
    """A string, a block or a list of blocks as text; what is not text is named in brackets."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(text_of, content)))
    if not isinstance(content, dict):
        return as_text(content)
    if "text" in content:
        return as_text(content["text"])
    resource = as_object(content.get("resource"))
    kind = as_text(content.get("type")).removeprefix("local").lower()  # Codex echoes localImage as image
    name = as_text(content.get("name") or content.get("tool_name") or resource.get("uri"))
    heading = f"[{kind} {name}]" if name else f"[{kind}]" if kind else ""
    return "\n".join(filter(None, (heading, as_text(resource.get("text")))))


def files_of(content: Json) -> tuple[str, ...]:
    """The paths or URIs that an object, or a list of them, refers to."""
    blocks = as_objects(content if isinstance(content, list) else [content])
    holders = [as_object(block.get("resource")) or block for block in blocks]
    return tuple(filter(None, (as_text(holder.get(key)) for holder in holders for key in _FILE_KEYS)))


def as_shown(value: Json) -> str:
    """A tool's input or raw output: text as it is, anything else as JSON."""
    if value in (None, {}):
        return ""
    return value if isinstance(value, str) else compact(value).decode()
