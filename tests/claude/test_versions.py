"""Each row of the version table, seen from the versions on both sides of it."""

import pytest

from promptkit.agents.claude.rebuild.versions import CHANGES
from tests.claude.script import Script, call, current, text

OPUS = "claude-opus-4-8"


def rebuilt(script, folder):
    script.reply("Done.")
    return script.open(folder).rebuild()


def after_a_call(script, *blocks):
    script.say("One.")
    script.reply(call("a"), *blocks, stop="tool_use")
    script.result("a", "ok")
    return script


def ends_joined_text(version, folder):
    script = Script(version=version)
    script.say("One.")
    script.say("Two.")
    return text("One.\n") in rebuilt(script, folder).body["messages"][0]["content"]


def saves_reminders(version, folder):
    return "/messages/2/content" not in rebuilt(after_a_call(Script(version=version)), folder).assumed


def tool_hooks_apart(version, folder):
    script = after_a_call(Script(version=version))
    script.attach("hook_additional_context", content=["Checked."], toolUseID="a")
    return len(rebuilt(script, folder).body["messages"][2]["content"]) == 2


def unsaved_in_agents(version, folder):
    def reminded(agent_type):
        script = after_a_call(Script(version=version, agentId="a1", isSidechain=True))
        script.reply(call("b"), stop="tool_use")
        script.result("b", "ok")
        script.reply("Done.", attributionAgent=agent_type)
        messages = script.open(folder).rebuild().body["messages"]
        return [messages[at]["content"][0]["content"] is None for at in (2, 4)]

    first, later = reminded("general-purpose")
    if later or not first:
        return "always" if later else "never"
    return "once" if reminded("Explore")[0] else "once if it can delegate"


def later_settings(version, folder):
    return {"/diagnostics", "/fallbacks"} <= set(
        rebuilt(after_a_call(Script(version=version)), folder).unknown
    )


def calls_last(version, folder):
    script = after_a_call(Script(version=version), "Running.")
    return rebuilt(script, folder).body["messages"][1]["content"][-1] == call("a")


def wraps_notices(version, folder):
    script = after_a_call(Script(version=version))
    script.reply("Started.")
    script.say("It ended.", origin={"kind": "task-notification"})
    request = rebuilt(script, folder)
    return None if "/messages/4/content" in request.assumed else "/messages/4/content" in request.excerpts


def tidies_replies(version, folder):
    script = after_a_call(Script(version=version), " ")
    return rebuilt(script, folder).body["messages"][1]["content"] == [call("a")]


def reminders_beside_results(version, folder):
    script = after_a_call(current(version=version, model=OPUS))
    script.attach("nested_memory", "Use digits.", role="user")
    return len(rebuilt(script, folder).body["messages"][2]["content"]) == 2


def strips_plan(version, folder):
    script = current(version=version)
    script.say("One.")
    script.reply(call("a", "ExitPlanMode", plan="Prune.", planFilePath="/p.md"), stop="tool_use")
    script.result("a", "ok")
    return not rebuilt(script, folder).body["messages"][1]["content"][0]["input"]


def summarises_kept_lines(version, folder):
    script = current(version=version)
    script.say("One.")
    script.compact("One is done.", keep=[script.reply("First.")])
    return len(script.open(folder).rebuild(2).body["messages"]) == 3


def steers_as_user(version, folder):
    script = after_a_call(current(version=version, model=OPUS))
    script.attach("queued_command", "Also pears.", prompt="Also pears.")
    return rebuilt(script, folder).body["messages"][-1]["role"] == "user"


RULES = [
    (80, ends_joined_text, False, True),
    (100, tool_hooks_apart, False, True),
    (100, unsaved_in_agents, "never", "once"),
    (101, saves_reminders, False, True),
    (119, later_settings, False, True),
    (150, unsaved_in_agents, "once", "never"),
    (178, unsaved_in_agents, "never", "once if it can delegate"),
    (178, calls_last, False, True),
    (179, wraps_notices, False, None),
    (185, tidies_replies, False, True),
    (217, wraps_notices, None, True),
    (250, unsaved_in_agents, "once if it can delegate", "always"),
    (250, tool_hooks_apart, True, False),
    (292, reminders_beside_results, False, True),
    (300, strips_plan, True, False),
    (330, summarises_kept_lines, False, True),
    (358, steers_as_user, False, True),
]


@pytest.mark.parametrize(("patch", "shows", "before", "since"), RULES)
def test_a_rule_holds_from_its_version_on(tmp_path, patch, shows, before, since):
    assert [shows(f"2.1.{number}", tmp_path) for number in (patch - 1, patch)] == [before, since]


def test_every_rule_of_the_table_is_tested():
    table = {(version[2], name) for version, change in CHANGES.items() for name in change}
    assert table == {(patch, shows.__name__) for patch, shows, _, _ in RULES}


@pytest.mark.parametrize(
    ("model", "last"),
    [
        ("claude-sonnet-4-6", "user"),
        ("claude-opus-4-8", "It is March."),
        ("claude-fable-5", "It is March."),
        ("claude-sonnet-5", "<system-reminder>\nIt is March.\n</system-reminder>"),
        ("claude-sonnet-5-6", "It is March."),
    ],
)
def test_the_model_decides_where_reminders_go_and_whether_they_keep_their_tags(tmp_path, model, last):
    script = current(model=model)
    script.say("One.")
    script.attach("date", "It is March.")
    message = rebuilt(script, tmp_path).body["messages"][-1]
    assert (message["content"][0]["text"] if message["role"] == "system" else message["role"]) == last
