import json

import pytest

from promptkit.agents.discovery import detect
from promptkit.files.formats import Format

LONG = "x" * 600_000
RECORDS = {
    "codex": {"timestamp": "t", "type": "session_meta", "payload": {"id": "i", "instructions": LONG}},
    "claude": {"parentUuid": None, "type": "user", "message": {"content": LONG}, "sessionId": "s"},
    Format.CLAUDE_STREAM: {"type": "user", "message": {"content": LONG}, "session_id": "s"},
    Format.CLAUDE_TAP: {"capture": {}, "request": {"path": "/", "body": {"text": LONG}}, "response": {}},
    Format.APP_SERVER: {"method": "turn/start", "params": {"input": LONG}},
    Format.ACP: {"method": "session/prompt", "params": {"prompt": LONG}},
    Format.HAR: {"log": {"comment": LONG[:9000], "entries": []}},
}


@pytest.mark.parametrize("format", RECORDS)
@pytest.mark.parametrize("order", [list, sorted, reversed])
def test_a_long_first_record_is_told_in_any_key_order(tmp_path, format, order):
    record = RECORDS[format]
    path = tmp_path / "file"
    path.write_text(json.dumps({key: record[key] for key in order(record)}) + "\n")
    assert detect(path) is format


@pytest.mark.parametrize(
    "text",
    [
        '{"log": {"level": "debug"}}',
        '{"trace_id": "t", "rollout_id": "r"}',
        json.dumps({"padding": LONG, "quoted": {"type": "thread.started"}}),
        '{"request": {"body": 1}, "response": 2}',
        LONG,
    ],
    ids=["logging settings", "trace manifest", "nested record", "another log", "plain text"],
)
def test_other_files_are_not_claimed(tmp_path, text):
    path = tmp_path / "file"
    path.write_text(text)
    assert detect(path) is None
