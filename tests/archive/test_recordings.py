import json
from collections import Counter

import promptkit as pk
from tests.support.shared import shared_cases

TOKENS = ("input", "cached_input", "output")


def load(path):
    return json.loads(path.read_bytes())


@shared_cases("recordings/c*/[0-9]*/*/truth.json")
def test_usage_is_what_the_server_sent_or_admits_that_it_is_less(case):
    truth, report = load(case), pk.usage(case.parent / "home")
    shortfall = [truth["usage_total"][name] - getattr(report.total.usage, name) for name in TOKENS]
    assert min(shortfall) >= 0
    if any(shortfall):
        assert not report.total.complete
    else:
        shares = Counter()
        for response in truth["responses"]:
            shares[response["thread"]] += (response["usage"] or {}).get("output", 0)
        assert +Counter({id: totals.usage.output for id, totals in report.threads.items()}) == +shares
    listed = pk.list_threads(case.parent / "home").threads
    assert {thread.id: thread.relation for thread in listed} == {
        one["id"]: one["relation"] for one in truth["threads"]
    }


@shared_cases("awkward/*/expect.json")
def test_an_awkward_file_is_counted_shown_and_searched(cli, case):
    expect, shown = load(case), cli("show", case.parent)
    usage = pk.usage(case.parent).total.usage
    assert {name: getattr(usage, name) for name in expect["usage_total"]} == expect["usage_total"]
    assert (".jsonl" in shown.stderr) == expect["warns"]
    for text in expect["must_contain"]:
        assert text in shown.stdout
        assert pk.search(text, case.parent).hits


@shared_cases("public/steipete+CodexBar/**/*fork*/manifest.json")
def test_codexbars_sum_of_events_exceeds_ours_by_the_repeated_ones(case):
    repeated, seen = 0, []
    for line in (case.parent / "codex-home/archived_sessions/child.jsonl").read_text().splitlines():
        if info := json.loads(line)["payload"].get("info"):
            repeated += info["last_token_usage"]["total_tokens"] * (info["total_token_usage"] in seen)
            seen.append(info["total_token_usage"])
    usage = pk.usage(case.parent).total.usage
    assert usage.input + usage.output + repeated == load(case)["oracle"]["dedupedLastTokens"]


@shared_cases("public/steipete+CodexBar/**/[lm]i*/manifest.json")
def test_codexbars_scanner_total_is_met_but_for_the_event_that_it_skips(case):
    expected, usage = load(case)["scannerOracle"], pk.usage(case.parent).total.usage
    skipped = expected["unresolvedForkSkippedFirstEventScannerUnits"] or 0
    assert usage.input + usage.cached_input + usage.output == expected["dedupedScannerUnits"] + skipped
