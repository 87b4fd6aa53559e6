"""Recordings of real agents, which lie beside the checkout when they are at hand."""

from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared"

needs_shared = pytest.mark.shared


def shared_cases(pattern):
    """Parametrise `case` over the paths that match; with no recordings, the test is skipped."""
    paths = sorted(SHARED.glob(pattern))
    assert paths or not SHARED.is_dir(), f"nothing in {SHARED} matches {pattern}"
    return shared_parameters("case", paths)


def shared_parameters(name, paths):
    cases = [pytest.param(path, id=str(path.relative_to(SHARED)), marks=needs_shared) for path in paths]
    return pytest.mark.parametrize(name, cases or [pytest.param(SHARED, marks=needs_shared)])
