"""Prompt snapshots: the system prompt and tools, in versions that save them as attachments."""

from bisect import bisect_left
from functools import lru_cache
from itertools import groupby

from promptkit.agents.claude.rebuild.drafts import RequestDraft
from promptkit.agents.claude.transcript.attachments import text_block, texts_in
from promptkit.agents.claude.transcript.index import Index
from promptkit.agents.claude.transcript.nodes import Node
from promptkit.agents.claude.transcript.wording import attachment_of
from promptkit.files.places import RecordReader
from promptkit.records.values import JsonObject, as_objects, as_text

_CACHE_BOUNDARY = "__SYSTEM_PROMPT_DYNAMIC_BOUNDARY__"
_NO_SNAPSHOT = "This transcript holds neither the system prompt nor the tools; a capture does."
_FROM_SNAPSHOT = "The system prompt and tools are from a snapshot, which omits deferred tools."


class Snapshots:
    def __init__(self, index: Index, records: RecordReader) -> None:
        self._lines = [node for node in index.nodes if node.subtype == "prompt_snapshot"]
        self._records = records
        self._after = lru_cache(maxsize=1)(self._read)

    def at(self, order: int) -> tuple[Node | None, JsonObject]:
        """The snapshot in force at a point of the thread, and its line."""
        return self._after(bisect_left(self._lines, order, key=lambda line: line.order))

    def _read(self, count: int) -> tuple[Node | None, JsonObject]:
        """A snapshot is written twice: before a request, and in full after its reply."""
        if not count:
            return None, {}
        found = [(line, attachment_of(self._records.at(line))) for line in self._lines[count - 1 : count + 1]]
        return next(((line, snapshot) for line, snapshot in found if "cliPrefix" in snapshot), found[0])

    def sections(self, order: int) -> list[str]:
        parts = texts_in(self.at(order)[1].get("systemPrompt"))
        return [part for part in parts if part and part != _CACHE_BOUNDARY]

    def add_prefix(self, draft: RequestDraft, order: int) -> None:
        draft.prefix_place, snapshot = self.at(order)
        sections, tools = self.sections(order), as_objects(snapshot.get("tools"))
        draft.body.update(system=None, tools=None)
        if not sections:
            draft.notes.append(_NO_SNAPSHOT)
        elif "cliPrefix" not in snapshot:
            draft.excerpts["/system"] = (None, *(piece for part in sections for piece in (part, None)))
            draft.notes.append("The snapshot of the system prompt lacks its opening and the tools.")
        else:
            runs = groupby(filter(None, texts_in(snapshot["systemPrompt"])), _CACHE_BOUNDARY.__eq__)
            blocks = ["\n\n".join(run) for is_boundary, run in runs if not is_boundary]
            draft.body["system"] = list(map(text_block, [as_text(snapshot["cliPrefix"]), *blocks]))
            if all("schema" in tool for tool in tools):
                draft.body["tools"] = [tool["schema"] for tool in tools]
            # Rebuilt bodies leave out the billing block, so a narrower pointer would be off by one.
            pointers = [f"/{key}" for key in ("system", "tools") if draft.body[key] is not None]
            draft.assume(pointers, _FROM_SNAPSHOT)
