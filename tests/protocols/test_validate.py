import json

import pytest

from promptkit.fixtures import EXAMPLE
from promptkit.inventory.stub import StubServer
from tests.protocols.logs import write

START = {"id": 1, "method": "thread/start", "params": {"cwd": "/w"}}


def schemas(folder, params):
    request = {
        "properties": {"method": {"enum": ["thread/start"]}, "params": {"$ref": "#/definitions/StartParams"}}
    }
    definitions = {
        "ClientRequest": {"oneOf": [request]},
        "StartParams": params,
        "StartResponse": {"required": ["thread"]},
    }
    path = folder / "bundle.json"
    path.write_text(json.dumps({"definitions": definitions}))
    return path


def test_each_invalid_message_is_named_with_its_line(cli, tmp_path):
    messages = [START, {"id": 1, "result": {}}, START | {"params": {"cwd": 3}}, {"method": "thread/melt"}]
    log = write(tmp_path / "log", messages)
    result = cli("validate", log, "--schemas", schemas(tmp_path, {"properties": {"cwd": {"type": "string"}}}))
    assert result.exit_code == 1
    assert result.stdout.splitlines() == [
        f"{log}:2: response to thread/start: 'thread' is a required property at /result",
        f"{log}:3: thread/start: 3 is not of type 'string' at /params/cwd",
        f"{log}:4: thread/melt: the schemas know no such method",
        f"{log}: 3 errors",
    ]


def test_a_remote_reference_is_refused_and_never_fetched(cli, tmp_path):
    with StubServer(list) as server:
        connections = []
        server.verify_request = lambda *connection: connections.append(connection)
        bundle = schemas(tmp_path, {"$ref": f"{server.base_url}/schema"})
        result = cli("validate", write(tmp_path / "log", [START]), "--schemas", bundle)
    assert (result.exit_code, connections) == (2, [])
    assert "remote references are off" in result.stderr


def test_a_real_codex_supplies_its_schemas(cli, tmp_path, codex_binary):
    item = {"type": "agentMessage", "id": "i", "text": 5}
    params = {"threadId": "t", "turnId": "1", "completedAtMs": 1, "item": item}
    log = write(tmp_path / "log", [START, {"method": "item/completed", "params": params}])
    (checked,) = json.loads(cli("validate", log, "--codex", codex_binary, "--json").stdout)["files"]
    assert checked["errors"] == [
        {"line": 2, "cause": "item/completed: 5 is not of type 'string' at /params/item/text"}
    ]


def test_a_promptkit_journal_needs_no_flags(cli, tmp_path):
    assert cli("validate", EXAMPLE).exit_code == 0
    damaged = tmp_path / "journal"
    damaged.write_bytes(EXAMPLE.read_bytes() + b'{"type": "daydream"}\n')
    assert cli("validate", damaged).exit_code == 1


@pytest.mark.parametrize(
    ("message", "cause"),
    [(START, "needs --codex BINARY or --schemas"), ({"type": "turn.started"}, "nothing to validate")],
)
def test_a_run_that_can_check_nothing_fails(cli, tmp_path, message, cause):
    result = cli("validate", write(tmp_path / "log", [message]))
    assert result.exit_code == 2
    assert cause in result.stderr
