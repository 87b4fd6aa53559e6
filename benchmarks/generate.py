"""Write an invented history with known totals, a thread with a capture of its requests, or two journals.

The same arguments always give the same history.
"""

import json
import shutil
from pathlib import Path
from typing import Any

import click

import promptkit as pk
from benchmarks.claude import ClaudeThread
from benchmarks.codex import CodexThread
from benchmarks.source import PLANTED, PLANTED_KEY, Source
from benchmarks.thread import CLASSES, Json, Thread, encode
from promptkit.reading import read
from promptkit.records.rebuilt import Rebuilt
from promptkit.records.sources import Sources

_SMALL_FILE = 100_000
_STEPS_PER_TURN = 9


def write_history(out: Path, megabytes: float, threads: int, seed: int) -> Json:
    """Three threads in five, and the first, are Codex's; one in ten is a fork. Returns what is true of it."""
    source = Source(seed, brief=megabytes * 1e6 / threads < _SMALL_FILE)
    weights = [source.rng.lognormvariate(0, 1.6) for _ in range(threads)]
    weight_left, written = sum(weights), 0
    latest: dict[type[Thread], Any] = {}
    for index, weight in enumerate(weights):
        budget = (megabytes * 1e6 - written) * weight / weight_left
        kind: type[Thread] = ClaudeThread if index % 5 % 2 else CodexThread
        parent = latest.get(kind) if source.rng.random() < 0.1 else None
        if isinstance(parent, ClaudeThread) and parent.written > budget:
            parent = None
        thread = latest[kind] = kind(source, out, parent)
        thread.fill(budget)
        weight_left -= weight
        written += thread.written
    return {
        "threads": threads,
        "usage": {name: sum(tally[name] for tally in source.usage.values()) for name in CLASSES},
        "messages_with": {word: source.hits[word] for word, _ in PLANTED.values()},
    }


def write_capture(out: Path, requests: int, seed: int) -> Json:
    """The bodies are promptkit's own rendering, so this capture measures speed and proves no fidelity."""
    thread = CodexThread(Source(seed), out, None)
    with thread.file:
        for _ in range(0, requests, _STEPS_PER_TURN + 1):
            thread.turn(_STEPS_PER_TURN)
    opened = read(out, Sources(provider_name="OpenAI")).thread()
    count = min(requests, len(opened.requests()))
    with (out / "wire.har").open("w", encoding="utf-8") as har:
        har.write('{"log":{"version":"1.2","entries":[')
        for index in range(1, count + 1):
            har.write("," * (index > 1) + encode(_entry(opened.rebuild(index))))
        har.write("]}}")
    return {"requests": count}


def write_journals(out: Path, requests: int, seed: int) -> Json:
    """Two runs of one conversation, which grows by a call and its result with each request."""
    out.mkdir(parents=True, exist_ok=True)
    source = Source(seed, brief=True)
    items: list[Json] = [{"role": "user", "content": f"Deploy with {PLANTED_KEY}."}]
    with pk.Recorder(out / "one.jsonl") as recorder:
        for number in range(requests):
            request = pk.Request(model="gpt-6-luna", instructions=source.instructions, input=items)
            call = {"type": "function_call", "call_id": f"call_{number}", "name": "run", "arguments": "{}"}
            usage = {"input_tokens": 100 * len(items), "output_tokens": 10}
            reply = {"id": f"resp_{number}", "object": "response", "status": "completed", "usage": usage}
            body = {"model": request.model, "instructions": request.instructions, "input": items}
            sent, received = encode(body), encode(reply | {"output": [call]})
            recorder.record(request, sent=sent, received=received)
            items += [
                call,
                {"type": "function_call_output", "call_id": call["call_id"], "output": source.code(200)},
            ]
    shutil.copy(out / "one.jsonl", out / "other.jsonl")
    return {"requests": requests}


def _entry(rebuilt: Rebuilt) -> Json:
    completed = {"type": "response.completed", "response": {"id": rebuilt.response_id, "output": []}}
    return {
        "request": {
            "method": "POST",
            "url": "http://localhost/v1/responses",
            "headers": [{"name": "thread-id", "value": rebuilt.thread}],
            "postData": {"mimeType": "application/json", "text": encode(rebuilt.body)},
        },
        "response": {
            "status": 200,
            "content": {"mimeType": "text/event-stream", "text": f"data: {encode(completed)}\n\n"},
        },
    }


@click.command(help=__doc__)
@click.argument("out", type=click.Path(file_okay=False, path_type=Path))
@click.option("--megabytes", type=click.FloatRange(0, min_open=True), default=100, show_default=True)
@click.option("--threads", type=click.IntRange(1), help="[default: one for each megabyte]")
@click.option(
    "--requests", type=click.IntRange(1), help="Write one thread and a capture of so many requests."
)
@click.option("--journal", type=click.IntRange(1), help="Write two equal journals of so many requests.")
@click.option("--seed", default=1, show_default=True)
def main(
    out: Path, megabytes: float, threads: int | None, requests: int | None, journal: int | None, seed: int
) -> None:
    if out.exists() and any(out.iterdir()):
        raise click.BadParameter(f"{out} is not empty.", param_hint="OUT")
    if requests:
        truth = write_capture(out, requests, seed)
    elif journal:
        truth = write_journals(out, journal, seed)
    else:
        truth = write_history(out, megabytes, threads or max(2, round(megabytes)), seed)
    (out / "expected.json").write_text(json.dumps(truth, indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
