import base64
import gzip
import json
import shutil

import pyarrow.parquet
import pytest
import yaml
import zstandard

import promptkit as pk
from promptkit.capture.payloads import RECORD_HEAD
from promptkit.files.streams import read_whole
from promptkit.records.errors import Problems
from promptkit.secrets.placeholders import PLACEHOLDER
from tests.capture import traffic
from tests.exports.credentials import KEY, PASSWORD, noise
from tests.exports.homes import ROOT, call, prompt, reply, result, write_session
from tests.support import journals
from tests.support.shared import SHARED, needs_shared


def everything(output):
    """All that the files hold, decompressed."""
    texts = []
    for path in [output] if output.is_file() else sorted(filter(lambda p: p.is_file(), output.rglob("*"))):
        if path.suffix == ".parquet":
            texts.append(str(pyarrow.parquet.read_table(path).to_pylist()))
        else:
            texts.append(read_whole(path, Problems()).decode(errors="replace"))
    return "\n".join(texts)


@pytest.fixture
def copied(tmp_path):
    """Redact the folder `in` as native files, and check that no part of a secret is left."""
    (tmp_path / "in").mkdir()

    def copied():
        exported = pk.export(tmp_path / "in", tmp_path / "out", format="native", redact=True)
        assert not list(exported.problems)
        assert not any(part in everything(tmp_path / "out") for part in (KEY[8:18], KEY[-10:], PASSWORD))
        return tmp_path / "out"

    return copied


def leaky_session(folder):
    lines = [
        prompt(f"Log in with {PASSWORD}, please. {'Then wait. ' * 14}{KEY}"),
        reply("m1", call("c", "Bash", command=f"cat > .env <<E\n{json.dumps({'key': KEY})}\nE")),
        result("c", f"DB_PASSWORD={PASSWORD}"),
        reply("m2", f"I used\n{KEY}."),
    ]
    return write_session(folder, ROOT, lines)


@pytest.mark.parametrize("format", ["markdown", "atif", "parquet", "native"])
def test_each_secret_has_one_placeholder_in_every_format(cli, tmp_path, format):
    done = cli(
        "export", leaky_session(tmp_path / "in"), "--redact", "--format", format, "-o", tmp_path / "out"
    )
    assert "Replaced 2 secrets: 1 openai-key, 1 password." in done.stdout
    written = everything(tmp_path / "out")
    assert KEY[:10] not in written
    assert PASSWORD not in written
    assert len(set(PLACEHOLDER.findall(written))) == 2


def test_a_redacted_transcript_opens_with_the_same_usage_whatever_its_encoding(copied, tmp_path):
    path = leaky_session(tmp_path / "in")
    (tmp_path / "in" / ROOT / "tool-results").mkdir(parents=True)
    (tmp_path / "in" / ROOT / "tool-results" / "big.txt").write_bytes(b"\xff" + KEY.encode())
    packed = path.with_name(path.name + ".zst")
    packed.write_bytes(zstandard.compress(path.read_text().encode("utf-16")))
    path.unlink()
    output = copied()
    assert zstandard.ZstdDecompressor().decompressobj().decompress((output / packed.name).read_bytes())
    assert (output / ROOT / "tool-results" / "big.txt").read_bytes().startswith(b"\xff[REDACTED:")
    assert pk.usage(output).total.usage == pk.usage(tmp_path / "in").total.usage


def test_a_redacted_journal_is_valid_keeps_its_origins_and_is_never_an_exact_match(copied, tmp_path):
    rules = pk.Text.of("Be brief.", pk.Origin(kind="template"))
    settings = pk.Text.of(f"PASSWORD={PASSWORD} {KEY}\n", pk.Origin(kind="file", source=".env"))
    with pk.Recorder(tmp_path / "in" / "run.jsonl") as recorder:
        journals.exchange(
            recorder, [traffic.user("Hello." * 99)], traffic.said("Hi."), thread=recorder.thread("a")
        )
        journals.exchange(
            recorder, [traffic.user(settings + rules)], traffic.said(KEY), thread=recorder.thread("b")
        )
    journal = copied() / "run.jsonl"
    assert journals.faults(journal) == []
    assert journals.verdicts(journal) == ["matched", "partial"]
    blamed = pk.blame(pk.read(journal).thread("b"))
    text = blamed.rebuilt.body["input"][0]["content"][0]["text"]
    assert [text[span.start : span.end] for span in blamed.spans if span.origin.kind == "template"] == [
        "Be brief."
    ]


def test_a_wire_that_another_language_wrote_stays_in_a_redacted_journal(copied, tmp_path):
    path = tmp_path / "in" / "run.jsonl"
    with pk.Recorder(path) as recorder:
        journals.exchange(recorder, [traffic.user(KEY)], traffic.said("Hi."), thread=recorder.thread("a"))
    records = [json.loads(line) for line in path.read_bytes().splitlines()]
    loose = [record | {"attempt": 1.0} if record.get("type") == "wire" else record for record in records]
    path.write_text("".join(json.dumps(record) + "\n" for record in loose))
    assert journals.verdicts(copied() / "run.jsonl") == ["partial"]


def streamed_reply(text):
    """A Messages stream, whose deltas are the only account of the reply."""
    pieces = [text[start : start + 7] for start in range(0, len(text), 7)]
    return traffic.sse(
        [
            {"type": "message_start", "message": {"id": "m", "role": "assistant", "content": []}},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
            *(
                {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": p}}
                for p in pieces
            ),
            {"type": "content_block_stop", "index": 0},
            {"type": "message_stop"},
        ]
    )


BODY = {"model": "m", "messages": [{"role": "user", "content": f"PASSWORD={PASSWORD}"}]}


def assert_reads_redacted(path):
    (wire,), problems = traffic.read(path)
    assert problems == []
    assert PLACEHOLDER.sub("▇", wire.output[0]["text"]) == "It is ▇."
    assert PLACEHOLDER.sub("▇", wire.body()["messages"][0]["content"]) == "PASSWORD=▇"


@pytest.mark.parametrize("encoded", [False, True])
def test_a_har_loses_its_credentials_cookies_and_streamed_secrets(copied, tmp_path, encoded):
    bearer, cookie = noise("bearer", 30), noise("cookie", 20)
    headers = {"Authorization": f"Bearer {bearer}", "Cookie": f"id={cookie}; theme=dark"}
    entry = traffic.post(BODY, streamed_reply(f"It is {KEY}."), path="/v1/messages", headers=headers)
    entry["request"]["cookies"] = [{"name": "id", "value": cookie}]
    if encoded:
        packed = base64.b64encode(gzip.compress(entry["response"]["content"]["text"].encode()))
        entry["response"]["content"] = {"text": packed.decode(), "encoding": "base64"}
    traffic.write_har(tmp_path / "in", entry)
    output = copied()
    assert_reads_redacted(output / "capture.har")
    assert bearer not in everything(output)
    assert cookie not in everything(output)


def test_a_cassette_with_a_compressed_body_stays_yaml(copied, tmp_path):
    request = {"method": "POST", "uri": "https://model.test/v1/messages", "body": json.dumps(BODY)}
    request["headers"] = {"x-api-key": [KEY]}
    response = {"body": {"string": gzip.compress(streamed_reply(f"It is {KEY}.").encode())}}
    response["headers"] = {"Content-Encoding": ["gzip"]}
    cassette = {"interactions": [{"request": request, "response": response}], "version": 1}
    (tmp_path / "in" / "c.yaml").write_text(yaml.safe_dump(cassette))
    path = copied() / "c.yaml"
    assert_reads_redacted(path)
    (interaction,) = yaml.safe_load(path.read_bytes())["interactions"]
    assert PLACEHOLDER.fullmatch(interaction["request"]["headers"]["x-api-key"][0])
    assert interaction["response"]["headers"] == {}


def test_the_records_of_a_trace_shard_get_new_lengths(copied, tmp_path):
    leaky_session(tmp_path / "in")
    shard = b""
    for id, text in (("p1", KEY), ("p2", "plain")):
        body = json.dumps({"model": "m", "input": [traffic.user(text)]}).encode()
        shard += RECORD_HEAD.pack(len(id), len(body)) + id.encode() + body
    (tmp_path / "in" / "payloads").mkdir()
    (tmp_path / "in" / "payloads" / "000001.zst").write_bytes(zstandard.compress(shard))
    started = {"type": "inference_started", "thread_id": "t"}
    events = [started | {"request_payload": {"raw_payload_id": id, "shard": 1}} for id in ("p1", "p2")]
    lines = [{"seq": seq, "rollout_id": "t", "payload": event} for seq, event in enumerate(events)]
    journals.write(tmp_path / "in" / "trace.jsonl", lines)
    wires, _ = traffic.read(copied() / "trace.jsonl")
    assert [PLACEHOLDER.sub("▇", wire.body()["input"][0]["content"][0]["text"]) for wire in wires] == [
        "▇",
        "plain",
    ]


def test_acp_chunks_and_base64_terminal_output_are_redacted(copied, tmp_path):
    def update(**fields):
        return {"jsonrpc": "2.0", "method": "session/update", "params": {"sessionId": "s", "update": fields}}

    def chunk(text):
        return update(sessionUpdate="agent_message_chunk", content={"type": "text", "text": text})

    printed = base64.b64encode(f"PASSWORD={PASSWORD}".encode()).decode()
    lines = [
        chunk(KEY[:40]),
        chunk(KEY[40:]),
        update(sessionUpdate="terminal_update", output={"data": printed}),
    ]
    journals.write(tmp_path / "in" / "acp.jsonl", lines)
    path = copied() / "acp.jsonl"
    assert PLACEHOLDER.fullmatch(dict(journals.transcript(path))["assistant"])
    data = journals.records(path)[2]["params"]["update"]["output"]["data"]
    assert base64.b64decode(data).startswith(b"PASSWORD=[REDACTED:password:")


@needs_shared
@pytest.mark.parametrize(
    "name", ["codex/0.177.3/tools", "codex/0.177.3/websocket-tools", "claude/2.1.358/tools"]
)
def test_a_recorded_run_with_a_secret_in_it_replays_as_partial(copied, tmp_path, name):
    recording = SHARED / "recordings" / name
    shutil.copytree(recording, tmp_path / "in", dirs_exist_ok=True)
    word = next(entry.text for entry in pk.read(recording).thread().entries() if entry.kind == "user")[:20]
    for path in (tmp_path / "in").rglob("*.[jh][sa][or]*"):
        path.write_bytes(path.read_bytes().replace(word.encode(), f"{KEY} {word}".encode()))
    output = copied()
    verdicts = [request.verdict for request in pk.replay(output).requests]
    assert verdicts == ["partial"] * len(pk.replay(recording).requests)
    assert pk.usage(output).total.usage == pk.usage(recording).total.usage
