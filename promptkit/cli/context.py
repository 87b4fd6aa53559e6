"""`promptkit context`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import tzinfo
from decimal import Decimal
from pathlib import Path

import click

from promptkit.archive.catalog.threads import Catalog
from promptkit.archive.filters import Filter
from promptkit.cli.bars import Row, amount, files_option, money, print_ranked, print_wrapped, share
from promptkit.cli.differences import as_json_value
from promptkit.cli.figures import short_ids
from promptkit.cli.filters import filter_options, load_catalog, prices_option
from promptkit.cli.options import PATH, json_option, open_history, reported_problems, source_options
from promptkit.cli.output import print_json, say
from promptkit.cli.progress import show_progress
from promptkit.explain.tree import UNSAVED, Branch, call_name, request_tree, source_name, with_short_paths
from promptkit.records.sources import Sources
from promptkit.records.thread import Thread
from promptkit.spending.reports import ContextReport, StandingCost, report
from promptkit.wording.phrases import counted, some

_SOURCES, _RESULTS, _STANDING = 7, 3, 3
_BRANCHES = (9, 3, 2)
"""How many kinds are shown, how many sources of each, and how many items of those."""
_SMALL = 0.01


def _request_number(_: click.Context, __: click.Parameter, typed: str | None) -> int | None:
    """Zero stands for the last request."""
    if typed is None or typed == "last":
        return None if typed is None else 0
    if not (typed.isdecimal() and len(typed) < 10 and int(typed)):
        raise click.BadParameter(f"{typed!r} is neither a number from 1 up nor `last`.")
    return int(typed)


@click.command("context")
@click.argument("path", type=PATH, required=False)
@click.option(
    "--request", metavar="N", callback=_request_number, help="Show what fills this request, or the `last`."
)
@click.option("--unused", is_flag=True, help="List the skills, MCP servers and tools that were never used.")
@click.option("--full", is_flag=True, help="Show every row, and not only the first screen.")
@filter_options
@prices_option
@files_option
@source_options
@json_option
def command(
    path: Path | None,
    request: int | None,
    unused: bool,
    full: bool,
    chosen: Filter,
    zone: tzinfo | None,
    prices: Path | None,
    files: tuple[Path, ...],
    sources: Sources,
    **output: bool,
) -> None:
    """Show what fills the context, and what each source costs.

    A text is paid for again by every request that carries it. Sizes come from the provider's own
    counts. With no PATH, your agents' homes are read.

    \b
    Why was this thread so expensive?
      promptkit context --thread 7b2777b1
    Which skill or server do I pay for and never use?
      promptkit context --unused --since 30d
    What fills the context now?
      promptkit context --thread 7b2777b1 --request last
    """
    if request is not None:
        if unused or replace(chosen, thread=None) != Filter():
            raise click.UsageError("--request takes --thread, and no other filter or --unused.")
        opened = open_history(path, sources).thread(chosen.thread)
        _show_request(opened, request or None, files, full=full, json=output["as_json"])
        return
    catalog = load_catalog(path)
    counted_up = report(catalog, chosen, prices, show_progress, sources=sources, files=files)
    if output["as_json"]:
        standing = _never_used(counted_up) if unused else counted_up.standing
        print_json(as_json_value(replace(counted_up, standing=tuple(standing))))
    elif not counted_up.requests:
        say("History holds the usage of no request here, so there is nothing to account for.")
    elif unused:
        _print_unused(counted_up)
    else:
        _print_report(counted_up, catalog, full=full)


def print_caveats(counted_up: ContextReport) -> None:
    if counted_up.unpriced:
        models = some([model or "an unknown model" for model in counted_up.unpriced])
        print_wrapped(f"The costs leave out {models}, for which --prices can give a price.", dim=True)
    if counted_up.missing:
        print_wrapped(f"History lacks the usage of {counted(counted_up.missing, 'more request')}.", dim=True)


def _show_request(
    thread: Thread, request: int | None, files: Sequence[Path], *, full: bool, json: bool
) -> None:
    from promptkit.explain.blame import Tracer
    from promptkit.explain.ledger import Ledger

    filled = Ledger(thread, Tracer(files, reported_problems())).request(request)
    if json:
        print_json(as_json_value(filled))
        return
    tree = request_tree(filled)
    total = sum(branch.tokens for branch in tree)
    size = f"{total:,} tokens" if filled.input else f"about {total:,} tokens (history lacks its usage)"
    print_wrapped(f"Request {filled.index} of thread {filled.thread} held {size}.", bold=True)
    say()
    print_ranked(("WHAT FILLS IT", "TOKENS", "SHARE"), list(_tree_rows(tree, total, 0, full=full)))
    say()
    print_wrapped("~ marks an estimate. The rest is the provider's count, or a part of one.", dim=True)


def _tree_rows(branches: Sequence[Branch], total: int, depth: int, *, full: bool) -> Iterator[Row]:
    for place, branch in enumerate(branches):
        if not full and depth and (place >= _BRANCHES[depth] or branch.tokens < _SMALL * total):
            return
        cells = (f"{'~' if branch.is_estimated else ''}{branch.tokens:,}", share(branch.tokens, total))
        yield Row(branch.name, branch.tokens, cells, depth)
        yield from _tree_rows(branch.branches, total, depth + 1, full=full)


def _print_report(counted_up: ContextReport, catalog: Catalog, *, full: bool) -> None:
    short = short_ids(catalog.threads)
    threads = counted_up.threads
    who = f"Thread {short[threads[0]]}" if len(threads) == 1 else f"{len(threads):,} threads"
    cost = "" if counted_up.cost_usd is None else f"cost {money(counted_up.cost_usd)} and "
    sent = f"{amount(counted_up.input)} tokens in {counted(counted_up.requests, 'request')}"
    print_wrapped(f"{who} {cost}sent {sent}.", bold=True)
    if counted_up.lost_usd:
        print_wrapped(f"Cache misses added {money(counted_up.lost_usd)} of that; `promptkit cache` says why.")
    say()
    _print_sources(counted_up, None if full else _SOURCES)
    if results := counted_up.results[: None if full else _RESULTS]:
        rows = []
        for result in results:
            place = f"{short[result.thread]}:{result.request}" if len(threads) > 1 else str(result.request)
            cells = (place, f"{result.tokens:,}", f"{result.requests:,}", money(result.cost_usd))
            name = call_name(result.tool, result.detail)
            rows.append(Row(name, _weight(counted_up, result.carried, result.cost_usd), cells))
        say()
        print_ranked(("COSTLIEST RESULTS", "REQUEST", "TOKENS", "TIMES", "COST"), rows)
    if counted_up.standing:
        say()
        _print_standing("STANDING COSTS", counted_up, counted_up.standing[: None if full else _STANDING])
    if never := _never_used(counted_up):
        print_wrapped(f"{_unused_sentence(never)} See --unused.")
    print_caveats(counted_up)
    left_out = [
        id for id, other in catalog.threads.items() if other.parent in threads and other.relation == "spawn"
    ]
    if len(threads) == 1 and left_out:
        print_wrapped(
            f"Its sub-agents are threads of their own: {some([short[id] for id in left_out])}.", dim=True
        )


def _print_sources(counted_up: ContextReport, limit: int | None) -> None:
    parts = [
        ("output (what the model wrote)", counted_up.output.tokens, counted_up.output.cost_usd),
        (UNSAVED, counted_up.unsaved.carried, counted_up.unsaved.cost_usd),
        ("unexplained", counted_up.unexplained.carried, counted_up.unexplained.cost_usd),
        *((source_name(source.origin), source.carried, source.cost_usd) for source in counted_up.sources),
    ]
    sums: dict[str, tuple[int, Decimal | None]] = {}
    for name, tokens, cost in parts:
        sums[name] = _added([sums.get(name, (0, None)), (tokens, cost)])
    ranked = sorted(
        (pair for pair in sums.items() if pair[1][0]), key=lambda pair: -_weight(counted_up, *pair[1])
    )
    if limit and len(ranked) > limit + 1:
        ranked[limit:] = [
            (f"{len(ranked) - limit} more (--full)", _added([pair[1] for pair in ranked[limit:]]))
        ]
    whole = _weight(counted_up, counted_up.input + counted_up.output.tokens, counted_up.cost_usd)
    rows = []
    for name, (tokens, cost) in ranked:
        weight = _weight(counted_up, tokens, cost)
        rows.append(Row(name, weight, (amount(tokens), money(cost), share(weight, whole))))
    print_ranked(("SOURCE, OVER ALL REQUESTS", "TOKENS", "COST", "SHARE"), rows)


def _print_standing(title: str, counted_up: ContextReport, standing: Sequence[StandingCost]) -> None:
    rows = [
        Row(
            f"{each.category} {with_short_paths(each.name)}",
            _weight(counted_up, each.carried, each.cost_usd),
            (f"{each.tokens:,}", "" if each.uses is None else f"{each.uses:,}", money(each.cost_usd)),
        )
        for each in standing
    ]
    print_ranked((title, "TOKENS", "USES", "COST"), rows)


def _print_unused(counted_up: ContextReport) -> None:
    if never := _never_used(counted_up):
        print_wrapped(_unused_sentence(never), bold=True)
        say()
        _print_standing("NEVER USED", counted_up, never)
    else:
        print_wrapped("History shows no skill, MCP server or tool that was never used.", bold=True)
    if counted_up.unsaved.carried:
        say()
        unsaved = f"{amount(counted_up.unsaved.carried)} tokens ({money(counted_up.unsaved.cost_usd)})"
        print_wrapped(
            f"Tools that history does not hold cannot be listed. They are among {unsaved} of unsaved input.",
            dim=True,
        )
    print_caveats(counted_up)


def _never_used(counted_up: ContextReport) -> list[StandingCost]:
    return [each for each in counted_up.standing if each.uses == 0]


def _unused_sentence(never: Sequence[StandingCost]) -> str:
    categories = [each.category for each in never]
    counts = [
        counted(categories.count(name), name)
        for name in ("skill", "MCP server", "tool")
        if name in categories
    ]
    tokens, cost = _added([(each.carried, each.cost_usd) for each in never])
    return (
        f"Never used: {', '.join(counts)}, for {f'{amount(tokens)} tokens' if cost is None else money(cost)}."
    )


def _added(parts: Sequence[tuple[int, Decimal | None]]) -> tuple[int, Decimal | None]:
    costs = [cost for _, cost in parts if cost is not None]
    return sum(tokens for tokens, _ in parts), sum(costs, Decimal()) if costs else None


def _weight(counted_up: ContextReport, tokens: int, cost: Decimal | None) -> float:
    """Rows are ranked by cost, or by tokens where nothing has a price."""
    return float(cost or 0) if counted_up.cost_usd else tokens
