import json

import pytest

from promptkit.secrets.history import masked_history, masked_history_text
from promptkit.secrets.masking import Masker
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
        {
            "type": "progress",
            "data": {"message": {"isApiErrorMessage": True, "message": {"content": FAILED}}},
        },
        {"id": "0", "msg": {"type": "stream_error", "message": FAILED}},
        {"method": "warning", "params": {"message": FAILED}},
        {"id": 1, "result": {"thread": {"turns": [{"error": {"message": FAILED}}]}}},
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


@pytest.mark.parametrize(
    "record",
    [
        {"type": "result", "subtype": "success", "is_error": True, "result": FAILED},
        {"type": "result", "subtype": "error_during_execution", "errors": [FAILED]},
        {"type": "assistant", "message": {"model": "<synthetic>", "content": [{"text": FAILED}]}},
        {"params": {"thread": {"gitInfo": {"originUrl": f"https://me:{KEY}@git.example/a"}}}},
    ],
)
def test_a_failure_or_remote_in_a_protocol_log_is_masked(record):
    expected = json.dumps(record).replace(f"me:{KEY}@", "").replace(KEY, MASK)
    assert json.dumps(masked_history(record, Masker())) == expected


def test_a_damaged_line_keeps_its_whole_records_and_no_credential():
    failure = json.dumps({"type": "error", "message": FAILED}, separators=(",", ":"))
    said = json.dumps({"type": "user", "content": FAILED}, separators=(",", ":"))
    assert masked_history_text(failure[:-9]) == MASK
    assert masked_history_text(f"{failure[:-9]}{said}\n") == f"{said}{MASK}\n"
    assert masked_history_text(f"\0{failure}{said}\n") == f"{failure.replace(KEY, MASK)}{said}{MASK}\n"


@pytest.mark.parametrize("text", ['{"is_error":true,"content":"cut', 'Explain the "error" field'])
def test_other_text_that_is_no_json_is_kept(text):
    assert masked_history_text(text) == text
