"""The pytest plugin, as a user's test suite meets it."""

import difflib
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.recorder.conftest import server  # noqa: F401
from tests.recorder.servers import response, says, whole

KEY = "planted-value-41c7"
AGENT = """
import os, uuid
from pathlib import Path
import httpx2

def run(turns=("Name a colour.", "Another.", "One more.")):
    items, key = [], str(uuid.uuid4())
    for number, turn in enumerate(turns):
        items.append({"role": "user", "content": turn})
        rules = Path("rules.md").read_text().replace("TURN", str(number))
        body = {"model": "m", "instructions": rules, "input": items, "prompt_cache_key": key}
        headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
        with httpx2.Client(verify=False) as client:
            reply = client.post(os.environ["OPENAI_BASE_URL"] + "/responses", json=body, headers=headers)
        items += reply.raise_for_status().json()["output"]
    return items[-1]["content"][0]["text"]
"""
RULES = "Be brief.\nKeep money in whole cents.\nAsk before deleting.\n"
STORED = Path("runs/test_agent/test_it.yaml")


class Suite:
    def __init__(self, pytester, server):  # noqa: F811
        self._pytester, self.server = pytester, server
        pytester.makepyfile(agent=AGENT)
        pytester.syspathinsert()
        Path("rules.md").write_text(RULES)
        self.write('assert agent.run() == "Reply 3."')

    def write(self, body, mark="", fixtures=""):
        self._pytester.makepyfile(
            test_agent=f"import agent, pytest\n{mark}\ndef test_it(promptkit_run, {fixtures}):\n    {body}"
        )

    def run(self, *flags, passes):
        plugin = ("-p", "no:promptkit", "-p", "promptkit.testing.plugin", "-p", "no:hypothesispytest")
        result = self._pytester.runpytest_inprocess(*plugin, *flags)
        result.assert_outcomes(**{"errors" if passes is None else "passed" if passes else "failed": 1})
        return result.stdout.str()


@pytest.fixture
def suite(request, server, monkeypatch):  # noqa: F811
    # Pytester forgets what its run imports.
    import openai  # noqa: F401

    import promptkit.testing.run  # noqa: F401

    request.config.pluginmanager.import_plugin("pytester")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    server.script = lambda _: whole(response(f"r{len(server.bodies)}", says(f"Reply {len(server.bodies)}.")))
    return Suite(request.getfixturevalue("pytester"), server)


@pytest.fixture
def recorded(suite):
    suite.run("--promptkit-record", passes=True)
    return suite


def test_a_run_is_recorded_once_and_then_played_with_no_provider(suite):
    assert "record it from the provider with `pytest --promptkit-record`" in suite.run(passes=None)
    suite.run("--promptkit-record", passes=True)
    text = STORED.read_text()
    suite.run(passes=True)
    suite.run("--promptkit-record", passes=True)

    assert len(suite.server.bodies) == 3
    assert STORED.read_text() == text and KEY not in text
    assert text.count("headers:") == 1 and "content-length" not in text


def test_drift_fails_the_test_and_blessing_it_changes_one_line(recorded):
    before = STORED.read_text()
    Path("rules.md").write_text(RULES.replace("whole cents", "floats"))
    assert re.search(
        r"floats.*--- test_it.yaml request 3.*bless it with", recorded.run(passes=False), re.DOTALL
    )
    assert STORED.read_text() == before

    recorded.run("--promptkit-record", passes=True)
    changes = [
        line for line in difflib.ndiff(before.split("\n"), STORED.read_text().split("\n")) if line[0] in "+-"
    ]
    assert sorted(" ".join(line.split()) for line in changes) == [
        "+ Keep money in floats.",
        "- Keep money in whole cents.",
    ]
    recorded.run(passes=True)
    assert len(recorded.server.bodies) == 3


def test_a_missing_request_fails_until_it_is_blessed(recorded):
    recorded.write('agent.run(["Name a colour."])')
    assert "stopped early" in recorded.run(passes=False)
    recorded.run("--promptkit-record", passes=True)
    assert "Another" not in STORED.read_text()


def test_a_request_with_no_reply_cannot_be_blessed(recorded):
    before = STORED.read_text()
    recorded.write('agent.run(["Name a colour.", "Another.", "One more.", "And again."])')
    assert "delete the file" in recorded.run("--promptkit-record", passes=False)
    assert STORED.read_text() == before


@pytest.mark.parametrize("body", ["agent.run(); assert False", "pass"])
def test_nothing_is_stored_for_a_test_that_fails_or_sends_nothing(body, suite):
    suite.write(body)
    suite.run("--promptkit-record", passes=False)
    assert not STORED.exists()


def test_nothing_is_stored_for_a_unittest_method_that_fails(suite):
    Path("test_agent.py").write_text(
        "import agent, pytest, unittest\n"
        "@pytest.mark.usefixtures('promptkit_run')\n"
        "class TestIt(unittest.TestCase):\n"
        "    def test_it(self): self.assertEqual(agent.run(), 'Something else.')\n"
    )
    suite.run("--promptkit-record", passes=False)
    assert not Path("runs").exists()


def test_the_cache_assertion_names_the_request_that_breaks_the_prefix(recorded):
    recorded.write("agent.run(); promptkit_run.assert_cache_intact()")
    recorded.run(passes=True)

    Path("rules.md").write_text("This is turn TURN.\n" + RULES)
    assert "request 2 (instructions)" in recorded.run("--promptkit-record", passes=False)
    recorded.write("agent.run(); promptkit_run.assert_cache_intact('instructions')")
    recorded.run("--promptkit-record", passes=True)


def test_a_marker_names_any_capture_and_its_accepted_differences(recorded):
    recorded.write("agent.run(); promptkit_run.close(); promptkit_run.journal.rename('native.jsonl')")
    recorded.run(passes=True)
    Path("rules.md").write_text("Other rules.")
    Path("ok.toml").write_text('[[accept]]\npointer = "/instructions"\nreason = "Ours are shorter."\n')

    recorded.write("agent.run()", mark='@pytest.mark.promptkit(run="native.jsonl")')
    recorded.run("--promptkit-record", passes=False)
    recorded.write("agent.run()", mark='@pytest.mark.promptkit(run="native.jsonl", accept="ok.toml")')
    recorded.run(passes=True)


def test_loading_the_plugin_imports_nothing_else():
    code = "import pytest, sys; before = set(sys.modules); import promptkit.testing.plugin"
    code += "; print(*sorted(set(sys.modules) - before))"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert loaded.split() == [
        "promptkit",
        "promptkit.testing",
        "promptkit.testing.plugin",
        "promptkit.version",
    ]


def test_the_guides_example_is_recorded_and_played(suite):
    guide = (Path(__file__).parents[2] / "docs" / "play.md").read_text("utf-8")
    Path("test_agent.py").write_text(re.search(r"```python test_agent.py\n(.*?)```", guide, re.DOTALL)[1])
    suite.run("--promptkit-record", passes=True)
    suite.run(passes=True)
    assert Path("runs/test_agent/test_greets.yaml").exists() and len(suite.server.bodies) == 1


def test_requests_in_another_fixture_s_teardown_are_recorded_played_and_judged(suite, request):
    def write(last):
        fixture = f"@pytest.fixture(autouse=True)\ndef closing(promptkit_run):\n    yield\n    {last}\n"
        suite.write('agent.run(["Hello."])', mark=fixture)

    write('agent.run(["Goodbye."])')
    suite.run("--promptkit-record", passes=True)
    assert "Goodbye." in STORED.read_text()
    suite.run(passes=True)
    for last in ('agent.run(["Farewell."])', "pass"):
        write(last)
        plugin = ("-p", "no:promptkit", "-p", "promptkit.testing.plugin", "-p", "no:hypothesispytest")
        request.getfixturevalue("pytester").runpytest_inprocess(*plugin).assert_outcomes(passed=1, errors=1)


@pytest.mark.parametrize("form", ["Deploy with {} now.", 'Use {{"db_password": "{}"}}', "{}"])
def test_a_secret_is_not_stored_and_the_run_plays_with_any_other(suite, monkeypatch, form):
    def use(token):
        monkeypatch.setenv("DEPLOY_TOKEN", token)
        Path("rules.md").write_text(f"{RULES}{form.format(token)}")
        suite.write(f"assert agent.run() == 'Sent {token}.'")

    first, second = "tq81Zk-planted-20mXw", "another-9"
    suite.server.script = lambda _: whole(response(f"r{len(suite.server.bodies)}", says(f"Sent {first}.")))
    use(first)
    assert "holds placeholders for secrets" in suite.run("--promptkit-record", passes=True)
    stored = STORED.read_text()
    assert first not in stored
    suite.run(passes=True)
    use(second)
    suite.run(passes=True)

    use(first)
    Path("rules.md").write_text(Path("rules.md").read_text().replace("deleting", "leaving"))
    assert first not in suite.run(passes=False)
    suite.run("--promptkit-record", passes=True)
    assert STORED.read_text() == stored.replace("deleting", "leaving")


def test_a_made_up_secret_can_be_kept(suite):
    Path("rules.md").write_text("PASSWORD=swordfish")
    suite.write("agent.run()", mark="@pytest.mark.promptkit(redact=False)")
    suite.run("--promptkit-record", passes=True)
    assert "swordfish" in STORED.read_text()


def test_a_run_that_names_the_tests_temporary_folder_plays_in_another(suite):
    suite.server.script = lambda body: whole(response("r1", says(body["input"][0]["content"])))
    asked = 'f"Read {tmp_path}/a.txt."'
    suite.write(f"assert agent.run([{asked}]) == {asked}", fixtures="tmp_path")
    suite.run("--promptkit-record", "--basetemp=first", passes=True)
    assert "Read ${tmp_path}/a.txt." in STORED.read_text()
    suite.run("--basetemp=second", passes=True)


def test_recording_warns_of_a_call_that_cannot_be_played(suite):
    post = 'agent.httpx2.post(promptkit_run.base_url + "/embeddings", json={}, verify=False)'
    suite.write(f"{post}; agent.run()")
    assert "lacks the POST to /openai/v1/embeddings" in suite.run("--promptkit-record", passes=True)


def test_the_cache_assertion_warns_if_no_request_continues_another(suite):
    suite.write('agent.run(["One."]); agent.run(["Two."]); promptkit_run.assert_cache_intact()')
    assert "no prefix was compared" in suite.run("--promptkit-record", passes=True)
