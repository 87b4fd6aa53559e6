"""Write small invented Codex rollouts."""

import json
from itertools import count

from promptkit.inventory.lock import version_key

LABELS = "internal_chat_message_metadata_passthrough"


def uuid7(moment):
    """A time-ordered id; a larger `moment` is later."""
    return f"01a20000-{moment:04x}-7000-8000-000000000000"


def message(role, text, kind=None, **fields):
    part = {"type": "output_text" if role == "assistant" else "input_text", "text": text}
    labels = {LABELS: {"content_item_kinds": [kind]}} if kind else {}
    return {"type": "message", "role": role, "content": [part], **labels, **fields}


def texts(body):
    """Each input item as its first text, else its type."""
    return [
        item["content"][0]["text"] if item["type"] == "message" else item["type"] for item in body["input"]
    ]


def write_har(folder, body, response_id):
    """A capture of one request."""
    request = {"method": "POST", "url": "http://x/v1/responses", "postData": {"text": json.dumps(body)}}
    response = {"content": {"text": json.dumps({"object": "response", "id": response_id})}}
    (folder / "wire.har").write_text(
        json.dumps({"log": {"entries": [{"request": request, "response": response}]}})
    )
    return folder / "wire.har"


class Rollout:
    """Methods append lines and chain. The default model takes top-level instructions and tools."""

    _responses = count(1)

    def __init__(self, thread=1, version="0.160.1", model="gpt-5.5", **meta):
        self.id, self.model, self.records = uuid7(thread), model, []
        self._total = None if not version or version_key(version) >= (0, 153) else 0
        self._turns = count(thread + 1)
        own = {"id": self.id, "timestamp": f"2026-01-01T00:00:{thread % 60:02}Z", "cli_version": version}
        self.line("session_meta", {**own, "base_instructions": {"text": "Be useful."}, **meta})

    def line(self, type, payload, **fields):
        record = {"timestamp": "2026-01-01T00:01:00Z", "ordinal": len(self.records), "type": type}
        self.records.append({**record, "payload": payload, **fields})
        return self

    def event(self, type, **fields):
        return self.line("event_msg", {"type": type, **fields})

    def item(self, item, **metadata):
        return self.line("response_item", item, **({"metadata": metadata} if metadata else {}))

    def start(self, **context):
        self.event("task_started", turn_id=uuid7(next(self._turns)), model_context_window=10_000)
        return self.line("turn_context", {"model": self.model, "summary": "none", **context})

    def user(self, text):
        return self.item(message("user", text, "user.text", id="msg_1"))

    def usage(self, tokens=10, cached=0):
        reported = {"input_tokens": tokens, "output_tokens": 1} | (
            {"cached_input_tokens": cached} if cached else {}
        )
        if self._total is not None:  # before usage records
            self._total += tokens
            total = reported | {"input_tokens": self._total}
            return self.event("token_count", info={"total_token_usage": total, "last_token_usage": reported})
        return self.line(
            "token_usage_record", {"response_id": f"resp_{next(self._responses)}", "usage": reported}
        )

    def reply(self, text):
        return self.item(message("assistant", text)).usage().event("token_count")

    def call(self, call_id, output=None, **metadata):
        call = {"type": "function_call", "id": f"fc_{call_id}", "name": "run", "arguments": "{}"}
        self.item({**call, "call_id": call_id}).usage()
        if output is not None:
            self.item({"type": "function_call_output", "call_id": call_id, "output": output}, **metadata)
        return self.event("token_count")

    def end(self):
        return self.event("task_complete")

    def turn(self, ask, answer, **context):
        return self.start(**context).user(ask).reply(answer).end()

    def copy(self, parent):
        self.records += parent.records
        return self

    def save(self, home, name=None):
        path = home / "sessions" / f"rollout-{name or self.id}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps(record) + "\n" for record in self.records))
        return path
