"""The cache may cost time, and never changes an answer."""

import os
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import promptkit as pk
from promptkit.archive.catalog import store, surveys, workers
from promptkit.files.folders import cache_folder
from tests.archive.histories import OldRollout, Transcript
from tests.support.rollouts import Rollout


@pytest.fixture
def home(tmp_path):
    parent = OldRollout(1).answer(100).start().call("a", "a ripe quince").end()
    path = parent.save(tmp_path)
    path.write_text(path.read_text().replace("\n", "\n{broken\n", 1))
    OldRollout(10, forked_from_id=parent.id).copy(parent).answer(200).save(tmp_path)
    Transcript().user("Any quinces?").reply("a", 400).save(tmp_path)
    return tmp_path


def answers(home):
    report = pk.usage(home)
    return report.total, report.threads, list(report.problems), pk.search("quince", home).hits


def cache_files():
    return sorted(cache_folder().rglob("*.sqlite"))


def uncached(home):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", os.devnull)
        return answers(home)


def test_a_warm_run_repeats_answers_and_warnings(home):
    total, _, problems, hits = cold = answers(home)
    assert (total.usage.input, len(problems), len(hits)) == (710, 1, 2)
    assert answers(home) == cold == uncached(home)


def test_a_warm_run_loads_no_reader_and_no_price_list(home):
    answers(home)
    script = f"import sys, promptkit as pk; pk.search('quince', {str(home)!r}); pk.usage({str(home)!r})"
    loaded = subprocess.run(
        [sys.executable, "-c", script + "; print(*sys.modules)"], capture_output=True, text=True, check=True
    )
    loaded = loaded.stdout.split()
    assert not {"pydantic", "genai_prices"} & set(loaded)
    of_agents = {
        name.split(".")[3] for name in loaded if name.startswith("promptkit.agents.") and name.count(".") > 2
    }
    assert of_agents == {"agent", "home"}


@settings(max_examples=25)
@given(st.booleans(), st.lists(st.floats(0.3, 1), min_size=1, max_size=3))
def test_a_file_that_grows_by_any_steps_reads_as_if_whole(tmp_path_factory, is_codex, shares):
    home = tmp_path_factory.mktemp("home")
    rollout = OldRollout().answer(100).count(100, total=100).start().call("a", "quince").end().answer(200)
    session = Transcript().user("Hi.").reply("a", 9, stop=None).reply("a", 9, 5).tool("b", 20, {}, "quince")
    path = (rollout if is_codex else session.reply("c", 40)).save(home)
    whole = path.read_bytes() + b"{broken\n"
    for number, share in enumerate(sorted(shares)):
        start = whole[: int(len(whole) * share)]
        path.write_bytes(start if number % 2 else start[: start.rfind(b"\n") + 1])
        answers(home)
    path.write_bytes(whole)
    assert answers(home) == uncached(home)


def test_only_the_new_lines_of_a_growing_file_are_read(tmp_path, monkeypatch):
    rollout = OldRollout().answer(100)
    known = len(rollout.records)
    pk.usage(rollout.save(tmp_path))
    starts, scan = [], surveys.scan_batches
    monkeypatch.setattr(
        surveys,
        "scan_batches",
        lambda *given, **options: starts.append(options["first_line"]) or scan(*given, **options),
    )
    assert pk.usage(rollout.answer(200).save(tmp_path)).total.usage.input == 300
    assert starts == [known + 1]


def test_files_that_are_rewritten_removed_or_added_are_followed(home):
    answers(home)
    OldRollout(1).answer(300).answer(300).answer(300).answer(300).save(home)
    assert answers(home) == uncached(home)
    (home / "projects/orchard/s1.jsonl").unlink()
    assert answers(home) == uncached(home)
    Rollout(30).turn("A quince, please.", "Here.").save(home)
    assert answers(home) == uncached(home)
    assert [hit.excerpt for hit in answers(home)[-1]] == ["A quince, please."]


def flip_stored_bytes(file):
    data = file.read_bytes()
    file.write_bytes(
        data.replace(b"gpt-5.5", b"gpt-5.4")
        .replace(b"quinces ", b"quartzs ")
        .replace(b"tool_result", b"tool_resulx")
    )


@pytest.mark.parametrize(
    "spoil",
    [
        lambda file: file.write_bytes(b"not a database"),
        lambda file: file.write_bytes(file.read_bytes()[:5000]),
        lambda file: (file.unlink(), file.mkdir()),
        flip_stored_bytes,
    ],
)
def test_a_spoilt_cache_changes_nothing(home, spoil):
    expected = answers(home)
    assert len(cache_files()) == 3
    for file in cache_files():
        spoil(file)
    assert answers(home) == answers(home) == expected


@pytest.mark.parametrize("lock", ["IMMEDIATE", "EXCLUSIVE"])
def test_a_cache_that_another_command_holds_changes_nothing_and_is_kept(home, monkeypatch, lock):
    answers(home)
    monkeypatch.setattr(store, "_BUSY_SECONDS", 0)
    Rollout(30).turn("A quince, please.", "Here.").save(home)
    files = cache_files()
    with ExitStack() as held:
        for file in files:
            held.enter_context(closing(sqlite3.connect(file))).execute(f"BEGIN {lock}")
        assert answers(home) == uncached(home)
    assert cache_files() == files


def test_a_cache_that_other_code_wrote_is_replaced(home, monkeypatch):
    expected, old = answers(home), cache_files()
    monkeypatch.setattr(store, "_code_digest", lambda: "newer")
    assert answers(home) == expected
    assert len(cache_files()) == 3
    assert not set(old) & set(cache_files())


@pytest.mark.parametrize("start_method", ["fork", "spawn"] if sys.platform == "linux" else ["spawn"])
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_several_processes_give_what_one_gives(home, monkeypatch, start_method):
    expected = uncached(home)
    monkeypatch.setattr(workers, "_WORTH_PROCESSES", 0)
    monkeypatch.setattr(workers, "_BATCH_BYTES", 0)
    monkeypatch.setattr(workers, "_start_method", lambda: start_method)
    assert answers(home) == expected


def test_commands_that_start_together_agree(home):
    command = [sys.executable, "-m", "promptkit", "search", "quince", home, "--json"]
    running = [subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) for _ in range(3)]
    assert [process.communicate()[0].count(b'"excerpt"') for process in running] == [2, 2, 2]
    assert answers(home) == uncached(home)
