import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from promptkit.journal.pieces import PieceStore

FRAGMENTS = st.sampled_from(['",', "},", "\\n", "\\", "\udc80", "é", "x" * 100, "y" * 255, "z" * 900])


def cost(store, text):
    name, new = store.split(text)
    store.define(new)
    assert store.join(name) == text
    return len(json.dumps(new))


@given(st.lists(st.lists(FRAGMENTS, max_size=40).map("".join), min_size=1, max_size=4))
def test_any_text_comes_back_exactly_and_is_stored_once(texts):
    store = PieceStore()
    for text in texts:
        cost(store, text)
    assert {cost(store, text) for text in texts} == {len("{}")}


@given(st.lists(FRAGMENTS, max_size=40), st.lists(st.lists(FRAGMENTS, max_size=9), min_size=2, max_size=4))
def test_cuts_do_not_depend_on_what_was_cut_before(start, endings):
    store = PieceStore()
    for text in ("".join(start + ending) for ending in endings):
        name, new = store.split(text)
        fresh_name, fresh = PieceStore().split(text)
        assert name == fresh_name and new.items() <= fresh.items()
        store.define(new)


ITEMS = [{"role": "user", "content": f"message {number**30}"} for number in range(3000)]
IMAGE = {"image_url": "data:image/png;base64," + "QUJD" * 50_000}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (ITEMS[:-1], ITEMS),
        (ITEMS[:-1], ITEMS[1:]),
        (ITEMS, [*ITEMS[:1500], {"trimmed": True}, *ITEMS[1501:]]),
        ([{"step": "1"}, IMAGE], [{"step": "2"}, IMAGE, {"step": "3"}]),
        (ITEMS[:1] * 3000, ITEMS[:1] * 3001),
    ],
    ids=["appended", "sliding window", "edited in the middle", "beside an image", "all alike"],
)
def test_a_small_change_to_a_large_body_costs_little(before, after):
    store = PieceStore()
    cost(store, json.dumps(before))
    assert cost(store, json.dumps(after)) < 5000


def test_pieces_may_come_in_any_order_and_nest_to_any_depth():
    store = PieceStore()
    store.define({**{str(level): [str(level - 1), "0"] for level in range(5000, 0, -1)}, "0": "x"})
    assert [store.join(name) for name in ("5000", "2000", "2000")] == ["x" * 5001, "x" * 2001, "x" * 2001]


@pytest.mark.parametrize("leaf", ["x", ""])
def test_pieces_that_multiply_are_refused_before_they_are_joined(leaf):
    store = PieceStore()
    store.define({"0": leaf, **{str(level): [str(level - 1)] * 2 for level in range(1, 99)}})
    with pytest.raises(ValueError, match="over the limit of 512 MiB"):
        store.join("98")
