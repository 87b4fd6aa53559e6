"""Commands as a shell meets them, in real processes."""

import os
import signal
import subprocess
import sys

import pytest

import promptkit
from promptkit.cli.main import main
from tests.support.rollouts import Rollout

PROMPTKIT = [sys.executable, "-m", "promptkit"]


def run(*arguments, **environment):
    return subprocess.run(
        [*PROMPTKIT, *map(str, arguments)], capture_output=True, env=os.environ | environment
    )


@pytest.fixture
def printing(tmp_path):
    """A command that is blocked on a full pipe."""
    path = Rollout().turn("word\n" * 200_000, "b").save(tmp_path)
    with subprocess.Popen(
        [*PROMPTKIT, "show", path],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        process.stdout.readline()
        yield process


def test_a_closed_pipe_ends_a_command_quietly(printing):
    printing.stdout.close()

    assert (printing.stderr.read(), printing.wait()) == (b"", 141)


def test_ctrl_c_ends_a_command_quietly(printing):
    printing.send_signal(signal.SIGINT)

    assert (printing.communicate()[1], printing.returncode) == (b"", 130)


def test_output_is_utf8_without_colour_whatever_the_locale(tmp_path):
    shown = run(
        "show", Rollout().turn("漢🙂", "b").save(tmp_path / "données"), PYTHONIOENCODING="cp1252"
    ).stdout

    assert "漢🙂".encode() in shown and b"\x1b" not in shown


def test_the_version_is_printed(cli):
    assert cli("--version").stdout == f"promptkit {promptkit.__version__}\n"


@pytest.mark.parametrize(("words", "offered"), [("rep", "plain,replay"), ("render --fr", "plain,--framing")])
def test_the_shell_can_complete_commands_and_flags(words, offered):
    line = f"promptkit {words}"

    done = run(_PROMPTKIT_COMPLETE="bash_complete", COMP_WORDS=line, COMP_CWORD=str(line.count(" ")))

    assert done.stdout.decode().split() == [offered]


def test_help_imports_no_heavy_library():
    imported = run("--help", PYTHONPROFILEIMPORTTIME="1").stderr.decode().split()

    assert "click" in imported and not {"pydantic", "msgspec", "textual", "jinja2"} & set(imported)


def test_a_flag_takes_the_same_kind_of_value_in_every_command():
    kinds = {}
    for name in main.list_commands(None):
        for option in main.get_command(None, name).params:
            for flag in (flag for flag in option.opts if flag.startswith("-")):
                kinds.setdefault(flag, set()).add((option.is_flag, max(option.opts, key=len)))

    assert {flag: found for flag, found in kinds.items() if len(found) > 1} == {}
