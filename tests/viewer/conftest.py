from types import SimpleNamespace

import pytest

from promptkit.viewers.model import open_thread
from promptkit.viewers.model.pages import threads
from tests.viewer.runs import write_shop


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    return write_shop(tmp_path_factory.mktemp("shop"))


@pytest.fixture(autouse=True)
def colour(monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """The viewer rests after slow reads and lists anew at times. Here time passes only when a test says."""
    clock = SimpleNamespace(now=1.0, monotonic=lambda: clock.now)
    for module in (open_thread, threads):
        monkeypatch.setattr(module, "time", clock)
    return clock
