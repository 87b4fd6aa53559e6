"""Recordings of real agents, which lie beside the checkout when they are at hand."""

from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared"

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the recordings in ../shared")


def shared_cases(pattern):
    """Parametrise `case` over the paths that match; with no recordings, the test is skipped."""
    paths = sorted(SHARED.glob(pattern))
    return pytest.mark.parametrize("case", paths, ids=[str(path.relative_to(SHARED)) for path in paths])
