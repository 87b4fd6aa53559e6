import pytest

import promptkit as pk
from tests.support.invented import (
    InventedThread,
    body,
    conversation,
    history,
    message,
    posted,
    socket,
    write_har,
)

BODIES = conversation(4)


def outcome(report):
    return [(request.index, request.verdict) for request in report.requests]


def tampered(sent):
    items = sent["input"]
    return {
        "dropped": sent | {"input": items[:-2] + items[-1:]},
        "swapped": sent | {"input": [*items[:-2], items[-1], items[-2]]},
        "model": sent | {"model": "other"},
        "space": sent | {"input": [message("question 1 "), *items[1:]]},
    }


def test_response_ids_pair_whatever_the_order(replay):
    thread = InventedThread(BODIES[:2], facts={n: {"response_id": f"r{n}"} for n in (1, 2)})
    report = replay([posted(BODIES[0], response_id="r2"), posted(BODIES[0], response_id="r1")], thread)
    assert outcome(report) == [(2, "differs"), (1, "matched")]


@pytest.mark.parametrize("thread", ["t1", None])
@pytest.mark.parametrize("how", tampered(BODIES[1]))
@pytest.mark.parametrize("place", [2, 3, 4])
def test_a_tampered_request_differs_there_and_only_there_with_no_ids(replay, thread, how, place):
    sent = [tampered(each)[how] if n == place else each for n, each in enumerate(BODIES, 1)]
    report = replay([posted(each, thread=thread) for each in sent], InventedThread(BODIES))
    assert outcome(report) == [(n, "differs" if n == place else "matched") for n in (1, 2, 3, 4)]
    assert report.exit_status == 1


def test_requests_that_all_differ_keep_their_order(replay):
    report = replay([posted(each | {"model": "other"}) for each in BODIES], InventedThread(BODIES))
    assert outcome(report) == [(n, "differs") for n in (1, 2, 3, 4)]


def test_failed_attempts_and_identical_retries_pair_with_the_request_they_repeat(replay):
    entries = [posted(BODIES[0], status=500), posted(BODIES[0]), posted(BODIES[0]), posted(BODIES[1])]
    assert outcome(replay(entries, InventedThread(BODIES[:2]))) == [(1, "matched")] * 3 + [(2, "matched")]


@pytest.mark.parametrize("place", [0, 1])
def test_of_two_attempts_only_the_tampered_one_differs(replay, place):
    sent = [BODIES[1] | ({"model": "other"} if n == place else {}) for n in (0, 1)]
    entries = [posted(BODIES[0]), posted(sent[0], status=500), posted(sent[1])]
    expected = [(2, "differs" if n == place else "matched") for n in (0, 1)]
    assert outcome(replay(entries, InventedThread(BODIES[:2])))[1:] == expected


@pytest.mark.parametrize("status", [200, 400])
def test_a_request_that_history_lacks_is_not_forced_onto_a_neighbour(replay, status):
    extra = posted(body(*BODIES[1]["input"], "never saved"), status=status)
    entries = [posted(BODIES[0]), posted(BODIES[1]), extra, posted(BODIES[2])]
    report = replay(entries, InventedThread(BODIES))
    assert outcome(report) == [(1, "matched"), (2, "matched"), (None, "unverifiable"), (3, "matched")]
    assert (report.exit_status, report.uncaptured) == (3, (("t1", 4),))


def test_another_run_s_history_accounts_for_nothing(replay):
    report = replay([posted(BODIES[2] | {"prompt_cache_key": "t2"}, thread="t2")], InventedThread(BODIES))
    assert outcome(report) == [(None, "unverifiable")]
    assert "No history of thread t2" in report.requests[0].notes[0]


def test_a_capture_may_start_late(replay):
    report = replay([posted(BODIES[2]), posted(BODIES[3])], InventedThread(BODIES))
    assert outcome(report) == [(3, "matched"), (4, "matched")]
    assert report.uncaptured == (("t1", 1), ("t1", 2))


def test_a_child_s_request_that_names_its_parent_finds_the_child(replay):
    child = InventedThread([body("task")], id="child", parent="t1")
    report = replay(
        [posted(BODIES[0]), posted(body("task")), posted(BODIES[1])], InventedThread(BODIES), child
    )
    assert [(request.thread, request.index) for request in report.requests] == [
        ("t1", 1),
        ("child", 1),
        ("t1", 2),
    ]


def test_a_thread_read_from_a_capture_is_no_evidence(tmp_path):
    capture = write_har(tmp_path / "wire.har", [posted(BODIES[0], response_id="r1")])
    assert outcome(pk.replay(capture, history=pk.read(capture))) == [(None, "unverifiable")]


def test_a_replay_that_judges_nothing_does_not_succeed(replay):
    report = replay([socket((body(generate=False), "warm", []))], InventedThread(BODIES))
    assert (report.requests, report.exit_status) == ((), 3)
    with pytest.raises(pk.MismatchError, match="No request was checked"):
        report.raise_for_mismatch()


@pytest.mark.parametrize(
    ("second", "verdict"), [(BODIES[1], "matched"), (tampered(BODIES[1])["model"], "differs")]
)
def test_two_captures_of_one_run_judge_each_request_once_and_hide_no_difference(tmp_path, second, verdict):
    first = [posted(BODIES[0], status=500), posted(BODIES[0], response_id="r1")]
    write_har(tmp_path / "a.har", [*first, posted(BODIES[1], response_id="r2")])
    write_har(tmp_path / "b.har", [first[1], posted(second, response_id="r2"), posted(BODIES[2])])
    report = pk.replay(tmp_path, history=history(InventedThread(BODIES)))
    assert outcome(report) == [(1, "matched"), (1, "matched"), (2, verdict), (3, "matched")]


def test_a_verdict_gives_the_recorded_body(replay):
    report = replay([posted(each) for each in BODIES], InventedThread(BODIES))
    assert report.requests[2].recorded() == BODIES[2]


def answered(*numbers, ids="r"):
    return [posted(BODIES[n - 1], response_id=f"{ids}{n}") for n in numbers]


WITH_IDS = {n: {"response_id": f"r{n}"} for n in (1, 2, 3, 4)}


@pytest.mark.parametrize("facts", [WITH_IDS, {}])
@pytest.mark.parametrize(
    "again", [*answered(1, 2), *answered(1, 2, ids="new"), posted(BODIES[0]), posted(BODIES[0], status=500)]
)
def test_a_request_that_is_sent_again_after_its_answer_is_no_retry(replay, facts, again):
    report = replay([*answered(1, 2), again], InventedThread(BODIES[:2], facts=facts))
    assert outcome(report) == [(1, "matched"), (2, "matched"), (None, "unverifiable")]


def test_a_gateway_may_reuse_or_rewrite_response_ids(replay):
    reused = InventedThread(BODIES, facts={n: {"response_id": "r"} for n in WITH_IDS})
    assert replay([posted(each, response_id="r") for each in BODIES], reused).matched
    assert replay(answered(1, 2, 3, 4, ids="other"), InventedThread(BODIES, facts=WITH_IDS)).matched


@pytest.mark.parametrize("facts", [WITH_IDS, {}])
def test_a_turn_that_looks_like_a_warm_up_is_judged(replay, facts):
    disguised = socket((BODIES[1] | {"generate": False}, "r2", [message("answer 2", "assistant")]))
    report = replay([*answered(1), disguised], InventedThread(BODIES[:2], facts=facts))
    assert (outcome(report), report.other) == ([(1, "matched"), (2, "differs")], ())


def test_a_turn_that_looks_like_a_side_request_is_judged_though_no_reply_was_captured(replay):
    labels = {"x-codex-turn-metadata": '{"request_kind":"memory"}'}
    entries = [posted(BODIES[0]), posted(BODIES[1] | {"model": "other", "client_metadata": labels})]
    report = replay(entries, InventedThread(BODIES[:2]))
    assert (outcome(report), report.other) == ([(1, "matched"), (2, "differs")], ())


@pytest.mark.parametrize(("response_id", "index"), [("r2", 2), (None, None)])
def test_a_request_that_cannot_be_read_is_unverifiable(replay, response_id, index):
    cut = posted({}, response_id=response_id)
    cut["request"]["postData"]["text"] = '{"model": "m", "inp'
    report = replay([*answered(1), cut, *answered(3)], InventedThread(BODIES[:3], facts=WITH_IDS))
    assert outcome(report) == [(1, "matched"), (index, "unverifiable"), (3, "matched")]
    assert "entry 2 cannot be read" in report.requests[1].notes[0]


def test_a_turn_that_history_lost_does_not_take_the_place_of_a_compaction_with_an_unknown_prompt(replay):
    facts, unknown = {1: {"purpose": "compaction"}}, ("/input/1/content/0/text",)
    thread = InventedThread([body("a", message(None))], facts=facts, unknown=unknown)
    compaction = posted(body("a", "Sum up."))
    compaction["request"]["url"] += "/compact"
    report = replay([posted(body("a", "Undone.")), compaction], thread)
    assert [request.verdict for request in report.requests] == ["unverifiable", "partial"]
