from tests.support.rollouts import Rollout, message
from tests.support.upstream import write_binary

PRUNE = "Cuts the marked branches from one tree of the orchard."
TREE = "The number painted on the trunk of the tree."


def declared(*tools):
    return {"type": "additional_tools", "role": "developer", "tools": list(tools)}


def function(name, description):
    return {"type": "function", "name": name, "description": description}


def section(name, description, comment):
    arguments = f"{{\n  // {comment}\n  tree: number;\n}}"
    signature = f"declare const tools: {{ {name}(args: {arguments}): Promise<unknown>; }};"
    return f"### `{name}`\n{description}\n\nexec tool declaration:\n```ts\n{signature}\n```\n\n"


def test_declarations_belong_to_codex_a_server_the_host_or_nobody(traced, tmp_path):
    tools = declared(
        function("prune", PRUNE),
        {
            "type": "namespace",
            "name": "mcp__weather",
            "description": "Sky.",
            "tools": [function("rain", PRUNE)],
        },
        function("mcp__soil_lab__test", "Tests soil."),
        function("ring_bell", "Rings the bell."),
        function("mystery", "Does who knows what."),
    )
    rollout = Rollout(model="orchard", dynamic_tools=[{"name": "ring_bell"}])
    pieces = traced(tools, rollout=rollout, codex=write_binary(tmp_path / "codex", PRUNE))
    assert [origin.kind for _, origin in pieces] == ["upstream", "mcp", "mcp", "mcp", "runtime", "unknown"]
    assert [origin.source for _, origin in pieces[1:4]] == ["MCP server weather"] * 2 + [
        "MCP server soil_lab"
    ]


def test_the_code_mode_description_is_split_by_section(traced, tmp_path):
    native = section("prune", PRUNE, TREE)
    served = "## mcp__weather\nSky.\n\n" + section(
        "mcp__weather__rain", "Rain.\n## Examples\nNone.", "Where."
    )
    stranger = section("mystery", "Does who knows what.", "Which.")
    binary = write_binary(tmp_path / "codex", PRUNE, TREE)
    pieces = traced(
        declared(function("exec", native + served + stranger)), rollout=Rollout(model="x"), codex=binary
    )
    by_kind = {}
    for text, origin in pieces:
        by_kind[origin.kind] = by_kind.get(origin.kind, "") + text
    assert by_kind == {"upstream": native, "mcp": served, "unknown": stranger}


def test_a_deferred_namespace_is_described_by_its_server(traced):
    text = "<tools>\nDeferred tool namespaces:\n- mcp__weather: Sky: all of it.\n</tools>"
    pieces = traced(message("developer", text, "tools.deferred_namespaces"))
    assert [(text, origin.source) for text, origin in pieces if origin.kind == "mcp"] == [
        ("Sky: all of it.", "MCP server weather")
    ]


def test_a_result_names_the_server_that_was_called(traced):
    call = {
        "type": "custom_tool_call",
        "name": "exec",
        "call_id": "a",
        "input": "tools.mcp__weather__rain({})",
    }
    rollout = Rollout().start().user("Rain?").item(call).usage()
    rollout.item({"type": "custom_tool_call_output", "call_id": "a", "output": "Dry."})
    text, origin = traced(message("user", "Go on."), rollout=rollout)[2]
    assert (text, origin.kind, origin.label) == ("Dry.", "tool", "result of exec (MCP server weather)")


def test_wording_that_no_pin_holds_is_codexs_only_in_one_of_its_own_tools(traced):
    pieces = traced(declared(function("exec", "Shared MCP Types:\n```ts\ntype Pear = 1;\n```\n")))
    assert [origin.kind for _, origin in pieces] == ["upstream"]
    assert [origin.kind for _, origin in traced(declared(function("stranger", "Pears.")))] == ["unknown"]
