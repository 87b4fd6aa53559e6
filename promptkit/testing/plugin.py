"""What pytest loads in every test suite. The rest of promptkit is imported only for a test that uses it."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from promptkit.testing.run import PlayedRun


def pytest_addoption(parser: "pytest.Parser") -> None:
    parser.getgroup("promptkit").addoption(
        "--promptkit-record",
        action="store_true",
        help="Record each missing run from its provider, and bless the changed requests of each stored one.",
    )


def pytest_configure(config: "pytest.Config") -> None:
    config.addinivalue_line(
        "markers",
        "promptkit(run=PATH, accept=PATH, allow_hosts=[HOST], redact=True): how a run is played and stored.",
    )


@pytest.fixture
def promptkit_run(
    request: "pytest.FixtureRequest",
    monkeypatch: "pytest.MonkeyPatch",
    tmp_path_factory: "pytest.TempPathFactory",
) -> Iterator["PlayedRun"]:
    """Play this test's stored run at the SDKs' base URLs, and fail the test if its requests differ."""
    from promptkit.testing.run import judged_run

    scratch: Path = tmp_path_factory.mktemp("promptkit")
    with judged_run(request, scratch) as run:
        for name, value in run.environment.items():
            monkeypatch.setenv(name, value)
        yield run
