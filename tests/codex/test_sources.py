"""Which catalog and which configuration a request is rebuilt from, and when that is only assumed."""

import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

import promptkit as pk
from promptkit.agents.codex.config import SETTINGS
from tests.support.rollouts import LABELS, Rollout, message
from tests.support.upstream import template_text, write_binary

BEFORE, AFTER = "2026-01-01T00:00:00Z", "2026-02-01T00:00:00Z"
SIGNED_IN = {"account_scoped": True, "creator_account_id": "account"}
PLANNING = {"text": "Prune.\n## Plan tool\nList steps.\n", "provenance": {"type": "model"}}


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


@pytest.fixture
def write(home):
    """Write a file in the home, as it was before the thread began unless it is `changed`."""

    def write(name, content, changed=False):
        (path := home / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        if not changed:
            os.utime(path, (1e9, 1e9))
        return path

    return write


@pytest.fixture
def last(home):
    return lambda rollout, **sources: pk.read(rollout.save(home), pk.Sources(**sources)).thread().rebuild()


def catalog(effort, slug="gpt-5.5", **about):
    return {"models": [{"slug": slug, "default_reasoning_level": effort}], **about}


def effort(request):
    return request.body["reasoning"]["effort"], "/reasoning/effort" in request.assumed


def verbosity(request):
    return request.body["text"]["verbosity"]


def hello(**meta):
    return Rollout(**{"account_scoped": True, **meta}).turn("a", "b")


class TestCatalogs:
    @pytest.mark.parametrize(
        ("fetched_at", "version", "meta", "expected"),
        [
            (BEFORE, "0.160.1", SIGNED_IN, ("xhigh", False)),
            (AFTER, "0.160.1", SIGNED_IN, ("xhigh", True)),
            (AFTER, "0.177.3", SIGNED_IN, ("medium", True)),
            (AFTER, "0.160.1", {}, ("medium", False)),
        ],
        ids=["as fetched", "fetched again", "by another version", "with an API key"],
    )
    def test_a_fetched_entry_overrules_the_built_in_one(
        self, last, write, fetched_at, version, meta, expected
    ):
        write("models_cache.json", catalog("xhigh", fetched_at=fetched_at, client_version=version))

        assert effort(last(hello(**meta))) == expected

    def test_an_effort_that_history_states_is_never_in_doubt(self, last):
        assert effort(last(Rollout(**SIGNED_IN).turn("a", "b", effort="high"))) == ("high", False)

    @pytest.mark.parametrize("changed", [False, True])
    def test_a_configured_catalog_overrules_the_fetched_one(self, last, write, changed):
        write("models_cache.json", catalog("xhigh", fetched_at=BEFORE))
        write("config.toml", 'model_catalog_json = "/gone/mine.json"')
        write("mine.json", catalog("low"), changed)

        assert effort(last(hello(**SIGNED_IN))) == ("low", changed)
        assert effort(last(hello(), catalog=write("given.json", catalog("high")))) == ("high", False)

    @pytest.mark.parametrize("fetched_at", [BEFORE, AFTER])
    def test_what_a_later_fetch_says_that_a_model_can_do_is_in_doubt(self, last, write, fetched_at):
        write("models_cache.json", catalog("low", fetched_at=fetched_at))

        doubted = {"/parallel_tool_calls", "/text/verbosity"} & set(last(hello(**SIGNED_IN)).assumed)

        assert len(doubted) == (2 if fetched_at == AFTER else 0)

    def test_a_saved_change_of_effort_overrules_a_later_fetch(self, last, write):
        write("models_cache.json", catalog("low", fetched_at=AFTER))
        update = {"type": "configuration_update", "reasoning": {"effort": "high"}}

        assert update in last(hello(**SIGNED_IN).start().user("c").item(update).reply("d")).body["input"]

    def test_a_model_newer_than_its_release_has_its_own_entry_and_not_that_of_its_prefix(self, last):
        request = last(Rollout(version="0.125.0").start().user("a").call("c", "x" * 20_000).reply("b"))

        assert request.body["input"][-1]["output"] == "x" * 20_000

    def test_a_model_that_only_a_later_release_lists_may_have_been_unlisted(self, last):
        request = last(hello(version="0.154.0", model="gpt-6.1-sol"))

        assert request.body["input"][0]["type"] == "additional_tools"
        assert {"/input/0", "/instructions", "/tools", "/reasoning/context"} <= set(request.assumed)

    @pytest.mark.parametrize("medium", ["image", "audio"])
    def test_a_medium_that_the_model_lacks_becomes_codexs_own_placeholder(self, last, tmp_path, medium):
        labels = {"content_item_kinds": [f"user.{medium}"]}
        item = {"type": "message", "role": "user", "content": [{"type": f"input_{medium}"}], LABELS: labels}
        placeholder = template_text(f"turn/{medium}-placeholder")
        models = json.dumps({"models": [{"slug": "gpt-5.5", "input_modalities": ["text"]}]}, indent=2)
        binary = write_binary(tmp_path / "codex", placeholder, catalog=models)

        (sent,) = last(Rollout().start().item(item).reply("b"), codex=binary).body["input"]

        assert sent["content"] == [{"type": "input_text", "text": placeholder}]
        assert sent[LABELS]["content_item_kinds"][0].endswith(".unsupported")


class TestLayers:
    WORK = 'model_verbosity = "high"\ndeveloper_instructions = "Be tidy."'

    @pytest.mark.parametrize(("told", "expected"), [("Be tidy.", "high"), ("Be quick.", "medium")])
    def test_a_profile_counts_if_history_shows_its_settings(self, last, write, told, expected):
        write("config.toml", 'model_verbosity = "medium"')
        write("work.config.toml", self.WORK)
        rollout = Rollout().item(message("developer", told, "generic.developer_instructions"))

        assert verbosity(last(rollout.turn("a", "b"))) == expected

    def test_the_default_profile_of_an_old_home_counts(self, last, write):
        write("config.toml", 'profile = "work"\nprofiles.work.model_verbosity = "high"')

        assert verbosity(last(hello())) == "high"

    @pytest.mark.parametrize(("trust", "expected"), [("trusted", "high"), ("untrusted", "medium")])
    def test_a_trusted_projects_innermost_file_wins(self, last, write, home, trust, expected):
        project = home / "project"
        write("config.toml", f"model_verbosity = 'medium'\nprojects.'{project}'.trust_level = '{trust}'")
        write("project/.git", "")
        write("project/.codex/config.toml", 'model_verbosity = "low"')
        write("project/src/.codex/config.toml", 'model_verbosity = "high"')

        assert verbosity(last(hello(cwd=str(project / "src")))) == expected

    def test_a_custom_agent_has_its_own_settings(self, last, write):
        write("agents/any.toml", 'name = "auditor"\nmodel_verbosity = "high"')

        assert [verbosity(last(hello(agent_role=role))) for role in ("auditor", "worker")] == ["high", "low"]

    @pytest.mark.parametrize(("changed", "expected"), [(False, "high"), (True, "low")])
    def test_a_newer_file_that_history_contradicts_is_not_believed(self, last, write, changed, expected):
        write("config.toml", 'model_verbosity = "high"\nmodel_reasoning_summary = "detailed"', changed)
        rollout = Rollout().event("thread_settings_applied", thread_settings={"model": "gpt-5.5"})

        assert verbosity(last(rollout.turn("a", "b"))) == expected

    def test_features_can_drop_the_labels_and_include_more(self, last, write):
        write("config.toml", "features = { content_item_kinds = false, output_token_replay = true }")

        body = last(hello(version="0.177.3")).body

        assert [LABELS in item for item in body["input"]] == [False, False]
        assert body["include"] == ["reasoning.encrypted_content", "output.encrypted_content"]

    @pytest.mark.parametrize(
        ("name", "changed", "in_doubt"),
        [("config.toml", False, False), ("config.toml", True, True), ("work.config.toml", False, True)],
        ids=["unchanged", "changed since", "a profile that only names the model"],
    )
    def test_a_feature_may_have_been_off(self, last, write, name, changed, in_doubt):
        write(name, 'model = "gpt-5.5"\nfeatures.output_token_replay = true', changed)

        request = last(hello(version="0.177.3"))

        assert request.body["include"] == ["reasoning.encrypted_content", "output.encrypted_content"]
        assert request.alternatives.get("/include") == (["reasoning.encrypted_content"] if in_doubt else None)

    def test_a_setting_can_make_an_unlisted_model_reason(self, last, write):
        write("config.toml", "model_supports_reasoning_summaries = true")
        rollout = Rollout(version="0.144.6", model="quince", model_provider="mine")

        assert last(rollout.turn("a", "b", effort="high")).body["reasoning"] == {
            "effort": "high",
            "summary": "auto",
        }

    def test_a_configured_plan_tool_may_have_been_off(self, last, write):
        write("config.toml", "tools.update_plan.enabled = true")

        request = last(hello(base_instructions=PLANNING))

        assert (request.body["instructions"], request.alternatives["/instructions"]) == (
            PLANNING["text"],
            "Prune.\n",
        )

    @pytest.mark.parametrize("changed", [False, True])
    def test_a_file_that_may_have_changed_leaves_the_provider_in_doubt(self, last, write, changed):
        write("config.toml", 'model_providers.mine.name = "OpenAI"', changed)

        request = last(hello(model_provider="mine"))

        assert (f"/input/0/{LABELS}" in request.assumed) == changed

    def test_a_limit_that_may_since_have_been_removed_leaves_long_outputs_in_doubt(self, last, write):
        write("config.toml", "", changed=True)

        request = last(Rollout().start().user("a").call("c", "x" * 20_000).call("d", "short").reply("b"))

        assert [place for place in request.assumed if place.endswith("output")] == ["/input/2/output"]

    def test_a_damaged_file_is_reported_with_its_line(self, home, write):
        write("config.toml", "\nmodel = ")
        history = pk.read(hello().save(home))

        assert verbosity(history.thread().rebuild()) == "low"
        assert [problem.path for problem in history.problems] == [str(home / "config.toml")]


class TestResumes:
    def two_turns(self, cached):
        rollout = (
            Rollout(version="0.160.1").start().user("a").item(message("assistant", "b")).usage(5000).end()
        )
        return rollout.start().user("c").item(message("assistant", "d")).usage(5100, cached=cached)

    @pytest.mark.parametrize(("cached", "assumed"), [(4992, False), (0, True), (2000, True)])
    def test_instructions_are_certain_while_the_cache_shows_them_unchanged(self, last, cached, assumed):
        assert ("/instructions" in last(self.two_turns(cached)).assumed) == assumed

    @pytest.mark.parametrize(("version", "is_assumed"), [("0.144.6", True), ("0.164.0", False)])
    def test_old_versions_may_have_dropped_the_settings_of_an_earlier_turn(self, last, version, is_assumed):
        chosen = {"reasoning_summary": "detailed", "service_tier": "flex"}
        rollout = Rollout(version=version).event("thread_settings_applied", thread_settings=chosen)

        assert "/reasoning/summary" not in last(rollout.turn("a", "b")).assumed
        assert ("/reasoning/summary" in last(rollout.turn("c", "d")).assumed) == is_assumed
        assert "/service_tier" in last(rollout).assumed

    def test_a_file_of_other_instructions_puts_later_turns_in_doubt(self, last, write):
        write("config.toml", 'model_instructions_file = "mine.md"')

        assert "/instructions" in last(self.two_turns(4992)).assumed
        assert "/instructions" not in last(hello()).assumed


@pytest.mark.parametrize(("installed", "is_read"), [("0.160.1", True), ("0.160.2", False)])
def test_the_installed_codex_is_read_if_it_is_the_threads_version(
    last, tmp_path, monkeypatch, installed, is_read
):
    prompt = template_text("compaction/prompt")
    write_binary(tmp_path / "bin/codex", prompt, release=installed).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))

    request = last(hello().start().line("compacted", {"message": "Gist.", "replacement_history": []}))

    assert request.body["input"][-1]["content"][0]["text"] == (prompt if is_read else None)
    assert ("/input/2/content/0/text" in request.assumed) == is_read


@pytest.mark.parametrize(
    "provider", ['name = "azure"', 'name = "Mine", base_url = "https://x.openai.azure.com"']
)
def test_old_versions_have_azure_store_and_send_it_ids_that_they_do_not_save(last, write, provider):
    write("config.toml", f"model_providers.mine = {{ {provider} }}")

    request = last(Rollout(version="0.120.0", model_provider="mine").turn("a", "b").turn("c", "d"))

    assert (request.body["store"], request.unknown) == (True, ("/input/1/id", "/tools"))


@pytest.mark.parametrize(
    ("folder", "is_own_home", "is_read"),
    [("home", False, True), ("away", True, True), ("away", False, False)],
)
def test_only_ones_own_home_can_bring_an_outside_file_into_a_request(
    last, write, home, monkeypatch, folder, is_own_home, is_read
):
    path = write(f"../{folder}/prompt.md", "Sum it up.\n")
    write("config.toml", f"experimental_compact_prompt_file = '{path}'")
    if is_own_home:
        monkeypatch.setenv("CODEX_HOME", str(home))

    request = last(hello().start().line("compacted", {"message": "Gist.", "replacement_history": []}))

    assert request.body["input"][-1]["content"][0]["text"] == ("Sum it up." if is_read else None)


NAMES = (*SETTINGS, "profiles", "projects", "hooks", "mcp_servers", "model_providers")
JUNK = ("7", "true", '""', '"\\u0000"', "[1]", "{ a = 1 }", "{ a = { name = 1 } }", "2026-01-01")


@given(st.dictionaries(st.sampled_from(NAMES), st.sampled_from(JUNK), max_size=6))
def test_a_setting_of_the_wrong_type_never_raises(tmp_path_factory, settings):
    home = tmp_path_factory.mktemp("junk")
    (home / "config.toml").write_text("".join(f"{name} = {value}\n" for name, value in settings.items()))
    rollout = hello(model_provider="a", cwd="/orchard", agent_role="a").start()
    rollout.item(message("developer", "Hooked.", "hooks.additional_context"))

    blamed = pk.blame(pk.read(rollout.line("compacted", {"message": "Gist."}).save(home)).thread())

    assert json.dumps(blamed.rebuilt.body) and blamed.find("Hooked.")
