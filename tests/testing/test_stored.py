"""The stored run holds a journal's requests exactly, in lines that a person can review."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from promptkit import InputError
from promptkit.testing.blessing import blessed
from promptkit.testing.stored import from_yaml, to_yaml

TEXTS = st.text(
    st.sampled_from("ab 1\n\r\t#:-'\"\\|é漢🙂\x85\u202e\u2028\ufeff\ud83d\x00"), max_size=8
) | st.sampled_from(["null", "2026-01-01", "1e3", "yes", "<<", "=", "a\nb\n", "a\n b"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXTS,
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(TEXTS.filter(lambda key: "\n" not in key), inner, max_size=2)
    ),
    max_leaves=4,
)
ITEMS = st.lists(st.sampled_from([{"a": 1}, {"a": True}, {"b": "x\ny"}]), max_size=3)
BODIES = st.dictionaries(st.sampled_from(["model", "tools", "input", "messages"]), VALUES | ITEMS, max_size=3)
CALLS = st.fixed_dictionaries(
    {"api": st.sampled_from(["chat", "responses"]), "body": BODIES, "reply": st.just({"status": 200})},
    optional={"thread": st.sampled_from(["a", "b"])},
)


@given(st.lists(CALLS, max_size=4))
def test_any_run_is_read_back_as_it_was(calls):
    def exact(call):
        return json.dumps({**call, "body": sorted(call["body"].items())}, sort_keys=True)

    assert list(map(exact, from_yaml(to_yaml(calls), Path("run.yaml")))) == list(map(exact, calls))


def test_a_text_stands_once_with_a_line_for_each_of_its_own():
    items = [{"role": "user", "content": word} for word in ("one", "two", "three")]
    bodies = [{"instructions": "Be brief.\nBe kind.", "input": items[:count]} for count in (1, 2, 3)]
    text = to_yaml([{"api": "responses", "body": body, "reply": {}} for body in bodies])

    assert "\n      Be brief.\n      Be kind.\n" in text
    assert [text.count(word) for word in ("brief", "one", "two", "responses")] == [1, 1, 1, 1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("promptkit_run: 1\nrequests:\n<<<<<<< HEAD\n- a: b\n", r"run.yaml:\d: is not usable YAML"),
        ("promptkit_run: 1\na: &a [1]\nrequests: [*a]", "run.yaml:3: .* no aliases"),
        ("requests: []", "is not a stored run"),
        ("promptkit_run: 1\nrequests: [{like: 1, body: {}}]", "request 1 cannot be read"),
        ("[" * 5000, "is not usable YAML"),
    ],
    ids=["conflict", "alias", "other", "dangling", "deep"],
)
def test_a_damaged_file_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        from_yaml(text, Path("run.yaml"))


def test_blessing_keeps_the_values_that_differ_from_run_to_run(tmp_path):
    def run(folder, seconds, rule):
        context = f"<environment_context>\n  <cwd>{folder}</cwd>\n</environment_context>"
        items = [
            {"role": "user", "content": context},
            {"type": "function_call", "call_id": "c", "name": "run", "arguments": "{}"},
            {
                "type": "function_call_output",
                "call_id": "c",
                "output": f"Wall time: {seconds} seconds\nOutput:\n",
            },
        ]
        body = {"model": "m", "instructions": f"Be brief.\nKeep {rule} files.", "input": items}
        return [{"api": "responses", "body": body, "reply": {"status": 200, "response_id": "r"}}]

    text = blessed(run("/tmp/one-1", 0.1, 3), run("/tmp/one-2", 2.5, 4), tmp_path)
    assert text == to_yaml(run("/tmp/one-1", 0.1, 4))


def test_marks_that_reorder_text_are_spelt_out():
    body = {"input": "Pay \u202e001\u202c", "\u2066": "one\n\u2069two"}
    assert to_yaml([{"api": "chat", "body": body, "reply": {}}]).isascii()
