import errno
import threading
from pathlib import Path

import pytest

import promptkit
from promptkit.records.errors import InputError, Problems
from promptkit.records.usage import Usage
from promptkit.relay import log as relay_log
from promptkit.relay.masks import ProtocolMasker
from promptkit.secrets.masking import Masker
from promptkit.secrets.placeholders import MASK
from tests.relay.running import records

STORED = Path(__file__).with_name("stored") / "relay-1.jsonl"


@pytest.fixture
def problems():
    return Problems()


@pytest.fixture
def log(tmp_path, problems):
    return relay_log.RelayLog(tmp_path / "relay-1.jsonl", ProtocolMasker(["agent"], {}), problems)


def contents(folder):
    return [record.get("text") or record["omitted"] for record in records(folder)[1:-1]]


def test_a_line_over_the_limit_is_named_and_the_next_is_kept(log, problems, tmp_path, monkeypatch):
    monkeypatch.setattr(relay_log, "MAX_LINE_BYTES", 1 << 20)
    for data in (b"a" * 900_000, b"a" * 900_000 + b"\nne", b"xt\n"):
        log.observe("agent", data)
    log.close(0)
    omitted = "1800000 bytes from the agent: the line is over the limit of 1 MiB"
    assert contents(tmp_path) == [omitted, "next"]
    assert [problem.cause for problem in problems] == [f"the relay left out {omitted}"]


def test_a_stalled_disk_drops_bytes_and_never_blocks(log, tmp_path, monkeypatch):
    monkeypatch.setattr(relay_log, "MAX_BACKLOG_BYTES", 10)
    disk, write = threading.Event(), log._write
    monkeypatch.setattr(log, "_write", lambda record: disk.wait() and write(record))
    for data in (b"first\n", b"dropped\n", b"x\ny\n"):
        log.observe("agent", data)
    disk.set()
    log.close(0)
    assert contents(tmp_path) == [
        "first",
        "9 bytes from the agent: they came faster than they could be saved",
        "y",
    ]


def test_a_full_disk_is_reported_and_never_raised(log, problems, monkeypatch):
    def full(record):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(log, "_write", full)
    log.observe("agent", b"one\n")
    log.close(0)
    log.observe("agent", b"two\n")
    (problem,) = problems
    assert "No space left on device); the rest of the run is left out" in problem.cause


@pytest.mark.parametrize(
    ("command", "saved"),
    [
        (["--api-key", "abc", "go"], ["--api-key", MASK, "go"]),
        (["--token=abc", "API_KEY=abc"], [f"--token={MASK}", f"API_KEY={MASK}"]),
        (["-c", 'providers.a.http_headers.X="abc"'], ["-c", f"providers.a.http_headers.X={MASK}"]),
        (["use sk-" + "A1" * 15], [f"use {MASK}"]),
        (["--max-tokens", "9", "-c", "model=m"], ["--max-tokens", "9", "-c", "model=m"]),
    ],
)
def test_key_like_arguments_are_masked(command, saved):
    assert ProtocolMasker(command, {}).masked_command == saved


def test_settings_are_masked_by_name_and_keep_their_shape():
    params = {
        "env": [{"name": "A", "value": "1"}],
        "bearer_token": "2",
        "tokenUsage": {"inputTokens": 3},
        "cwd": "/w",
    }
    masked = ProtocolMasker([], {}).message("client", {"method": "session/new", "params": params})["params"]
    assert masked == params | {"env": [{"name": "A", "value": MASK}], "bearer_token": MASK}


def test_only_the_answer_to_a_login_is_masked_when_ids_collide():
    masks = ProtocolMasker([], {})
    masks.message("agent", {"id": 1, "method": "account/chatgptAuthTokens/refresh"})
    answer = {"id": 1, "result": {"value": "v"}}
    assert masks.message("agent", answer) == answer
    assert masks.message("client", answer)["result"] == {"value": MASK}


def test_a_login_commands_input_is_never_kept():
    assert ProtocolMasker(["codex", "login", "--with-api-key"], {}).line("abc") == MASK


def test_a_version_1_log_opens():
    history = promptkit.read(STORED)
    thread = history.thread()
    assert [(entry.kind, entry.text) for entry in thread.entries()] == [
        ("user", "Count the kettles."),
        ("user", "And the lanterns."),
        ("assistant", "Three kettles and two lanterns."),
        ("turn_end", ""),
    ]
    (steer,) = thread.steers()
    assert (steer.state, steer.time.isoformat()) == ("committed", "2026-03-01T10:00:05+00:00")
    assert list(thread.entries())[-1].usage == Usage(input=120, cached_input=20, output=9)
    assert [problem.line for problem in history.problems] == [11]


def test_a_later_version_is_refused(tmp_path):
    path = tmp_path / "relay.jsonl"
    path.write_text(STORED.read_text().replace('"promptkit_relay":1', '"promptkit_relay":2'))
    with pytest.raises(InputError, match="version 2 is not known"):
        promptkit.read(path)


def test_a_key_that_only_the_proxy_saw_leaves_the_finished_log(log, problems, tmp_path):
    log.observe("agent", b'bad key planted-41c7\n{"result": "planted-41c7?", "model": "gpt-6-luna"}\n')
    log.close(0)
    masker = Masker()
    masker.headers({"x-gate": "planted-41c7", "x-deployment": "gpt-6-luna"})
    relay_log.mask_again(tmp_path / "relay-1.jsonl", masker, problems)
    _, line, message, end = records(tmp_path)
    assert (line["text"], end["exit"]) == (f"bad key {MASK}", 0)
    assert message["message"] == {"result": f"{MASK}?", "model": "gpt-6-luna"}


def test_the_address_in_an_agents_error_is_masked():
    failure = {"type": "error", "message": "502, url: https://a.example/v1/responses?code=letmein"}
    assert ProtocolMasker([], {}).message("agent", failure)["message"].endswith(f"?code={MASK}")
