import gzip

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from promptkit.files import streams
from promptkit.files.streams import open_decoded, open_forward, read_start, read_whole
from promptkit.records.errors import InputError, Problems

TEXT = '{"text": "naïve 完成 😀"}\n' * 9000
COMPRESSIONS = [bytes, gzip.compress, zstandard.compress]
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16"]


def saved(folder, data):
    (folder / "file").write_bytes(data)
    return folder / "file"


@pytest.mark.parametrize("compress", COMPRESSIONS)
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_any_encoding_and_compression_gives_the_same_bytes(tmp_path, encoding, compress):
    path, problems = saved(tmp_path, compress(TEXT.encode(encoding))), Problems()
    for opener in (open_decoded, open_forward):
        with opener(path, problems) as stream:
            first = stream.readline()
            assert stream.tell() == len(first)
            assert (first + stream.read()).decode() == TEXT
    assert read_start(path, 9).startswith(b'{"text')
    assert not problems


@given(st.text(), st.sampled_from(ENCODINGS), st.sampled_from(COMPRESSIONS))
def test_any_text_survives(tmp_path_factory, text, encoding, compress):
    record = '{"t": ' + text
    path = saved(tmp_path_factory.getbasetemp(), compress(record.encode(encoding)))
    assert read_whole(path, Problems()).decode() == record


def test_binary_data_is_not_taken_for_utf16(tmp_path):
    data = b"\x0d\x00\x36\x00\x00\x00\x00\x00rest"
    assert read_whole(saved(tmp_path, data), Problems()) == data


def test_every_frame_of_an_appended_zstd_file_is_read(tmp_path):
    path = saved(tmp_path, zstandard.compress(b"one\n") + zstandard.compress(b"two\n"))
    assert read_whole(path, Problems()) == b"one\ntwo\n"


@pytest.mark.parametrize("compress", COMPRESSIONS[1:])
def test_a_cut_compressed_file_keeps_its_start_and_is_reported(tmp_path, compress):
    text = b"".join(b"line %d\n" % number for number in range(100_000))
    problems = Problems()
    kept = read_whole(saved(tmp_path, compress(text)[:-2000]), problems)
    assert kept
    assert text.startswith(kept)
    assert ["compressed data is damaged" in problem.cause for problem in problems] == [True]


def test_decompressing_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "MAX_DECOMPRESSED_BYTES", 1 << 20)
    with pytest.raises(InputError, match="decompresses past the limit"):
        open_decoded(saved(tmp_path, zstandard.compress(b" " * (4 << 20))), Problems())


def test_a_bomb_is_refused_long_before_the_size_limit(tmp_path):
    path = saved(tmp_path, zstandard.compress(b" " * (16 << 20)) * 4000)
    with pytest.raises(InputError, match="2000 times its size"), open_forward(path, Problems()) as stream:
        while stream.read(1 << 20):
            assert stream.tell() < 600 << 20


def test_an_unreadable_file_is_named(tmp_path):
    with pytest.raises(InputError, match="absent: cannot be read"):
        open_decoded(tmp_path / "absent", Problems())
