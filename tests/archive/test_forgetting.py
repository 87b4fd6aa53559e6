"""Text that has left history leaves the cache with the next command, whichever that is."""

import os
import shutil
import stat
from contextlib import suppress

import pytest

import promptkit as pk
from promptkit.archive.analysis import analyse
from promptkit.archive.catalog import refresh, store
from promptkit.archive.catalog.threads import open_catalog
from promptkit.archive.filters import Filter
from promptkit.files.folders import cache_folder
from promptkit.records.errors import InputError, Problems
from tests.archive.histories import Transcript
from tests.capture.test_other_formats import write_dump
from tests.support.rollouts import Rollout

SECRET = "zplantedvalue41c7"


def all_text(thread, prices, takes):
    return [entry.text for entry in thread.entries()]


def fill_cache(path):
    assert pk.search(SECRET, path).hits
    assert list(analyse(open_catalog(path, Problems()), Filter(), f"{__name__}:all_text", list[str]))
    assert holders()


def cache_files():
    return [path for path in cache_folder().rglob("*") if path.is_file()]


def holders():
    return [path.name for path in cache_files() if SECRET.encode() in path.read_bytes()]


def session():
    padded = Transcript("login").line("system", content="x" * 9000).user(f"Log in with {SECRET}")
    return padded.reply("a", 100).user("Go on. " * 2000).reply("b", 200)


@pytest.fixture
def home(tmp_path):
    Transcript("shop").user("Count the teapots.").reply("c", 400).save(tmp_path / "home")
    Rollout().turn("Count the cups.", "Two.").save(tmp_path / "home")
    return tmp_path / "home"


def delete(path):
    path.unlink()


def overwrite(path):
    before = path.stat()
    path.write_text(path.read_text().replace(SECRET, "x" * len(SECRET)))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def overwrite_and_resume(path):
    overwrite(path)
    with path.open("a") as file:
        file.write('{"type": "last-prompt", "sessionId": "login"}\n')


def cut_the_line(path):
    path.write_text("".join(line for line in path.read_text().splitlines(True) if SECRET not in line))


def empty(path):
    path.write_text("")


@pytest.mark.parametrize("remove", [delete, overwrite, overwrite_and_resume, cut_the_line, empty])
@pytest.mark.parametrize("next_on", ["", "sessions"])
def test_removed_text_leaves_the_cache_and_the_answers(home, remove, next_on):
    path = session().save(home)
    fill_cache(home)
    fill_cache(path)
    remove(path)
    pk.usage(home / next_on)
    assert holders() == []
    assert not any(SECRET in thread.title for thread in pk.list_threads(home).threads)
    assert (len(pk.search(SECRET, home).hits), len(pk.search("teapots", home).hits)) == (0, 1)


@pytest.mark.parametrize("remove", [shutil.rmtree, lambda folder: shutil.rmtree(folder / "projects")])
def test_a_command_that_finds_no_history_forgets_it_too(tmp_path, remove):
    session().save(tmp_path / "home")
    fill_cache(tmp_path / "home")
    remove(tmp_path / "home")
    with pytest.raises(InputError):
        pk.usage(tmp_path / "home")
    assert holders() == []


def test_a_command_that_is_refused_forgets_too(home, cli):
    path = session().save(home)
    fill_cache(home)
    path.unlink()
    assert cli("usage", "--since", "never").exit_code == 2
    assert holders() == []


def test_the_cache_of_a_relative_path_is_checked_from_any_folder(home, monkeypatch):
    path = session().save(home)
    monkeypatch.chdir(home)
    fill_cache("projects")
    monkeypatch.chdir(home / "sessions")
    pk.usage(".")
    assert holders()
    overwrite(path)
    pk.usage(".")
    assert holders() == []


def test_what_an_interrupted_scan_stored_is_forgotten(home, monkeypatch):
    path = session().save(home)
    with monkeypatch.context() as patch, suppress(ZeroDivisionError):
        patch.setattr(refresh, "_merge_relatives", lambda _: 1 / 0)
        pk.usage(home)
    assert holders()
    path.unlink()
    pk.usage(home)
    assert holders() == []


def test_a_cache_that_is_held_is_removed_whole(home, monkeypatch):
    path = session().save(home)
    fill_cache(home)
    path.unlink()
    monkeypatch.setattr(store, "_BUSY_SECONDS", 0)
    other = store.connect(store.cache_file([home]), "BEGIN IMMEDIATE")
    assert pk.usage(home).total.usage.input == 410
    other.close()
    assert holders() == []


def test_growth_keeps_every_index_and_removal_those_of_other_agents(home):
    def indexes():
        return {path.name.split(".")[1] for path in cache_files() if "words" in path.name}

    growing = session()
    path = growing.save(home)
    fill_cache(home)
    growing.user("More.").save(home)
    pk.usage(home)
    assert indexes() == {"claude-words", "codex-words"}
    path.unlink()
    pk.usage(home)
    assert indexes() == {"codex-words"}


@pytest.mark.skipif(os.name == "nt", reason="Windows has no modes")
def test_the_cache_is_private_in_a_folder_that_was_not(home):
    store.history_folder().mkdir(0o755, parents=True)
    session().save(home)
    fill_cache(home)
    assert stat.S_IMODE(store.history_folder().stat().st_mode) == 0o700
    assert {stat.S_IMODE(path.stat().st_mode) for path in cache_files()} == {0o600}


def test_text_scrubbed_from_a_captures_bodies_leaves_the_cache(tmp_path):
    dump = write_dump(tmp_path, ([{"role": "user", "content": SECRET}], "sdk"))
    fill_cache(dump)
    for body in dump.parent.glob("*.request.json"):
        body.write_text(body.read_text().replace(SECRET, "gone"))
    assert pk.list_threads(dump).threads[0].title == "gone"
    assert not holders()
