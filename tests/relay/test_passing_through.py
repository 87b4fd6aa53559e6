import json
import os
import signal
import subprocess
import sys

import pytest

from tests.relay.running import RECORD, records, start

ECHO = "import shutil, sys; shutil.copyfileobj(sys.stdin.buffer, sys.stdout.buffer); sys.exit(7)"
COUNT_SIGNALS = """
import os, signal
awaited, number = {signal.SIGINT, signal.SIGTERM}, None
signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
print(os.isatty(0), flush=True)
while number != signal.SIGTERM:
    print(int(number := signal.sigwait(awaited)), flush=True)
"""
SIGNAL_FROM_THE_OBSERVER = """
import os, signal, sys, threading, time
from promptkit.relay.process import run_observed

def observe(sender, data):
    time.sleep(0.2)  # until the main thread waits for the command
    signal.pthread_kill(threading.get_ident(), signal.SIGTERM)

command = [sys.executable, "-c", "import os, time; os.write(1, b'.'); time.sleep(20)"]
sys.exit(-run_observed(command, os.environ, observe))
"""
SIGNAL_WHILE_STARTING = """
import os, signal, subprocess, sys
from promptkit.relay.process import run_observed

class Signalled(subprocess.Popen):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        signal.raise_signal(signal.SIGTERM)

subprocess.Popen = Signalled
command = [sys.executable, "-c", "import time; time.sleep(20)"]
sys.exit(-run_observed(command, os.environ, lambda *_: None))
"""
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


def test_bytes_and_status_pass_unchanged_and_both_directions_are_saved(tmp_path):
    sent = b'{"a":  1}\r\n\xff\x00 no json\n\n' + b"x" * 300_000 + b"\nno line end"
    process = start(tmp_path, ECHO)
    assert (process.communicate(sent)[0], process.returncode) == (sent, 7)
    header, *lines, end = records(tmp_path)
    for sender in ("client", "agent"):
        saved = [line.get("message") or line["text"] for line in lines if line["from"] == sender]
        assert saved == [{"a": 1}, "\ufffd\x00 no json", "x" * 300_000, "no line end"]
    assert (header["promptkit_relay"], end["exit"]) == (1, 7)
    assert all(header["time"] <= line["time"] <= end["time"] for line in lines)


@posix_only
def test_part_of_a_line_passes_at_once_and_a_handled_signal_reaches_the_command(tmp_path):
    script = (
        "import os, signal, sys, time; signal.signal(signal.SIGINT, lambda *_: sys.exit(42));"
        "os.write(1, b'ready'); time.sleep(60)"
    )
    with start(tmp_path, script) as process:
        assert process.stdout.read(5) == b"ready"
        process.send_signal(signal.SIGINT)
        assert process.wait() == 42


@posix_only
def test_death_by_a_signal_is_passed_on_after_the_log_is_closed(tmp_path):
    with start(tmp_path, "import os, time; os.write(1, b'.'); time.sleep(60)") as process:
        process.stdout.read(1)
        process.terminate()
        assert process.wait() == -signal.SIGTERM
    assert records(tmp_path)[-1]["exit"] == -signal.SIGTERM


@posix_only
@pytest.mark.parametrize(
    "relay", [SIGNAL_FROM_THE_OBSERVER, SIGNAL_WHILE_STARTING], ids=["on another thread", "while starting"]
)
def test_a_signal_reaches_the_command_wherever_and_whenever_it_lands(relay):
    done = subprocess.run([sys.executable, "-c", relay], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    assert done.returncode == signal.SIGTERM


@posix_only
def test_a_reader_that_leaves_breaks_the_commands_pipe(tmp_path):
    script = "import signal; signal.signal(signal.SIGPIPE, signal.SIG_DFL)\nwhile True: print('y' * 999)"
    with start(tmp_path, script) as process:
        process.stdout.read(1)
        process.stdout.close()
        assert process.wait() == -signal.SIGPIPE


def test_a_background_process_that_holds_the_pipe_is_not_waited_for(tmp_path):
    sleeper = "[sys.executable, '-c', 'import time; time.sleep(600)']"
    with start(tmp_path, f"import subprocess, sys; print(subprocess.Popen({sleeper}).pid)") as process:
        background = int(process.stdout.readline())
        try:
            assert process.wait(timeout=60) == 0
        finally:
            os.kill(background, signal.SIGTERM)


def test_credentials_reach_the_command_and_never_the_folder(tmp_path):
    login = {"id": 1, "method": "account/login/start", "params": {"type": "apiKey", "code": "open-sesame"}}
    sent = f"{json.dumps(login)}\nmy key is swordfish-swordfish\n".encode()
    process = start(tmp_path, ECHO, "--api-key", "hunter2", env={"SOME_API_KEY": "swordfish-swordfish"})
    assert process.communicate(sent)[0] == sent
    saved = json.dumps(records(tmp_path))
    assert "account/login/start" in saved
    assert not [secret for secret in ("open-sesame", "swordfish", "hunter2") if secret in saved]


def test_a_folder_of_other_files_and_a_missing_command_are_refused_before_anything_runs(cli, tmp_path):
    (tmp_path / "config.toml").write_text("mine")
    occupied = cli("record", "-o", tmp_path, "--", sys.executable)
    missing = cli("record", "-o", tmp_path / "run", "--", tmp_path / "nothing")
    assert (occupied.exit_code, missing.exit_code) == (2, 2)
    assert "holds other files" in occupied.stderr
    assert "no such command" in missing.stderr
    assert os.listdir(tmp_path) == ["config.toml"]


@pytest.mark.parametrize("name", ["journal-2026.jsonl", "journal-20260301T100000.jsonl", "relay-race.jsonl"])
def test_a_file_that_is_only_named_like_a_recording_does_not_make_one(cli, tmp_path, name):
    (tmp_path / name).write_text('{"day": 1}\n')
    assert "holds other files" in cli("record", "-o", tmp_path, "--", sys.executable).stderr


@posix_only
def test_a_terminal_stays_the_commands_input_and_its_ctrl_c_arrives_once(tmp_path):
    import fcntl
    import termios

    keyboard, terminal = os.openpty()
    with subprocess.Popen(
        [*RECORD, "-o", tmp_path, "--", sys.executable, "-c", COUNT_SIGNALS],
        stdin=terminal,
        stdout=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    ) as process:
        is_terminal = process.stdout.readline()
        os.write(keyboard, b"\x03")
        interrupt = process.stdout.readline()
        process.terminate()
        assert (is_terminal, interrupt, process.stdout.read()) == (b"True\n", b"2\n", b"15\n")
    os.close(keyboard)
    os.close(terminal)


def test_the_claude_code_session_that_spoke_is_copied_with_its_sub_agents(tmp_path):
    project = tmp_path / "claude/projects/shop"
    (project / "s1/subagents").mkdir(parents=True)
    for name in ("s1.jsonl", "s1/subagents/agent-a.jsonl", "s2.jsonl"):
        (project / name).touch()
    init = json.dumps({"type": "system", "subtype": "init", "session_id": "s1"})
    start(
        tmp_path / "run", f"print({init!r})", env={"CLAUDE_CONFIG_DIR": str(tmp_path / "claude")}
    ).communicate()
    copied = (tmp_path / "run/projects").rglob("*.jsonl")
    assert sorted(path.name for path in copied) == ["agent-a.jsonl", "s1.jsonl"]


@pytest.mark.parametrize("own", [{}, {"CODEX_EXEC_SERVER_URL": "none"}])
def test_a_codex_that_a_script_starts_is_kept_off_its_background_server(tmp_path, own):
    printed, _ = start(
        tmp_path / "run", "import os; print(os.environ['CODEX_EXEC_SERVER_URL'])", env=own
    ).communicate()
    assert printed.decode().strip() == own.get("CODEX_EXEC_SERVER_URL", "")
