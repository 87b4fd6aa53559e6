import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import promptkit as pk
from promptkit.archive.catalog.threads import Catalog
from promptkit.archive.search import indexing, vocabulary
from promptkit.archive.search.words import fold, locate
from promptkit.files.folders import cache_folder
from tests.archive.histories import Transcript
from tests.support.rollouts import Rollout, message, uuid7

PICTURE = {"type": "image", "source": {"media_type": "image/png", "data": "QUFB"}}


@pytest.fixture
def home(tmp_path):
    rollout = Rollout().start().item(message("developer", "Follow AGENTS.md; never prune in May."))
    rollout.user("Wo ist die Straße?").call("a", "ECONNREFUSED 10.0.0.7:5432 ->\tnaïve 完成した").reply(
        "Cafe\u0301."
    )
    rollout.end().save(tmp_path)
    session = Transcript().user([{"type": "text", "text": "What is on this leaf?"}, PICTURE])
    session.tool("a", 1, {"command": "grep -rn scab_rate orchard/"}, "x" * 40_000 + "needle" + "y" * 9000)
    session.save(tmp_path)
    return tmp_path


def test_the_late_entries_of_a_long_thread_are_found(home, monkeypatch):
    monkeypatch.setattr(indexing, "_PLAIN_ROWS", 1)
    assert kinds("connref", home) == ["tool_result"]
    Rollout(9).turn("Graft it.", "A whip-and-tongue graft.").save(home)
    assert kinds("ongue", home) == ["assistant"]


def kinds(text, home, **options):
    return [hit.kind for hit in pk.search(text, home, **options).hits]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("agents.MD", ["context"]),
        ("connref", ["tool_result"]),
        ("0.0.7:54", ["tool_result"]),
        ("->", ["tool_result"]),
        ("NAÏVE", ["tool_result"]),
        ("成し", ["tool_result"]),
        ("STRASSE", ["user"]),
        ("café", ["assistant"]),
        ("ver prune in m", ["context"]),
        ("scab_rate", ["tool_call"]),
        ("leaf?\n[image", ["user"]),
        ("xneedley", ["tool_result"]),
        ("x" * 35_000 + "needle", ["tool_result"]),
        ("prune never", []),
        ("QUFB", []),
        ('" OR "may', []),
    ],
    ids=lambda value: str(value)[:20],
)
def test_any_part_of_what_a_transcript_shows_is_found(home, text, expected):
    assert kinds(text, home) == expected


@pytest.mark.parametrize("before", ["", "é", "ß" * 20_000, "e\u0301" * 3], ids=len)
def test_a_match_is_placed_in_the_text_as_written(before):
    text = before + " Straße."
    assert text[slice(*locate("strasse", text))] == "Straße"


texts = st.text(st.sampled_from('abAB ßİé\u0301完-_"\\\n*\0😀') | st.just("\ud800"), min_size=1, max_size=30)


@given(st.lists(texts, min_size=1, max_size=4), st.data())
def test_the_index_finds_exactly_what_reading_finds(tmp_path_factory, written, data):
    home, rollout = tmp_path_factory.mktemp("home"), Rollout().start()
    for number, text in enumerate(written):
        rollout.call(str(number), text)
    rollout.save(home)
    source = data.draw(st.sampled_from(written))
    start = data.draw(st.integers(0, len(source) - 1))
    wanted = source[start : data.draw(st.integers(start + 1, len(source)))].swapcase()
    entries = enumerate(pk.read(home).thread().entries())
    expected = [position for position, entry in entries if fold(wanted) in fold(entry.text)]
    assert [hit.entry for hit in pk.search(wanted, home).hits] == expected


@pytest.mark.parametrize("text", ["leaf", "scab", "straße", "prune in"])
def test_an_indexed_search_opens_no_thread(home, monkeypatch, text):
    expected = pk.search(text, home).hits
    monkeypatch.delattr(Catalog, "open")
    assert pk.search(text, home).hits == expected != ()


def test_the_index_keeps_no_copy_of_the_text(home):
    pk.search("leaf", home)
    codex, claude = (index.read_bytes() for index in cache_folder().rglob("*-words.sqlite"))
    for text in (b"prune in", b"this leaf", b"grep -rn"):
        assert text not in codex + claude


def test_a_text_that_no_record_holds_as_shown_is_still_found(tmp_path):
    tools = [{"name": f"tool{number}", "description": "Digs."} for number in range(100)]
    Rollout().start().item({"type": "additional_tools", "role": "developer", "tools": tools}).save(tmp_path)
    assert kinds("tool42: digs", tmp_path) == ["context"]


@pytest.mark.parametrize("limit", ["_MOST_ALTERNATIVES", "_MOST_BYTES_TO_SPLIT"])
def test_many_words_change_no_answer(home, monkeypatch, limit):
    monkeypatch.setattr(vocabulary, limit, 0)
    assert kinds("efuse", home) == ["tool_result"]
    Rollout(5).turn("They refused.", "Oh.").save(home)
    assert sorted(kinds("efuse", home)) == ["tool_result", "user"]


def test_inherited_text_is_found_once_and_in_the_fork_only_without_its_parent(tmp_path):
    parent = Rollout(1).turn("Graft the medlar.", "Done.")
    Rollout(10, forked_from_id=parent.id).copy(parent).turn("Next.", "Done.").save(tmp_path)
    assert [hit.thread for hit in pk.search("medlar", tmp_path).hits] == [uuid7(10)]
    parent.save(tmp_path)
    assert [hit.thread for hit in pk.search("medlar", tmp_path).hits] == [uuid7(1)]


def test_a_later_rollback_marks_an_indexed_hit(tmp_path):
    rollout = Rollout().turn("Hi.", "Hello.").turn("Fell the medlar.", "Felled.")
    assert [hit.rolled_back for hit in pk.search("medlar", rollout.save(tmp_path)).hits] == [False]
    rollout.event("thread_rolled_back", num_turns=1)
    assert [hit.rolled_back for hit in pk.search("medlar", rollout.save(tmp_path)).hits] == [True]


def test_the_command_narrows_and_places_its_hits(cli, home):
    hits = json.loads(
        cli("search", "e", home, "--in", "user,context", "--agent", "codex", "-n", 1, "--json").stdout
    )
    assert [(hit["thread"], hit["kind"], hit["line"]) for hit in hits["hits"]] == [(uuid7(1), "context", 4)]
    assert f"…{'x' * 60}needle{'y' * 100}…" in cli("search", "NEEDLE", home).stdout
    assert "no entry holds 'needle'" in cli("search", "needle", home, "--since", "2026-10-20").stderr
    assert cli("search", "", home).exit_code == 2
