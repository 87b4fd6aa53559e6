import pytest

import promptkit as pk
from tests.support.invented import history, write_har


@pytest.fixture
def replay(tmp_path):
    """Replay HAR entries against invented threads."""

    def run(entries, *threads):
        return pk.replay(write_har(tmp_path / "wire.har", entries), history=history(*threads))

    return run
