"""`record` in a terminal."""

import contextlib
import os
import signal
import subprocess
import sys

import pytest

from promptkit.agents.registry import agents
from tests.relay.running import RECORD, records

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")


@contextlib.contextmanager
def in_terminal(folder, script, *arguments):
    keyboard, terminal = os.openpty()
    command = [*RECORD, "-o", folder, "--", sys.executable, "-c", script, *arguments]
    with subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=subprocess.DEVNULL) as process:
        os.close(terminal)
        with open(keyboard, "r+b", buffering=0) as screen:
            yield process, screen


@pytest.mark.parametrize(("flags", "has_terminal"), [([], True), (["--output-format=stream-json"], False)])
def test_the_command_gets_the_terminal_unless_it_is_asked_for_json(tmp_path, flags, has_terminal):
    with in_terminal(tmp_path, "import os; print(os.isatty(0), os.isatty(1))", *flags) as (process, screen):
        assert screen.readline().split() == [b"True", str(has_terminal).encode()]
        assert process.wait() == 0
    assert [line["text"] for line in records(tmp_path)[1:-1]] == ([] if has_terminal else ["True False"])


def test_record_stops_and_goes_on_with_a_command_that_stops_itself(tmp_path):
    script = "import signal; signal.raise_signal(signal.SIGSTOP); exit(7)"
    with in_terminal(tmp_path, script) as (process, _):
        assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
        process.send_signal(signal.SIGCONT)
        assert process.wait(30) == 7


def test_what_an_agent_dumps_is_for_its_owner_alone(tmp_path):
    script = """
import os, pathlib
os.umask(0o022)
dump = pathlib.Path(os.environ["OTEL_LOG_RAW_API_BODIES"].removeprefix("file:"))
assert dump.parent.stat().st_mode & 0o077 == 0
dump.mkdir()
(dump / "1.request.json").write_text("{}")
"""
    with in_terminal(tmp_path, script) as (process, _):
        assert process.wait() == 0
    assert len(list(tmp_path.glob("trace/*/1.request.json"))) == 1
    assert {path.stat().st_mode & 0o077 for path in tmp_path.rglob("*")} == {0}


@pytest.mark.parametrize(
    ("flag", "arguments", "added"),
    [
        ("--no-daemon", [], True),
        ("--no-daemon", ["resume", "--last"], True),
        ("--no-daemon", ["exec", "resume"], False),
        ("--no-daemon", ["--no-daemon"], False),
        ("--no-daemon", ["--remote=ws://localhost"], False),
        ("--older", [], False),
    ],
)
def test_codex_is_kept_off_its_background_server_where_it_has_one(tmp_path, flag, arguments, added):
    codex = tmp_path / "codex"
    codex.write_text(
        f"#!/bin/sh\necho 'Commands:\n  exec    Run\n  resume  Resume\nOptions:\n      {flag}'\n"
    )
    codex.chmod(0o755)
    command = agents()["codex"].interactive_command([str(codex), *arguments])
    assert command == [str(codex), *["--no-daemon"] * added, *arguments]
