import json

import pytest

import promptkit as pk
from promptkit.fixtures import EXAMPLE
from promptkit.records.transcript import Steer
from tests.support.invented import InventedThread, body
from tests.support.shared import SHARED, needs_shared

BODIES = [body("task"), body("task", "faster"), body("task", "faster", "again")]


def merged(saved, reported):
    thread = InventedThread(
        BODIES, steers=[Steer(text=text, state="committed", request=n) for text, n in saved]
    )
    thread.companions.append(
        InventedThread([], steers=[Steer(text=text, state=state) for text, state in reported])
    )
    return [(steer.text, steer.state, steer.request) for steer in pk.steering(thread)]


def test_a_steer_that_was_accepted_and_lost_comes_from_the_journal():
    assert merged([("faster", 2)], [("lost", "accepted"), ("faster", "accepted")]) == [
        ("lost", "accepted", None),
        ("faster", "committed", 2),
    ]


def test_of_two_equal_steers_the_delivered_one_gets_the_request():
    found = merged([("faster", 2)], [("faster", "failed"), ("faster", "committed")])
    assert found == [("faster", "failed", None), ("faster", "committed", 2)]


def test_a_delivered_steer_that_history_takes_for_a_prompt_is_looked_for_in_the_requests():
    assert merged([], [("again", "committed")]) == [("again", "committed", 3)]


def test_the_command_names_the_request(cli):
    (steer,) = json.loads(cli("steering", EXAMPLE, "--json").stdout)["steers"]
    assert (steer["thread"], steer["state"], steer["request"]) == ("parent", "committed", 2)
    assert "request 2" in cli("steering", EXAMPLE).stdout
    assert "No steering message" in cli("steering", EXAMPLE, "--thread", "child").stdout


@needs_shared
@pytest.mark.parametrize("run", ["0.177.3/steer", "0.177.3/steer-classic", "0.169.0/steer", "0.144.6/steer"])
def test_each_steer_is_first_carried_where_the_capture_has_it(run):
    folder = SHARED / "recordings/codex" / run
    entries = json.loads((folder / "wire.har").read_bytes())["log"]["entries"]
    inputs = json.loads((folder / "truth.json").read_bytes())["user_inputs"]
    expected = []
    for steer in (each for each in inputs if each["kind"] == "steer"):
        sent = [entry["request"]["postData"]["text"] for entry in entries]
        own = [text for text in sent if steer["thread"] in text]
        expected.append(
            (steer["text"], next((n for n, text in enumerate(own, 1) if steer["text"] in text), None))
        )
    found = [
        (steer.text, steer.request) for thread in pk.read(folder).threads for steer in pk.steering(thread)
    ]
    assert found == expected
    assert {request is None for _, request in found} == {True, False}
