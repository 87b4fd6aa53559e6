"""An invented conversation with a provider that knows the true size of every item, and counts by it."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise

import promptkit as pk
from promptkit.apis.readable import readable_texts
from tests.support.invented import InventedThread, message


class Conversation:
    """Each item is kept with its tokens. `ask` sends a request and returns its number."""

    def __init__(self, head=5_000, model="gpt-5.5"):
        self.head, self.model, self.fields = head, model, {"tools": None} if head else {}
        self.items, self.bodies, self.facts, self.origins = [], [], {}, {}
        self.time, self.cached, self.calls = datetime(2026, 6, 1, tzinfo=UTC), 0, 0

    def add(self, item, tokens):
        self.items.append([item, tokens])
        return self

    def say(self, tokens=20, text=None, origin=None):
        text = text or self.text(tokens)
        self.origins[text] = origin or pk.Origin(kind="user", label="message")
        return self.add(message(text), tokens)

    def text(self, tokens):
        return f"{len(self.bodies)}.{len(self.items)} ".ljust(3 * tokens, "x")

    def ask(self, said=30, thought=0, cached=None, minutes=0, hidden=0, **facts):
        sent = self.head + hidden + sum(tokens for _, tokens in self.items)
        read = min(self.cached, sent) if cached is None else cached
        self.cached, self.time = sent, self.time + timedelta(minutes=minutes, seconds=5)
        self.bodies.append({"model": self.model, **self.fields, "input": [item for item, _ in self.items]})
        usage = pk.Usage(input=sent, cached_input=read, output=said + thought, reasoning=thought)
        self.facts[len(self.bodies)] = {"usage": usage, "model": self.model, "time": self.time, **facts}
        if thought:
            self.add({"type": "reasoning", "summary": [], "encrypted_content": self.text(50)}, thought)
        return len(self.bodies)

    def reply(self, said=30, **asked):
        self.ask(said, **asked)
        return self.add(message(self.text(said), "assistant"), said)

    def run(self, *results, tool="shell", arguments='{"cmd": "git log -p"}', length=None, **asked):
        """A reply that calls a tool once for each result, given as its tokens."""
        self.ask(20 * len(results), **asked)
        ids = [f"call_{self.calls + number}" for number in range(1, len(results) + 1)]
        self.calls += len(results)
        for id in ids:
            self.add({"type": "function_call", "name": tool, "arguments": arguments, "call_id": id}, 20)
        for id, tokens in zip(ids, results, strict=True):
            output = self.text(length or tokens)
            self.add({"type": "function_call_output", "call_id": id, "output": output}, tokens)
        return self

    def drop_reasoning(self):
        for entry in self.items:
            entry[1] *= entry[0]["type"] != "reasoning"
        return self

    def thread(self, **options):
        unknown = ("/tools",) if self.head else ()
        return _Thread(self.origins, self.bodies, facts=self.facts, unknown=unknown, **options)


class _Thread(InventedThread):
    def __init__(self, origins, *arguments, **options):
        super().__init__(*arguments, **options)
        self.known, self.rebuilds = origins, 0

    def extending(self):
        return {
            index
            for index, (before, body) in enumerate(pairwise(self.bodies), 2)
            if body | {"input": body["input"][: len(before["input"])]} == before
        }

    def _rebuild(self, index):
        self.rebuilds += 1
        return super()._rebuild(index)

    def origins(self, rebuilt):
        return [
            pk.Span(pointer=pointer, start=0, end=len(text), origin=self.known[text])
            for pointer, text in readable_texts(rebuilt.body)
            if text in self.known
        ]
