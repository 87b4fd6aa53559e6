"""Invented pi sessions."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from tests.agents.files import write_lines

CLAUDE = {"api": "anthropic-messages", "provider": "anthropic", "model": "claude-opus-5-6"}
HAIKU = CLAUDE | {"model": "claude-haiku-4-5"}
GPT = {"api": "openai-responses", "provider": "openai", "model": "gpt-6-luna"}
READ = {
    "name": "read",
    "description": "Open a file.",
    "parameters": {
        "type": "object",
        "required": ["path"],
        "properties": {"path": {"type": "string"}, "limit": {"type": "number"}},
    },
    "constrainedSampling": {"type": "json_schema", "strict": "prefer"},
}
RULES = (
    '<project_instructions path="/shop/AGENTS.md">\nCount in dozens.\nNever round.\n</project_instructions>'
)


def text(words):
    return {"type": "text", "text": words}


def call(id="call_1", name="read"):
    return {"type": "toolCall", "id": id, "name": name, "arguments": {"path": "a.txt"}}


class PiSession:
    def __init__(self, id="s1", minute=0, **header):
        self._time = datetime(2026, 11, 2, 9, minute, tzinfo=UTC)
        self.id, self.leaf = id, None
        self.lines = [
            {"type": "session", "version": 3, "id": id, "timestamp": self._tick(), "cwd": "/shop"} | header
        ]

    def _tick(self):
        self._time += timedelta(seconds=1)
        return self._time.isoformat()

    def add(self, type, **fields):
        id = f"{self.id}e{len(self.lines)}"
        self.lines.append({"type": type, "id": id, "parentId": self.leaf, "timestamp": self._tick()} | fields)
        self.leaf = id
        return id

    def message(self, role, **fields):
        return self.add("message", message={"role": role} | fields)

    def system(self, tools=(READ,), **sections):
        sections = sections or {
            "preamble": "Help the shop.",
            "tools": "You can read.",
            "project_context": RULES,
            "model": "A model.",
        }
        return self.message("system", content="", sections=sections, toolsAdded=list(tools))

    def user(self, words):
        return self.message("user", content=[text(words)])

    def reply(self, *content, by=CLAUDE, tokens=(10, 100, 0, 5), **fields):
        usage = dict(zip(("input", "cacheWrite", "cacheRead", "output"), tokens, strict=True))
        saved = by | {"usage": usage, "stopReason": "stop", "thinkingLevel": "medium"}
        blocks = [text(block) if isinstance(block, str) else block for block in content]
        return self.message(
            "assistant", content=blocks, **saved | {"responseId": f"r{len(self.lines)}"} | fields
        )

    def result(self, *content, id="call_1", failed=False):
        return self.message(
            "toolResult", toolCallId=id, toolName="read", content=list(content), isError=failed
        )

    def fork(self, id, minute):
        child = PiSession(id, minute, parentSession=f"C:\\pi\\sessions\\--shop--\\2026_{self.id}.jsonl")
        child.lines, child.leaf = child.lines + self.lines[1:], self.leaf
        return child

    def write(self, folder=None):
        folder = folder or Path.home() / ".pi" / "agent" / "sessions" / "--shop--"
        return write_lines(folder / f"2026_{self.id}.jsonl", self.lines)
