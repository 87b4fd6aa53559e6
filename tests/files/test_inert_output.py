"""No name of a file, a model, a tool or a project can act on a terminal or forge a line."""

import json
import os
import re

import pytest

from tests.capture import traffic
from tests.exports.homes import ROOT, call, prompt, reply, result, write_session

HOSTILE = "\nFORGED\x1b[31m\x9b\u202e"
COMMANDS = [
    *("ls RUN", "show RUN", "show HAR", "usage RUN", "usage RUN --by model", "search teapots RUN"),
    *("context RUN", "context RUN --request 2", "cache RUN", "cache RUN --summary", "steering RUN"),
    *("compaction RUN", "render RUN", "render RUN --all", "blame RUN", "blame RUN --find teapots"),
    *("replay RUN", "diff RUN#1 RUN#2", "diff RUN HAR", "export RUN", "export RUN --format atif"),
    *("export RUN -o RUN.md", "ls RUN --json", "validate RUN", "ls RUN.absent", "ls RUN RUN"),
]


@pytest.mark.skipif(os.name == "nt", reason="no file can have such a name")
@pytest.mark.parametrize("command", COMMANDS)
def test_a_name_stays_inert(cli, tmp_path, command):
    run = tmp_path / f"run{HOSTILE}"
    lines = [
        prompt("Count teapots."),
        reply("m1", call("c", f"Bash{HOSTILE}")),
        result("c", "2"),
        reply("m2", "2"),
    ]
    for line in lines:
        line |= {"cwd": f"/shop{HOSTILE}", "gitBranch": HOSTILE}
        line["message"]["model"] = f"model{HOSTILE}"
    with write_session(run, ROOT, lines).open("a") as transcript:
        transcript.write(json.dumps({"type": HOSTILE}) + "\n")
    body = {"model": HOSTILE, HOSTILE: 1, "tools": [{"name": HOSTILE}], "input": [traffic.user("Hi.")]}
    traffic.write_har(run, traffic.post(body, ""))
    words = [word.replace("HAR", "RUN/capture.har").replace("RUN", str(run)) for word in command.split()]
    done = cli(*words)
    assert isinstance(done.exception, SystemExit | None)
    assert done.output
    assert not re.search("[\x1b\x9b\u202e]|^FORGED", done.output, re.MULTILINE)
