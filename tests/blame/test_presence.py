"""Whether a sentence or a file reached the model."""

import json

import pytest

import promptkit as pk
from promptkit.explain.assumptions import assumed_places, in_words, is_assumed
from promptkit.explain.presence import hiding_places, life_of, lines_reached
from promptkit.fixtures import CHECKPOINT
from tests.explain.provider import Conversation
from tests.support.invented import InventedThread, body, tool
from tests.support.real_codex import ScriptedCodex, say
from tests.support.rollouts import Rollout

RULE = "Never touch the vendored code."
RULES = "".join(f"Rule {number}: café orders need a paging test.\n" for number in range(1, 9))
FILE = pk.Origin(kind="file", label="AGENTS.md", source="/work/AGENTS.md:1")


def stretches(talk):
    return [(each.first, each.last, each.held, each.after) for each in life_of(talk.thread(), RULE.upper())]


def fates(talk, content=RULES, path=""):
    talk.ask()
    runs = lines_reached(pk.blame(talk.thread()), content, path)
    return [(run.first, run.last, run.state) for run in runs]


def test_a_sentence_lives_from_the_request_that_brought_it_to_the_compaction_that_dropped_it():
    talk = Conversation().say().run(50).reply().say(text=RULE).run(50).run(50).reply()
    talk.items = talk.items[:1]
    talk.run(50, after=("compaction",)).reply()
    assert stretches(talk) == [(1, 2, False, None), (3, 5, True, None), (6, 7, False, "compaction")]


def test_a_request_for_a_summary_that_does_not_show_a_sentence_has_not_dropped_it():
    facts = {2: {"purpose": "compaction"}, 3: {"after": ("compaction",)}}
    thread = InventedThread([body(RULE), body("Summarise."), body("A summary.")], facts=facts)
    assert [(each.first, each.held, each.after) for each in life_of(thread, RULE)] == [
        (1, True, None),
        (3, False, "compaction"),
    ]


def test_a_sentence_that_survives_names_its_new_origin():
    talk = Conversation().say(text=RULE).reply()
    talk.items = []
    talk.say(text=f"So far: {RULE}", origin=pk.Origin(kind="model", label="summary")).ask(
        after=("compaction",)
    )
    assert [each.origins[0].label for each in life_of(talk.thread(), RULE)] == ["message", "summary"]


def shown(*blocks):
    return {"role": "user", "content": list(blocks)}


PICTURE = {"type": "image", "source": {"type": "base64", "data": "AAAA"}}


@pytest.mark.parametrize(
    ("sent", "where"),
    [
        (body({"type": "compaction", "encrypted_content": "x"}), "an encrypted summary"),
        (body(shown({"type": "input_image", "image_url": "data:,"})), "an image or attachment"),
        (body(shown({"type": "input_file", "file_id": "f"})), "an image or attachment"),
        ({"messages": [shown({"type": "tool_result", "content": [PICTURE]})]}, "an image or attachment"),
        (body({"type": "web_search_call", "action": {"query": "pears"}}), "the results of a search"),
        (body("a", previous_response_id="r"), "what the provider holds of the conversation"),
        (body("a", prompt={"id": "p"}), "a prompt that the provider stores"),
        (body("a", {"type": "reasoning", "encrypted_content": "x"}), ""),
    ],
)
def test_a_text_could_be_in_what_the_model_read_and_the_body_does_not_show(sent, where):
    thread = InventedThread([sent])
    assert in_words(hiding_places(thread.rebuild(), RULE)) == where
    assert in_words(life_of(thread, RULE)[0].unknown) == where


def test_the_command_cannot_tell_where_history_lacks_the_tools(cli, tmp_path):
    result = cli("blame", Rollout().turn("Go.", "Gone.").save(tmp_path), "--find", RULE, "--all")
    assert result.exit_code == 3
    assert result.stdout.startswith("History cannot tell")
    assert "cannot tell  maybe in the " in result.stdout


def test_an_unknown_setting_holds_no_text():
    thread = InventedThread([body("a", max_tokens=None)], unknown=("/max_tokens", "/input/0/id"))
    assert hiding_places(thread.rebuild(), RULE) == []


def test_many_unknown_places_are_named_in_a_few_words():
    places = ["/system", "/tools", *(f"/messages/{at}/content/0/text" for at in range(212))]
    assert in_words(places) == "the system prompt, the tools and part of 212 messages"


@pytest.mark.parametrize("text", ['say "hi" twice', r"C:\orchard", "graft_tree", "rootstock", "quince"])
def test_text_is_found_in_escaped_arguments_and_in_names(text):
    schema = {"properties": {"rootstock": {"enum": ["quince"]}}}
    arguments = json.dumps({"cmd": 'say "hi"\ntwice in C:\\orchard'})
    call = {"type": "function_call", "name": "run", "call_id": "c", "arguments": arguments}
    thread = InventedThread([body(call, tools=[tool("graft_tree") | {"parameters": schema}])])
    assert pk.blame(thread).find(text)


@pytest.mark.parametrize(
    "sent",
    [
        body({"type": "shell_call_output", "output": [{"stderr": RULE}]}),
        body({"type": "apply_patch_call", "operation": {"type": "create_file", "diff": RULE}}),
        body({"type": "code_interpreter_call", "outputs": [{"type": "logs", "logs": RULE}]}),
        body({"type": "mcp_call", "error": RULE}),
        body({"type": "item_of_the_future", "remark": RULE}),
        body("a", prompt={"id": "p", "variables": {"id": RULE}}),
        body("a", tools=[tool("f") | {"parameters": {"properties": {"type": {"default": RULE}}}}]),
        {"messages": [shown({"type": "search_result", "title": RULE})]},
        {"messages": [shown({"type": "document", "source": {"type": "text", "data": RULE}})]},
    ],
)
def test_text_is_found_under_whatever_key(sent):
    thread = InventedThread([sent])
    assert len(pk.blame(thread).find(RULE)) == 1
    assert life_of(thread, RULE)[0].held


def test_ids_settings_and_encoded_data_are_no_text():
    sealed = {"type": "reasoning", "id": "pear", "encrypted_content": "pear"}
    image = {"type": "image_generation_call", "result": "pear" * 100}
    thread = InventedThread([body(sealed, image, service_tier="pear", metadata={"text": "pear"})])
    assert not (pk.blame(thread).find("pear") or life_of(thread, "pear")[0].held)


def test_text_is_found_where_json_escapes_it():
    result = {"type": "function_call_output", "output": r'"Caf\u00e9 \ud83c\udf50 \u003cb\u003e a\/b"'}
    assert pk.blame(InventedThread([body(result)])).find("CAFÉ 🍐 <b> a/b")


@pytest.mark.parametrize(
    "spelling",
    [
        lambda text: f"<rules>{text.strip()}</rules>",
        lambda text: "\ufeff" + text,
        lambda text: " ".join(text.split()),
        lambda text: text.replace("Rule 4", "Rule x").replace("Rule 5", "Rule 4").replace("Rule x", "Rule 5"),
        json.dumps,
    ],
)
def test_a_file_arrived_though_its_lines_were_wrapped_moved_or_escaped(spelling):
    content = f"# Rules\n\n## Café\n{RULES}Thanks.\n"
    assert fates(Conversation().say(text=spelling(content)), content) == [(1, 12, "reached")]


@pytest.mark.parametrize(
    ("heading", "runs"), [("", [(1, 1, "cut")]), ("# Rules\n", [(1, 1, "reached"), (2, 2, "cut")])]
)
def test_a_file_can_be_cut_in_its_first_paragraph(heading, runs):
    content = heading + RULES.replace("\n", " ")
    assert fates(Conversation().say(text=content[:200], origin=FILE), content) == runs


@pytest.mark.parametrize(("path", "rest"), [("/work/AGENTS.md", "missing"), ("/AGENTS.md", "unknown")])
def test_a_file_may_be_hidden_though_another_file_shares_its_first_line(path, rest):
    talk = Conversation().say(text=f"{RULE}\nUse the ladder.", origin=FILE)
    talk.fields["conversation"] = "c"
    assert fates(talk, f"{RULE}\n{RULES}", path) == [(1, 1, "reached"), (2, 9, rest)]


def test_a_file_that_was_cut_shows_the_line_and_the_byte():
    sent = RULES.encode()[:221].decode()
    talk = Conversation().say(text=f"<rules>\n{sent}\n</rules>", origin=FILE)
    assert fates(talk) == [(1, 5, "reached"), (6, 6, "cut"), (7, 8, "missing")]
    assert lines_reached(pk.blame(talk.thread()), RULES)[1].end == 221


@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_a_file_is_found_with_other_line_ends_and_behind_a_tool_s_line_numbers(end):
    numbered = "".join(f"{number:>6}\t{line}\n" for number, line in enumerate(RULES.splitlines(), 1))
    assert fates(Conversation().say(text=numbered), RULES.replace("\n", end)) == [(1, 8, "reached")]


def test_a_short_line_that_turns_up_elsewhere_is_not_the_file_s():
    assert fates(Conversation().say(text="```\nelse\n```"), f"```\n{RULES}```\n") == [(1, 10, "missing")]


def test_a_file_may_be_in_a_system_prompt_that_history_lacks():
    blamed = pk.blame(InventedThread([body("a", instructions=None)], unknown=("/instructions",)))
    assert [run.state for run in lines_reached(blamed, RULES)] == ["unknown"]


def test_the_command_says_where_a_file_breaks_off(cli, tmp_path):
    (tmp_path / "AGENTS.md").write_text(RULES, encoding="utf-8-sig")
    rollout = Rollout().turn(RULES[:100], "Noted.").save(tmp_path)
    result = cli("blame", rollout, "--file", tmp_path / "AGENTS.md")
    assert result.exit_code == 1
    assert "was written after this request" in result.stderr
    assert "breaks off at line 3, 103 bytes into the file." in " ".join(result.stdout.split())


def test_the_command_names_the_compaction_that_dropped_a_text(cli):
    thread = pk.read(CHECKPOINT).thread()
    dropped = max((item.text for item in pk.compactions(thread)[0].dropped), key=len)[:60]
    result = cli("blame", CHECKPOINT, "--find", dropped, "--all")
    assert result.exit_code == 0
    assert f"The compaction before request {thread.checkpoints()[0].next_request} dropped it" in result.stdout
    assert cli("blame", CHECKPOINT, "--find", "water the medlars", "--all").exit_code == 1


@pytest.mark.parametrize(
    ("assumptions", "marked"),
    [
        ({"assumed": ("/instructions",)}, True),
        ({"assumed": ("",)}, False),
        (
            {"assumed": ("/instructions",), "alternatives": {"/instructions": ["Be kind.", "Be brief."]}},
            False,
        ),
    ],
)
def test_only_a_text_that_is_in_doubt_counts_as_assumed(assumptions, marked):
    rebuilt = InventedThread([body("a", instructions="Be brief.")], **assumptions).rebuild()
    assert is_assumed(rebuilt, assumed_places(rebuilt), "/instructions", "Be brief.") == marked


def test_a_real_codex_cuts_a_long_agents_md_at_32_kib(cli, codex_binary, tmp_path):
    with ScriptedCodex(codex_binary, tmp_path) as codex:
        rules = codex.workspace / "AGENTS.md"
        rules.write_text("".join(f"Rule {number:04}: weigh each basket twice.\n" for number in range(1_000)))
        codex.replies.append([say("Noted.")])
        with codex.app_server() as server:
            server.run_turn(server.request("thread/start", cwd=str(codex.workspace))["thread"]["id"], "Go.")
    result = cli("blame", codex.home / "sessions", "--file", rules, "--json")
    runs = [
        (run["first"], run["last"], run["state"], run["end"]) for run in json.loads(result.stdout)["lines"]
    ]
    assert runs == [(1, 910, "reached", 32_760), (911, 911, "cut", 32_768), (912, 1_000, "missing", 36_000)]
    assert result.exit_code == 1
