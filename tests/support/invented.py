"""Small invented threads and captures, with no agent's reader in between."""

import json

import promptkit as pk
from promptkit.records.errors import Problems
from promptkit.records.pointers import strings
from promptkit.records.rebuilt import Rebuilt, RequestInfo
from promptkit.records.thread import Thread, ThreadInfo


class InventedThread(Thread):
    """Its requests are the given bodies. `facts[n]` holds RequestInfo fields of request n."""

    def __init__(self, bodies, *, id="t1", parent=None, facts=None, steers=(), **rebuilt):
        super().__init__(ThreadInfo(id=id, agent="test", format="test", paths=("memory",), parent=parent))
        self.bodies, self.facts, self.own_steers, self.rebuilt = bodies, facts or {}, steers, rebuilt

    def entries(self):
        return iter(())

    def requests(self):
        return [RequestInfo(index=n, **self.facts.get(n, {})) for n in range(1, len(self.bodies) + 1)]

    def _rebuild(self, index):
        body = self.bodies[index - 1]
        api = "messages" if "messages" in body else "responses"
        return Rebuilt(thread=self.info.id, index=index, response_id=None, api=api, body=body, **self.rebuilt)

    def origins(self, rebuilt):
        origin = pk.Origin(kind="user", source="memory:1")
        texts = [(pointer, text) for pointer, text in strings(rebuilt.body) if pointer.endswith("/text")]
        return [pk.Span(pointer=pointer, start=0, end=len(text), origin=origin) for pointer, text in texts]

    def steers(self):
        return self.own_steers


def message(text, role="user", **fields):
    kind = "output_text" if role == "assistant" else "input_text"
    return {"type": "message", "role": role, "content": [{"type": kind, "text": text}], **fields}


def tool(name, description="Does one thing."):
    return {"type": "function", "name": name, "description": description, "parameters": {"type": "object"}}


def body(*items, **fields):
    items = [message(item) if isinstance(item, str) else item for item in items]
    return {"model": "m", "input": items, "store": False, **fields}


def conversation(turns):
    """The bodies of a thread in which each request extends the one before."""
    items, bodies = [], []
    for turn in range(1, turns + 1):
        items.append(message(f"question {turn}"))
        bodies.append(body(*items))
        items.append(message(f"answer {turn}", "assistant"))
    return bodies


def posted(sent, *, thread="t1", response_id=None, status=200):
    """A HAR entry."""
    headers = (
        [{"name": "originator", "value": "codex"}, {"name": "thread-id", "value": thread}] if thread else []
    )
    reply = {"id": response_id, "status": "completed", "output": []} if status == 200 else {"error": {}}
    url = "http://127.0.0.1/v1/" + ("messages" if "messages" in sent else "responses")
    return {
        "request": {"method": "POST", "url": url, "headers": headers, "postData": {"text": json.dumps(sent)}},
        "response": {"status": status, "headers": [], "content": {"text": json.dumps(reply)}},
    }


def socket(*exchanges):
    """A HAR entry for a WebSocket. Each exchange is a body, a response id and the output items."""
    frames = []
    for sent, response_id, output in exchanges:
        frames.append(("send", {"type": "response.create", **sent}))
        frames.append(("receive", {"type": "response.created", "response": {"id": response_id}}))
        frames += [("receive", {"type": "response.output_item.done", "item": item}) for item in output]
        frames.append(("receive", {"type": "response.completed", "response": {"id": response_id}}))
    entry = posted({})
    entry["request"] |= {"method": "GET", "url": "ws://127.0.0.1/v1/responses", "postData": {}}
    messages = [{"type": way, "time": 1, "opcode": 1, "data": json.dumps(event)} for way, event in frames]
    return entry | {"response": {"status": 101, "content": {}}, "_webSocketMessages": messages}


def write_har(path, entries):
    path.write_text(json.dumps({"log": {"version": "1.2", "entries": entries}}), encoding="utf-8")
    return path


def history(*threads):
    return pk.History(threads, Problems())
