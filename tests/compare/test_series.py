"""A run's diff reuses what earlier requests showed, and must still account for every item."""

from random import Random

import pytest

from promptkit.compare import changes
from promptkit.compare.diff.series import Series
from promptkit.compare.sides import Side
from promptkit.records.pointers import resolve, split
from tests.support.invented import body, message


def grown(items, random, shared):
    """The next request's items: mostly the same new ones on both sides, now and then others."""
    items = items + [item for item in shared if random.random() < 0.9]
    if random.random() < 0.2:
        items.insert(
            random.randint(0, len(items)), message(str(random.random()), random.choice(["user", "developer"]))
        )
    if random.random() < 0.15 and items:
        items.pop(random.randrange(len(items)))
    if random.random() < 0.05:
        random.shuffle(items)
    return items


@pytest.mark.parametrize("seed", range(60))
def test_the_changes_of_each_request_account_for_all_of_its_items(seed):
    random, series, ours, theirs = Random(seed), Series(), [], []
    for turn in range(8):
        shared = [message(f"question {turn}"), message(f"answer {turn}", "assistant")]
        ours, theirs = grown(ours, random, shared), grown(theirs, random, shared)
        first, second = body(*ours), body(*theirs)
        found = series.compare(Side(first), Side(second))
        assert bool(found.changes) == (ours != theirs)
        for change in found.changes:
            assert change.kind == "added" or resolve(first, change.pointer) == change.before
            assert change.kind == "removed" or resolve(second, change.new_pointer) == change.after
        pairs = series.paired_items((0, 0))
        edited = {int(split(change.pointer)[1]) for change in found.changes if change.kind == "changed"}
        kinds = [change.kind for change in found.changes]
        assert {left for left, right in pairs if ours[left] != theirs[right]} == edited
        assert (len(pairs) + kinds.count("removed"), len(pairs) + kinds.count("added")) == (
            len(ours),
            len(theirs),
        )
        assert ours[: found.shared_items] == theirs[: found.shared_items]


def test_an_item_that_stays_is_compared_once(monkeypatch):
    looked_at = []
    fingerprint = changes.fingerprint
    monkeypatch.setattr(
        "promptkit.compare.alignment.fingerprint", lambda part: looked_at.append(part) or fingerprint(part)
    )
    series, ours, theirs = Series(), [], []
    for turn in range(50):
        ours, theirs = [*ours, message("a", id=f"x{turn}")], [*theirs, message("a", id=f"y{turn}")]
        found = series.compare(Side(body(*ours)), Side(body(*theirs)))
    assert (len(found.changes), len(looked_at)) == (50, 100)
