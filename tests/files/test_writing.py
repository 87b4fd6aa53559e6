import errno
import os

import pytest

from promptkit.files.writing import write_file, writing
from promptkit.records.errors import InputError


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return path.stat().st_mode & 0o777


def test_a_file_and_its_new_folders_are_private_from_the_first_byte(tmp_path):
    path = tmp_path / "a" / "b" / "file"
    with writing(path) as stream:
        (partial,) = path.parent.iterdir()
        assert mode(partial) == 0o600
        stream.write(b"text")
    assert [mode(path), mode(path.parent), mode(path.parent.parent)] == [0o600, 0o700, 0o700]
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], b"text")


def test_a_file_that_is_not_private_keeps_its_permissions(tmp_path):
    write_file(tmp_path / "lock", "one", private=False)
    assert mode(tmp_path / "lock") == 0o644
    (tmp_path / "lock").chmod(0o640)
    write_file(tmp_path / "lock", "two", private=False)
    assert mode(tmp_path / "lock") == 0o640


def test_a_full_disk_leaves_the_old_file_and_nothing_else(tmp_path):
    write_file(tmp_path / "file", "old")
    with (
        pytest.raises(InputError, match="file: cannot be written: No space"),
        writing(tmp_path / "file") as stream,
    ):
        stream.write(b"new")
        raise OSError(errno.ENOSPC, "No space")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_an_error_about_another_file_is_not_blamed_on_this_one(tmp_path):
    with pytest.raises(FileNotFoundError), writing(tmp_path / "copy"):
        (tmp_path / "absent").read_bytes()


def test_a_link_is_followed(tmp_path):
    (tmp_path / "link").symlink_to("file")
    write_file(tmp_path / "link", "text")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "file").read_text() == "text"


@pytest.mark.parametrize("name", [".", "file/inner", "file/deeper/inner"])
def test_a_place_that_can_hold_no_file_is_named(tmp_path, name):
    write_file(tmp_path / "file", "old")
    with pytest.raises(InputError) as raised:
        write_file(tmp_path / name, "text")
    assert raised.value.path == tmp_path / name
