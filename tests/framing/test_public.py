import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

from promptkit import UnsupportedError, to_public
from promptkit.apis.content import LABELS
from promptkit.capture.reader import read_wires
from promptkit.files.formats import Format
from promptkit.records.errors import Problems
from promptkit.records.pointers import resolve, split, strings, within
from tests.framing.sdk_types import faults
from tests.support.shared import shared_cases

RUN = {
    "type": "custom",
    "name": "run",
    "format": {"type": "grammar", "syntax": "lark", "definition": "a: /./\n"},
}


def function(name, description="does"):
    return {"type": "function", "name": name, "description": description, "strict": False, "parameters": {}}


def namespace(name, *tools):
    return {"type": "namespace", "name": name, "description": "", "tools": list(tools)}


def declare(*tools):
    return {"type": "additional_tools", "id": "at_1", "role": "developer", "tools": list(tools)}


def message(role, text, kind=None, **fields):
    part = {"type": "output_text" if role == "assistant" else "input_text", "text": text}
    labels = {LABELS: {"content_item_kinds": [kind]}} if kind else {}
    return {"type": "message", "role": role, "content": [part], **labels, **fields}


def body(*items, **fields):
    return {"model": "m", "input": list(items), "stream": True, **fields}


LITE = body(
    declare(namespace("functions", RUN), namespace("clock", function("now"))),
    message("developer", "Rules.", "model.base_instructions", id="msg_1"),
    message("user", "Go.", "user.text", id="msg_2"),
    {"type": "reasoning", "id": "rs_1", "summary": [], "content": None, "encrypted_content": "sealed"},
    {"type": "custom_tool_call", "status": "completed", "call_id": "c", "name": "run", "input": "1"},
    {
        "type": "custom_tool_call_output",
        "call_id": "c",
        "output": [{"type": "input_image", "image_url": "data:"}],
    },
    declare(namespace("clock", function("now", "newer"), function("sleep"))),
    message("assistant", "Done.", id="msg_3"),
    reasoning={"effort": "ultra", "context": "all_turns"},
    stream_options={"reasoning_summary_delivery": "x"},
    client_metadata={"turn": "1"},
)


def assert_accounted_for(native, public):
    """The result is public, and each native string is where `pointer` says or under a listed change."""
    assert faults(public.body, ResponseCreateParamsStreaming) == []
    listed = [change.pointer for change in public.changes]
    for pointer, text in strings(native):
        place = public.pointer(pointer)
        assert resolve(public.body, place) == text if place else within(pointer, listed)


def test_instructions_and_tools_move_to_the_top_with_the_grammar_intact():
    before = copy.deepcopy(LITE)
    public = to_public(LITE)
    assert public.body["instructions"] == "Rules."
    assert public.body["tools"] == [RUN, namespace("clock", function("now", "newer"), function("sleep"))]
    assert public.body["input"][0] == message("user", "Go.")
    assert_accounted_for(LITE, public)
    assert before == LITE


def test_every_change_is_listed():
    assert {(change.action, change.pointer) for change in to_public(LITE).changes} == {
        ("moved", "/input/0"),
        ("changed", "/input/0/tools/0"),
        ("dropped", "/input/0/tools/1/tools/0"),
        ("moved", "/input/1"),
        ("dropped", "/input/2/id"),
        ("dropped", f"/input/2/{LABELS}"),
        ("dropped", "/input/3/content"),
        ("dropped", "/input/4/status"),
        ("added", "/input/5/output/0/detail"),
        ("moved", "/input/6"),
        ("added", "/input/7/status"),
        ("added", "/input/7/content/0/annotations"),
        ("dropped", "/reasoning/effort"),
        ("dropped", "/stream_options/reasoning_summary_delivery"),
        ("dropped", "/stream_options"),
        ("dropped", "/client_metadata"),
    }


def test_a_public_body_is_left_as_it_is():
    once = to_public(LITE).body
    assert (to_public(once).body, to_public(once).changes) == (once, ())


@pytest.mark.parametrize(
    "native",
    [
        body(message("developer", "Sandbox.", "permissions.instructions")),
        body(message("developer", "Sandbox."), instructions="Rules."),
        body(message("developer", "Sandbox."), previous_response_id="resp_1"),
        body(message("user", "Go."), message("developer", "Sandbox.")),
    ],
)
def test_other_developer_messages_stay_in_the_input(native):
    assert to_public(native).body["input"][-1] == message("developer", "Sandbox.")


def test_items_from_before_codex_sent_ids():
    reply = message("assistant", "One.", phase="commentary")
    reply["content"].append({"type": "output_text", "text": "Two."})
    native = body(
        {"type": "reasoning", "summary": [], "encrypted_content": "x"}, reply, message("user", "Go.")
    )
    public = to_public(native)
    assert [item["content"] for item in public.body["input"][:2]] == ["One.", "Two."]
    assert public.pointer("/input/0/encrypted_content") is None
    assert_accounted_for(native, public)


@pytest.mark.parametrize(
    ("native", "reason"),
    [
        (body({"type": "agent_message", "content": []}), "/input/0 is of type 'agent_message'"),
        (body({"role": "user", "content": [{"type": "encrypted_content"}]}), "/input/0/content/0 is of type"),
        (body(declare({"type": "telepathy"})), "/input/0/tools/0 is of type 'telepathy'"),
        (body({"type": "local_shell_call", "call_id": "c", "action": {}}), "/input/0 has no `id`"),
    ],
)
def test_what_has_no_public_type_is_refused_with_the_reason(native, reason):
    with pytest.raises(UnsupportedError, match=reason):
        to_public(native)


@pytest.mark.parametrize(
    ("unknown", "place"),
    [
        ("/input/0/tools", "/tools"),
        ("/input/6/tools", "/tools"),
        ("/input/0/id", None),
        ("/input/1/content/0/text", "/instructions"),
        ("/input/2", "/input/0"),
        ("/input/2/content/0", "/input/0/content/0"),
        ("/input/5/output", "/input/3/output"),
        ("/input", "/input"),
        ("/reasoning/effort", "/reasoning/effort"),
        ("/model", "/model"),
    ],
)
def test_an_unknown_value_stays_unknown_at_its_new_place(unknown, place):
    public = to_public(replaced(LITE, unknown, None))
    assert public.pointer(unknown) == place
    assert place is None or resolve(public.body, place) is None


def replaced(native, pointer, value):
    native = copy.deepcopy(native)
    holder, key = resolve(native, pointer.rpartition("/")[0]), split(pointer)[-1]
    holder[int(key) if isinstance(holder, list) else key] = value
    return native


POINTERS = sorted({pointer.rsplit("/", up)[0] for pointer, _ in strings(LITE) for up in range(4)} - {""})


@pytest.mark.parametrize("value", [None, 7, "x", [], {}, [None], {"type": []}])
@given(pointer=st.sampled_from(POINTERS))
def test_a_stray_value_anywhere_is_carried_or_refused(pointer, value):
    try:
        assert to_public(replaced(LITE, pointer, value)).body.keys() >= {"model", "input"}
    except UnsupportedError as error:
        assert str(error).startswith("/")


@pytest.mark.parametrize(
    ("native", "fault"),
    [
        (body(client_metadata={}), "/client_metadata: unknown key"),
        (body(message("user", "Go.", id="msg_1")), "/input/0"),
        (body(tools=[namespace("clock", {"type": "function"})]), "/tools/0/tools/0/name: missing"),
        (body(reasoning={"effort": "ultra"}), "/reasoning/effort"),
    ],
)
def test_the_type_check_itself_catches_faults(native, fault):
    assert faults(native, ResponseCreateParamsStreaming)[0].startswith(fault)


@shared_cases("recordings/codex/0.1[4-9]*/*/wire.har")
def test_every_recorded_request_is_public_or_holds_an_agent_message(case):
    bodies = [wire.body() for wire in read_wires(Format.HAR, case, Problems())]
    assert bodies
    for native in bodies:
        if any(item["type"] == "agent_message" for item in native["input"]):
            with pytest.raises(UnsupportedError, match="agent_message"):
                to_public(native)
        else:
            assert_accounted_for(native, to_public(native))


def test_a_sound_is_refused_since_no_public_message_type_holds_one():
    part = {"type": "input_audio", "audio_url": "data:audio/wav;base64,AAAA"}
    with pytest.raises(UnsupportedError, match="/input/0/content/0 is of type 'input_audio'"):
        to_public({"model": "m", "input": [{"role": "user", "content": [part]}]})
