"""Each rule of the version table, and how a thread shows that a newer Codex resumed it."""

import json

import pytest

import promptkit as pk
from promptkit.agents.codex.rollout.upgrades import SIGNS
from promptkit.agents.codex.versions import CHANGES
from tests.support.rollouts import LABELS, Rollout, message, texts

SEALED = {"replacement_history": [{"type": "compaction", "encrypted_content": "sealed"}]}
MODEL = {
    "slug": "apple",
    "default_reasoning_level": "low",
    "default_reasoning_summary": "concise",
    "supported_reasoning_levels": [{"effort": "low"}, {"effort": "high"}],
    "apply_patch_tool_type": "freeform",
}
LITE = MODEL | {"slug": "pear", "use_responses_lite": True}
SHELL_RESULT = json.dumps({"output": "hi", "metadata": {"exit_code": 0, "duration_seconds": 1}})
PLANNING = {"text": "Prune.\n## Plan tool\nList steps.\n", "provenance": {"type": "model"}}
GONE = {"thread_id": "gone", "end_ordinal_exclusive": 1}
RULES = {}


def rule(minor, field, before, after, **meta):
    """Register what a rollout gives just before a row's version and from it on."""
    return lambda observe: RULES.setdefault(((0, minor), field), (observe, meta, before, after))


def hello(rollout, last, **context):
    return last(rollout.turn("a", "b", **context))


def compacted(rollout, last):
    return last(rollout.turn("a", "b").start().line("compacted", SEALED)).body


def result(rollout, last, output):
    return last(rollout.start().user("a").call("c", output).reply("b")).body["input"][-1]["output"]


def tier(rollout, last, chosen):
    return hello(rollout.event("thread_settings_applied", thread_settings={"service_tier": chosen}), last)


def summary(rollout, last):
    return hello(rollout, last, summary="detailed").body["reasoning"]["summary"]


rule(98, "sends_default_effort", None, "low")(lambda *on: hello(*on).body["reasoning"].get("effort"))
rule(111, "sends_tier", None, "flex", config='service_tier = "flex"')(
    lambda *on: hello(*on).body.get("service_tier")
)
rule(115, "compact_endpoint_fields", False, True)(lambda *on: "reasoning" in compacted(*on))
rule(130, "compact_endpoint_fields", False, True)(lambda *on: "prompt_cache_key" in compacted(*on))
rule(133, "turn_context_has_summary", "detailed", "concise")(summary)
rule(131, "checks_tier", "priority", None)(lambda *on: tier(*on, "priority").body.get("service_tier"))
rule(139, "knows_lite", True, False, model="pear")(lambda *on: "tools" in hello(*on).body)
rule(140, "compacts_by_endpoint", "b", "compaction_trigger")(lambda *on: texts(compacted(*on))[-1])
rule(144, "restates_shell_output", False, True)(lambda *on: result(*on, SHELL_RESULT) == SHELL_RESULT)
rule(145, "cache_key_is_session", False, True, session_id="root")(
    lambda *on: hello(*on).body["prompt_cache_key"] == "root"
)
rule(148, "stores_at_azure", True, False, model_provider="az", config='model_providers.az.name = "Azure"')(
    lambda *on: hello(*on).body["store"]
)
rule(151, "labels_content", False, True)(lambda *on: LABELS in hello(*on).body["input"][0])
rule(151, "drops_empty_parts", 1, 0)(lambda *on: len(result(*on, [{"type": "input_text", "text": ""}])))
rule(151, "takes_tier_per_turn", False, True)(lambda *on: "/service_tier" in tier(*on, "flex").assumed)
rule(151, "ultra_is_supported_effort", "max", "high")(
    lambda *on: hello(*on, effort="ultra").body["reasoning"]["effort"]
)
rule(152, "drops_plan_passages", PLANNING["text"], "Prune.\n", base_instructions=PLANNING)(
    lambda *on: hello(*on).body["instructions"]
)
rule(155, "turn_context_has_summary", "concise", "detailed")(summary)
rule(145, "unknown_models_reason", None, {"summary": "auto"}, model="quince", model_provider="mine")(
    lambda *on: hello(*on, summary="auto").body["reasoning"]
)
rule(148, "unknown_models_call_in_parallel", False, True, model="quince", model_provider="mine")(
    lambda *on: hello(*on).body["parallel_tool_calls"]
)
rule(162, "turn_context_has_summary", "detailed", "concise")(summary)
rule(162, "instructions_are_message", ["a"], ["Be useful.", "a"])(lambda *on: texts(hello(*on).body))
rule(164, "labels_provenance", False, True, model="pear")(
    lambda *on: "content_item_metadata" in hello(*on).body["input"][1][LABELS]
)
rule(164, "saves_first_settings", "flex", None, model="plum", originator="codex-tui")(
    lambda *on: hello(*on).body.get("service_tier")
)
rule(164, "records_prefix", 4, 2, model="pear", history_base=GONE)(lambda *on: len(hello(*on).body["input"]))
rule(177, "delivers_summaries_in_sequence", False, True)(lambda *on: "stream_options" in hello(*on).body)


@rule(121, "retries_with_output", ["a"], ["a", "half"])
def retried(rollout, last):
    return texts(
        last(
            rollout.start().user("a").item(message("assistant", "half")).event("token_count").reply("b")
        ).body
    )


@rule(113, "rollback_loses_checkpoint", ["a", "e"], ["e"])
def undid_a_compaction(rollout, last):
    rollout.turn("a", "b").start().user("c")
    rollout.line("compacted", {"replacement_history": [message("user", "a"), message("user", "c")]}).end()
    return texts(last(rollout.event("thread_rolled_back", num_turns=1).turn("e", "f")).body)


@rule(117, "rollback_trims_context", ["a", "b", "<model_switch>", "e"], ["a", "b", "e"])
def undid_an_update(rollout, last):
    rollout.turn("a", "b").item(message("developer", "<model_switch>")).turn("c", "d")
    return texts(last(rollout.event("thread_rolled_back", num_turns=1).turn("e", "f")).body)


@pytest.mark.parametrize(("row", "field"), [(row, field) for row in CHANGES for field in CHANGES[row]])
def test_each_rule_begins_at_its_version(tmp_path, row, field):
    observe, meta, *expected = RULES[row, field]
    meta, catalog = {"model": "apple", **meta}, tmp_path / "models.json"
    catalog.write_text(
        json.dumps({"models": [MODEL, LITE, MODEL | {"slug": "plum", "default_service_tier": "flex"}]})
    )
    (tmp_path / "config.toml").write_text(meta.pop("config", ""))

    def last(rollout):
        return pk.read(rollout.save(tmp_path), pk.Sources(catalog=catalog)).thread().rebuild()

    assert [
        observe(Rollout(version=f"0.{minor}.0", **meta), last) for minor in (row[1] - 1, row[1])
    ] == expected


def test_no_rule_has_left_the_table():
    assert RULES.keys() == {(row, field) for row in CHANGES for field in CHANGES[row]}


NEWER_LINES = {
    ("token_usage_record", "model"): "0.177.3",
    ("thread_settings_applied", "thread_settings/guardian_retention"): "0.177.3",
    ("world_state", "state/model_catalog_change"): "0.177.3",
    ("output", "/sampled_through_sequence"): "0.168.0",
    ("prompt", f"{LABELS}/content_item_metadata"): "0.164.0",
    ("task_started", "turn_attribution"): "0.162.0",
    ("task_complete", "root_turn_id"): "0.162.0",
    ("prompt", "/user_input_order"): "0.160.1",
    ("turn_context", "disabled_plugin_ids"): "0.155.0",
    ("token_usage_record", "response_id"): "0.153.0",
    ("prompt", f"{LABELS}/content_item_kinds"): "0.151.0",
    ("prompt", f"{LABELS}/create_time"): "0.148.0",
    ("task_complete", "started_at"): "0.145.0",
    ("turn_context", "approvals_reviewer"): "0.144.6",
    ("world_state", "state"): "0.143.0",
    ("turn_context", "multi_agent_version"): "0.139.0",
    ("turn_context", "permission_profile"): "0.125.0",
}


def bare_turn(rollout, kind=None, place=""):
    """A turn with no field that betrays a version, but for one. A place that starts with `/` is metadata."""
    value = ["user.text"] if place.endswith("kinds") else "x"
    for name in reversed(place.strip("/").split("/")):
        value = {name: value}
    fields = {} if place.startswith("/") else {kind: value}
    metadata = {kind: value} if place.startswith("/") else {}
    if kind == "thread_settings_applied":
        rollout.event(kind, **value)
    rollout.event("task_started", **fields.get("task_started", {}))
    rollout.line("turn_context", {"model": "gpt-5.5", **fields.get("turn_context", {})})
    rollout.item(message("user", "a") | fields.get("prompt", {}), **metadata.get("prompt", {}))
    rollout.item(message("assistant", "b"), **metadata.get("output", {}))
    if kind in ("world_state", "token_usage_record"):
        rollout.line(kind, value)
    return rollout.event("task_complete", **fields.get("task_complete", {}))


def read_as(rollout, tmp_path):
    thread = pk.read(rollout.save(tmp_path)).thread()
    notes = (thread.rebuild(request.index).notes for request in thread.requests())
    return [next((note.split()[-1][:-1] for note in own if "Another Codex" in note), None) for own in notes]


@pytest.mark.parametrize(("line", "version"), NEWER_LINES.items())
def test_a_field_that_only_later_turns_have_shows_an_upgrade(tmp_path, line, version):
    rollout = bare_turn(bare_turn(bare_turn(Rollout(version="0.120.0")), *line))

    assert read_as(rollout, tmp_path) == [None, version, version]
    assert len(SIGNS) == len(NEWER_LINES)


def test_a_field_that_the_first_turn_has_is_the_threads_own(tmp_path):
    line = ("token_usage_record", "model")

    assert read_as(bare_turn(bare_turn(Rollout(version="0.175.0"), *line), *line), tmp_path) == [None, None]


def test_the_loss_of_a_field_shows_an_older_codex_until_it_returns(tmp_path):
    rollout = Rollout(version="0.177.3")
    for field in ("model", "response_id", "model"):
        bare_turn(rollout, "token_usage_record", field)

    assert read_as(rollout, tmp_path) == [None, "0.153.0", None]


def test_what_a_newer_codex_with_the_same_lines_would_send_is_allowed_after_the_first_turn(tmp_path):
    rollout = Rollout(version="0.151.0", base_instructions=PLANNING)
    for _ in range(2):
        rollout.start().user("a").item(message("assistant", "b")).usage(1000, cached=1000).end()
    thread = pk.read(rollout.save(tmp_path)).thread()

    assert "/instructions" not in thread.rebuild(1).assumed
    assert thread.rebuild(2).alternatives["/instructions"] == "Prune.\n"


@pytest.mark.parametrize(("version", "may_send"), [("0.173.0", False), ("0.175.2", True)])
def test_a_release_that_was_never_recorded_may_follow_the_next_row(tmp_path, version, may_send):
    rollout = Rollout(version=version, account_scoped=True)
    rollout.event("thread_settings_applied", thread_settings={"reasoning_summary": "auto"})

    request = pk.read(rollout.turn("a", "b").save(tmp_path)).thread().rebuild()

    assert ("stream_options" in request.body, "/stream_options" in request.alternatives) == (False, may_send)
