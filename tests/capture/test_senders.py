import json

import pytest

from promptkit.agents.codex.sender import pointed_at
from tests.capture.traffic import CLAUDE, CODEX, post, read, user, write_har

TOOLS = [{"name": "Read", "input_schema": {}}]
TITLE = {"format": {"schema": {"properties": {"title": {}}}}}
CONSOLIDATION = '{"request_kind": "turn", "thread_source": "memory_consolidation"}'
OLD_COMPACTION = "You are performing a CONTEXT CHECKPOINT COMPACTION."


def codex(*items, kind=None, path="/v1/responses", **fields):
    metadata = {"x-codex-turn-metadata": json.dumps({"request_kind": kind})} if kind else {}
    return post({"input": items, "client_metadata": metadata, **fields}, headers=CODEX, path=path)


def claude(content, headers=CLAUDE, path="/v1/messages", **fields):
    return post({"messages": [{"role": "user", "content": content}], **fields}, headers=headers, path=path)


@pytest.mark.parametrize(
    ("entry", "purpose"),
    [
        (codex(user("a"), kind="turn"), "turn"),
        (codex(user("a"), kind="a kind from the future"), "turn"),
        (codex(user("a"), kind="compaction"), "compaction"),
        (codex(user("a"), kind="memory"), "side"),
        (codex({"type": "compaction_trigger"}), "compaction"),
        (codex(user("a"), path="/v1/responses/compact"), "compaction"),
        (codex(user(OLD_COMPACTION)), "compaction"),
        (codex(user(OLD_COMPACTION), kind="turn"), "turn"),
        (codex(user("Give this a title"), kind="turn", text=TITLE), "side"),
        (codex(user("Name the book"), kind="turn", text=TITLE), "turn"),
        (post({"input": [user("Give this a title")], "text": TITLE}), "turn"),
        (claude("a", tools=TOOLS), "turn"),
        (claude("a"), "side"),
        (claude("a", tools=[{"type": "web_search_20250305"}]), "side"),
        (claude([{"type": "text", "text": "tools are off", "cache_control": {}}]), "turn"),
        (claude("[SUGGESTION MODE: …]", tools=TOOLS), "side"),
        (claude("What does [SUGGESTION MODE mean?", tools=TOOLS), "turn"),
        (claude("Your task is to create a detailed summary of it", tools=TOOLS), "compaction"),
        (claude("<system-reminder>This is a side question from the user. Why?", tools=TOOLS), "side"),
        (claude("The user stepped away and is coming back. Recap in under a page", tools=TOOLS), "side"),
        (claude("a", headers=CLAUDE | {"x-claude-code-request-class": "main"}), "turn"),
        (claude("a", headers=CLAUDE | {"x-claude-code-request-class": "auxiliary"}, tools=TOOLS), "side"),
        (post({"input": [], "client_metadata": {"x-codex-turn-metadata": CONSOLIDATION}}), "side"),
        (claude("a", headers={}), "turn"),
        (claude("a", headers={}, path="/v1/messages/count_tokens"), "side"),
    ],
)
def test_purpose_is_told_from_the_request(tmp_path, entry, purpose):
    assert read(write_har(tmp_path, entry))[0][0].purpose == purpose


@pytest.mark.parametrize(
    ("entry", "thread"),
    [
        (post({"input": []}, headers=CODEX | {"thread-id": "child"}), "child"),
        (post({"client_metadata": {"x-codex-turn-metadata": '{"thread_id": "t2"}'}}, headers=CODEX), "t2"),
        (claude("a", headers=CLAUDE | {"x-claude-code-agent-id": "a1"}), "a1"),
        (claude("a", headers={}, metadata={"user_id": '{"session_id": "s2"}'}), "s2"),
        (claude("a", headers={}, metadata={"user_id": "someone"}), None),
    ],
)
def test_the_thread_is_the_one_that_the_sender_names(tmp_path, entry, thread):
    assert read(write_har(tmp_path, entry))[0][0].thread == thread


def test_codex_is_pointed_at_an_address_with_each_of_its_providers(tmp_path, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path))
    (tmp_path / "work.config.toml").write_text('[model_providers.saved]\nbase_url = "https://model.test"\n')
    given = ["bin/codex", "exec", "-c", "model_providers.typed.name='T'"]
    keys = ("openai_base_url", "model_providers.saved.base_url", "model_providers.typed.base_url")
    flags = [word for key in keys for word in ("-c", f'{key}="http://127.0.0.1:1/v1"')]
    flags += ["-c", 'chatgpt_base_url="http://localhost:1/backend-api/"']
    assert pointed_at([*given, "--", "Go."], "http://127.0.0.1:1/v1") == [*given, *flags, "--", "Go."]
    assert pointed_at(["node", "codex"], "URL") == ["node", "codex"]
