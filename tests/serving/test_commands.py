"""`record --proxy` and `play` as processes, with programs in another language and the real Codex."""

import json
import os
import shutil
import signal
import subprocess
import sys
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from promptkit.inventory.stub import response_events
from tests.capture.traffic import post, write_har
from tests.recorder.servers import CALL, response, says, streamed
from tests.serving.clients import KEY, leading_to, scripted_upstream

NODE_AGENT = """
const input = [{ role: "user", content: process.argv[2] }];
for (;;) {
  const reply = await fetch(`${process.env.OPENAI_BASE_URL}/responses`, {
    method: "POST",
    headers: { authorization: `Bearer ${process.env.OPENAI_API_KEY}`, "content-type": "application/json" },
    body: JSON.stringify({ model: "m", input, stream: true }),
  });
  const last = (await reply.text()).trim().split("\\n").at(-1);
  const [item] = JSON.parse(last.slice("data: ".length)).response.output;
  if (item.type === "message") {
    console.log(item.content[0].text);
    break;
  }
  input.push(item, { type: "function_call_output", call_id: item.call_id, output: "seen" });
}
"""


def command(*arguments):
    return [sys.executable, "-m", "promptkit", *map(str, arguments)]


def promptkit(folder, *arguments, **variables):
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), **variables}
    return subprocess.run(
        command(*arguments),
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_a_node_script_is_recorded_and_then_played_without_its_server(tmp_path):
    (tmp_path / "agent.mjs").write_text(NODE_AGENT)
    with scripted_upstream() as upstream:
        upstream.answers += [
            streamed(response_events("r1", [CALL])),
            streamed(response_events("r2", [says("Done.")])),
        ]
        recording = ("record", "--proxy", "-o", "run", "--", "node", "agent.mjs", "Go.")
        recorded = promptkit(tmp_path, *recording, OPENAI_API_KEY=KEY, **leading_to(upstream.url))
    assert (recorded.returncode, recorded.stdout) == (0, "Done.\n")
    assert recorded.stderr.startswith("promptkit: recorded 2 model requests")
    assert upstream.heard[0][1]["Authorization"] == f"Bearer {KEY}"

    played = promptkit(
        tmp_path, "play", "run", "-o", "again", "--", "node", "agent.mjs", "Go.", OPENAI_API_KEY=KEY
    )
    assert (played.returncode, played.stdout.splitlines()[:2]) == (
        0,
        ["Done.", "No differences in 2 requests."],
    )
    assert [
        path for path in tmp_path.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()
    ] == []

    drifted = promptkit(tmp_path, "play", "again", "--json", "--", "node", "agent.mjs", "Stop.")
    change = json.loads(drifted.stdout)["requests"][0]["changes"][0]
    assert (drifted.returncode, change["before"], change["after"]) == (1, "Go.", "Stop.")


def test_a_run_that_captured_nothing_says_so_and_keeps_the_commands_status(tmp_path):
    with scripted_upstream() as upstream:
        arguments = ("record", "--proxy", "-o", "run", "--", sys.executable, "-c", "exit(7)")
        done = promptkit(tmp_path, *arguments, **leading_to(upstream.url))
    assert (done.returncode, "captured no model request" in done.stderr) == (7, True)


BODY = {"model": "m", "input": "a"}


@pytest.fixture
def run(tmp_path):
    return write_har(tmp_path, post(BODY, json.dumps(response("r1", says("A")))))


@pytest.mark.parametrize(("own", "status"), [(0, 1), (7, 7)])
def test_a_command_that_sends_nothing_fails_with_its_own_status_if_it_has_one(tmp_path, run, own, status):
    done = promptkit(tmp_path, "play", run, "--", sys.executable, "-c", f"exit({own})")
    assert (done.returncode, "no request arrived" in done.stderr) == (status, True)


@pytest.mark.skipif(sys.platform == "win32", reason="sends a signal")
def test_without_a_command_it_serves_until_it_is_interrupted(run):
    with subprocess.Popen(
        command("play", run), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            url = server.stdout.readline().strip().removeprefix("OPENAI_BASE_URL=")
            reply = build_opener(ProxyHandler({})).open(
                Request(f"{url}/responses", json.dumps(BODY).encode())
            )
            assert json.load(reply)["id"] == "r1"
        finally:
            server.send_signal(signal.SIGTERM)
        report, notes = server.communicate()
    assert (server.returncode, "No differences" in report, "request 1 agrees" in notes) == (0, True, True)
