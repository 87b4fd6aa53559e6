"""Small invented traffic, and ways to save it in each capture format."""

import json

from promptkit.agents.discovery import detect
from promptkit.capture.reader import read_wires
from promptkit.records.errors import Problems

USAGE = {"input_tokens": 30, "input_tokens_details": {"cached_tokens": 10}, "output_tokens": 5}
CODEX = {"originator": "codex_exec", "session_id": "t1"}
CLAUDE = {"X-Claude-Code-Session-Id": "s1"}


def user(text):
    return {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}


def said(text):
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}


def events(id, *items, end="response.completed", **lane):
    stream = [
        {"type": "response.created", "response": {"id": id}},
        {"type": "response.output_text.delta", "delta": "a draft"},
        *({"type": "response.output_item.done", "item": item} for item in items),
        *([{"type": end, "response": {"id": id, "output": [], "usage": USAGE}}] if end else []),
    ]
    return [event | lane for event in stream]


def sse(stream, newline="\n"):
    return "".join(f"event: x{newline}data: {json.dumps(event)}{newline}{newline}" for event in stream)


def post(body, reply="", *, path="/v1/responses", headers=None, status=200):
    return {
        "startedDateTime": "2026-03-01T10:00:00Z",
        "request": {
            "method": "POST",
            "url": f"https://model.test{path}",
            "headers": [{"name": name, "value": value} for name, value in (headers or {}).items()],
            "postData": {"text": json.dumps(body)},
        },
        "response": {"status": status, "content": {"text": reply}},
    }


def create(*items, **fields):
    return {"type": "response.create", "model": "m", "input": list(items), **fields}


def socket(*frames):
    sent = ("response.create", "response.steer", "response.interrupt")
    messages = [
        {"type": "send" if frame["type"] in sent else "receive", "opcode": 1, "data": json.dumps(frame)}
        for frame in frames
    ]
    return {
        "request": {"method": "GET", "url": "wss://model.test/v1/responses"},
        "_webSocketMessages": messages,
    }


def write_har(folder, *entries):
    path = folder / "capture.har"
    path.write_text(json.dumps({"log": {"version": "1.2", "entries": entries}}, indent=1))
    return path


def read(path):
    """A capture's wires, and its problems as text."""
    problems = Problems()
    return list(read_wires(detect(path), path, problems)), [str(problem) for problem in problems]
