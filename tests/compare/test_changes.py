import pytest
from hypothesis import given
from hypothesis import strategies as st

import promptkit as pk
from promptkit.apis.parts import same
from promptkit.compare.changes import Comparison
from promptkit.compare.words import hunks, word_diff
from promptkit.records.pointers import resolve
from tests.support.invented import body, message, tool

scalars = st.none() | st.booleans() | st.integers(0, 2) | st.sampled_from(["a", "a ", "\ud800", 1.0])
keys = st.sampled_from(["text", "type", "name", "content", "__x", "a/b", "0", "it's"])
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(keys, inner, max_size=3)
)
texts = st.lists(st.sampled_from(["one", "two", " ", "\n", "\r\n", "."]), max_size=30).map("".join)


def changes(first, second):
    return [(change.kind, change.pointer) for change in Comparison(first, second).changes()]


def test_one_inserted_item_is_one_change():
    items = [f"item {number}" for number in range(200)]
    assert changes(body(*items), body(*items[:7], "new", *items[7:])) == [("added", "/input/7")]


def test_an_edit_after_an_insertion_has_a_pointer_on_each_side():
    first = body("a", message("some words", "assistant"))
    _, edit = Comparison(first, body("new", "a", message("some  words", "assistant"))).changes()
    assert (edit.pointer, edit.new_pointer) == ("/input/1/content/0/text", "/input/2/content/0/text")


def test_swapped_items_are_one_move():
    assert [kind for kind, _ in changes(body("a", "b", "c"), body("a", "c", "b"))] == ["moved"]


def test_a_renamed_tool_is_removed_and_added():
    found = changes(body(tools=[tool("a"), tool("b")]), body(tools=[tool("a"), tool("c")]))
    assert found == [("removed", "/tools/1"), ("added", "/tools/2")]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (True, 1),
        ([False], [0]),
        ({"a": {"b": 1}}, {"a": {"b": True}}),
        ({"__a": 1}, {"__a": 2}),
        ({"a": None}, {}),
    ],
)
def test_values_that_python_confuses_differ(first, second):
    assert changes(body(setting=first), body(setting=second))


def test_key_order_and_the_spelling_of_numbers_are_no_difference():
    assert not changes(body(setting={"a": 1, "b": [2.0]}), body(setting={"b": [2], "a": 1.0}))


@given(values, values)
def test_changes_are_found_exactly_when_values_differ_and_point_at_them(first, second):
    bodies = {"input": [first]}, {"input": [second]}
    found = list(Comparison(*bodies).changes())
    assert bool(found) != same(first, second)
    for change in found:
        assert change.kind == "added" or same(resolve(bodies[0], change.pointer), change.before)
        assert change.kind == "removed" or same(resolve(bodies[1], change.new_pointer), change.after)


@given(texts, texts)
def test_a_word_diff_holds_both_texts_whole(before, after):
    pieces = word_diff(before, after)
    assert "".join(text for kind, text in pieces if kind != "added") == before
    assert "".join(text for kind, text in pieces if kind != "removed") == after
    edits = [piece for hunk in hunks(before, after) for piece in hunk.pieces if piece[0] != "same"]
    assert edits == [piece for piece in pieces if piece[0] != "same"]


def test_distant_edits_are_separate_hunks_with_their_lines():
    lines = [f"this is line {number} of a long text" for number in range(1, 41)]
    before = "\n".join(lines)
    first, second = hunks(before, before.replace("line 3 ", "row 3 ").replace("line 30 ", "row 30 "))
    assert (first.line, second.line) == (3, 30)
    assert first.pieces == (
        ("same", "this is "),
        ("removed", "line"),
        ("added", "row"),
        ("same", " 3 of a long text"),
    )


def test_a_light_edit_beside_a_rewrite_is_still_shown_by_word():
    before = "Read the old file before you edit it.\n\nApples fall in autumn.\nPears too.\n"
    after = "Read the new file before you edit it.\n\nSnow covers everything\n"
    assert [piece for piece in word_diff(before, after) if piece[0] != "same"] == [
        ("removed", "old"),
        ("added", "new"),
        ("removed", "Apples fall in autumn.\nPears too.\n"),
        ("added", "Snow covers everything\n"),
    ]


def test_absurd_nesting_is_refused_in_words():
    first, second = 1, 2
    for _ in range(600):
        first, second = {"content": first}, {"content": second}
    with pytest.raises(pk.InputError, match="nested too deeply"):
        pk.diff(body(first), body(second))
