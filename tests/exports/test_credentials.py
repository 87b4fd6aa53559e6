"""The credentials that carried a request stay out of every export, whether or not it is redacted."""

import base64
import gzip
import json

import pytest
import yaml

import promptkit as pk
from promptkit.journal.pieces import PieceStore
from promptkit.secrets.placeholders import MASK
from tests.agents.opencode_databases import Database
from tests.capture import traffic
from tests.capture.test_other_formats import started, write_trace
from tests.exports.homes import ROOT, prompt, reply, write_codex_home, write_session
from tests.exports.test_redaction import everything
from tests.support import journals

PLANTED = "planted-value"
HEADERS = {name: f"{PLANTED}-{number}a" for number, name in enumerate(["Authorization", "Cookie", "X-Gate"])}
URL = f"https://me:{PLANTED}-4a@model.test/v1/responses?api-version=1&sig={PLANTED}-5a"
SERVER = {"type": "mcp", "server_label": "ledger", "authorization": f"{PLANTED}-6a"}
BODY = {"model": "m", "tools": [SERVER], "input": [traffic.user("How many teapots?")]}
FOUND = {"type": "tool_search_output", "id": "t", "tools": [SERVER]}
REPLY = {"id": "resp_1", "object": "response", "status": "completed", "output": [FOUND, traffic.said("Two.")]}
STREAM = traffic.sse([{"type": "response.completed", "response": REPLY}])


def pairs(table):
    return [{"name": name, "value": value} for name, value in table.items()]


def entry(url=URL, sent=BODY, received=STREAM, status=200):
    request = {"method": "POST", "url": url, "headers": pairs(HEADERS), "cookies": pairs(HEADERS)}
    request |= {"queryString": pairs({"sig": f"{PLANTED}-5a"}), "headersText": f"X: {PLANTED}"}
    request["postData"] = {"mimeType": "", "text": sent if isinstance(sent, str) else json.dumps(sent)}
    packed = base64.b64encode(gzip.compress(received.encode())).decode()
    response = {"status": status, "headers": pairs({"Set-Cookie": PLANTED}), "redirectURL": URL}
    return {"request": request, "response": response | {"content": {"text": packed, "encoding": "base64"}}}


def har():
    login = json.dumps({"refresh_token": PLANTED, "account": {"raw_key": PLANTED}})
    entries = [
        entry(),
        entry("https://login.test/token", f"grant_type=code&code={PLANTED}", login),
        entry(
            "https://model.test/v1/realtime/client_secrets",
            {"session": {"model": "m"}},
            json.dumps({"value": "ek_" + "0a1b" * 8}),
        ),
    ]
    return json.dumps({"log": {"version": "1.2", "pages": [{"title": URL}], "entries": entries}})


def cassette():
    request = {"method": "POST", "uri": URL, "parsed_body": BODY}
    request["headers"] = {name: [value] for name, value in HEADERS.items()}
    response = {
        "body": {"string": gzip.compress(STREAM.encode())},
        "headers": {"set-cookie": [PLANTED.encode()]},
    }
    return yaml.safe_dump({"interactions": [{"request": request, "response": response}], "version": 1})


def tap():
    request = {"method": "POST", "path": f"/v1/responses?key={PLANTED}", "headers": HEADERS, "body": BODY}
    response = {"status": 200, "headers": HEADERS, "body": REPLY}
    return (
        json.dumps({"request_id": "1", "request": request, "response": response, "upstream_base_url": URL})
        + "\n"
    )


def readable(output):
    """All that an export holds, with its encoded bodies expanded."""
    return everything(output) + (
        str(traffic.read(output / "capture")) if (output / "capture").exists() else ""
    )


@pytest.mark.parametrize("redact", [False, True])
@pytest.mark.parametrize("format", ["native", "markdown", "atif", "parquet"])
@pytest.mark.parametrize("capture", [har, cassette, tap])
def test_no_export_of_a_capture_holds_a_credential(tmp_path, capture, format, redact):
    (tmp_path / "capture").write_text(capture())
    pk.export(tmp_path / "capture", tmp_path / "out", format=format, redact=redact)
    written = readable(tmp_path / "out")
    assert PLANTED not in written
    assert "How many teapots?" in written
    assert "Two." in written


@pytest.mark.parametrize("format", ["native", "markdown"])
def test_a_key_that_a_server_quotes_in_an_error_is_masked(tmp_path, format):
    refusal = json.dumps({"error": {"message": f"{HEADERS['X-Gate']} is wrong"}})
    traffic.write_har(tmp_path, entry(received=refusal, status=401), entry())
    pk.export(tmp_path / "capture.har", tmp_path / "out", format=format)
    assert f"{MASK} is wrong" in everything(tmp_path / "out")


def test_a_copy_keeps_the_headers_and_fields_that_are_known_to_be_harmless(tmp_path):
    kept = entry()
    kept["request"]["headers"] += pairs({"Thread-Id": "t1", "Originator": "codex"})
    traffic.write_har(tmp_path, kept)
    pk.export(tmp_path / "capture.har", tmp_path / "out", format="native")
    (copied,) = json.loads((tmp_path / "out" / "capture.har").read_text())["log"]["entries"]
    assert copied["request"]["url"] == f"https://model.test/v1/responses?api-version=1&sig={MASK}"
    assert pk.read(tmp_path / "out").thread().info.id == "t1"


def test_redaction_hides_a_gateways_key_that_the_conversation_repeats(tmp_path):
    repeated = entry(sent={"model": "m", "input": [traffic.user(f"I use {PLANTED}-7a.")]})
    repeated["request"]["headers"] += pairs({"Ocp-Apim-Subscription-Key": f"{PLANTED}-7a"})
    traffic.write_har(tmp_path, repeated)
    pk.export(tmp_path / "capture.har", tmp_path / "out.md", redact=True)
    assert "I use [REDACTED:secret:" in (tmp_path / "out.md").read_text()


@pytest.mark.parametrize("damaged", [lambda: har()[:-300], lambda: tap() + tap()[:300] + "\n"])
def test_the_copy_of_a_damaged_capture_holds_no_credential_and_is_still_damaged(tmp_path, damaged):
    (tmp_path / "capture").write_text(damaged())
    pk.export(tmp_path / "capture", tmp_path / "out", format="native")
    assert PLANTED not in readable(tmp_path / "out")
    assert "How many teapots?" in readable(tmp_path / "out")
    last = (tmp_path / "out" / "capture").read_text().splitlines()[-1]
    with pytest.raises(json.JSONDecodeError):
        json.loads(last)


def test_the_copy_of_a_protocol_log_loses_its_login_and_servers_and_keeps_its_conversation(tmp_path):
    said = {"type": "text", "text": "PASSWORD=not-for-masking-1"}
    servers = [{"name": "a", "args": ["--token", PLANTED], "env": pairs({"A": PLANTED})}]
    lines = [
        {"id": 1, "method": "authenticate", "params": {"methodId": "key", "_meta": {"value": PLANTED}}},
        {"id": 2, "method": "session/new", "params": {"cwd": "/w", "mcpServers": servers}},
        {"id": 2, "result": {"sessionId": "s"}},
        {"id": 3, "method": "session/prompt", "params": {"sessionId": "s", "prompt": [said]}},
    ]
    journals.write(tmp_path / "acp.jsonl", lines)
    pk.export(tmp_path / "acp.jsonl", tmp_path / "out", format="native")
    assert PLANTED not in everything(tmp_path / "out")
    assert dict(journals.transcript(tmp_path / "out" / "acp.jsonl"))["user"] == said["text"]


def test_the_copy_of_a_journal_loses_what_its_writer_did_not_mask(tmp_path):
    path = tmp_path / "run.jsonl"
    with pk.Recorder(path) as recorder:
        journals.exchange(recorder, [traffic.user("Hi.")], traffic.said("Hi."), thread=recorder.thread("a"))
    unmasked = {
        "settings": {"parameters": {"value": {"extra_headers": HEADERS}}},
        "wire": {"headers": HEADERS, "url": URL},
        "reply": {"output": [FOUND]},
    }
    journals.write(path, [record | unmasked.get(record.get("type"), {}) for record in journals.records(path)])
    pk.export(path, tmp_path / "out", format="native")
    assert PLANTED not in everything(tmp_path / "out")
    assert journals.faults(tmp_path / "out" / "run.jsonl") == []


def test_a_git_remote_loses_its_token(tmp_path):
    rollout = write_codex_home(tmp_path / "home") / "sessions" / "run.jsonl"
    rollout.write_text(rollout.read_text().replace("//git.test", f"//{PLANTED}@git.test"))
    pk.export(tmp_path / "home", tmp_path / "out.parquet")
    assert "'https://git.test/repo'" in everything(tmp_path / "out.parquet")


def test_a_client_s_short_lived_secret_is_masked_though_its_request_names_a_model(tmp_path, cli):
    (tmp_path / "a.har").write_text(har())
    cli("export", tmp_path / "a.har", "--format", "native", "-o", tmp_path / "out")
    issued = json.loads((tmp_path / "out/a.har").read_text())["log"]["entries"][-1]
    assert json.loads(issued["response"]["content"]["text"]) == {"value": MASK}


def claude_failure(folder):
    failure = {"type": "system", "subtype": "api_error", "error": {"status": 502, "headers": HEADERS}}
    write_session(folder, ROOT, [prompt("Go."), failure, reply("msg_1", "Done.")])


def codex_failure(folder):
    rollout = write_codex_home(folder) / "sessions" / "run.jsonl"
    failure = {"type": "event_msg", "payload": {"type": "error", "message": f"status 502, url: {URL}"}}
    text = rollout.read_text().replace("//git.test", f"//{PLANTED}@git.test") + json.dumps(failure) + "\n"
    rollout.with_suffix(".jsonl.gz").write_bytes(gzip.compress(text.encode()))
    rollout.unlink()


def opencode_failure(folder):
    database = Database(folder / "opencode.db")
    database.session("a")
    database.message("a", "user", {"type": "text", "text": "Go."})
    database.message("a", "assistant", error={"data": {"message": URL, "responseHeaders": HEADERS}})
    database.close()


@pytest.mark.parametrize("redact", [False, True])
@pytest.mark.parametrize("format", ["native", "markdown", "atif", "parquet"])
@pytest.mark.parametrize("write", [claude_failure, codex_failure, opencode_failure])
def test_no_export_holds_what_an_agent_saved_of_a_failed_request(tmp_path, write, format, redact):
    write(tmp_path / "in")
    pk.export(tmp_path / "in", tmp_path / "out", format=format, redact=redact)
    assert PLANTED not in everything(tmp_path / "out")
    assert "Go." in everything(tmp_path / "out")
    if format == "native":
        assert pk.usage(tmp_path / "out").total == pk.usage(tmp_path / "in").total


@pytest.mark.parametrize("sharded", [False, True])
def test_the_copy_of_a_trace_loses_the_credentials_in_its_payloads_and_errors(tmp_path, sharded):
    (tmp_path / "in").mkdir()
    around = json.dumps(BODY).split('"m"')
    failed = {"type": "inference_failed", "inference_call_id": "1", "error": f"url: {URL}"}
    write_trace(tmp_path / "in", sharded, started("1", BODY, other_payload=around), failed)
    pk.export(tmp_path / "in", tmp_path / "out", format="native")
    assert PLANTED not in everything(tmp_path / "out")
    (wire,), _ = traffic.read(tmp_path / "out" / "trace.jsonl")
    assert wire.body() == BODY | {"tools": [SERVER | {"authorization": MASK}]}


@pytest.mark.parametrize("redact", [False, True])
def test_the_copy_of_a_journal_masks_bodies_that_share_their_pieces(tmp_path, redact):
    items = [traffic.user(f"Teapot {number} is {'very ' * number}blue.") for number in range(60)]
    bodies = [{"model": "m", "input": items[: 15 * number]} for number in (1, 2, 3, 4)]
    lines, store = [{"promptkit_journal": 1}], PieceStore()
    for number, body in enumerate(bodies, 1):
        extra = {"extra_headers": HEADERS} if number in (2, 3) else {}
        name, pieces = store.split(json.dumps(extra | body))
        store.define(pieces)
        lines.append({"type": "wire", "wire": number, "api": "responses", "body": name, "pieces": pieces})
        lines.append({"type": "reply", "wire": number, "status": 200})
    path = journals.write(tmp_path / "run.jsonl", lines)
    pk.export(path, tmp_path / "out", format="native", redact=redact)
    assert PLANTED not in everything(tmp_path / "out")
    assert everything(tmp_path / "out").count("Teapot 7 ") < len(bodies)
    copied = journals.wires(tmp_path / "out" / "run.jsonl")
    assert [wire.body() for wire in copied] == [wire.body() for wire in journals.wires(path)]
