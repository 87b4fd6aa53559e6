import json
import shutil
import sqlite3
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import promptkit as pk
from promptkit.agents.opencode import sessions
from promptkit.agents.opencode.database import TOTALS, snapshot
from tests.agents.files import state_of
from tests.agents.opencode_databases import SECRET, Database, text, tokens
from tests.support.shared import shared_cases


@pytest.fixture
def database():
    database = Database()
    yield database
    database.close()


def tool(status="completed", **state):
    state = {"status": status, "input": {"filePath": "a.txt"}} | state
    return {
        "type": "tool",
        "tool": "read",
        "name": "read",
        "callID": "call_1",
        "id": "call_1",
        "state": state,
    }


def thread_of(database, id=None):
    return pk.read(database.close()).thread(id)


def contents(rebuilt):
    return [
        (
            message["role"],
            [block.get("text") or block.get("content") or block["type"] for block in message["content"]],
        )
        for message in rebuilt.body_with_excerpts()["messages"]
    ]


def converse(database, id, sent=10):
    database.session(id)
    database.message(id, "user", text(f"Question of {id}?"))
    database.message(id, "assistant", text("Done."), tokens=tokens(sent))


def test_version_1_joins_neighbours_and_names_the_prompt_and_tools_unknown(database):
    database.session("a")
    database.message("a", "user", text("One?"), text("Unsent.", ignored=True))
    thought = {"type": "reasoning", "text": "Hm.", "metadata": {"anthropic": {"signature": "sig"}}}
    database.message("a", "assistant", thought, tool("running"))
    database.message("a", "user", text("Stop."))
    database.message("a", "assistant", text("Lost."), error={"name": "APIError"})
    database.message("a", "assistant", text("Done."), tokens=tokens(10, cached=90, output=5, reasoning=2))
    database.message("a", "assistant", text("Done."), modelID="claude-haiku-4-5")
    thread = thread_of(database)
    assert contents(thread.rebuild(3)) == [
        ("user", ["One?"]),
        ("assistant", ["thinking", "tool_use"]),
        ("user", ["[Tool execution was interrupted]", "Stop."]),
    ]
    assert contents(thread.rebuild(4))[1] == ("assistant", ["Hm.", "tool_use"])
    assert {"/system", "/tools"} <= set(thread.rebuild(3).unknown)
    assert thread.requests()[2].usage == pk.Usage(input=100, cached_input=90, output=7, reasoning=2)


@pytest.mark.parametrize(("provider", "origins"), [("deepseek", ["thinking"]), ("anthropic", [])])
def test_unsigned_reasoning_goes_back_to_a_chat_provider(database, provider, origins):
    database.session("a")
    for _ in range(2):
        database.message("a", "user", text("One?"))
        thought = {"type": "reasoning", "text": "Count the jars."}
        database.message("a", "assistant", thought, text("Done."), providerID=provider)
    assert [span.origin.label for span in pk.blame(thread_of(database)).find("the jars")] == origins


def test_version_1_prunes_a_result_only_from_the_time_that_it_did(database):
    database.session("a")
    database.message("a", "user", text("One?"))
    now = database.now()
    database.message("a", "assistant", tool(output="Eleven.", time={"compacted": now + 90_000}))
    database.message("a", "assistant", text("Done."))
    database.message("a", "assistant", text("Done."), time=now + 99_000)
    thread = thread_of(database)
    assert [contents(thread.rebuild(index))[2][1] for index in (2, 3)] == [
        ["Eleven."],
        ["[Old tool result content cleared]"],
    ]


@pytest.mark.parametrize(("runs_for", "expected"), [(60_000, [("Mind the limit.", 2)]), (1, [])])
def test_a_message_typed_while_a_tool_ran_is_steering(database, runs_for, expected):
    database.session("a")
    database.message("a", "user", text("One?"))
    database.message("a", "assistant", finish="tool-calls")
    database.connection.execute(
        "UPDATE message SET data = json_set(data, '$.time', json_object('completed', ?))",
        [database.now() + runs_for],
    )
    database.message("a", "user", text("Mind the limit."))
    database.message("a", "assistant", text("Done."))
    assert [(steer.text, steer.request) for steer in pk.steering(thread_of(database))] == expected


def test_version_1_puts_the_kept_tail_after_the_summary(database):
    converse(database, "a")
    kept = database.message("a", "user", text("Two?"))
    database.message("a", "assistant", text("Kept."))
    asked = database.message("a", "user", {"type": "compaction", "tail_start_id": kept})
    database.message("a", "assistant", text("So far."), summary=True, parentID=asked)
    database.message("a", "user", text("Three?"))
    database.message("a", "assistant", text("Done."), agent="plan")
    thread = thread_of(database)
    sent = [words for _, words in contents(thread.rebuild())]
    assert sent == [["What did we do so far?"], ["So far."], ["Two?"], ["Kept."], ["Three?", "text"]]
    assert "/messages/4/content/1/text" in thread.rebuild().unknown
    assert [(one.request, one.next_request, one.summary) for one in thread.checkpoints()] == [
        (3, 4, "So far.")
    ]


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("claude-opus-5-5", [("user", ["One?"]), ("system", ["A < B"])]),
        ("claude-haiku-4-5", [("user", ["<system-update>\nA &lt; B\n</system-update>"]), ("user", ["One?"])]),
    ],
)
def test_version_2_sends_an_update_as_the_model_can_take_it(database, model, expected):
    database.session("a", version=2)
    database.step("a", "system", text="A < B")
    database.step("a", "user", text="One?")
    database.step("a", "assistant", model={"providerID": "anthropic", "id": model})
    assert contents(thread_of(database).rebuild()) == expected


def test_version_1_counts_each_request_of_a_message_that_holds_several(database):
    database.session("a")
    database.message("a", "user", text("One?"))
    first, second = ({"type": "step-finish", "tokens": tokens(sent)} for sent in (100, 150))
    parts = (tool(output="Eleven."), first, {"type": "step-start"}, text("Done."), second)
    database.message("a", "assistant", *parts, tokens=tokens(150))
    thread = thread_of(database)
    assert [request.usage.input for request in thread.requests()] == [100, 150]
    assert contents(thread.rebuild(2))[2] == ("user", ["Eleven."])


@pytest.mark.parametrize(
    ("release", "provider", "total", "expected"),
    [
        ("1.3.16", "openai", None, (160, 70)),
        ("0.0.0-dev-202610", "openai", None, (160, 70)),
        ("1.3.15", "openai", 210, (160, 50)),
        ("1.3.15", "openai", 230, (160, 70)),  # a later release went on with the session
        ("1.1.20", "openai", None, (160, 50)),
        ("1.1.20", "google", None, (160, 70)),
        ("1.0.61", "openai", None, (100, 50)),
        ("0.15.3", "anthropic", None, (160, 50)),
    ],
)
def test_old_releases_count_reasoning_and_cached_input_once(database, release, provider, total, expected):
    database.release = release
    database.session("a")
    saved = tokens(100, cached=60, output=50, reasoning=20) | {"total": total}
    database.message("a", "assistant", text("Done."), providerID=provider, tokens=saved)
    usage = pk.usage(database.close()).total.usage
    assert (usage.input, usage.output, usage.reasoning) == (*expected, 20)


def test_a_row_that_is_nested_too_deeply_is_skipped(database, cli):
    converse(database, "a")
    database.message("a", "assistant", tool(input=json.loads("[" * 600 + "]" * 600)))
    assert not pk.usage(database.close()).total.complete
    assert "Question of a?" in cli("show", database.path).stdout


def test_version_2_retells_the_steps_that_a_compaction_kept(database):
    database.session("a", version=2)
    database.step("a", "user", text="One?")
    kept = database.step("a", "user", text="Two?")
    database.step("a", "assistant", content=[tool(content=[text("x" * 1251)])])
    database.step("a", "compaction", status="completed", summary="So far.", metadata={"keepID": kept})
    database.step("a", "assistant")
    ((_, [sent]),) = contents(thread_of(database).rebuild())
    assert (
        "<summary>\nSo far.\n</summary>\n\n<recent-context>\n[User]: Two?\n\n[Assistant tool call]: read("
        in sent
    )
    assert f": {'x' * 1250}\n[truncated]" in sent and "One?" not in sent


@pytest.mark.parametrize(("reason", "sent", "count"), [("manual", 50, 5), ("auto", 150, 5), ("auto", 50, 3)])
def test_version_2_may_send_the_kept_steps_to_be_summarised_too(database, reason, sent, count):
    database.session("a", version=2)
    for words in ("One?", "Two?"):
        kept = database.step("a", "user", text=words)
        database.step("a", "assistant", content=[text("Done.")], tokens=tokens(100))
    done = {"status": "completed", "summary": "So far.", "metadata": {"keepID": kept}}
    database.step("a", "compaction", reason=reason, tokens=tokens(sent), **done)
    rebuilt = thread_of(database).rebuild()
    assert len(rebuilt.body["messages"]) == count
    assert [one for one in rebuilt.assumed if "/messages/" in one] == [
        f"/messages/{n}" for n in range(2, count)
    ]


def test_version_2_finds_rules_parts_and_images_that_lie_in_other_tables(database):
    database.session("a", version=2)
    database.insert(
        "instruction_blob", "h1", [{"path": "/shop/AGENTS.md", "content": "Dozens.\nNever round."}]
    )
    database.insert("instruction_state", "a", 0, {"core/instructions": "h1"})
    database.insert("blob", "f" * 64, b"png")
    database.insert("blob_ref", "a", "f" * 64)
    database.step("a", "user", text="One?", files=[{"mime": "image/png", "uri": "blob://" + "f" * 64}])
    database.insert("session_part", database.step("a", "assistant", content=[]), "a", 0, text("Streamed."))
    database.step("a", "assistant")
    thread = thread_of(database)
    user, reply = thread.rebuild().body["messages"]
    assert (user["content"][1]["source"]["data"], reply["content"]) == ("cG5n", [text("Streamed.")])
    assert [span.origin.source for span in pk.blame(thread).find("Never round")] == ["/shop/AGENTS.md:2"]


def test_version_2_tells_which_listed_skill_was_never_used(database, cli):
    database.session("a", version=2)
    skills = [{"id": id, "name": id.title(), "description": f"How to {id}."} for id in ("order", "count")]
    database.insert("instruction_blob", "h1", skills)
    database.insert("instruction_state", "a", 0, {"core/skill-guidance": "h1"})
    database.step("a", "user", text="One?")
    called = tool(content=[text("In dozens.")]) | {"name": "skill"}
    called["state"]["input"] = {"id": "order"}
    database.step("a", "assistant", content=[called], tokens=tokens(900))
    database.step("a", "assistant", tokens=tokens(950))
    unused = cli("context", database.close(), "--unused").stdout
    assert "skill count" in unused and "skill order" not in unused


def test_a_fork_and_an_upgrade_count_nothing_twice(database):
    born = database.now()
    database.session("a", created=born)
    asked, answered = database.now(), database.now()
    for id in ("a", "fork"):
        database.message(id, "user", text("One?"), time=asked)
        database.message(id, "assistant", text("Done."), time=answered, tokens=tokens(1))
    database.session("fork")
    database.message("fork", "assistant", text("Done."), tokens=tokens(10))
    database.session("a", version=2, created=born)
    database.step("a", "user", time=asked, text="One?")
    database.step("a", "assistant", time=answered, content=[text("Done.")], tokens=tokens(1))
    database.step("a", "assistant", tokens=tokens(100))
    database.session("child", version=2, parent="a")
    database.step("child", "assistant", tokens=tokens(1000))
    database.close()
    found = {
        thread.id: (thread.relation, thread.parent, thread.usage.input)
        for thread in pk.list_threads().threads
    }
    assert found == {"a": ("root", None, 101), "fork": ("fork", "a", 10), "child": ("spawn", "a", 1000)}


def test_version_1_keeps_the_requests_that_were_undone(database, cli, tmp_path):
    converse(database, "a", sent=1)
    for words, sent in (("Wrong way?", 10), ("Further?", 100)):
        database.message("a", "user", text(words))
        database.message("a", "assistant", text("Yes."), tokens=tokens(sent))
    database.undo("a", 4)
    database.message("a", "user", text("Right way?"))
    database.message("a", "assistant", text("Yes."), tokens=tokens(1000))
    cli("export", database.close(), "--format", "native", "-o", tmp_path / "out")
    for path in (database.path, tmp_path / "out"):
        thread = pk.read(path).thread()
        asked = [[words for _, (words,) in contents(thread.rebuild(index))[2::2]] for index in (2, 3, 4)]
        assert asked == [["Wrong way?"], ["Wrong way?", "Further?"], ["Right way?"]]
        assert [request.after for request in thread.requests()] == [(), (), (), ("rollback",)]
        undone = [entry.text for entry in thread.entries() if entry.rolled_back and entry.kind == "user"]
        assert (undone, pk.usage(path).total.usage.input) == (["Wrong way?", "Further?"], 1111)


@pytest.mark.parametrize(("title", "missing"), [("New session - today", 0), ("Stock work", 1)])
def test_version_1_lacks_the_usage_of_the_request_for_a_title(database, title, missing):
    database.session("a", title=title)
    database.message("a", "assistant", text("Done."))
    report = pk.usage(database.close())
    assert (report.total.missing, report.total.complete, report.total.usage.input) == (
        missing,
        not missing,
        10,
    )
    assert report.total.cost_usd and pk.list_threads().threads[0].model == "claude-opus-5-5"


@pytest.mark.parametrize("rest", [0, 700])
def test_version_2_reports_what_its_own_total_exceeds_the_requests_by(database, cli, tmp_path, rest):
    database.session("a", version=2)
    database.step("a", "assistant", tokens=tokens(10, output=5))
    for column in TOTALS:
        total = {"tokens_input": 10 + rest, "tokens_output": 5}.get(column, 0)
        database.connection.execute(f"ALTER TABLE session_v2 ADD {column} DEFAULT {total}")
    cli("export", database.close(), "--format", "native", "-o", tmp_path / "out")
    for path in (database.path, tmp_path / "out"):
        report = json.loads(cli("usage", path, "--json").stdout)
        unitemized = report["unitemized"]["input"] if report["unitemized"] else 0
        assert (report["total"]["input"], unitemized, report["complete"]) == (10, rest, not rest)


def test_sessions_in_json_files_are_read_unless_the_database_has_them(database, cli, tmp_path):
    converse(database, "ses_moved", sent=1)
    reply = {
        "role": "assistant",
        "providerID": "anthropic",
        "modelID": "claude-opus-4-5",
        "tokens": tokens(20),
    }
    for id in ("ses_moved", "ses_old", "ses_damaged"):
        files = {
            f"session/shop/{id}": {"id": id, "version": "1.1.53", "time": {"created": 1, "updated": 9}},
            f"message/{id}/{id}_1": {"role": "user", "time": {"created": 2}},
            f"message/{id}/{id}_2": reply | {"time": {"created": 3}},
            f"part/{id}_1/prt_1": text("Old question?"),
        }
        for name, saved in files.items():
            path = database.close().parent / "storage" / f"{name}.json"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(saved, indent=2)[: 9 if name.endswith("damaged_2") else None])
    listing = pk.list_threads()
    found = {thread.id: thread.usage.input for thread in listing.threads}
    assert found == {"ses_moved": 1, "ses_old": 20, "ses_damaged": 0}
    assert [problem.cause for problem in listing.problems] == [
        "skipped a damaged row of message ses_damaged_2"
    ]
    cli("export", database.path.parent, "--thread", "ses_old", "--format", "native", "-o", tmp_path / "out")
    assert contents(pk.read(tmp_path / "out").thread().rebuild()) == [("user", ["Old question?"])]


def test_a_change_to_a_sessions_json_files_is_noticed(tmp_path):
    def save(name, saved):
        path = tmp_path / "storage" / f"{name}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(saved))
        return path

    save("session/shop/ses_a", {"id": "ses_a"})
    save("message/ses_a/msg_1", {"role": "user"})
    assert pk.usage(tmp_path).total.usage.input == 0
    for sent in (20, 300):
        save("message/ses_a/msg_2", {"role": "assistant", "tokens": tokens(sent)})
        assert pk.usage(tmp_path).total.usage.input == sent
    for words in ("The key is plum.", "Gone."):
        part = save("part/msg_1/prt_1", text(words))
        assert pk.list_threads(tmp_path).threads[0].title == words
    part.unlink()
    assert not pk.search("Gone", tmp_path).hits


def test_a_linked_database_has_its_log_beside_the_real_file(database, tmp_path):
    link = tmp_path / "opencode.db"
    link.symlink_to(database.path)
    for number, id in enumerate("ab", 1):
        converse(database, id, sent=1)
        assert pk.usage(link).total.usage.input == number


def test_a_request_extends_the_one_before_only_if_it_repeats_it(database):
    converse(database, "a")
    database.message("a", "assistant", text("And the rest."), tool(output="Eleven."))
    database.message("a", "assistant", text("Done."))
    for model in ("claude-opus-5-5", "claude-haiku-4-5"):
        database.message("a", "user", text("More?"))
        database.message("a", "assistant", text("Done."), modelID=model)
    assert thread_of(database).extending() == {2, 4}


def test_a_search_does_not_list_the_database_again_for_each_session(database, monkeypatch):
    for number in range(12):
        database.session(f"s{number}")
        database.message(f"s{number}", "user", text("Question of " + "some length " * 500))
    path, listed, list_sessions = database.close(), [], sessions.open_sessions
    pk.search("Question of", path)
    monkeypatch.setattr(sessions, "open_sessions", lambda *given: listed.append(1) or list_sessions(*given))
    assert (len(pk.search("Question of", path).hits), len(listed)) == (12, 1)


def test_a_write_to_the_log_is_noticed_and_no_file_is_touched(database):
    """The reader is another process, since SQLite shares a log's index within one."""

    def counted():
        before = state_of(database.path.parent)
        done = subprocess.run(
            [sys.executable, "-m", "promptkit", "usage", "--json"], capture_output=True, check=True
        )
        assert state_of(database.path.parent) == before
        return json.loads(done.stdout)["total"]["input"]

    converse(database, "a", sent=1)
    assert counted() == 1
    converse(database, "b", sent=10)
    database.connection.execute("BEGIN")
    converse(database, "uncommitted", sent=100)
    assert counted() == 11


def test_a_copy_with_its_log_but_no_index_is_read_whole(database, tmp_path):
    converse(database, "a")
    for suffix in ("", "-wal"):
        shutil.copy(f"{database.path}{suffix}", tmp_path / f"renamed.sqlite{suffix}")
    before = state_of(tmp_path)
    assert pk.usage(tmp_path / "renamed.sqlite").total.usage.input == 10
    assert state_of(tmp_path) == before


@pytest.mark.parametrize("table", ["credential", "account"])
def test_credentials_cannot_be_read(database, table):
    with pytest.raises(pk.InputError, match="prohibited"), snapshot(database.close()) as view:
        view.rows(f"SELECT * FROM {table}")


def test_an_export_holds_only_the_chosen_thread(database, cli, tmp_path):
    converse(database, "wanted")
    converse(database, "private")
    assert (
        cli(
            "export", database.close(), "--thread", "wanted", "--format", "native", "-o", tmp_path / "out"
        ).exit_code
        == 0
    )
    (copy,) = (tmp_path / "out").iterdir()
    assert b"private" not in copy.read_bytes() and SECRET.encode() not in copy.read_bytes()
    assert contents(pk.read(copy).thread().rebuild()) == [("user", ["Question of wanted?"])]


def test_an_export_of_a_sub_agent_leaves_its_parent_behind(database, cli, tmp_path):
    converse(database, "private")
    database.session("wanted", parent="private")
    database.message("wanted", "user", text("One?"))
    cli("export", database.close(), "--thread", "wanted", "--format", "native", "-o", tmp_path / "out")
    assert [thread.info.id for thread in pk.read(tmp_path / "out").threads] == ["wanted"]


@pytest.mark.parametrize("cause", ["is locked", "is damaged", "is not a SQLite database", "newer opencode"])
def test_a_database_that_cannot_be_read_costs_only_itself(database, cli, monkeypatch, cause):
    monkeypatch.setattr("promptkit.agents.opencode.database._BUSY_SECONDS", 0)
    converse(database, "a")
    other = Database(database.close().with_name("opencode-beta.db"), journal="delete")
    converse(other, "b")
    if cause == "newer opencode":
        other.connection.execute("ALTER TABLE session RENAME COLUMN directory TO place")
    data = other.close().read_bytes()
    other.path.write_bytes(
        {"is damaged": data[:100] + bytes(8000), "is not a SQLite database": b"x" * 900}.get(cause, data)
    )
    holder = sqlite3.connect(other.path, isolation_level=None)
    if cause == "is locked":
        holder.execute("BEGIN EXCLUSIVE")
    done = cli("usage", "--json")
    holder.close()
    report = json.loads(done.stdout)
    assert "opencode-beta.db" in done.stderr and cause in done.stderr
    assert (report["total"]["input"], report["complete"]) == (10, False)
    if cause == "is locked":
        assert pk.usage().total.usage.input == 20


def test_a_session_with_a_damaged_row_is_not_complete(database):
    converse(database, "a")
    database.connection.execute("UPDATE message SET data = '{' WHERE data LIKE '%tokens%'")
    report = pk.usage(database.close())
    assert not report.total.complete and "damaged row" in report.problems[0].cause


def test_a_message_of_an_unknown_role_is_reported(database):
    converse(database, "a")
    database.message("a", "model", text("More."))
    assert "unknown type: role model" in pk.usage(database.close()).problems[0].cause


STRAY = st.sampled_from([None, 3, "text", "tool", [], [7], [{}], {}, {"type": []}, True])
FIELDS = (
    "type text state metadata native content files error model tokens summary skills mime source uri input"
)
JUNK = st.dictionaries(st.sampled_from(FIELDS.split()), STRAY, max_size=4)


@given(JUNK, JUNK, JUNK, st.sampled_from(["anthropic", "openai", "other"]))
def test_no_stray_value_stops_a_session_from_being_read(tmp_path_factory, message, part, state, provider):
    database = Database(tmp_path_factory.mktemp("opencode") / "opencode.db", journal="off")
    database.session("a")
    database.session("b", version=2)
    fields = {key: value for key, value in message.items() if key != "type"}
    for role in ("user", "assistant"):
        database.message("a", role, text("One?") | part, tool(**state) | part, **fields)
        database.step("b", role, **{"content": [tool(**state) | part], "files": [part]} | fields)
    database.message("a", "assistant", providerID=provider)
    database.step("b", "assistant", model={"providerID": provider})
    for thread in pk.read(database.close()).threads:
        assert all(isinstance(entry.text, str) for entry in thread.entries())
        assert pk.blame(thread).rebuilt.thread == thread.info.id


@shared_cases("everyday/opencode/*/*")
def test_no_recorded_request_differs_or_is_missing(case):
    truth = json.loads((case / "truth.json").read_text())
    verdicts = pk.replay(case / "wire.har", history=case / "home").requests
    assert [verdict.verdict for verdict in verdicts] == ["partial"] * truth["model_requests"]
    assert pk.usage(case / "home").total.usage.input == truth["usage_total"]["input"]


def test_a_chat_request_has_its_own_form_of_images_and_results(database):
    database.session("a", version=2)
    model = {"providerID": "deepseek", "id": "deepseek-chat"}
    database.step("a", "user", text="One?", files=[{"mime": "image/png", "data": "AAAA"}])
    database.step("a", "assistant", model=model, content=[tool(content=[text("Eleven."), text("Exit 1")])])
    database.step("a", "assistant", model=model)
    _, user, _, result = thread_of(database).rebuild().body["messages"]
    assert user["content"][1] == {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    assert result["content"] == "Eleven.\nExit 1"
