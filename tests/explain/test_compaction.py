import json

import promptkit as pk
from promptkit.fixtures import CHECKPOINT, EXAMPLE
from promptkit.records.transcript import Checkpoint
from tests.support.invented import InventedThread, message
from tests.support.shared import shared_cases


def texts(items):
    return [item.text for item in items]


def test_items_are_kept_dropped_or_added_by_what_they_say():
    before = [message("rules", id="old"), message("go on"), message("done", "assistant"), message("go on")]
    after = [message("go on"), message("rules", id="new"), {"type": "compaction", "encrypted_content": "x"}]
    thread = InventedThread([])
    thread.checkpoints = lambda: [Checkpoint(index=1, encrypted=True)]
    thread.context_around = lambda _: (before, after)
    (found,) = pk.compactions(thread)
    assert (texts(found.kept), texts(found.dropped)) == (["go on", "rules"], ["go on", "done"])
    assert [(item.kind, item.text) for item in found.added] == [("compaction", "")]
    assert (found.encrypted, found.summary) == (True, None)


def test_the_command_shows_each_compaction_or_says_there_is_none(cli):
    (found,) = json.loads(cli("compaction", CHECKPOINT, "--json").stdout)["compactions"]
    shown = cli("compaction", CHECKPOINT).stdout
    assert f"dropped {len(found['dropped'])} items" in shown
    assert "The replacement is readable" in shown
    assert "no compaction" in cli("compaction", EXAMPLE).stdout


@shared_cases("recordings/codex/0.177.3/compaction*")
def test_the_answers_agree_with_the_requests_captured_around_each_compaction(case):
    entries = json.loads((case / "wire.har").read_bytes())["log"]["entries"]
    sent = [json.loads(entry["request"]["postData"]["text"])["input"] for entry in entries]
    provider = json.loads((case / "truth.json").read_bytes())["provider_name"]
    found = pk.compactions(pk.read(case / "home", pk.Sources(provider_name=provider)).thread())
    assert found
    for compaction in found:
        before, after = (
            {item.get("id") for item in sent[n - 1][:-1]}
            for n in (compaction.request, compaction.next_request)
        )
        after.add(sent[compaction.next_request - 1][-1].get("id"))
        kept, dropped, added = (
            {each.item["id"] for each in items}
            for items in (compaction.kept, compaction.dropped, compaction.added)
        )
        assert kept >= before & after
        assert kept | added <= after
        assert added and not added & before
        assert dropped and not dropped & after
        assert len(kept) + len(dropped) >= len(before)
        assert compaction.encrypted == any(
            item["type"] == "compaction" for item in sent[compaction.next_request - 1]
        )
        assert (compaction.summary is None) == compaction.encrypted
