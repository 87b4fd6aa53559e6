"""What the reported usage says was lost of the cache, and why."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

import promptkit as pk
from promptkit.prices.costs import Prices
from promptkit.records.rebuilt import RequestInfo
from promptkit.records.usage import CacheMiss, Service
from promptkit.spending.bill import losses_account
from tests.explain.provider import Conversation
from tests.support.invented import InventedThread, body, message

MODEL = "claude-opus-4-6"
START = datetime(2026, 6, 1, tzinfo=UTC)
ASK = {"role": "user", "content": [{"type": "text", "text": "Count the pears."}]}
MORE = [ASK, {"role": "assistant", "content": "Seven."}, {"role": "user", "content": "Again."}]


def claude(
    read,
    *,
    earlier=None,
    later=None,
    minutes=0,
    hour=False,
    reason=None,
    terms=({}, {}),
    beside=(),
    **rebuilt,
):
    """The second of two requests to the Messages API, after 100,000 tokens were written."""
    usages = [
        pk.Usage(input=100_004, cache_write=100_000, cache_write_1h=100_000 * hour),
        pk.Usage(input=100_504, cached_input=read, cache_write=100_500 - read),
    ]
    facts = {
        1: {"usage": usages[0], "time": START, "model": MODEL},
        2: {"usage": usages[1], "time": START + timedelta(minutes=minutes), "model": MODEL},
    }
    facts[2]["cache_miss"] = reason and CacheMiss(reason=reason)
    bodies = [{"messages": [ASK], **(earlier or {})}, {"messages": MORE, **(later or {})}]
    thread = InventedThread(bodies, facts={1: facts[1] | terms[0], 2: facts[2] | terms[1]}, **rebuilt)
    thread.side_requests = lambda: beside
    return pk.cache_breaks(thread)[1]


def verdict(answer):
    return answer.state, answer.cause, answer.evidence, answer.lost_tokens


def test_a_partial_loss_is_sized_and_priced_beyond_the_cached_price():
    answer = claude(60_000)
    assert verdict(answer) == ("missed", None, None, 40_000)
    assert answer.lost_usd == Decimal("0.23")  # written at $6.25 a million, and not read at $0.50
    assert (
        answer.explanation
        == "Nothing in the request explains it. The provider read back only the first 60,000 tokens."
    )


def test_a_full_hit_is_never_a_break():
    answer = claude(100_000, earlier={"tool_choice": {"type": "any"}})
    assert (*verdict(answer), answer.lost_usd) == ("intact", None, None, 0, 0)


@pytest.mark.parametrize(
    ("minutes", "hour", "cause"),
    [(4, False, None), (12, False, "expired"), (20, True, None), (150, True, "expired")],
)
def test_usage_shows_how_long_the_cache_lasts(minutes, hour, cause):
    assert verdict(claude(0, minutes=minutes, hour=hour)) == ("missed", cause, cause and "timing", 100_000)


@pytest.mark.parametrize(
    ("reason", "cause"),
    [("tools_changed", "tools changed"), ("system_changed", "instructions"), ("messages_changed", "history")],
)
def test_the_provider_s_reason_comes_first(reason, cause):
    answer = claude(0, minutes=30, reason=reason)
    assert (*verdict(answer), answer.also) == ("broken", cause, "provider", 100_000, ("expired",))


@pytest.mark.parametrize(("read", "cause"), [(100_000, None), (3_000, "expired")])
def test_a_side_request_that_reads_the_cache_renews_it(read, cause):
    usage = pk.Usage(input=read + 4, cached_input=read)
    warming = RequestInfo(
        index=1, purpose="side", model=MODEL, usage=usage, time=START + timedelta(minutes=4)
    )
    assert claude(0, minutes=8, beside=[warming]).cause == cause


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        (({"effort": "low"}, {"effort": "high"}), "settings"),
        (({}, {"service": Service(speed="fast")}), "settings"),
        (({}, {"service": Service(tier="priority")}), "settings"),
        (({}, {"service": Service(tier="priority", assumed=True)}), None),
        (({"model": "glm-5"}, {}), "model"),
    ],
)
def test_a_recorded_change_is_a_cause_though_the_bodies_do_not_show_it(terms, cause):
    assert claude(0, terms=terms).cause == cause
    assert claude(100_000, terms=terms).state == "intact"


@pytest.mark.parametrize(("unknown", "cause"), [(("/tools",), "tools changed"), ((), None)])
def test_a_tool_that_a_search_loaded_is_the_likely_cause_where_history_lacks_the_tools(unknown, cause):
    found = {"type": "tool_result", "content": [{"type": "tool_reference", "tool_name": "Prune"}]}
    answer = claude(0, later={"messages": [*MORE[:2], {"role": "user", "content": [found]}]}, unknown=unknown)
    assert (answer.state, answer.cause, "Prune" in answer.explanation) == ("missed", cause, bool(cause))


def test_a_provider_that_never_reports_a_hit_is_named_as_such():
    talk = Conversation().say()
    for _ in range(5):
        talk.run(100, cached=0)
    assert [cause.cause for cause in pk.context(talk.thread()).causes] == ["no caching"]


def test_a_loss_after_a_hosted_search_is_marked_as_an_upper_bound():
    talk = Conversation().say().run(500)
    talk.ask(hidden=9_000)
    talk.add({"type": "web_search_call", "action": {"query": "pears"}}, 30).say(3_000).ask(cached=5_504)
    answer = pk.cache_breaks(talk.thread())[2]
    assert (answer.cause, "the loss may be less" in answer.explanation) == ("hosted tool", True)


def test_unknown_tools_are_not_blamed_for_a_hit_that_reaches_past_them():
    talk = Conversation().say().run(9_000).run(100)
    talk.ask(cached=8_192)
    assert pk.cache_breaks(talk.thread())[2].explanation.endswith("only the first 8,192 tokens.")


def test_a_reason_that_names_no_change_is_no_cause():
    assert claude(0, reason="previous_message_not_found").cause is None


def test_a_change_after_expiry_cost_nothing_more():
    answer = claude(0, minutes=30, later={"system": "New."})
    assert (answer.state, answer.cause, answer.also, answer.pointer) == (
        "broken",
        "expired",
        ("instructions",),
        "/system",
    )


def test_an_assumed_value_is_never_a_cause():
    change = {"later": {"thinking": {"type": "adaptive"}}}
    assert claude(0, **change).cause == "settings"
    assert verdict(claude(0, **change, assumed=("/thinking",))) == ("missed", None, None, 100_000)


@pytest.mark.parametrize("field", ["diagnostics", "stop_sequences", "max_tool_calls", "a_new_field"])
def test_a_field_that_is_no_part_of_the_prompt_is_no_cause(field):
    assert claude(0, later={field: 3}).cause is None


def test_blocks_added_to_the_last_message_only_extend_it():
    longer = {"role": "user", "content": [*ASK["content"], {"type": "text", "text": "Now."}]}
    assert claude(0, later={"messages": [longer]}).state == "missed"


def test_the_order_of_keys_counts_in_a_schema_and_not_around_it():
    def tools(*keys, outer=("name", "input_schema")):
        fields = {"name": "edit", "input_schema": {"properties": {key: {} for key in keys}}}
        return {"tools": [{key: fields[key] for key in outer}]}

    answer = claude(0, earlier=tools("a", "b"), later=tools("b", "a"))
    assert answer.explanation == "The tools changed: reordered the keys of edit."
    assert claude(0, earlier=tools("a"), later=tools("a", outer=("input_schema", "name"))).cause is None


def test_a_moved_breakpoint_and_a_context_on_the_server_break_nothing():
    marked = message("a")
    marked["content"][0]["prompt_cache_breakpoint"] = {"mode": "explicit"}
    held = [body("a", conversation="c", instructions="x"), body("b", conversation="c")]
    for bodies in ([body(marked), body("a", "b")], held):
        assert pk.cache_breaks(InventedThread(bodies))[1].state == "intact"


@pytest.mark.parametrize(("short", "lost"), [(100, 0), (1_100, 0), (3_000, 3_000)])
def test_the_unfinished_block_at_a_prompt_s_end_is_no_loss(short, lost):
    talk = Conversation().say(5_000).run(100)
    talk.ask(cached=talk.cached - short)
    answer = pk.cache_breaks(talk.thread())[1]
    assert (answer.lost_tokens, answer.state) == (lost, "missed" if lost else "intact")


def test_reading_less_than_the_request_before_is_a_loss_however_small():
    talk = Conversation().say(5_000).run(100).run(100, cached=9_984)
    talk.ask(cached=9_472)
    assert pk.cache_breaks(talk.thread())[2].lost_tokens == 10_120 - 9_472


@pytest.mark.parametrize(("cached", "cause"), [(24_960, "reasoning dropped"), (0, None)])
def test_dropped_reasoning_explains_only_the_loss_of_what_follows_it(cached, cause):
    talk = Conversation().say(20_000).run(9_000, thought=800).reply(thought=600)
    talk.drop_reasoning().say().ask(cached=cached)
    answer = pk.cache_breaks(talk.thread())[2]
    assert (answer.state, answer.cause, answer.evidence) == ("missed", cause, cause and "usage")


def test_a_failed_attempt_does_not_hide_what_changed_before_it():
    talk = Conversation().say().reply().say()
    talk.model = "gpt-5.4"
    talk.ask(usage=None)
    talk.ask(cached=0)
    _, failed, retried = pk.cache_breaks(talk.thread())
    assert (failed.lost_tokens, retried.cause, retried.lost_tokens) == (None, "model", 5_020)


def test_a_miss_without_a_cause_says_how_far_the_provider_fell_back():
    talk = Conversation().say(5_000).run(3_000).run(3_000).run(100)
    talk.ask(cached=10_000)
    assert pk.cache_breaks(talk.thread())[3].explanation.endswith("what it had cached at request 2.")


@pytest.mark.parametrize(
    ("kind", "marked", "cause"), [("text", 24, "too many blocks"), ("text", 5, None), ("tool_use", 24, None)]
)
def test_the_provider_looks_back_twenty_blocks_from_a_marker(kind, marked, cause):
    blocks = [{"type": kind, "text": str(number)} for number in range(25)]
    blocks[marked]["cache_control"] = {"type": "ephemeral"}
    answer = claude(0, later={"messages": [ASK, {"role": "assistant", "content": blocks}]})
    assert (answer.state, answer.cause) == ("missed", cause)


def test_dropped_reasoning_cost_nothing_more_after_the_cache_expired():
    talk = Conversation().say(20_000).run(9_000, thought=800).reply(thought=600)
    talk.drop_reasoning().say().ask(cached=24_960, minutes=200)
    answer = pk.cache_breaks(talk.thread())[2]
    assert (answer.cause, answer.also) == ("expired", ("reasoning dropped",))


def test_a_body_whose_form_is_assumed_still_shows_a_change_in_its_text():
    assert claude(0, later={"system": "New."}, assumed=("",)).cause == "instructions"


@pytest.mark.parametrize(("cached", "lost"), [(None, []), (0, [8_040])])
def test_a_summary_rebuilds_a_thread_only_if_its_usage_shows_a_loss(cached, lost):
    talk = Conversation().say().run(3_000).run(200)
    talk.ask(cached=cached)
    thread = talk.thread()
    account = losses_account(thread, Prices(), lambda request: True)
    assert [loss.lost.tokens for loss in account.losses] == lost
    assert account.input.count == 3
    assert bool(thread.rebuilds) == bool(lost)
