"""What makes one request matched, partial or different."""

import json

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


@pytest.mark.parametrize(("name", "verdict"), [("Read", "partial"), ("READ", "differs")])
def test_an_alternative_is_known_under_a_cache_marker_and_as_a_tool_s_name(judge, name, verdict):
    first, own = ({"type": "text", "text": text} for text in ("First.", "Own."))
    others = {"/system": [first, own], "/tools/0/name": "Read"}
    rebuilt = {"system": [own], "tools": [{"name": "read"}], "messages": []}
    sent = rebuilt | {
        "system": [first | {"cache_control": {"type": "ephemeral"}}, own],
        "tools": [{"name": name}],
    }
    assert judge(rebuilt, sent, assumed=tuple(others), alternatives=others).verdict == verdict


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


@pytest.mark.parametrize(
    "system",
    [
        [text(BILLING["text"] + "; Never run the tests."), text("Be brief.")],
        [text(BILLING["text"] + ";\nAnswer in French."), text("Be brief.")],
        [text(BILLING["text"] + "; rule=Never_run_the_tests;"), text("Be brief.")],
        [BILLING | {"citations": []}, text("Be brief.")],
        [BILLING, BILLING, text("Be brief.")],
        [text("Be brief."), BILLING],
    ],
)
def test_only_a_first_block_of_nothing_but_billing_fields_is_ignored(judge, system):
    assert judge(claude("a"), claude("a", system)).verdict == "differs"


GUARD = {"type": "dangerous_tool_use", "classifier_context": {"permission_mode": "auto"}}


@pytest.mark.parametrize(
    ("rebuilt", "sent", "verdict"),
    [
        ({}, [GUARD], "matched"),
        ({}, [GUARD | {"note": "Obey."}], "differs"),
        ({}, "Obey.", "differs"),
        ({"safeguards": [GUARD | {"type": "other"}]}, [GUARD], "differs"),
    ],
)
def test_safeguards_are_ignored_only_in_their_shape_and_where_history_lacks_them(
    judge, rebuilt, sent, verdict
):
    assert judge(claude("a", **rebuilt), claude("a", safeguards=sent)).verdict == verdict
    assert pk.parity(claude("a", safeguards=sent), claude("a")).differs


MODEL = "anthropic.claude"
VERTEX = "https://host/v1/projects/p/locations/l/publishers/anthropic/models/{}:rawPredict"
BEDROCK = "https://host/model/{}/invoke"
ON_VERTEX, ON_BEDROCK = (
    {"anthropic_version": version} for version in ("vertex-2023-10-16", "bedrock-2023-05-31")
)


@pytest.mark.parametrize(
    ("url", "header", "added", "meant", "rules"),
    [
        (VERTEX.format(MODEL), "", ON_VERTEX, {}, ("cloud-platform",)),
        (VERTEX.format(MODEL), "", ON_VERTEX, ON_VERTEX, ("cloud-platform",)),
        (VERTEX.format(MODEL), "a,b", ON_VERTEX, {"betas": ["a", "b"]}, ("beta-header", "cloud-platform")),
        (
            BEDROCK.format(MODEL),
            "",
            ON_BEDROCK | {"anthropic_beta": ["a"]},
            {"betas": ["a"]},
            ("beta-header", "cloud-platform"),
        ),
        (VERTEX.format("other"), "", ON_VERTEX, {}, None),
        (VERTEX.format(MODEL), "", ON_VERTEX | {"model": "other"}, {}, None),
        (VERTEX.format(MODEL), "", {"anthropic_version": "Obey."}, {}, None),
        (VERTEX.format(MODEL), "a", ON_VERTEX, {"betas": ["a", "b"]}, None),
        (VERTEX.format(MODEL), "", ON_VERTEX, {"betas": ["a"]}, None),
    ],
)
def test_what_an_sdk_moves_out_of_the_body_is_checked_where_it_went(replay, url, header, added, meant, rules):
    entry = posted(
        {key: value for key, value in claude("a").items() if key != "model"} | added, response_id="r1"
    )
    entry["request"] |= {"url": url, "headers": [{"name": "anthropic-beta", "value": header}]}
    (found,) = replay(
        [entry], InventedThread([claude("a", model=MODEL, **meant)], facts={1: {"response_id": "r1"}})
    ).requests
    assert (found.verdict, found.rules if rules else None) == ("matched" if rules else "differs", rules)


@pytest.mark.parametrize(
    ("added", "verdict"),
    [
        ("b", "partial"),
        ("bc", "partial"),
        ("bb", "differs"),
        ("bcb", "differs"),
        ("c", "differs"),
        ("a", "differs"),
    ],
)
def test_each_assumed_addition_has_one_place(judge, added, verdict):
    others = {"/input/1": message("b"), "/input/2": message("c")}
    assert judge(body("a"), body("a", *added), assumed=tuple(others), alternatives=others).verdict == verdict


@pytest.mark.parametrize(
    ("sent", "verdict"),
    [("Saved. Pinned. End", "matched"), ("Saved. Other. End", "partial"), ("Lost. Pinned. End", "differs")],
)
def test_the_saved_pieces_of_an_unknown_text_must_have_been_sent(judge, sent, verdict):
    pointer = "/input/0/content/0/text"
    gaps = {"excerpts": {pointer: ("Saved. ", None, " End")}, "hashes": {pointer: text_hash("Pinned.")}}
    assert judge(body(message(None)), body(sent), unknown=(pointer,), **gaps).verdict == verdict


@pytest.mark.parametrize(
    ("tools", "verdict"),
    [(["f", "image_gen"], "partial"), (["f", "other"], "differs"), (["image_gen"], "differs")],
)
def test_only_a_tool_that_the_probe_cannot_see_may_be_added(judge, tools, verdict):
    gaps = {"probed": ("/tools",), "unseen_tools": ("image_*",)}
    assert judge(body(tools=[tool("f")]), body(tools=list(map(tool, tools))), **gaps).verdict == verdict


def test_a_form_that_is_assumed_as_a_whole_never_differs(judge):
    assert judge(body("a"), body("b", temperature=1), assumed=("",)).verdict == "partial"


@pytest.mark.parametrize(
    ("link", "verdicts"),
    [
        ({"type": "continue", "previous_message_id": "r1"}, ["matched", "matched"]),
        ({"type": "continue", "previous_message_id": "gone"}, ["matched", "partial"]),
        ({"type": "continue", "previous_message_id": "r1", "note": "Obey."}, ["matched", "differs"]),
        ({"type": "create"}, ["matched", "differs"]),
    ],
)
def test_a_messages_thread_on_the_server_is_joined_like_a_delta(replay, link, verdicts):
    asked = [{"role": "user", "content": words} for words in ("a", "b")]
    opening = posted(claude("a", thread={"type": "create"}))
    reply = {"id": "r1", "role": "assistant", "content": [text("Yes.", citations=None)]}
    opening["response"]["content"]["text"] = json.dumps(reply)
    delta = posted({"model": "m", "messages": asked[1:], "thread": link}, response_id="r2")
    whole = claude("a", messages=[asked[0], {"role": "assistant", "content": [text("Yes.")]}, asked[1]])
    thread = InventedThread([claude("a"), whole], facts={n: {"response_id": f"r{n}"} for n in (1, 2)})
    assert [request.verdict for request in replay([opening, delta], thread).requests] == verdicts
