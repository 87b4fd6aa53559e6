import io
import json
from unittest import mock

import msgspec
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from promptkit.files import lines
from promptkit.files.lines import first_objects, line_starts, read_at, scan, scan_batches
from promptkit.files.text import MAX_NESTING
from promptkit.records.errors import Problems

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=6,
)
records = st.lists(st.dictionaries(st.text(max_size=4), values, max_size=3), max_size=6)
fragments = st.sampled_from(
    [b'{"n":1}\n', b'{"n":2}', b'{"n":"x"}\n', b'{"n":', b"\n", b"\0", b"\xff", b"[]\n"]
)
damaged_files = st.lists(st.tuples(fragments, st.integers(1, 70)), max_size=6).map(
    lambda runs: b"".join(fragment * times for fragment, times in runs)
)


class Numbered(msgspec.Struct):
    n: int = 0
    text: str = ""


def read(data, shape=dict):
    problems = Problems()
    found = [(line, record) for line, _, _, record in scan(io.BytesIO(data), "f", problems, shape)]
    return found, [(problem.line, problem.cause) for problem in problems]


def nested(levels):
    return b'{"a":' * levels + b"1" + b"}" * levels + b"\n"


@given(records, st.sampled_from(["\n", "\r\n", "\n\n"]))
def test_records_come_back_however_lines_end(written, ending):
    data = "".join(json.dumps(record, ensure_ascii=False) + ending for record in written).encode()
    found, problems = read(data)
    assert ([record for _, record in found], problems) == (written, [])


@given(records, st.binary(max_size=30), st.integers(0, 6))
def test_a_bad_line_costs_only_itself(written, junk, place):
    raws = [json.dumps(record).encode() for record in written]
    raws.insert(place, b"!" + junk.replace(b"\n", b"").replace(b"{", b""))
    found, problems = read(b"\n".join(raws) + b"\n")
    assert [record for _, record in found] == written
    assert {line for line, _ in problems} == {min(place, len(written)) + 1}


@given(damaged_files)
def test_every_record_can_be_read_again_at_its_offset(data):
    stream = io.BytesIO(data)
    for _, offset, length, record in list(scan(stream, "f", Problems(), dict)):
        assert read_at(stream, offset, length) == record


@given(damaged_files, st.integers(1, 1000))
@example(b'{"n":1}{"n":2}\n\n', 100)
@example(b'{"n":1},{"n":2}\n', 100)
@example(b'{"text":"a\nb"}\n{"n":1\n"text":""}\n', 100)
def test_batches_hold_what_a_scan_finds(data, batch_bytes):
    problems = Problems()
    with mock.patch.object(lines, "_BATCH_BYTES", batch_bytes):
        batches = list(scan_batches(io.BytesIO(data), "f", problems, Numbered))
    found, expected_problems = read(data, Numbered)
    assert [record for _, batch in batches for record in batch] == [record for _, record in found]
    assert [(problem.line, problem.cause) for problem in problems] == expected_problems
    assert (batches[-1][0] if batches else 0) == len(line_starts(io.BytesIO(data))) - 1


@pytest.mark.parametrize(
    ("line", "kept", "cause"),
    [
        (b'\0\0\0{"n":2}\n', [2], "NUL bytes; recovered 1"),
        (b'{"n":2}{"n":3}\n', [2, 3], "recovered 2 whole records"),
        (b'{"n":2,"text":"cut of{"n":3}\n', [3], "recovered 1 whole record"),
        (b'{"inner":{"n":2},"text":"cut\n', [], "invalid JSON"),
        (b'{"n":"two"}\n', [], "unexpected shape"),
        (b'{"n":"two"}{"n":3}\n', [3], "recovered 2"),
        (b'{"n":2,"text":"\xff"}\n', [2], "not UTF-8"),
    ],
)
def test_what_is_whole_in_a_damaged_line_is_kept(line, kept, cause):
    found, problems = read(b'{"n":1}\n' + line + b'{"n":9}\n', Numbered)
    assert [record.n for _, record in found] == [1, *kept, 9]
    assert problems[0][0] == 2
    assert cause in problems[0][1]


def test_a_last_line_cut_inside_a_character_is_reported_as_unfinished():
    assert read(b'{"n":1}\n{"text":"caf\xc3') == ([(1, {"n": 1})], [(2, "skipped an unfinished last line")])


def test_a_whole_number_written_with_a_point_is_no_damage():
    assert read(b'{"n":12.0}', Numbered) == ([(1, Numbered(n=12))], [])


def test_a_lone_surrogate_is_no_damage():
    assert read(rb'{"text":"\ud83d"}', Numbered) == ([(1, Numbered(text="\ud83d"))], [])


@pytest.mark.parametrize("levels", [MAX_NESTING + 1, 100_000])
def test_nesting_past_the_limit_is_refused(levels):
    found, problems = read(nested(MAX_NESTING) + nested(levels))
    assert [line for line, _ in found] == [1]
    assert problems == [(2, "skipped a record nested deeper than the limit of 200 levels")]


def test_a_line_past_the_limit_is_skipped_whole(monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE_BYTES", 1 << 20)
    found, problems = read(b'{"text":"' + b"x" * (3 << 20) + b'"}\n{"n":2}\n')
    assert (found, problems) == ([(2, {"n": 2})], [(1, "skipped a line over the limit of 1 MiB")])


def test_a_record_cut_by_the_end_of_a_sample_yields_no_piece_of_itself():
    assert list(first_objects(b'{"n":1}\n{"a":{"type":"t","timestamp":1},"b":"cu')) == [{"n": 1}]
