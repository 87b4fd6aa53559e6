"""The examples on the pages about templates, framings and export give what the pages print."""

import re
from pathlib import Path

import duckdb
import pytest

import promptkit as pk
from tests.exports.homes import MODEL

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    pattern = rf"^```{language}(?: (\S+))?\n(.*?)^```"
    return re.findall(pattern, (DOCS / page).read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", ["templates.md", "framings.md"])
def test_python_examples_print_what_follows_them(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, text in blocks(page, "jinja"):
        Path(name).parent.mkdir()
        Path(name).write_text(text, "utf-8")
    exec("".join(code for _, code in blocks(page, "python")), {})
    assert capsys.readouterr().out == "".join(text for _, text in blocks(page, "text")) != ""


def test_the_query_counts_a_run_once_however_often_it_was_exported(project, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("one.parquet", "two.parquet"):
        pk.export(project, name)
    ((_, query),) = blocks("export.md", "sql")
    assert duckdb.connect().sql(query).fetchall() == [(MODEL, 2190, 42)]
