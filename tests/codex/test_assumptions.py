"""An assumption excuses what Codex could have sent instead, and nothing else."""

import copy
import pickle

import pytest

import promptkit as pk
from tests.support.rollouts import LABELS, Rollout, message, write_har

SEALED = {"type": "compaction", "encrypted_content": "sealed"}
OMITTED = "[omitted 1 text items ...]"
TOOLS = {"type": "additional_tools", "role": "developer", "tools": []}


@pytest.fixture
def verdict(tmp_path):
    """The verdict on a request that was sent as rebuilt, but for one edit. Unknown parts do not count."""

    def judge(rollout, edit, request=None):
        history = pk.read(rollout.save(tmp_path))
        rebuilt = history.thread().rebuild(request)
        body = copy.deepcopy(rebuilt.body)
        edit(body)
        (found,) = pk.replay(write_har(tmp_path, body, rebuilt.response_id), history=history).requests
        assert found.paired_by == "response id"
        return "differs" if found.differences else "excused"

    return judge


def drop(*numbers):
    return lambda body: body.update(input=[item for n, item in enumerate(body["input"]) if n not in numbers])


def reword(number):
    return lambda body: body["input"][number]["content"][0].update(text="other")


def insert(number):
    return lambda body: body["input"].insert(number, TOOLS)


def parts(*texts):
    return [{"type": "input_text", "text": text} for text in texts]


def output(number, text):
    return lambda body: body["input"][number].update(output=text)


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda body: body["text"].update(format={"type": "json_schema"}), "excused"),
        (lambda body: body["text"].update(verbosity="high"), "excused"),
        (lambda body: body["text"].update(other=1), "differs"),
        (lambda body: body.pop("text"), "differs"),
    ],
)
def test_text_may_gain_a_schema_or_another_verbosity(verdict, edit, expected):
    assert verdict(Rollout().turn("a", "b"), edit) == expected


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda body: body["input"][0].pop(LABELS), "excused"),
        (lambda body: body["input"][0][LABELS].update(content_item_kinds=["other"]), "differs"),
    ],
)
def test_a_provider_of_unknown_name_gets_the_labels_or_none(verdict, edit, expected):
    assert verdict(Rollout(model_provider="mine").turn("a", "b"), edit) == expected


@pytest.mark.parametrize(
    ("provider", "edit", "expected"),
    [
        ("openai", insert(0), "excused"),
        ("openai", output(2, "cut"), "excused"),
        ("openai", output(4, "cut"), "differs"),
        ("openai", drop(3), "differs"),
        ("openai", lambda body: body.update(instructions="other"), "differs"),
        ("mine", insert(0), "differs"),
        ("mine", output(2, "cut"), "differs"),
    ],
)
def test_an_unlisted_model_leaves_only_layout_and_long_outputs_open(verdict, provider, edit, expected):
    rollout = Rollout(model="unheard-of", model_provider=provider).start().user("a")

    assert verdict(rollout.call("c", "x" * 20_000).call("d", "short").reply("b"), edit) == expected


@pytest.mark.parametrize(
    ("saved", "sent", "expected"),
    [
        ("0123456789" * 4, "0123…8 tokens truncated…6789", "excused"),
        ("é" * 40, "éé…36 chars truncated…éé", "excused"),
        ("x" * 60_000, "x" * 60_000, "excused"),
        ("x" * 60_000, "x" * 28_000 + "…1000 tokens truncated…" + "x" * 28_000, "excused"),
        (parts("abcd", "0123456789", "late"), parts("abcd", "01…2 tokens truncated…89", OMITTED), "excused"),
        ("0123456789" * 4, "0123…9 tokens truncated…6789", "differs"),
        ("0123456789" * 4, "0123…8 tokens truncated…678X", "differs"),
        ("x" * 60_000, "x" * 60_001, "differs"),
    ],
    ids=range(8),
)
def test_a_limit_that_was_not_saved_allows_every_true_cut_and_nothing_else(verdict, saved, sent, expected):
    assert verdict(Rollout().start().user("a").call("c", saved).reply("b"), output(2, sent)) == expected


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda body: body["include"].append("output.encrypted_content"), "excused"),
        (lambda body: body["include"].append("other"), "differs"),
        (lambda body: [item.pop(LABELS, None) for item in body["input"]], "excused"),
        (lambda body: body["input"][0].pop(LABELS), "differs"),
    ],
)
def test_a_flag_may_have_switched_a_feature(verdict, edit, expected):
    assert verdict(Rollout().turn("a", "b").turn("c", "d"), edit) == expected


def test_a_limit_that_was_saved_allows_no_other_cut(verdict):
    rollout = Rollout().start().user("a").call("c", "0123456789" * 4, fallback_token_limit_override=99)

    assert verdict(rollout.reply("b"), output(2, "0123…8 tokens truncated…6789")) == "differs"


@pytest.mark.parametrize(("tokens", "is_assumed"), [(2_000, False), (300, True)])
def test_an_output_is_assumed_if_its_request_grew_too_little(tmp_path, tokens, is_assumed):
    rollout = Rollout().start().user("a").call("c", "x" * 8_000).item(message("assistant", "b")).usage(tokens)

    rebuilt = pickle.loads(pickle.dumps(pk.read(rollout.save(tmp_path)).thread().rebuild()))

    assert ("/input/2/output" in rebuilt.assumed) == is_assumed


@pytest.mark.parametrize(
    ("edit", "expected"),
    [(drop(0), "excused"), (insert(1), "excused"), (reword(1), "differs"), (drop(2), "differs")],
)
def test_what_follows_a_rollback_across_a_compaction_is_certain(verdict, edit, expected):
    rollout = Rollout().turn("a", "b").start().user("c").call("x", "ok")
    rollout.line("compacted", {"replacement_history": [SEALED]}).reply("d").end()
    rollout.event("thread_rolled_back", num_turns=1).turn("e", "f").turn("g", "h")

    assert verdict(rollout, edit) == expected


@pytest.mark.parametrize(("edit", "expected"), [(drop(0), "excused"), (reword(-1), "differs")])
def test_what_follows_an_old_checkpoint_is_certain(verdict, edit, expected):
    rollout = Rollout().turn("a", "b").line("compacted", {"message": "Summary."}).turn("c", "d")

    assert verdict(rollout, edit) == expected


@pytest.mark.parametrize(
    ("edit", "expected"),
    [(drop(0), "excused"), (drop(0, 1), "excused"), (drop(3), "differs"), (reword(0), "differs")],
)
def test_an_overflowing_local_compaction_may_only_lose_its_oldest_items(verdict, edit, expected):
    rollout = Rollout().turn("a", "b" * 40_000).turn("c", "d").start().reply("Summary.")
    rollout.line("compacted", {"message": "Summary.", "replacement_history": [message("user", "Summary.")]})

    assert verdict(rollout, edit) == expected


def test_an_output_before_a_remote_compaction_is_whole_or_the_pinned_sentence(verdict):
    rollout = Rollout().start().user("a").call("c", "x" * 35_000).usage()
    rollout.line("compacted", {"replacement_history": [SEALED], "compaction_response_id": None})
    rollout.records[-1]["payload"]["compaction_response_id"] = rollout.records[-2]["payload"]["response_id"]

    assert verdict(rollout, output(2, "other")) == "differs"


THOUGHT, HALF_SAID = {"type": "reasoning", "summary": []}, message("assistant", "half")


def append(*items):
    return lambda body: body["input"].extend(items)


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (append(THOUGHT), "excused"),
        (append(THOUGHT, HALF_SAID), "excused"),
        (append(HALF_SAID), "differs"),
        (append(THOUGHT, THOUGHT), "differs"),
        (append(THOUGHT, HALF_SAID, THOUGHT), "differs"),
        (append(THOUGHT, HALF_SAID, TOOLS), "differs"),
        (insert(0), "differs"),
        (reword(0), "differs"),
    ],
)
def test_a_response_that_begins_again_may_be_a_retry_that_carried_its_start(verdict, edit, expected):
    rollout = Rollout().start().user("a").item(THOUGHT).item(HALF_SAID).item(THOUGHT).reply("whole")

    assert verdict(rollout, edit) == expected


def test_no_retry_is_supposed_where_a_response_begins_once_or_sequences_tell(verdict):
    once = Rollout().start().user("a").item(THOUGHT).reply("b")
    numbered = Rollout(version="0.169.0").start().user("a")
    numbered.item(THOUGHT, sampled_through_sequence=1).item(THOUGHT, sampled_through_sequence=1).usage()

    assert [verdict(rollout, append(THOUGHT)) for rollout in (once, numbered)] == ["differs", "differs"]


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda body: body.update(input=[THOUGHT, HALF_SAID, THOUGHT, body["input"][1]]), "excused"),
        (lambda body: body.update(input=[THOUGHT, HALF_SAID, body["input"][1], THOUGHT]), "differs"),
    ],
)
def test_any_items_may_stand_where_a_missing_file_had_them(verdict, edit, expected):
    rollout = Rollout(history_base={"thread_id": "gone", "end_ordinal_exclusive": 1})

    assert verdict(rollout.turn("a", "b"), edit) == expected
