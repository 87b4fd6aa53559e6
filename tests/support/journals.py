"""Read, edit and write journals in tests."""

import json

import promptkit as pk
from promptkit.capture.reader import read_wires
from promptkit.journal.schema import validate_journal
from promptkit.records.errors import Problems


def records(path):
    return [json.loads(line) for line in path.read_bytes().split(b"\n") if line]


def write(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines), encoding="utf-8")
    return path


def wires(path):
    return list(read_wires("journal", path, Problems()))


def verdicts(path):
    return [request.verdict for request in pk.replay(path).requests]


def differing(path):
    return {(one.thread, one.index) for one in pk.replay(path).requests if one.verdict != "matched"}


def transcript(path, thread=None):
    return [(entry.kind, entry.text) for entry in pk.read(path).thread(thread).entries()]


def faults(path):
    problems = Problems()
    validate_journal(path, problems)
    return [(problem.line, problem.cause) for problem in problems]


def exchange(recorder, items, *output, thread=None, purpose="turn", **fields):
    """Record one request for these items as sent faithfully, and answered with `output`."""
    request = pk.Request(**{"model": "m", "input": items, **fields})
    received = {"id": f"r{len(items)}", "output": output, "content": output}
    recorder.record(request, sent=pk.frame(request).body, received=received, thread=thread, purpose=purpose)
