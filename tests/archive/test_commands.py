import json
import os
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import httpx2
import pytest

import promptkit as pk
from promptkit.archive.catalog.threads import open_catalog
from promptkit.cli import progress
from promptkit.fixtures import EXAMPLE
from promptkit.records.errors import Problems
from promptkit.records.usage import sum_tokens, usage_of
from tests.archive.histories import Transcript, counters, spending
from tests.support.invented import body, posted, write_har
from tests.support.rollouts import Rollout, uuid7


@pytest.fixture
def home(tmp_path):
    spending(
        tmp_path,
        ("2026-10-17T18:20:00Z", counters(100)),
        ("2026-10-17T18:40:00Z", counters(200)),
        cwd="/work/pear",
    )
    spending(
        tmp_path, ("2026-10-19T10:00:00Z", counters(400)), thread=2, model="gpt-5.5", cwd="/work/pearl/app"
    )
    Transcript().user("Count the trees.").reply("a", 800).save(tmp_path)
    return tmp_path


def listed(cli, *arguments):
    return [thread["id"] for thread in json.loads(cli("ls", *arguments, "--json").stdout)["threads"]]


def grouped(cli, home, by, *flags):
    report = json.loads(cli("usage", home, "--by", by, *flags, "--json").stdout)
    return {group[by]: group["usage"]["input"] for group in report["groups"]}


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", [uuid7(2), "s1", uuid7(1)]),
        ("--limit 1", [uuid7(2)]),
        ("--agent claude", ["s1"]),
        ("--agent Claude-Code", ["s1"]),
        ("--agent openai-codex --model luna", [uuid7(1)]),
        ("--model LUNA", [uuid7(1)]),
        ("--model opus-4.6", ["s1"]),
        ("--project /work/pear", [uuid7(1)]),
        ("--project pear", [uuid7(2), uuid7(1)]),
        ("--since 2026-10-18 --timezone UTC", [uuid7(2), "s1"]),
        ("--until 2026-10-17 --agent claude --timezone UTC", []),
        ("--thread 01a20000-0002", [uuid7(2)]),
    ],
)
def test_filters_choose_threads(cli, home, flags, expected):
    assert listed(cli, home, *flags.split()) == expected


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("ls --thread 01a2", "ambiguous"),
        ("show --thread nothing", "no thread id starts or ends with"),
        ("usage --since 2026-10-19 --until 2026-10-17", "no time lies between"),
        ("usage --agent claud", "matches no agent in this history, which has claude, codex"),
        ("usage --model lnua", "matches no model in this history, which has claude-opus-4-6, gpt-5.5"),
        ("search x --project /work/peach", "matches no project"),
        ("ls --model=", "--model is empty"),
        ("usage --since 2999-01-01", "lies in the future"),
        ("ls --since 5ms", "is no time"),
        ("ls --since 3M", "minutes or months"),
        ("ls --since 2026/13/01", "is no time"),
        ("ls --since 10/11/2026", "is no time"),
        ("ls --timezone +25:00", "no known time zone"),
        ("ls --since soon", "is no time"),
        ("ls --since 99999999999d", "is no time"),
        ("usage --timezone Mars/Olympus", "no known time zone"),
        ("show --in everything", "is not one of user"),
    ],
)
def test_a_faulty_flag_is_refused(cli, home, arguments, cause):
    done = cli(*arguments.split(), home)
    assert (done.exit_code, cause in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("flag", "plain", "spellings"),
    [
        (
            "--since",
            "2026-10-19",
            ["2026/10/19", "2026.10.19", "20261019", "2026/10/19 9:00", "2026-10-19t09:00z"],
        ),
        ("--since", "2026-10-19", ["2026-10-19T18:59+09:00", " 2026-10-19 ", "2026-10-19T09"]),
        ("--until", "2026-10-09", ["2026/10/9"]),
        ("--until", "2026-09-30", ["2026-09", "2026/9"]),
        ("--timezone", "Asia/Tokyo", ["+09:00", "+0900", "+9", "UTC+9", "asia/tokyo", "Tokyo"]),
    ],
)
def test_options_are_taken_as_people_type_them(cli, home, flag, plain, spellings):
    expected = grouped(cli, home, "day", "--timezone", "UTC", flag, plain)
    assert expected != grouped(cli, home, "day", "--timezone", "UTC")
    for spelling in spellings:
        assert grouped(cli, home, "day", "--timezone", "UTC", flag, spelling) == expected


@pytest.mark.parametrize(
    "since", ["Today", "YESTERDAY", "7D", "2 weeks ago", "90 min", "1.5h", "1mo", "today 0:00"]
)
def test_a_time_ago_is_taken_in_any_case(cli, tmp_path, since):
    spending(
        tmp_path, ("2020-01-01T00:00:00Z", counters(100)), (datetime.now(UTC).isoformat(), counters(200))
    )
    assert grouped(cli, tmp_path, "agent", "--since", since) == {"codex": 200}


def test_a_real_agent_or_folder_without_threads_is_a_warning(cli, home):
    for flags, warning in (
        (("--agent", "codex"), "match no thread"),
        (("--project", home), "match no thread"),
    ):
        done = cli("ls", home / "projects", *flags, "--json")
        assert (done.exit_code, json.loads(done.stdout), warning in done.stderr) == (0, {"threads": []}, True)


def test_with_no_path_both_homes_are_read_with_the_names_codex_keeps(cli):
    assert "no thread here" in cli("ls").stderr
    codex = Path(os.environ["CODEX_HOME"])
    names = [{"id": spending(codex), "thread_name": name} for name in ("Draft", "Grafting")]
    (codex / "session_index.jsonl").write_text("\n".join(map(json.dumps, names)))
    Transcript().user("Count the trees.").reply("a", 1).save(Path(os.environ["CLAUDE_CONFIG_DIR"]))
    assert [thread.title for thread in pk.list_threads().threads] == ["Count the trees.", "Grafting"]


def test_days_are_cut_in_the_stated_zone(cli, home):
    assert grouped(cli, home, "day", "--timezone", "UTC") == {
        "2026-10-17": 300,
        "2026-10-18": 800,
        "2026-10-19": 400,
    }
    in_india = grouped(cli, home, "day", "--timezone", "Asia/Kolkata")
    assert in_india == {"2026-10-17": 100, "2026-10-18": 1000, "2026-10-19": 400}
    assert (
        "Days are in Asia/Kolkata." in cli("usage", home, "--by", "day", "--timezone", "Asia/Kolkata").stdout
    )


def test_a_day_or_period_may_begin_at_any_second(tmp_path):
    spending(tmp_path, ("2026-10-17T23:52:59Z", counters(100)), ("2026-10-17T23:53:00Z", counters(200)))
    days = pk.usage(tmp_path, by="day", timezone=timezone(timedelta(minutes=7))).groups
    assert [totals.usage.input for totals in days.values()] == [100, 200]
    edge = datetime(2026, 10, 17, 23, 53, tzinfo=UTC)
    assert pk.usage(tmp_path, since=edge).total.usage.input == 200
    assert pk.usage(tmp_path, until=edge).total.usage.input == 100


def test_spellings_of_one_windows_folder_are_one_project(cli, tmp_path):
    for thread, cwd in enumerate([r"\\?\C:\Farm", "c:/farm/", r"C:\Farmhouse"], 1):
        spending(tmp_path, (f"2026-10-1{9 - thread}T00:00:00Z", counters(100)), thread=thread, cwd=cwd)
    assert grouped(cli, tmp_path, "project") == {r"\\?\C:\Farm": 200, r"C:\Farmhouse": 100}
    assert listed(cli, tmp_path, "--project", r"C:\farm") == [uuid7(1), uuid7(2)]


def test_the_single_requests_add_up_to_the_total(home):
    catalog = open_catalog(home, Problems())
    tokens = [request.tokens for used in catalog.usages(catalog.threads) for request in used.requests]
    assert usage_of(sum_tokens(tokens)) == pk.usage(home).total.usage


def test_the_table_puts_children_under_parents_with_ids_that_can_be_typed(cli, tmp_path):
    parent = Rollout(1).start().event("user_message", message="Plant\x1b[2J\nrows.").reply("Done.").end()
    parent.save(tmp_path)
    Rollout(0x20, parent_thread_id=parent.id).turn("Dig.", "Dug.").save(tmp_path)
    _, first, second = cli("ls", tmp_path).stdout.splitlines()
    assert first.endswith("Plant␛[2J rows.")
    assert second.startswith("└ ")
    assert listed(cli, tmp_path, "--thread", second.split()[1]) == [uuid7(0x20)]


def test_ls_takes_the_prices_that_usage_takes(cli, home, monkeypatch):
    (home / "prices.toml").write_text('[[price]]\nmodel = "gpt-5.5"\ninput = 10000\noutput = 0\n')
    monkeypatch.setenv("PROMPTKIT_PRICES", str(home / "prices.toml"))
    assert json.loads(cli("ls", home, "--json").stdout)["threads"][0]["usage"]["cost_usd"] == "4"


def test_a_listed_thread_opens(home):
    (thread,) = pk.list_threads(home, agent="claude").threads
    assert next(thread.open().entries()).text == "Count the trees."


@pytest.mark.parametrize("command", ["ls", "usage"])
def test_the_turns_of_a_protocol_journal_are_not_called_requests(cli, tmp_path, command):
    turn = [{"type": "turn.started"}, {"type": "turn.completed", "usage": counters(100)}]
    events = [{"type": "thread.started", "thread_id": "t"}, *turn, *turn]
    (tmp_path / "exec.jsonl").write_text("".join(json.dumps(event) + "\n" for event in events))
    assert "2 turns" in cli(command, tmp_path / "exec.jsonl").stdout


def test_journals_count_through_their_threads():
    threads = pk.read(EXAMPLE).threads
    expected = {
        one.info.id: sum((request.usage for request in one.requests()), pk.Usage()) for one in threads
    }
    assert {id: totals.usage for id, totals in pk.usage(EXAMPLE).threads.items()} == expected


def test_a_capture_counts_only_where_there_is_no_history(cli, tmp_path):
    write_har(tmp_path / "wire.har", [posted(body("Hi."), thread="t1")])
    (tmp_path / "broken.har").write_text('{"log": {"entries": [')
    assert listed(cli, tmp_path) == ["t1"]
    spending(tmp_path)
    assert listed(cli, tmp_path) == [uuid7(1)]


def journal_of(path, thread, tokens):
    reply = {"id": "resp_1", "object": "response", "output": [], "usage": counters(tokens)}
    request = pk.Request(model="gpt-6-luna", input=[{"role": "user", "content": "Hi."}])
    with pk.Recorder(path) as recorder:
        recorder.record(
            request,
            sent=json.dumps(pk.frame(request).body),
            received=json.dumps(reply),
            thread=recorder.thread(thread),
        )


def test_two_histories_with_one_id_are_both_listed_counted_and_found(tmp_path):
    Transcript().user("Hi.").reply("a", 800).save(tmp_path)
    journal_of(tmp_path / "run.jsonl", "s1", 100)
    for _ in ("first", "from the cache"):
        report = pk.usage(tmp_path, by="day", since=datetime(2020, 1, 1))
        assert {id: totals.usage.input for id, totals in report.threads.items()} == {"s1": 800, "s1@2": 100}
        assert {hit.thread for hit in pk.search("Hi.", tmp_path).hits} == {"s1", "s1@2"}
    opened = {listed.id: listed.open().info.format for listed in pk.list_threads(tmp_path).threads}
    assert opened == {"s1": "claude", "s1@2": "journal"}
    assert {thread.info.id: thread.info.format for thread in pk.read(tmp_path).threads} == opened
    assert [used.info.id for used in open_catalog(tmp_path, Problems()).usages(["s1@2"])] == ["s1@2"]


def test_a_copy_or_backup_of_a_journal_counts_once(tmp_path):
    journal_of(tmp_path / "run.jsonl", "one", 100)
    (tmp_path / "backup.jsonl").write_bytes((tmp_path / "run.jsonl").read_bytes())
    journal_of(tmp_path / "run.jsonl", "two", 200)
    (tmp_path / "run copy.jsonl").write_bytes((tmp_path / "run.jsonl").read_bytes())
    assert {id: one.usage.input for id, one in pk.usage(tmp_path).threads.items()} == {"one": 100, "two": 200}


def test_show_says_why_a_folder_has_no_thread(cli, tmp_path):
    (tmp_path / "opencode.db").write_text("no database")
    done = cli("show", tmp_path)
    assert (done.exit_code, "is not a SQLite database" in done.stderr) == (2, True)


def test_history_outranks_the_traffic_that_a_journal_holds_of_it(tmp_path):
    thread = spending(tmp_path, ("2026-10-18T10:00:00Z", counters(800)))
    reply = {"id": "resp_1", "object": "response", "output": [], "usage": counters(100)}
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, json=reply))
    with (
        pk.Recorder(tmp_path / "proxy.jsonl") as recorder,
        httpx2.Client(event_hooks=recorder.hooks(), transport=transport) as client,
    ):
        client.post(
            "http://model.test/v1/responses",
            json={"model": "m", "input": []},
            headers={"thread-id": thread, "originator": "codex_exec"},
        )
    assert list(pk.usage(tmp_path / "proxy.jsonl").threads) == [thread]
    report = pk.usage(tmp_path)
    assert (report.total.usage.input, report.total.complete, report.problems) == (800, True, ())


def test_show_is_uncut_and_marks_what_a_reader_could_mistake(cli, tmp_path):
    long = "row " * 500
    parent = Rollout(1).turn(long, "[b]Planted.\x1b[31m")
    fork = Rollout(10, forked_from_id=parent.id).copy(parent).start().user("Water.").call("a", "wet")
    fork.user("Not so much.").call("b").end().turn("Uproot.", "Gone.").event(
        "thread_rolled_back", num_turns=1
    )
    shown = cli("show", fork.save(tmp_path)).stdout
    assert f"\n{long}\n" in shown
    assert "[b]Planted.␛[31m" in shown
    for heading in (
        "user [inherited]",
        "user [steering]",
        "tool call: run [no result]",
        "assistant [rolled back]",
    ):
        assert f"--- {heading}" in shown
    thread = json.loads(cli("show", tmp_path, "--own", "--in", "user", "--json").stdout)
    assert [entry["text"] for entry in thread["entries"]] == ["Water.", "Not so much.", "Uproot."]


def test_show_warns_only_of_the_threads_it_shows(cli, home):
    with (home / "projects/orchard/s1.jsonl").open("a") as file:
        file.write("{broken\n")
    assert cli("show", home, "--agent", "codex").stderr == ""
    assert cli("show", home).stderr.count("s1.jsonl:3: skipped") == 1


@pytest.mark.parametrize("on_terminal", [True, False])
def test_a_long_scan_shows_progress_only_on_a_terminal(home, capsys, monkeypatch, on_terminal):
    monkeypatch.setattr(progress, "_WORTH_SHOWING", 1)
    monkeypatch.setattr("sys.stderr.isatty", lambda: on_terminal)
    open_catalog(home, Problems(), progress.show_progress)
    assert ("Reading history: 0 of 0 MB (0%)" in capsys.readouterr().err) == on_terminal
