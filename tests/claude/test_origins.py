import json

import pytest

import promptkit as pk
from promptkit.records.pointers import resolve
from tests.claude.script import OPENING, Script, call, current, result, user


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


def named(thread, words):
    (origin,) = {span.origin for span in pk.blame(thread).find(words)}
    return origin.kind, origin.label, origin.source


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)
    return path


@pytest.mark.parametrize("worded", [True, False])
def test_a_hook_is_named_by_its_command_or_else_by_its_event(tmp_path, worded):
    script = current() if worded else Script(version="2.1.217")

    def hook(kind, said, **data):
        script.attach(kind, worded and f"A hook says: {said}", **data)

    hook("hook_success", "Open.", content="Open.", command="sh open.sh", hookEvent="SessionStart")
    script.say("One.")
    hook("hook_additional_context", "Greet.", content=["Greet."], hookName="UserPromptSubmit")
    script.reply(call("a"), call("b"), stop="tool_use")
    script.say([result("b", "PreToolUse:Bash hook error: [sh deny.sh]: Never.") | {"is_error": True}])
    script.result("a", "ok")
    for name in ("Tidy.", "Dust."):
        stdout = json.dumps({"hookSpecificOutput": {"additionalContext": name}})
        script.attach("hook_success", stdout=stdout, command=f"sh {name}sh", hookEvent="PostToolUse")
    hook("hook_additional_context", "Tidy.\nDust.", content=["Tidy.", "Dust."], hookName="PostToolUse")
    script.reply("First.")
    script.say("Stop hook feedback:\nGo on.", isMeta=True)
    error = {"blockingError": "Go on.", "command": "sh stop.sh"}
    script.attach("hook_blocking_error", blockingError=error, hookEvent="Stop")
    script.reply("Done.")
    thread = script.open(tmp_path)
    assert [named(thread, said)[1] for said in ("Open.", "Greet.", "Never.", "Tidy.", "Dust.", "Go on.")] == [
        "hook sh open.sh",
        "hook UserPromptSubmit",
        "hook sh deny.sh",
        "hook sh Tidy.sh",
        "hook sh Dust.sh",
        "hook sh stop.sh",
    ]


@pytest.mark.parametrize("on_disk", ["unchanged", "changed", "absent"])
def test_what_the_user_defined_leads_to_its_file_only_while_that_holds_the_text(tmp_path, on_disk):
    home, project = tmp_path / "home", tmp_path / "work"
    files = {
        "today": (project / ".claude/commands/shop/restock.md", "---\na: b\n---\n\nRestock $1 today.\n", 5),
        "Price it": (home / "skills/price/SKILL.md", "---\ndescription: Price it well\n---\n", 2),
        "Be terse": (home / "output-styles/short.md", "---\nname: Terse\n---\nBe terse.\n", 4),
        "Keep the shop": (project / ".claude/agents/a.md", "---\nname: keeper\n---\nKeep the shop.\n", 4),
    }
    for words, (path, content, _) in files.items():
        if on_disk != "absent":
            write(path, content if on_disk == "unchanged" else content.replace(words, "Other"))
    script = current(version="2.1.280", cwd=str(project / "inner"))
    script.note("agent-setting", agentSetting="keeper")
    script.say("<command-message>x</command-message>\n<command-name>/shop:restock</command-name>")
    script.say("Restock aisle four today.\n", isMeta=True)
    script.attach("skill_listing", "Skills:\n- price: Price it well", content="- price: Price it well")
    script.attach(
        "output_style_instructions", "Style:\nBe terse.", style={"name": "Terse", "prompt": "Be terse."}
    )
    script.attach("prompt_snapshot", systemPrompt=["Keep the shop."], cliPrefix="Hi.")
    script.reply("Done.")
    thread = script.open(home / "projects" / "-work")
    labels = ["command /shop:restock", "skill list: price", "output style Terse", "agent keeper"]
    for label, (words, (path, _, line)) in zip(labels, files.items(), strict=True):
        kind, found, source = named(thread, words)
        assert (kind, found) == ("file" if on_disk == "unchanged" else "runtime", label)
        assert (source == f"{path}:{line}") == (on_disk == "unchanged")


@pytest.mark.parametrize(
    ("opening", "denial", "origin"),
    [
        ("", None, ("tool", "result of Bash")),
        ("", "permission-rule", ("runtime", "refusal by a hook or a permission rule")),
        ("PreToolUse:Bash hook error: ", "permission-rule", ("runtime", "hook PreToolUse:Bash")),
        ("The user doesn't want it, and the user said:\n", None, ("user", "reason for refusing a tool")),
    ],
)
def test_the_words_of_a_refusal_are_not_the_tools(tmp_path, opening, denial, origin):
    script = Script(version="2.1.217")
    script.say("One?")
    script.reply(call("a"), stop="tool_use")
    script.say([result("a", opening + "Not on Sundays.") | {"is_error": True}], toolDenialKind=denial)
    script.reply("Done.")
    (span,) = pk.blame(script.open(tmp_path)).find("Not on Sundays.")
    assert (span.origin.kind, span.origin.label) == origin


def test_each_text_of_an_mcp_server_names_that_server(tmp_path):
    script = Script(version="2.1.217")
    script.say("<command-message>x</command-message>\n<command-name>/mcp__depot__audit</command-name>")
    script.say("Audit the aisle.", isMeta=True)
    script.attach("deferred_tools_delta", addedLines=["WebFetch", "mcp__depot__find"])
    script.attach("mcp_resource", server="depot", uri="map://a", content={"contents": [{"text": "A plan."}]})
    script.reply("Done.")
    thread = script.open(tmp_path)
    assert [named(thread, words)[:2] for words in ("the aisle", "WebFetch", "depot__find", "A plan.")] == [
        ("mcp", "prompt mcp__depot__audit"),
        ("runtime", "tool list: WebFetch"),
        ("mcp", "tool list: mcp__depot__find"),
        ("mcp", "resource map://a of depot"),
    ]


@pytest.mark.parametrize(("agent", "label"), [("clerk", "agent clerk"), ("Explore", "system prompt")])
def test_a_custom_sub_agents_prompt_is_not_called_upstream(tmp_path, agent, label):
    write(tmp_path / "agent-a1.meta.json", json.dumps({"agentType": agent}))
    script = current(version="2.1.280", agentId="a1", isSidechain=True)
    script.say("Count.")
    script.attach("prompt_snapshot", systemPrompt=["Be a clerk.", "<total_tokens>9"], cliPrefix="Hi.")
    script.reply("Nine.")
    assert named(script.open(tmp_path), "Be a clerk.")[1] == label


def test_a_skill_restored_after_a_compaction_leads_to_its_folder(tmp_path):
    script = current()
    content = "Base directory for this skill: /orchard/tally\n\nCount twice."
    script.say("One.")
    skill = {"name": "tally", "path": "projectSettings:tally", "content": content}
    script.attach("invoked_skills", f"Earlier:\n{content}", skills=[skill])
    script.reply("Done.")
    assert named(script.open(tmp_path), "twice") == ("file", "skill tally", "/orchard/tally/SKILL.md")


@pytest.mark.parametrize("declared", ["[aisle, day]", "aisle day", "\n  - aisle\n  - day"])
def test_a_command_with_named_arguments_names_its_file(tmp_path, declared):
    write(
        tmp_path / ".claude/commands/stock.md", f"---\narguments: {declared}\n---\nRestock $aisle by $day.\n"
    )
    script = current(version="2.1.280", cwd=str(tmp_path))
    script.say("<command-message>x</command-message>\n<command-name>/stock</command-name>")
    script.say("Restock four by noon.\n", isMeta=True)
    script.reply("Done.")
    assert named(script.open(tmp_path), "Restock")[:2] == ("file", "command /stock")


def test_a_compaction_hook_is_named_within_the_commands_output(tmp_path):
    script = current()
    said = "Compacted\nPreCompact [sh save.sh] completed successfully: Saved it."
    script.say(f"<local-command-stdout>{said}</local-command-stdout>")
    script.reply("Done.")
    assert named(script.open(tmp_path), "Saved it.")[1] == "hook sh save.sh"
