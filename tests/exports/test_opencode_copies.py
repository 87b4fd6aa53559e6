"""Redaction reaches what opencode keeps as bytes, in base64 or in files of its own."""

import base64
import json

import pytest

import promptkit as pk
from tests.agents.opencode_databases import Database, text
from tests.exports.credentials import KEY
from tests.exports.test_redaction import everything

HASH, PICTURE = "f" * 64, b"\x89PNG a screenshot of a password"


def redacted(folder):
    pk.export(folder / "in", folder / "out", format="native", redact=True)
    return json.dumps(pk.read(folder / "out").thread().rebuild().body)


@pytest.mark.parametrize("place", ["data", "address", "blob"])
def test_an_attached_text_is_redacted_and_a_picture_replaced(tmp_path, place):
    content = f"REGION=north\nKEY={KEY}\n".encode()
    encoded = base64.b64encode(content).decode()
    saved = {
        "data": {"data": encoded},
        "address": {"uri": f"data:text/plain;base64,{encoded}"},
        "blob": {"uri": "blob:" + "e" * 64},
    }
    database = Database(tmp_path / "in" / "opencode.db")
    database.session("a", version=2)
    for hash, data in ((HASH, PICTURE), ("e" * 64, content)):
        database.insert("blob", hash, data)
        database.insert("blob_ref", "a", hash)
    files = [
        {"mime": "text/plain", "name": ".env"} | saved[place],
        {"mime": "image/png", "uri": f"blob:{HASH}"},
    ]
    database.step("a", "user", text="One?", files=files)
    database.step("a", "assistant", content=[text("One.")])
    database.close()
    body = redacted(tmp_path)
    assert "REGION=north\\nKEY=[REDACTED:openai-key:" in body
    assert '"data": "[REDACTED:image:' in body
    assert not [one for one in (KEY, encoded, "a screenshot") if one in everything(tmp_path / "out")]


def test_the_parts_of_the_oldest_storage_are_redacted(tmp_path):
    files = {
        "session/p/ses_1": {"id": "ses_1", "directory": "/shop", "time": {"created": 1}},
        "message/ses_1/msg_1": {"role": "user", "time": {"created": 2}},
        "part/msg_1/prt_1": text(f"Use {KEY}"),
        "message/ses_1/msg_2": {"role": "assistant", "providerID": "anthropic", "time": {"created": 3}},
    }
    for name, value in files.items():
        path = tmp_path / "in" / "opencode" / "storage" / f"{name}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(value))
    assert "Use [REDACTED:openai-key:" in redacted(tmp_path)
    assert KEY not in everything(tmp_path / "out")
