import pytest

import promptkit as pk
from tests.support.rollouts import Rollout
from tests.support.upstream import write_binary


@pytest.fixture
def binary(tmp_path):
    return write_binary(tmp_path / "codex")


@pytest.fixture
def traced(tmp_path):
    """Blame a request that ends with these items; the result lists each span of theirs as text and origin."""

    def trace(*items, rollout=None, **sources):
        rollout = rollout or Rollout(model="apple")
        rollout.start()
        for item in items:
            rollout.item(item)
        path = rollout.reply("Done.").end().save(tmp_path / "home")
        blamed = pk.blame(pk.read(path, pk.Sources(**sources)).thread())
        prefix = "/input" if items else "/instructions"
        spans = (span for span in blamed.spans if span.pointer.startswith(prefix))
        return [(blamed.texts[span.pointer][span.start : span.end], span.origin) for span in spans]

    return trace
