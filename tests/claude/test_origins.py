import pytest

from promptkit.records.pointers import resolve
from tests.claude.script import OPENING, call, current, user


def origins_by_text(thread):
    rebuilt = thread.rebuild()
    return {
        resolve(rebuilt.body, span.pointer)[span.start : span.end]: (span.origin.kind, span.origin.source)
        for span in thread.origins(rebuilt)
    }


def test_each_piece_leads_to_its_file_and_line(tmp_path):
    script = current()
    script.say("Write the report.")
    rules = {"path": "/orchard/CLAUDE.md", "content": "Use digits."}
    script.attach("instructions", "Rules:\nUse digits.", role="user", files=[rules])
    script.attach(
        "mcp_instructions_delta", "Servers:\n## depot\nBe exact.", addedBlocks=["## depot\nBe exact."]
    )
    script.reply("Looking.", call("a", "Skill"), stop="tool_use")
    script.result("a", "Launched.\n")
    script.say("Base directory for this skill: /orchard/report\n\nList the shelves.", isMeta=True)
    script.attach("queued_command", "They added:\nIn dozens.", prompt="In dozens.")
    script.log(user(OPENING))
    script.reply("Done.")
    thread = script.open(tmp_path)
    found, path = origins_by_text(thread), thread.info.paths[0]
    expected = {
        "Write the report.": ("user", f"{path}:2"),
        "Use digits.": ("file", "/orchard/CLAUDE.md:1"),
        "<system-reminder>\nRules:\n": ("runtime", f"{path}:3"),
        "## depot\nBe exact.": ("mcp", f"{path}:4"),
        "Looking.": ("model", f"{path}:5"),
        "Launched.\n": ("tool", f"{path}:7"),
        "List the shelves.": ("file", "/orchard/report/SKILL.md"),
        "In dozens.": ("user", f"{path}:9"),
        "Be brief.": ("upstream", f"{path}:10"),
        "Finds a shelf.": ("mcp", f"{path}:10"),
    }
    assert {text: found.get(text) for text in expected} == expected
    assert thread.instruction_files() == ["/orchard/CLAUDE.md"]


def test_a_summary_and_a_sub_agents_task_are_a_models_words(tmp_path):
    script = current()
    script.say("One.")
    script.compact("One is done.")
    script.reply("Next.")
    assert origins_by_text(script.open(tmp_path))["One is done."][0] == "model"

    agent = current(agentId="a1", isSidechain=True)
    agent.records, agent.leaf = [], None
    agent.say("Count trees.")
    agent.reply("Nine.")
    assert origins_by_text(agent.open(tmp_path))["Count trees."][0] == "model"


@pytest.mark.parametrize(("ending", "kind"), [("Rhyme.", "unknown"), ("<total_tokens>9", "upstream")])
def test_what_a_user_may_have_appended_to_the_system_prompt_is_not_called_upstream(tmp_path, ending, kind):
    script = current(version="2.1.275")
    script.say("One.")
    script.attach("prompt_snapshot", systemPrompt=["Be brief.", ending], cliPrefix="Hi.")
    script.reply("Done.")
    kinds = {text: found for text, (found, _) in origins_by_text(script.open(tmp_path)).items()}
    assert [found for text, found in kinds.items() if "Be brief." in text] == ["upstream"]
    assert [found for text, found in kinds.items() if ending in text] == [kind]
