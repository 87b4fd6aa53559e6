import pytest

import promptkit as pk
from promptkit.explain.ledger import Ledger
from promptkit.records.usage import CacheMiss
from tests.explain.provider import Conversation
from tests.support.invented import InventedThread, body, message, tool
from tests.support.shared import shared_cases


def last(talk):
    talk.ask()
    return pk.context(talk.thread(), len(talk.bodies))


def results(filled):
    return {item.call_id: (item.tokens, item.basis) for item in filled.items if item.origin.kind == "tool"}


def tokens_of(filled, label):
    return [item.tokens for item in filled.items if item.origin.label == label]


def test_a_lone_result_is_measured_whatever_its_length_suggests():
    filled = last(Conversation().say().run(900, length=400).run(700, length=1_500))
    assert results(filled) == {"call_1": (900, "measured"), "call_2": (700, "measured")}
    assert [(item.tool, item.detail, item.first_request) for item in filled.items if item.call_id] == [
        *[("shell", "git log -p", 2)] * 2,
        *[("shell", "git log -p", 3)] * 2,
    ]
    assert filled.unexplained == 0


def test_results_that_arrive_together_share_their_sum_by_size():
    sizes = results(last(Conversation().say().run(3_000, 1_000)))
    assert sum(tokens for tokens, _ in sizes.values()) == 4_000
    assert sizes["call_1"] == (pytest.approx(3_000, abs=10), "divided")


def test_what_history_lacks_is_measured_as_unsaved():
    filled = last(Conversation(head=18_000).say(100).run(500))
    assert filled.unsaved == pytest.approx(18_000, abs=30)
    assert filled.items[0].basis == "estimated"


def test_a_first_request_that_is_saved_whole_has_nothing_unsaved():
    talk = Conversation(head=0).say(300)
    talk.fields = {"tools": [tool("prune")], "instructions": "Be brief."}
    filled = last(talk)
    assert (filled.unsaved, filled.unexplained) == (0, 0)
    assert [item.pointer for item in filled.items] == ["/tools/0", "/instructions", "/input/0/content/0"]


@pytest.mark.parametrize("change", [20_000, -2_000])
def test_a_change_that_no_text_explains_is_not_spread_over_its_neighbours(change):
    talk = Conversation().say().run(1_000).run(100)
    talk.head += change
    filled = last(talk.run(400))
    assert filled.unexplained == pytest.approx(change, abs=20)
    assert results(filled)["call_2"] == (pytest.approx(100, abs=20), "estimated")
    assert results(filled)["call_3"] == (400, "measured")


def test_unsaved_tools_grow_when_the_provider_says_that_they_changed():
    talk = Conversation(head=5_000).say().run(100)
    talk.head += 7_000
    filled = last(talk.run(100, cached=0, cache_miss=CacheMiss(reason="tools_changed")))
    assert (filled.unsaved, filled.unexplained) == (pytest.approx(12_000, abs=30), 0)


def test_an_image_takes_the_tokens_that_its_text_cannot():
    talk = Conversation().say().reply()
    parts = [{"type": "input_text", "text": "See this."}, {"type": "input_image", "image_url": "data:,x"}]
    filled = last(talk.add({"type": "message", "role": "user", "content": parts}, 2_510))
    assert (tokens_of(filled, "image"), filled.unexplained) == ([pytest.approx(2_500, abs=10)], 0)


@pytest.mark.parametrize(("drops", "left"), [(True, [0, 0]), (False, [800, 600])])
def test_the_counts_tell_whether_reasoning_outlives_its_turn(drops, left):
    talk = Conversation().say().run(500, thought=800).reply(thought=600)
    filled = last((talk.drop_reasoning() if drops else talk).say(40))
    assert (tokens_of(filled, "reasoning"), tokens_of(filled, "message")[-1]) == (left, 40)
    assert tokens_of(pk.context(talk.thread(), 2), "reasoning") == [800]


def test_a_hosted_search_counts_as_unsaved_while_it_lasts():
    talk = Conversation().say().run(500)
    searching = talk.ask(hidden=9_000)
    talk.add({"type": "web_search_call", "action": {"query": "pears"}}, 30).say()
    after = last(talk)
    during = pk.context(talk.thread(), searching)
    assert (during.unsaved - after.unsaved, during.unexplained) == (pytest.approx(9_000, abs=50), 0)
    assert after.unexplained == 0


def test_what_a_compaction_keeps_keeps_its_size_and_a_sealed_summary_is_measured():
    talk = Conversation().say().reply().say(200, "Never touch the vendored code. " * 9).run(9_000)
    talk.items = [talk.items[2], [{"type": "compaction", "encrypted_content": "sealed"}, 2_345]]
    talk.ask(after=("compaction",), cached=5_000)
    filled = pk.context(talk.thread(), 3)
    assert [(item.pointer, item.tokens) for item in filled.items] == [
        ("/input/0/content/0", 200),
        ("/input/1", pytest.approx(2_345, abs=10)),
    ]


def test_a_rollback_takes_away_what_it_undid():
    talk = Conversation().say().run(700).reply().say().run(4_000)
    talk.ask(hidden=15_000)
    del talk.items[4:]
    talk.say(55).ask(after=("rollback",))
    filled = pk.context(talk.thread(), 5)
    assert (results(filled), filled.unexplained) == ({"call_1": (700, "measured")}, 0)
    assert filled.items[-1].tokens == 55


def test_another_tokenizer_resizes_everything():
    talk = Conversation().say().run(10_000).reply()
    talk.model, talk.head = "gpt-5.4", 6_500
    talk.items = [[item, round(1.3 * tokens)] for item, tokens in talk.items]
    filled = last(talk.say())
    assert (results(filled)["call_1"], filled.unexplained) == ((pytest.approx(13_000, abs=30), "divided"), 0)


def test_a_fork_takes_the_sizes_of_what_it_inherited_from_its_parent():
    talk = Conversation().say().run(900, length=400).reply()
    fork = Conversation()
    fork.items = list(talk.items)
    fork.say().ask()
    child = fork.thread(id="t2", parent="t1")
    assert results(pk.context(child, 1))["call_1"][1] == "estimated"
    child.forked_from = talk.thread()
    pk.cache_breaks(child.forked_from)  # which sizes the parent without tracing it
    assert len(tokens_of(pk.context(child, 1), "message")) == 2
    assert results(pk.context(child, 1)) == {"call_1": (900, "measured")}


def test_a_request_without_usage_is_estimated_and_breaks_no_later_measure():
    talk = Conversation().say().run(900, length=400)
    talk.ask(usage=None)
    assert results(last(talk)) == {"call_1": (900, "measured")}
    failed = pk.context(talk.thread(), 2)
    assert (failed.input, results(failed)["call_1"][1]) == (None, "estimated")


def test_a_side_request_stands_apart_from_the_conversation():
    talk = Conversation().say().run(900)
    talk.bodies.append({"model": "m", "input": [message("Give this a title.")]})
    talk.facts[2] = {"purpose": "side", "usage": pk.Usage(input=40, output=4)}
    assert results(last(talk)) == {"call_1": (900, "measured")}
    assert pk.context(talk.thread(), 2).input == 40
    assert [answer.state for answer in pk.cache_breaks(talk.thread())] == ["first", "first", "intact"]


@pytest.mark.parametrize(
    ("call", "result"),
    [
        (
            {"content": [{"type": "tool_use", "id": "c", "name": "Read", "input": {"file_path": "a.py"}}]},
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": "c", "content": "x" * 2_000}],
            },
        ),
        (
            {"tool_calls": [{"id": "c", "function": {"name": "Read", "arguments": '{"file_path": "a.py"}'}}]},
            {"role": "tool", "tool_call_id": "c", "content": "x" * 2_000},
        ),
    ],
)
def test_messages_and_chat_completions_are_sized_alike(call, result):
    ask = {"role": "user", "content": "Read it."}
    bodies = [{"messages": [ask]}, {"messages": [ask, {"role": "assistant", **call}, result]}]
    facts = {1: {"usage": pk.Usage(input=12, output=50)}, 2: {"usage": pk.Usage(input=962)}}
    items = pk.context(InventedThread(bodies, facts=facts), 2).items
    assert [(item.tokens, item.call_id, item.detail) for item in items[1:]] == [
        (50, "c", "a.py"),
        (900, "c", "a.py"),
    ]


def test_a_text_saved_in_part_is_sized_and_its_missing_wording_is_unsaved():
    body = {"messages": [{"role": "user", "content": [{"type": "text", "text": None}]}]}
    place = "/messages/0/content/0/text"
    gaps = {"unknown": (place,), "excerpts": {place: (None, "skill " * 600, None)}}
    filled = pk.context(InventedThread([body], facts={1: {"usage": pk.Usage(input=1_100)}}, **gaps), 1)
    assert (filled.items[0].tokens, filled.unsaved) == (
        pytest.approx(1_010, abs=20),
        pytest.approx(90, abs=20),
    )


@pytest.mark.parametrize(
    ("head", "place"),
    [
        ({"system": [{"type": "text", "text": None}]}, "/system/0/text"),
        ({"instructions": None}, "/instructions"),
    ],
)
def test_the_saved_part_of_a_system_prompt_has_its_size(head, place):
    body = head | {"messages": [{"role": "user", "content": "Hello."}]}
    gaps = {"unknown": (place,), "excerpts": {place: (None, "rules " * 600, None)}}
    filled = pk.context(InventedThread([body], facts={1: {"usage": pk.Usage(input=5_000)}}, **gaps), 1)
    assert (filled.items[0].tokens, filled.unsaved, filled.unexplained) == (
        pytest.approx(1_010, abs=20),
        pytest.approx(3_980, abs=20),
        0,
    )


@pytest.mark.parametrize("cached", [None, 0])
def test_requests_that_only_add_cost_two_rebuilds_with_or_without_cache_hits(cached):
    talk = Conversation().say()
    for step in range(200):
        talk.run(100 + step, cached=cached)
    thread = talk.thread()
    ledger = Ledger(thread)
    assert thread.rebuilds == 2
    assert [tokens for tokens, _ in results(ledger.request(120)).values()] == list(range(100, 219))


def test_text_that_comes_and_goes_between_full_hits_is_counted():
    talk = Conversation().say().run(100).run(100)
    talk.say(300, origin=pk.Origin(kind="runtime", label="clock"))
    talk.run(100)
    del talk.items[5]
    talk.run(100).reply()
    carried = {source.origin.label: source.carried for source in pk.context(talk.thread()).sources}
    assert carried["clock"] == pytest.approx(300, abs=20)


def test_an_output_count_that_was_saved_too_early_is_not_the_reply_s():
    talk = Conversation().say()
    talk.ask(said=90, partial=True)
    talk.add(message(talk.text(900), "assistant"), 900).say(100)
    assert [item.tokens for item in last(talk).items[1:]] == pytest.approx([900, 100], abs=10)


def test_reasoning_that_is_counted_as_output_and_never_sent_back_is_in_no_item():
    talk = Conversation().say()
    talk.ask(said=800)
    talk.add(message(talk.text(250), "assistant"), 250).say(1_000)
    assert [item.tokens for item in last(talk).items[1:]] == pytest.approx([250, 1_000], abs=10)


def test_the_results_of_a_first_search_are_not_put_on_its_declaration():
    talk = Conversation(head=0).say(100)
    talk.fields = {"tools": [{"type": "web_search"}]}
    talk.ask(hidden=9_000, web_searches=1)
    assert pk.context(talk.thread(), 1).unsaved == pytest.approx(8_900, abs=50)


LONG = "pear " * 2_400
SCHEMA = {"type": "json_schema", "schema": {"description": LONG}}


@pytest.mark.parametrize(
    ("sent", "pointer"),
    [
        (body({"type": "shell_call_output", "output": [{"stdout": LONG}]}), "/input/0"),
        (body({"type": "code_interpreter_call", "outputs": [{"logs": LONG}]}), "/input/0/outputs"),
        (body({"type": "mcp_call", "name": "n", "arguments": "{}", "output": LONG}), "/input/0/output"),
        (body("a", functions=[{"name": "f", "description": LONG}]), "/functions/0"),
        (body("a", text={"format": SCHEMA}), "/text/format"),
        (body("a", prompt={"id": "p", "variables": {"rule": LONG}}), "/prompt/variables"),
    ],
)
def test_saved_text_is_sized_wherever_it_stands(sent, pointer):
    filled = pk.context(InventedThread([sent], facts={1: {"usage": pk.Usage(input=3_600)}}), 1)
    largest = max(filled.items, key=lambda item: item.tokens)
    assert (largest.pointer, largest.tokens, filled.unexplained) == (
        pointer,
        pytest.approx(3_450, abs=150),
        0,
    )


def test_a_provider_s_own_tool_takes_the_tokens_of_its_unseen_declaration():
    talk = Conversation(head=0).say(100)
    talk.fields = {"tools": [{"type": "web_search"}]}
    talk.ask(hidden=4_000)
    filled = pk.context(talk.thread(), 1)
    assert (tokens_of(filled, "tool web_search"), filled.unexplained) == ([pytest.approx(4_000, abs=20)], 0)


@pytest.mark.parametrize(
    ("asked", "left", "cause"),
    [
        ({"context_management": {"edits": [{"type": "clear_tool_uses_20250919"}]}}, 0, "context edited"),
        ({"truncation": "auto"}, 0, "context edited"),
        ({}, 9_000, None),
    ],
)
def test_a_fall_goes_to_the_oldest_results_only_if_the_request_lets_the_provider_clear_them(
    asked, left, cause
):
    talk = Conversation().say()
    talk.fields |= asked
    talk.run(9_000).run(6_000).run(100)
    talk.items[2][1] = 0
    talk.ask(cached=4_992)
    filled = pk.context(talk.thread(), 4)
    sizes = [tokens for tokens, _ in results(filled).values()]
    assert [*sizes, filled.unexplained] == pytest.approx([left, 6_000, 100, -left], abs=60)
    assert pk.cache_breaks(talk.thread())[3].cause == cause


def test_a_capture_s_results_and_calls_are_named_by_their_tools():
    talk = Conversation().say().run(900).reply()
    talk.origins[talk.items[2][0]["output"]] = pk.Origin(kind="tool", source="run.har entry 2")
    assert pk.context(talk.thread(), 2).items[-1].origin == pk.Origin(
        kind="tool", label="result of shell", source="run.har entry 2"
    )


def test_a_reply_that_left_nothing_does_not_shift_the_requests_after_it():
    talk = Conversation().say().run(100).run(200)
    talk.ask(said=0)
    filled = last(talk.say().run(300).run(400))
    assert [tokens for tokens, _ in results(filled).values()] == [100, 200, 300, 400]


def test_a_request_that_does_not_exist_is_refused():
    talk = Conversation().say().reply()
    with pytest.raises(pk.InputError, match="has requests 1 to 1"):
        pk.context(talk.thread(), 2)


@shared_cases("recordings/*/*/multi-turn/home")
def test_every_recorded_request_adds_up(case):
    for thread in pk.read(case).threads:
        ledger = Ledger(thread)
        counted = [
            (request, layer)
            for request, layer in zip(ledger.requests, ledger.layers(), strict=True)
            if request.usage
        ]
        assert [sum(layer.values()) for _, layer in counted] == [
            request.usage.input for request, _ in counted
        ]
