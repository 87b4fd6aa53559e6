"""Start `promptkit record` as a client would."""

import json
import os
import subprocess
import sys

RECORD = [sys.executable, "-m", "promptkit", "record"]


def start(folder, script, *arguments, env=None):
    command = [*RECORD, "-o", folder, "--", sys.executable, "-c", script, *arguments]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(command, env=os.environ | (env or {}), **pipes)


def records(folder):
    (journal,) = folder.glob("relay-*.jsonl")
    return [json.loads(line) for line in journal.read_bytes().splitlines()]
