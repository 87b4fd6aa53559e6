import pytest

from promptkit.agents.discovery import detect
from tests.agents.files import write_lines

INIT = {"type": "system", "subtype": "init", "session_id": "s"}
REPLY = {"type": "assistant", "session_id": "s", "message": {"id": "m", "role": "assistant", "content": []}}
RESULT = {"type": "result", "session_id": "s", "usage": {"input_tokens": 5}}
NOTICE = {"uuid": "u", "parentUuid": None, "type": "system", "isSidechain": True, "sessionId": "s"}
MESSAGE = {"type": "message", "id": "b", "parentId": "a", "timestamp": "2026-10-18T10:00:00Z"}


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        ([INIT | {"qwen_code_version": "0.11.0"}, REPLY, RESULT], None),
        ([INIT | {"mcp_servers": []}, REPLY, RESULT], None),
        ([INIT | {"apiKeySource": "login"}, REPLY, RESULT], None),
        ([INIT | {"apiKeySource": "none", "mcp_servers": []}], "claude-stream"),
        ([INIT | {"mcp_servers": [], "claude_code_version": "2.1.358"}], "claude-stream"),
        ([REPLY, RESULT], "claude-stream"),
        ([NOTICE], None),
        ([NOTICE | {"userType": "external"}], "claude"),
        ([MESSAGE | {"message": {"role": "user"}}], None),
        ([MESSAGE | {"message": {"role": "user", "timestamp": 1}}], "pi"),
    ],
)
def test_a_file_needs_an_agents_own_marks_and_not_just_its_outline(tmp_path, records, expected):
    path = write_lines(tmp_path / "log.jsonl", records)
    assert detect(path) == expected
