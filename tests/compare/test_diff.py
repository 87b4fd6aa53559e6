import json

import pytest
from msgspec.structs import replace

import promptkit as pk
from promptkit.compare.diff import versions
from promptkit.compare.diff.run import diff_requests
from promptkit.compare.origins import ThreadOrigins
from promptkit.fixtures import EXAMPLE
from promptkit.inventory import probe
from promptkit.inventory.lock import builtin_lock, write_lock
from promptkit.inventory.upstream import Upstream
from tests.support.invented import InventedThread, body, conversation, message, posted, write_har
from tests.support.rollouts import Rollout
from tests.support.shared import SHARED, needs_shared


def test_items_are_aligned_and_the_shared_prefix_counted():
    thread = InventedThread(
        [
            body("a", {"type": "reasoning"}, message("b", "assistant"), "c", "d", "e"),
            body("a", message("b!", "assistant"), "d", "e", "c", {"type": "compaction"}),
        ]
    )
    found = diff_requests(thread, 1, thread, 2)
    assert [(change.kind, change.pointer, change.new_pointer) for change in found.changes] == [
        ("removed", "/input/1", "/input/1"),
        ("changed", "/input/2/content/0/text", "/input/1/content/0/text"),
        ("moved", "/input/3", "/input/4"),
        ("added", "/input/6", "/input/5"),
    ]
    assert found.shared_items == 1


def test_each_change_names_its_origin():
    added = pk.diff(f"{EXAMPLE}@parent:1", f"{EXAMPLE}@parent:2").changes
    assert {change.kind for change in added} == {"added"}
    assert {"model", "tool", "user"} <= {change.origin.kind for change in added if change.origin}


def test_runs_are_compared_request_by_request(tmp_path, cli):
    bodies = conversation(3)
    first = write_har(tmp_path / "a.har", [posted(each) for each in bodies])
    second = write_har(
        tmp_path / "b.har", [posted(each | {"model": "n"}, thread="t2") for each in bodies[:2]]
    )
    found = pk.diff(first, second)
    assert [len(request.changes) for request in found.requests] == [1, 1]
    assert found.only_first == (f"{first}@3",)
    shown = cli("diff", first, second)
    assert (shown.exit_code, shown.stdout.count("[-m-]{+n+}")) == (1, 1)


def test_a_run_stands_for_its_last_request_against_a_body(tmp_path, cli):
    run = write_har(tmp_path / "me@home.har", [posted(each) for each in conversation(2)])
    (tmp_path / "body.json").write_text(json.dumps(conversation(2)[1], indent=1))
    assert cli("diff", run, tmp_path / "body.json").exit_code == 0
    assert cli("diff", f"{run}@last", tmp_path / "body.json").exit_code == 0
    assert cli("diff", f"{run}@1", tmp_path / "body.json").exit_code == 1


def test_a_rendered_request_keeps_its_unknown_parts(tmp_path, cli):
    (tmp_path / "a.json").write_text(json.dumps({"body": body("a", tools=None), "unknown": ["/tools"]}))
    (tmp_path / "b.json").write_text(json.dumps(body("a", tools=[])))
    plain = cli("diff", tmp_path / "a.json", tmp_path / "b.json")
    assert (plain.exit_code, "because unknown: /tools" in plain.stdout) == (0, True)
    assert cli("diff", "--parity", tmp_path / "a.json", tmp_path / "b.json").exit_code == 3


@pytest.mark.parametrize(
    ("selection", "cause"),
    [
        ("missing@2", "no such file"),
        (f"{EXAMPLE}@parent:9", "no request 9"),
        (f"{EXAMPLE}@nobody:1", "no thread id"),
        (__file__, "is no history, capture"),
        ("0.169.0", "only with another"),
    ],
)
def test_a_selection_that_names_nothing_is_trouble(cli, selection, cause):
    result = cli("diff", selection, f"{EXAMPLE}@1")
    assert (result.exit_code, cause in result.stderr) == (2, True)


def catalog(path, instructions, **facts):
    model = {"slug": "wren", "base_instructions": instructions, **facts}
    path.write_text(json.dumps({"models": [model]}))
    return f"{path}@wren"


def test_versions_differ_by_word_where_their_text_is_at_hand(tmp_path, cli):
    old = catalog(tmp_path / "old.json", "Answer in short words.", context_window=1)
    new = catalog(tmp_path / "new.json", "Answer in plain, short words.", context_window=2)
    shown = cli("diff", old, new).stdout
    assert "22 to 29 UTF-16 units" in shown
    assert "Answer in {+plain,␣+}short words." in shown
    assert "/model/context_window" in shown
    assert cli("diff", old, old).exit_code == 0


def test_a_printed_catalog_differs_from_pins_only_in_facts_that_both_state(tmp_path):
    (facts,) = [model for model in builtin_lock("0.169.0").models if model["slug"] == "gpt-6-luna"]
    printed = facts | {"shell_type": "unified_exec", "a_default": 95, "context_window": 1}
    del printed["prefer_websockets"]
    (tmp_path / "models.json").write_text(json.dumps({"models": [printed]}))
    found = pk.diff("0.169.0@gpt-6-luna", tmp_path / "models.json")
    assert [change.pointer for change in found.changes if change.subject == "model fact"] == [
        "/model/context_window"
    ]
    assert any("printed catalog" in note for note in found.notes)


def test_built_in_versions_differ_by_hash_and_length():
    changes = {change.pointer: change for change in pk.diff("0.169.0@gpt-6-luna", "0.177.3").changes}
    assert changes["/instructions"].subject == "18,037 to 17,793 UTF-16 units"
    assert changes["/instructions"].before.startswith("sha256:b7074768")
    assert any(pointer.startswith("/tools/") for pointer in changes)


def test_a_folder_named_after_a_version_does_not_hide_its_models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "0.169.0").mkdir()
    assert pk.diff("0.169.0@gpt-6-luna", "0.177.3").requests[0].first == "codex 0.169.0 gpt-6-luna"


@needs_shared
def test_catalogs_supply_the_words_of_a_change_of_version():
    old, new = (SHARED / "recordings/codex" / version / "models.json" for version in ("0.169.0", "0.177.3"))
    change = pk.diff(f"{old}@gpt-6-luna", new).changes[0]
    assert (change.pointer, len(change.before), len(change.after)) == ("/instructions", 18_037, 17_793)


@pytest.mark.parametrize(
    ("selection", "cause"), [("0.1.2", "no built-in pins"), ("0.169.0@wren", "has no model")]
)
def test_an_unknown_version_or_model_is_refused(selection, cause):
    with pytest.raises(pk.InputError, match=cause):
        pk.diff("0.177.3", selection)


def test_a_damaged_line_is_among_the_results_problems(tmp_path):
    damaged = tmp_path / "run.jsonl"
    damaged.write_bytes(EXAMPLE.read_bytes() + b"{broken\n")
    for found in (pk.diff(EXAMPLE, damaged), pk.parity(damaged, EXAMPLE)):
        assert (str(damaged), 40) in [(problem.path, problem.line) for problem in found.problems]


def lock(path, release, models, keep=lambda pin: True):
    """A release's lock as `import codex --model` would write it."""
    whole = builtin_lock(release)
    pins = [pin for pin in whole.pins if keep(pin) and (not pin.models or set(pin.models) & set(models))]
    renamed = [replace(pin, name=pin.name.partition("@")[0]) for pin in pins] if len(models) == 1 else pins
    facts = tuple(model for model in whole.models if model["slug"] in models)
    write_lock(replace(whole, models=facts, pins=tuple(renamed)), path)
    return path


@pytest.mark.parametrize("keep", [lambda pin: True, lambda pin: pin.area != "compaction" and not pin.probed])
def test_a_lock_of_one_model_or_fewer_texts_does_not_differ_from_its_own_release(tmp_path, keep):
    narrow = lock(tmp_path / "luna.lock", "0.169.0", ["gpt-6-luna"], keep)
    for found in (pk.diff(narrow, "0.169.0"), pk.diff("0.169.0", narrow)):
        assert not found.differs
        assert any(note.startswith("Not compared, since a lock file") for note in found.notes)
    assert "/instructions/gpt-6-luna" in [change.pointer for change in pk.diff(narrow, "0.177.3").changes]


def test_a_template_that_is_stored_otherwise_but_sent_alike_is_no_change():
    found = pk.diff("0.169.0@gpt-6-luna", "0.177.3")
    pointers = [change.pointer for change in found.changes]
    assert "/tools/exec-introduction" not in pointers
    assert {"/tools/declared/exec", "/tools/web-run-description"} <= set(pointers)
    assert any("tools/exec-introduction" in note for note in found.notes)


def test_a_probe_compares_whole_first_requests(tmp_path, monkeypatch):
    skills = {"old": "Skills: prune, graft.", "new": "Skills: prune."}
    upstream = Upstream(models=[{"slug": "wren", "base_instructions": "Tend the orchard."}])
    monkeypatch.setattr(versions, "locate_binary", lambda source: source)
    monkeypatch.setattr(versions, "read_binary", lambda binary: upstream)

    def probe_request(binary, setting, scratch, workspace):
        context = message(f"<cwd>{workspace}</cwd>", id=binary.name)
        return body(message(skills[binary.name], "developer"), context, prompt_cache_key=binary.name)

    monkeypatch.setattr(probe, "probe_request", probe_request)
    (change,) = pk.diff("old@wren", "new", sources=pk.Sources(probe=True)).changes
    assert (change.pointer, change.after) == ("/input/0/content/0/text", "Skills: prune.")


def test_saved_text_is_shown_and_compared_where_its_wording_is_unknown():
    def request(*items, saved):
        pointer = f"/input/{len(items)}/content/0/text"
        thread = InventedThread(
            [body(*items, message(None))], unknown=(pointer,), excerpts={pointer: (saved, None)}
        )
        return thread.rebuild(1)

    (added,) = pk.diff(body("a"), request("a", saved="12 apples")).changes
    assert added.after == message("12 apples[…]")
    assert not pk.diff(body("12 apples, and a reminder"), request(saved="12 apples")).differs
    assert pk.diff(body("13 apples, and a reminder"), request(saved="12 apples")).differs
    assert pk.diff(request(saved="13 apples"), request(saved="12 apples")).differs


def test_stat_sets_two_runs_side_by_side(tmp_path, cli):
    def run(name, *cached):
        entries = [posted(each | {"model": "wren"}) for each in conversation(len(cached))]
        for number, (entry, tokens) in enumerate(zip(entries, cached, strict=True)):
            usage = {
                "input_tokens": 1000,
                "input_tokens_details": {"cached_tokens": tokens},
                "output_tokens": 10,
            }
            reply = {"id": f"r{number}", "status": "completed", "output": [], "usage": usage}
            entry["response"]["content"]["text"] = json.dumps(reply)
        return write_har(tmp_path / name, entries)

    runs = run("a.har", 0, 800), run("b.har", 0, 0, 0)
    first, second = json.loads(cli("diff", "--stat", *runs, "--json").stdout).values()
    assert (first["requests"], first["cache_share"], second["usage"]["input"]) == (2, 0.4, 3000)
    assert first["usage"]["cost_usd"] is None
    rows = [line.split() for line in cli("diff", "--stat", f"{runs[0]}@2", runs[1]).stdout.splitlines()]
    assert ["input", "1,000", "3,000", "+2,000"] in rows
    assert ["cache", "share", "80.0%", "0.0%", "-80.0", "points"] in rows


def test_stat_agrees_with_usage(cli):
    first = json.loads(cli("diff", "--stat", EXAMPLE, EXAMPLE, "--json").stdout)["first"]
    total = json.loads(cli("usage", EXAMPLE, "--json").stdout)["total"]
    assert first["usage"] == {key: total[key] for key in first["usage"]}
    assert first["usage"]["cost_usd"]


@pytest.mark.parametrize(("end", "complete"), [("", True), ('{"type": "event_msg", "payl', False)])
def test_stat_is_complete_only_where_usage_is(tmp_path, cli, end, complete):
    rollout = Rollout(version="0.169.0", model="gpt-6-luna").start().user("Pick.").reply("Picked.").end()
    path = rollout.save(tmp_path / "home")
    path.write_text(path.read_text() + end)
    stat = json.loads(cli("diff", "--stat", path, path, "--json").stdout)["first"]
    assert stat["complete"] == json.loads(cli("usage", path, "--json").stdout)["complete"] == complete


def test_origins_in_a_long_run_need_few_requests_blamed(monkeypatch):
    blamed, thread = [], InventedThread(conversation(40), facts={30: {"after": ("compaction",)}})
    own = thread.origins
    monkeypatch.setattr(thread, "origins", lambda rebuilt: blamed.append(rebuilt.index) or own(rebuilt))
    origins = ThreadOrigins(thread)
    for index in range(1, 41):
        origin = origins.of_request(index)(f"/input/{2 * index - 2}/content/0/text", f"question {index}", 0)
        assert origin.kind == "user"
    assert blamed == [1, 4, 10, 22, 29, 40]
