from hypothesis import given
from hypothesis import strategies as st

from promptkit import Origin, Rebuilt, Span
from promptkit.explain.blame import Blame

USER, FILE = Origin(kind="user", label="message"), Origin(kind="file", source="a.md:1", label="notes")


def blamed(body, *spans):
    rebuilt = Rebuilt(thread="t", index=1, response_id=None, api="responses", body=body)
    known = [
        Span(pointer="/instructions", start=start, end=end, origin=origin) for start, end, origin in spans
    ]
    return Blame(rebuilt, known)


def outline(spans):
    return [(span.start, span.end, span.origin.kind) for span in spans]


def test_a_gap_is_unknown_and_not_its_neighbours():
    result = blamed({"instructions": "0123456789"}, (6, 8, FILE), (1, 4, USER))
    assert outline(result.spans) == [
        (0, 1, "unknown"),
        (1, 4, "user"),
        (4, 6, "unknown"),
        (6, 8, "file"),
        (8, 10, "unknown"),
    ]
    assert [result.origin_at("/instructions", offset).kind for offset in (3, 4, 6)] == [
        "user",
        "unknown",
        "file",
    ]
    assert result.origin_at("/model").kind == "unknown"


@given(st.text(min_size=1), st.lists(st.tuples(st.integers(-3, 30), st.integers(-3, 30), st.just(USER))))
def test_any_spans_come_out_as_a_tiling(text, spans):
    tiles = blamed({"instructions": text}, *spans).spans
    assert [0, *(span.end for span in tiles)] == [*(span.start for span in tiles), len(text)]
    assert all(span.start < span.end for span in tiles)


def test_prose_is_blamed_in_all_three_apis_and_bookkeeping_is_not():
    schema = {"properties": {"a/b": {"type": "string", "description": "x"}}}
    body = {
        "model": "m",
        "system": "x",
        "metadata": {"description": "not read"},
        "tools": [{"name": "run", "input_schema": schema}, {"format": {"syntax": "lark", "definition": "x"}}],
        "messages": [
            {"role": "user", "content": "x"},
            {"content": [{"type": "tool_use", "id": "1", "name": "run", "input": {"path": "x"}}]},
            {"content": [{"type": "thinking", "thinking": "x", "signature": "not read"}]},
            {"content": [{"type": "image", "source": {"type": "base64", "data": "not read"}}]},
            {"content": "", "tool_calls": [{"function": {"name": "run", "arguments": "x"}}]},
        ],
    }
    assert list(blamed(body).texts) == [
        "/system",
        "/tools/0/input_schema/properties/a~1b/description",
        "/tools/1/format/definition",
        "/messages/0/content",
        "/messages/1/content/0/input/path",
        "/messages/2/content/0/thinking",
        "/messages/4/tool_calls/0/function/arguments",
    ]


def test_find_ignores_case_and_wrapping_and_splits_a_match_between_origins():
    result = blamed({"instructions": "Keep (it)\n  short. Go."}, (0, 9, USER), (9, 22, FILE))
    assert outline(result.find("keep (IT) short")) == [(0, 9, "user"), (9, 17, "file")]
    assert result.find("long") == result.find(" ") == []


def test_shares_count_characters_and_estimate_tokens_from_bytes():
    result = blamed({"instructions": "🌳🌳abcd"}, (0, 2, USER), (2, 6, FILE))
    assert [(share.kind, share.characters, share.estimated_tokens) for share in result.shares()] == [
        ("file", 4, 1),
        ("user", 2, 2),
    ]
    assert [(share.label, share.source) for share in result.shares(by="source")] == [
        ("notes", "a.md:1"),
        ("message", ""),
    ]


def test_a_find_names_the_line_of_a_file_but_not_another_line_of_a_transcript():
    typed = Origin(kind="user", source="run.jsonl:7")
    result = blamed({"instructions": "x\none\ntwo\none\ntwo"}, (2, 10, FILE), (10, 17, typed))
    assert [span.origin.source for span in result.find("two")] == ["a.md:2", "run.jsonl:7"]
