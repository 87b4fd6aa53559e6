"""ACP's updates about tools, terminals, plans, compactions and settings, in versions 1 and 2."""

import base64
import binascii
import difflib
from collections import defaultdict

from promptkit.apis.content import as_shown, checklist, files_of, text_of
from promptkit.protocols.transcript import LogTranscript
from promptkit.records.transcript import Entry
from promptkit.records.values import Json, JsonObject, as_object, as_objects, as_text

_ENDS = ("completed", "failed", "cancelled")


class Tools:
    """One session's tool calls. An update holds only the fields that changed."""

    def __init__(self, transcript: LogTranscript) -> None:
        self._transcript = transcript
        self._calls: dict[str, JsonObject] = defaultdict(dict)
        self._terminals: dict[str, bytearray] = defaultdict(bytearray)

    def update(self, update: JsonObject) -> None:
        id = as_text(update.get("toolCallId"))
        call = self._calls[id]
        if update.get("sessionUpdate") == "tool_call_content_chunk":
            call["content"] = as_objects([*as_objects(call.get("content")), update.get("content")])
        else:
            call |= {name: value for name, value in update.items() if value is not None}
        meta = as_object(update.get("_meta"))
        printed = as_object(meta.get("terminal_output_delta") or meta.get("terminal_output"))
        self._terminals[id] += as_text(printed.get("data")).encode("utf-8", "replace")
        diffs = [block for block in as_objects(call.get("content")) if block.get("type") == "diff"]
        changes = [change for diff in diffs for change in as_objects(diff.get("changes"))]
        self._transcript.call(
            id,
            as_text(call.get("name") or call.get("kind")),
            as_shown(call.get("rawInput")) or as_text(call.get("title")),
            files_of([*as_objects(call.get("locations")), *diffs, *changes]),
        )
        if call.get("status") in _ENDS:
            self._transcript.finish(id, call["status"], self._output(id))

    def terminal(self, update: JsonObject) -> None:
        """Output comes in base64: a chunk adds to it, and an update replaces it."""
        id, output = as_text(update.get("terminalId")), as_object(update.get("output"))
        if output:
            self._terminals[id] = bytearray(_decoded(output.get("data")))
        self._terminals[id] += _decoded(update.get("data"))

    def show_unfinished(self) -> None:
        """What the calls that are still open have printed so far."""
        for id, call in self._calls.items():
            if call.get("status") not in _ENDS and (printed := self._printed(id)):
                self._transcript.output(id, printed)

    def _output(self, id: str) -> str:
        call = self._calls[id]
        blocks = as_objects(call.get("content"))
        said = text_of([block.get("content") for block in blocks])
        diffs = [_diff(block) for block in blocks if block.get("type") == "diff"]
        text = self._printed(id) or as_text(call.get("rawOutput")) or said
        return text_of([text, *diffs]) or as_shown(call.get("rawOutput"))

    def _printed(self, id: str) -> str:
        named = (as_text(block.get("terminalId")) for block in as_objects(self._calls[id].get("content")))
        terminals = dict.fromkeys((id, *filter(None, named)))
        return b"".join(self._terminals[terminal] for terminal in terminals).decode("utf-8", "replace")


class Compactions:
    """One session's compactions. Each may have cost tokens, also if it failed."""

    def __init__(self, transcript: LogTranscript) -> None:
        self._transcript = transcript
        self._entries: dict[str, Entry] = {}

    def update(self, update: JsonObject) -> None:
        id = as_text(update.get("compactionId"))
        if id not in self._entries:
            self._entries[id] = self._transcript.compaction()
        entry = self._entries[id]
        entry.text = text_of(update["summary"]) if "summary" in update else entry.text
        entry.text += text_of(update.get("content"))
        if (status := update.get("status")) in ("failed", "cancelled"):  # the context is as it was
            entry.kind = "warning"
            entry.text = text_of([f"The compaction ended as {status}.", as_text(update.get("error"))])


def chosen_model(holder: JsonObject) -> str | None:
    """The model in a session's settings. `default` leaves the choice to the agent."""
    options = [
        option for option in as_objects(holder.get("configOptions")) if option.get("category") == "model"
    ]
    named = [
        as_object(holder.get("models")).get("currentModelId"),
        *(one.get("currentValue") for one in options),
    ]
    return next((name for name in map(as_text, named) if name not in ("", "default")), None)


def plan_text(update: JsonObject) -> str:
    plan = as_object(update.get("plan")) or update
    return checklist(plan.get("entries")) or as_text(plan.get("content") or plan.get("uri"))


def _diff(block: JsonObject) -> str:
    if "newText" not in block:
        return as_text(as_object(block.get("patch")).get("text"))
    old, new = (as_text(block.get(key)).split("\n") for key in ("oldText", "newText"))
    path = as_text(block.get("path"))
    return "\n".join(difflib.unified_diff(old, new, path, path, lineterm=""))


def _decoded(data: Json) -> bytes:
    try:
        return base64.b64decode(as_text(data))
    except (binascii.Error, ValueError):
        return as_text(data).encode("utf-8", "replace")
