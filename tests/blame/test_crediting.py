"""Text that was recorded with hooks alone is credited to files by its content."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from promptkit import InputError, Origin, Span
from promptkit.explain.crediting import credit_files
from promptkit.records.errors import Problems

RULE = "Keep all money in whole cents, and never round before the last step."
OTHER = "Ask before you delete anything that the tests do not make again."


@pytest.fixture
def credited(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def credited(text, files, origin=Origin(kind="runtime"), problems=None):  # noqa: B008
        for name, content in files.items():
            Path("prompts").mkdir(exist_ok=True)
            Path("prompts", name).write_bytes(content if isinstance(content, bytes) else content.encode())
        whole = Span(pointer="/p", start=0, end=len(text), origin=origin)
        spans = credit_files({"/p": text}, [whole], ["prompts"], Problems() if problems is None else problems)
        assert "".join(text[span.start : span.end] for span in spans) == text
        return [(text[span.start : span.end], span.origin.source.removeprefix("prompts/")) for span in spans]

    return credited


def test_each_file_gets_its_passage_and_line(credited):
    files = {"a.md": f"# Money\n\n{RULE}\n", "b.md": f"\ufeffOld.\r\n{OTHER}\r\n"}
    assert credited(f"{RULE}\nToday is Monday.\n{OTHER}", files) == [
        (f"{RULE}\n", "a.md:3"),
        ("Today is Monday.\n", ""),
        (OTHER, "b.md:2"),
    ]


def test_a_templates_values_are_not_its_own(credited):
    files = {
        "agent.j2": "You work on {{ project }}. Follow its rules:\n{{ rules }}\n",
        "rules.md": "Be brief.\n",
    }
    assert credited("You work on Tally. Follow its rules:\nBe brief.\n", files) == [
        ("You work on ", "agent.j2:1"),
        ("Tally", ""),
        (". Follow its rules:\n", "agent.j2:1"),
        ("Be brief.\n", "rules.md:1"),
    ]


def test_a_string_in_code_is_found_however_it_is_wrapped(credited):
    code = 'X = 1\nRULES = """\n    Keep all money in whole cents,\n'
    code += '    and never round before the \\"last\\" step.\n"""'
    assert credited(
        'Keep all money in whole cents, and never round before the "last" step.', {"p.py": code}
    ) == [
        ("Keep all money in whole cents, ", "p.py:3"),
        ('and never round before the "last" step.', "p.py:4"),
    ]


def test_text_without_spaces_is_found(credited):
    assert credited("你是小明的助手请用中文回答所有问题", {"zh.txt": "你是{name}的助手请用中文回答所有问题"})[
        1
    ] == ("小明", "")


def test_a_phrase_that_a_file_holds_by_chance_is_not_credited(credited):
    assert credited("Thank you. Keep all money.", {"a.md": f"{RULE}\nThank you.\n{OTHER}"}) == [
        ("Thank you. Keep all money.", "")
    ]


@pytest.mark.parametrize(
    "origin", [Origin(kind="model"), Origin(kind="tool"), Origin(kind="runtime", label="x")]
)
def test_a_known_origin_stands(credited, origin):
    assert credited(RULE, {"a.md": RULE}, origin) == [(RULE, "")]


def test_a_passage_in_two_files_goes_to_the_one_in_use_or_names_both(credited):
    files = {"a.md": RULE, "b.md": f"{RULE}\nUnused.\n{OTHER}"}
    assert {source for _, source in credited(f"{OTHER} And: {RULE}", files)} == {"b.md:3", "", "b.md:1"}
    whole = Span(pointer="", start=0, end=len(RULE), origin=Origin(kind="user"))
    (span,) = credit_files({"": RULE}, [whole], ["prompts"], Problems())
    assert span.origin.label == "prompts/a.md or prompts/b.md"


def test_what_cannot_be_a_source_is_said(credited):
    problems = Problems()
    assert credited(RULE, {"a.md": b"caf\xe9", "run.jsonl": RULE}, problems=problems) == [(RULE, "")]
    assert [problem.path for problem in problems] == ["prompts/a.md"]
    with pytest.raises(InputError, match="no such file or folder"):
        credit_files({}, [], ["promts"], problems)


PROSE = st.lists(st.sampled_from([RULE, OTHER, "a", " ", "\n", "{x}", "\\n", "==", "漢"]), max_size=9).map(
    "".join
)


@given(PROSE, PROSE)
def test_spans_tile_the_text_and_name_a_line_that_holds_their_start(tmp_path_factory, text, content):
    (path := tmp_path_factory.getbasetemp() / "source.md").write_text(content, "utf-8")
    whole = Span(pointer="", start=0, end=len(text), origin=Origin(kind="user"))
    spans = credit_files({"": text}, [whole], [path], Problems())
    assert "".join(text[span.start : span.end] for span in spans) == text
    for span in spans:
        if span.origin.kind == "file":
            assert text[span.start] in content.split("\n")[int(span.origin.source.rpartition(":")[2]) - 1]
