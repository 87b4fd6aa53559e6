"""Real Claude Code against what it sent."""

import json
import re

from promptkit.reading import read
from promptkit.records.pointers import join, within
from tests.support.shared import SHARED, needs_shared, shared_cases


def sent_bodies(case):
    """Each answered turn's body by its response id."""
    truth = json.loads((case / "truth.json").read_bytes())
    entries = json.loads((case / "wire.har").read_bytes())["log"]["entries"]
    turns = [response for response in truth["responses"] if response["kind"] == "turn"]
    return {turn["id"]: json.loads(entries[turn["entry"]]["request"]["postData"]["text"]) for turn in turns}


def comparable(value, unknown, pointer=""):
    if within(pointer, unknown):
        return None
    if isinstance(value, str) and re.fullmatch(r"/messages/\d+/content", pointer):
        value = [{"type": "text", "text": value}]
    if isinstance(value, list):
        return [comparable(inner, unknown, pointer + join(at)) for at, inner in enumerate(value)]
    if isinstance(value, dict):
        kept = {key: comparable(inner, unknown, pointer + join(key)) for key, inner in value.items()}
        return {key: inner for key, inner in kept.items() if inner is not None and key != "cache_control"}
    return value


@shared_cases("recordings/claude/*/*")
def test_every_turn_is_rebuilt_as_sent_outside_its_unknown_parts(case):
    sent = sent_bodies(case)
    for thread in read(case / "home").threads:
        for request in thread.requests():
            if request.response_id:
                rebuilt, body = thread.rebuild(request.index), sent.pop(request.response_id)
                del body["metadata"], body["system"][0]
                assert "/messages" not in rebuilt.unknown
                assert comparable(rebuilt.body, rebuilt.unknown) == comparable(body, rebuilt.unknown)
    assert not sent


@shared_cases("recordings/claude/2.1.358/*")
def test_every_turn_has_the_digest_that_was_logged(case):
    for thread in read(case / "home").threads:
        for request in thread.requests():
            if request.purpose == "turn":
                check = thread.check_digest(request.index)
                assert check.rebuilt == check.logged


@shared_cases("recordings/claude/*/*")
def test_lineage_is_what_the_recorder_did(case):
    threads = json.loads((case / "truth.json").read_bytes())["threads"]
    found = [thread.info for thread in read(case / "home").threads]
    assert {info.id: (info.relation, info.parent) for info in found} == {
        thread["id"]: (thread["relation"], thread["parent"]) for thread in threads
    }


@needs_shared
def test_every_published_transcript_opens_and_rebuilds():
    paths = [path for path in (SHARED / "public").rglob("*.jsonl") if b'"parentUuid"' in path.read_bytes()]
    assert paths
    for path in paths:
        thread = read(path).thread()
        assert list(thread.entries())
        assert all(thread.rebuild(request.index).body["messages"] for request in thread.requests())
