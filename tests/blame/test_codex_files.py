"""Text that came from the user's own files names them."""

import json
import os

import pytest

from tests.support.rollouts import Rollout, message
from tests.support.upstream import INSTRUCTIONS, template_text, write_binary

CALL = {"type": "function_call", "name": "run", "arguments": "", "call_id": "c"}


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (path := tmp_path / "home" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        os.utime(path, (1e9, 1e9))
        return path

    return write


def origin_of(pieces, text):
    (origin,) = [origin for part, origin in pieces if text in part]
    return origin.kind, origin.label, origin.source


def hook(text):
    return message("developer", text, "hooks.additional_context")


def output(text):
    return {"type": "function_call_output", "call_id": "c", "output": text}


def test_a_hook_is_told_by_its_place_in_the_turn(traced, write):
    events = ("SessionStart", "UserPromptSubmit", "PostToolUse", "Stop")
    hooks = {event: [{"hooks": [{"command": f"sh {event}.sh"}]}] for event in events}
    path = write("hooks.json", json.dumps({"hooks": hooks}))
    stop = message("user", '<hook_prompt hook_run_id="stop:0:/gone/hooks.json">Four.</hook_prompt>')

    pieces = traced(
        hook("One."), message("user", "Go.", "user.text"), hook("Two."), CALL, hook("Three."), stop
    )

    assert [origin_of(pieces, text) for text in ("One.", "Two.", "Three.", "Four.")] == [
        ("runtime", f"hook sh {event}.sh", f"{path}:1") for event in events
    ]


def test_a_hook_from_a_file_that_is_newer_than_the_thread_says_so(traced, write):
    path = write("config.toml", '\n[[hooks.PreToolUse]]\nhooks = [{ command = "guard" }]')
    path.touch()

    pieces = traced(CALL, output("Command blocked by PreToolUse hook: Not here."))

    assert origin_of(pieces, "Not here.") == ("runtime", "hook guard (by today's settings)", f"{path}:2")


def test_a_memory_summary_names_its_file(traced):
    text = (
        "Read these.\n- /me/memories/memory_summary.md (below)\n"
        "=== MEMORY_SUMMARY BEGINS ===\nLikes pears.\n=== MEMORY_SUMMARY ENDS ===\n"
    )

    pieces = traced(message("developer", text, "memories.instructions"))

    assert origin_of(pieces, "Likes pears.") == ("file", "memory summary", "/me/memories/memory_summary.md:1")
    assert origin_of(pieces, "Read these.")[:2] == ("upstream", "memory instructions")


def test_an_approved_prefix_names_the_rule_that_still_holds_it(traced, write):
    path = write("rules/team.rules", '# Ours\nprefix_rule(pattern=["git", "add"], decision="allow")')
    text = 'These have already been approved: - ["git", "add"]\n- ["make"]\n'

    pieces = traced(message("developer", text, "permissions.instructions"))

    assert origin_of(pieces, "git") == ("file", "approved command prefix", f"{path}:2")
    assert origin_of(pieces, "make")[:2] == ("user", "approved command prefix")


@pytest.mark.parametrize("on_resume", [False, True])
def test_a_file_of_instructions_is_named_while_it_holds_them(traced, write, on_resume):
    write("config.toml", 'model_instructions_file = "mine.md"')

    def origin():
        if on_resume:
            text = "<model_instructions>\nUse these:\n\nTend it.\n</model_instructions>"
            return origin_of(traced(message("developer", text, "model.instructions")), "Tend it.")
        saved = {"text": "Tend it.", "provenance": {"type": "custom"}}
        return origin_of(traced(rollout=Rollout(base_instructions=saved)), "Tend it.")

    path = write("mine.md", "Tend it.\n")
    assert origin() == ("file", "model_instructions_file", f"{path}:1")
    write("mine.md", "Other.")
    assert origin()[0] == "user" and "changed or gone" in origin()[1]


def test_a_custom_agent_names_its_file(traced, write):
    path = write(
        "agents/a.toml", 'name = "auditor"\ndescription = "Counts."\ndeveloper_instructions = "Count."'
    )
    roles = "Roles:\nauditor: {\nCounts.\n}\ndefault: {\nThe usual.\n}"
    tools = {"type": "additional_tools", "tools": [{"name": "spawn_agent", "description": roles}]}
    told = message("developer", "Count.", "generic.developer_instructions")

    pieces = traced(tools, told, rollout=Rollout(agent_role="auditor"))

    assert origin_of(pieces, "Counts.") == ("file", "custom agent auditor", f"{path}:2")
    assert origin_of(pieces, "The usual.")[0] == "upstream"
    assert origin_of(pieces, "Count.") == ("user", "developer instructions of agent auditor", f"{path}:3")


def test_a_slash_command_is_not_what_the_user_typed(traced, write, tmp_path):
    path = write("prompts/weed.md", "---\ndescription: Weed\n---\nWeed every row.\n")
    init = template_text("turn/init-command")
    typed = [message("user", text, "user.text") for text in ("Weed every row.", init + "\n")]

    pieces = traced(*typed, codex=write_binary(tmp_path / "codex", init))

    assert origin_of(pieces, "Weed") == ("file", "command /prompts:weed", f"{path}:4")
    assert origin_of(pieces, init)[:2] == ("upstream", "command /init")


def test_a_slash_command_with_arguments_is_split_between_its_file_and_the_user(traced, write):
    write("prompts/weed.md", "Weed every row of $CROP, and water it afterwards.\n")
    write("prompts/short.md", "Pick $ARGUMENTS\n")
    typed = ("Weed every row of leeks, and water it afterwards.", "Pick plums.")

    pieces = traced(*(message("user", text, "user.text") for text in typed))

    labels = [origin_of(pieces, words)[1] for words in ("Weed", "leeks", "afterwards", "Pick")]
    assert labels == ["command /prompts:weed", "message", "command /prompts:weed", "message"]


@pytest.mark.parametrize(
    "call",
    [
        {"name": "read_mcp_resource", "arguments": '{"server":"memos","uri":"memo://week"}'},
        {
            "name": "exec",
            "input": 'text(await tools.read_mcp_resource({server: "memos", uri: "memo://week"}))',
        },
    ],
)
def test_a_resource_names_its_server(traced, call):
    assert origin_of(traced(CALL | call, output("Rain.")), "Rain.")[1].endswith(
        "(MCP server memos, memo://week)"
    )


def test_a_declaration_that_a_script_prints_is_its_servers(traced):
    listed = json.dumps([{"name": "mcp__depot__count", "description": 'Counts "crates".'}])

    pieces = traced(CALL | {"name": "exec"}, output(listed))

    assert origin_of(pieces, "crates") == ("mcp", "mcp__depot__count", "MCP server depot")


def test_a_line_of_another_models_instructions_is_not_credited_to_that_model(traced, binary):
    line = INSTRUCTIONS.split("\n")[0]

    ((_, origin),) = traced(message("developer", line), rollout=Rollout(model="apple-mini"), codex=binary)

    assert (origin.kind, origin.source) == ("upstream", "codex 9.1.0")


def test_a_heading_that_only_a_later_release_pins_is_not_credited_to_it(traced):
    text = "<skills_instructions>\n### How to use skills\n</skills_instructions>"

    pieces = traced(message("developer", text), rollout=Rollout(version="0.120.0", model="gpt-5.4"))

    assert {origin.source.split()[1] for _, origin in pieces} == {"0.120.0"}
