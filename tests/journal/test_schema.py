import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from promptkit.journal.schema import SCHEMA, build_schema
from tests.support.journals import records

PUBLISHED = json.loads(SCHEMA.read_text("utf-8"))


def test_the_published_schema_is_that_of_the_records():
    Draft202012Validator.check_schema(PUBLISHED)
    assert json.loads(json.dumps(build_schema())) == PUBLISHED, "run: python -m promptkit.journal.schema"


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).with_name("stored").iterdir()), ids=lambda path: path.name
)
def test_any_validator_can_check_a_journal_line_by_line(path):
    validator = Draft202012Validator(PUBLISHED)
    assert [line for line in records(path) if not validator.is_valid(line)] == []


@pytest.mark.parametrize(
    "line",
    [
        {"promptkit_journal": 2},
        {"thread": "t", "request": 1},
        {"type": "request", "thread": "t", "request": 0},
        {"type": "wire", "wire": 1, "api": "chat"},
        {"type": "wire", "wire": 1, "api": "chat", "text": None},
        {"type": "item", "thread": "t", "item": {"hash": None}},
        {"type": "thread", "thread": "t", "relation": "fork"},
    ],
)
def test_the_schema_refuses_what_a_reader_would(line):
    assert not Draft202012Validator(PUBLISHED).is_valid(line)
