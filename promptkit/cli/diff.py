"""`promptkit diff`."""

from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import click

from promptkit.agents.discovery import find
from promptkit.cli.differences import as_json_value, full_option, print_lines
from promptkit.cli.figures import usage_json
from promptkit.cli.filters import load_catalog, prices_option
from promptkit.cli.options import FILE, json_option, reported_problems, source_options
from promptkit.cli.output import print_json, print_table, say
from promptkit.compare.diff.result import diff_lines
from promptkit.compare.diff.run import diff_reporting
from promptkit.compare.diff.selectors import LAST, select, split_selector
from promptkit.compare.parity.run import parity_reporting
from promptkit.reading import open_found
from promptkit.records.rebuilt import RequestInfo
from promptkit.records.sources import Sources
from promptkit.records.usage import Usage
from promptkit.records.values import JsonObject
from promptkit.wording.figures import dollars
from promptkit.wording.printable import printable_name

_TOKEN_ROWS = {
    "input": "input",
    "  cached": "cached_input",
    "  cache write": "cache_write",
    "output": "output",
}


@dataclass(frozen=True, slots=True)
class Stat:
    """What a run, a thread or a request used."""

    name: str
    requests: int
    usage: Usage
    cost_usd: Decimal | None
    complete: bool

    @property
    def cache_share(self) -> float | None:
        """The part of the input that was read from the cache."""
        return self.usage.cached_input / self.usage.input if self.usage.input else None


@click.command("diff")
@click.argument("a")
@click.argument("b")
@click.option("--parity", is_flag=True, help="Mask run-specific values, to check B against the native A.")
@click.option("--accept", type=FILE, help="A TOML file of accepted differences. Implies --parity.")
@click.option("--stat", is_flag=True, help="Set requests, tokens, cache share and cost side by side instead.")
@prices_option
@source_options
@full_option
@json_option
def command(
    a: str,
    b: str,
    parity: bool,
    accept: Path | None,
    stat: bool,
    prices: Path | None,
    sources: Sources,
    full: bool,
    as_json: bool,
) -> None:
    """Compare two requests, runs or pinned versions.

    \b
    A and B are each one of:
      PATH            a run: history or a capture; or a JSON request body
      PATH@N          request N of the root thread; N may be `last`
      PATH@THREAD:N   request N of a thread; with no N, all of its requests
      CODEX[@MODEL]   a Codex binary, lock file or version number

    Exits with 0 if nothing differs, 1 if something does, and 2 on unusable input.
    With --parity it exits with 3 if nothing differs but some part is unknown.
    --stat compares no text, and exits with 0.

    \b
    Examples:
      promptkit diff run@3 run@4
      promptkit diff --stat native/ mine.jsonl
      promptkit diff 0.169.0@gpt-6-luna 0.177.3@gpt-6-luna
      promptkit diff --parity native.har@1 mine.jsonl@1 --accept accepted.toml
    """
    gated = parity or accept is not None
    if stat and gated:
        raise click.UsageError("--stat compares no text, so it does not go with --parity or --accept.")
    if stat:
        _print_stats((a, b), prices, sources, as_json)
        return
    if gated:
        found = parity_reporting(b, a, accept, sources, reported_problems())
    else:
        found = diff_reporting(a, b, sources, reported_problems())
    if as_json:
        fields = as_json_value(found)
        del fields["problems"]  # they have gone to standard error
        print_json({"differs": found.differs, **fields})
    else:
        print_lines(diff_lines(found, full=full))
    click.get_current_context().exit(1 if found.differs else 3 if gated and found.unknown else 0)


def _print_stats(
    selections: tuple[str, str], price_file: Path | None, sources: Sources, as_json: bool
) -> None:
    first, second = (_stat_of(selection, price_file, sources) for selection in selections)
    if as_json:
        print_json({"first": _stat_json(first), "second": _stat_json(second)})
        return
    are_complete = first.complete and second.complete
    rows = [
        ["requests", f"{first.requests:,}", f"{second.requests:,}", f"{second.requests - first.requests:+,}"]
    ]
    for title, name in _TOKEN_ROWS.items():
        old, new = getattr(first.usage, name), getattr(second.usage, name)
        figures = [
            f"{count:,}" if stat.complete else f"{count:,}+" for count, stat in ((old, first), (new, second))
        ]
        rows.append([title, *figures, f"{new - old:+,}" if are_complete else "?"])
    shares = [stat.cache_share for stat in (first, second)]
    points = "?" if shares[0] is None or shares[1] is None else f"{100 * (shares[1] - shares[0]):+.1f} points"
    rows.append(["cache share", *("?" if share is None else f"{share:.1%}" for share in shares), points])
    change = "?"
    if are_complete and first.cost_usd is not None and second.cost_usd is not None:
        saved = first.cost_usd - second.cost_usd
        change = ("-" if saved > 0 else "+") + dollars(abs(saved))
    rows.append(
        ["cost", *(dollars(stat.cost_usd, complete=stat.complete) for stat in (first, second)), change]
    )
    say(f"A: {printable_name(first.name)}")
    say(f"B: {printable_name(second.name)}")
    print_table(["", "A", "B", "B - A"], rows, right=(1, 2, 3))
    if not are_complete:
        say("A figure that ends in + may be too low; `promptkit usage` says why.")


def _stat_of(selection: str, price_file: Path | None, sources: Sources) -> Stat:
    from promptkit.archive.filters import Filter
    from promptkit.archive.usage.report import report

    source, selector = split_selector(selection)
    chosen = Filter()
    if selector:
        problems = reported_problems()
        (thread,), number = select(open_found(find(source, problems), sources, problems), source, selector)
        if number is not None:
            index = thread.rebuild(None if number == LAST else number).index
            return _request_stat(selection, thread.requests()[index - 1], price_file)
        chosen = Filter(thread=thread.info.id)
    total = report(load_catalog(Path(source)), chosen, "thread", None, price_file).total
    return Stat(selection, total.requests, total.usage, total.cost_usd, total.complete)


def _request_stat(name: str, request: RequestInfo, price_file: Path | None) -> Stat:
    from promptkit.prices.costs import Prices

    prices, parts = Prices(price_file), [] if request.refused else [None, *request.extra]
    used = [(usage, prices.cost(request, part)) for part in parts if (usage := (part or request).usage)]
    costs = [cost.total for _, cost in used if cost]
    prices.report_slips(reported_problems())
    is_in_doubt = request.partial or (request.service and request.service.assumed)
    return Stat(
        name=name,
        requests=len(parts),
        usage=sum((usage for usage, _ in used), Usage()),
        cost_usd=sum(costs, Decimal()) if used and len(costs) == len(used) else None,
        complete=len(used) == len(parts) and not is_in_doubt,
    )


def _stat_json(stat: Stat) -> JsonObject:
    counts = {"name": stat.name, "requests": stat.requests, "usage": usage_json(stat.usage, stat.cost_usd)}
    return counts | {"cache_share": stat.cache_share, "complete": stat.complete}
