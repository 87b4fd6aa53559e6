from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from promptkit.cli.main import main

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def private_homes(tmp_path_factory, monkeypatch):
    """No test sees the developer's own history or cache."""
    root = tmp_path_factory.mktemp("homes")
    for name in ("CODEX_HOME", "CLAUDE_CONFIG_DIR", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(root / name.lower()))


@pytest.fixture
def cli():
    """Run a promptkit command; the result has `exit_code`, `stdout` and `stderr`."""
    return lambda *arguments: CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="session")
def codex_binary():
    """The real Codex 0.169.0, a development dependency."""
    return Path(pytest.importorskip("codex_cli_bin").bundled_codex_path())
