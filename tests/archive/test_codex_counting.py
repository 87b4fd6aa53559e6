import os
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

import promptkit as pk
from tests.archive.agreement import disagreements
from tests.archive.histories import OldRollout, counters
from tests.support.rollouts import LABELS, Rollout, message, uuid7

SEALED = {"message": "", "replacement_history": [{"type": "compaction", "encrypted_content": "x"}]}


def inputs(home):
    assert disagreements(home) == {}
    return {id: totals.usage.input for id, totals in pk.usage(home).threads.items()}


def counted(rollout, home):
    total = pk.usage(rollout.save(home)).total
    assert disagreements(home) == {}
    return total.usage.input, total.missing


def test_a_resent_or_late_total_is_not_new_usage(tmp_path):
    rollout = OldRollout().answer(100).count(100, total=100).answer(100).count(100, total=100).answer(300)
    assert counted(rollout, tmp_path) == (500, 0)


def test_counting_goes_on_after_the_total_is_reset(tmp_path):
    assert counted(OldRollout().answer(500).count(200, total=200).count(100), tmp_path) == (800, 0)


def test_a_total_that_jumps_shows_a_lost_response(tmp_path):
    assert counted(OldRollout().answer(100).count(200, total=900), tmp_path) == (300, 1)


def test_totals_alone_are_differenced(tmp_path):
    rollout = Rollout()
    for total in (100, 300):
        rollout.event("token_count", info={"total_token_usage": counters(total)})
    assert counted(rollout, tmp_path) == (300, 0)


@pytest.mark.parametrize("record_first", [True, False])
def test_a_record_and_its_event_are_one_response(tmp_path, record_first):
    rollout = OldRollout().answer(100).start().item(message("assistant", "Hi."))
    rollout.line("token_usage_record", {"response_id": "r", "usage": counters(200)}).count(200)
    if not record_first:
        rollout.records[-2:] = reversed(rollout.records[-2:])
    assert counted(rollout.end().answer(400), tmp_path) == (700, 0)


def test_a_remote_compaction_is_counted_from_its_record_or_admitted_as_missing(tmp_path):
    assert counted(OldRollout().answer(100).line("compacted", SEALED), tmp_path) == (100, 1)
    assert counted(Rollout().turn("Hi.", "Hello.").usage(50).line("compacted", SEALED), tmp_path) == (60, 0)


def test_the_count_after_a_compaction_that_follows_an_interrupt_is_no_request(tmp_path):
    rollout = Rollout().start().user("Hi.").call("c", "aborted").end().event("task_started")
    rollout.usage(50).line("compacted", SEALED).event("token_count")
    assert counted(rollout.event("user_message", message="Go on.").reply("Done."), tmp_path) == (70, 0)


def test_a_compaction_at_a_change_of_model_is_the_old_models(tmp_path):
    rollout = Rollout(model="old").turn("Hi.", "Hello.")
    rollout.line("token_usage_record", {"response_id": "c", "model": "new", "usage": counters(100)})
    rollout.line("compacted", SEALED | {"compaction_response_id": "c"})
    assert list(pk.usage(rollout.save(tmp_path), by="model").groups) == ["old"]


def test_an_interrupted_request_is_missing_and_not_zero(tmp_path):
    rollout = Rollout().start().event("user_message", message="Hi.").event("turn_aborted")
    rollout.start().item({"type": "reasoning"})
    total = pk.usage(rollout.save(tmp_path)).total
    assert (total.requests, total.missing, total.complete, total.cost_usd) == (2, 2, False, None)


@pytest.mark.parametrize("sent", [False, True])
def test_a_turn_stopped_after_a_tool_lacks_a_request_only_if_one_went_out(tmp_path, sent):
    rollout = OldRollout().start().item({"type": "function_call"}).item({"type": "function_call_output"})
    rollout.count(100)
    if sent:
        rollout.count(100, total=100)
    assert counted(rollout.event("turn_aborted"), tmp_path) == (100, sent)


def test_a_request_that_steering_cut_short_is_missing(tmp_path):
    rollout = OldRollout().start().user("Prune.").event("token_count").event("user_message", message="No.")
    assert counted(rollout.item(message("assistant", "Fine.")).count(100), tmp_path) == (100, 1)


def test_the_report_of_a_review_is_no_request(tmp_path):
    rollout = Rollout().start().event("exited_review_mode").item(message("assistant", "Fine.")).end()
    assert counted(rollout, tmp_path) == (0, 0)


def test_siblings_with_equal_figures_keep_them_and_not_what_they_copied(tmp_path):
    parent = OldRollout(1).answer(1000)
    parent.save(tmp_path)
    for thread in (10, 20):
        OldRollout(thread, forked_from_id=parent.id).copy(parent).answer(200).save(tmp_path)
    assert inputs(tmp_path) == {uuid7(1): 1000, uuid7(10): 200, uuid7(20): 200}


def test_a_fork_without_its_parent_still_leaves_out_the_copy(tmp_path):
    parent = OldRollout(1).answer(1000)
    fork = OldRollout(10, forked_from_id=parent.id).copy(parent).answer(200)
    assert counted(fork, tmp_path) == (200, 0)


def test_copies_without_turns_are_told_by_the_parent_and_doubted_without_it(tmp_path):
    parent = OldRollout(1).count(1000)
    OldRollout(10, forked_from_id=parent.id).count(1000).count(200).save(tmp_path)
    assert ["may count as its own" in problem.cause for problem in pk.usage(tmp_path).problems] == [True]
    parent.save(tmp_path)
    assert inputs(tmp_path) == {uuid7(1): 1000, uuid7(10): 200}
    assert not pk.usage(tmp_path).problems


@pytest.mark.parametrize("interrupted", [False, True])
def test_a_fork_by_reference_does_not_pay_for_the_total_it_resends(tmp_path, interrupted):
    parent = OldRollout(1).answer(1000)
    parent.save(tmp_path)
    fork = OldRollout(
        10, forked_from_id=parent.id, history_base={"thread_id": parent.id, "end_ordinal_exclusive": 7}
    )
    if interrupted:
        fork.start().item({"type": "reasoning"})
    fork.count(1000).answer(200).save(tmp_path)
    own = pk.usage(tmp_path).threads[fork.id]
    assert (own.usage.input, own.missing) == (200, interrupted)


def test_a_reverted_thread_keeps_what_it_spent_in_both_files(tmp_path):
    first = Rollout(1).turn("One.", "1.").turn("Two.", "2.")
    first.save(tmp_path)
    base = {"thread_id": first.id, "end_ordinal_exclusive": 8}
    second = Rollout(1, history_base=base, timestamp="2026-01-02T00:00:00Z").turn("Three.", "3.")
    second.save(tmp_path, f"{first.id}_{uuid7(50)}")
    assert inputs(tmp_path) == {first.id: 30}


def test_a_backup_of_a_file_counts_once(tmp_path):
    rollout = OldRollout().answer(100)
    shutil.copy(rollout.save(tmp_path), tmp_path / "backup")
    rollout.answer(200).save(tmp_path)
    assert inputs(tmp_path) == {rollout.id: 300}


def test_a_copy_that_went_its_own_way_is_a_fork_and_pays_for_that(tmp_path):
    rollout, other = OldRollout().answer(100), OldRollout().answer(100)
    rollout.answer(200).answer(300).save(tmp_path / "laptop")
    other.event("task_started", turn_id=uuid7(9)).item(message("assistant", "Done.")).count(4000)
    other.save(tmp_path / "desktop")
    assert inputs(tmp_path) == {rollout.id: 600, f"{rollout.id}~2": 4000}


def test_two_rollouts_in_one_file_are_not_passed_off_as_one(tmp_path):
    path, other = OldRollout().answer(100).save(tmp_path), OldRollout(2).answer(300).save(tmp_path / "other")
    path.write_text(path.read_text() + other.read_text())
    report = pk.usage(path)
    assert (report.total.usage.input, report.total.complete) == (400, False)
    assert f"goes on with thread {uuid7(2)}" in next(iter(report.problems)).cause


def test_tool_bytes_count_once_as_utf8_text(tmp_path):
    picture = {"type": "input_image", "image_url": "data:" + "A" * 500}
    parent = Rollout(1).start().call("a", "naïve").call("b", [{"text": "ok"}, picture]).end()
    parent.save(tmp_path)
    Rollout(10, forked_from_id=parent.id).copy(parent).start().call("c", "x").end().save(tmp_path)
    tools = {
        id: (totals.tool_results, totals.tool_bytes) for id, totals in pk.usage(tmp_path).threads.items()
    }
    assert tools == {uuid7(1): (2, 8), uuid7(10): (1, 1)}


def test_a_rollout_from_before_the_envelope_is_listed_with_unknown_usage(tmp_path):
    (tmp_path / "old.jsonl").write_text(
        '{"id":"old","timestamp":"2025-08-01T00:00:00Z","instructions":null}\n'
        '{"record_type":"state"}\n'
        '{"type":"message","role":"user","content":[{"type":"input_text","text":"Prune it."}]}\n'
        '{"type":"message","role":"assistant","content":[{"type":"output_text","text":"Done."}]}\n'
    )
    (thread,) = pk.list_threads(tmp_path).threads
    assert (thread.id, thread.title, thread.requests, thread.cost_usd) == ("old", "Prune it.", 1, None)


@pytest.mark.parametrize("after_output", [False, True])
def test_a_stale_total_below_the_running_one_is_no_request(tmp_path, after_output):
    rollout = OldRollout().answer(5000).answer(5100).start().user("Go on.")
    reply, stale = message("assistant", "Done."), {"last": 5000, "total": 10_000}
    rollout.item(reply).count(**stale) if after_output else rollout.count(**stale).item(reply)
    assert counted(rollout.count(5200, total=15_300), tmp_path) == (15_300, 0)


@pytest.mark.parametrize("order", ["ssr", "srs", "rss"])
def test_several_stale_totals_are_no_requests(tmp_path, order):
    rollout = OldRollout().answer(5000).answer(5100).start().user("Go on.")
    for number, step in enumerate(order):
        if step == "s":
            rollout.count(4000, total=9000 + number)
        else:
            rollout.item(message("assistant", "Done."))
    assert counted(rollout.count(5200, total=15_300), tmp_path) == (15_300, 0)


def test_a_total_that_falls_and_goes_on_from_there_is_usage(tmp_path):
    rollout = OldRollout().answer(5000).start().item(message("assistant", "Done.")).count(300, total=4000)
    assert counted(rollout.answer(400), tmp_path) == (5700, 0)


def test_imported_turns_sent_no_request(tmp_path):
    rollout = Rollout().event("task_started", turn_id="external-import-turn-1").event("user_message")
    path = rollout.user("Hi.").item(message("assistant", "Hello.")).end().turn("More.", "Yes.").save(tmp_path)
    assert counted(rollout, tmp_path) == (10, 0)
    assert len(pk.read(path).thread().rebuild(1).body["input"]) == 3


def test_a_gateway_that_reuses_one_response_id_or_counts_nothing_loses_no_request(tmp_path):
    rollout = Rollout()
    for tokens in (100, 100, 0):
        rollout.start().user("Hi.").item(message("assistant", "Hello."))
        rollout.line("token_usage_record", {"response_id": "same", "usage": counters(tokens)}).end()
    assert counted(rollout, tmp_path) == (200, 1)


def service(rollout, home):
    path = rollout.save(home)
    assert disagreements(home) == {}
    return pk.read(path).thread().requests()[-1].service


def choosing(tier, **meta):
    return Rollout(**meta).event("thread_settings_applied", thread_settings={"service_tier": tier})


@pytest.mark.parametrize(("chosen", "sent"), [("fast", "priority"), ("ultrafast", None), ("default", None)])
def test_a_request_has_the_tier_that_was_sent(tmp_path, chosen, sent):
    found = service(choosing(chosen).turn("a", "b"), tmp_path)
    assert (found and found.tier) == sent


@pytest.mark.parametrize("changed", [False, True])
def test_a_tier_from_the_configuration_is_assumed_if_that_may_have_changed(tmp_path, changed):
    rollout = Rollout(version="0.144.6").turn("a", "b")
    assert service(rollout, tmp_path) is None
    (tmp_path / "config.toml").write_text('service_tier = "fast"')
    if not changed:
        os.utime(tmp_path / "config.toml", (1e9, 1e9))
    found = service(rollout, tmp_path)
    assert (found.tier, found.assumed) == ("priority", changed)


def test_a_fork_by_reference_keeps_the_tier_of_the_point_it_left_from(tmp_path):
    parent = choosing("priority").turn("a", "b")
    base = {"thread_id": parent.id, "end_ordinal_exclusive": len(parent.records)}
    parent.event("thread_settings_applied", thread_settings={}).turn("c", "d").save(tmp_path)
    fork = Rollout(10, forked_from_id=parent.id, history_base=base).turn("e", "f")
    assert service(fork, tmp_path).tier == "priority"


def test_a_request_names_a_provider_that_is_not_openai(tmp_path):
    assert service(Rollout(model_provider="ollama").turn("a", "b"), tmp_path).provider == "ollama"


def test_a_resume_may_choose_another_provider(tmp_path):
    rollout = Rollout(model_provider="ollama").turn("a", "b")
    rollout.event("thread_settings_applied", thread_settings={"model_provider_id": "openai"}).turn("c", "d")
    assert service(rollout, tmp_path) is None
    thread = pk.read(tmp_path).thread()
    assert [LABELS in thread.rebuild(index).body["input"][0] for index in (1, 2)] == [False, True]


STEPS = {
    "start": lambda rollout: rollout.start(),
    "end": lambda rollout: rollout.end(),
    "abort": lambda rollout: rollout.event("turn_aborted"),
    "prompt": lambda rollout: rollout.user("a"),
    "reply": lambda rollout: rollout.item(message("assistant", "b")),
    "call": lambda rollout: rollout.call("c", "ok"),
    "count": lambda rollout: rollout.count(100 + len(rollout.records)),
    "fall": lambda rollout: rollout.count(100, total=rollout.total // 2),
    "tier": lambda rollout: rollout.event(
        "thread_settings_applied", thread_settings={"service_tier": "flex"}
    ),
    "compact": lambda rollout: rollout.line("compacted", SEALED),
    "roll back": lambda rollout: rollout.event("thread_rolled_back", num_turns=1),
}


@given(st.lists(st.sampled_from(sorted(STEPS)), max_size=25))
def test_usage_and_the_reader_agree_on_any_order_of_lines(tmp_path_factory, steps):
    rollout = OldRollout().start()
    for step in steps:
        STEPS[step](rollout)
    assert disagreements(rollout.save(tmp_path_factory.mktemp("any"))) == {}
