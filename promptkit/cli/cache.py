"""`promptkit cache`."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import tzinfo
from pathlib import Path
from typing import TYPE_CHECKING

import click

from promptkit.archive.catalog.threads import open_catalog
from promptkit.archive.filters import Filter
from promptkit.cli.bars import (
    BarRow,
    amount,
    index_of,
    money,
    print_ranked,
    print_wrapped,
    request_number,
    share,
)
from promptkit.cli.context import print_caveats
from promptkit.cli.differences import as_json_value
from promptkit.cli.figures import short_ids
from promptkit.cli.filters import filter_options, load_catalog, prices_option
from promptkit.cli.options import PATH, json_option, open_history, reported_problems, source_options
from promptkit.cli.output import print_json, print_table, say
from promptkit.cli.progress import show_progress
from promptkit.records.errors import InputError, Problems
from promptkit.records.sources import Sources
from promptkit.spending.reports import ContextReport, report, summed
from promptkit.wording.phrases import counted

if TYPE_CHECKING:  # a repeated summary has no time to import what reads threads
    from promptkit.explain.cache import CacheBreak

_WORTH_A_DIFF = ("tools changed", "instructions", "history")
_LISTED = 5
_NO_CAUSE = "no change seen"
_SUMMARY_KEYS = (
    "threads",
    "requests",
    "input",
    "cached_input",
    "cost_usd",
    "lost_tokens",
    "lost_usd",
    "causes",
    "losses",
    "missing",
    "unpriced",
)


@click.command("cache")
@click.argument("path", type=PATH, required=False)
@click.option("--summary", is_flag=True, help="Rank the causes by their cost, as for several threads.")
@click.option(
    "--request",
    metavar="N",
    callback=request_number,
    help="Only this request, or the `last`, with what changed.",
)
@click.option("--full", is_flag=True, help="Show every request, and every difference whole.")
@filter_options
@prices_option
@source_options
@json_option
def command(
    path: Path | None,
    summary: bool,
    request: int | None,
    full: bool,
    chosen: Filter,
    zone: tzinfo | None,
    prices: Path | None,
    sources: Sources,
    as_json: bool,
) -> None:
    """Show where the prompt cache was lost, why, and at what price.

    Several threads, or any filter but --thread, give the summary. With no PATH, your agents' homes
    are read.

    \b
    What did cache misses cost this month?
      promptkit cache --since 30d
    Where did this thread lose its cache?
      promptkit cache --thread 9aad
      promptkit cache --thread 9aad --request 12
    """
    summary = summary or replace(chosen, thread=None) != Filter()
    if summary and request:
        raise click.UsageError("--request takes --thread, and no other filter or --summary.")
    if not summary and (request or chosen.thread or _has_one_root(path)):
        _show_thread(path, chosen.thread, request, sources, prices, full=full, json=as_json)
        return
    catalog = load_catalog(path)
    spent = report(catalog, chosen, prices, show_progress, sources=sources, only_losses=True)
    if as_json:
        print_json({key: as_json_value(getattr(spent, key)) for key in _SUMMARY_KEYS})
        return
    _print_causes(spent)
    short, rows = short_ids(catalog.threads), []
    for loss in spent.losses if full else spent.losses[:_LISTED]:
        lost = (f"{loss.lost_tokens:,}", money(loss.lost_usd))
        rows.append((short[loss.thread], str(loss.request), *lost, loss.cause or _NO_CAUSE))
    if rows:
        say()
        print_table(("THREAD", "REQUEST", "LOST", "COST", "CAUSE"), rows, right=(1, 2, 3))
    print_caveats(spent)


def _has_one_root(path: Path | None) -> bool:
    catalog = open_catalog(path, Problems(), show_progress)
    return sum(map(catalog.is_orphan, catalog.threads)) == 1


def _show_thread(
    path: Path | None,
    thread: str | None,
    request: int | None,
    sources: Sources,
    prices: Path | None,
    *,
    full: bool,
    json: bool,
) -> None:
    from promptkit.explain.cache import with_origin
    from promptkit.prices.costs import Prices
    from promptkit.spending.bill import UNTRACED, Bill

    opened = open_history(path, sources).thread(thread)
    if not opened.requests():
        raise InputError(f"thread {opened.info.id} holds no model request of its own", opened.info.paths[0])
    bill = Bill(opened, Prices(prices), tracer=UNTRACED)
    answers = bill.cache_breaks()
    bill.prices.report_slips(reported_problems())
    if request:
        answers = [answers[opened.rebuild(index_of(request)).index - 1]]
    if json or request or full:
        answers = [with_origin(opened, answer) for answer in answers]
    if json:
        print_json({"thread": opened.info.id, "requests": as_json_value(tuple(answers))})
    elif request:
        _print_answer(answers[0], full=full, with_difference=True)
    else:
        _print_thread(summed([(opened.info.id, bill.losses_account())]), answers, full=full)


def _print_thread(spent: ContextReport, answers: Sequence["CacheBreak"], *, full: bool) -> None:
    _print_causes(spent)
    if full:
        say()
        header = ("REQUEST", "INPUT", "CACHED", "LOST", "STATE", "CAUSE")
        print_table(header, list(map(_row, answers)), right=(0, 1, 2, 3))
    breaks = [answer for answer in answers if answer.state in ("broken", "missed")]
    costliest = sorted(breaks, key=lambda answer: (-(answer.lost_usd or 0), -(answer.lost_tokens or 0)))
    shown = breaks if full else costliest[:_LISTED]
    if shown:
        say()
    for answer in shown:
        _print_answer(answer, full=full, with_difference=len(shown) == len(breaks))
    if more := len(breaks) - len(shown):
        print_wrapped(f"--full shows {more:,} more, and --request N what changed in one.", dim=True)
    print_caveats(spent)


def _print_causes(spent: ContextReport) -> None:
    requests = counted(spent.requests, "request")
    hits = f"{share(spent.cached_input, spent.input)} of input came from the cache."
    if not spent.requests:
        print_wrapped("History holds the usage of no request here, so no loss can be seen.")
        return
    if not spent.causes:
        print_wrapped(f"No cached tokens were lost in {requests} with reported usage.", bold=True)
        print_wrapped(hits)
        return
    lost, whole = spent.lost_usd, spent.cost_usd
    if lost and whole:
        print_wrapped(
            f"Cache misses cost {money(lost)}, {share(float(lost), float(whole))} of {money(whole)}.",
            bold=True,
        )
    count = sum(cause.requests for cause in spent.causes)
    print_wrapped(f"{count:,} of {requests} lost {amount(spent.lost_tokens)} tokens. {hits}")
    rows = [
        BarRow(
            cause.cause or _NO_CAUSE,
            float(cause.lost_usd or 0) if lost else cause.lost_tokens,
            (f"{cause.requests:,}", amount(cause.lost_tokens), money(cause.lost_usd)),
            note=cause.advice,
        )
        for cause in spent.causes
    ]
    say()
    print_ranked(("CAUSE", "REQUESTS", "LOST", "COST"), rows)


def _print_answer(answer: "CacheBreak", *, full: bool, with_difference: bool) -> None:
    from promptkit.cli.differences import print_lines
    from promptkit.compare.changes import Change
    from promptkit.compare.wording import change_lines

    if answer.lost_tokens:
        cost = "" if answer.lost_usd is None else f" ({money(answer.lost_usd)})"
        outcome = f"lost {answer.lost_tokens:,} tokens{cost}"
    else:
        outcome = "is the first" if answer.state == "first" else f"is {answer.state}"
    evidence = f": {_causes(answer)} (evidence: {answer.evidence})" if answer.cause else ""
    print_wrapped(f"Request {answer.index} {outcome}{evidence}", bold=True)
    print_wrapped(answer.explanation, indent="  ")
    if answer.pointer and with_difference and (full or answer.cause in _WORTH_A_DIFF):
        change = Change(
            kind="added" if answer.before is None else "removed" if answer.after is None else "changed",
            pointer=answer.pointer,
            new_pointer=answer.pointer,
            before=answer.before,
            after=answer.after,
            origin=answer.origin,
        )
        print_lines(change_lines(change, full=full, kind="first difference"))


def _row(answer: "CacheBreak") -> list[str]:
    tokens = [f"{answer.usage.input:,}", f"{answer.usage.cached_input:,}"] if answer.usage else ["?", "?"]
    lost = "?" if answer.lost_tokens is None else f"{answer.lost_tokens:,}"
    return [str(answer.index), *tokens, lost, answer.state, _causes(answer)]


def _causes(answer: "CacheBreak") -> str:
    return ", ".join(filter(None, (answer.cause, *answer.also)))
