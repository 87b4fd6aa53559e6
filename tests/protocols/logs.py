"""Write small invented protocol logs, and read them back."""

import json

import promptkit


def write(path, messages):
    path.write_text("".join(json.dumps(message) + "\n" for message in messages))
    return path


def opened(folder, *messages):
    return promptkit.read(write(folder / "log.jsonl", messages))


def outline(thread):
    """Each entry's kind, text and state, without the parts that are empty."""
    return [
        tuple(filter(None, (entry.kind, entry.text, entry.status or entry.steering)))
        for entry in thread.entries()
    ]


def spent(thread):
    return [entry.usage for entry in thread.entries() if entry.kind == "turn_end" and not entry.inherited]
