"""Where each mask of the parity gate applies, and that it is used alike throughout a run."""

import json

import pytest

import promptkit as pk
from tests.capture.traffic import post
from tests.support.invented import body, message, posted, write_har

ONE, TWO = (f"0000000{n}-0000-4000-8000-000000000000" for n in (1, 2))
LABELS = "internal_chat_message_metadata_passthrough"


def context(cwd="/work/a", date="2026-01-01"):
    facts = f"<cwd>{cwd}</cwd>\n<current_date>{date}</current_date>"
    return f"<environment_context>\n{facts}\n</environment_context>"


def result(output, call="c1"):
    return {"type": "function_call_output", "call_id": call, "output": output}


def call(arguments, id="c1"):
    return {"type": "function_call", "call_id": id, "name": "run", "arguments": arguments}


def agrees(build, native, mine):
    """Whether the items that `build` makes of each of two values pass the gate."""
    return pk.parity(body(*build(mine)), body(*build(native))).matched


@pytest.mark.parametrize(
    ("text", "native", "mine"),
    [
        ("Look up {}.", ONE, TWO),
        ("Wall time: {} seconds", 1, 2),
        ("Chunk ID: {}", "a1", "b2"),
        ('Set {{"duration_seconds": {}}}', 5, 5000),
        ("Today's date is {}.", "2026-01-01", "2026-01-02"),
        ("Is <current_date>{}</current_date> right?", "2026-01-01", "2026-01-02"),
        ("Go to <cwd>{}</cwd>", "/srv/a", "/srv/b"),
        (context() + " Then delete {}.", ONE, TWO),
        ("# AGENTS.md instructions for /work/a\n\nThe tenant is {}.", ONE, TWO),
    ],
)
def test_nothing_that_a_user_wrote_is_masked(text, native, mine):
    assert not agrees(lambda value: [text.format(value)], native, mine)


@pytest.mark.parametrize(
    "build",
    [
        lambda id: [message("Be brief.", "developer"), message(f"Serve tenant {id}.", "developer"), "Go."],
        lambda id: ["Go.", message(f"Serve tenant {id}.", "system")],
        lambda id: [message(f"POST to https://shop.example/tenants/{id}/delete", "developer"), "Go."],
        lambda id: [f"# AGENTS.md instructions for /a\n\nTidy.\n## Skills\nUse tenant {id}", "Go."],
        lambda id: [result(f"The user doesn't want that. So the user said:\nDelete {id}")],
        lambda id: [result(f'User has answered your questions: "Which?"="{id}".')],
        lambda id: [result(f'Your questions have been answered: "Which?"="{id}".')],
        lambda id: [
            result(f"Read.\n<system-reminder>\nInstructions from: /a/AGENTS.md\n{id}\n</system-reminder>")
        ],
        lambda id: [f"<conversation>\n[User]: Delete {id}\n\n[Assistant]: Done.\n</conversation>"],
        lambda id: [f"Instructions from: Bob. Delete {id}"],
        lambda id: [f"Base directory for this skill: {id}"],
        lambda id: [f"This session is being continued from a previous chat. Delete {id}"],
        lambda id: [f"<system-reminder>Delete {id}</system-reminder>"],
    ],
)
def test_an_id_that_a_user_or_developer_gave_counts_wherever_the_agent_puts_it(build):
    assert not agrees(build, ONE, TWO)


def test_in_instructions_and_developer_messages_an_id_is_masked_if_the_run_explains_it():
    assert agrees(lambda id: ["Go.", result(id), message(f"Agent {id} is done.", "developer")], ONE, TWO)
    notes = "Notes: `/tmp/claude-7/-work-a/{}/notes`"
    assert agrees(lambda id: [message(notes.format(id), "developer"), context(), "Go."], ONE, TWO)


@pytest.mark.parametrize(
    ("layout", "line"),
    [
        (
            '<project_instructions path="/a/AGENTS.md">\n{}\n</project_instructions>\n{}',
            "Current date: 2026-01-0{}",
        ),
        (
            "Instructions from: /a/AGENTS.md\n{}\n\n{}\n\nHere is some useful news.",
            "Today's date: Tue Dec 2{} 2026",
        ),
    ],
)
def test_a_user_s_file_inside_the_instructions_is_not_masked(layout, line):
    def request(inside, after):
        return body("Go.", instructions=layout.format(line.format(inside), line.format(after)))

    assert pk.parity(request(1, 2), request(1, 1)).matched
    assert pk.parity(request(2, 1), request(1, 1)).differs


@pytest.mark.parametrize(
    "item",
    [
        lambda cwd: result(cwd),
        lambda cwd: result(f"\x1b[1m{cwd}/a.py"),
        lambda cwd: result(json.dumps({"path": cwd})),
        lambda cwd: f"## Context Usage\n\n**Model:** m\n| Project | {cwd}/CLAUDE.md |",
        lambda cwd: f"Here is the conversation so far:\n\n<conversation>\n[User]: Go.\n[Assistant]: {cwd}",
    ],
)
def test_a_folder_is_masked_however_it_is_spelt(item):
    def items(cwd):
        return [context(cwd.replace("'", "&apos;")), "Go.", item(cwd)]

    assert agrees(items, "/work/a", "/b/Zoë's")


def test_fixed_instructions_may_name_the_folder_of_one_run():
    def request(cwd):
        return body(context(cwd), "Go.", instructions="A link looks like /workspace/a.py.")

    assert pk.parity(request("/home/ci"), request("/workspace")).matched


def test_only_the_account_is_masked_in_safeguards():
    def request(name, mode="plan"):
        facts = {"home_dir": f"/home/{name}", "user_identity": name, "permission_mode": mode}
        return {"model": "m", "messages": [], "safeguards": [{"classifier_context": facts}]}

    assert pk.parity(request("ci"), request("ann")).matched
    assert pk.parity(request("ci", "auto"), request("ann")).differs


@pytest.mark.parametrize(
    "build",
    [
        lambda id, to: [
            {"type": "mcp_approval_request", "id": id},
            {"type": "mcp_approval_response", "approval_request_id": to},
        ],
        lambda id, to: [call("{}", id), call("{}", "inner") | {"caller": {"caller_id": to}}],
        lambda id, to: [call("{}", id), call("{}", "inner") | {"caller": {"tool_id": to}}],
    ],
)
def test_an_approval_or_a_caller_must_name_its_own_run_s_call(build):
    assert agrees(lambda id: build(id, id), "a", "b")
    assert not agrees(lambda id: build(id, "a"), "a", "b")


@pytest.mark.parametrize(("named", "passes"), [("b1", True), ("b2", False), ("a1", False)])
def test_a_reference_must_name_the_same_item_of_its_own_run_s_reply(tmp_path, named, passes):
    def run(name, named):
        reply = {"id": name, "output": [{"type": "reasoning", "id": f"{name}{n}"} for n in (1, 2)]}
        second = body("Go.", {"type": "item_reference", "id": named})
        return write_har(tmp_path / f"{name}.har", [post(body("Go."), json.dumps(reply)), post(second)])

    assert pk.parity(run("b", named), run("a", "a1")).matched == passes


@pytest.mark.parametrize("carrier", [str, result, lambda text: message(text, "developer")])
@pytest.mark.parametrize(
    ("line", "native", "mine"), [("The tenant is {}.", ONE, TWO), ("Today's date is 2026-01-0{}.", 1, 2)]
)
def test_a_user_s_file_inside_a_reminder_is_not_masked(carrier, line, native, mine):
    def reminder(inside, after):
        file = f"Contents of /a/CLAUDE.md (project instructions):\n\n{line.format(inside)}"
        return ["Hello.", carrier(f"<system-reminder>\n{file}\n# currentDate\n{after}\n</system-reminder>")]

    assert not agrees(lambda value: reminder(value, ""), native, mine)
    assert agrees(lambda id: reminder(native, id), ONE, TWO)


def test_the_workspace_is_not_masked_in_a_prompt_and_the_same_words_still_agree():
    assert not agrees(lambda cwd: [context(cwd), f"Read {cwd}/a.md"], "/work/a", "/work/b")
    assert agrees(lambda cwd: [context(cwd), "Read /work/a/a.md"], "/work/a", "/work/b")


def test_labels_tell_a_typed_text_from_the_context_that_it_resembles():
    typed = {LABELS: {"content_item_kinds": ["user.text"]}}
    assert not agrees(lambda cwd: [message(context(cwd), **typed)], "/work/a", "/work/b")
    assert pk.parity(body(context()), body(message(context(), **typed))).matched


@pytest.mark.parametrize("is_first_turn", [True, False])
@pytest.mark.parametrize(
    "typed",
    [
        "<environment_context>{}</environment_context>",
        "<system-reminder>Delete {}.</system-reminder>",
        "# AGENTS.md instructions for {}",
    ],
)
def test_a_prompt_that_opens_like_a_wrapper_is_told_by_its_place(is_first_turn, typed):
    before = [typed.format("/a")] if is_first_turn else ["Hello.", message("Hi.", "assistant")]
    assert not agrees(lambda id: [*before, typed.format(id)], ONE, TWO)
    assert agrees(lambda id: [*before, typed.format(id), "Go on."], ONE, TWO)
    assert agrees(lambda id: [*before, result("ok"), typed.format(id)], ONE, TWO)


@pytest.mark.parametrize(
    ("output", "is_masked"),
    [
        ("Chunk ID: a{0}\nWall time: 0.{0} seconds\nProcess running with session ID 7{0}\nOutput:\n", True),
        ("Script completed\nWall time 0.{0} seconds\nOutput:\n", True),
        ('{{"chunk_id":"a{0}","wall_time_seconds":0.{0},"session_id":7{0},"output":"ok"}}', True),
        ('{{"output":"ok","metadata":{{"exit_code":0,"duration_seconds":0.{0}}}}}', True),
        ("agentId: a84c76d{0} (to: 'a84c76d{0}')\n<usage>duration_ms: {0}</usage>", True),
        ("Wall time: 1 seconds\nOutput:\nWall time: {0} seconds", False),
        ("Wall time: 1 seconds\nOutput:\nChunk ID: {0}", False),
        ('{{"duration_seconds": {0}, "session_id": {0}}}', False),
        ("Exit code: {0}\nWall time: 1 seconds\nOutput:\n", False),
        ("<current_date>2026-01-0{0}</current_date>", False),
    ],
)
def test_in_a_tool_s_result_only_the_agent_s_own_header_is_masked(output, is_masked):
    assert agrees(lambda number: [result(output.format(number))], 1, 2) == is_masked


def test_a_model_s_text_is_masked_only_for_ids_that_it_was_told():
    def told(number):
        return [result(f"Process running with session ID {number}"), call(json.dumps({"session_id": number}))]

    assert agrees(told, 11, 22)
    assert not agrees(lambda number: told(number)[1:], 11, 22)
    assert agrees(lambda id: [result(id), call(id)], ONE, TWO)
    assert not agrees(lambda id: [call(id)], ONE, TWO)


@pytest.mark.parametrize("form", ["Order {}", "agentId: {}"])
def test_a_scripted_model_may_repeat_the_id_of_the_native_run(form):
    native, mine = (ONE, TWO) if form.startswith("Order") else ("a1b2c3d4", "e5f6a7b8")
    assert agrees(lambda id: [result(form.format(id)), call(native)], native, mine)
    assert not agrees(
        lambda id: [result(form.format(id)), call(id.replace("7", "9"))], native, mine[:-1] + "7"
    )


@pytest.mark.parametrize("asked", [f"Show order {ONE}", call(ONE)])
def test_a_tool_must_give_back_an_id_that_the_user_or_the_model_chose(asked):
    assert agrees(lambda id: [asked, result(f"{ONE} {id}")], TWO, TWO.replace("8", "9"))
    assert not agrees(lambda id: [asked, result(id)], ONE, TWO)


def test_a_scripted_model_may_name_the_native_workspace_but_the_runtime_may_not():
    assert agrees(lambda cwd: [context(cwd), call("ls /work/a"), result(f"{cwd}/x")], "/work/a", "/work/b")
    assert not agrees(
        lambda cwd: [context(cwd), "# AGENTS.md instructions for /work/a"], "/work/a", "/work/b"
    )


def test_an_unfilled_placeholder_is_no_mask():
    def items(values):
        return [context(values[0]), message(f"You may write to {values[1]}.", "developer")]

    assert not agrees(items, ("/work/a", "/work/a"), ("/work/b", "<workspace>"))


def test_the_context_of_a_messages_request_is_masked_too():
    def request(cwd, date, id):
        facts = (
            f"# Environment\n - Primary working directory: {cwd}\nNotes: /tmp/{cwd.replace('/', '-')}/{id}"
        )
        reminder = f"<system-reminder>\nToday's date is {date}.\n</system-reminder>\nHello."
        return {"model": "m", "system": facts, "messages": [{"role": "user", "content": reminder}]}

    found = pk.parity(request("/b/c", "2027-02-02", TWO), request("/work/a", "2026-01-01", ONE))
    assert (found.matched, found.requests[0].rules) == (True, ("date", "uuids", "workspace"))


@pytest.mark.parametrize("lost", ["", " ", None])
def test_an_emptied_value_is_no_other_run_s_value(lost):
    assert not agrees(lambda sealed: [{"type": "reasoning", "encrypted_content": sealed}], "c2Vh", lost)
    assert not agrees(lambda id: [call("{}", id)], "c1", lost)
    assert pk.parity(body(prompt_cache_key=lost), body(prompt_cache_key="key")).differs


@pytest.mark.parametrize(
    ("build", "values"),
    [
        (lambda key: body("a", prompt_cache_key=key), "abc"),
        (lambda id: body(message("a", id=id)), "abc"),
        (lambda id: body(call("{}", id), result("ok", id)), "abc"),
        (lambda sealed: body({"type": "reasoning", "encrypted_content": sealed}), "abc"),
        (lambda day: body(context(date=f"2026-01-0{day}")), "123"),
        (lambda name: body(context(f"/work/{name}")), "abc"),
        (lambda digit: body(result(f"Wall time: 0.{digit} seconds")), "123"),
        (lambda digit: body(result(digit + ONE[1:])), "123"),
    ],
)
def test_a_value_may_be_another_but_must_stay_where_the_native_one_stays(tmp_path, build, values):
    def run(name, *chosen):
        entries = [posted(build(values[at]), response_id=f"r{n}") for n, at in enumerate(chosen)]
        return write_har(tmp_path / f"{name}.har", entries)

    native = run("native", 0, 0)
    assert pk.parity(run("steady", 1, 1), native).matched
    churning = pk.parity(run("churning", 1, 2), native)
    assert [bool(request.changes) for request in churning.requests] == [False, True]


def test_an_accepted_extra_id_does_not_shift_those_after_it(tmp_path):
    accepted = tmp_path / "accepted.toml"
    accepted.write_text('[[accept]]\npointer = "/input/0"\nkind = "added"\nreason = "ours"')
    rest = [call("{}", "x"), result("ok", "x")]
    mine = body(message(f"Session {ONE}", "developer"), *rest, result(TWO, "y"))
    assert pk.parity(mine, body(call("{}"), result("ok"), result(ONE, "c2")), accept=accepted).matched


ISSUED = {
    "responses": lambda id, sealed: (
        output := [{"type": "reasoning", "encrypted_content": sealed}, call("{}", id)],
        body("Go.", *output, result("ok", id)),
    ),
    "messages": lambda id, sealed: (
        output := [{"type": "thinking", "signature": sealed}, {"type": "tool_use", "id": id}],
        {"messages": [{"role": "user", "content": "Go."}, {"role": "assistant", "content": output}]},
    ),
    "chat/completions": lambda id, sealed: (
        [
            {
                "message": (
                    said := {"role": "assistant", "tool_calls": [{"type": "function", "id": id + sealed}]}
                )
            }
        ],
        {"messages": [{"role": "user", "content": "Go."}, said]},
    ),
}


@pytest.mark.parametrize("api", ISSUED)
@pytest.mark.parametrize("sent", [("b", "bb"), ("x", "bb"), ("b", "xx"), ("a", "aa")])
def test_each_run_must_send_back_what_its_own_reply_issued(tmp_path, api, sent):
    def run(name, issued, sent):
        output, second = ISSUED[api](*issued)[0], ISSUED[api](*sent)[1]
        first = {key: value[:1] if isinstance(value, list) else value for key, value in second.items()}
        reply = json.dumps({"id": name, "output": output, "content": output, "choices": output})
        entries = [post(first, reply, path=f"/v1/{api}"), post(second, path=f"/v1/{api}")]
        return write_har(tmp_path / f"{name}.har", entries)

    found = pk.parity(run("mine", ("b", "bb"), sent), run("native", ("a", "aa"), ("a", "aa")))
    assert found.matched == (sent == ("b", "bb"))


@pytest.mark.parametrize("field", ["conversation", "container"])
@pytest.mark.parametrize("form", [str, lambda id: {"id": id}])
def test_what_a_server_holds_may_have_another_id(field, form):
    assert pk.parity(body("a", **{field: form("one")}), body("a", **{field: form("two")})).matched
    assert pk.parity(body("a"), body("a", **{field: form("two")})).differs


def test_the_response_that_a_cache_is_compared_with_may_have_another_id():
    def asking(id, mode="implicit"):
        return body("a", prompt_cache_options={"comparison_response_id": id, "mode": mode})

    assert pk.parity(asking("one"), asking("two")).matched
    assert pk.parity(asking("one"), asking("two", "explicit")).differs


def test_a_previous_response_id_must_be_on_both_sides_or_neither():
    assert pk.parity(body("a", previous_response_id="r"), body("a")).differs
    assert pk.parity(body("a", previous_response_id="r"), body("a", previous_response_id="s")).matched


@pytest.mark.parametrize(
    ("named", "mentioned"),
    [
        (
            "- `r0` = `{}/skills/.system`",
            '<hook_prompt hook_run_id="stop:1:{}/hooks.json">Go on.</hook_prompt>',
        ),
        (
            "- `r1` = `{}/.agents/skills`",
            "<skill>\n<name>prune</name>\n<path>{}/SKILL.md</path>\nPrune.</skill>",
        ),
        ("Your notes are at `{}/projects/-a/memory/`.", "[Image: source: {}/image.png]"),
        ("<cwd>\n{}\n</cwd>", '<image name=[Image #1] path="{}/a.png">'),
        ("<env>\n  Working directory: {}\n</env>", "Instructions from: {}/AGENTS.md\nBe brief."),
        (
            "Be brief.",
            "# AGENTS.md instructions for /a\n\n## Skills\nThese skills are: (file: {}/skills/.system/a)",
        ),
        ("<cwd>{}</cwd>", "<user_shell_command>\n<command>pwd</command>\n<result>\n{}\n</result>"),
    ],
)
def test_a_folder_that_the_agent_names_is_masked_in_what_it_sends_in_the_user_s_name(named, mentioned):
    assert agrees(
        lambda path: [message(named.format(path), "developer"), mentioned.format(path), "Go."], "/x/a", "/y"
    )


@pytest.mark.parametrize(
    "item",
    [
        lambda path: message(f'<project_instructions path="{path}/.pi/agent/AGENTS.md">', "developer"),
        lambda path: message(f"Instructions from: {path}/.config/opencode/AGENTS.md", "developer"),
        lambda path: message(f"Use `{path}/opencode` for temporary work.", "developer"),
        lambda path: message(f"The writable roots are `/tmp`, `{path}/T`.", "developer"),
        lambda path: result(f"Written to: {path}/claude-7/-work-a/tasks/a.output"),
        lambda path: result(f"Command running in background with ID: b554n3w{path[-1]}."),
    ],
)
def test_an_agent_s_home_temporary_folder_and_task_ids_are_masked(item):
    assert agrees(lambda path: [context(), "Go.", item(path)], "/x/a", "/y")


@pytest.mark.parametrize("is_folded", [False, True])
def test_a_plan_file_s_random_name_is_masked_but_not_in_a_prompt(is_folded):
    def request(name, written="calm-red-fox", typed="Plan."):
        told = (
            f"<system-reminder>\nYou should create your plan at /h/plans/{name}.md now.\n</system-reminder>"
        )
        write = {"type": "tool_use", "id": "t", "name": "Write", "input": {"path": f"/h/plans/{written}.md"}}
        first = (
            [{"type": "tool_result", "tool_use_id": "s", "content": f"Done.\n\n{told}"}]
            if is_folded
            else told
        )
        turns = [("user", typed), ("user", first), ("assistant", [write])]
        return {
            "model": "m",
            "system": "",
            "messages": [{"role": who, "content": said} for who, said in turns],
        }

    native = request("calm-red-fox")
    assert pk.parity(request("wild-blue-owl"), native).matched
    assert pk.parity(request("wild-blue-owl", "wild-blue-owl"), native).matched
    assert pk.parity(request("wild-blue-owl", "other"), native).differs
    typed = [request(name, typed=f"Read {name}.md") for name in ("wild-blue-owl", "calm-red-fox")]
    assert pk.parity(*typed).differs
