"""Bodies share their parts, and each is still exactly what was sent."""

import json
from random import Random

import pytest

import promptkit as pk
from promptkit.capture.bodies import BodyParser
from promptkit.secrets.masking import Masker
from tests.support.journals import records, wires, write

VALUES = [1, 12, 1.5, None, True, "a", 'é"\\', "\ud800", [], {}, {"input": [1]}, {"text": "], "}]


@pytest.mark.parametrize("seed", range(5))
def test_each_body_keeps_its_text_and_its_value_however_conversations_change(seed):
    random, parser, conversations, parsed = Random(seed), BodyParser(Masker()), [[], [], []], []
    for _ in range(150):
        items = random.choice(conversations)
        if items and random.random() < 0.2:
            del items[random.randrange(len(items))]
        if random.random() < 0.05:
            items[:] = random.choice(conversations)
        items += random.choices(VALUES, k=random.randrange(4))
        fields = [("input", items), ("top_k", random.choice(VALUES)), ("messages", random.choice(VALUES))]
        random.shuffle(fields)
        text = json.dumps(dict(fields), indent=random.choice([None, None, None, 1])) + random.choice(
            ["", "\n"]
        )
        parsed.append((text, parser.parse(text)))
    for text, body in parsed:
        assert (body.text(), json.dumps(body.value())) == (text, json.dumps(json.loads(text)))


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        "1",
        '{"a":1,}',
        '{"a":1} x',
        '{"a" 1}',
        '{"input":[1,]}',
        '{"input":[1 2]}',
        "{1:2}",
        '{"a":1',
    ],
)
def test_what_is_no_json_object_is_refused(text):
    with pytest.raises(ValueError, match=r"."):
        BodyParser(Masker()).parse(text)


def test_repeated_parts_are_the_same_objects():
    parser, tools = BodyParser(Masker()), [{"name": "pick"}]
    first, second = (
        parser.parse(json.dumps({"input": [{"row": row} for row in range(count)], "tools": tools})).value()
        for count in (9, 11)
    )
    assert first["tools"] is second["tools"]
    assert all(ours is theirs for ours, theirs in zip(first["input"], second["input"], strict=False))


def test_a_journal_s_hash_is_checked_for_each_body_though_they_begin_alike(tmp_path):
    path = tmp_path / "run.jsonl"
    with pk.Recorder(path) as recorder:
        for text in ("Pick é.", "Pick é. Go on.", "Pick é. Go on. More.", "Other.", "Pick é. Stop."):
            request = pk.Request(model="m", input=[{"role": "user", "content": "Row. " * 4000 + text}])
            recorder.record(request, sent=pk.frame(request).body)
    assert not any(wire.unreadable for wire in wires(path))
    lines = [
        line | {"sha256": "0" * 64} if line.get("wire") == 3 and "sha256" in line else line
        for line in records(path)
    ]
    assert [bool(wire.unreadable) for wire in wires(write(path, lines))] == [False, False, True, False, False]


def test_a_wire_s_text_is_a_field_like_the_others():
    wire = pk.Wire(api="chat", text='{"model": "m"}')
    assert pk.Wire.model_validate_json(wire.model_dump_json()) == wire
    assert wire.model_copy(update={"text": "{}"}).body() == {}
