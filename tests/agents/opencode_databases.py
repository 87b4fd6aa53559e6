"""Invented opencode databases."""

import json
import sqlite3
from itertools import count
from pathlib import Path

SECRET = "secret-of-the-account"
_SESSION = "id, parent_id, directory, title, version, time_created, time_updated"
_TABLES = {
    "session": _SESSION,
    "message": "id, session_id, time_created, data",
    "part": "id, message_id, session_id, data",
    "event": "aggregate_id, seq, type, data",
    "session_v2": f"{_SESSION}, fork_session_id",
    "session_message": "id, session_id, type, seq, time_created, data",
    "session_part": "message_id, session_id, ordinal, data",
    "instruction_state": "session_id, epoch_start, initial_values",
    "instruction_blob": "hash, value",
    "blob_ref": "session_id, hash",
    "blob": "hash, data",
    "credential": "value",
    "account": "token",
}


def tokens(sent=10, cached=0, output=5, reasoning=0):
    return {"input": sent, "output": output, "reasoning": reasoning, "cache": {"read": cached, "write": 0}}


def text(words, **fields):
    return {"type": "text", "text": words} | fields


class Database:
    release = "1.19.5"

    def __init__(self, path=None, journal="wal"):
        self.path = path or Path.home() / ".local" / "share" / "opencode" / "opencode.db"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.connection = sqlite3.connect(self.path, isolation_level=None)
        self.connection.executescript(f"PRAGMA journal_mode = {journal}; PRAGMA synchronous = OFF")
        for table, columns in _TABLES.items():
            self.connection.execute(f"CREATE TABLE IF NOT EXISTS {table} ({columns})")
        self.insert("credential", SECRET)
        self.insert("account", SECRET)
        self._clock = count(1_793_000_000_000, 1000)

    def now(self):
        return next(self._clock)

    def insert(self, table, *values):
        values = [json.dumps(value) if isinstance(value, dict | list) else value for value in values]
        self.connection.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(values))})", values)

    def session(self, id, version=1, parent=None, fork=None, created=None, title="New session - today"):
        row = (
            id,
            parent,
            "/shop",
            title,
            self.release if version == 1 else "2.2.5",
            created or self.now(),
            self.now(),
        )
        self.insert(*(("session", *row) if version == 1 else ("session_v2", *row, fork)))

    def message(self, session, role, *parts, time=None, **data):
        """A message of version 1."""
        time, id = time or self.now(), f"msg_{self.now()}"
        if role == "assistant":
            data = {
                "providerID": "anthropic",
                "modelID": "claude-opus-5-5",
                "tokens": tokens(),
                "finish": "stop",
            } | data
            parts = ({"type": "step-start"}, *parts)
        self.insert("message", id, session, time, {"role": role} | data)
        for part in parts:
            self.insert("part", f"prt_{self.now()}", id, session, part)
        return id

    def undo(self, session, count):
        """Remove the last messages of version 1, of which only the events then remain."""
        query = "SELECT id, time_created, data FROM message WHERE session_id = ? ORDER BY time_created"
        messages = self.connection.execute(query, [session]).fetchall()[-count:]
        for id, time, data in messages:
            info = json.loads(data) | {"id": id, "time": {"created": time}}
            self.insert("event", session, time, "message.updated.1", {"info": info})
            for part, saved in self.connection.execute(
                "SELECT id, data FROM part WHERE message_id = ?", [id]
            ):
                saved = json.loads(saved) | {"id": part, "messageID": id}
                self.insert("event", session, time + 1, "message.part.updated.1", {"part": saved})
        for id, _, _ in messages:
            self.insert("event", session, self.now(), "message.removed.1", {"messageID": id})
            self.connection.execute("DELETE FROM message WHERE id = ?", [id])
            self.connection.execute("DELETE FROM part WHERE message_id = ?", [id])

    def step(self, session, type, time=None, **data):
        """A message of version 2."""
        order = self.now()
        if type in ("assistant", "compaction"):
            data = {"model": {"providerID": "anthropic", "id": "claude-opus-5-5"}, "tokens": tokens()} | data
        self.insert("session_message", f"msg_{order}", session, type, order, time or order, data)
        return f"msg_{order}"

    def close(self):
        self.connection.close()
        return self.path
