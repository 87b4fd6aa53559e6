"""Logs of real agents, against what their scripted server knows."""

import json

import promptkit
from promptkit.protocols.transcript import UNCOUNTED
from promptkit.records.usage import Usage
from tests.support.shared import shared_cases


def check(case):
    truth, history = json.loads(case.with_name("truth.json").read_bytes()), promptkit.read(case)
    entries = [entry for thread in history.threads for entry in thread.entries() if not entry.inherited]
    assert not list(history.problems)
    assert {thread.info.id for thread in history.threads} == {thread["id"] for thread in truth["threads"]}
    texts = [entry.text for entry in entries]
    assert all(text in texts for text in truth["final_texts"] if "<proposed_plan>" not in text)
    usage = sum((entry.usage for entry in entries if entry.usage), Usage())
    gaps = [truth["usage_total"][name] - getattr(usage, name) for name in ("input", "cached_input", "output")]
    admits = any(
        entry.label == UNCOUNTED or (entry.kind == "turn_end" and not entry.usage) for entry in entries
    )
    assert gaps == [0, 0, 0] or (admits and min(gaps) >= 0)
    return truth, history


@shared_cases("recordings/**/app-server.jsonl")
def test_app_server_logs_also_give_lineage_and_steering(case):
    truth, history = check(case)
    links = {(thread.info.id, thread.info.relation) for thread in history.threads}
    assert links == {(thread["id"], thread["relation"]) for thread in truth["threads"]}
    steers = {(steer.text, steer.state) for thread in history.threads for steer in thread.steers()}
    sent = [given["text"] for given in truth["user_inputs"] if given["kind"] == "steer"]
    assert steers == {(text, "committed" if text in truth["user_texts"] else "failed") for text in sent}


@shared_cases("recordings/**/exec.jsonl")
def test_exec_logs(case):
    check(case)


@shared_cases("recordings/**/stream.jsonl")
def test_stream_json_logs_also_give_the_agent_s_own_total(case):
    truth, history = check(case)
    total = sum((usage for thread in history.threads for usage in thread.own_totals().values()), Usage())
    if case.parent.name != "interrupt":  # Claude Code guesses at a reply that it cut off
        assert {name: getattr(total, name) for name in truth["usage_total"]} == truth["usage_total"]


@shared_cases("recordings/**/acp.jsonl")
def test_acp_logs_also_give_the_prompts(case):
    truth, history = check(case)
    assert [entry.text for entry in history.thread().entries() if entry.kind == "user"] == truth["user_texts"]
