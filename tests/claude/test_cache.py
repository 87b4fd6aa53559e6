"""What a transcript tells of the cache beyond each reply's own counts and time."""

import pytest

import promptkit as pk
from tests.claude.script import Script


def counts(read, written, output=10, **fields):
    cache = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
    return {"input_tokens": 3, **cache, "output_tokens": output, **fields}


def turn(script, usage, *, seconds=0):
    script.say("Go on.")
    script.clock += seconds
    script.reply("Done.")
    script.records[-1]["message"]["usage"] = usage


@pytest.mark.parametrize(
    ("first_read", "next_read", "lost"),
    [(50_000, 51_860, [0, 0]), (0, 51_860, [50_000, 0]), (50_000, 50_000, [0, 1_860])],
)
def test_an_advisor_call_finds_the_cache_in_its_first_pass_and_leaves_it_in_its_last(
    tmp_path, first_read, next_read, lost
):
    passes = [
        counts(first_read, 51_260 - first_read, type="message"),
        counts(0, 0, type="advisor_message", model="claude-opus-4-8"),
        counts(51_260, 600, type="message"),
    ]
    script = Script()
    turn(script, counts(0, 50_000))
    turn(script, counts(first_read + 51_260, 51_860 - first_read, iterations=passes))
    turn(script, counts(next_read, 51_900 - next_read))
    answers = pk.cache_breaks(script.open(tmp_path))[1:]
    assert [(answer.lost_tokens, answer.cause) for answer in answers] == [(tokens, None) for tokens in lost]


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ((400, 30_000), (0, 10), "expired"),
        ((0, 10), (400, 30_000), None),
        ((0, 10), (7_200, 10), "expired"),  # the machine slept, and the request was sent again
    ],
)
def test_a_pause_is_timed_between_requests_and_not_between_replies(tmp_path, first, second, cause):
    script = Script()
    for seconds, output in (first, second):
        turn(script, counts(0, 50_000, output), seconds=seconds)
    assert pk.cache_breaks(script.open(tmp_path))[1].cause == cause
