"""What becomes of saved items and settings in a body."""

import json
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

import promptkit as pk
from promptkit.agents.codex.rebuild.instructions import without_plan_passages
from promptkit.agents.codex.rebuild.truncation import Budget, truncate_output
from tests.support.rollouts import LABELS, Rollout, message, texts, uuid7


@pytest.fixture
def last(tmp_path):
    return lambda rollout, **sources: (
        pk.read(rollout.save(tmp_path), pk.Sources(**sources)).thread().rebuild()
    )


class TestTruncation:
    def test_text_keeps_whole_characters_from_each_end(self):
        assert truncate_output("aé🙂" * 5, Budget(3)) == "aé…6 tokens truncated…é🙂"

    def test_a_byte_budget_counts_characters(self):
        assert truncate_output("é" * 10, Budget(8, in_tokens=False)) == "éé…6 chars truncated…éé"

    def test_parts_share_one_budget_and_images_are_free(self):
        image = {"type": "input_image"}
        parts = [{"type": "input_text", "text": text} for text in ("abcd", "0123456789", "late")]

        kept = truncate_output([*parts, image], Budget(2))

        assert [part.get("text") for part in kept] == [
            "abcd",
            "01…2 tokens truncated…89",
            None,
            "[omitted 1 text items ...]",
        ]

    @given(st.text(st.characters(exclude_characters="…", codec="utf-8")), st.integers(1, 20))
    def test_what_is_kept_is_a_start_and_an_end_within_the_budget(self, text, limit):
        start, *_, end = (
            truncate_output(text, Budget(limit)) + "…" * (len(text.encode()) <= 4 * limit)
        ).split("…")

        assert text.startswith(start) and text.endswith(end)
        assert len((start + end).encode()) <= 4 * limit

    @pytest.mark.parametrize(
        ("middle", "doubted"), [("[REDACTED:openai-key:0123abcd]", True), ("plain", False)]
    )
    def test_the_cut_of_a_redacted_output_is_only_assumed(self, last, middle, doubted):
        rollout = (
            Rollout().start().user("a").call("c", f"start {middle} end", fallback_token_limit_override=1)
        )

        assert ("/input/2/output" in last(rollout.reply("b")).assumed) == doubted

    def test_parts_that_fit_only_since_one_was_redacted_are_assumed_too(self, last):
        parts = [{"type": "input_text", "text": text} for text in ("[REDACTED:jwt:0123abcd]", "the rest")]
        rollout = Rollout().start().user("a").call("c", parts, fallback_token_limit_override=20)

        assert "/input/2/output" in last(rollout.reply("b")).assumed

    def test_a_saved_override_beats_the_catalog(self, last):
        rollout = Rollout().start().user("a").call("c", "x" * 20, fallback_token_limit_override=1).reply("b")

        assert last(rollout).body["input"][2]["output"] == "xx…4 tokens truncated…xx"


class TestItems:
    def test_a_call_without_output_gets_one_and_an_output_without_call_goes(self, last):
        stray = {"type": "function_call_output", "call_id": "gone", "output": "x"}
        rollout = Rollout().start().user("a").call("c").item(stray).start().user("b").reply("d")

        name = uuid.uuid5(uuid.UUID("90d38d3e-6a5b-4d52-bfe2-2f1e634bfac4"), "fco:fc_c")
        assert last(rollout).body["input"][2:-1] == [
            {"type": "function_call_output", "id": f"fco_{name}", "call_id": "c", "output": "aborted"}
        ]

    @pytest.mark.parametrize(("name", "labelled"), [("OpenAI", True), ("Elsewhere", False)])
    def test_only_a_provider_named_openai_gets_labels(self, last, name, labelled):
        request = last(Rollout(model_provider="mine").turn("a", "b"), provider_name=name)

        assert (LABELS in request.body["input"][0]) == labelled

    def test_the_provider_is_named_by_the_home_or_else_assumed(self, last, tmp_path):
        rollout = Rollout(model_provider="mine").turn("a", "b")
        assert f"/input/0/{LABELS}" in last(rollout).assumed

        (tmp_path / "config.toml").write_text('[model_providers.mine]\nname = "Elsewhere"\n')

        assert LABELS not in last(rollout).body["input"][0]

    def test_lite_drops_image_detail_and_leaves_unrecorded_tools_unknown(self, last):
        image = {"type": "message", "role": "user", "content": [{"type": "input_image", "detail": "high"}]}

        request = last(Rollout(model="gpt-6-luna").start().item(image).reply("b"))

        assert request.body["input"][2]["content"] == [{"type": "input_image"}]
        assert request.unknown == ("/input/0/tools", "/input/0/id")

    def test_a_checkpoints_item_with_fields_of_the_wrong_type_is_sent_as_saved(self, last):
        odd = {"type": [], "call_id": {}}
        rollout = Rollout().turn("a", "b").line("compacted", {"replacement_history": [odd]}).turn("c", "d")

        assert last(rollout).body["input"][0] == odd

    def test_recorded_tools_need_no_prefix(self, last):
        tools = {"type": "additional_tools", "role": "developer", "tools": [{"name": "run"}]}

        request = last(Rollout(version="0.169.0", model="gpt-6-luna").item(tools).turn("a", "b"))

        assert (request.body["input"][0], request.unknown) == (tools, ())

    def test_old_versions_send_a_json_result_as_text(self, last):
        saved = json.dumps({"output": "hi", "metadata": {"exit_code": 2, "duration_seconds": 0.0}})

        rollout = Rollout(version="0.120.0", model="gpt-5.4").start().user("a").call("c", saved).reply("b")

        assert last(rollout).body["input"][2]["output"] == "Exit code: 2\nWall time: 0 seconds\nOutput:\nhi"
        rollout.end().start().line("compacted", {"message": "Gist.", "replacement_history": []})
        assert last(rollout).body["input"][2]["output"] == saved  # that request offers no tools


class TestSettings:
    @pytest.mark.parametrize(("version", "sent"), [("0.160.1", "auto"), ("0.144.6", None), ("0.199.0", None)])
    def test_a_placeholder_summary_is_not_believed(self, last, version, sent):
        request = last(Rollout(version=version).turn("a", "b", summary="auto"))

        assert request.body["reasoning"].get("summary") == sent
        assert ("/reasoning/summary" in request.assumed) == (sent is None)

    def test_effort_stays_fixed_while_updates_travel_as_items(self, last):
        rollout = Rollout(version="0.177.3", model="gpt-6.1-sol")
        for effort in ("low", "high"):
            update = {"type": "configuration_update", "reasoning": {"effort": effort}}
            rollout.start(effort=effort).user("a").item(update).reply("b").end()

        body = last(rollout).body

        assert (body["reasoning"]["effort"], body["input"][-1]["reasoning"]["effort"]) == ("low", "high")

    def test_a_model_from_the_fetched_catalog_is_known(self, last, tmp_path):
        rollout = Rollout(model="gpt-9").turn("a", "b")
        assert "/reasoning" in last(rollout).unknown

        catalog = {"models": [{"slug": "gpt-9", "default_reasoning_level": "low"}]}
        (tmp_path / "models_cache.json").write_text(json.dumps(catalog))

        assert last(rollout).body["reasoning"] == {"effort": "low"}


class TestPlanPassages:
    TEXT = (
        "Intro.\n## Plan tool\nList steps.\n\n### Detail\nMore.\n"
        "## Planning\nThink.\n- Use the plan tool a\n  b\nEnd."
    )

    def test_only_passages_about_the_tool_go(self):
        assert without_plan_passages(self.TEXT) == "Intro.\n## Planning\nThink.\nEnd."

    def test_their_removal_is_assumed_with_its_one_alternative(self, last):
        saved = {"text": self.TEXT, "provenance": {"type": "model"}}

        request = last(Rollout(base_instructions=saved).turn("a", "b"))

        assert request.body["instructions"] == without_plan_passages(self.TEXT)
        assert request.alternatives["/instructions"] == self.TEXT

    def test_a_hosts_own_instructions_are_left_alone(self, last):
        saved = {"text": self.TEXT, "provenance": {"type": "custom"}}

        assert last(Rollout(base_instructions=saved).turn("a", "b")).body["instructions"] == self.TEXT


class TestTranscript:
    def entries(self, rollout, tmp_path):
        return [(entry.kind, entry.text) for entry in pk.read(rollout.save(tmp_path)).thread().entries()]

    def test_a_typed_imitation_of_context_is_the_users(self, tmp_path):
        text = "<environment_context>mine</environment_context>"
        rollout = Rollout().item(message("user", text)).item(message("user", text)).event("user_message")

        assert self.entries(rollout, tmp_path) == [("context", text), ("user", text)]

    def test_an_imitation_stays_the_users_through_a_compaction(self, tmp_path):
        imitation = message("user", "<environment_context>mine</environment_context>")
        rollout = Rollout(version="0.144.6").start().item(imitation).event("user_message").reply("b")
        rollout.line("compacted", {"replacement_history": [imitation]}).reply("c")

        found = pk.blame(pk.read(rollout.save(tmp_path)).thread())

        assert found.origin_at("/input/0/content/0/text").kind == "user"

    def test_a_message_saved_twice_shows_once_and_one_saved_only_as_an_event_shows_too(self, tmp_path):
        rollout = Rollout().start().user("a").event("user_message", message="a")
        rollout.event("item_completed", item={"type": "AgentMessage", "content": [{"text": "b"}]})

        assert self.entries(rollout, tmp_path) == [("user", "a"), ("assistant", "b")]

    def test_unknown_record_types_are_counted(self, tmp_path):
        history = pk.read(Rollout().line("hologram", {}).line("hologram", {}).turn("a", "b").save(tmp_path))

        history.thread().requests()

        assert ["hologram (2)" in problem.cause for problem in history.problems] == [True]


def test_settings_changed_during_a_turn_hold_from_the_next(tmp_path):
    changed = {"model": "gpt-5.5", "service_tier": "priority", "reasoning_summary": "detailed"}
    rollout = Rollout(version="0.169.0").start().user("a").call("c", "ok")
    rollout.event("thread_settings_applied", thread_settings=changed).reply("b").end().turn("d", "e")
    thread = pk.read(rollout.save(tmp_path)).thread()

    bodies = [thread.rebuild(index).body for index in (2, 3)]

    assert [(body.get("service_tier"), body["reasoning"].get("summary")) for body in bodies] == [
        (None, None),
        ("priority", "detailed"),
    ]


def test_a_configured_output_limit_replaces_the_catalogs(last, tmp_path):
    (tmp_path / "config.toml").write_text("tool_output_token_limit = 5\n")

    request = last(Rollout().start().user("a").call("c", "x" * 40).reply("b"))

    assert request.body["input"][2]["output"] == "x" * 12 + "…4 tokens truncated…" + "x" * 12
    assert request.alternatives["/input/2/output"] == "x" * 40


def test_the_id_of_a_hooks_prompt_does_not_show_that_ids_are_sent(last):
    rollout = Rollout(version="0.144.6").start().item(message("user", "a"))
    rollout.item(message("assistant", "b", id="msg_b")).usage()
    rollout.item(message("user", "<hook_prompt>Go on.</hook_prompt>", id=uuid7(9))).reply("c")

    assert [item.get("id") for item in last(rollout).body["input"]] == [None, None, None]


@pytest.mark.parametrize(("model", "is_assumed"), [("gpt-5.1-codex-max", False), ("gpt-5.9", True)])
def test_unsaved_instructions_of_an_unlisted_model_are_assumed(last, model, is_assumed):
    rollout = Rollout(version="0.77.0", model=model)
    del rollout.records[0]["payload"]["base_instructions"]

    assert ("/instructions" in last(rollout.turn("a", "b")).assumed) == is_assumed


def test_a_reviewer_of_approvals_has_a_cache_key_of_its_parents(last):
    rollout = Rollout(source={"subagent": {"other": "guardian"}}, parent_thread_id=uuid7(0))

    assert last(rollout.turn("a", "b")).body["prompt_cache_key"] == f"guardian:{uuid7(0)}"


def test_requests_after_a_newer_codex_resumed_are_laid_out_as_by_that_one(tmp_path):
    rollout = Rollout(version="0.160.1").turn("a", "b").start().user("c")
    rollout.item(message("assistant", "d"), sampled_through_sequence=3).usage()
    thread = pk.read(rollout.save(tmp_path)).thread()

    before, after = thread.rebuild(1), thread.rebuild(2)

    assert ("instructions" in before.body, "instructions" in after.body) == (True, False)
    assert texts(after.body) == ["Be useful.", "a", "b", "c"]
    assert "Another Codex resumed this thread; by its lines it is read as 0.168.0." in after.notes
    assert [place for place in after.assumed if place.endswith(LABELS)] == [
        f"/input/{n}/{LABELS}" for n in (0, 2)
    ]
