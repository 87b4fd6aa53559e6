"""The findings that a user copies."""

import pytest

from tests.agents.pi_sessions import PiSession, call, text
from tests.viewer.drivers import Headless


@pytest.mark.parametrize("working_folder", ["bob", "elsewhere"])
def test_the_copied_command_finds_a_file_in_the_home_from_any_folder(tmp_path, monkeypatch, working_folder):
    session = PiSession("logged-thread")
    session.user("Read the log.")
    session.reply(call())
    session.result(text("A line of the log."))
    session.reply("It is short.")
    path = session.write(tmp_path / "bob" / "a folder")
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / working_folder)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "bob"))
    view, copied = Headless(path).run("findings"), []
    view.viewer.clipboard = copied.append
    view.run("copy")
    assert f" ~/'{path.relative_to(tmp_path / 'bob').as_posix()}' --thread logged-thread" in copied[0]
