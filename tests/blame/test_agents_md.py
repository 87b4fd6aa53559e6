from promptkit import Origin
from promptkit.agents.codex.origins.agents_md import split_agents_md

FRAMING = Origin(kind="upstream")
TEXT = "Be kind.\n\n--- project-doc ---\n\nUse tabs.\n\n\nTest first.\n"


def files(text, directory, home=None, listed=(), version="0.169.0"):
    split = split_agents_md(text, directory, FRAMING, home=home, listed=listed, version=version)
    pieces = [piece for piece in split if piece[0]]
    assert "".join(part for part, _ in pieces) == text
    return [(part, origin.label, origin.source) for part, origin in pieces if origin.kind == "file"]


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return f"{path}:1"


def test_history_alone_names_the_directory_and_no_file():
    assert files(TEXT, "/gone/src") == [
        ("Be kind.", "global AGENTS.md", "the Codex home"),
        ("Use tabs.\n\n\nTest first.\n", "project AGENTS.md", "/gone/src"),
    ]


def test_a_message_with_no_directory_is_global():
    assert files("Be kind.", None) == [("Be kind.", "global AGENTS.md", "the Codex home")]


def test_a_lone_file_is_the_projects_only_where_the_release_would_say_otherwise():
    assert files("Use tabs.", "/gone") == [("Use tabs.", "project AGENTS.md", "/gone")]
    assert files("Use tabs.", "/gone", version="0.120.0")[0][1] == "global or project AGENTS.md"


def test_a_journal_names_the_files_but_not_where_one_ends():
    listed = ["C:\\me\\.codex\\AGENTS.md", "C:\\gone\\AGENTS.md", "C:\\gone\\src\\AGENTS.md"]
    assert [source for *_, source in files(TEXT, "C:\\gone\\src", listed=listed)] == [
        listed[0],
        f"{listed[1]} and {listed[2]}",
    ]


def test_files_on_disk_that_still_match_split_the_text(tmp_path):
    sources = [
        write(tmp_path / "home/AGENTS.md", "Be kind.\n"),
        write(tmp_path / "work/AGENTS.md", "Use tabs.\n"),
        write(tmp_path / "work/src/AGENTS.override.md", "Test first.\n"),
    ]
    found = files(TEXT, str(tmp_path / "work/src"), tmp_path / "home")
    assert [(text, source) for text, _, source in found] == list(
        zip(["Be kind.", "Use tabs.\n", "Test first.\n"], sources, strict=True)
    )


def test_a_file_edited_since_is_named_if_no_other_can_be_meant(tmp_path):
    edited = write(tmp_path / "AGENTS.md", "Use")
    inner = write(tmp_path / "src/AGENTS.md", "Test first.\n")
    assert [place for _, *place in files(TEXT, str(tmp_path / "src"))[1:]] == [
        ["project AGENTS.md before an edit", edited],
        ["project AGENTS.md", inner],
    ]

    write(tmp_path / "src/AGENTS.md", "Test")
    assert [source for *_, source in files(TEXT, str(tmp_path / "src"))[1:]] == [str(tmp_path / "src")]


def test_a_file_that_codex_cut_short_is_named(tmp_path):
    source = write(tmp_path / "AGENTS.md", "A rule. " * 5000)
    assert [found for *_, found in files("A rule. " * 4096, str(tmp_path))] == [source]


def test_the_homes_file_is_told_even_under_a_projects_heading(tmp_path):
    source = write(tmp_path / "home/AGENTS.md", "Be kind.\n")
    assert files("Be kind.", "/gone", tmp_path / "home") == [("Be kind.", "global AGENTS.md", source)]


def test_a_trimmed_file_starts_at_its_first_line_of_text(tmp_path):
    write(tmp_path / "AGENTS.md", "\n\nBe kind.\n")
    assert files("Be kind.", None, home=tmp_path)[0][2] == f"{tmp_path / 'AGENTS.md'}:3"
