import io
import json
from datetime import datetime

import pytest

import promptkit as pk
from promptkit.fixtures import EXAMPLE
from tests.exports.homes import FORK, MODEL, ROOT, call, prompt, reply, result, write_session
from tests.support.shared import shared_cases

FIELDS = {
    "trajectory": "schema_version session_id trajectory_id agent steps notes final_metrics extra "
    "subagent_trajectories",
    "agent": "name version model_name tool_definitions",
    "step": "step_id timestamp source message observation is_copied_context llm_call_count extra",
    "agent step": "model_name reasoning_content tool_calls metrics",
    "call": "tool_call_id function_name arguments extra",
    "result": "source_call_id content subagent_trajectory_ref extra",
    "metrics": "prompt_tokens completion_tokens cached_tokens cost_usd extra",
    "final": "total_prompt_tokens total_completion_tokens total_cached_tokens total_cost_usd "
    "total_steps extra",
}


def assert_fields(value, *kinds):
    assert value.keys() <= {name for kind in kinds for name in FIELDS[kind].split()}


def assert_valid(trajectory):
    """The rules that harbor's models enforce, for where harbor is not installed."""
    assert_fields(trajectory, "trajectory")
    assert_fields(trajectory["agent"], "agent")
    assert_fields(trajectory["final_metrics"], "final")
    assert all(isinstance(trajectory["agent"][key], str) for key in ("name", "version"))
    steps, children = trajectory["steps"], trajectory.get("subagent_trajectories", [])
    assert [step["step_id"] for step in steps] == list(range(1, max(len(steps), 1) + 1))
    child_ids = {child["trajectory_id"] for child in children}
    assert len(child_ids) == len(children)
    for step in steps:
        assert_fields(step, "step", *(["agent step"] if step["source"] == "agent" else []))
        assert_fields(step.get("metrics", {}), "metrics")
        assert step["source"] in ("system", "user", "agent")
        assert isinstance(step["message"], str)
        datetime.fromisoformat(step.get("timestamp", "2026-01-01"))
        for made in step.get("tool_calls", ()):
            assert_fields(made, "call")
            assert isinstance(made["arguments"], dict)
        for answer in step.get("observation", {}).get("results", ()):
            assert_fields(answer, "result")
            assert answer.get("source_call_id") in [
                None,
                *(c["tool_call_id"] for c in step.get("tool_calls", ())),
            ]
            assert {ref["trajectory_id"] for ref in answer.get("subagent_trajectory_ref", ())} <= child_ids
    for child in children:
        assert_valid(child)


def trajectories(path, **options):
    stream = io.BytesIO()
    pk.export(path, stream, format="atif", **options)
    found = [json.loads(line) for line in stream.getvalue().split(b"\n") if line]
    for trajectory in found:
        assert_valid(trajectory)
    return found


def test_a_response_is_one_step_with_its_calls_results_and_usage(project):
    step = trajectories(project)[0]["steps"][1]
    assert step["metrics"].pop("cost_usd") == pytest.approx((100 * 3 + 10 * 0.3 + 5 * 3.75 + 7 * 15) / 1e6)
    assert step == {
        "step_id": 2,
        "timestamp": "2026-03-01T10:00:01+00:00",
        "source": "agent",
        "model_name": MODEL,
        "message": "Looking.",
        "reasoning_content": "List them.",
        "tool_calls": [{"tool_call_id": "c1", "function_name": "Bash", "arguments": {"command": "ls"}}],
        "observation": {"results": [{"source_call_id": "c1", "content": "a.py"}]},
        "metrics": {
            "prompt_tokens": 115,
            "completion_tokens": 7,
            "cached_tokens": 10,
            "extra": {"cache_write_tokens": 5, "reasoning_tokens": 0},
        },
        "llm_call_count": 1,
        "extra": {"turn": "11111111-0", "response_id": "msg_1", "request": 1},
    }


def test_a_spawned_thread_is_embedded_and_its_call_refers_to_it(project):
    root = trajectories(project)[0]
    (child,) = root["subagent_trajectories"]
    reference = root["steps"][4]["observation"]["results"][0]["subagent_trajectory_ref"]
    assert reference == [{"trajectory_id": child["trajectory_id"]}]
    assert (child["session_id"], child["final_metrics"]["total_prompt_tokens"]) == (ROOT, 515)


def test_what_a_fork_inherited_is_copied_context_and_costs_it_nothing(project):
    (fork,) = trajectories(project, thread=FORK)
    assert [step.get("is_copied_context") for step in fork["steps"]] == [True, True, True, None, None]
    assert [step["metrics"]["prompt_tokens"] for step in fork["steps"] if "metrics" in step] == [615]
    assert fork["final_metrics"]["total_prompt_tokens"] == 615
    assert fork["steps"][-1]["tool_calls"][0]["extra"] == {"status": "open"}


def test_a_result_without_a_call_and_a_lone_surrogate_are_kept(tmp_path):
    lines = [prompt("Go \ud83d."), reply("m", call("c", "Bash", command="\ud83d")), result("other", "late")]
    steps = trajectories(write_session(tmp_path, ROOT, lines))[0]["steps"]
    assert steps[0]["message"] == "Go \\ud83d."
    assert steps[1]["tool_calls"][0]["arguments"] == {"input": '{"command":"\\ud83d"}'}
    assert steps[2]["observation"] == {"results": [{"content": "late"}]}


def test_tools_that_history_holds_are_given_in_the_function_form():
    tools = trajectories(EXAMPLE)[0]["agent"]["tool_definitions"]
    assert tools
    assert all(tool["type"] == "function" and tool["function"]["parameters"] for tool in tools)


def test_a_json_file_holds_one_trajectory_with_its_forks(cli, project, tmp_path):
    assert cli("export", project, "-o", tmp_path / "out.json").stderr == ""
    root, fork = trajectories(project)
    root["extra"]["forks"] = [fork]
    assert json.loads((tmp_path / "out.json").read_bytes()) == root
    write_session(project, "33333333-3333-4333-8333-333333333333", [prompt("Another."), reply("m", "Yes.")])
    refused = cli("export", project, "-o", tmp_path / "all.json")
    assert (refused.exit_code, (tmp_path / "all.json").exists()) == (2, False)
    assert "there are 3; write a .jsonl file or a folder" in refused.stderr


def test_harbors_own_models_accept_it(project):
    models = pytest.importorskip("harbor.models.trajectories")
    for trajectory in [*trajectories(project), *trajectories(EXAMPLE)]:
        assert models.Trajectory.model_validate(trajectory).to_json_dict() == trajectory


@shared_cases("recordings/[ac][clo]*/*/[cs][opt]*")
def test_recorded_runs_give_each_response_to_one_step(case):
    def total(trajectory):
        own = sum(step.get("metrics", {}).get("prompt_tokens", 0) for step in trajectory["steps"])
        return own + sum(map(total, trajectory.get("subagent_trajectories", ())))

    assert sum(map(total, trajectories(case))) == pk.usage(case).total.usage.input


def test_a_request_that_left_no_reply_gets_a_step_for_its_tokens(tmp_path):
    advised = reply("m", "Drain it.")
    advice = {"type": "advisor_message", "model": MODEL, "input_tokens": 900, "output_tokens": 3}
    advised["message"]["usage"]["iterations"] = [advice]
    (trajectory,) = trajectories(write_session(tmp_path, ROOT, [prompt("Go."), advised]))
    assert [step["metrics"]["prompt_tokens"] for step in trajectory["steps"][1:]] == [115, 900]
    assert trajectory["final_metrics"]["total_prompt_tokens"] == 1015


def test_control_codes_and_overrides_are_written_as_escapes(cli, tmp_path):
    text = "a\x9b31m\x7f\u202e\u2066\u2028 é…"
    printed = cli("export", write_session(tmp_path, ROOT, [prompt(text)]), "--format", "atif").stdout
    assert json.loads(printed)["steps"][0]["message"] == text
    assert "a\\u009b31m\\u007f\\u202e\\u2066\\u2028 é…" in printed
