"""`promptkit context`."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import tzinfo
from decimal import Decimal
from heapq import nlargest
from pathlib import Path
from typing import TypeVar

import click

from promptkit.archive.catalog.threads import Catalog
from promptkit.archive.filters import Filter
from promptkit.archive.usage.report import report as usage_report
from promptkit.cli.bars import (
    BarRow,
    amount,
    files_option,
    index_of,
    money,
    print_ranked,
    print_wrapped,
    request_number,
    share,
)
from promptkit.cli.differences import as_json_value
from promptkit.cli.figures import short_ids
from promptkit.cli.filters import filter_options, load_catalog, prices_option
from promptkit.cli.options import PATH, json_option, open_history, reported_problems, source_options
from promptkit.cli.output import print_json, say
from promptkit.cli.progress import show_progress
from promptkit.explain.tree import (
    OUTPUT,
    UNSAVED,
    Branch,
    call_name,
    request_tree,
    source_name,
    with_short_paths,
)
from promptkit.prices.costs import Prices
from promptkit.records.sources import Sources
from promptkit.records.thread import Thread
from promptkit.spending.reports import Carried, ContextReport, StandingCost, report
from promptkit.wording.phrases import counted, some

Part = TypeVar("Part", bound=Carried)

# How many rows of each table fit on the first screen.
_SOURCES, _RESULTS, _STANDING, _THREADS, _UNUSED = 6, 3, 3, 3, 14
_BRANCHES = {1: 3, 2: 2}
"""How many branches of a request's tree are shown at each depth."""
_SMALL = 0.01


@click.command("context")
@click.argument("path", type=PATH, required=False)
@click.option(
    "--request", metavar="N", callback=request_number, help="Show what fills this request, or the `last`."
)
@click.option("--unused", is_flag=True, help="List the skills, MCP servers, agents and tools never used.")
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
    as_json: bool,
) -> None:
    """Show what fills the context, and what each source costs.

    A text is paid for again by every request that carries it. Sizes come from the provider's own
    counts. With no PATH, your agents' homes are read, and the costliest threads are named.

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
        _show_request(opened, index_of(request), files, prices, full=full, json=as_json)
        return
    catalog = load_catalog(path)
    spent = report(catalog, chosen, prices, show_progress, sources=sources, files=files)
    if as_json:
        print_json(as_json_value(replace(spent, standing=_never_used(spent)) if unused else spent))
    elif not spent.requests:
        say("History holds the usage of no request here, so there is nothing to account for.")
    elif unused:
        _print_unused(spent, full=full)
    else:
        _print_report(spent, catalog, full=full)
        _print_other_threads(spent, catalog, chosen, prices)
        print_caveats(spent)


def print_caveats(spent: ContextReport) -> None:
    if spent.unpriced:
        models = some([model or "an unknown model" for model in spent.unpriced])
        print_wrapped(f"The costs leave out {models}, for which --prices can give a price.", dim=True)
    if spent.missing:
        print_wrapped(f"History lacks the usage of {counted(spent.missing, 'more request')}.", dim=True)


def _show_request(
    thread: Thread, request: int | None, files: Sequence[Path], prices: Path | None, *, full: bool, json: bool
) -> None:
    from promptkit.explain.blame import Tracer
    from promptkit.explain.ledger import Ledger

    filled = Ledger(thread, Tracer(files, reported_problems())).request(request)
    if json:
        print_json(as_json_value(filled))
        return
    tree, asked = request_tree(filled), thread.requests()[filled.index - 1]
    tokens = sum(branch.tokens for branch in tree)
    if filled.input and asked.usage:
        rates = Prices(prices)
        cost = rates.cost(asked)
        rates.report_slips(reported_problems())
        paid = f", and they cost {money(cost.input)}" if cost else ""
        size = f"{tokens:,} tokens, {share(asked.usage.cached_input, tokens)} from the cache{paid}"
    else:
        size = f"about {tokens:,} tokens. History lacks its usage"
    print_wrapped(f"Request {filled.index} held {size}.", bold=True)
    if tree:
        say()
        print_ranked(("WHAT FILLS IT", "TOKENS", "SHARE"), list(_tree_rows(tree, tokens, 0, full=full)))
        say()
        print_wrapped("~ marks an estimate. The rest is the provider's count, or a part of one.", dim=True)


def _tree_rows(branches: Sequence[Branch], whole: int, depth: int, *, full: bool) -> Iterator[BarRow]:
    if depth in _BRANCHES and not full:
        branches = [branch for branch in branches[: _BRANCHES[depth]] if branch.tokens >= _SMALL * whole]
    for branch in branches:
        cells = (f"{'~' if branch.is_estimated else ''}{branch.tokens:,}", share(branch.tokens, whole))
        yield BarRow(branch.name, branch.tokens, cells, depth)
        yield from _tree_rows(branch.branches, whole, depth + 1, full=full)


def _print_report(spent: ContextReport, catalog: Catalog, *, full: bool) -> None:
    short, is_one = short_ids(catalog.threads), len(spent.threads) == 1
    who = f"Thread {short[spent.threads[0]]}" if is_one else f"{len(spent.threads):,} threads"
    cost = "" if spent.cost_usd is None else f"cost {money(spent.cost_usd)} and "
    print_wrapped(
        f"{who} {cost}sent {amount(spent.input)} tokens in {counted(spent.requests, 'request')}.", bold=True
    )
    if spent.lost_usd:
        print_wrapped(f"Cache misses added {money(spent.lost_usd)} of that; `promptkit cache` says why.")
    say()
    _print_sources(spent, full=full)
    rows = []
    for result in spent.results if full else spent.results[:_RESULTS]:
        place = str(result.request) if is_one else f"{short[result.thread]}:{result.request}"
        cells = (place, f"{result.tokens:,}", f"{result.requests:,}", money(result.cost_usd))
        rows.append(BarRow(call_name(result.tool, result.detail), _weight(spent, result), cells))
    if rows:
        say()
        print_ranked(("COSTLIEST RESULTS", "REQUEST", "TOKENS", "TIMES", "COST"), rows)
    rows = []
    for each in spent.standing if full else spent.standing[:_STANDING]:
        figures = (f"{each.tokens:,}", "" if each.uses is None else f"{each.uses:,}", money(each.cost_usd))
        rows.append(BarRow(f"{each.category} {with_short_paths(each.name)}", _weight(spent, each), figures))
    if rows:
        say()
        print_ranked(("SENT WHETHER USED OR NOT", "TOKENS", "USES", "COST"), rows)
    if never := _never_used(spent):
        print_wrapped(f"Never used: {len(never):,} of them, for {_price(never)}. See --unused.")


def _print_sources(spent: ContextReport, *, full: bool) -> None:
    groups = defaultdict[str, list[Carried]](list)
    groups[OUTPUT].append(Carried(carried=spent.output.tokens, cost_usd=spent.output.cost_usd))
    groups[UNSAVED].append(spent.unsaved)
    groups["unexplained"].append(spent.unexplained)
    for source in spent.sources:
        groups[source_name(source.origin)].append(source)
    whole = _weight(spent, Carried(carried=spent.input + spent.output.tokens, cost_usd=spent.cost_usd))

    def cells(parts: Sequence[Carried]) -> tuple[str, ...]:
        paid = _added(parts)
        return amount(paid.carried), money(paid.cost_usd), share(_weight(spent, paid), whole)

    named = [(name, parts) for name, parts in groups.items() if _added(parts).carried]
    rows = _ranked_rows(spent, named, cells, None if full else _SOURCES)
    print_ranked(("SOURCE, OVER ALL REQUESTS", "TOKENS", "COST", "SHARE"), rows)


def _print_other_threads(spent: ContextReport, catalog: Catalog, chosen: Filter, prices: Path | None) -> None:
    """Where to look next: the costliest of several threads, or the sub-agents of one."""
    is_one = len(spent.threads) == 1
    others = _sub_agents(spent.threads[0], catalog) if is_one else set(spent.threads)
    if not others:
        return
    totals = usage_report(catalog, replace(chosen, thread=None), "thread", None, prices).threads
    costs = {id: totals[id].priced_cost_usd for id in totals if id in others}
    costliest, short = nlargest(_THREADS, costs, key=costs.__getitem__), short_ids(catalog.threads)
    listed = ", ".join(f"{short[id]} {money(costs[id])}" if costs[id] else short[id] for id in costliest)
    if not is_one:
        print_wrapped(f"The costliest threads: {listed}.")
    elif whole := sum(costs.values(), Decimal()):
        print_wrapped(f"Its {counted(len(costs), 'sub-agent')} cost {money(whole)} more: {listed}.")
    elif costs:
        print_wrapped(f"Its sub-agents are threads of their own: {listed}.")


def _sub_agents(id: str, catalog: Catalog) -> set[str]:
    """With those that they started in turn."""
    found, parents = set[str](), {id}
    while parents:
        spawned = (thread for thread in catalog.threads.values() if thread.relation == "spawn")
        parents = {thread.id for thread in spawned if thread.parent in parents} - found - {id}
        found |= parents
    return found


def _print_unused(spent: ContextReport, *, full: bool) -> None:
    if never := _never_used(spent):
        counts = Counter(each.category for each in never).most_common()
        listed = ", ".join(counted(count, category) for category, count in counts)
        print_wrapped(f"Never used: {listed}, for {_price(never)}.", bold=True)
        say()
        rows = _ranked_rows(spent, _by_plugin(never, full=full), _unused_cells, None if full else _UNUSED)
        print_ranked(("NEVER USED", "TOKENS", "THREADS", "COST"), rows)
    else:
        print_wrapped("History shows no skill, MCP server, agent or tool that was never used.", bold=True)
    if spent.unsaved.carried:
        say()
        unsaved = f"{amount(spent.unsaved.carried)} tokens ({money(spent.unsaved.cost_usd)})"
        print_wrapped(
            f"Tools that history lacks cannot be listed. They are among {unsaved} of unsaved input.", dim=True
        )
    print_caveats(spent)


def _by_plugin(standing: Sequence[StandingCost], *, full: bool) -> list[tuple[str, list[StandingCost]]]:
    """A plugin's skills or agents, named `plugin:name`, are one row, since they are turned off together."""
    groups = defaultdict[tuple[str, str], list[StandingCost]](list)
    for each in standing:
        groups[each.category, each.name if full else each.name.partition(":")[0]].append(each)
    return [
        (f"{len(own)} {category}s of {plugin}" if len(own) > 1 else f"{category} {own[0].name}", own)
        for (category, plugin), own in groups.items()
    ]


def _unused_cells(parts: Sequence[StandingCost]) -> tuple[str, ...]:
    tokens, threads = sum(part.tokens for part in parts), max(part.threads for part in parts)
    return f"{tokens:,}", f"{threads:,}", money(_added(parts).cost_usd)


def _never_used(spent: ContextReport) -> tuple[StandingCost, ...]:
    return tuple(each for each in spent.standing if each.uses == 0)


def _price(parts: Sequence[Carried]) -> str:
    paid = _added(parts)
    return f"{amount(paid.carried)} tokens" if paid.cost_usd is None else money(paid.cost_usd)


def _ranked_rows(
    spent: ContextReport,
    groups: list[tuple[str, list[Part]]],
    cells: Callable[[Sequence[Part]], tuple[str, ...]],
    limit: int | None,
) -> list[BarRow]:
    """The costliest groups first. Those past `limit` share a last row, which has no bar."""
    ranked = sorted(groups, key=lambda group: -_weight(spent, _added(group[1])))
    shown = limit if limit and len(ranked) > limit + 1 else len(ranked)
    rows = [BarRow(name, _weight(spent, _added(parts)), cells(parts)) for name, parts in ranked[:shown]]
    if rest := [part for _, parts in ranked[shown:] for part in parts]:
        rows.append(BarRow(f"{len(ranked) - shown} more (--full)", 0, cells(rest)))
    return rows


def _added(parts: Sequence[Carried]) -> Carried:
    costs = [part.cost_usd for part in parts if part.cost_usd is not None]
    return Carried(
        carried=sum(part.carried for part in parts), cost_usd=sum(costs, Decimal()) if costs else None
    )


def _weight(spent: ContextReport, part: Carried) -> float:
    """Rows are ranked by cost, or by tokens where nothing has a price."""
    return float(part.cost_usd or 0) if spent.cost_usd else part.carried
