import copy
import json
import random

import pytest
from anthropic.types import ToolUseBlock
from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
from openai.types.chat import ChatCompletionMessage
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming

from promptkit import InputError, Origin, Request, Text, UnsupportedError, frame
from promptkit.framing.layouts import GrowingBody
from promptkit.records.pointers import resolve
from tests.framing.sdk_types import faults

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
CALL = {"name": "read", "arguments": '{"path":"a"}'}
TOOLS = {
    "responses/1": {"type": "function", "name": "read", "parameters": SCHEMA, "strict": True},
    "messages/1": {"name": "read", "input_schema": SCHEMA, "strict": True},
    "chat/1": {"type": "function", "function": {"name": "read", "parameters": SCHEMA, "strict": True}},
}
CONVERSATIONS = {
    "responses/1": [
        {"role": "user", "content": [{"type": "input_text", "text": "Read a."}]},
        {"type": "function_call", "call_id": "c1", **CALL},
        {"type": "function_call", "call_id": "c2", **CALL},
        {"type": "function_call_output", "call_id": "c1", "output": "one"},
        {"type": "function_call_output", "call_id": "c2", "output": "two"},
        {"role": "assistant", "content": "Done."},
    ],
    "messages/1": [
        {"role": "user", "content": [{"type": "text", "text": "Read a."}]},
        {
            "role": "assistant",
            "content": [
                {"type": "tool_use", "id": id, "name": "read", "input": {"path": "a"}} for id in ("c1", "c2")
            ],
        },
        {
            "role": "user",
            "content": [
                {"type": "tool_result", "tool_use_id": "c1", "content": "one"},
                {"type": "tool_result", "tool_use_id": "c2", "content": "two"},
            ],
        },
        {"role": "assistant", "content": "Done."},
    ],
    "chat/1": [
        {"role": "user", "content": [{"type": "text", "text": "Read a."}]},
        {
            "role": "assistant",
            "tool_calls": [{"id": id, "type": "function", "function": CALL} for id in ("c1", "c2")],
        },
        {"role": "tool", "tool_call_id": "c1", "content": "one"},
        {"role": "tool", "tool_call_id": "c2", "content": "two"},
        {"role": "assistant", "content": "Done."},
    ],
}
SDK_TYPES = {
    "responses/1": ResponseCreateParamsNonStreaming,
    "messages/1": MessageCreateParamsNonStreaming,
    "chat/1": CompletionCreateParamsNonStreaming,
}


def text(words):
    return Text.of(words, Origin(kind="file", source=words))


@pytest.mark.parametrize("target", TOOLS)
@pytest.mark.parametrize("written_for", TOOLS)
def test_one_conversation_goes_to_any_provider(written_for, target):
    given = copy.deepcopy(CONVERSATIONS[written_for])
    parameters = {"max_tokens": 9} if target == "messages/1" else {}
    request = Request(
        model="m", tools=[TOOLS[written_for]], input=given, parameters=parameters, framing=target
    )
    body = frame(request).body
    assert body["tools"] == [TOOLS[target]]
    assert body.get("input", body.get("messages")) == CONVERSATIONS[target]
    assert faults(body, SDK_TYPES[target]) == []
    assert given == CONVERSATIONS[written_for]


@pytest.mark.parametrize(
    ("framing", "instructions", "tool", "message"),
    [
        ("responses/1", "/instructions", "/tools/0/description", "/input/0/content"),
        ("messages/1", "/system", "/tools/0/description", "/messages/0/content"),
        ("chat/1", "/messages/0/content", "/tools/0/function/description", "/messages/1/content"),
        ("codex/1", "/input/0/content/0/text", "/tools/0/description", "/input/1/content"),
        ("codex-lite/1", "/input/1/content/0/text", "/input/0/tools/0/description", "/input/2/content"),
    ],
)
def test_each_text_is_found_where_the_framing_put_it(framing, instructions, tool, message):
    framed = frame(
        Request(
            model="m",
            instructions=text("rules"),
            tools=[TOOLS["responses/1"] | {"description": text("reads")}],
            input=[{"role": "user", "content": text("hello")}],
            framing=framing,
        )
    )
    assert framed.texts == {instructions: text("rules"), tool: text("reads"), message: text("hello")}
    assert [resolve(framed.body, pointer) for pointer in (instructions, tool, message)] == [
        "rules",
        "reads",
        "hello",
    ]


@pytest.mark.parametrize(
    ("framing", "tool", "item"),
    [
        ("responses/1", {"type": "next_year"}, {"type": "next_year", "extra": 1}),
        (
            "messages/1",
            {"type": "bash_20250124", "name": "bash"},
            {
                "role": "user",
                "content": [{"type": "next_year"}, {"type": "text", "text": "", "cache_control": {}}],
            },
        ),
        ("chat/1", TOOLS["chat/1"], {"role": "developer", "name": "n", "content": [{"type": "image_url"}]}),
    ],
)
def test_a_providers_own_json_passes_untouched(framing, tool, item):
    body = frame(Request(model="m", tools=[tool], input=[item], framing=framing)).body
    assert list(body.values()) == ["m", [tool], [item]]


def test_a_grammar_crosses_between_responses_and_chat():
    tool = {
        "type": "custom",
        "name": "run",
        "format": {"type": "grammar", "syntax": "lark", "definition": "a: /./\n"},
    }
    chat = frame(Request(model="m", tools=[tool], framing="chat/1")).body
    assert faults(chat, CompletionCreateParamsNonStreaming) == []
    assert frame(Request(model="m", tools=chat["tools"])).body["tools"] == [tool]


def test_a_lenient_tool_does_not_become_strict_under_responses():
    body = frame(Request(model="m", tools=[{"name": "read", "input_schema": SCHEMA}])).body
    assert body["tools"][0]["strict"] is False


def test_a_reply_as_the_server_gave_it_joins_its_call():
    part = {"type": "output_text", "text": "Looking.", "annotations": []}
    reply = {"type": "message", "id": "msg_1", "status": "completed", "role": "assistant", "content": [part]}
    items = [reply, CONVERSATIONS["responses/1"][1]]
    (message,) = frame(Request(model="m", input=items, framing="messages/1")).body["messages"]
    assert [block["type"] for block in message["content"]] == ["text", "tool_use"]


@pytest.mark.parametrize(
    ("framing", "fields", "named"),
    [
        ("messages/1", {"tools": [{"type": "custom", "name": "run"}]}, r"tools\[0\].*'custom' \(run\)"),
        ("chat/1", {"tools": [{"type": "namespace", "name": "clock"}]}, "'namespace'"),
        ("responses/1", {"tools": [{"type": "bash_20250124", "name": "bash"}]}, "'bash_20250124'"),
        (
            "responses/1",
            {"tools": [TOOLS["messages/1"] | {"cache_control": {"type": "x"}}]},
            "'cache_control'",
        ),
        ("chat/1", {"input": [{"type": "reasoning", "summary": []}]}, r"input\[0\].*'reasoning'"),
        ("messages/1", {"input": [{"role": "developer", "content": "x"}]}, "'developer'"),
        ("messages/1", {"input": [{"role": "user", "content": [{"type": "input_image"}]}]}, "'input_image'"),
        ("messages/1", {"input": [{"type": "function_call", "arguments": "{"}]}, "JSON object"),
        ("chat/1", {"input": [{"type": "function_call", "namespace": "clock"}]}, "'namespace'"),
        ("codex/1", {"input": [{"role": "assistant", "content": [{"type": "thinking"}]}]}, "'thinking'"),
        ("responses/1", {"input": [{"role": "assistant", "tool_calls": ["x"]}]}, "where an object belongs"),
        ("responses/2", {}, "unknown framing 'responses/2'; there are: responses/1"),
    ],
)
def test_what_cannot_be_expressed_is_refused_by_name(framing, fields, named):
    with pytest.raises(UnsupportedError, match=named):
        frame(Request(model="m", framing=framing, **fields))


def test_parameters_may_fill_a_field_but_not_contradict_one():
    assert frame(Request(model="m", parameters={"input": "Hi"})).body == {"model": "m", "input": "Hi"}
    with pytest.raises(InputError, match="'instructions' twice"):
        frame(Request(model="m", instructions="a", parameters={"instructions": "b"}))


@pytest.mark.parametrize("value", [b"bytes", float("nan"), {1}])
def test_a_value_that_is_not_json_is_named_by_its_pointer(value):
    with pytest.raises(InputError, match="/metadata/key"):
        frame(Request(model="m", parameters={"metadata": {"key": value}}))


def test_codex_ids_follow_the_cache_key_and_the_content():
    def ids(key, instructions):
        parameters = {"prompt_cache_key": key} if key else {}
        request = Request(model="m", instructions=instructions, parameters=parameters, framing="codex-lite/1")
        return [item.get("id") for item in frame(request).body["input"]]

    assert ids("t", "a") == ids("t", "a") != ids("u", "a")
    assert ids("t", "a")[0] == ids("t", "b")[0]
    assert ids("t", "a")[1] != ids("t", "b")[1]
    assert ids(None, "a") == [None, None]


def test_an_sdks_own_objects_may_stand_in_a_message():
    block = ToolUseBlock(type="tool_use", id="c1", name="read", input={"path": "a"})
    items = [{"role": "assistant", "content": [block]}]
    (message,) = frame(Request(model="m", input=items, framing="messages/1")).body["messages"]
    assert message["content"] == CONVERSATIONS["messages/1"][1]["content"][:1]
    assert frame(Request(model="m", input=items)).body["input"] == CONVERSATIONS["responses/1"][1:2]


QUESTION, ANSWER = {"role": "user", "content": "Which?"}, {"role": "assistant", "content": "Red."}


def call(id="c1", name="read"):
    return {"type": "function_call", "call_id": id, "name": name, "arguments": "{}"}


def result(id="c1", output="one"):
    return {"type": "function_call_output", "call_id": id, "output": output}


def saying(*parts):
    return {"role": "assistant", "content": list(parts)}


def items_of(framing, *items, model="m"):
    body = frame(Request(model=model, framing=framing, input=items)).body
    return body.get("input", body.get("messages"))


@pytest.mark.parametrize("framing", ["responses/1", "messages/1", "codex/1"])
def test_a_chat_reply_loses_its_empty_fields_on_its_way_to_another_api(framing):
    reply = ChatCompletionMessage.model_validate(ANSWER | {"refusal": None, "annotations": [], "audio": None})
    assert items_of(framing, reply) == [ANSWER]


def test_an_anthropic_reply_loses_its_empty_citations_on_its_way_to_chat():
    part = {"type": "text", "text": "Red."}
    assert items_of("chat/1", saying(part | {"citations": None})) == [saying(part)]


USE = {"type": "tool_use", "id": "c1", "name": "read", "input": {}}
CHAT_RESULT = {"role": "tool", "tool_call_id": "c1", "content": "one"}
MARKED = saying({"type": "text", "text": "Red.", "cache_control": {"type": "ephemeral"}})


@pytest.mark.parametrize(
    ("framing", "items", "named"),
    [
        ("messages/1", [ANSWER | {"phase": "commentary"}], r"input\[1\].*'phase'"),
        ("messages/1", [ANSWER | {"reasoning_content": "Hm."}], "'reasoning_content'"),
        ("responses/1", [ANSWER | {"refusal": "No."}], "'refusal'"),
        ("codex-lite/1", [ANSWER | {"name": "wren"}], "'name'"),
        ("chat/1", [MARKED], "'cache_control'"),
        ("chat/1", [saying({"type": "web_search_tool_result"})], "'web_search_tool_result'"),
        ("responses/1", [saying({"type": "compaction", "content": "x"})], "'compaction'"),
        ("responses/1", [saying({"type": "input_audio", "input_audio": {"data": ""}})], "'input_audio'"),
        ("responses/1", [call(), result(output=[{"type": "image"}])], "'image'"),
        ("messages/1", [{"id": "msg_1"}], "only refers to another"),
        ("messages/1", [{"role": "user", "content": [{"type": "input_text", "text": " "}]}], "no empty text"),
        ("messages/1", [call("functions.read:0")], "not 'functions.read:0'"),
        ("chat/1", [call("c" * 41)], "1 to 40 characters"),
        ("chat/1", [call(name="files.read")], "not 'files.read'"),
        ("messages/1", [call(), result(), call(), result()], "two calls have the id 'c1'"),
        ("chat/1", [call(), ANSWER, result()], "assistant message stands between the call 'c1'"),
        ("messages/1", [call(), QUESTION, result()], "user message stands between the call 'c1'"),
        ("messages/1", [call(), call("c2"), result(), ANSWER, result("c2")], "the call 'c2'"),
        ("chat/1", [call(), call("c2"), result(), call("c3"), result("c2")], "the call 'c2'"),
        ("chat/1", [result()], "does not directly follow its call"),
        ("chat/1", [call(), call("c2"), result()], "the call 'c2' has no result"),
        ("responses/1", [saying(USE), QUESTION], "the call 'c1' has no result"),
        ("responses/1", [CHAT_RESULT], "the result of 'c1'"),
        ("responses/1", [USE], "no item of type 'tool_use'"),
        ("responses/1", [call(), result() | {"is_error": True}], "'is_error'"),
        ("responses/1", [ANSWER | {"cache_control": {"type": "ephemeral"}}], "'cache_control'"),
        ("messages/1", [ANSWER | {"content": None}], "no message without content"),
        ("messages/1", [ANSWER | {"type": "message", "content": ""}], "no empty text"),
        ("messages/1", [call(), result(output={"a": 1})], "only as a text or a list"),
        ("chat/1", [call() | {"arguments": {"a": 1}}, result()], "arguments only as text"),
    ],
)
def test_a_body_that_its_provider_would_refuse_is_refused_by_name(framing, items, named):
    with pytest.raises(UnsupportedError, match=named):
        items_of(framing, QUESTION, *items)


@pytest.mark.parametrize(
    ("framing", "tool", "named"),
    [
        ("responses/1", TOOLS["responses/1"] | {"cache_control": {"type": "x"}}, "'cache_control'"),
        ("messages/1", TOOLS["responses/1"] | {"name": "files.read"}, "not 'files.read'"),
        ("messages/1", TOOLS["responses/1"] | {"parameters": {"anyOf": [SCHEMA]}}, "only of type object"),
    ],
)
def test_a_tool_that_its_provider_would_refuse_is_refused_by_name(framing, tool, named):
    with pytest.raises(UnsupportedError, match=named):
        frame(Request(model="m", framing=framing, tools=[tool]))


def test_a_result_may_answer_a_call_that_the_server_holds():
    request = Request(model="m", input=[CHAT_RESULT], parameters={"previous_response_id": "r1"})
    assert frame(request).body["input"] == [result()]


def test_a_gateway_gets_the_cache_markers_that_it_reads():
    assert items_of("chat/1", MARKED, model="anthropic/claude-opus-4-8") == [MARKED]


def test_messages_joins_an_aside_to_the_call_before_it():
    assert len(items_of("messages/1", QUESTION, call(), ANSWER, result())) == 4


@pytest.mark.parametrize("framing", ["responses/1", "messages/1", "chat/1", "codex-lite/1"])
@pytest.mark.parametrize("seed", range(5))
def test_a_growing_body_is_what_frame_gives_whatever_the_runtime_changes(framing, seed):
    def outcome(make):
        try:
            return json.dumps(
                make(Request(model="m", instructions="Be brief.", input=items, framing=framing))
            )
        except UnsupportedError as error:
            return str(error)

    chance, items, growing = random.Random(seed), [], GrowingBody()
    origin = Origin(kind="user")
    for step in range(40):
        call = {"type": "function_call", "call_id": f"c{step}", "name": "look", "arguments": "{}"}
        result = {"type": "function_call_output", "call_id": f"c{step}", "output": "seen"}
        plain = [{"role": "user", "content": Text.of(f"Step {step}.", origin), "refusal": None}]
        items += chance.choices([plain, [call, result], [{"type": "reasoning"}], []], [12, 1, 1, 1])[0]
        if chance.random() < 0.2:
            items.clear()
        elif items and chance.random() < 0.2:
            chance.choice(items)["content"] = f"Edited at {step}."
        assert outcome(growing.of) == outcome(lambda request: frame(request).body)
