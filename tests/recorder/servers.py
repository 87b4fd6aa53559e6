"""Scripted loopback servers for the real SDK clients, and the replies that each API gives."""

import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from websockets.sync.server import serve


@dataclass
class Answer:
    chunks: list
    """Bytes to send; a `threading.Event` among them is waited for."""
    status: int = 200
    headers: dict = field(default_factory=dict)


def whole(body, status=200, **headers):
    return Answer([json.dumps(body).encode()], status, {"content-type": "application/json", **headers})


def streamed(events):
    chunks = []
    for event in events:
        name = f"event: {event['type']}\n" if "type" in event else ""
        chunks.append(f"{name}data: {event if event == '[DONE]' else json.dumps(event)}\n\n".encode())
    return Answer(chunks, headers={"content-type": "text/event-stream"})


class Server(ThreadingHTTPServer):
    """Gives `answers` in order, then whatever `script` makes of each body. None hangs up."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.answers, self.bodies = [], []
        self.script = lambda body: whole(response(f"r{len(self.bodies)}", says("ok")))
        self.url = f"http://127.0.0.1:{self.server_port}"

    def handle_error(self, request, client_address):
        """Clients hang up mid-stream on purpose."""


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.bodies.append(body)
        answer = self.server.answers.pop(0) if self.server.answers else self.server.script(json.loads(body))
        if answer is None:
            return
        self.send_response(answer.status)
        for name, value in {"retry-after-ms": "1", **answer.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        for chunk in answer.chunks:
            if isinstance(chunk, threading.Event):
                assert chunk.wait(10)
            else:
                self.wfile.write(chunk)

    def log_message(self, *_):
        pass


@contextmanager
def socket_server(*replies):
    """Sends the next list of events after each frame, and hangs up on None. Gives its URL and the frames."""
    frames, script = [], iter(replies)

    def answer(connection):
        for frame in connection:
            frames.append(frame)
            for event in next(script):
                if event is None:
                    connection.close(1011)
                    return
                connection.send(json.dumps(event))

    with serve(answer, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.socket.getsockname()[1]}/v1", frames


def user(text):
    return {"role": "user", "content": text}


def says(text):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"id": "msg", "type": "message", "role": "assistant", "status": "completed", "content": content}


CALL = {"type": "function_call", "call_id": "c1", "name": "look", "arguments": "{}"}
RESULT = {"type": "function_call_output", "call_id": "c1", "output": "seen"}


def response(id, *output, **fields):
    usage = {"input_tokens": 9, "input_tokens_details": {"cached_tokens": 4}, "output_tokens": 2}
    return {"id": id, "object": "response", "output": list(output), "usage": usage, **fields}


def response_stream(id, text):
    """Its deltas spell something other than its final item."""
    return [
        {"type": "response.created", "response": {"id": id, "output": []}},
        {"type": "response.output_text.delta", "delta": "a draft"},
        {"type": "response.output_item.done", "output_index": 0, "item": says(text)},
        {"type": "response.completed", "response": response(id, says(text))},
    ]


def message(id, text):
    usage = {"input_tokens": 5, "cache_read_input_tokens": 4, "output_tokens": 2}
    content = [{"type": "text", "text": text}]
    return {
        "id": id,
        "type": "message",
        "role": "assistant",
        "model": "m",
        "content": content,
        "usage": usage,
    }


def message_stream(id, text):
    return [
        {"type": "message_start", "message": message(id, "") | {"content": []}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 2}},
        {"type": "message_stop"},
    ]


CHAT_USAGE = {"prompt_tokens": 9, "prompt_tokens_details": {"cached_tokens": 4}, "completion_tokens": 2}


def completion(id, text):
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    return {"id": id, "choices": [choice], "usage": CHAT_USAGE}


def completion_stream(id, text):
    return [
        {"id": id, "choices": [{"index": 0, "delta": {"role": "assistant", "content": text}}]},
        {"id": id, "choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]},
        {"id": id, "choices": [], "usage": CHAT_USAGE},
        "[DONE]",
    ]


def created(id, **lane):
    return {"type": "response.created", "response": {"id": id}, **lane}


def completed(id, *output, **lane):
    return {"type": "response.completed", "response": response(id, *output), **lane}


def cut_by_steer(id, *output):
    return {
        "type": "response.incomplete",
        "response": response(id, *output, incomplete_details={"reason": "steered"}),
    }


def steer_event(state, id, target="r1", **fields):
    return {"type": f"response.steer.{state}", "steer": {"id": id, "previous_response_id": target}, **fields}
