import json

import pytest

import promptkit as pk
from promptkit.fixtures import CHECKPOINT
from promptkit.records.usage import Usage
from tests.support.invented import InventedThread, body, conversation, message, tool
from tests.support.shared import shared_cases

TOOLS = [tool("a"), tool("b")]


def second(earlier, later, facts=None, **gaps):
    return pk.cache_breaks(InventedThread([earlier, later], facts=facts, **gaps))[1]


def lite(tools, instructions, *items, id="1"):
    declared = {"type": "additional_tools", "id": id, "role": "developer", "tools": tools}
    return body(declared, message(instructions, "developer"), *items)


def test_a_growing_conversation_keeps_its_prefix():
    answers = pk.cache_breaks(InventedThread(conversation(3)))
    assert [(each.state, each.shared_items) for each in answers] == [
        ("first", 0),
        ("intact", 1),
        ("intact", 3),
    ]


@pytest.mark.parametrize(
    ("earlier", "later", "cause", "pointer"),
    [
        (body("a"), body("a", model="n"), "model", "/model"),
        (body("a", tools=TOOLS), body("a", tools=TOOLS[:1]), "tools changed", "/tools/1"),
        (body("a", tools=TOOLS), body("a", tools=TOOLS[::-1]), "tools reordered", "/tools/0"),
        (body("a", instructions="x"), body("a", instructions="y"), "instructions", "/instructions"),
        (body("a", text={"verbosity": 1}), body("a", text={"verbosity": 2}), "settings", "/text/verbosity"),
        (body("a", "b"), body("a", "b ", "c"), "history", "/input/1/content/0/text"),
        (body("a", "b"), body("a"), "history", "/input/1"),
        (lite(TOOLS, "x"), lite(TOOLS[::-1], "x"), "tools reordered", "/input/0/tools/0"),
        (lite(TOOLS, "x"), lite(TOOLS, "y"), "instructions", "/input/1/content/0/text"),
    ],
)
def test_a_break_has_a_cause_and_a_place(earlier, later, cause, pointer):
    answer = second(earlier, later)
    assert (answer.state, answer.cause, answer.pointer) == ("broken", cause, pointer)


@pytest.mark.parametrize("event", ["compaction", "rollback"])
def test_a_rewritten_context_is_put_down_to_what_rewrote_it(event):
    answer = second(body("a", "same start, old"), body("a", "same start, new"), {2: {"after": (event,)}})
    assert (answer.cause, answer.offset, answer.shared_items, answer.origin.kind) == (event, 12, 1, "user")


def test_a_full_hit_counts_only_the_items_that_are_the_same():
    facts = {index: {"usage": Usage(input=9000, cached_input=9000)} for index in (1, 2)}
    answer = second(body("a", "b", "c"), body("a", "x", "y"), facts)
    assert (answer.state, answer.shared_items) == ("intact", 1)


def test_a_summary_that_is_asked_for_without_tools_is_no_change_of_tools():
    bodies = [
        body("a", instructions="x", tools=TOOLS),
        body("a, retold", instructions="Summarise."),
        body("summary", instructions="x", tools=TOOLS),
    ]
    facts = {2: {"purpose": "compaction"}, 3: {"after": ("compaction",)}}
    answers = pk.cache_breaks(InventedThread(bodies, facts=facts))[1:]
    assert [(each.cause, each.also) for each in answers] == [("compaction", ())] * 2


def test_a_loss_after_a_compaction_is_its_doing_though_the_request_for_it_is_unknown():
    usage = {"usage": pk.Usage(input=9_000)}
    facts = {1: usage | {"purpose": "compaction"}, 2: usage | {"after": ("compaction",)}}
    answer = second(
        body(message(None)), body("A summary.", "Next?"), facts, unknown=("/input/0/content/0/text",)
    )
    assert (answer.state, answer.cause, answer.lost_tokens) == ("broken", "compaction", 9_000)


def test_an_unknown_request_for_a_summary_loses_the_cache_to_compaction():
    usage = {"usage": pk.Usage(input=9_000)}
    facts = {1: usage, 2: usage | {"purpose": "compaction"}}
    assert second(body("a"), body() | {"input": None}, facts, unknown=("/input",)).cause == "compaction"


def test_causes_come_in_cache_order_whatever_the_key_order():
    answer = second(
        body("a", instructions="x", tools=TOOLS), body("b", instructions="y", tools=[TOOLS[0], tool("c")])
    )
    assert (answer.cause, answer.also) == ("tools changed", ("instructions", "history"))
    assert answer.explanation == "The tools changed: added c; removed b."


def test_new_ids_are_named_and_passed_over():
    answer = second(lite(TOOLS, "x", "a"), lite(TOOLS, "x", "b", id="2"))
    assert answer.pointer == "/input/2/content/0/text"
    assert "item ids and labels at /input/0" in answer.explanation


def test_the_billing_block_is_named_and_cache_markers_may_move():
    def claude(nonce, *messages):
        system = [
            {"type": "text", "text": text} for text in (f"x-anthropic-billing-header: {nonce}", "Be brief.")
        ]
        return {"system": system, "messages": [{"role": "user", "content": each} for each in messages]}

    marked = [{"type": "text", "text": "a", "cache_control": {"type": "ephemeral"}}]
    answer = second(claude(1, marked), claude(2, "a", marked))
    assert answer.state == "intact"
    assert "billing block at /system/0" in answer.explanation
    assert second(claude(1, marked), claude(2, "b")).pointer == "/messages/0/content"


def test_no_more_is_expected_from_the_cache_than_the_request_s_own_input():
    facts = {1: {"usage": pk.Usage(input=9000)}, 2: {"usage": pk.Usage(input=2000, cached_input=1920)}}
    assert second(body("a"), body("a", "b"), facts).state == "intact"


def test_unknown_tools_are_not_vouched_for():
    answer = second(body("a", tools=None), body("a", "b", tools=None), unknown=("/tools",))
    assert answer.explanation == "The prefix is intact apart from the tools, which history lacks."


def test_an_unknown_item_past_the_break_hides_nothing():
    answer = second(
        body("a", "b", message(None)), body("a", "c", message(None)), unknown=("/input/2/content",)
    )
    assert (answer.pointer, answer.unknown) == ("/input/1/content/0/text", ())


def test_the_command_lists_every_request(cli):
    rows = json.loads(cli("cache", CHECKPOINT, "--json").stdout)["requests"]
    assert (rows[0]["state"], rows[-1]["cause"]) == ("first", "compaction")
    assert "Compaction replaced the context" in cli("cache", CHECKPOINT).stdout


def first_difference(earlier, later):
    """Where two captured bodies part, worked out with none of the code under test."""
    for field in ("model", "tools", "reasoning"):
        if earlier.get(field) != later.get(field):
            return f"/{field}"
    parted = (n for n, item in enumerate(earlier["input"]) if later["input"][n : n + 1] != [item])
    return next((f"/input/{n}" for n in parted), None)


@shared_cases("recordings/codex/0.177.3/multi-turn")
def test_each_break_is_the_capture_s_own_first_difference(case):
    entries = json.loads((case / "wire.har").read_bytes())["log"]["entries"]
    sent = [json.loads(entry["request"]["postData"]["text"]) for entry in entries]
    reported = json.loads((case / "truth.json").read_bytes())["responses"]
    answers = pk.cache_breaks(pk.read(case / "home", pk.Sources(provider_name="OpenAI")).thread())
    places = [None, *map(first_difference, sent, sent[1:])]
    # The scripted server reports a full hit for the change of effort, and a full hit is never a break.
    assert [answer.pointer for answer in answers] == [None if at == "/reasoning" else at for at in places]
    assert [answer.cause for answer in answers if answer.cause] == ["model", "model"]
    assert [answer.usage.cached_input for answer in answers] == [
        each["usage"]["cached_input"] for each in reported
    ]


@shared_cases("recordings/codex/0.177.3/rollback")
def test_a_real_rollback_breaks_where_the_capture_does(case):
    rebuilt = pk.cache_breaks(pk.read(case / "home", pk.Sources(provider_name="OpenAI")).thread())
    captured = pk.cache_breaks(pk.read(case / "wire.har").thread())
    assert [answer.pointer for answer in rebuilt] == [answer.pointer for answer in captured]
    assert {answer.cause for answer in rebuilt} == {None, "rollback"}
