from decimal import Decimal

import pytest

from promptkit.files.text import read_json, read_text, read_toml
from promptkit.records.errors import InputError


def saved(folder, data):
    (folder / "file").write_bytes(data if isinstance(data, bytes) else data.encode())
    return folder / "file"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_file_with_a_byte_order_mark_reads_as_a_clean_one(tmp_path, encoding, ending):
    path = saved(tmp_path, f'\ufeffname = "naïve"{ending}rate = 0.1{ending}'.encode(encoding))
    assert read_toml(path, parse_float=Decimal) == {"name": "naïve", "rate": Decimal("0.1")}
    assert read_json(saved(tmp_path, f'\ufeff["naïve"]{ending}'.encode(encoding))) == ["naïve"]


@pytest.mark.parametrize(
    ("read", "data", "cause"),
    [
        (read_text, "one\ncafé".encode("cp1252"), "file:2: is not UTF-8 text"),
        (read_toml, "a = 1\nb = ?\n", "file:2: is not usable TOML: Invalid value"),
        (read_json, "[\n,]", "file:2: is not JSON: expecting value"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, read, data, cause):
    with pytest.raises(InputError, match=cause):
        read(saved(tmp_path, data))


@pytest.mark.parametrize("levels", [250, 200_000])
@pytest.mark.parametrize(
    ("read", "nested"),
    [
        (read_toml, lambda levels: "a = " + "[" * levels + "]" * levels),
        (read_toml, lambda levels: "a = " + "{a = " * levels + "1" + "}" * levels),
        (read_toml, lambda levels: "a." * levels + "a = 1"),
        (read_toml, lambda levels: "[" + '"a" . ' * levels + "a]"),
        (read_toml, lambda levels: "a = {b = 1, " + "a." * levels + "a = 1}"),
        (read_json, lambda levels: "[" * levels + "]" * levels),
    ],
)
def test_deep_nesting_is_refused(tmp_path, read, nested, levels):
    assert read(saved(tmp_path, nested(50)))
    with pytest.raises(InputError, match="nested deeper than the limit of 200 levels"):
        read(saved(tmp_path, nested(levels)))


def test_only_tables_and_lists_count_as_nesting(tmp_path):
    """From Python 3.13 a `Decimal` refers to its class, which leads to every object of the process."""

    class Number:
        def __init__(self, text):
            self.parts = [self]

    (tmp_path / "prices.toml").write_text("input = 0.5")
    assert read_toml(tmp_path / "prices.toml", parse_float=Number).keys() == {"input"}
