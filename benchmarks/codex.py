"""An invented rollout, shaped like those of Codex 0.177."""

import time
from collections import Counter, deque
from pathlib import Path
from typing import Any, Self

from benchmarks.source import Source
from benchmarks.thread import CONTEXT_LIMIT, Json, Thread, encode


class CodexThread(Thread):
    """A rollout. A fork points at its parent's lines and continues its running totals."""

    agent = "codex"

    def __init__(self, source: Source, out: Path, parent: Self | None) -> None:
        super().__init__(source, out, parent)
        self.model = self.rng.choice(("gpt-5.4", "gpt-5.5"))
        self.ordinal: int = parent.ordinal if parent else 0
        self.total: Counter[str] = Counter(parent.total if parent else {})
        self.retained: deque[Json] = deque(maxlen=100)
        self.turn_id = source.uuid()
        meta: Json = {"session_id": self.id, "id": self.id}
        if parent:
            base = {"end_ordinal_exclusive": parent.ordinal, "end_byte_offset": parent.written}
            meta |= {"forked_from_id": parent.id, "forked_from_ordinal_exclusive": parent.ordinal}
            meta |= {"history_base": {"thread_id": parent.id, **base}}
        meta |= {"timestamp": self.now(), "cwd": self.cwd, "originator": "codex-tui"}
        meta |= {"cli_version": "0.177.3", "source": "cli", "model_provider": "openai"}
        meta |= {"base_instructions": {"text": source.instructions}, "history_mode": "paginated"}
        self.line("session_meta", **meta, git={"commit_hash": source.hex(40), "branch": "main"})
        if not parent:
            tools = [{"type": "function", **tool} for tool in source.tools]
            self.item("additional_tools", role="developer", tools=tools)
            content = [{"type": "input_text", "text": source.instructions}]
            self.item("message", role="developer", content=content)
            self.line("world_state", full=True, state={"host_skills": {"body": source.prose(3_000)}})

    def location(self) -> str:
        stamp = time.strftime("%Y/%m/%d/rollout-%Y-%m-%dT%H-%M-%S", time.gmtime(self.clock))
        return f".codex/sessions/{stamp}-{self.id}.jsonl"

    def line(self, kind: str, /, **payload: Any) -> None:
        record = {"timestamp": self.now(), "ordinal": self.ordinal, "type": kind, "payload": payload}
        if kind == "response_item":
            record["metadata"] = {"history_sequence": self.ordinal, "client_authored": False}
        self.emit(record)
        self.ordinal += 1

    def item(self, kind: str, /, **fields: Any) -> Json:
        payload = {"type": kind, "id": f"item_{self.src.hex(48)}", **fields}
        payload["internal_chat_message_metadata_passthrough"] = {"turn_id": self.turn_id}
        self.line("response_item", **payload)
        return payload

    def completed(self, kind: str, /, **fields: Any) -> None:
        ids, ms = {"thread_id": self.id, "turn_id": self.turn_id}, int(self.clock * 1000)
        item = {"type": kind, "id": self.src.uuid(), **fields}
        self.line("event_msg", type="item_completed", **ids, item=item, started_at_ms=ms, completed_at_ms=ms)

    def turn(self, steps: int) -> None:
        self.turn_id, self.turn_total = self.src.uuid(), Counter[str]()
        self.line("event_msg", type="task_started", turn_id=self.turn_id, model_context_window=258_400)
        policy = {"approval_policy": "never", "sandbox_policy": {"type": "workspace-write"}}
        self.line(
            "turn_context", turn_id=self.turn_id, cwd=self.cwd, **policy, model=self.model, summary="auto"
        )
        prompt = self.src.message("prompt")
        content = [{"type": "input_text", "text": prompt}]
        if self.rng.random() < 0.06:
            content.append({"type": "input_image", "image_url": f"data:image/png;base64,{self.src.image()}"})
        self.retained.append(self.item("message", role="user", content=content))
        self.completed("UserMessage", content=[{"type": "text", "text": prompt, "text_elements": []}])
        for _ in range(steps):
            self.respond(final=False)
        self.respond(final=True)
        self.line("event_msg", type="task_complete", turn_id=self.turn_id)

    def respond(self, final: bool) -> None:
        src = self.src
        if self.context > CONTEXT_LIMIT:
            history = [*self.retained, {"type": "compaction", "encrypted_content": src.blob(12_000)}]
            self.line("compacted", message="", replacement_history=history)
            self.completed("ContextCompaction")
            self.context, self.cached = 25_000, 0
        thought = src.prose(120)
        self.completed("Reasoning", summary_text=[thought], raw_content=[])
        summary = [{"type": "summary_text", "text": thought}]
        self.item("reasoning", summary=summary, content=None, encrypted_content=f"gAAAAABo{src.blob(900)}")
        if final or self.rng.random() < 0.25:
            text, phase = src.message("answer"), "final_answer" if final else "commentary"
            self.completed("AgentMessage", content=[{"type": "Text", "text": text}], phase=phase)
            self.item(
                "message", role="assistant", content=[{"type": "output_text", "text": text}], phase=phase
            )
        call_id, command = f"call_{src.hex(24)}", f"rg -n {src.prose(40)}"
        if not final:
            self.item(
                "function_call", name="exec_command", arguments=encode({"cmd": command}), call_id=call_id
            )
        fresh, cached, cache_write, output = self.spend()
        usage = {
            "input_tokens": fresh + cached + cache_write,
            "cached_input_tokens": cached,
            "cache_write_input_tokens": cache_write,
            "output_tokens": output,
            "reasoning_output_tokens": output // 2,
            "total_tokens": fresh + cached + cache_write + output,
        }
        self.total.update(usage)
        self.turn_total.update(usage)
        ids = {"thread_id": self.id, "turn_id": self.turn_id, "response_id": f"resp_{src.hex(50)}"}
        totals = {"turn_token_usage": self.turn_total, "thread_token_usage": self.total}
        self.line("token_usage_record", **ids, model=self.model, usage=usage, **totals)
        if not final:
            text = src.message("output")
            run = {
                "command": ["/bin/bash", "-lc", command],
                "cwd": f"file://{self.cwd}",
                "status": "completed",
            }
            self.completed("CommandExecution", **run, aggregated_output=text, exit_code=0)
            self.item("function_call_output", call_id=call_id, output=text[:40_000])
            self.context += min(len(text), 40_000) // 4
        info = {"total_token_usage": self.total, "last_token_usage": usage, "model_context_window": 258_400}
        limits = {"limit_id": "codex", "primary": {"used_percent": 12.0, "window_minutes": 300}}
        self.line("event_msg", type="token_count", info=info, rate_limits=limits)
