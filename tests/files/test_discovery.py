import os
from pathlib import Path

import pytest

from promptkit.agents.discovery import find, roots_of
from promptkit.files.folders import walk
from promptkit.records.errors import InputError, Problems
from tests.support.rollouts import Rollout


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("text")


def walked(root):
    return [Path(path).relative_to(root).as_posix() for path in walk(root, Problems())]


def test_files_come_in_name_order_at_any_depth(tmp_path):
    make(tmp_path, "b/deep/z", "a/y", "x", ".git/config", "a/tool-results/big.txt")
    assert walked(tmp_path) == ["x", "a/y", "b/deep/z"]


def test_a_plain_file_hides_its_compressed_twin(tmp_path):
    make(tmp_path, "a.jsonl", "a.jsonl.zst", "b.jsonl.zst")
    assert walked(tmp_path) == ["a.jsonl", "b.jsonl.zst"]


@pytest.mark.skipif(os.name == "nt", reason="needs links and named pipes")
def test_loops_of_links_broken_links_and_pipes_are_passed_over(tmp_path):
    make(tmp_path, "a/x")
    (tmp_path / "a/up").symlink_to(tmp_path)
    (tmp_path / "broken").symlink_to("nowhere")
    (tmp_path / "itself").symlink_to("itself")
    os.mkfifo(tmp_path / "pipe")
    assert walked(tmp_path) == ["a/x"]
    with pytest.raises(InputError, match="pipe or device"):
        roots_of(tmp_path / "pipe")


def test_with_no_path_the_homes_that_exist_are_read():
    assert find(None, Problems()).describe() == "no files"
    archived = Path(os.environ["CODEX_HOME"], "archived_sessions")
    archived.mkdir(parents=True)
    assert roots_of(None) == [archived]


def test_content_decides_the_format_and_the_rest_is_described(tmp_path):
    rollout = Rollout().save(tmp_path).rename(tmp_path / "notes.txt")
    make(tmp_path, "rollout-1.jsonl")
    found = find(tmp_path, Problems())
    assert found.files == {"codex": [rollout]}
    assert found.describe() == "1 codex file, 1 unrecognised (rollout-1.jsonl)"
