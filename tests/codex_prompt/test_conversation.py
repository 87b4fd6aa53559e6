"""A conversation, told what happened, gives every request that the real Codex 0.169.0 sent."""

import difflib
import json
import re
import subprocess
import sys
import threading
from collections import defaultdict
from functools import cache
from itertools import count, islice

import pytest

import promptkit as pk
from promptkit.agents.codex.prompt.pin_later import PIXEL
from promptkit.apis.content import LABELS
from promptkit.inventory.stub import mcp_stub_server, response_events
from tests.codex_prompt.test_codex_prompt_files import STORED
from tests.support.real_codex import ScriptedCodex, run_script, say

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="runs POSIX commands")

RESULTS = {
    "empty": {"content": []},
    "long": {"content": [{"type": "text", "text": "word " * 11000}]},
    "mixed": {
        "content": [
            {"type": "image", "data": PIXEL, "mimeType": "image/png"},
            {"type": "resource_link", "uri": "x://y", "name": "y"},
        ]
    },
    "plain": {"content": [{"type": "text", "text": "Hello."}]},
    "structured": {"content": [], "structuredContent": {"sum": 3}},
}
SERVERS = {"my-stub": mcp_stub_server(RESULTS)}
SEALED = {"type": "compaction", "encrypted_content": "sealed"}
THOUGHT = {"type": "reasoning", "summary": [], "encrypted_content": "hm", "status": "completed"}
RUN_SPECIFIC = re.compile(
    r'(Wall time:? |wall_time_seconds\\*":|Chunk ID: |chunk_id\\*":\\*"'
    r"|session ID |cell ID |>running )[\w.-]+"
)
numbers = count(1)


@pytest.fixture(scope="module")
def pinned(codex_binary, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pins")

    @cache
    def pin(model):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("XDG_CACHE_HOME", str(folder))
            prompt = pk.CodexPrompt.pin(
                codex_binary, model=model, sandbox="danger-full-access", mcp_servers=SERVERS
            )
        prompt.save(folder / model)
        return pk.CodexPrompt.load(folder / model)

    return pin


class Native:
    """What the real Codex sent, by thread. `replies` are by a thread's last name; None as a turn compacts."""

    def __init__(self, binary, folder, prompt, model, replies, turns, files={}, provider="OpenAI"):  # noqa: B006
        self.sent, self._replies = defaultdict(list), {name: list(them) for name, them in replies.items()}
        self._names, self._waits = {}, threading.Semaphore(0)
        config = {"model": model, "sandbox_mode": "danger-full-access", "mcp_servers": SERVERS}
        with ScriptedCodex(binary, folder, provider, config) as codex:
            for name, text in files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(text.encode())
            codex.server.script = self._respond
            with codex.app_server() as app:
                thread = app.request("thread/start", cwd=str(codex.workspace))["thread"]["id"]
                for turn in turns:
                    if turn is None:
                        app.request("thread/compact/start", threadId=thread)
                        app.await_turn(thread)
                    else:
                        app.run_turn(thread, turn)
        self.mine = prompt.conversation(codex.workspace, thread="t", codex_home=codex.home, shell="bash")

    def _respond(self, body):
        thread = json.loads(body["client_metadata"]["x-codex-turn-metadata"])["thread_id"]
        is_new = thread not in self._names
        name = self._names.setdefault(thread, list(self._replies)[len(self._names) - (not is_new)])
        if is_new and name != "root":  # a child answers only once its parent waits for it
            assert self._waits.acquire(timeout=30)
        self.sent[name].append(body)
        items = self._replies[name].pop(0)
        items = items(body) if callable(items) else items
        tokens = items[0] if isinstance(items[0], int) else 1
        items = [item for item in items if isinstance(item, dict)]
        if "wait_agent" in str(items):
            self._waits.release()
        return response_events(
            "r", items, {"input_tokens": tokens, "output_tokens": 0, "total_tokens": tokens}
        )

    def check(self, request, name="root", **renamed):
        """Stricter than the parity gate: only ids, labels and times may differ."""
        theirs, mine = (plain(body) for body in (self.sent[name].pop(0), pk.frame(request).body))
        for old, new in renamed.items():
            mine = mine.replace(old, new)
        changes = difflib.unified_diff(theirs.splitlines(), mine.splitlines(), "codex", "mine", lineterm="")
        assert mine == theirs or pytest.fail("\n".join(line[:200] for line in islice(changes, 80)))

    @property
    def all_checked(self):
        return not any(self.sent.values())


def plain(body):
    items = [{key: item[key] for key in item.keys() - {"id", LABELS}} for item in body["input"]]
    rest = {key: body[key] for key in body.keys() - {"client_metadata", "prompt_cache_key"}}
    text = json.dumps(rest | {"input": items}, indent=1, sort_keys=True).replace("\\n", "\n")
    return RUN_SPECIFIC.sub(r"\1", text)


def call(name, namespace=None, **arguments):
    item = {
        "type": "function_call",
        "name": name,
        "call_id": f"c{next(numbers)}",
        "arguments": json.dumps(arguments),
    }
    return item | ({"namespace": namespace} if namespace else {})


def script(source):
    return run_script(source, f"c{next(numbers)}")


def printed(command):
    return subprocess.run(command, shell=True, capture_output=True, text=True).stdout


def test_script_output_is_headed_and_cut(pinned, codex_binary, tmp_path):
    calls = [
        script("text('a'); text(''); text({b: 1}); throw 'boom'"),
        script("1"),
        script("text('é漢'.repeat(9000)); text('line\\n'.repeat(9))"),
        script("// @exec: {\"max_output_tokens\": 30000}\ntext('word '.repeat(15000)); text('more')"),
        script("// @exec: {\"max_output_tokens\": 5}\ntext('word '.repeat(15))"),
        script("text(await tools.exec_command({cmd: 'seq 3; exit 3', login: false}))"),
        script("text(await tools.exec_command({cmd: 'seq 999', max_output_tokens: 9, login: false}))"),
        script("text((await tools.exec_command({cmd: 'seq 200000', login: false})).output.slice(5e5, 53e4))"),
        script("text(ALL_TOOLS.find(tool => tool.name.endsWith('plain')))"),
        script("text('soon'); yield_control(); await new Promise(done => setTimeout(done, 300))"),
        script("text('')"),
        script("// @exec: {\"max_output_tokens\": 0}\ntext(''); text('a'); text(''); text('b')"),
    ]
    prompt = pinned("gpt-6-luna")
    native = Native(
        codex_binary, tmp_path, prompt, "gpt-6-luna", {"root": [[THOUGHT, *calls], [say("Done.")]]}, ["Go."]
    )

    mine = native.mine
    mine.add_user("Go.")
    native.check(mine.request())
    mine.add(THOUGHT, *calls)
    mine.add_script_result(calls[0], "a", "", {"b": 1}, error="boom")
    mine.add_script_result(calls[1])
    mine.add_script_result(calls[2], "é漢" * 9000, "line\n" * 9)
    mine.add_script_result(calls[3], "word " * 15000, "more")
    mine.add_script_result(calls[4], "word " * 15)
    mine.add_script_result(calls[5], mine.command_result("1\n2\n3\n", exit_code=3))
    mine.add_script_result(calls[6], mine.command_result(printed("seq 999"), max_output_tokens=9))
    mine.add_script_result(calls[7], mine.command_result(printed("seq 200000"))["output"][500_000:530_000])
    mine.add_script_result(calls[8], prompt.mcp_tools[3])
    mine.add_script_result(calls[9], "soon", cell="9")
    mine.add_script_result(calls[10], "")
    mine.add_script_result(calls[11], "", "a", "", "b")
    native.check(mine.request())


def test_direct_tools_and_a_written_summary(pinned, codex_binary, tmp_path):
    calls = [
        call("exec_command", cmd="seq 3; exit 3", login=False),
        call("exec_command", cmd="seq 30000", max_output_tokens=50000, login=False),
        call("exec_command", cmd="seq 300000", max_output_tokens=20, login=False),
        call("exec_command", cmd="sleep 9", yield_time_ms=250, login=False),
        *(call(name, "mcp__my_stub") for name in RESULTS),
        run_script("*** Begin Patch\n*** Add File: b\n+b\n*** End Patch", "patch") | {"name": "apply_patch"},
        {"type": "tool_search_call", "call_id": "s", "execution": "client", "arguments": {"query": "plain"}},
    ]
    turns = ["long " * 17000, "Go.", None, "Again."]
    replies = {"root": [[say("Ok.")], calls, [say("Done.")], [say("So far.")], [say("Done.")]]}
    native = Native(codex_binary, tmp_path, pinned("gpt-5.5"), "gpt-5.5", replies, turns, provider="Other")

    mine = native.mine
    for said, reply in zip(turns[:2], replies["root"], strict=False):
        mine.add_user(said)
        native.check(mine.request())
        mine.add(*reply)
    mine.add_command_result(calls[0], "1\n2\n3\n", exit_code=3)
    mine.add_command_result(calls[1], printed("seq 30000"))
    mine.add_command_result(calls[2], printed("seq 300000"))
    mine.add_command_result(calls[3], "", session=7)
    for mcp_call in calls[4:-2]:
        mine.add_mcp_result(mcp_call, RESULTS[mcp_call["name"]])
    mine.add_patch_result(calls[-2], "Success. Updated the following files:\nA b\n")
    mine.add_search_result(calls[-1], ["mcp__my_stub.plain"])
    mine.add_sessions([7])
    native.check(mine.request())
    mine.add(say("Done."))
    native.check(mine.compaction_request(local=True))
    mine.compact([say("So far.")])
    mine.add_user("Again.")
    native.check(mine.request())
    assert native.all_checked


def test_named_skills_are_added_and_do_not_outlive_a_compaction(pinned, codex_binary, tmp_path):
    skill, skills = (
        "---\r\nname: {}\r\ndescription: Helps.\r\n---\r\nSteps <b>.\r\n",
        "workspace/.agents/skills",
    )
    files = {
        f"{skills}/{name}/SKILL.md": skill.format(name) for name in ("zinc", "boil", "shy", "twin", "path")
    }
    files |= {f".codex/skills/{name}/SKILL.md": skill.format(name) for name in ("own", "twin")}
    files |= {".git/stray": "", "AGENTS.md": "The home is a repository too."}
    files[f"{skills}/shy/agents/openai.yaml"] = "policy:\n  allow_implicit_invocation: false"
    turns = [
        "Use $skill-creator, $own, $zinc and $boil. Not $nope, $twin, $path or $boiler; $boil!",
        f"Now $shy, $review-agent and [$twin]({tmp_path}/.codex/skills/twin/SKILL.md).",
        "",
        "long " * 52000,
    ]
    replies = {"root": [[say("Ok.")]] * 4 + [[SEALED], [say("Ok.")]]}
    native = Native(
        codex_binary, tmp_path, pinned("gpt-6-luna"), "gpt-6-luna", replies, [*turns, None, "$zinc"], files
    )

    mine = native.mine
    for said in turns:
        mine.add_user(said)
        native.check(mine.request())
        mine.add(say("Ok."))
    native.check(mine.compaction_request())
    mine.compact([SEALED])
    mine.add_user("$zinc")
    native.check(request := mine.request())
    origins = {one.text: one.origin for text in pk.frame(request).texts.values() for one in text.segments}
    assert origins[skill.format("zinc")].source == f"{tmp_path}/{skills}/zinc/SKILL.md:1"
    assert {origin.source for origin in origins.values() if origin.kind == "mcp"} == {"my-stub"}


@pytest.mark.parametrize(("model", "full"), [("gpt-6-luna", 250_000), ("gpt-6.1-terra", 455_000)])
def test_children_and_a_compaction_in_mid_turn(pinned, codex_binary, tmp_path, model, full):
    """The second model takes its reasoning effort as an item."""

    def spawn(name, turns, **extra):
        return (
            call("spawn_agent", "collaboration", task_name=name, fork_turns=turns, message=f"Do {name}.")
            | extra
        )

    spawns = {
        "zed": spawn("zed", "none", encrypted_function_args=[]),
        "deep": spawn("deep", "all", encrypted_function_args=[]),
        "new": spawn("new", "none", encrypted_function_args=[]),
        "fork": spawn("fork", "all"),
    }
    waits = {name: call("wait_agent", "collaboration", timeout_ms=30000) for name in spawns}
    steps = {name: [[THOUGHT, spawns[name]], [waits[name]]] for name in spawns}
    last = script("text(1)")
    filling = [[full, last], [SEALED]]
    replies = {
        "root": [*steps["zed"], *steps["fork"], *filling, [say("Done.")]],
        "zed": [*steps["deep"], *steps["new"], *filling, [say('Did "zed".')]],
        "deep": [[say("Did deep.")]],
        "new": [[say("Did new.")]],
        "fork": [*filling, [say("Did fork.")]],
    }
    native = Native(codex_binary, tmp_path, pinned(model), model, replies, ["$imagegen"])

    def run(mine, name):
        for reply in replies[name]:
            if reply == [SEALED]:
                assert mine.is_full(full) and not mine.is_full(full - 10_000)
                native.check(mine.compaction_request(), name)
                mine.compact(reply)
                continue
            native.check(mine.request(), name)
            mine.add(*(item for item in reply if isinstance(item, dict)))
            if reply[-1] in spawns.values():
                child = mine.spawn(reply[-1])
            elif reply[-1] in waits.values():
                run(child, child.name.rpartition("/")[2])
                mine.add_wait_result(reply[-1], child)
            elif reply[-1] is last:
                mine.add_script_result(last, "1")

    native.mine.add_user("$imagegen")
    run(native.mine, "root")
    assert native.all_checked


def test_the_older_agent_tools(pinned, codex_binary, tmp_path):
    spawns = [
        call("spawn_agent", "multi_agent_v1", message="Count.", fork_context=fork) for fork in (False, True)
    ]
    started, waits = [], []

    def wait(body):
        started.append(json.loads(body["input"][-1]["output"]))
        waits.append(call("wait_agent", "multi_agent_v1", targets=[started[-1]["agent_id"]]))
        return waits[-1:]

    aside = say("One moment.") | {"phase": "commentary"}
    answer = [say('It is\n"7".')]
    replies = {
        "root": [[aside, spawns[0]], wait, [aside, spawns[1]], wait, answer],
        "0": [answer],
        "1": [answer],
    }
    native = Native(codex_binary, tmp_path, pinned("gpt-5.5"), "gpt-5.5", replies, ["Go."])

    mine, ids = native.mine, {}
    mine.add_user("Go.")
    for number, spawn in enumerate(spawns):
        native.check(mine.request(), **ids)
        mine.add(aside, spawn)
        child = mine.spawn(spawn, nickname=started[number]["nickname"])
        ids[child.name] = started[number]["agent_id"]
        native.check(mine.request(), **ids)
        mine.add(waits[number])
        native.check(child.request(), str(number), **ids)
        child.add(*answer)
        mine.add_wait_result(waits[number], child)
    native.check(mine.request(), **ids)
    assert native.all_checked


def test_a_prompt_of_the_first_release_says_what_it_lacks(tmp_path, caplog):
    (skill := tmp_path / ".agents/skills/boil").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\ndescription: Heats.\n---\n")
    mine = pk.CodexPrompt.load(STORED).conversation(tmp_path, thread="t")
    mine.add_user("Use $boil.")

    assert "a skill is left out" in caplog.text
    assert mine.compaction_request().input[-1] == {"type": "compaction_trigger"}
    for later in (
        lambda: mine.add_script_result(script("1")),
        lambda: mine.spawn({}),
        lambda: mine.is_full(1),
    ):
        with pytest.raises(pk.UnsupportedError, match="pin it again"):
            later()
    with pytest.raises(pk.InputError, match="expected a function call"):
        mine.add_result(say("No call."), "output")
