"""An invented transcript, shaped like those of Claude Code 2.1.358."""

from pathlib import Path
from typing import Any, Self

from benchmarks.source import Source
from benchmarks.thread import CONTEXT_LIMIT, Json, Thread


class ClaudeThread(Thread):
    """A transcript. A fork starts with a copy of its parent's lines, message ids unchanged."""

    agent = "claude"

    def __init__(self, source: Source, out: Path, parent: Self | None) -> None:
        super().__init__(source, out, parent)
        self.model = self.rng.choice(("claude-opus-4-6", "claude-sonnet-4-6"))
        self.leaf: str | None = parent.leaf if parent else None
        self.shape: str = parent.shape if parent else source.hex(64)
        self.sent = 0
        self.tail: list[str] = []
        if parent:
            with parent.path.open("rb") as lines:
                for line in lines:
                    self.write(line.replace(parent.id.encode(), self.id.encode()))
        else:
            shape = {"system": [{"type": "text", "text": source.instructions[:7_000]}], "tools": source.tools}
            self.note("api-request-shape", shapeHash=self.shape, shape=shape)

    def location(self) -> str:
        return f".claude/projects/{self.cwd.replace('/', '-')}/{self.id}.jsonl"

    def note(self, kind: str, /, **fields: Any) -> None:
        self.emit({"type": kind, "sessionId": self.id, **fields})

    def row(self, **fields: Any) -> None:
        record = {"parentUuid": self.leaf, "isSidechain": False, **fields}
        self.leaf = self.src.uuid()
        record |= {"uuid": self.leaf, "timestamp": self.now(), "userType": "external", "entrypoint": "cli"}
        self.emit(record | {"cwd": self.cwd, "sessionId": self.id, "version": "2.1.358", "gitBranch": "main"})

    def request_blob(self, role: str, content: Any) -> None:
        self.tail.append(self.src.hex(64))
        self.note("api-request-blob", hash=self.tail[-1], message={"role": role, "content": content})

    def user(self, content: Any, **fields: Any) -> None:
        self.row(type="user", message={"role": "user", "content": content}, **fields)
        self.request_blob("user", content)

    def turn(self, steps: int) -> None:
        first, prompt = self.leaf is None, self.src.message("prompt")
        self.user(prompt)
        if first:
            skills = self.src.instructions[-13_000:]
            listing = {"type": "skill_listing", "content": skills, "skillCount": 13, "isInitial": True}
            self.row(attachment=listing, type="attachment", rendered=[{"content": skills}])
        for _ in range(steps):
            self.respond(final=False)
        self.respond(final=True)
        self.note("last-prompt", lastPrompt=prompt[:200], leafUuid=self.leaf)

    def respond(self, final: bool) -> None:
        src = self.src
        if self.context > CONTEXT_LIMIT:
            about = {
                "logicalParentUuid": self.leaf,
                "compactMetadata": {"trigger": "auto", "preTokens": self.context},
            }
            self.leaf, self.tail, self.sent, self.context, self.cached = None, [], 0, 25_000, 0
            self.row(type="system", subtype="compact_boundary", content="Conversation compacted", **about)
            self.user(src.prose(9_000), isCompactSummary=True)
        request = {"shapeHash": self.shape, "params": {"model": self.model, "max_tokens": 128_000}}
        self.note(
            "api-request", id=src.uuid(), timestamp=self.now(), **request, keep=self.sent, tail=self.tail
        )
        self.sent, self.tail = self.sent + len(self.tail), []
        blocks: list[Json] = []
        if self.rng.random() < 0.5:
            blocks.append({"type": "thinking", "thinking": src.prose(300), "signature": src.blob(600)})
        if final or self.rng.random() < 0.4:
            blocks.append({"type": "text", "text": src.message("answer")})
        call_id, screenshot = f"toolu_{src.hex(24)}", self.rng.random() < 0.008
        if not final:
            name, key = ("Read", "file_path") if screenshot else ("Bash", "command")
            blocks.append({"type": "tool_use", "id": call_id, "name": name, "input": {key: src.prose(80)}})
        fresh, cached, cache_write, output = self.spend()
        usage = {
            "input_tokens": fresh,
            "cache_creation_input_tokens": cache_write,
            "cache_read_input_tokens": cached,
            "output_tokens": output,
            "server_tool_use": {"web_search_requests": 0, "web_fetch_requests": 0},
            "service_tier": "standard",
            "cache_creation": {"ephemeral_1h_input_tokens": 0, "ephemeral_5m_input_tokens": cache_write},
        }
        head = {"model": self.model, "id": f"msg_{src.hex(24)}", "type": "message", "role": "assistant"}
        stop, request_id = "end_turn" if final else "tool_use", f"req_{src.hex(24)}"
        for index, block in enumerate(blocks):  # One line per block, each repeating the usage.
            message = {**head, "content": [block], "stop_reason": stop, "stop_sequence": None, "usage": usage}
            self.row(message=message, apiBlockIndex=index, requestId=request_id, type="assistant")
        self.request_blob("assistant", blocks)
        if final:
            return
        content: Any
        if screenshot:
            data = src.image()
            content = [
                {"type": "image", "source": {"type": "base64", "data": data, "media_type": "image/png"}}
            ]
            result: Json = {"type": "image", "file": {"base64": data, "type": "image/png"}}
        else:
            content = src.message("output")[:30_000]
            result = {"stdout": content, "stderr": "", "interrupted": False, "isImage": False}
            self.context += len(content) // 4
        self.user([{"tool_use_id": call_id, "type": "tool_result", "content": content}], toolUseResult=result)
