import os
import random
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from promptkit import InputError
from promptkit.inventory import upstream
from promptkit.inventory.binary import BinaryStrings, locate_binary
from promptkit.inventory.templates import Template, cut_template
from promptkit.inventory.upstream import read_binary
from tests.support.upstream import catalog_text, model, template_text, write_binary

LINUX = "vendor/x86_64-unknown-linux-musl"
GREETING = Template(path="greeting.md", starts=("Dear grower",), ends=("the end.\n", "fin."), limit=80)


@pytest.fixture
def package(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    package = tmp_path / "node_modules/@openai/codex"
    (package / "bin").mkdir(parents=True)
    (package / "bin/codex.js").write_text("#!/usr/bin/env node\n")
    return package


@pytest.mark.parametrize(
    "place",
    [
        f"../codex-linux-x64/{LINUX}/bin/codex",
        f"node_modules/@openai/codex-linux-x64/{LINUX}/bin/codex",
        f"{LINUX}/codex/codex",
    ],
)
def test_the_launcher_leads_to_this_machines_binary(package, place):
    write_binary(package / "vendor/aarch64-apple-darwin/codex/codex")
    binary = write_binary((package / place).resolve())
    assert locate_binary(package / "bin/codex.js") == binary


@pytest.mark.parametrize(
    "shim",
    [
        'exec node "$basedir/node_modules/@openai/codex/bin/codex.js" "$@"',
        '"%_prog%" "%dp0%\\node_modules\\@openai\\codex\\bin\\codex.js" %*',
    ],
)
def test_a_package_managers_shim_is_followed(package, tmp_path, shim):
    binary = write_binary(package / LINUX / "bin/codex")
    (tmp_path / "shim").write_text(shim)
    assert locate_binary(tmp_path / "shim") == binary


@pytest.mark.skipif(os.name == "nt", reason="needs an executable bit")
def test_a_bare_name_is_looked_up_on_path(tmp_path, monkeypatch):
    binary = write_binary(tmp_path / "bin/codex")
    binary.chmod(0o755)
    monkeypatch.setenv("PATH", str(binary.parent))
    assert locate_binary("codex") == binary.resolve()


@pytest.mark.parametrize(
    ("name", "cause"),
    [("bin/codex.js", "neither a native binary"), ("bin", "is a folder"), ("x", "no such file")],
)
def test_what_is_no_binary_is_refused(package, name, cause):
    with pytest.raises(InputError, match=cause):
        locate_binary(package / name)


def test_another_program_is_refused(tmp_path):
    (tmp_path / "ls").write_bytes(b"\x7fELF usage: ls [options]")
    with pytest.raises(InputError, match="is it Codex"):
        read_binary(tmp_path / "ls")


def test_the_release_comes_from_the_package_before_the_bytes(tmp_path):
    assert read_binary(write_binary(tmp_path / "a/codex")).release == "9.1.0"
    binary = write_binary(tmp_path / "b/bin/codex")
    (tmp_path / "b/package.json").write_text(
        '{"name": "@openai/codex", "version": "9.2.0-alpha.3-linux-x64"}'
    )
    assert read_binary(binary).release == "9.2.0-alpha.3"


def test_a_windows_build_with_crlf_is_read(tmp_path):
    prompt = template_text("compaction/prompt").replace("\n", "\r\n")
    found = read_binary(
        write_binary(tmp_path / "codex", prompt, catalog=catalog_text().replace("\n", "\r\n"))
    )
    assert [entry["slug"] for entry in found.models] == ["apple", "apple-mini"]
    assert [passage.text for passage in found.templates] == [prompt]


def test_a_look_alike_inside_the_catalog_is_no_template(tmp_path):
    catalog = catalog_text(model("apple", template_text("turn/interrupted")))
    names = [passage.name for passage in read_binary(write_binary(tmp_path / "c", catalog=catalog)).templates]
    assert names == ["compaction/prompt"]


def test_a_binary_is_scanned_once_until_it_changes(tmp_path, monkeypatch):
    scans, scan = [], upstream.scan_binary
    monkeypatch.setattr(upstream, "scan_binary", lambda binary: scans.append(binary) or scan(binary))
    binary = write_binary(tmp_path / "codex")
    assert read_binary(binary) == read_binary(binary)
    assert len(scans) == 1
    assert read_binary(write_binary(binary, release="9.10.0")).release == "9.10.0"


def test_prose_is_found_among_megabytes_of_code(tmp_path):
    noise, prose = random.Random(1).randbytes(2 << 20), b"Water the trees at dawn. " * 60
    (tmp_path / "big").write_bytes(noise + prose + noise + prose + b"A last word.")
    strings = BinaryStrings(tmp_path / "big")
    assert len(strings.data) < 100_000
    assert strings.file_offset(strings.data.find(b"A last word.")) == 2 * (len(noise) + len(prose))


@pytest.mark.parametrize(
    ("data", "text"),
    [
        (b"xDear grower, fin. Not this, the end.\n", "Dear grower, fin."),
        (b"Dear grower\0 cut short, fin.Dear grower, whole, fin.", "Dear grower, whole, fin."),
        (b"Dear grower, reworded." + b" A neighbour." * 9 + b"fin.", None),
        (b"Dear grower \xc0 a format string, fin.", None),
    ],
)
def test_a_template_ends_at_its_nearest_ending(data, text):
    assert cut_template(GREETING, data) == text


@given(st.binary(max_size=40), st.text("abc é🌳\n", max_size=12), st.binary(max_size=40))
def test_a_template_is_cut_from_any_surroundings(before, middle, after):
    text = f"Dear grower{middle}the end.\n"
    assert cut_template(GREETING, before + text.encode() + after) == text
