import pytest

from tests.exports.homes import write_project


@pytest.fixture
def project(tmp_path):
    return write_project(tmp_path / "history")
