"""Every run that is at hand opens, and every page of it draws."""

from promptkit import read
from tests.support.shared import SHARED, shared_parameters
from tests.viewer.drivers import TOUR, Headless, in_event_loop, viewing

RUNS = [
    *sorted(path.parent for path in SHARED.glob("recordings/**/truth.json")),
    *sorted(path for path in (*SHARED.glob("awkward/*"), *SHARED.glob("public/*")) if path.is_dir()),
]
NO_MODEL_TRAFFIC = SHARED / "public/mitmproxy+mitmproxy"


def over(runs):
    return shared_parameters("run", runs)


@over([run for run in RUNS if run != NO_MODEL_TRAFFIC])
def test_every_page_of_the_oldest_and_newest_thread_is_laid_out(run):
    ids = [thread.info.id for thread in read(run).threads]
    for id in {ids[0], ids[-1]}:
        view = Headless(run, thread=id, height=20)
        for command in (*TOUR, "threads"):
            assert view.run(command).text.strip()


@over(RUNS[::60])
@in_event_loop
async def test_the_app_draws_every_page(run):
    async with viewing(run, size=(160, 45)) as user:
        for key, title in (
            ("T", "Threads"),
            ("enter", "Transcript"),
            ("i", "Origins"),
            ("c", "Context"),
            ("f", "Findings"),
        ):
            await user.press(key)
            assert title in user.screen
