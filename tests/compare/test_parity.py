import json
from pathlib import Path

import pytest

import promptkit as pk
from tests.support.invented import body, message, tool


def run(
    *, cwd="/work/a", date="2026-01-01", calls=("c1", "c2"), answers=None, tools=("read", "write"), tag="a"
):
    """A request after two tool calls, with all that is specific to a run."""
    context = (
        f"<environment_context><cwd>{cwd}</cwd><current_date>{date}</current_date></environment_context>"
    )
    labels = {"internal_chat_message_metadata_passthrough": {"turn_id": tag}}
    outputs = [
        {
            "type": "function_call_output",
            "call_id": id,
            "output": f"Chunk ID: {tag}\nWall time: 0.{len(tag)}\n{n}",
        }
        for n, id in enumerate(answers or calls)
    ]
    return body(
        message(context, id=f"msg_{tag}", **labels),
        message(f"Read {cwd}/notes.md", "developer"),
        {"type": "reasoning", "summary": [], "encrypted_content": tag},
        *({"type": "function_call", "call_id": id, "name": "read", "arguments": "{}"} for id in calls),
        *outputs,
        instructions="Be brief.",
        tools=[tool(name) for name in tools],
        prompt_cache_key=tag,
    )


def accepting(tmp_path, text):
    path = tmp_path / "accepted.toml"
    path.write_text(text, encoding="utf-8")
    return path


def test_run_specific_values_are_masked_by_named_rules():
    found = pk.parity(run(cwd="/other/b", date="2027-02-02", calls=("x", "y"), tag="bb"), run())
    assert found.matched
    assert set(found.requests[0].rules) == {
        *("cache-key", "call-ids", "date", "encrypted-content", "item-ids", "item-labels"),
        *("process-ids", "wall-time", "workspace"),
    }


def test_a_result_paired_with_the_wrong_call_shows():
    found = pk.parity(run(calls=("x", "y"), answers=("y", "x")), run())
    assert [change.pointer for change in found.changes] == ["/input/5/call_id", "/input/6/call_id"]


def test_uuids_in_text_are_masked_consistently():
    one, two, three = (f"0000000{n}-0000-4000-8000-000000000000" for n in (1, 2, 3))

    def results(*texts):
        return body(*({"type": "function_call_output", "output": text} for text in texts))

    assert pk.parity(results(two, two), results(one, one)).matched
    assert pk.parity(results(two, three), results(one, one)).differs
    assert pk.parity(results(one, one), results(two, three)).differs


def test_only_the_workspace_itself_is_masked():
    mine = run(cwd="/work/b")
    mine["input"][1] = message("Read /work/b-old/notes.md", "developer")
    assert [change.after for change in pk.parity(mine, run()).changes] == ["Read /work/b-old/notes.md"]


def test_the_gate_names_a_removed_tool():
    with pytest.raises(AssertionError, match="tool write: removed"):
        pk.assert_parity(run(tools=["read"]), run())


def lite(*tools):
    namespace = {
        "type": "namespace",
        "name": "files",
        "description": "",
        "tools": [tool(name) for name in tools],
    }
    labels = {"content_item_kinds": ["model.base_instructions"]}
    return body(
        {"type": "additional_tools", "role": "developer", "tools": [namespace]},
        message("Be brief.", "developer", internal_chat_message_metadata_passthrough=labels),
        "Hello.",
    )


def test_a_tool_in_a_namespace_is_named_with_it():
    (change,) = pk.parity(lite("read"), lite("read", "write")).changes
    assert (change.kind, change.subject) == ("removed", "tool files.write")


def test_the_public_layout_is_held_against_the_native_one():
    found = pk.parity(pk.to_public(lite("read")).body, lite("read"))
    assert found.matched
    assert "public-framing" in found.requests[0].rules
    assert pk.parity(pk.to_public(lite("read")).body, lite("read", "write")).differs


def test_requests_bodies_and_paths_are_all_accepted(tmp_path):
    request = pk.Request(model="m", input=(message("a"),), parameters={"store": False})
    (tmp_path / "native.json").write_text(json.dumps(body("a")))
    assert pk.parity(request, tmp_path / "native.json").matched
    assert pk.parity(body("b"), request).differs
    with pytest.raises(pk.InputError, match="mine is no request"):
        pk.parity({"model": "m"}, request)


@pytest.mark.parametrize("framing", ["messages/1", "chat/1"])
@pytest.mark.parametrize(
    ("instructions", "description", "agreement"),
    [
        ("Be brief.", "Reads.", (True, True)),
        ("Be long.", "Reads.", (False, True)),
        ("Be brief.", "?", (True, False)),
    ],
)
def test_across_providers_instructions_and_tool_schemas_are_compared(
    framing, instructions, description, agreement
):
    declared = {"name": "read", "description": description}
    schema = {"type": "object"}
    own = {"messages/1": declared | {"input_schema": schema}}
    own["chat/1"] = {"type": "function", "function": declared | {"parameters": schema}}
    mine = pk.Request(
        model="other",
        instructions=instructions,
        tools=(own[framing],),
        input=({"role": "user", "content": "Hi."},),
        parameters={"max_tokens": 9},
        framing=framing,
    )
    found = pk.parity(mine, body("Hello.", instructions="Be brief.", tools=[tool("read", "Reads.")]))
    assert (found.requests[0].instructions_agree, found.requests[0].tools_agree) == agreement
    assert found.matched == all(agreement)


def test_what_is_unknown_does_not_pass_the_gate():
    native = pk.Rebuilt(
        thread="t", index=1, response_id=None, api="responses", body=body(tools=None), unknown=("/tools",)
    )
    found = pk.parity(body(tools=[tool("read")]), native)
    assert (found.differs, found.matched, found.requests[0].tools_agree) == (False, False, None)
    with pytest.raises(AssertionError, match="unknown: /tools"):
        found.raise_for_mismatch()


@pytest.mark.parametrize(
    ("entry", "left"),
    [
        ('tool = "wr*"', ["/input/1/content/0/text"]),
        ('tool = "write"\nkind = "added"', ["/input/1/content/0/text", "/tools/1"]),
        ('pointer = "/input/*/content"', ["/tools/1"]),
        ("text = '\\w+\\.md'", ["/tools/1"]),
        ("text = 'Read'", ["/input/1/content/0/text", "/tools/1"]),
    ],
)
def test_accepted_differences_pass_and_no_others(tmp_path, entry, left):
    mine = run(tools=["read"])
    mine["input"][1] = message("Read /work/a/todo.md", "developer")
    found = pk.parity(mine, run(), accept=accepting(tmp_path, f'[[accept]]\nreason = "by design"\n{entry}'))
    assert sorted(change.pointer for change in found.changes) == left
    assert found.notes == (("Accepted, but not found: by design",) if len(left) == 2 else ())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[[accept", "line 1|end of document"),
        ('[[accept]]\ntool = "x"', "reason"),
        ('[[accept]]\nreason = "r"', "give a `pointer`"),
        ('[[accept]]\nreason = "r"\ntools = "x"', "unknown field `tools`"),
        ('[[accept]]\nreason = "r"\npointer = "model"', "starts with a slash"),
        ('[[accept]]\nreason = "r"\ntext = "("', "no regular expression"),
    ],
)
def test_a_faulty_file_of_accepted_differences_is_refused(tmp_path, text, cause):
    with pytest.raises(pk.InputError, match=f"accepted.toml: .*({cause})"):
        pk.parity(run(), run(), accept=accepting(tmp_path, text))


def test_a_stored_file_of_accepted_differences_still_serves():
    mine = run(tools=("read",)) | {"instructions": "Be very brief.", "temperature": 1}
    found = pk.parity(mine, run(), accept=Path(__file__).with_name("stored") / "accepted-1.toml")
    assert (found.matched, found.notes, len(found.requests[0].accepted)) == (True, (), 3)


@pytest.mark.parametrize(
    ("native", "unknown", "agreement"),
    [
        ({"input": None}, "/input", (None, None)),
        ({"input": None, "instructions": "Be brief.", "tools": []}, "/input", (True, True)),
        ({"input": [message(None, "developer")], "tools": []}, "/input/0/content/0/text", (None, True)),
    ],
)
def test_agreement_is_unknown_just_where_a_part_may_be_missing(native, unknown, agreement):
    rebuilt = pk.Rebuilt(
        thread="t", index=1, response_id=None, api="responses", body=native, unknown=(unknown,)
    )
    found = pk.parity({"messages": [], "system": "Be brief."}, rebuilt).requests[0]
    assert (found.instructions_agree, found.tools_agree) == agreement


@pytest.mark.parametrize(
    ("field", "item"),
    [
        ("messages", lambda id: {"role": "system", "content": f"Serve tenant {id}."}),
        ("input", lambda id: {"role": "developer", "content": f"Serve tenant {id}."}),
        ("input", lambda id: {"id": id}),
    ],
)
def test_an_id_counts_in_instructions_that_are_a_message_and_in_a_reference_without_a_type(field, item):
    ids = (f"{digit * 8}-1111-4111-8111-111111111111" for digit in "12")
    mine, native = ({"model": "m", field: [item(id), {"role": "user", "content": "Hi."}]} for id in ids)
    assert len(pk.parity(mine, native).changes) == 1
