import io
import json
from unittest import mock

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from promptkit.files import json_list
from promptkit.files.json_list import BrokenJsonError, items_at

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=6,
)


def read(data, chunk_bytes=3):
    with mock.patch.object(json_list, "_CHUNK_BYTES", chunk_bytes):
        yield from items_at(io.BytesIO(data), ("log", "entries"))


@given(st.lists(values, max_size=5), values, st.sampled_from([None, 2]), st.integers(1, 40))
@example([1.5e-07] * 9, {"entries": [0]}, None, 1)
def test_items_come_back_wherever_a_chunk_ends(items, other, indent, chunk_bytes):
    document = {"before": other, "log": {"pages": other, "entries": items, "after": other}}
    data = json.dumps(document, indent=indent, ensure_ascii=False).encode()

    assert list(read(data, chunk_bytes)) == items


def test_an_item_is_given_before_the_rest_is_read(monkeypatch):
    monkeypatch.setattr(json_list, "_CHUNK_BYTES", 100)
    stream = io.BytesIO(json.dumps({"entries": ["x" * 50] * 1000}).encode())

    assert (next(items_at(stream, ["entries"])), stream.tell()) == ("x" * 50, 100)


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        (b'{"a": "cut', "unterminated string"),
        (b"", "expecting value"),
        (b'{"a" 1},\n3]}}', "expecting ':' delimiter"),
        (b"[" * 200_000, "nested too deeply"),
        (b"1" * 9000, "a number is too long"),
    ],
    ids=["cut", "ended", "garbled", "deep", "long"],
)
def test_damage_is_named_with_its_line_after_the_items_before_it(rest, cause):
    items = read(b'{"log": {"entries": [\n1,\n2,\n' + rest)

    assert (next(items), next(items)) == (1, 2)
    with pytest.raises(BrokenJsonError) as raised:
        next(items)
    assert (raised.value.cause, raised.value.line) == (cause, 4)


@pytest.mark.parametrize("data", [b"", b"[]", b'{"entries": []}', b'{"log": {"entries": {}}}', b'{"log": 1}'])
def test_a_document_without_the_list_is_refused(data):
    with pytest.raises(LookupError):
        list(read(data))
