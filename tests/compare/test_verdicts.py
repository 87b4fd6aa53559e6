"""What makes one request matched, partial or different."""

import pytest

import promptkit as pk
from promptkit.records.values import text_hash
from promptkit.secrets.placeholders import placeholder
from tests.support.invented import InventedThread, body, message, posted, socket, tool

BILLING = {"type": "text", "text": "x-anthropic-billing-header: cc_version=1"}
MARKER = {"cache_control": {"type": "ephemeral"}}


@pytest.fixture
def judge(replay):
    def run(rebuilt, sent, **gaps):
        thread = InventedThread([rebuilt], facts={1: {"response_id": "r1"}}, **gaps)
        return replay([posted(sent, response_id="r1")], thread).requests[0]

    return run


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


def claude(content, system=None, **fields):
    return {
        "model": "m",
        "system": system or [text("Be brief.")],
        "messages": [{"role": "user", "content": content}],
        **fields,
    }


@pytest.mark.parametrize(
    ("rebuilt", "sent", "rules"),
    [
        (body("a"), body("a"), ()),
        (body("a"), body("a", client_metadata={"turn": "1"}), ("client-metadata",)),
        (body("a"), body("a", stream=True), ("transport",)),
        (claude("a"), claude("a", metadata={"user_id": "u"}), ("client-metadata",)),
        (claude("a"), claude("a", [BILLING, text("Be brief.")]), ("billing-block",)),
        (claude([text("a")]), claude([text("a", **MARKER)]), ("cache-markers",)),
        (claude([text("a")]), claude("a", "Be brief."), ("string-as-block",)),
        (claude([text("a", **MARKER)]), claude("a"), ("cache-markers", "string-as-block")),
    ],
)
def test_a_match_names_the_rules_that_it_needed(judge, rebuilt, sent, rules):
    verdict = judge(rebuilt, sent)
    assert (verdict.verdict, verdict.rules) == ("matched", rules)


def call(**arguments):
    return [{"type": "tool_use", "id": "1", "name": "f", "input": arguments}]


@pytest.mark.parametrize(
    ("rebuilt", "sent", "pointers"),
    [
        (body("a"), body("a "), ("/input/0/content/0/text",) * 2),
        (body("a"), body("a", store=0), ("/store",) * 2),
        (body("a"), body("a", metadata={"team": "x"}), ("/metadata",) * 2),
        (
            body(message("a", "assistant")),
            body(message("a", "assistant", status="x")),
            ("/input/0/status",) * 2,
        ),
        (claude([text("a")]), claude("a\n"), ("/messages/0/content/0/text", "/messages/0/content")),
        (claude("a"), claude("a", [BILLING, text("Be long.")]), ("/system/0/text", "/system/1/text")),
        (claude(call()), claude(call(cache_control=1)), ("/messages/0/content/0/input/cache_control",) * 2),
    ],
)
def test_no_rule_hides_a_real_difference(judge, rebuilt, sent, pointers):
    verdict = judge(rebuilt, sent)
    assert verdict.verdict == "differs"
    assert [(each.pointer, each.recorded_pointer) for each in verdict.differences] == [pointers]


def test_a_difference_has_both_values_and_an_origin(judge):
    (difference,) = judge(body("old words"), body("new words")).differences
    assert (difference.rebuilt, difference.recorded, difference.subject) == (
        "old words",
        "new words",
        "user message",
    )
    assert difference.origin == pk.Origin(kind="user", source="memory:1")


@pytest.mark.parametrize("sent", [body("a", tools=[tool("f")]), body("a")])
def test_an_unknown_part_makes_a_verdict_partial_whether_or_not_it_was_sent(judge, sent):
    verdict = judge(body("a", tools=None), sent, unknown=("/tools",))
    assert (verdict.verdict, verdict.unknown) == ("partial", ("/tools",))


def test_an_unknown_item_stands_for_one_item_only(judge):
    rebuilt = body("a", None, "c")
    assert judge(rebuilt, body("a", "b", "c"), unknown=("/input/1",)).verdict == "partial"
    assert judge(rebuilt, body("a", "b", "b2", "c"), unknown=("/input/1",)).verdict == "differs"
    assert judge(rebuilt, body("a", "b", "c!"), unknown=("/input/1",)).verdict == "differs"


@pytest.mark.parametrize(
    ("rebuilt", "sent", "verdict"),
    [
        ({"text": {"format": "plain"}}, {"text": {"format": "plain"}}, "matched"),
        ({"text": {"format": "plain"}}, {"text": {"format": "json"}}, "partial"),
        ({}, {"text": {"format": "json"}}, "partial"),
        ({}, {"text": {"format": "json", "verbosity": "low"}}, "differs"),
    ],
)
def test_an_assumed_value_is_unknown_only_where_contradicted(judge, rebuilt, sent, verdict):
    assert judge(body("a", **rebuilt), body("a", **sent), assumed=("/text/format",)).verdict == verdict


@pytest.mark.parametrize(
    ("sent", "verdict"), [("short", "matched"), ("long", "partial"), ("short ", "differs")]
)
def test_an_assumed_value_with_one_alternative_excuses_no_third(judge, sent, verdict):
    gaps = {"assumed": ("/instructions",), "alternatives": {"/instructions": "long"}}
    assert judge(body(instructions="short"), body(instructions=sent), **gaps).verdict == verdict


def test_an_unknown_text_is_verified_by_its_pinned_hash(judge):
    pointer = "/input/1/content/0/text"
    gaps = {"unknown": (pointer,), "hashes": {pointer: text_hash("Summarise.")}}
    verdict = judge(body("a", message(None)), body("a", "Summarise."), **gaps)
    assert (verdict.verdict, verdict.rules) == ("matched", ("pinned-hash",))
    assert judge(body("a", message(None)), body("a", "Summarise!"), **gaps).verdict == "partial"


def test_a_difference_in_probed_tools_is_real_but_points_at_the_probe(judge):
    verdict = judge(body(tools=[tool("f")]), body(tools=[tool("f"), tool("mcp")]), probed=("/tools",))
    assert verdict.verdict == "differs"
    assert [(each.subject, each.probed) for each in verdict.differences] == [("tool mcp", True)]
    assert "--probe" in verdict.notes[0]


@pytest.mark.parametrize("sent", [placeholder("key", "0123abcd"), "the secret"])
def test_redacted_text_never_matches(judge, sent):
    verdict = judge(body(placeholder("key", "0123abcd")), body(sent))
    assert (verdict.verdict, verdict.unknown) == ("partial", ("/input/0/content/0/text",))


def chain(replay, saved_answer):
    answers = [message(f"answer {n}", "assistant", id=f"m{n}", status="completed") for n in (1, 2)]
    saved = ["q1", saved_answer, "q2", message("answer 2", "assistant", id="m2"), "q3"]
    entry = socket(
        (body(generate=False), "warm", []),
        (body("q1", previous_response_id="warm"), "r1", answers[:1]),
        (body("q2", previous_response_id="r1"), "r2", answers[1:]),
        (body("q3", previous_response_id="r2"), "r3", []),
    )
    shared = body(*saved)["input"]
    return replay([entry], InventedThread([body(*shared[:size]) for size in (1, 3, 5)]))


def test_websocket_deltas_are_expanded_and_the_warm_up_is_not_judged(replay):
    report = chain(replay, message("answer 1", "assistant", id="m1"))
    assert report.matched
    assert report.requests[2].rules == ("server-outputs", "transport", "websocket-delta")
    assert [other.purpose for other in report.other] == ["warmup"]


@pytest.mark.parametrize(
    "saved", [message("answer one", "assistant", id="m1"), message("answer 1", "assistant", id="x")]
)
def test_an_edited_output_differs_in_every_delta_that_carried_it(replay, saved):
    assert [request.verdict for request in chain(replay, saved).requests] == ["matched", "differs", "differs"]


@pytest.mark.parametrize(("delta", "verdict"), [("q2", "partial"), ("other", "differs")])
def test_a_delta_whose_start_is_missing_is_checked_as_far_as_it_goes(replay, delta, verdict):
    thread = InventedThread([body("q1", "q2")], facts={1: {"response_id": "r2"}})
    (request,) = replay([socket((body(delta, previous_response_id="gone"), "r2", []))], thread).requests
    assert (request.verdict, request.unknown) == (verdict, ("/input",))
