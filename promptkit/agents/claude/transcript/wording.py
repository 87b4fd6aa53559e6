"""Turn saved content into text for people, and recognise the lines that no person wrote."""

import re

from promptkit.apis.content import blocks_of, text_of
from promptkit.records.values import JsonObject, as_object, as_objects, as_text, pretty

INTERRUPTED = "[Request interrupted by user"
REMINDER = "<system-reminder>"
_SKILL = "Base directory for this skill: "
_COMMAND_NAME = re.compile(r"<command-name>/?([^<]+)</command-name>")
_SUMMARY_START = re.compile(r"\n(?:Analysis|Summary):\n")
_SUMMARY_END = re.compile(r"\n+(?:If you need specific details|(?:Please c|C)ontinue the conversation from)")

# Claude Code saves these as user lines. Each is known by how it opens.
_INJECTED = {
    INTERRUPTED: "interruption",
    "<local-command-stdout>": "command output",
    "<local-command-stderr>": "command output",
    "<bash-stdout>": "shell output",
    "<local-command-caveat>": "command caveat",
    "<task-notification>": "task notification",
    "<teammate-message": "teammate message",
    REMINDER: "reminder",
    "<ide_": "editor context",
    "<session-start-hook>": "hook",
    "<user-prompt-submit-hook>": "hook",
    "<post-tool-use-hook>": "hook",
    _SKILL: "skill",
}
_OPENINGS = tuple(_INJECTED)


def message_blocks(record: JsonObject) -> list[JsonObject]:
    """The content of a line. A slash command may be a system line, which has no message."""
    holder = record if record.get("subtype") == "local_command" else as_object(record.get("message"))
    return blocks_of(holder.get("content"))


def attachment_of(record: JsonObject) -> JsonObject:
    return as_object(record.get("attachment"))


def slash_command(text: str) -> tuple[str, str] | None:
    """The name and the arguments of the command that a text records, as the user typed them."""
    if not text.startswith("<command-") or not (name := _COMMAND_NAME.search(text)):
        return None
    arguments = text.partition("<command-args>")[2].rpartition("</command-args>")[0]
    return name[1], arguments.strip()


def injected_as(record: JsonObject, text: str) -> str | None:
    """What kind of injected text this part of a user line is; None if a person wrote it."""
    if text.startswith(_OPENINGS):
        return next(label for opening, label in _INJECTED.items() if text.startswith(opening))
    sender = as_text(as_object(record.get("origin")).get("kind"))
    if sender not in ("", "human"):
        return sender.replace("-", " ")
    return "injected" if record.get("isMeta") else None


def is_steer(attachment: JsonObject) -> bool:
    """Whether an attachment is a message that the user sent while a turn was running."""
    if attachment.get("type") != "queued_command" or attachment.get("commandMode", "prompt") != "prompt":
        return False
    return injected_as(attachment, text_of(attachment.get("prompt"))) is None


def summary_in(text: str) -> str:
    """What the model wrote, without the sentences that Claude Code puts around it."""
    if start := _SUMMARY_START.search(text):
        text = text[start.end() :]
    return _SUMMARY_END.split(text, maxsplit=1)[0]


def skill_file(text: str) -> tuple[str, str] | None:
    """The path and body of the skill that a text loads."""
    if not text.startswith(_SKILL):
        return None
    folder, _, body = text.removeprefix(_SKILL).partition("\n\n")
    separator = "\\" if "\\" in folder else "/"
    return f"{folder}{separator}SKILL.md", body


def tagged(text: str) -> str:
    return f"{REMINDER}\n{text}\n</system-reminder>"


def untagged(text: str) -> str:
    """A reminder without the tags around it."""
    if text.startswith(REMINDER):
        return text.removeprefix(f"{REMINDER}\n").removesuffix("\n</system-reminder>")
    return text


def rendered_blocks(record: JsonObject) -> list[JsonObject]:
    """What the model read of an attachment, in versions that save it."""
    return [block for part in as_objects(record.get("rendered")) for block in blocks_of(part.get("content"))]


def attachment_text(record: JsonObject) -> str:
    """What the model read, or where the transcript lacks that, the data it was made from."""
    if rendered := rendered_blocks(record):
        return text_of(rendered)
    data = {key: value for key, value in as_object(record.get("attachment")).items() if key != "type"}
    if isinstance(parts := data.get("systemPrompt"), list):
        return "\n\n".join(map(as_text, parts))
    if (media := as_object(data.get("content")).get("type")) in ("image", "pdf"):
        return f"[{media} {as_text(data.get('filename'))}]"
    content = data.get("content") or data.get("text") or data.get("prompt")
    while isinstance(content, dict):
        content = content.get("content") or content.get("file")
    if isinstance(content, list) and all(isinstance(part, str) for part in content):
        content = "\n".join(content)
    return as_text(content) or (pretty(data) if data else "")


def attached_files(attachment: JsonObject) -> tuple[str, ...]:
    named = [attachment, *as_objects(attachment.get("files"))]
    return tuple(filter(None, (as_text(file.get("path") or file.get("filename")) for file in named)))
