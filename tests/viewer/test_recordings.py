"""Every run that is at hand opens, and every page of it draws."""

import pytest

from promptkit import read
from tests.support.shared import SHARED, needs_shared
from tests.viewer.drivers import TOUR, Headless, in_event_loop, viewing

RUNS = [
    *sorted(path.parent for path in SHARED.glob("recordings/**/truth.json")),
    *sorted(path for path in (*SHARED.glob("awkward/*"), *SHARED.glob("public/*")) if path.is_dir()),
]


def over(runs):
    return pytest.mark.parametrize("run", runs, ids=[str(run.relative_to(SHARED)) for run in runs])


@over(RUNS)
def test_every_page_of_every_thread_is_laid_out(run):
    view = Headless(run, height=20)
    for thread in read(run).threads:
        view.run("threads").answer("go_to", thread.info.id)
        assert view.page.thread.info.id == thread.info.id
        for command in TOUR:
            assert view.run(command).text.strip()


@over(RUNS[::45])
@in_event_loop
async def test_the_app_draws_every_page(run):
    async with viewing(run, size=(160, 45)) as user:
        for key, title in (("T", "Threads"), ("enter", "Transcript"), ("i", "Origins"), ("c", "Context"), ("f", "Findings")):
            await user.press(key)
            assert title in user.screen
