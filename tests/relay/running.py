"""Start `promptkit record` as a client would."""

import json
import os
import signal
import subprocess
import sys

RECORD = [sys.executable, "-m", "promptkit", "record"]


def start(folder, script, *arguments, env=None):
    command = [*RECORD, "-o", folder, "--", sys.executable, "-c", script, *arguments]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    # A shell starts background jobs with SIGINT ignored, which `record` would inherit and respect.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return subprocess.Popen(command, env=os.environ | (env or {}), **pipes)
    finally:
        signal.signal(signal.SIGINT, before)


def records(folder):
    (log,) = folder.glob("relay-*.jsonl")
    return [json.loads(line) for line in log.read_bytes().splitlines()]
