import pytest

from promptkit.apis.content import checklist, text_of
from promptkit.apis.entries import block_entries
from promptkit.apis.registry import item_entries


@pytest.mark.parametrize(
    ("content", "text"),
    [
        (["One", {"type": "output_text", "text": "two"}, None, {}], "One\ntwo"),
        ({"type": "input_image", "image_url": "data:image/png;base64,AAAA"}, "[image]"),
        ({"type": "localImage", "path": "/a.png"}, "[image]"),
        ({"type": "image", "source": {"media_type": "image/png", "data": "AAAA"}}, "[image: image/png]"),
        ({"type": "resource", "resource": {"uri": "file:///a", "text": "A"}}, "[resource: file:///a]\nA"),
        ({"type": "thinking", "thinking": "", "signature": "AAAA"}, "[encrypted]"),
        ({"type": "novel", "value": 1, "encrypted_content": "AAAA"}, '{"type":"novel","value":1}'),
    ],
)
def test_content_reads_alike_in_every_format(content, text):
    assert text_of(content) == text


def test_each_agents_plan_is_the_same_checklist():
    steps = [{"step": "A", "status": "inProgress"}, {"content": "B"}, {"text": "C", "completed": True}]
    assert checklist(steps) == "[~] A\n[ ] B\n[x] C"


def test_a_call_to_the_plan_tool_gives_a_plan_and_any_other_call_none():
    call = {"type": "function_call", "name": "update_plan", "arguments": '{"plan": [{"step": "A"}]}'}
    assert item_entries("responses", call, from_agent=True)[-1].text == "[ ] A"
    assert len(item_entries("responses", call | {"name": "other"}, from_agent=True)) == 1


def test_a_providers_own_block_is_not_the_models_speech():
    (entry,) = block_entries("assistant", {"type": "fallback", "to": "another"})
    assert (entry.kind, entry.label) == ("notice", "fallback")


def test_a_reply_that_citations_cut_up_is_one_entry():
    blocks = [{"type": "text", "text": text} for text in ("It is", " ", "sunny", ".")]
    entries = item_entries("messages", {"role": "assistant", "content": blocks}, from_agent=False)
    assert [entry.text for entry in entries] == ["It is sunny."]
