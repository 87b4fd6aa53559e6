"""Small invented histories whose usage is easy to add up."""

import json
from itertools import count

from tests.support.rollouts import Rollout, message, uuid7


def counters(tokens):
    return {"input_tokens": tokens, "output_tokens": tokens // 100}


class OldRollout(Rollout):
    """Before usage records, Codex saved only running totals."""

    total = 0

    def count(self, last, total=None):
        self.total = self.total + last if total is None else total
        info = {"last_token_usage": counters(last), "total_token_usage": counters(self.total)}
        return self.event("token_count", info=info)

    def answer(self, tokens):
        return self.start().user("Go on.").item(message("assistant", "Done.")).count(tokens).end()

    def copy(self, parent):
        self.total = parent.total
        return super().copy(parent)


def spending(home, *requests, thread=1, model="gpt-6-luna", **meta):
    """Save a rollout with one response for each time and its usage."""
    rollout = Rollout(thread, model=model, **meta).start()
    for number, (time, usage) in enumerate(requests):
        record = {"response_id": f"resp_{thread}_{number}", "usage": usage}
        rollout.line("token_usage_record", record, timestamp=time)
    rollout.save(home)
    return uuid7(thread)


class Transcript:
    """A Claude Code session. Methods append lines and chain."""

    _clock = count()

    def __init__(self, session="s1", **fields):
        self.session, self.fields, self.records = session, fields, []

    def line(self, type, **fields):
        tick = next(self._clock)
        time = f"2026-10-18T{tick // 3600:02}:{tick // 60 % 60:02}:{tick % 60:02}Z"
        place = {"parentUuid": self.records[-1]["uuid"] if self.records else None, "uuid": f"u{tick}"}
        about = {"timestamp": time, "cwd": "/work/orchard", "sessionId": self.session, "version": "2.1.112"}
        self.records.append({**place, "type": type, **about, **self.fields, **fields})
        return self

    def user(self, content):
        return self.line("user", message={"role": "user", "content": content})

    def reply(self, id, sent, output=1, *, stop="end_turn", block=None, model="claude-opus-4-6", **usage):
        reported = {"input_tokens": sent, "output_tokens": output, **usage}
        content = [block or {"type": "text", "text": "Done."}]
        body = {"id": id, "model": model, "content": content, "stop_reason": stop, "usage": reported}
        return self.line("assistant", message=body)

    def tool(self, id, sent, given, result):
        self.reply(
            id,
            sent,
            stop="tool_use",
            block={"type": "tool_use", "id": f"t_{id}", "name": "Bash", "input": given},
        )
        return self.user([{"type": "tool_result", "tool_use_id": f"t_{id}", "content": result}])

    def fork(self, session):
        fork = Transcript(session)
        fork.records = [record | {"sessionId": session} for record in self.records]
        return fork

    def save(self, home, name=None):
        path = home / "projects" / "orchard" / (name or f"{self.session}.jsonl")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps(record) + "\n" for record in self.records))
        return path
