"""Several runs in one journal, and the options of a call."""

import json

import openai
import pytest

import promptkit as pk
from tests.recorder.servers import says, user, whole
from tests.support.journals import exchange, faults, verdicts, wires


def run(path, name, question, **options):
    with pk.Recorder(path, **options) as recorder:
        thread = recorder.thread(name)
        thread.add(question)
        exchange(recorder, thread.context(), says("ok"), thread=thread)
        assert recorder.thread(name).id == recorder.thread(thread.id).id == recorder.thread().id == thread.id
        if not options:
            thread.fork("what-if")
    return thread.id


@pytest.mark.parametrize("name", [None, "main"])
def test_a_second_run_does_not_resend_the_first(name, path):
    ids = [run(path, name, question) for question in ("one", "two", "three")]

    assert [wire.body()["input"] for wire in wires(path)] == [[user("one")], [user("two")], [user("three")]]
    assert len(set(ids)) == 3 and (name is None or ids == ["main", "main~2", "main~3"])
    assert pk.read(path).thread("what-if~2").info.parent == ids[1]
    assert (verdicts(path), faults(path)) == (["matched"] * 3, [])


@pytest.mark.parametrize("name", [None, "main"])
def test_resuming_goes_on_with_the_latest_run(name, path):
    run(path, name, "one")
    assert run(path, name, "two") == run(path, name, "more", resume=True)
    assert wires(path)[-1].body()["input"] == [user("two"), says("ok"), user("more")]


def test_a_calls_headers_and_query_reach_the_server_and_not_the_journal(client, recorder, path):
    options = {"extra_headers": {"X-Pass": "planted-1"}, "extra_query": {"code": "planted-2"}, "timeout": 9}
    with recorder.sending(pk.Request(model="m", input=[user("hi")], parameters=options)) as body:
        sent = client.responses.with_raw_response.create(**body).http_request

    assert (sent.headers["x-pass"], sent.url.params["code"]) == ("planted-1", "planted-2")
    assert "planted" not in path.read_text()
    assert verdicts(path) == ["matched"]


def test_extra_body_is_part_of_the_body_and_keeps_its_origins(client, recorder, server, path):
    hint = pk.Text.of("Be brief.", pk.Origin(kind="file", source="rules.md:1"))
    parameters = {"top_p": 1, "extra_body": {"top_p": 0.5, "instructions": hint}}
    with recorder.sending(pk.Request(model="m", input=[user("hi")], parameters=parameters)) as body:
        client.responses.create(**body)

    thread = pk.read(path).thread()
    assert thread.rebuild().body == json.loads(server.bodies[0])
    assert [span.origin.source for span in pk.blame(thread).find("Be brief.")] == ["rules.md:1"]


def test_a_journal_holds_a_message_as_it_was_framed(recorder, path):
    exchange(recorder, [user("hi"), {"role": "assistant", "content": "Red.", "refusal": None}, user("why?")])
    assert verdicts(path) == ["matched"]


def test_a_request_that_was_sent_is_recorded_even_if_it_would_be_refused(recorder, path):
    items = [user("hi") | {"name": "ann"}]
    recorder.record(
        pk.Request(model="m", input=items), sent={"model": "m", "input": items}, received={"id": "r"}
    )
    assert verdicts(path) == ["matched"]


def test_a_hosted_tools_token_is_masked_wherever_it_turns_up(recorder, path):
    server = {"type": "mcp", "server_label": "ledger", "authorization": "planted-value-1"}
    found = {"type": "tool_search_output", "tools": [server | {"authorization": "planted-value-2"}]}
    extra = {"extra_body": {"api_key": "planted-value-3"}}
    exchange(recorder, [user("hi")], found, tools=[server], parameters=extra)
    exchange(recorder, recorder.thread().context(), tools=[server])

    assert "planted" not in path.read_text() and "ledger" in path.read_text()
    assert recorder.thread().context()[1] == found


def test_a_token_is_masked_in_every_body_that_repeats_it(recorder, path):
    declared = {"type": "additional_tools", "tools": [{"type": "mcp", "authorization": "planted-value-1"}]}
    for items in ([user("a")], [user("a"), declared], [user("a"), declared, user("b")], [declared]):
        exchange(recorder, items)
    assert not [wire for wire in wires(path) if "planted" in wire.text]


def test_a_replys_harmless_headers_are_kept_and_not_taken_for_secrets(client, server, recorder, path):
    kept = {"x-request-id": "req_0001", "openai-model": "gpt-6-luna"}
    refusal = {"error": {"message": "gpt-6-luna takes no audio."}}
    server.answers += [whole(refusal, 400, **kept, **{"set-cookie": "a=planted-1"})]
    with pytest.raises(openai.BadRequestError):
        client.responses.create(model="gpt-6-luna", input="Hello")
    reply = json.loads(path.read_text().splitlines()[-1])
    assert reply["headers"].items() >= kept.items() and "planted-1" not in path.read_text()
    assert reply["error"] == "gpt-6-luna takes no audio."
