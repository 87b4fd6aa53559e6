import os
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from promptkit.cli.main import main
from tests.support.shared import SHARED

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Without the recordings, one skip stands for all the tests that need them."""
    if SHARED.is_dir():
        return
    missing = [item for item in items if item.get_closest_marker("shared")]
    items[:] = [item for item in items if item not in missing[1:]]
    if missing:
        missing[0].add_marker(
            pytest.mark.skip(f"{len(missing)} tests need the recordings in ../shared"), append=False
        )


@pytest.fixture(autouse=True)
def private_homes(tmp_path_factory, monkeypatch):
    """No test sees the developer's own history, cache or Codex."""
    root = tmp_path_factory.mktemp("homes")
    for name in ("HOME", "CODEX_HOME", "CLAUDE_CONFIG_DIR", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(root / name.lower()))
    for name in (
        "XDG_DATA_HOME",
        "XDG_CONFIG_HOME",
        "OPENCODE_DB",
        "PI_CODING_AGENT_DIR",
        "PI_CODING_AGENT_SESSION_DIR",
    ):
        monkeypatch.delenv(name, raising=False)
    folders = [folder for folder in os.get_exec_path() if not shutil.which("codex", path=folder)]
    monkeypatch.setenv("PATH", os.pathsep.join(folders))


@pytest.fixture
def cli():
    """Run a promptkit command; the result has `exit_code`, `stdout` and `stderr`."""
    return lambda *arguments: CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="session")
def codex_binary():
    """The real Codex 0.169.0, a development dependency."""
    return Path(pytest.importorskip("codex_cli_bin").bundled_codex_path())
