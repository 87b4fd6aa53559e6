import json
import os
import tomllib

import pytest

import promptkit as pk
from promptkit.exports import export as exporting
from promptkit.exports.export import file_name
from tests.exports.homes import FORK, ROOT, write_codex_home, write_project


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_markdown_goes_to_standard_output_by_default(cli, project):
    done = cli("export", project)
    assert done.stdout == cli("export", project, "-o", "-").stdout
    assert done.stdout.count("# Thread ") == 3
    assert done.stderr == ""


@pytest.mark.parametrize(
    ("arguments", "format", "files"),
    [
        (["out.MD"], "markdown", 1),
        (["out.jsonl"], "atif", 1),
        (["out.parquet"], "parquet", 19),
        (["out.txt", "--format", "markdown"], "markdown", 1),
        (["new/out", "--format", "markdown"], "markdown", 3),
        (["out", "--format", "atif"], "atif", 2),
        (["out", "--format", "native"], "native", 3),
    ],
)
def test_the_format_comes_from_the_suffix_or_the_flag(cli, project, tmp_path, arguments, format, files):
    name, *flags = arguments
    report = json.loads(cli("export", project, "--json", "-o", tmp_path / "to" / name, *flags).stdout)
    assert (report["format"], len(report["threads"]), report["secrets"]) == (format, 3, None)
    assert len(report["files"]) == len(contents(tmp_path / "to")) == files


def test_a_thread_comes_with_what_it_spawned_but_not_with_its_forks(project, tmp_path):
    threads = pk.export(project, tmp_path / "out.md", thread="1111").threads
    assert (len(threads), threads[0], FORK in threads) == (2, ROOT, False)


def test_a_native_copy_is_exact_and_takes_nothing_else_from_a_home(project, tmp_path):
    (project / ROOT / "subagents" / "agent-a1.meta.json").write_text("{}")
    wanted = contents(project)
    (project / "auth.json").write_text('{"key": "private"}')
    pk.export(project, tmp_path / "copy", format="native")
    assert contents(tmp_path / "copy") == wanted


def test_a_native_copy_of_a_fork_has_the_parent_that_it_needs(project, tmp_path):
    pk.export(project, tmp_path / "copy", format="native", thread=FORK)
    assert sorted(map(str, contents(tmp_path / "copy"))) == [f"{ROOT}.jsonl", f"{FORK}.jsonl"]


def test_with_no_path_the_users_homes_are_read(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "home"))
    write_project(tmp_path / "home" / "projects" / "-repo")
    assert cli("export", "--format", "native", "-o", tmp_path / "copy").exit_code == 0
    assert pk.usage(tmp_path / "copy").total == pk.usage().total


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-o", f"history/{ROOT}.jsonl"], "never overwrites"),
        (["-o", "history", "--format", "native"], "inside what is being copied"),
        (["-o", "history/copy", "--format", "native"], "inside what is being copied"),
        (["-o", ".", "--format", "native"], "new or empty folder"),
        (["-o", "home/notes/out.md"], "belongs to an agent"),
        (["-o", "out.pdf"], "tells no format"),
        (["--format", "parquet"], "name one with -o"),
        (["--json"], "name one with -o"),
        (["-o", "out.md", "--agent", "codex"], "none of the 3 threads matches"),
        (["-o", f"history/{ROOT}.jsonl/out.md"], "cannot be written"),
        (["-o", f"history/{ROOT}.jsonl", "--format", "parquet"], "is a file"),
    ],
)
def test_a_refused_export_writes_nothing(cli, project, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "home"))
    before = contents(tmp_path)
    done = cli("export", "history", *arguments)
    assert (done.exit_code, contents(tmp_path)) == (2, before)
    assert cause in done.stderr


def test_an_agents_folder_is_recognised_wherever_it_is(tmp_path):
    project = write_project(tmp_path / "elsewhere" / "projects" / "-repo")
    with pytest.raises(pk.InputError, match="belongs to an agent"):
        pk.export(project, project / "out.md")


@pytest.mark.skipif(os.name == "nt", reason="needs symbolic links and named pipes")
def test_a_link_to_an_input_is_refused_and_a_pipe_is_written_to(project, tmp_path):
    (tmp_path / "link.md").symlink_to(project / f"{ROOT}.jsonl")
    with pytest.raises(pk.InputError, match="never overwrites"):
        pk.export(project, tmp_path / "link.md")
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        pk.export(project, tmp_path / "pipe", format="markdown")
        assert pipe.read().startswith(b"# Thread")


def test_a_failed_export_leaves_the_earlier_one_whole(project, tmp_path, monkeypatch):
    def fill_the_disk(listed, source):
        yield b"half"
        raise OSError("No space left on device")

    pk.export(project, tmp_path / "to" / "out.md")
    before = contents(tmp_path / "to")
    monkeypatch.setattr(exporting, "markdown", fill_the_disk)
    with pytest.raises(pk.InputError, match="No space"):
        pk.export(project, tmp_path / "to" / "out.md")
    assert contents(tmp_path / "to") == before


@pytest.mark.parametrize(
    "name", ["notes.md", "notes.jsonl", "tables.parquet/items.parquet", f"folder/{FORK}.md"]
)
def test_only_an_earlier_export_is_replaced_without_force(cli, project, tmp_path, name):
    own = tmp_path / "to" / name
    own.parent.mkdir(parents=True)
    own.write_text('# Thread `safety`\n\n{"schema_version":"ATIF-v1.7"}')
    output = tmp_path / "to" / name.partition("/")[0]
    arguments = ["export", project, "-o", output, *([] if output.suffix else ["--format", "markdown"])]
    before = contents(tmp_path / "to")
    refused = cli(*arguments)
    assert (refused.exit_code, contents(tmp_path / "to")) == (2, before)
    assert "give --force" in refused.stderr
    assert cli(*arguments, "--force").exit_code == 0
    assert not own.read_bytes().startswith(b"# Thread `safety`")
    assert cli(*arguments).exit_code == 0


def test_force_does_not_replace_history(project):
    with pytest.raises(pk.InputError, match="never overwrites"):
        pk.export(project, project / f"{ROOT}.jsonl", force=True)


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions")
@pytest.mark.parametrize("format", ["markdown", "atif", "parquet", "native"])
def test_an_export_into_an_open_folder_is_for_its_owner_alone(project, tmp_path, format):
    (tmp_path / "out").mkdir(mode=0o755)
    pk.export(project, tmp_path / "out", format=format)
    assert {path.stat().st_mode & 0o077 for path in (tmp_path / "out").rglob("*")} == {0}


def test_a_failed_native_copy_leaves_nothing(project, tmp_path, monkeypatch):
    def fill_the_disk(path):
        yield b"half"
        if path.stem == FORK:
            raise OSError("No space left on device")

    monkeypatch.setattr("promptkit.exports.native.copying._bytes_of", fill_the_disk)
    with pytest.raises(pk.InputError, match="No space"):
        pk.export(project, tmp_path / "copy", format="native")
    assert not (tmp_path / "copy").exists()


def test_a_native_copy_of_no_file_fails(project, tmp_path, monkeypatch):
    def refuse(path):
        raise pk.InputError("cannot be read", path)

    monkeypatch.setattr("promptkit.exports.native.copying._bytes_of", refuse)
    with pytest.raises(pk.InputError, match="no file could be copied"):
        pk.export(project, tmp_path / "copy", format="native")


def test_a_copy_of_the_users_only_home_is_a_home_too(tmp_path, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(write_codex_home(tmp_path / "home")))
    pk.export(None, tmp_path / "copy", format="native")
    assert sorted(path.as_posix() for path in contents(tmp_path / "copy")) == [
        "config.toml",
        "sessions/run.jsonl",
    ]


def test_any_thread_id_makes_a_file_name_of_its_own():
    ids = ["../../escape", "a/b", "a:b", "A/B", "nul", "", "\ud800", "x" * 300, ROOT]
    names = [file_name(id, ".md") for id in ids]
    assert len({name.lower() for name in names}) == len(ids)
    assert all(name.isascii() and len(name) < 110 and not set(name[:-3]) & set("./\\:") for name in names)


@pytest.mark.parametrize("format", ["markdown", "native"])
def test_progress_runs_through_the_bytes_of_each_pass(cli, project, tmp_path, monkeypatch, format):
    reports = []
    monkeypatch.setattr("promptkit.cli.export.show_progress", lambda *report: reports.append(report))
    cli("export", project, "--redact", "--format", format, "-o", tmp_path / "out")
    size = sum(map(len, contents(project).values()))
    for label in ("Finding secrets", "Exporting"):
        done = [done for name, done, total in reports if (name, total) == (label, size)]
        assert 0 == done[0] < done[1] < done[2] < done[3] == size


def test_a_native_copy_keeps_the_settings_that_a_replay_needs_and_no_others(tmp_path):
    pk.export(write_codex_home(tmp_path / "home"), tmp_path / "copy", format="native", redact=True)
    config = tomllib.loads((tmp_path / "copy" / "config.toml").read_text())
    assert config == {
        "model_verbosity": "low",
        "tool_output_token_limit": 9000,
        "model_providers": {"my.gate": {"name": "Gate"}},
    }


@pytest.mark.parametrize("redact", [False, True])
@pytest.mark.parametrize("chosen", ["first", "second"])
def test_a_native_copy_of_one_thread_of_a_journal_holds_no_other(tmp_path, chosen, redact):
    with pk.Recorder(tmp_path / "run.jsonl") as recorder:
        for name in ("first", "second", "first", "second"):
            thread = recorder.thread(name)
            thread.add(f"The {name} matter. " * 90)
            request = pk.Request(model="m", instructions="Shared rules. " * 90, input=thread.context())
            recorder.record(request, sent=pk.frame(request).body, received={"output": []}, thread=thread)
    pk.export(tmp_path / "run.jsonl", tmp_path / "copy", format="native", thread=chosen, redact=redact)
    copy = tmp_path / "copy" / "run.jsonl"
    assert {word for word in ("first", "second") if word in copy.read_text()} == {chosen}
    report = pk.replay(copy)
    assert ([request.verdict for request in report.requests], list(report.problems)) == (["matched"] * 2, [])


def test_costs_follow_the_users_prices(cli, project, tmp_path):
    (model,) = {thread.model for thread in pk.list_threads(project).threads}
    (tmp_path / "p.toml").write_text(f'[[price]]\nmodel = "{model}"\ninput = 1000\noutput = 7000\n')
    exported = cli("export", project, "--format", "atif", "--prices", tmp_path / "p.toml").stdout
    costs = [json.loads(line)["final_metrics"]["total_cost_usd"] for line in exported.splitlines()]
    expected = pk.usage(project, prices=tmp_path / "p.toml").total.cost_usd
    assert sum(costs) == pytest.approx(float(expected)) != float(pk.usage(project).total.cost_usd)
