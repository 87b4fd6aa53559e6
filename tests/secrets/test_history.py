import json

import pytest

from promptkit.secrets.history import masked_history_text
from promptkit.secrets.placeholders import MASK

KEY = "planted-value-41c7"
HEADERS = {"content-type": "text/html", "x-gate": KEY, "set-cookie": [KEY]}
FAILED = (
    f"status 502, url: https://gate.example/{KEY}/v1/responses?code={KEY}, see https://a.example/help/keys."
)


@pytest.mark.parametrize(
    "record",
    [
        {"type": "system", "subtype": "api_error", "error": {"status": 502, "headers": HEADERS}},
        {"type": "assistant", "isApiErrorMessage": True, "message": {"content": [{"text": FAILED}]}},
        {"type": "event_msg", "payload": {"type": "error", "message": FAILED}},
        {"type": "event_msg", "payload": {"type": "warning", "message": FAILED}},
        {"type": "event_msg", "payload": {"type": "task_complete", "error": {"message": FAILED}}},
        {"type": "session_meta", "payload": {"git": {"repository_url": f"https://me:{KEY}@git.example/a"}}},
        {"type": "message", "message": {"role": "assistant", "errorMessage": FAILED}},
        {"info": {"error": {"data": {"message": f"{KEY} is wrong", "responseHeaders": HEADERS}}}},
        {"method": "turn/completed", "params": {"turn": {"error": {"message": FAILED}}}},
    ],
)
def test_a_saved_failure_or_remote_loses_its_credentials_and_nothing_else(record):
    line = json.dumps(record) + "\r\n"
    assert masked_history_text(line) == line.replace(f"me:{KEY}@", "").replace(KEY, MASK)


@pytest.mark.parametrize(
    "record",
    [
        {"type": "tool", "state": {"status": "error", "error": FAILED}},
        {"type": "user", "message": {"content": [{"is_error": True, "content": FAILED}]}},
        {"payload": {"type": "function_call_output", "output": {"error": FAILED}}},
        {"type": "attachment", "attachment": {"type": "hook_error", "error": FAILED}},
    ],
)
def test_a_failure_that_the_model_read_is_spared(record):
    assert masked_history_text(json.dumps(record)) == json.dumps(record)


def test_a_header_that_repeats_the_threads_id_leaves_the_id_alone():
    record = {"subtype": "api_error", "error": {"headers": {"x-trace": KEY}}, "sessionId": KEY}
    assert json.loads(masked_history_text(json.dumps(record)))["sessionId"] == KEY
