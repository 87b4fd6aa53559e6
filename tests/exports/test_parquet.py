import json
import sys
from datetime import datetime

import duckdb
import pytest

import promptkit as pk
from promptkit.exports.parquet import writer
from tests.exports.homes import FORK, ROOT, call, prompt, reply, result, write_codex_home, write_session
from tests.support.shared import SHARED, needs_shared

OWN = "FROM responses WHERE origin <> 'copied-context'"


@pytest.fixture
def tables(tmp_path):
    def tables(path, **options):
        database = duckdb.connect(config={"threads": 1})
        for file in pk.export(path, tmp_path / "out.parquet", **options).files:
            database.read_parquet(str(file)).create_view(file.stem)
        return lambda sql: database.sql(sql).fetchall()

    return tables


def schema():
    return json.loads((SHARED / "formats" / "agent-history.schema.json").read_bytes())


def test_each_response_counts_once_and_a_copy_stays_visible(tables, project):
    query = tables(project)
    assert query(f"SELECT count(*), sum(input_tokens), sum(total_tokens) {OWN}") == [(6, 2190, 2232)]
    assert query(f"SELECT response_id, input_tokens, origin FROM responses WHERE thread_id = '{FORK}'") == [
        ("msg_1", 115, "copied-context"),
        ("msg_2", 215, "copied-context"),
        ("msg_6", 615, "claude"),
    ]
    assert query("SELECT count(*) FROM responses ANTI JOIN turns USING (thread_id, turn_id)") == [(0,)]


def test_every_inherited_row_is_marked(tables, project):
    query = tables(project, thread=FORK)
    for table, copied, own in [
        ("turns", 1, 1),
        ("items", 5, 2),
        ("item_blobs", 5, 2),
        ("response_items", 6, 2),
    ]:
        counts = query(f"SELECT origin, count(*) FROM {table} GROUP BY 1 ORDER BY 1")
        assert counts == [("claude", own), ("copied-context", copied)]


def test_lineage_is_in_threads_and_edges(tables, project):
    query = tables(project)
    columns = "session_id, forked_from_id, parent_thread_id, lineage_depth, tokens_used"
    assert query(f"SELECT {columns} FROM threads ORDER BY created_at, tokens_used DESC") == [
        (ROOT, None, None, 0, 1088),
        (FORK, ROOT, None, 1, 622),
        (ROOT, None, ROOT, 0, 522),
    ]
    assert query("SELECT parent_thread_id, child_thread_id, kind FROM fork_edges") == [(ROOT, FORK, "fork")]
    assert query("SELECT count(*) FROM spawn_edges JOIN items ON agent_thread_id = child_thread_id") == [(1,)]
    assert query("SELECT count(*) FROM threads ANTI JOIN provenance USING (source_id)") == [(0,)]


def test_a_call_and_its_result_are_one_item(tables, project):
    columns = "command, status, duration_ms, output_bytes, item_json->>'aggregatedOutput'"
    own_commands = "item_type = 'commandExecution' AND items.origin = 'claude'"
    joined = f"FROM items JOIN item_blobs USING (thread_id, item_id) WHERE {own_commands} ORDER BY 1"
    assert tables(project)(f"SELECT {columns} {joined}") == [
        ("ls", "completed", 1000, 4, "a.py"),
        ("rm", "inProgress", None, None, None),
    ]


def test_replies_that_share_an_id_or_have_none_stay_apart(tables, tmp_path):
    write_session(tmp_path / "in", ROOT, [prompt("A."), reply("same", "One.")])
    write_session(tmp_path / "in", FORK, [prompt("B."), reply("same", "Two.", tokens=200)])
    assert tables(tmp_path / "in")(f"SELECT count(DISTINCT response_id), sum(input_tokens) {OWN}") == [
        (2, 330)
    ]


def test_times_are_utc_and_awkward_values_do_not_stop_it(tables, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "_GROUP_ROWS", 2)
    lines = [
        prompt("Cut \ud83d") | {"timestamp": "2026-03-01T19:00:00+09:00"},
        reply("m", call("c\ud83d", "mcp__tracker__find")),
        result("c\ud83d", "\0"),
    ]
    query = tables(write_session(tmp_path / "in", ROOT, lines))
    assert query("SELECT created_at, text FROM items LIMIT 1") == [(datetime(2026, 3, 1, 10), "Cut \\ud83d")]
    assert query("SELECT server, tool FROM items WHERE item_type = 'mcpToolCall'") == [("tracker", "find")]
    assert query("SELECT DISTINCT call_id FROM response_items WHERE call_id NOT NULL") == [("c\\ud83d",)]


def test_without_pyarrow_the_extra_is_named(cli, project, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    done = cli("export", project, "-o", tmp_path / "out.parquet")
    assert done.exit_code == 2
    assert "`parquet` extra" in done.stderr


@needs_shared
def test_columns_have_the_schemas_names_order_and_types(tables, project):
    query = tables(project)
    found = {name: [list(row[:2]) for row in query(f"DESCRIBE {name}")] for (name,) in query("SHOW TABLES")}
    assert found.keys() - schema()["tables"].keys() == {"ledger", "cache_losses"}
    assert found | schema()["tables"] == found


@needs_shared
@pytest.mark.parametrize("folder", ["recordings/codex", "recordings/claude", "recordings/acp", "awkward"])
def test_the_schemas_view_gives_the_totals_of_usage(tables, folder):
    case = SHARED / folder
    sums = "sum(input_tokens), sum(cached_input_tokens), sum(cache_write_input_tokens), sum(output_tokens)"
    total = pk.usage(case).total.usage
    assert total.input
    assert tables(case)(f"SELECT {sums} FROM ({schema()['views']['usage_events']})") == [
        (total.input, total.cached_input, total.cache_write, total.output)
    ]


def test_git_state_and_policies_come_from_either_agents_history(tables, tmp_path):
    write_codex_home(tmp_path / "in")
    write_session(tmp_path / "in", FORK, [prompt("Go.") | {"gitBranch": "fix", "permissionMode": "plan"}])
    query = tables(tmp_path / "in")
    assert query("SELECT git_branch, git_sha, git_origin FROM threads ORDER BY thread_id") == [
        ("main", "abc123", "https://git.test/repo"),
        ("fix", None, None),
    ]
    policies = query("SELECT approval_policy, sandbox_type FROM turns ORDER BY thread_id")
    assert policies == [("never", "read-only"), ("plan", None)]


@pytest.mark.parametrize(("folder", "archived"), [("sessions", False), ("archived_sessions", True)])
def test_an_archived_thread_is_marked(tables, tmp_path, folder, archived):
    home = write_codex_home(tmp_path / "home")
    (home / "sessions").rename(home / folder)
    assert tables(home)("SELECT archived FROM threads") == [(archived,)]


def test_a_disk_that_fills_as_the_tables_are_closed_leaves_the_earlier_export_whole(
    project, tmp_path, monkeypatch
):
    output = tmp_path / "out.parquet"
    before = {file: file.read_bytes() for file in pk.export(project, output, thread=FORK).files}
    close, closed = writer.pyarrow.parquet.ParquetWriter.close, []

    def fails_late(table):
        close(table)
        closed.append(table)
        if len(closed) == len(before):
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(writer.pyarrow.parquet.ParquetWriter, "close", fails_late)
    with pytest.raises(pk.InputError, match="No space"):
        pk.export(project, output)
    assert {file: file.read_bytes() for file in output.iterdir()} == before
