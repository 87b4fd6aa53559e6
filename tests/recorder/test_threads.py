import pytest
from hypothesis import given
from hypothesis import strategies as st

import promptkit as pk
from promptkit.records import pointers
from tests.recorder.servers import CALL, RESULT, says, user
from tests.support.journals import exchange, faults, records, transcript, verdicts, wires


def turn(recorder, thread, text):
    thread.add(text)
    exchange(recorder, thread.context(), says(text.upper()), thread=thread)
    thread.end_turn()


def test_a_fork_copies_context_at_its_boundary_and_leaves_the_parent_alone(recorder, path):
    parent = recorder.thread("parent")
    turn(recorder, parent, "one")
    turn(recorder, parent, "two")
    early, late = parent.fork("early", after_turn=1), parent.fork("late")
    turn(recorder, early, "three")
    turn(recorder, parent, "four")

    assert early.context() == [user("one"), says("ONE"), user("three"), says("THREE")]
    assert late.context() == parent.context()[:4]
    assert early.fork(after_turn=1).context() == [user("one"), says("ONE")]
    fork = pk.read(path).thread("early")
    shown = [(entry.text, entry.inherited, entry.request) for entry in fork.entries() if entry.text]
    assert shown == [("one", True, None), ("ONE", True, None), ("three", False, None), ("THREE", False, 1)]
    assert (fork.info.relation, fork.info.parent, len(fork.requests())) == ("fork", "parent", 1)
    assert ("user", "three") not in transcript(path, "parent")
    assert verdicts(path) == ["matched"] * 4


def test_a_spawn_starts_empty_and_shows_in_its_parent(recorder, path):
    parent = recorder.thread("parent", project="/work/shop")
    turn(recorder, parent, "one")
    assert parent.spawn("child").context() == []

    history = pk.read(path)
    assert [entry.child for entry in history.thread().entries() if entry.child] == ["child"]
    assert (history.thread("child").info.relation, history.thread("child").info.project) == (
        "spawn",
        "/work/shop",
    )


def test_only_committed_steers_enter_the_context(recorder, path):
    thread = recorder.thread()
    thread.add("go")
    for state in ("sent", "accepted", "pending", "committed", "failed"):
        number = thread.steer(state)
        if state != "sent":
            thread.mark_steer(number, state)
    exchange(recorder, thread.context())

    read = pk.read(path).thread()
    assert read.rebuild().body["input"] == [user("go"), user("committed")]
    assert [(steer.state, steer.request) for steer in read.steers() if steer.request] == [("committed", 1)]
    assert all(entry.text == entry.steering for entry in list(read.entries())[1:]) and len(read.steers()) == 5
    assert thread.commit_steers() == [user("sent"), user("accepted"), user("pending")]


def test_a_checkpoint_replaces_the_context_and_not_the_transcript(recorder, path):
    thread = recorder.thread()
    turn(recorder, thread, "one")
    exchange(recorder, [*thread.context(), user("sum up")], says("so far"), purpose="compaction")
    thread.checkpoint([user("one"), "Summary: so far"], summary="so far")
    turn(recorder, thread, "two")

    read = pk.read(path).thread()
    (checkpoint,) = read.checkpoints()
    assert (checkpoint.request, checkpoint.next_request, checkpoint.summary) == (2, 3, "so far")
    before, after = read.context_around(checkpoint)
    assert (len(before), after) == (4, [user("one"), user("Summary: so far")])
    assert [(one.purpose, one.after) for one in read.requests()][1:] == [
        ("compaction", ()),
        ("turn", ("compaction",)),
    ]
    said = [text for _, text in transcript(path) if text]
    assert said == ["one", "ONE", "sum up", "so far", "so far", "two", "TWO"]


def test_dropping_history_is_a_checkpoint_without_a_summary(recorder, path):
    items = [user(str(number)) for number in range(6)]
    exchange(recorder, items[:4])
    exchange(recorder, [items[0], *items[3:], {"type": "compaction", "encrypted_content": "x"}])

    (checkpoint,) = pk.read(path).thread().checkpoints()
    assert (checkpoint.summary, checkpoint.next_request, checkpoint.encrypted) == (None, 2, True)
    assert [text for kind, text in transcript(path) if kind == "user"] == list("012345")


def test_a_moving_cache_marker_is_neither_a_checkpoint_nor_a_new_message(recorder, path):
    history = []
    for text in ("one", "two", "three"):
        marked = user([{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}])
        reply = {"type": "text", "text": text.upper()}
        exchange(recorder, [*history, marked], reply, framing="messages/1")
        history += [user([{"type": "text", "text": text}]), {"role": "assistant", "content": [reply]}]

    thread = pk.read(path).thread()
    assert [thread.rebuild(index).body for index in (1, 2, 3)] == [wire.body() for wire in wires(path)]
    assert not thread.checkpoints()
    assert [text for _, text in transcript(path)] == ["one", "ONE", "two", "TWO", "three", "THREE"]


ITEMS = st.lists(
    st.sampled_from([CALL, RESULT, says("a"), *map(user, ["a", "b", "\ud83d", "c" * 600])]), max_size=7
)
REQUESTS = st.fixed_dictionaries(
    {
        "items": ITEMS,
        "instructions": st.sampled_from([None, "", "x" * 600]),
        "tools": st.sampled_from([[], [{"type": "web_search"}]]),
        "parameters": st.sampled_from([{}, {"store": True}, {"store": 1}]),
        "model": st.sampled_from(["m", "n"]),
    }
)


@given(st.lists(st.tuples(REQUESTS, st.booleans()), min_size=1, max_size=5))
def test_any_run_of_requests_is_rebuilt_as_it_was_meant(tmp_path_factory, requests):
    path = tmp_path_factory.mktemp("run") / "run.jsonl"
    recorder = pk.Recorder(path)
    for fields, reopen in requests:
        exchange(
            recorder, fields["items"], says("a"), **{key: fields[key] for key in fields if key != "items"}
        )
        if reopen:
            recorder.close()
            recorder = pk.Recorder(path, resume=True)
        assert not recorder.problems
    recorder.close()

    thread = pk.read(path).thread()
    assert [repr(thread.rebuild(wire.request).body) for wire in wires(path)] == [
        repr(w.body()) for w in wires(path)
    ]
    assert len(thread.requests()) == len(wires(path)) == len(requests)


@pytest.mark.parametrize("framing", ["responses/1", "messages/1", "chat/1", "codex/1", "codex-lite/1"])
def test_origins_survive_the_journal_in_every_framing(framing, recorder, path):
    rules = pk.Text.of("Use tabs. ", pk.Origin(kind="file", source="AGENTS.md:3", label="AGENTS.md"))
    date = pk.Text.of("Today is Monday.", pk.Origin(kind="runtime", label="date"))
    thread = recorder.thread()
    thread.add(rules + date, "hello", CALL, RESULT)
    exchange(recorder, thread.context(), instructions=date, framing=framing)

    read = pk.read(path).thread()
    rebuilt = read.rebuild()
    strings = dict(pointers.strings(rebuilt.body))
    found = {
        (strings[span.pointer][span.start : span.end], span.origin.kind) for span in read.origins(rebuilt)
    }
    assert found >= {
        ("Use tabs. ", "file"),
        ("Today is Monday.", "runtime"),
        ("hello", "user"),
        ("seen", "tool"),
    }
    assert [(entry.kind, entry.label) for entry in read.entries()] == [
        ("context", "AGENTS.md"),
        ("user", ""),
        ("tool_call", "look"),
        ("tool_result", "look"),
    ]


def test_a_note_is_in_the_transcript_and_not_in_the_context(recorder, path):
    recorder.thread().note("The sandbox restarted.", kind="warning")
    assert (transcript(path), recorder.thread().context()) == ([("warning", "The sandbox restarted.")], [])


def test_the_context_is_a_copy(recorder):
    thread, item = recorder.thread(), user("hello")
    thread.add(item)
    item["content"] = thread.context()[0]["content"] = "changed"
    assert thread.context() == [user("hello")]


def test_a_plain_call_keeps_bytes_that_are_not_utf8(recorder, path):
    sent = b'{ "model" : "m", "input":[{"role":"user","content":"caf\xe9"}] }'
    recorder.record(pk.Request(model="m"), sent=sent)
    assert wires(path)[0].text.encode("utf-8", "surrogateescape") == sent


def test_large_repeated_content_is_stored_once(recorder, path):
    for name in "abc":
        exchange(recorder, [user(name)], instructions="Rule. " * 500, thread=recorder.thread(name))
    assert sum("Rule." in str(line) for line in records(path) if line.get("type") == "settings") == 1
    assert verdicts(path) == ["matched"] * 3


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda thread: thread.fork(after_turn=2), "has not ended a turn 2"),
        (lambda thread: thread.fork(after_turn=0), "after_turn"),
        (lambda thread: thread.spawn("main"), "'main' has already started"),
        (lambda thread: thread.mark_steer(1, "committed"), "steer 1 is already failed"),
        (lambda thread: thread.mark_steer(2, "committed"), "no steer 2"),
        (lambda thread: thread.steer(), "no input"),
        (lambda thread: thread.end_turn("paused"), "'paused'"),
        (lambda thread: thread.add("fine", [user("a list")]), "not list"),
        (lambda thread: thread.add({"content": b"bytes"}), "a bytes at /content"),
        (lambda thread: thread.checkpoint([3]), "an item must be"),
    ],
)
def test_misuse_is_refused_by_name_and_writes_nothing(misuse, cause, recorder, path):
    thread = recorder.thread("main")
    thread.mark_steer(thread.steer("late"), "failed")
    before = path.read_bytes()
    with pytest.raises(pk.PromptkitError, match=cause):
        misuse(thread)
    assert (path.read_bytes(), faults(path)) == (before, [])


def test_another_recorders_thread_is_refused(recorder, tmp_path):
    with (
        pk.Recorder(tmp_path / "other.jsonl") as other,
        pytest.raises(pk.UnsupportedError, match="this recorder"),
    ):
        exchange(recorder, [], thread=other.thread())


@pytest.mark.parametrize("framing", ["messages/1", "chat/1", "codex-lite/1"])
def test_items_that_a_framing_merges_are_rebuilt_alike_in_any_order(framing, recorder, path):
    second = {"call_id": "c2"}
    items = [user("go"), CALL, CALL | second, RESULT, RESULT | second, user("more"), user("again")]
    for count in (1, 2, 3, 5, 6, 7):  # with four, a call would lack its result
        exchange(recorder, items[:count], framing=framing)

    sent, thread = [wire.body() for wire in wires(path)], pk.read(path).thread()
    for index in (1, 2, 3, 4, 5, 6, 2, 4, 1, 6):
        assert thread.rebuild(index).body == sent[index - 1]


@pytest.mark.parametrize("single", ["So far, so good.", user("So far, so good.")])
def test_a_checkpoint_does_not_take_one_item_apart(single, recorder):
    with pytest.raises(pk.InputError, match="put a single one in a list"):
        recorder.thread().checkpoint(single)


def test_a_text_may_be_a_note_or_a_summary(recorder, path):
    text = pk.Text.of("So far.", pk.Origin(kind="model"))
    recorder.thread().note(text)
    recorder.thread().checkpoint([text], summary=text)
    assert transcript(path) == [("notice", "So far."), ("checkpoint", "So far.")]


def test_a_body_and_a_request_are_not_taken_for_each_other(recorder):
    with pytest.raises(pk.InputError, match="Request, not a dict"), recorder.sending({"model": "m"}):
        pass
    with pytest.raises(pk.InputError, match="not a Request"):
        pk.to_public(pk.Request(model="m"))


def test_a_sent_body_that_is_not_json_is_reported_at_once(recorder, path):
    recorder.record(pk.Request(model="m"), sent=b"\x1f\x8b")
    assert "`sent` is not a JSON object" in recorder.problems[0].cause
    assert faults(path) == []
