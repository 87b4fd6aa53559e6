"""`usage` and `Thread.requests()` give the same answered requests, models, services and tokens."""

from hypothesis import given
from hypothesis import strategies as st

from promptkit.fixtures import EXAMPLE
from tests.archive.agreement import disagreements
from tests.archive.histories import OldRollout, Transcript
from tests.support.rollouts import message
from tests.support.shared import shared_cases

sizes = st.sampled_from([0, 100, 200, 300])
CODEX_STEPS = {
    "start": lambda rollout, _: rollout.start(),
    "user": lambda rollout, _: rollout.user("Go on."),
    "reply": lambda rollout, _: rollout.item(message("assistant", "Done.")),
    "count": lambda rollout, size: rollout.count(size),
    "reset": lambda rollout, size: rollout.count(size, total=size),
    "end": lambda rollout, _: rollout.end(),
    "answer": lambda rollout, size: rollout.answer(size),
}
CLAUDE_STEPS = {
    "user": lambda session, *_: session.user("Go on."),
    "command": lambda session, *_: session.user("<command-name>/cost</command-name>"),
    "reply": lambda session, id, size: session.reply(id, size),
    "begin": lambda session, id, size: session.reply(id, size, stop=None),
    "fast": lambda session, id, size: session.reply(id, size, 7, speed="fast"),
    "tool": lambda session, id, size: session.tool(id, size, {}, "ok"),
}


@given(st.lists(st.tuples(st.sampled_from(sorted(CODEX_STEPS)), sizes), max_size=12), st.integers(0, 12))
def test_on_any_rollout_and_its_fork(tmp_path_factory, steps, forked_at):
    home, parent = tmp_path_factory.mktemp("home"), OldRollout(1).answer(100)
    for name, size in steps[:forked_at]:
        CODEX_STEPS[name](parent, size)
    fork = OldRollout(1000, forked_from_id=parent.id).copy(parent).answer(100)
    for name, size in steps[forked_at:]:
        CODEX_STEPS[name](fork, size)
    parent.save(home)
    fork.save(home)
    assert disagreements(home) == {}


@given(
    st.lists(st.tuples(st.sampled_from(sorted(CLAUDE_STEPS)), st.sampled_from("abc"), sizes), max_size=12),
    st.integers(0, 12),
)
def test_on_any_transcript_and_its_fork(tmp_path_factory, steps, forked_at):
    home, parent = tmp_path_factory.mktemp("home"), Transcript().user("Hi.")
    for name, *values in steps[:forked_at]:
        CLAUDE_STEPS[name](parent, *values)
    fork = parent.fork("s2").user("Aside.")
    for name, *values in steps[forked_at:]:
        CLAUDE_STEPS[name](fork, *values)
    parent.save(home)
    fork.save(home)
    assert disagreements(home) == {}


def test_on_the_bundled_example():
    assert disagreements(EXAMPLE) == {}


@shared_cases("[re]*/*/*/*/home")
def test_on_recordings(case):
    assert disagreements(case) == {}


@shared_cases("awkward/*/expect.json")
def test_on_awkward_files(case):
    assert disagreements(case.parent) == {}
