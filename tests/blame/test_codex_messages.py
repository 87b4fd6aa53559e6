import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from promptkit.inventory.importing import UpstreamSource
from promptkit.inventory.lock import write_lock
from tests.support.rollouts import LABELS, Rollout, message, uuid7
from tests.support.upstream import INSTRUCTIONS, ROLE, template_text, write_binary

ENVIRONMENT = "<environment_context>\n  <cwd>/orchard</cwd>\n  <shell>sh</shell>\n</environment_context>"
UNPINNED = "Graft each scion onto its rootstock before the sap rises in spring, using"


def kinds(pieces):
    return [(text, origin.kind) for text, origin in pieces]


def of_kind(pieces, kind):
    return [(text, origin.label, origin.source) for text, origin in pieces if origin.kind == kind]


def with_instructions(text, **provenance):
    return Rollout(model="apple", base_instructions={"text": text, "provenance": provenance})


def test_the_environment_is_split_by_value(traced):
    pieces = traced(message("user", ENVIRONMENT, "environments.environment_context"))
    assert [(origin.kind, origin.label) for _, origin in pieces] == [
        ("upstream", "environment"),
        ("runtime", "cwd"),
        ("runtime", "shell"),
        ("upstream", "environment"),
    ]


def test_a_label_outweighs_an_imitated_tag(traced):
    ((text, origin),) = traced(message("user", ENVIRONMENT, "user.text"))
    assert (text, origin.kind) == (ENVIRONMENT, "user")
    assert origin.source.endswith(".jsonl:4")


def test_without_labels_the_users_event_outweighs_an_imitated_tag(traced):
    rollout = Rollout(version="0.120.0").start().item(message("user", ENVIRONMENT))
    rollout.item(message("user", ENVIRONMENT)).event("user_message", message=ENVIRONMENT).reply("Yes.").end()
    pieces = traced(message("user", "Go on."), rollout=rollout)
    assert [origin.kind for _, origin in pieces][:5] == ["upstream", "runtime", "runtime", "upstream", "user"]


def test_a_user_who_quotes_a_pin_is_still_the_user(traced, binary):
    assert kinds(traced(message("user", ROLE, "user.text"), codex=binary)) == [(ROLE, "user")]


def test_each_part_of_a_message_has_its_own_label(traced):
    item = message("developer", "Be tidy.")
    item["content"] += message("developer", "Tests passed.")["content"]
    item[LABELS] = {"content_item_kinds": ["generic.developer_instructions", "hooks.additional_context"]}
    assert kinds(traced(item)) == [("Be tidy.", "user"), ("Tests passed.", "runtime")]


def test_unlabelled_developer_text_is_known_only_if_the_config_holds_it(traced, tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "home/config.toml").write_text('developer_instructions = "Be tidy."')
    pieces = traced(message("developer", "Be tidy."), message("developer", "Be quick."))
    assert kinds(pieces) == [("Be tidy.", "user"), ("Be quick.", "unknown")]
    assert pieces[0][1].source.endswith("config.toml:1")


def test_pinned_instructions_name_their_place(traced, binary):
    ((_, origin),) = traced(rollout=with_instructions(INSTRUCTIONS), codex=binary)
    pointer = "/models/0/model_messages/instructions_template"
    assert origin.source == f"codex 9.1.0 codex-rs/models-manager/models.json#{pointer}"


def test_a_lock_alone_recognises_lines_and_leaves_a_stranger_unknown(traced, binary, tmp_path):
    write_lock(UpstreamSource(codex=binary).lock(), tmp_path / "lock")
    stranger = "A line that nobody upstream has ever written.\n"
    before, after = INSTRUCTIONS.split("Cut only")
    pieces = traced(rollout=with_instructions(f"{before}{stranger}Cut only{after}"), lock=tmp_path / "lock")
    assert [origin.kind for _, origin in pieces] == ["upstream", "unknown", "upstream"]
    assert pieces[1][0] == stranger


def test_a_short_line_alone_is_no_evidence(traced, binary):
    text = "# Pruning\nMy own rules follow."
    assert kinds(traced(message("developer", text), codex=binary)) == [(text, "unknown")]


@pytest.mark.parametrize(
    ("provenance", "kind"), [("custom", "user"), ("model", "upstream"), (None, "unknown")]
)
def test_unpinned_instructions_go_by_their_saved_provenance(traced, provenance, kind):
    assert kinds(traced(rollout=with_instructions("Tend it.", type=provenance))) == [("Tend it.", kind)]


def test_unpinned_text_in_the_binary_is_upstream_with_its_offset(traced, tmp_path):
    binary = write_binary(tmp_path / "codex", UNPINNED, "\0 turns of tape around every union.")
    text = f"{UNPINNED} 12 turns of tape around every union."
    pieces = traced(message("developer", text), codex=binary)
    assert [origin.kind for _, origin in pieces] == ["upstream", "runtime", "upstream"]
    assert pieces[0][1].source == f"codex 9.1.0 binary at byte {binary.read_bytes().find(UNPINNED.encode())}"


def test_a_phrase_that_the_binary_holds_by_chance_is_not(traced, tmp_path):
    text = "Graft each scion onto its rootstock however you like, since this house rule is entirely my own."
    pieces = traced(message("developer", text), codex=write_binary(tmp_path / "codex", UNPINNED))
    assert kinds(pieces) == [(text, "unknown")]


def test_a_filled_in_template_is_split_from_its_value(traced, tmp_path):
    template = template_text("environment/sandbox/read-only", " it ").replace(
        "}}", " Network access is {{ net }}"
    )
    text = (
        f"<permissions instructions>\n{template.replace('{{ net }}', 'enabled')}</permissions instructions>"
    )
    pieces = traced(message("developer", text), codex=write_binary(tmp_path / "codex", template))
    assert [text for text, origin in pieces if origin.kind != "upstream"] == ["enabled"]
    assert pieces[1][1].source.endswith("read_only.md")


def test_a_summary_is_the_models_after_its_pinned_prefix(traced, tmp_path):
    prefix = template_text("compaction/summary-prefix")
    rollout = Rollout().turn("Prune.", "Pruned.")
    text = f"{prefix}\nThree rows are done."
    rollout.line("compacted", {"message": text, "replacement_history": [message("user", text)]})
    pieces = traced(
        message("user", "Go on."), rollout=rollout, codex=write_binary(tmp_path / "codex", prefix)
    )
    assert kinds(pieces)[:2] == [(prefix, "upstream"), ("\nThree rows are done.", "model")]


def test_skills_name_their_files(traced):
    listed = "- `r0` = `/orchard/skills`\n- graft: Joins (two) trees. (file: r0/graft/SKILL.md)\n"
    chosen = "<skill>\n<name>graft</name>\n<path>/orchard/skills/graft/SKILL.md</path>\nBind it.\n</skill>"
    pieces = traced(
        message(
            "developer", f"<skills_instructions>\n{listed}</skills_instructions>", "host_skills.instructions"
        ),
        message("user", chosen, "skills.selected_skill_instructions"),
    )
    files = of_kind(pieces, "file")
    assert {(label, source) for _, label, source in files} == {
        ("skill list: graft", "/orchard/skills/graft/SKILL.md:1"),
        ("skill graft", "/orchard/skills/graft/SKILL.md:1"),
    }
    assert (files[0][0][:14], files[-1][0]) == ("- graft: Joins", "Bind it.")


def test_a_cut_result_is_the_tools_but_for_the_mark(traced):
    rollout = (
        Rollout().start().user("Run.").call("a", "x" * 100, fallback_token_limit_override=5).call("b").end()
    )
    assert kinds(traced(message("user", "Go on."), rollout=rollout))[1:-1] == [
        ("{}", "model"),
        ("x" * 10, "tool"),
        ("…20 tokens truncated…", "runtime"),
        ("x" * 10, "tool"),
        ("{}", "model"),
        ("aborted", "upstream"),
    ]


def test_a_spawned_threads_task_is_its_parents(traced):
    spawn = {"subagent": {"thread_spawn": {"parent_thread_id": uuid7(0)}}}
    pieces = traced(message("user", "Weed row 3.", "user.text"), rollout=Rollout(source=spawn))
    assert kinds(pieces) == [("Weed row 3.", "model")]


def test_an_agents_message_is_split_from_its_header(traced):
    text = "Message Type: MESSAGE\nTask name: /root\nSender: /root/a\nPayload:\nRow 3 is\nclear."
    pieces = traced({"type": "agent_message", "content": [{"type": "input_text", "text": text}]})
    assert [text for text, *_ in of_kind(pieces, "runtime")] == ["MESSAGE", "/root", "/root/a"]
    assert kinds(pieces)[-1] == ("Row 3 is\nclear.", "model")


PHRASES = st.sampled_from(
    [
        *(
            "<skill>",
            "</skill>",
            "<tools>\n",
            "</tools>",
            ENVIRONMENT,
            ROLE,
            INSTRUCTIONS[:70],
            "\n",
            "\r\n",
            " ",
            "é",
        ),
        *(
            "# AGENTS.md instructions for /a\n\n<INSTRUCTIONS>\n",
            "\n</INSTRUCTIONS>",
            "\n\n--- project-doc ---\n\n",
        ),
        *("- mcp__a: b\n", "- a: b (file: c)", "## Skills\n", "Network access is x.", "  // ", "\ud800"),
    ]
)
KINDS = st.sampled_from(
    [None, "host_skills.instructions", "agents_md.instructions", "tools.deferred_namespaces"]
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(PHRASES, min_size=1, max_size=8).map("".join), KINDS)
def test_splitting_never_loses_or_invents_a_character(traced, binary, monkeypatch, text, kind):
    joined = []
    monkeypatch.setattr(
        "promptkit.agents.codex.origins.attribution.spans_of",
        lambda pointer, pieces: joined.append("".join(part for part, _ in pieces)) or [],
    )
    traced(message("developer", text, kind), codex=binary)
    assert joined[-1] == text


def test_a_reviews_findings_are_the_reviewing_models(traced):
    text = "<user_action><context>Done.</context><action>review</action><results>Rot.</results></user_action>"
    pieces = traced(message("user", text))
    assert [origin.kind for _, origin in pieces] == ["upstream", "model", "upstream"]
    assert pieces[1][0] == "Rot."


@pytest.mark.parametrize(
    ("item", "label"),
    [
        (
            message("user", '<hook_prompt hook_run_id="stop:1">Go on.</hook_prompt>', "unknown"),
            "hook SessionStart",
        ),
        (message("developer", "<app>Open tab.</app>", "additional_content.app"), "added by the host"),
    ],
)
def test_what_a_hook_or_the_host_adds_is_the_runtimes(traced, item, label):
    assert [(origin.kind, origin.label) for _, origin in traced(item)] == [("runtime", label)]
