"""Small invented runs."""

import json

from promptkit import Origin, Recorder, Request, Text, frame

RULE = "Never round a price before the total is known."
LOST_STEER, DELIVERED_STEER = "Skip the changelog.", "Leave the tax table alone."
RARE_WORD = "quillwort"
SHELL = {
    "type": "function",
    "name": "shell",
    "description": "Run a command.",
    "parameters": {"type": "object"},
}
BROWSE = {
    "type": "function",
    "name": "browse",
    "description": "Open a page.",
    "parameters": {"type": "object"},
}


def said(text):
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}


def called(call_id, command):
    return {
        "type": "function_call",
        "call_id": call_id,
        "name": "shell",
        "arguments": json.dumps({"cmd": command}),
    }


def ask(recorder, thread, *output, tools=(SHELL,), tokens=(1000, 900), purpose="turn", tamper=None):
    request = Request(
        model="gpt-6-luna", instructions="You keep a shop's books.", tools=tools, input=thread.context()
    )
    usage = {
        "input_tokens": tokens[0],
        "input_tokens_details": {"cached_tokens": tokens[1]},
        "output_tokens": 9,
    }
    sent = json.dumps(frame(request).body)
    response = {"id": f"resp_{thread.id}_{len(sent)}", "object": "response", "status": "completed"}
    recorder.record(
        request,
        sent=sent.replace(*tamper) if tamper else sent,
        received=response | {"output": output, "usage": usage},
        thread=thread,
        purpose=purpose,
    )


def write_shop(folder):
    """Six requests: a steer reaches 2, new tools break the cache at 3, 5 compacts, and 6 was altered."""
    folder.mkdir(exist_ok=True)
    rules = folder / "AGENTS.md"
    rules.write_text(f"# Shop\n\n{RULE}\nPrices are whole cents.\n", encoding="utf-8")
    project = Text.of(rules.read_text("utf-8"), Origin(kind="file", source=f"{rules}:1", label="AGENTS.md"))
    both = (SHELL, BROWSE)
    with Recorder(folder / "shop.jsonl") as recorder:
        shop = recorder.thread("shop", project="/home/dev/teashop")
        shop.add(project, "Why is the invoice a cent short?")
        ask(recorder, shop, called("call_1", "cat ledger.txt"), tokens=(800, 0))
        shop.steer(DELIVERED_STEER)
        ledger = [f"ledger row {row}" for row in range(1, 41)]
        ledger[29] += f" {RARE_WORD}"
        shop.add({"type": "function_call_output", "call_id": "call_1", "output": "\n".join(ledger)})
        shop.commit_steers()
        ask(recorder, shop, said("Each line is **rounded** too early."))
        shop.end_turn()

        helper = shop.spawn("helper")
        helper.add("Check the refunds.")
        ask(recorder, helper, said("Refunds are sound."))

        shop.add("Fix it.")
        ask(recorder, shop, said("Fixed."), tools=both, tokens=(1200, 0))
        shop.mark_steer(shop.steer(LOST_STEER), "failed")
        shop.end_turn()
        shop.add("Add a test.")
        ask(recorder, shop, said("Added."), tools=both, tokens=(1300, 1200))
        shop.end_turn()
        ask(
            recorder, shop, said("Rounding was fixed."), tools=both, tokens=(1400, 1300), purpose="compaction"
        )
        shop.checkpoint([project, "Rounding was fixed."], summary="Rounding was fixed.")
        shop.add("Ship it.")
        ask(recorder, shop, said("Shipped."), tools=both, tokens=(500, 0), tamper=("Ship it.", "Sink it."))
        shop.end_turn()
    return folder


def claude_lines(*messages, session="11111111-aaaa-4aaa-8aaa-111111111111", start=0):
    """A Claude Code transcript's lines, from alternating user and assistant content."""
    lines = []
    for number, content in enumerate(messages, start):
        message = {"role": "user", "content": content}
        if number % 2:
            blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
            usage = {"input_tokens": 100 + number, "output_tokens": 5}
            message = {
                "role": "assistant",
                "id": f"msg_{session[:4]}_{number}",
                "content": blocks,
                "usage": usage,
            }
            message["model"] = "claude-sonnet-4-6"
        record = {
            "parentUuid": f"{session[:4]}-{number - 1}" if number else None,
            "uuid": f"{session[:4]}-{number}",
            "type": message["role"],
            "sessionId": session,
            "cwd": "/home/dev/garden",
            "version": "2.1.112",
            "timestamp": f"2026-03-01T10:{number // 60 % 60:02}:{number % 60:02}Z",
            "message": message,
        }
        lines.append(json.dumps(record) + "\n")
    return "".join(lines)


def write_claude(folder, *messages, session="11111111-aaaa-4aaa-8aaa-111111111111"):
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{session}.jsonl"
    path.write_text(claude_lines(*messages, session=session), encoding="utf-8")
    return path
