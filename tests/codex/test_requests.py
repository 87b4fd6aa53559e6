"""Where requests begin, and what context each carried."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import promptkit as pk
from tests.support.rollouts import Rollout, message, texts, uuid7

SEALED = {"type": "compaction", "encrypted_content": "sealed"}
ABORTED = message("developer", "<turn_aborted>", "generic.turn_aborted", id="msg_2")


def inputs(thread):
    return [texts(thread.rebuild(request.index).body) for request in thread.requests()]


@pytest.fixture
def opened(tmp_path):
    return lambda rollout: pk.read(rollout.save(tmp_path)).thread()


class TestBoundaries:
    def test_a_request_holds_everything_before_its_first_output(self, opened):
        thread = opened(Rollout().start().user("a").call("c", "ok").reply("b").end().turn("d", "e"))

        assert inputs(thread) == [
            ["a"],
            ["a", "function_call", "function_call_output"],
            ["a", "function_call", "function_call_output", "b", "d"],
        ]

    def test_a_new_sequence_number_marks_a_retry_after_a_broken_stream(self, opened):
        rollout = Rollout(version="0.169.0").start().user("a")
        rollout.item({"type": "reasoning"}, sampled_through_sequence=1)
        thread = opened(rollout.item(message("assistant", "b"), sampled_through_sequence=2).usage())

        assert inputs(thread) == [["Be useful.", "a"], ["Be useful.", "a", "reasoning"]]
        assert [request.usage and request.usage.input for request in thread.requests()] == [None, 10]

    def test_a_steer_joins_the_request_after_the_pending_tool_output(self, opened):
        thread = opened(Rollout().start().user("a").call("c", "ok").user("stop").reply("b").end())

        assert inputs(thread)[1:] == [["a", "function_call", "function_call_output", "stop"]]
        assert [(steer.text, steer.request) for steer in thread.steers()] == [("stop", 2)]

    def test_a_steer_that_cut_a_response_before_any_output_leaves_a_request(self, opened):
        thread = opened(Rollout().start().user("a").event("token_count").user("stop").reply("b").end())

        assert inputs(thread) == [["a"], ["a", "stop"]]

    def test_an_interrupt_after_the_prompt_implies_a_request_and_after_a_tool_does_not(self, opened):
        rollout = Rollout().start().user("a").item(ABORTED).event("turn_aborted")
        thread = opened(rollout.start().user("b").call("c", "ok").item(ABORTED).event("turn_aborted"))

        assert inputs(thread) == [["a"], ["a", "<turn_aborted>", "b"]]

    def test_a_turn_that_ends_on_a_tool_output_had_a_request_fail(self, opened):
        assert len(opened(Rollout().start().user("a").call("c", "ok").end()).requests()) == 2

    def test_mail_that_comes_as_a_turn_ends_is_no_request(self, opened):
        rollout = Rollout().start().user("a").reply("b").item({"type": "agent_message", "content": []})

        assert inputs(opened(rollout.end())) == [["a"]]

    def test_mail_that_comes_during_a_manual_compaction_is_no_request(self, opened):
        rollout = Rollout().turn("a", "b").start().line("compacted", {"replacement_history": [SEALED]})
        rollout.line("turn_context", {"model": "gpt-5.5"}).item({"type": "agent_message", "content": []})

        assert [request.purpose for request in opened(rollout.end()).requests()] == ["turn", "compaction"]

    def test_a_response_with_no_output_is_one_request(self, opened):
        assert inputs(opened(Rollout().start().user("a").usage().event("token_count").end())) == [["a"]]

    def test_items_injected_before_or_between_turns_come_from_no_request(self, tmp_path):
        rollout = Rollout().line("turn_context", {"model": "gpt-5.5", "turn_id": "setup"})
        rollout.item(message("assistant", "x")).turn("a", "b").item(message("assistant", "y"))
        path = rollout.turn("c", "d").save(tmp_path)

        assert inputs(pk.read(path).thread()) == [["x", "a"], ["x", "a", "b", "y", "c"]]
        assert (pk.usage(path).total.requests, pk.usage(path).total.complete) == (2, True)

    @pytest.mark.parametrize(("version", "retried"), [("0.120.0", ["a"]), ("0.121.0", ["a", "half"])])
    def test_only_newer_versions_retry_with_what_a_broken_stream_left(self, opened, version, retried):
        rollout = Rollout(version=version).start().user("a").item(message("assistant", "half"))
        thread = opened(rollout.event("token_count").reply("b").end().turn("c", "d"))

        assert inputs(thread) == [["a"], retried, ["a", "half", "b", "c"]]

    def test_a_message_outside_any_turn_comes_from_no_request(self, opened):
        thread = opened(Rollout().turn("a", "b").item(message("assistant", "verdict")).turn("c", "d"))

        assert inputs(thread) == [["a"], ["a", "b", "verdict", "c"]]

    def test_without_usage_records_only_a_moved_total_is_usage(self, opened):
        def counted(total, last):
            return {"total_token_usage": {"input_tokens": total}, "last_token_usage": {"input_tokens": last}}

        rollout = Rollout(version="0.144.6").start().user("a").item(message("assistant", "b"))
        rollout.event("token_count", info=counted(7, 7)).end().start().user("c").item(
            message("assistant", "d")
        )
        thread = opened(rollout.event("token_count", info=counted(7, 7)).end())

        assert [request.usage for request in thread.requests()] == [pk.Usage(input=7), None]


class TestCompaction:
    def test_a_remote_compaction_appends_a_trigger_and_replaces_the_context(self, opened):
        rollout = Rollout().turn("a", "b").start()
        thread = opened(rollout.line("compacted", {"replacement_history": [SEALED]}).end().turn("c", "d"))

        assert inputs(thread)[1:] == [["a", "b", "compaction_trigger"], ["compaction", "c"]]
        (checkpoint,) = thread.checkpoints()
        assert (checkpoint.request, checkpoint.next_request, checkpoint.encrypted) == (2, 3, True)
        assert thread.requests()[2].after == ("compaction",)

    def test_a_local_compaction_has_no_tools_and_an_unknown_prompt_with_its_pinned_hash(self, opened):
        replacement = {"message": "So far: gist", "replacement_history": [message("user", "So far: gist")]}
        thread = opened(Rollout().turn("a", "b").start().reply("gist").line("compacted", replacement).end())

        request = thread.rebuild(2)

        assert (texts(request.body), request.body["tools"]) == (["a", "b", None], [])
        assert request.unknown == tuple(request.hashes) == ("/input/2/content/0/text",)
        assert len(thread.requests()) == 2

    def test_a_switch_of_model_is_compacted_by_the_old_one_with_the_new_effort(self, opened):
        settings = {"model": "gpt-6-luna", "reasoning_effort": "high"}
        rollout = Rollout().turn("a", "b").event("thread_settings_applied", thread_settings=settings)
        thread = opened(rollout.event("task_started").line("compacted", {"replacement_history": [SEALED]}))

        body = thread.rebuild(2).body

        assert (body["model"], body["reasoning"]["effort"]) == ("gpt-5.5", "high")

    @pytest.mark.parametrize("announced", [True, False])
    def test_the_old_model_compacts_at_its_middle_effort_if_none_is_chosen(self, opened, announced):
        rollout = Rollout(model="gpt-6-luna").turn("a", "b")
        if announced:
            rollout.event("thread_settings_applied", thread_settings={"model": "gpt-5.5"})
        rollout.event("task_started").line("compacted", {"replacement_history": [SEALED]})
        thread = opened(rollout.line("turn_context", {"model": "gpt-5.5"}))

        bodies = [thread.rebuild(index).body for index in (1, 2)]

        assert [(body["model"], body["reasoning"]["effort"]) for body in bodies] == [
            ("gpt-6-luna", "medium"),
            ("gpt-6-luna", "high"),
        ]

    def test_a_compaction_before_a_turn_has_that_turns_settings_or_else_assumed_ones(self, opened):
        rollout = Rollout().turn("a", "b", effort="low", summary="detailed").event("task_started")
        alone = opened(rollout.line("compacted", {"replacement_history": [SEALED]})).rebuild()
        rollout.line("turn_context", {"model": "gpt-5.5", "effort": "high", "summary": "none"})
        before_turn = opened(rollout).rebuild()

        assert (alone.body["reasoning"]["effort"], "/reasoning/effort" in alone.assumed) == ("low", True)
        assert before_turn.body["reasoning"] == {"effort": "high"}
        assert "/reasoning/effort" not in before_turn.assumed

    def test_an_output_that_overflows_the_window_is_not_sent_to_be_compacted(self, opened):
        rollout = Rollout().start().user("a").call("c", "x" * 45_000)
        request = opened(rollout.line("compacted", {"replacement_history": [SEALED]})).rebuild(2)

        assert request.body["input"][2]["output"] is None
        assert "/input/2/output" in request.unknown


class TestLineage:
    def test_a_fork_by_reference_starts_from_its_base_found_beside_it(self, tmp_path):
        parent = Rollout().turn("a", "b")
        base = {"thread_id": parent.id, "end_ordinal_exclusive": len(parent.records)}
        parent.turn("later", "unseen").save(tmp_path)
        fork = Rollout(10, forked_from_id=parent.id, history_base=base).turn("c", "d")

        thread = pk.read(fork.save(tmp_path)).thread()

        assert inputs(thread) == [["a", "b", "c"]]
        assert [entry.inherited for entry in thread.entries() if entry.kind == "user"] == [True, False]

    def test_a_missing_base_makes_only_the_first_items_unknown_and_warns(self, tmp_path):
        base = {"thread_id": uuid7(1), "end_ordinal_exclusive": 5}
        history = pk.read(Rollout(10, history_base=base).turn("c", "d").save(tmp_path))

        request = history.thread().rebuild()

        assert request.body["input"][0] is None and "/input/0" in request.unknown
        assert [span.origin.kind for span in pk.blame(history.thread()).find("c")] == ["user"]
        assert [f"{uuid7(1)}, which is missing" in str(problem) for problem in history.problems] == [True]

    def test_bases_that_form_a_loop_end(self, tmp_path):
        for own, other in ((1, 10), (10, 1)):
            base = {"thread_id": uuid7(other), "end_ordinal_exclusive": 99}
            Rollout(own, history_base=base).turn("a", "b").save(tmp_path)

        assert "/input/0" in pk.read(tmp_path).thread(uuid7(1)).rebuild().unknown

    def test_a_fork_by_copy_owns_only_its_later_turns_even_without_its_parent(self, opened):
        parent = Rollout().turn("a", "b")

        thread = opened(Rollout(10, forked_from_id=parent.id).copy(parent).turn("c", "d"))

        assert inputs(thread) == [["a", "b", "c"]]

    def test_a_copy_without_ordered_ids_is_told_by_its_parent(self, tmp_path):
        parent = Rollout(id="parent").turn("a", "b")
        parent.save(tmp_path)
        Rollout(10, id="child", forked_from_id="parent").copy(parent).turn("c", "d").save(tmp_path)

        assert inputs(pk.read(tmp_path).thread("child")) == [["a", "b", "c"]]

    def test_a_revert_keeps_the_undone_request_and_goes_on_without_it(self, tmp_path):
        first = Rollout().turn("a", "b")
        base = {"thread_id": first.id, "end_ordinal_exclusive": len(first.records)}
        first.turn("wrong", "undone").save(tmp_path)
        Rollout(10, id=first.id, history_base=base).turn("c", "d").save(tmp_path, f"{first.id}_{uuid7(10)}")

        thread = pk.read(tmp_path).thread()

        assert inputs(thread) == [["a"], ["a", "b", "wrong"], ["a", "b", "c"]]
        assert [entry.text for entry in thread.entries() if entry.rolled_back and entry.text] == [
            "wrong",
            "undone",
        ]
        assert thread.requests()[2].after == ("rollback",)


class TestRollback:
    def undone(self, rollout, turns=1):
        return rollout.event("thread_rolled_back", num_turns=turns).turn("e", "f")

    def compacted(self, rollout, *kept):
        return rollout.line(
            "compacted", {"replacement_history": [*(message("user", one) for one in kept), SEALED]}
        )

    def test_context_updates_go_with_their_turn_and_the_opening_context_stays(self, opened):
        rollout = Rollout().item(message("developer", "<model_switch>0")).turn("a", "b")
        for text in ("<model_switch>1", "From a hook.", "<model_switch>2"):
            rollout.item(message("developer", text))
        self.undone(rollout.item(message("user", "<environment_context>")).turn("c", "d"))

        assert inputs(opened(self.undone(rollout, 9)))[2:] == [
            ["<model_switch>0", "a", "b", "<model_switch>1", "From a hook.", "e"],
            ["<model_switch>0", "e"],
        ]

    def test_a_later_compaction_stays_and_is_cut_like_the_rest(self, opened):
        rollout = (
            self.compacted(Rollout().turn("a", "b").start(), "a").end().start().user("c").call("x", "ok")
        )
        thread = opened(self.undone(self.compacted(rollout, "a", "c").reply("d").end()))

        assert inputs(thread)[-1] == ["a", "e"]
        assert "/input/0" in thread.rebuild().assumed
        assert [entry.text for entry in thread.entries() if entry.kind == "user" and entry.rolled_back] == [
            "c"
        ]

    def test_the_only_compaction_is_lost_with_all_that_it_kept(self, opened):
        rollout = Rollout().turn("a", "b").start().user("c").call("x", "ok")
        thread = opened(self.undone(self.compacted(rollout, "a", "c").reply("d").end()))

        assert inputs(thread)[-2:] == [["a", "c", "compaction"], ["d", "e"]]

    def test_a_compaction_before_the_undone_turn_is_whole(self, opened):
        rollout = self.compacted(Rollout().turn("a", "b").start(), "a").end().turn("c", "d")
        request = opened(self.undone(rollout)).rebuild()

        assert (texts(request.body), "/input" in request.assumed) == (["a", "compaction", "e"], False)


def test_a_file_from_before_the_envelope_gives_its_items_and_admits_the_rest(tmp_path):
    header = {"id": uuid7(1), "timestamp": "2025-08-01T00:00:00Z", "instructions": None}
    records = [header, {"record_type": "state"}, message("user", "a"), message("assistant", "b")]
    (tmp_path / "old").write_text("\n".join(map(json.dumps, records)))

    request = pk.read(tmp_path).thread().rebuild()

    assert texts(request.body) == ["a"]
    assert {"/model", "/instructions", "/tools", "/reasoning"} <= set(request.unknown)


JUNK = st.sampled_from([None, 7, -1, 1.5, True, "", "text", [], [None], [{}], {}, {"type": []}])


@given(st.data())
def test_a_value_of_the_wrong_type_anywhere_never_raises(tmp_path_factory, data):
    rollout = Rollout(version="0.177.3", model_provider="other").start().user("a").call("c", "ok").reply("b")
    rollout.event("thread_settings_applied", thread_settings={"model": "gpt-6-luna", "service_tier": "x"})
    rollout.line("compacted", {"message": "b", "replacement_history": [message("user", "a"), dict(SEALED)]})
    rollout.end().turn("c", "d")
    for _ in range(3):
        node = data.draw(st.sampled_from(rollout.records))
        key = "payload"
        while isinstance(node[key], dict | list) and node[key] and data.draw(st.integers(0, 4)):
            node = node[key]
            key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        node[key] = json.loads(json.dumps(data.draw(JUNK)))

    (thread,) = pk.read(rollout.save(tmp_path_factory.mktemp("junk"))).threads

    assert all(isinstance(entry.text, str) for entry in thread.entries())
    assert [thread.rebuild(info.index).index for info in thread.requests()] == list(
        range(1, len(thread.requests()) + 1)
    )
    assert all(len(thread.context_around(checkpoint)) == 2 for checkpoint in thread.checkpoints())
