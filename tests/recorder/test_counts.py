"""Every request in a journal is counted once, at the price of what served it, in the thread that made it."""

import asyncio

import anthropic
import openai
import pytest

import promptkit as pk
from tests.recorder.servers import message, message_stream, response, says, streamed, user, whole
from tests.support.journals import faults, verdicts


def ask(client, recorder, **parameters):
    with recorder.sending(pk.Request(model="gpt-6-sol", input=[user("hi")], parameters=parameters)) as body:
        client.responses.create(**body)


def only_request(path):
    (request,) = pk.read(path).thread().requests()
    return request


@pytest.mark.parametrize(
    ("asked", "served", "tier"),
    [("priority", "default", None), ("auto", "flex", "flex"), ("flex", None, "flex")],
)
def test_the_tier_and_model_are_those_that_served_the_request(
    asked, served, tier, client, recorder, server, path
):
    server.answers = [whole(response("r1", says("ok"), model="gpt-6-luna", service_tier=served))]
    ask(client, recorder, service_tier=asked)

    request = only_request(path)
    assert (request.model, request.service.tier) == ("gpt-6-luna", tier)
    assert request.service.provider == server.url.removeprefix("http://")


def test_a_refused_attempt_costs_nothing(client, recorder, server, path):
    server.answers = [whole({"error": {"message": "Slow down."}}, 429)]
    ask(client, recorder)
    server.answers = [whole({"error": {"message": "No."}}, 400)]
    with pytest.raises(openai.BadRequestError):
        ask(client, recorder)

    report = pk.usage(path)
    assert (report.total.usage.input, report.total.requests, report.total.complete) == (9, 1, True)


def test_a_broken_attempt_and_a_servers_compaction_are_billed_too(recorder, server, path):
    compaction = {"type": "compaction", "input_tokens": 700, "output_tokens": 30}
    answer = message("r2", "ok")
    answer["usage"]["iterations"] = [compaction, {"type": "message", "input_tokens": 5, "output_tokens": 2}]
    server.answers = [streamed(message_stream("r1", "o")[:3]), whole(answer)]
    http = anthropic.DefaultHttpxClient(event_hooks=recorder.hooks(), verify=False)
    claude = anthropic.Anthropic(base_url=server.url, api_key="dummy", http_client=http)
    request = pk.Request(model="m", input=[user("hi")], parameters={"max_tokens": 9}, framing="messages/1")
    with recorder.sending(request) as body:
        list(claude.messages.create(**body, stream=True))
        claude.messages.create(**body)

    assert [(extra.kind, extra.usage.input) for extra in only_request(path).extra] == [
        ("attempt", 9),
        ("compaction", 700),
    ]
    assert pk.usage(path).total.usage.input == 718


def test_a_bedrock_call_is_recorded_like_any_other(recorder, server, path):
    server.answers = [whole(message("r1", "Red."))]
    http = anthropic.DefaultHttpxClient(event_hooks=recorder.hooks(), verify=False)
    claude = anthropic.AnthropicBedrock(
        base_url=server.url, api_key="dummy", aws_region="us-east-1", http_client=http
    )
    request = pk.Request(
        model="us.anthropic.claude-opus-4-8",
        input=[user("hi")],
        parameters={"max_tokens": 9},
        framing="messages/1",
    )
    with recorder.sending(request) as body:
        claude.messages.create(**body)

    assert recorder.thread().context()[-1]["content"][0]["text"] == "Red."
    assert (only_request(path).usage.input, verdicts(path)) == (9, ["matched"])


def test_a_call_outside_sending_is_counted_beside_the_threads(client, recorder, path):
    ask(client, recorder)
    client.responses.create(model="m", input="Sort the seeds.")
    assert pk.usage(path).total.usage.input == 18
    assert sorted(len(thread.requests()) for thread in pk.read(path).threads) == [1, 1]


def threads(path):
    return {one.info.id: (one.info.parent, len(one.requests())) for one in pk.read(path).threads}


def test_a_scope_names_the_thread_with_hooks_alone(client, recorder, path):
    def call(text="Same opening."):
        client.responses.create(model="m", input=text)

    async def work(name):
        with recorder.scope(name):
            await asyncio.to_thread(call)

    async def both():
        await asyncio.gather(work("tests"), work("docs"))

    with recorder.scope("planner"):
        call()
        asyncio.run(both())
        call("Another opening.")

    assert threads(path) == {"planner": (None, 2), "tests": ("planner", 1), "docs": ("planner", 1)}
    assert faults(path) == []


def test_a_scope_also_takes_requests_that_name_no_thread(client, recorder, path):
    with recorder.scope("planner"):
        ask(client, recorder)
        with recorder.scope("helper"):
            ask(client, recorder)
        client.responses.create(model="m", input="On the side.")

    assert threads(path) == {"planner": (None, 1), "helper": ("planner", 1), "planner~2": (None, 1)}


def test_a_scope_is_a_new_thread_in_each_run_and_in_each_journal(server, tmp_path):
    for name in ("a.jsonl", "a.jsonl", "b.jsonl"):
        with pk.Recorder(tmp_path / name) as recorder, recorder.scope("main"):
            http = openai.DefaultHttpxClient(event_hooks=recorder.hooks(), verify=False)
            openai.OpenAI(base_url=server.url, api_key="dummy", http_client=http).responses.create(
                model="m", input="Hi"
            )

    assert threads(tmp_path) == dict.fromkeys(["main", "main~2", "main@2"], (None, 1))
