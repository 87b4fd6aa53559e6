"""An invented Claude Code project: a session with a sub-agent, and a fork of it."""

import json

ROOT, FORK = "11111111-1111-4111-8111-111111111111", "22222222-2222-4222-8222-222222222222"
MODEL = "claude-sonnet-4-5"


def prompt(text):
    return {"type": "user", "message": {"role": "user", "content": text}}


def reply(id, *blocks, tokens=100):
    content = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
    usage = {"input_tokens": tokens, "cache_read_input_tokens": 10, "cache_creation_input_tokens": 5}
    message = {
        "id": id,
        "role": "assistant",
        "model": MODEL,
        "content": content,
        "stop_reason": "tool_use" if content[-1]["type"] == "tool_use" else "end_turn",
        "usage": usage | {"output_tokens": 7},
    }
    return {"type": "assistant", "message": message}


def call(id, name, **arguments):
    return {"type": "tool_use", "id": id, "name": name, "input": arguments}


def result(call_id, text, **line):
    return prompt([{"type": "tool_result", "tool_use_id": call_id, "content": text}]) | line


def write_session(folder, session, lines, *, agent=None, inherits=0):
    """`inherits` lines at the start keep the ids and times that they have in the root session."""
    path = folder / (f"{session}/subagents/agent-{agent}.jsonl" if agent else f"{session}.jsonl")
    path.parent.mkdir(parents=True, exist_ok=True)
    parent, records = None, []
    for number, line in enumerate(lines):
        owner = ROOT if number < inherits else agent or session
        uuid, minute = f"{owner[:8]}-{number}", {ROOT: 0, FORK: 2}.get(owner, 1)
        place = {"parentUuid": parent, "isSidechain": bool(agent), "uuid": uuid, "sessionId": session}
        time = f"2026-03-01T10:{minute:02}:{number % 60:02}Z"
        facts = {"timestamp": time, "cwd": "/repo", "version": "2.1.0"} | (
            {"agentId": agent} if agent else {}
        )
        if number < inherits:
            facts["forkedFrom"] = {"sessionId": ROOT, "messageUuid": uuid}
        records.append(place | facts | line)
        parent = uuid
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return path


def write_project(folder):
    """Six responses of 100 to 600 fresh input tokens; the fork inherits the first two."""
    first_turn = [
        prompt("Count the files."),
        reply(
            "msg_1",
            {"type": "thinking", "thinking": "List them."},
            "Looking.",
            call("c1", "Bash", command="ls"),
        ),
        result("c1", "a.py"),
        reply("msg_2", "One file.", tokens=200),
    ]
    second_turn = [
        prompt("Have it reviewed."),
        reply("msg_3", call("c2", "Task", prompt="Review a.py"), tokens=300),
        result("c2", "Fine.", toolUseResult={"agentId": "a1"}),
        reply("msg_4", "It is fine.", tokens=400),
    ]
    write_session(folder, ROOT, first_turn + second_turn)
    write_session(folder, ROOT, [prompt("Review a.py"), reply("msg_5", "Fine.", tokens=500)], agent="a1")
    fork = [*first_turn, prompt("Delete it."), reply("msg_6", call("c3", "Bash", command="rm"), tokens=600)]
    write_session(folder, FORK, fork, inherits=len(first_turn))
    return folder


def write_codex_home(folder):
    """One turn, under a provider of the user's own."""
    git = {"branch": "main", "commit_hash": "abc123", "repository_url": "https://git.test/repo"}
    policies = {"approval_policy": "never", "sandbox_policy": {"type": "read-only"}}
    lines = [
        ("session_meta", {"id": ROOT, "cli_version": "0.169.0", "model_provider": "my.gate", "git": git}),
        ("event_msg", {"type": "task_started", "turn_id": "t1"}),
        ("turn_context", {"turn_id": "t1", "model": "gpt-6-luna", **policies}),
        ("response_item", {"type": "message", "role": "user", "content": [{"text": "Go."}]}),
    ]
    records = [{"timestamp": "2026-03-01T10:00:00Z", "type": kind, "payload": held} for kind, held in lines]
    (folder / "sessions").mkdir(parents=True)
    (folder / "sessions" / "run.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    provider = '[model_providers."my.gate"]\nname = "Gate"\nexperimental_bearer_token = "private"\n'
    (folder / "config.toml").write_text(
        f'model_verbosity = "low"\ntool_output_token_limit = 9000\nnotify = ["private"]\n{provider}'
    )
    return folder
