"""The query on the page about export gives what the page says."""

import re
from pathlib import Path

import duckdb

import promptkit as pk
from tests.exports.homes import MODEL, ROOT, prompt, reply, write_session

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    pattern = rf"^```{language}(?: (\S+))?\n(.*?)^```"
    return re.findall(pattern, (DOCS / page).read_text("utf-8"), re.DOTALL | re.MULTILINE)


def test_the_query_counts_a_run_once_however_often_it_was_exported(project, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("one.parquet", "two.parquet"):
        pk.export(project, name)
    (_, query), *_ = blocks("export.md", "sql")
    assert duckdb.connect().sql(query).fetchall() == [(MODEL, 2190, 42)]


def write_lossy_session(folder, id, turns):
    """Each request reads less from the cache than the one before it left there."""
    lines = [line for turn in range(turns) for line in (prompt("Go on."), reply(f"{id}{turn}", "Done."))]
    for turn, line in enumerate(lines[1::2]):
        line["message"]["usage"]["cache_creation_input_tokens"] = 9000 + turn * 200
    write_session(folder, id, lines)


def test_the_queries_over_two_machines_give_the_totals_of_context(project, tmp_path, monkeypatch):
    """One thread is on both, and the laptop, which exports last, has only its start."""
    monkeypatch.chdir(tmp_path)
    shared, own = ROOT.replace("1", "3"), ROOT.replace("1", "5")
    write_lossy_session(project, shared, 4)
    pk.export(project, "desktop.parquet")
    write_lossy_session(tmp_path / "laptop", shared, 2)
    for folder in (tmp_path / "laptop", project):
        write_lossy_session(folder, own, 3)
    monkeypatch.setattr("platform.node", lambda: "laptop")
    pk.export(tmp_path / "laptop", "laptop.parquet")

    report = pk.context(project)
    sources, causes = (duckdb.connect().sql(query).fetchall() for _, query in blocks("export.md", "sql")[1:])
    assert sum(carried for *_, carried, _ in sources) == report.input
    assert sum(cost for *_, cost in sources) == report.cost_usd > 0
    assert {(kind, label): carried for kind, label, carried, _ in sources if label is not None} == {
        (source.origin.kind, source.origin.label): source.carried for source in report.sources
    }
    assert sorted(causes, key=str) == sorted(
        ((cause.cause, cause.requests, cause.lost_tokens, cause.lost_usd) for cause in report.causes), key=str
    )
    assert report.lost_tokens > 0


def test_the_queries_keep_apart_two_machines_threads_of_one_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for machine in ("one", "two"):
        with pk.Recorder(f"{machine}.jsonl") as recorder:
            request = pk.Request(model=MODEL, input=[{"role": "user", "content": machine}])
            received = {"output": [], "usage": {"input_tokens": 900, "output_tokens": 5}}
            recorder.record(
                request, sent=pk.frame(request).body, received=received, thread=recorder.thread("main")
            )
        pk.export(f"{machine}.jsonl", f"{machine}.parquet")
    used, sources, _ = (duckdb.connect().sql(query).fetchall() for _, query in blocks("export.md", "sql"))
    assert (used, sum(carried for *_, carried, _ in sources)) == ([(MODEL, 1800, 10)], 1800)
