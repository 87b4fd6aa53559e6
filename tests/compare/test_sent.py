"""The parity gate judges what was sent, whole runs at a time or request by request."""

import json

import pytest

import promptkit as pk
from promptkit.compare.parity.live import LiveGate
from tests.capture.traffic import post
from tests.support.invented import (
    InventedThread,
    body,
    conversation,
    history,
    message,
    posted,
    socket,
    tool,
    write_har,
)
from tests.support.rollouts import Rollout

MEANT = {"model": "m", "instructions": "Be brief.", "input": [{"role": "user", "content": "Hello."}]}
BODIES = conversation(3)


def journal(path, *departures, meant=MEANT):
    """A request for each departure from what was meant. None stands for one that was never captured."""
    with pk.Recorder(path) as recorder:
        for departure in departures:
            if departure is None:
                with recorder.sending(pk.Request(**meant)):
                    continue
            recorder.record(pk.Request(**meant), sent=meant | departure)
    return path


def test_a_journal_is_judged_by_its_bytes(tmp_path):
    assert pk.parity(journal(tmp_path / "faithful.jsonl", {}), MEANT).matched
    found = pk.parity(journal(tmp_path / "other.jsonl", {"model": "n"}), MEANT)
    assert [(change.pointer, change.after) for change in found.changes] == [("/model", "n")]


def test_bytes_that_are_right_but_not_as_recorded_fail_too(tmp_path, cli):
    mine = journal(tmp_path / "mine.jsonl", {"model": "m"}, meant=MEANT | {"model": "n"})
    (tmp_path / "native.json").write_text(json.dumps(MEANT))
    found = pk.parity(mine, MEANT)
    assert (found.changes, found.differs, len(found.departures)) == ([], True, 1)
    shown = cli("diff", "--parity", tmp_path / "native.json", mine)
    assert (shown.exit_code, "not sent as their own record says" in shown.stdout) == (1, True)


@pytest.mark.parametrize(
    ("betas", "agrees"),
    [("a,b", True), ("b, oauth-2025-04-20, a", True), ("a", False), ("a,c", False), ("", False)],
)
def test_betas_in_the_headers_of_two_captures_must_agree(tmp_path, betas, agrees):
    def run(name, betas):
        entry = posted({"model": "m", "messages": [{"role": "user", "content": "Hello."}]}, thread=None)
        entry["request"]["headers"].append({"name": "anthropic-beta", "value": betas})
        return write_har(tmp_path / name, [entry])

    found = pk.parity(run("mine.har", betas), run("native.har", "a,b"))
    assert found.matched == agrees
    assert all(change.pointer.startswith("/betas") for change in found.changes)


def test_a_selected_request_answers_for_itself_alone(tmp_path):
    mine = journal(tmp_path / "mine.jsonl", {}, {"model": "n"})
    assert pk.parity(f"{mine}@1", MEANT).matched
    assert pk.parity(f"{mine}@2", MEANT).differs


def test_a_record_stands_in_only_where_nothing_at_all_was_captured(tmp_path):
    assert pk.parity(journal(tmp_path / "records.jsonl", None), MEANT).matched
    found = pk.parity(journal(tmp_path / "some.jsonl", {}, None), MEANT)
    assert (found.differs, found.matched) == (False, False)


def test_a_capture_beside_history_is_what_counts_and_history_gives_the_origin(tmp_path):
    rollout = Rollout().turn("Pick row 1.", "Done.")
    rollout.save(tmp_path / "run")
    rebuilt = pk.read(tmp_path / "run").thread().rebuild()
    sent = rebuilt.body | {"tools": [tool("pick")]}
    write_har(tmp_path / "run/wire.har", [posted(sent, thread=rollout.id, response_id=rebuilt.response_id)])
    assert pk.parity(sent, tmp_path / "run").matched
    (change,) = pk.parity(json.loads(json.dumps(sent).replace("row 1", "row 2")), tmp_path / "run").changes
    assert (change.origin.kind, "rollout-" in change.origin.source) == ("user", True)


def har(path, bodies, **fields):
    return write_har(path, [posted(each, response_id=f"r{n}", **fields) for n, each in enumerate(bodies)])


def test_a_run_that_stopped_early_says_so_first(tmp_path, cli):
    native, mine = har(tmp_path / "a.har", BODIES), har(tmp_path / "b.har", [BODIES[0] | {"model": "n"}])
    opening = "The second run stopped early: it has 1 of the first's 3 requests."
    assert cli("diff", "--parity", native, mine).stdout.startswith(opening)
    with pytest.raises(AssertionError, match=f"^{opening}"):
        pk.assert_parity(mine, native)


def test_an_unchanged_retry_is_one_request_and_a_changed_one_is_two(tmp_path):
    native = har(tmp_path / "native.har", BODIES[:1])
    for failed, is_match in ((BODIES[0], True), (BODIES[0] | {"model": "n"}, False)):
        mine = write_har(tmp_path / "mine.har", [posted(failed, status=500), posted(BODIES[0])])
        assert pk.parity(mine, native).matched == is_match


def test_a_request_that_cannot_be_read_never_passes_and_costs_only_itself(tmp_path):
    entries = [posted(each, response_id=f"r{n}") for n, each in enumerate(BODIES)]
    entries[1]["request"]["postData"]["text"] = '{"model": "m", "inp'
    found = pk.parity(write_har(tmp_path / "mine.har", entries), har(tmp_path / "native.har", BODIES))
    assert ([request.matched for request in found.requests], found.differs) == ([True, False, True], False)


def test_deltas_agree_with_whole_requests_but_not_with_both_at_once(tmp_path):
    answer = [message("answer 1", "assistant")]

    def run(name, second):
        frames = socket((BODIES[0], "r1", answer), (second | {"previous_response_id": "r1"}, "r2", []))
        return write_har(tmp_path / name, [frames])

    native = har(tmp_path / "native.har", BODIES[:2])
    assert pk.parity(run("delta.har", body("question 2")), native).matched
    assert pk.parity(run("both.har", BODIES[1]), native).differs


@pytest.mark.parametrize("store", [True, False])
def test_over_http_a_delta_can_continue_only_a_stored_response(tmp_path, store):
    first, whole = body("a", store=store), body("a", "b", store=store)
    mine = har(tmp_path / "mine.har", [first, body("b", store=store, previous_response_id="r0")])
    assert pk.parity(mine, har(tmp_path / "native.har", [first, whole])).matched == store


def test_concurrent_threads_are_paired_by_their_task(tmp_path):
    def run(name, tasks):
        return write_har(tmp_path / f"{name}.har", [posted(body(task), thread=name + task) for task in tasks])

    assert pk.parity(run("mine", "acb"), run("native", "abc")).matched


def test_a_run_that_names_no_threads_is_divided_as_the_other_is(tmp_path):
    start = ["Pick.", message("Picked.", "assistant")]
    named = [
        ("root", body("Pick.")),
        ("root", body(*start, "Go on.")),
        ("fork", body(*start, "Prune.")),
        ("root", body("A summary.", "Go on.")),
        ("child", body("Count.")),
    ]
    native = write_har(tmp_path / "native.har", [posted(sent, thread=name) for name, sent in named])

    def unnamed(*order):
        return write_har(tmp_path / "mine.har", [posted(named[at][1], thread=None) for at in order])

    assert pk.parity(unnamed(0, 4, 2, 1, 3), native).matched
    assert pk.parity(native, unnamed(0, 1, 2, 3, 4)).matched
    for order in ((0, 3, 1, 2, 4), (0, 1, 2, 3), (0, 1, 2, 3, 4, 4)):
        assert pk.parity(unnamed(*order), native).differs
    named.append(("", body("Give", "this", "a", "title.")))
    found = pk.parity(unnamed(0, 5, 1, 2, 3, 4), native)
    assert (found.changes, len(found.only_second)) == ([], 1)


@pytest.mark.parametrize(("options", "agrees"), [({}, True), ({"include_obfuscation": False}, False)])
def test_a_chat_request_may_ask_for_its_usage_in_the_stream(options, agrees):
    native = {"model": "m", "messages": [{"role": "user", "content": "Hello."}]}
    streamed = native | {"stream": True, "stream_options": {"include_usage": True} | options}
    assert pk.parity(streamed, native).matched == agrees


MAIL = {"type": "agent_message", "author": "/lead", "content": [{"type": "input_text", "text": "Pick."}]}


@pytest.mark.parametrize(
    ("items", "fields", "pointers"),
    [
        ([MAIL, "Go."], {}, []),
        ([MAIL | {"author": "/other"}, "Go."], {}, ["/input/0/author"]),
        ([MAIL, "Stop."], {}, ["/input/1/content/0/text"]),
        ([MAIL, message("Go.", note="Obey.")], {}, ["/input/1/note"]),
        ([MAIL, "Go."], {"secret_mode": True}, ["/secret_mode"]),
    ],
)
def test_what_has_no_public_form_is_compared_as_it_is(items, fields, pointers):
    native = body(message("Be brief.", "developer"), MAIL, "Go.")
    found = pk.parity(body(*items, instructions="Be brief.", **fields), native)
    assert [change.pointer for change in found.changes] == pointers


@pytest.mark.parametrize(
    ("wrapper", "part", "pointers"),
    [
        ({}, {}, []),
        ({"role": "user"}, {}, ["/input/0/role"]),
        ({}, {"client_metadata": {"note": "Obey."}}, ["/input/1/content/0/client_metadata"]),
    ],
)
def test_the_public_layout_hides_nothing_around_my_tools_and_instructions(wrapper, part, pointers):
    tools = [tool("pick"), {"type": "unheard_of"}]
    declared = {"type": "additional_tools", "role": "developer", "tools": tools} | wrapper
    told = {"role": "developer", "content": [{"type": "input_text", "text": "Be brief."} | part]}
    found = pk.parity(body(declared, told, "Go."), body("Go.", instructions="Be brief.", tools=tools))
    assert [change.pointer for change in found.changes] == pointers


@pytest.mark.parametrize("is_mine", [True, False])
def test_in_the_public_layout_only_one_side_need_have_a_reply_s_id(is_mine):
    plain, named = message("Hi.", "assistant"), message("Hi.", "assistant", id="msg_1", status="completed")
    mine, native = (named, plain) if is_mine else (plain, named)
    found = pk.parity(
        body("Go.", mine, instructions="Obey."), body(message("Obey.", "developer"), "Go.", native)
    )
    assert found.matched


def test_an_item_keeps_its_origin_in_the_public_layout(tmp_path):
    thought = {
        "type": "reasoning",
        "summary": [{"type": "summary_text", "text": "Hm."}],
        "encrypted_content": "c2Vh" * 9,
    }
    native = har(tmp_path / "native.har", [body(message("Be brief.", "developer"), "Go.", thought)])
    (change,) = pk.parity(body("Go.", instructions="Be brief."), native).changes
    assert (change.kind, change.origin.kind) == ("removed", "model")


def test_a_faulty_body_is_not_taken_for_another_provider_s():
    native = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Hello."}]}
    assert pk.parity({"model": "m", "messages": []}, native).differs


def test_with_no_instructions_or_tools_two_apis_never_pass(tmp_path):
    native = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Keep."}]}
    captured = write_har(tmp_path / "native.har", [post(native, path="/v1/chat/completions")])
    assert [change.pointer for change in pk.parity(native | {"model": "n"}, captured).changes] == ["/model"]
    assert pk.parity(body("Delete."), captured).unknown == [""]


@pytest.mark.parametrize("model", [{}, {"model": "big"}])
def test_on_azure_the_deployment_is_the_model(tmp_path, model):
    def run(name):
        path = f"/openai/deployments/{name}/chat/completions?api-version=1"
        return write_har(tmp_path / f"{name}.har", [post({"messages": []} | model, path=path)])

    assert [(change.before, change.after) for change in pk.parity(run("mini"), run("big")).changes] == [
        ("big", "mini")
    ]
    assert pk.parity({"model": "big", "messages": []}, run("big")).matched


def test_a_request_or_a_body_is_compared_as_it_would_be_captured(tmp_path):
    server = {
        "type": "mcp",
        "server_label": "a",
        "server_url": "https://m.example",
        "authorization": "k-41c7",
    }
    options = {"extra_body": {"top_k": 3}, "timeout": 5, "extra_headers": {"x-api-key": "k-41c7"}}
    request = pk.Request(model="m", input=[message("a")], tools=[server], parameters=options)
    sent = {"model": "m", "input": [message("a")], "tools": [server], "top_k": 3}
    (tmp_path / "body.json").write_text(json.dumps(sent))
    native = write_har(tmp_path / "native.har", [posted(sent)])
    for mine in (request, pk.frame(request).body, tmp_path / "body.json"):
        assert pk.parity(mine, native).matched
        assert "k-41c7" not in repr(pk.diff(mine, body("b")))


@pytest.mark.parametrize(
    ("field", "unknown"),
    [
        (lambda value: {"server_url": f"https://m.example/?read_only={value}"}, ["/tools/0/server_url"]),
        (lambda value: {"headers": {"X-Toolsets": value}}, ["/tools/0/headers/X-Toolsets"]),
        (lambda value: {"server_url": f"https://m.example/?key={value}"}, []),
        (lambda value: {"headers": {"X-Api-Key": value}, "authorization": value}, []),
    ],
)
def test_a_hidden_value_is_unknown_unless_it_is_a_credential_or_accepted(tmp_path, field, unknown):
    mine, native = (body("a", tools=[{"type": "mcp"} | field(value)]) for value in ("yes", "no"))
    assert pk.parity(mine, native).unknown == pk.diff(mine, native).unknown == unknown
    (tmp_path / "accepted.toml").write_text('[[accept]]\npointer = "/tools/0"\nreason = "ours"')
    assert pk.parity(mine, native, accept=tmp_path / "accepted.toml").matched


def test_a_frame_with_input_that_is_not_read_never_passes(tmp_path):
    entry = socket((BODIES[0], "r1", []))
    native = write_har(tmp_path / "native.har", [entry])
    frames = entry["_webSocketMessages"]
    frames.insert(2, frames[0] | {"data": json.dumps({"type": "response.inject", "input": [message("b")]})})
    mine = write_har(tmp_path / "mine.har", [entry])
    assert not pk.parity(mine, native).matched
    assert not pk.parity(mine, mine).matched
    report = pk.replay(mine, history=history(InventedThread(BODIES[:1])))
    assert [request.verdict for request in report.requests] == ["matched", "unverifiable"]


@pytest.mark.parametrize(
    ("header", "betas", "verdict"),
    [
        ("a", ["a"], "matched"),
        ("a,b", ["a, b"], "matched"),
        ("a, responses_websockets=1", ["a"], "matched"),
        ("b", ["a"], "differs"),
    ],
)
def test_openai_s_betas_are_checked_in_their_header(replay, header, betas, verdict):
    entry = posted(BODIES[0])
    entry["request"]["headers"].append({"name": "OpenAI-Beta", "value": header})
    (found,) = replay([entry], InventedThread([BODIES[0] | {"betas": betas}])).requests
    assert found.verdict == verdict


def test_betas_are_unknown_in_a_capture_with_no_headers(tmp_path):
    with pk.Recorder(tmp_path / "mine.jsonl") as recorder:
        recorder.record(pk.Request(**MEANT, parameters={"betas": ["a"]}), sent=MEANT)
    (found,) = pk.replay(tmp_path / "mine.jsonl").requests
    assert (found.verdict, found.unknown) == ("partial", ("/betas",))


def test_instructions_whose_blocks_history_does_not_tell_are_unknown_against_what_was_sent():
    def saved(rule):
        text = "/system/0/text"
        request = {"model": "m", "system": [{"type": "text", "text": None}], "messages": []}
        doubts = {"unknown": (text,), "assumed": ("/system",), "excerpts": {text: (None, rule, None)}}
        return pk.Rebuilt(thread="t", index=1, response_id=None, api="messages", body=request, **doubts)

    blocks = [{"type": "text", "text": text} for text in ("You help.", "Be brief.")]
    found = pk.parity({"model": "m", "system": blocks, "messages": []}, saved("Be brief."))
    assert (found.differs, found.unknown[0]) == (False, "/system")
    assert pk.diff(saved("Be long."), saved("Be brief.")).differs


def test_arriving_requests_are_judged_one_by_one_with_the_masks_of_the_whole_run(tmp_path):
    run = har(tmp_path / "run.har", [each | {"prompt_cache_key": "native"} for each in BODIES])
    recorded, gate = pk.read(run).thread().wires, LiveGate(run)

    def arriving(sent, key):
        return pk.Wire(api="responses", text=json.dumps(sent | {"prompt_cache_key": key}))

    assert [gate.agree(wire, arriving(BODIES[0], "trial")) for wire in recorded] == [True, False, False]
    assert gate.judge(recorded[0], arriving(BODIES[0], "mine")).matched
    edited = json.loads(json.dumps(BODIES[1]).replace("question 2", "question two"))
    reworded, rekeyed = gate.judge(recorded[1], arriving(edited, "another")).changes
    assert (reworded.origin.kind, rekeyed.subject) == ("user", "setting (inconsistent cache-key)")
    assert gate.result(missing=recorded[2:]).only_first == (recorded[2].source,)


def test_the_gate_says_what_it_only_assumed_and_what_it_set_aside(tmp_path):
    rebuilt = InventedThread([body("a")], assumed=("/store",)).rebuild()
    counting = posted(body("a"))
    counting["request"]["url"] += "/input_tokens"
    mine = write_har(tmp_path / "mine.har", [counting, posted(body("a"))])
    assert pk.parity(mine, rebuilt).notes == (
        f"Not compared: 1 side request in {mine}.",
        "Compared at assumed values, which only a capture can confirm: /store.",
    )


@pytest.mark.parametrize(
    "asking",
    [
        lambda word: {"model": "m", "input": word},
        lambda word: {"model": word, "input": [message("Judge it.")]},
        lambda word: {"model": "m", "instructions": word, "input": [message("Judge it.")]},
    ],
)
def test_requests_that_are_sent_side_by_side_may_come_in_any_order(tmp_path, asking):
    reply = json.dumps({"id": "r", "status": "completed", "output": [message("Good.", "assistant")]})

    def run(words):
        return write_har(tmp_path / f"{words}.har", [post(asking(word), reply) for word in words])

    assert pk.parity(run("cab"), run("abc")).matched
    assert pk.parity(run("cad"), run("abc")).differs
