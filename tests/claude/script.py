"""Write small invented transcripts in Claude Code's format."""

import hashlib
import json
from datetime import UTC, datetime, timedelta

from promptkit.reading import read

START = datetime(2026, 3, 1, tzinfo=UTC)
SHAPE = {
    "system": [{"type": "text", "text": "Be brief."}],
    "tools": [
        {"name": "Bash", "description": "Runs a command."},
        {"name": "mcp__depot__find", "description": "Finds a shelf."},
    ],
}


def text(words):
    return {"type": "text", "text": words}


def thinking(words):
    return {"type": "thinking", "thinking": words, "signature": "signed"}


def call(id, name="Bash", **arguments):
    return {"type": "tool_use", "id": id, "name": name, "input": arguments}


def result(id, content):
    return {"type": "tool_result", "tool_use_id": id, "content": content}


def user(*blocks):
    return {"role": "user", "content": [text(block) if isinstance(block, str) else block for block in blocks]}


def assistant(*blocks):
    return user(*blocks) | {"role": "assistant"}


def system(*blocks, **fields):
    return user(*blocks) | {"role": "system", **fields}


def reminder(words):
    return f"<system-reminder>\n{words}\n</system-reminder>"


def sha(value):
    canonical = json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return hashlib.sha256(canonical.encode()).hexdigest()


class Script:
    """Each method appends lines; those that add to the tree return the newest uuid."""

    def __init__(self, session="main", version="2.1.358", model="claude-sonnet-4-6", start=0, **common):
        self.session, self.model, self.clock = session, model, start
        self.common = {"cwd": "/orchard", "sessionId": session, "version": version, **common}
        self.records, self.leaf, self.request = [], None, None

    def note(self, kind, **fields):
        self.clock += 1
        time = (START + timedelta(seconds=self.clock)).isoformat()
        self.records.append({"type": kind, "timestamp": time, **fields, **self.common})

    def line(self, kind, **fields):
        uuid = f"{self.common.get('agentId', self.session)}-{len(self.records) + 1}"
        self.note(kind, **{"parentUuid": self.leaf, "uuid": uuid, **fields})
        self.leaf = self.records[-1]["uuid"]
        return self.leaf

    def say(self, content, **fields):
        return self.line("user", message={"role": "user", "content": content}, **fields)

    def result(self, id, content, **fields):
        return self.say([result(id, content)], **fields)

    def reply(self, *blocks, id=None, sent=10, output=7, stop="end_turn", **fields):
        id = id or f"msg_{self.session}_{len(self.records)}"
        for block in assistant(*blocks)["content"]:
            usage = {"input_tokens": sent, "output_tokens": output}
            message = {"id": id, "model": self.model, "content": [block], "stop_reason": stop, "usage": usage}
            self.line("assistant", message=message, requestRef=self.request, **fields)
        self.request = None
        return self.leaf

    def attach(self, kind, wording=None, role="system", **data):
        rendered = {"rendered": [{"content": reminder(wording)}], "renderedRole": role} if wording else {}
        return self.line("attachment", attachment={"type": kind, **data}, **rendered)

    def compact(self, summary, keep=()):
        before, self.leaf = self.leaf, None
        anchor = f"{self.session}-{len(self.records) + 2}"
        metadata = {"trigger": "auto"}
        if keep:
            metadata["preservedMessages"] = {"anchorUuid": anchor, "uuids": list(keep)}
            metadata["preservedSegment"] = {"anchorUuid": anchor, "headUuid": keep[0], "tailUuid": keep[-1]}
        self.line("system", subtype="compact_boundary", logicalParentUuid=before, compactMetadata=metadata)
        return self.say(f"Earlier work.\nSummary:\n{summary}", isCompactSummary=True)

    def log(self, *messages, stored=(), betas=("one",)):
        """Log a request that sent `messages`, keeping those in `stored` in full."""
        self.note("api-request-shape", shapeHash="shape", shape=SHAPE)
        for message in stored:
            self.note("api-request-blob", hash=sha(message), message=message)
        params = {"model": self.model, "max_tokens": 100, "betas": list(betas)}
        self.request = f"request-{len(self.records)}"
        digest = sha({**params, **SHAPE, "messages": messages})
        tail = list(map(sha, messages))
        self.note("api-request", id=self.request, shapeHash="shape", params=params, keep=0, tail=tail)
        self.records[-1]["requestDigest"] = digest

    def fork(self, session, start):
        """A copy under another id, whose file opens at time `start`."""
        copy = Script(session, self.common["version"], self.model, start)
        copy.note("queue-operation", operation="dequeue")
        copy.records += [record | {"sessionId": session} for record in self.records if "uuid" in record]
        copy.leaf = self.leaf
        return copy

    def text(self):
        return "".join(json.dumps(record) + "\n" for record in self.records)

    def save(self, folder, name=None):
        path = folder / (name or f"{self.session}.jsonl")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self.text(), encoding="utf-8")
        return path

    def open(self, folder):
        return read(self.save(folder)).thread()


def current(**options):
    """A script whose version shows that it saves the wording of reminders."""
    script = Script(**options)
    script.attach("session_context", "On main.", role="user")
    return script


OPENING = reminder("On main.") + "\n"


def told(thread, *kinds):
    return [entry.text for entry in thread.entries() if entry.kind in (kinds or ("user", "assistant"))]
