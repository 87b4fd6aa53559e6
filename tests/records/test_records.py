import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import promptkit as pk
from promptkit.records import pointers
from promptkit.records.text import Origin, Text
from promptkit.records.usage import anthropic_usage, openai_usage
from promptkit.records.values import compact, loads, pretty, utf16_length
from promptkit.wording.printable import one_line, printable

ANY_TEXT = st.text(st.characters(exclude_categories=()))
LONE_SURROGATES = st.text(st.sampled_from("a\ud800é"))
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | LONE_SURROGATES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("a~/0"), inner, max_size=3),
    max_leaves=10,
)


@given(VALUES)
def test_any_value_survives_serialising_as_utf8(value):
    assert loads(compact(value)) == json.loads(pretty(value).encode()) == value


@given(VALUES)
def test_every_string_is_found_at_its_pointer(value):
    assert all(pointers.resolve(value, pointer) == text for pointer, text in pointers.strings(value))


def test_a_pointer_is_not_within_a_sibling_that_starts_alike():
    assert [pointers.within(pointer, ["/input/1"]) for pointer in ("/input/1/id", "/input/10")] == [
        True,
        False,
    ]


@given(ANY_TEXT)
def test_printable_text_holds_no_control_code(text):
    codes = set(printable(text).encode().decode()) - set("\n\t")

    assert not any(code < " " or "\x7f" <= code <= "\x9f" for code in codes)


def test_control_codes_stay_visible():
    assert one_line("\x1b[31mred\r\n and a long tail", 13) == "␛[31mred and…"


def test_spans_count_code_points_and_lengths_count_utf16_units():
    text = pk.Text.of("🙂", pk.Origin(kind="user")) + pk.Text.of("ab", pk.Origin(kind="model"))

    assert [(span.start, span.end, span.origin.kind) for span in text.spans()] == [
        (0, 1, "user"),
        (1, 3, "model"),
    ]
    assert utf16_length(str(text)) == 4


def test_both_providers_count_cache_tokens_inside_input():
    details = {"cached_tokens": 60, "cache_write_tokens": 30}
    claude = {"input_tokens": 10, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30}

    expected = pk.Usage(input=100, cached_input=60, cache_write=30)
    assert (
        openai_usage({"input_tokens": 100, "input_tokens_details": details})
        == anthropic_usage(claude)
        == expected
    )


@pytest.mark.parametrize("count", [12, 12.0, "12"])
def test_a_count_survives_being_saved_as_a_float_or_a_string(count):
    assert openai_usage({"input_tokens": count}).input == 12


@pytest.mark.parametrize("new", ['"hi"', '[{"role": "user", "content": "hi"}]'])
def test_a_delta_is_expanded_with_what_the_server_held(new):
    wire = pk.Wire(api="responses", text=f'{{"input": {new}}}', carried=({"type": "reasoning"},))

    assert wire.body()["input"] == [{"type": "reasoning"}, {"role": "user", "content": "hi"}]


def test_a_text_holds_what_its_string_holds():
    text = Text.of("the gate ", Origin(kind="file")) + Text.of("code", Origin(kind="user"))
    assert "gate code" in text and text in text and "shed" not in text
    assert (len(text), bool(Text())) == (13, False)


def test_a_plain_string_cannot_be_added_to_a_text():
    text = Text.of("a", Origin(kind="user"))
    for left, right in ((text, "b"), ("b", text)):
        with pytest.raises(TypeError, match=r"both sides of `\+` must be a Text"):
            left + right
