import copy
import gzip
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from promptkit.reading import read
from promptkit.records.errors import InputError
from promptkit.records.pointers import resolve
from tests.claude.script import OPENING, call, current, thinking, user


def busy_script():
    script = current()
    script.say("Zähle 𝒳\u2028.")
    script.log(user(OPENING, "Zähle 𝒳\u2028."), stored=[user(OPENING, "Zähle 𝒳\u2028.")])
    script.reply(thinking("Hm."), call("a", command="ls"), stop="tool_use")
    script.result("a", [{"type": "text", "text": "lone \ud800"}])
    script.attach("queued_command", "More.", prompt="More.")
    script.compact("Counted.", keep=[script.reply("Twelve.")])
    script.say("Thanks.")
    script.reply("Welcome.")
    return script


def everything(path):
    """Every answer of every thread, less the places of lines."""
    answers = []
    for thread in read(path).threads:
        answers += [thread.info.id, thread.steers(), [(entry.kind, entry.text) for entry in thread.entries()]]
        answers += [thread.context_around(checkpoint) for checkpoint in thread.checkpoints()]
        for request in thread.requests():
            rebuilt = thread.rebuild(request.index)
            assert all(resolve(rebuilt.body, pointer) is None for pointer in rebuilt.unknown)
            spans = [
                (span.pointer, span.start, span.end, span.origin.kind) for span in thread.origins(rebuilt)
            ]
            answers += [request, rebuilt, thread.check_digest(request.index), spans]
    return answers


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
        lambda text: text.encode("utf-16"),
        lambda text: ("\ufeff" + text).encode("utf-16-be"),
        lambda text: gzip.compress(text.encode()),
    ],
    ids=["bom", "crlf", "blank-lines", "utf-16", "utf-16-be", "gzip"],
)
def test_a_file_saved_again_under_another_name_reads_the_same(tmp_path, encode):
    script = busy_script()
    copied = tmp_path / "copy.txt"
    copied.write_bytes(encode(script.text()))
    assert everything(copied) == everything(script.save(tmp_path))


def fields(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(inner, dict | list):
            yield from fields(inner)


STRAY = st.sampled_from([None, 3, True, "", "main-2", "main-9", [], {}, [1], [{}], {"type": []}])


@given(changes=st.lists(st.tuples(st.integers(0, 10_000), STRAY), max_size=12))
def test_fields_of_the_wrong_type_never_raise(tmp_path_factory, changes):
    script = copy.deepcopy(busy_script())
    places = [place for record in script.records for place in fields(record)]
    for number, value in changes:
        holder, key = places[number % len(places)]
        holder[key] = copy.deepcopy(value)
    with suppress(InputError):
        assert everything(script.save(tmp_path_factory.mktemp("stray")))
