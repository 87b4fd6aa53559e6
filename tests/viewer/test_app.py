"""The Textual app, driven by keys and the mouse."""

import subprocess
import sys

import pytest

from promptkit.viewers.model.keys import COMMANDS
from promptkit.viewers.widgets import clipboard
from promptkit.wording.printable import printable
from tests.viewer.drivers import Headless, in_event_loop, viewing
from tests.viewer.runs import RARE_WORD, write_claude

HOSTILE = (
    "[b red [/x] [@click=app.quit]go[/] \x1b[2J\x1b]0;title\x07 \x9b31m \u202e \ud83d [a](http://x/\x1b)"
)


def colours(user):
    styles = (segment.style for strip in user.strips for segment in strip if segment.style)
    return {
        colour
        for style in styles
        for colour in (style.color, style.bgcolor)
        if colour and not colour.is_default
    }


@in_event_loop
async def test_recorded_text_is_never_markup_or_a_control_code(tmp_path):
    call = {"type": "tool_use", "id": "t1", "name": HOSTILE, "input": {HOSTILE: HOSTILE}}
    result = {"type": "tool_result", "tool_use_id": "t1", "content": HOSTILE}
    write_claude(tmp_path, HOSTILE, [call], [result], HOSTILE)
    async with viewing(tmp_path, size=(160, 45)) as user:
        assert "[b red [/x] [@click=app.quit]go[/] ␛[2J" in user.screen
        for key in ("y", "G", "i", "2", "4", "c", "f", "T"):
            await user.press(key)
            assert printable(user.screen) == user.screen
            assert not any(segment.style and segment.style.link for strip in user.strips for segment in strip)
        assert user.app.clipboard == printable(HOSTILE)


@in_event_loop
async def test_a_damaged_file_opens_with_a_visible_warning(tmp_path):
    path = write_claude(tmp_path, "Water the ferns.", "Done.")
    path.write_bytes(path.read_bytes().replace(b"\n", b'\n{"broken\n', 1))
    async with viewing(path) as user:
        assert "Done." in user.screen
        await user.click("1 warning")
        assert "invalid JSON" in user.screen
        assert user.viewer.page.main.selected().place == f"{path}:2"


@in_event_loop
async def test_the_mouse_selects_folds_opens_and_switches_tabs(shop):
    async with viewing(shop, size=(160, 45)) as user:
        await user.click("cat ledger.txt")
        await user.click("cat ledger.txt")
        assert RARE_WORD in user.screen
        await user.click("3 Fix it.")
        await user.click("Added.", times=2)
        assert "Request 4 of 6" in user.screen
        await user.click("2 Diff")
        assert "From request 3 to 4" in user.screen
        await user.click("c context")
        await user.click("90%")
        await user.click("▲2")
        assert "From request 1 to 2" in user.screen


@in_event_loop
async def test_typing_in_a_question_is_never_taken_for_commands(shop):
    async with viewing(shop) as user:
        await user.press("T", "/")
        await user.type("refunds qx")
        await user.press("backspace", "backspace", "enter")
        assert "1 of 2 threads" in user.screen
        await user.press("enter")
        assert "Refunds are sound." in user.screen


@in_event_loop
async def test_help_palette_theme_and_quit(shop):
    async with viewing(shop, size=(100, 70)) as user:
        await user.press("?")
        assert all(command.help in user.screen for command in COMMANDS.values())
        dark = colours(user)
        await user.press("ctrl+t")
        assert len(colours(user) - dark) > 3
        await user.press("escape", "ctrl+p")
        await user.type("context chart")
        await user.app.workers.wait_for_complete()
        await user.press("enter")
        await user.settle()
        assert "Input tokens" in user.screen
        await user.pilot.press("q")
    assert user.app.return_code == 0


@in_event_loop
async def test_no_color_leaves_no_colour_and_the_chart_still_reads(shop, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with viewing(shop) as user:
        await user.press("c")
        assert "F file" in user.screen
        assert colours(user) == set()


@in_event_loop
async def test_any_size_of_terminal_draws(shop):
    async with viewing(shop) as user:
        for key in "ic":
            await user.press(key)
            for size in ((1, 1), (12, 5), (250, 70)):
                await user.pilot.resize_terminal(*size)
                await user.settle()
            assert "Request 1 of 6" in user.screen


@pytest.mark.parametrize(
    "start", ["threads", "transcript", "inspect", "chart", "findings", "help", "warnings"]
)
def test_every_command_is_safe_on_every_page_and_changes_no_file(shop, start):
    before = {path: path.read_bytes() for path in shop.iterdir()}
    view = Headless(shop, height=8).run(start)
    pages = view.viewer.pages.copy()
    for command in COMMANDS:
        view.viewer.pages[:], view.viewer.question = pages, None
        view.run(command)
    assert {path: path.read_bytes() for path in shop.iterdir()} == before


@in_event_loop
async def test_a_result_that_arrives_while_quitting_is_let_go(shop):
    async with viewing(shop) as user:
        await user.press("q")
    user.app._update()
    assert user.app.return_code == 0


def test_the_model_starts_without_textual_or_pydantic():
    code = "import sys, promptkit.viewers.model.viewer; print({'textual', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_command_refuses_a_bad_path_and_a_pipe(cli, shop):
    for path, cause in (
        (shop / "absent", "no such file"),
        (shop / "AGENTS.md", "no thread"),
        (shop, "needs a terminal"),
    ):
        result = cli("view", path)
        assert (result.exit_code, cause in result.stderr) == (2, True)


@in_event_loop
async def test_a_click_on_a_crumb_returns_all_the_way_to_it(shop):
    async with viewing(shop, size=(160, 45)) as user:
        await user.press("i", "c", "f")
        assert "Threads › Why is the invoice a cent short? › Findings" in user.screen
        await user.click("Threads")
        assert len(user.viewer.pages) == 1


@in_event_loop
async def test_a_long_message_is_wrapped_and_not_cut(shop):
    async with viewing(shop, size=(30, 12)) as user:
        await user.press(":")
        await user.type("nobody")
        await user.press("enter")
        assert user.viewer.message in " ".join(user.screen.split())


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-ins are shell scripts")
def test_a_copy_goes_to_tmux_and_to_the_first_desktop_program_that_takes_it(tmp_path, monkeypatch):
    for name, status in (("tmux", 0), ("wl-copy", 0), ("xclip", 1), ("xsel", 0), ("clip.exe", 0)):
        (tmp_path / name).write_text(f'#!/bin/sh\n/bin/cat > "$0.got"\nexit {status}\n', encoding="utf-8")
        (tmp_path / name).chmod(0o755)
    for name in ("PATH", "TMUX", "DISPLAY"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    clipboard.copy("café")
    given = {path.stem: path.read_text("utf-8") for path in tmp_path.glob("*.got")}
    assert given == {"tmux": "café", "xclip": "café", "xsel": "café"}
