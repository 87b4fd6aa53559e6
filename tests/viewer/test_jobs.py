"""The five jobs that the viewer is for, each in at most eight keys on a screen of 80 by 24."""

from contextlib import asynccontextmanager

import pytest

from tests.support.shared import SHARED, needs_shared
from tests.viewer.drivers import in_event_loop, viewing
from tests.viewer.runs import DELIVERED_STEER, LOST_STEER, RARE_WORD, RULE, write_claude, write_shop


@asynccontextmanager
async def job(path):
    async with viewing(path) as user:
        yield user
    assert user.keys <= 8


@in_event_loop
async def test_find_a_thread_by_a_word_in_tool_output(tmp_path):
    write_shop(tmp_path)
    write_claude(tmp_path, "Water the ferns.", "Done.")
    async with job(tmp_path) as user:
        assert "Water the ferns." in user.screen
        await user.press("s")
        await user.type(RARE_WORD)
        await user.press("enter", "enter")
        assert user.viewer.page.thread.info.id == "shop"
        assert f"ledger row 30 {RARE_WORD}" in user.screen


@in_event_loop
async def test_open_request_4_and_trace_a_sentence_to_agents_md(shop):
    async with job(shop) as user:
        await user.press(":")
        await user.type("4")
        await user.press("enter", "/")
        await user.type("round a price")
        await user.press("enter")
        assert "Request 4 of 6" in user.screen
        assert "file · AGENTS.md" in user.screen
        assert user.viewer.page.main.selected().place == f"{shop / 'AGENTS.md'}:1"
        await user.press("tab", "x")
        assert f"3 {RULE}" in user.screen


@in_event_loop
async def test_find_why_the_cache_missed(shop):
    async with job(shop) as user:
        await user.press("f", "enter")
        assert "Request 3 broke the cache: tools changed" in user.screen
        assert "added browse" in user.screen
        assert "+ tool browse" in user.screen


@in_event_loop
async def test_see_what_a_compaction_dropped(shop):
    async with job(shop) as user:
        await user.press("f", "right", "enter")
        assert "Dropped" in user.screen
        assert "Why is the invoice a cent short?" in user.screen
        await user.press("right", "right", "right")
        assert RULE in user.viewer.page.main.selected().text()
        assert "Kept" in user.screen


@in_event_loop
async def test_see_whether_a_steering_message_reached_the_model(shop):
    async with job(shop) as user:
        await user.press("f", "right", "right")
        rows = user.screen.split("\n")
        outcomes = {
            steer: rows[row - 1]
            for steer in (DELIVERED_STEER, LOST_STEER)
            for row in range(24)
            if steer in rows[row]
        }
        assert "Reached the model in request 2" in outcomes[DELIVERED_STEER]
        assert "No request carried it" in outcomes[LOST_STEER]
        await user.press("enter", "G")
        assert "Request 2 of 6" in user.screen
        assert DELIVERED_STEER in user.screen


@needs_shared
@pytest.mark.parametrize(
    ("run", "keys", "shown"),
    [
        ("context", ["s", ["never alter retry"], "enter", "enter"], ["Transcript", "Rule 7092"]),
        (
            "context",
            [":", ["4"], "enter", "/", ["needs a naming test"], "enter"],
            ["file · project AGENTS.md"],
        ),
        (
            "multi-turn",
            ["f", "/", ["broke the cache"], "enter", "enter"],
            ["broke the cache: model", "The model changed from"],
        ),
        ("compaction", ["f", "right", "enter"], ["Dropped", "− custom_tool_call exec"]),
        ("steer", [":", ["01a2ac4b-de24"], "enter", "f"], ["No request carried it", "timezone risk"]),
    ],
    ids=["search", "trace", "cache", "compaction", "steering"],
)
@in_event_loop
async def test_the_same_jobs_on_recordings_of_codex(run, keys, shown):
    async with job(SHARED / "recordings/codex/0.177.3" / run) as user:
        for key in keys:
            await (user.press(key) if isinstance(key, str) else user.type(key[0]))
        assert [text for text in shown if text not in user.screen] == []
