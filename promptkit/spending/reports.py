"""Add up threads' accounts: what each source cost, and what each cause of cache losses did."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from heapq import nsmallest
from typing import TYPE_CHECKING, overload

from promptkit.archive.analysis import analyse
from promptkit.archive.catalog.threads import Catalog, open_catalog
from promptkit.archive.catalog.workers import Progress
from promptkit.archive.filters import Filter
from promptkit.prices.costs import Prices
from promptkit.records.errors import InputError, Problems, StrPath
from promptkit.records.sources import Sources
from promptkit.records.text import Origin, OriginKind
from promptkit.records.thread import Thread
from promptkit.spending.accounts import Account, Name, SourceKey, Sum, merged, rank, total, usd

if TYPE_CHECKING:
    from promptkit.explain.ledger import RequestContext

_WHOLE_JOB, _LOSSES_JOB = "promptkit.spending.bill:account", "promptkit.spending.bill:losses_account"
_LISTED = 20
_ADVICE: Mapping[str | None, str] = {
    "expired": "Compact before a long break, or start a new thread after one.",
    "model": "Choose the model at the start, or switch just after a compaction.",
    "tools changed": "Connect MCP servers and load tools before the thread grows long.",
    "tools reordered": "Send the tools in a fixed order.",
    "instructions": "Keep the system prompt fixed, and put what changes in a message.",
    "settings": "Keep effort, thinking and service tier fixed within a thread.",
    "compaction": "This is the price of a shorter context, which later requests repay.",
    "rollback": "Going back a short way keeps most of the cache.",
    "history": "Only add to a conversation. Resuming or upgrading may rewrite it.",
    "reasoning dropped": "Keep turns short, or use a model that keeps its reasoning.",
    "too many blocks": "Put another cache marker among the new blocks.",
    "context edited": "Have the provider clear more at a time, and less often.",
    "hosted tool": "Search in a sub-agent, so that the results stay out of the main thread.",
    "no caching": "Check that the provider caches, and that a gateway passes its counts on.",
    None: "The provider missed by itself, or something changed that history lacks.",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Carried:
    """Tokens summed over the requests that held them, and what they cost there."""

    carried: int
    cost_usd: Decimal | None
    """None if none of it has a price."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Output:
    """What the model wrote, at the price of output. Carrying it afterwards counts under its source."""

    tokens: int
    cost_usd: Decimal | None


@dataclass(frozen=True, slots=True, kw_only=True)
class SourceCost(Carried):
    """All text of one origin."""

    origin: Origin
    uses: int | None
    """The number of calls, for a tool, an MCP server or a skill."""


@dataclass(frozen=True, slots=True, kw_only=True)
class StandingCost(Carried):
    """What a skill, MCP server, tool, agent or rules file costs by being there, whether or not it is used."""

    category: str
    name: str
    tokens: int
    """Its mean size in a request that held it."""
    threads: int
    uses: int | None
    """None for a rules file."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ResultCost(Carried):
    """One tool result."""

    thread: str
    request: int
    """The first request that held it."""
    call_id: str | None
    tool: str
    detail: str
    tokens: int
    requests: int


@dataclass(frozen=True, slots=True, kw_only=True)
class CauseCost:
    """All cache losses with one cause; None where nothing in the request explains them."""

    cause: str | None
    requests: int
    lost_tokens: int
    lost_usd: Decimal | None
    advice: str


@dataclass(frozen=True, slots=True, kw_only=True)
class LossCost:
    """One request that lost cached tokens."""

    thread: str
    request: int
    cause: str | None
    lost_tokens: int
    lost_usd: Decimal | None


@dataclass(frozen=True, slots=True, kw_only=True)
class ContextReport:
    """Where the tokens and the money went. Each list has the costliest first.

    `sources`, `unsaved` and `unexplained` add up to `input`, and with `output` to `cost_usd`.
    """

    threads: tuple[str, ...]
    requests: int
    input: int
    cached_input: int
    cost_usd: Decimal | None
    """That of the requests which have a price."""
    sources: tuple[SourceCost, ...]
    unsaved: Carried
    unexplained: Carried
    output: Output
    standing: tuple[StandingCost, ...]
    results: tuple[ResultCost, ...]
    """The 20 costliest, as with `losses`."""
    causes: tuple[CauseCost, ...]
    losses: tuple[LossCost, ...]
    lost_tokens: int
    lost_usd: Decimal | None
    """What cache losses added to the cost. The sources' costs include it."""
    missing: int
    """Requests that history shows without their usage, which are left out."""
    unpriced: tuple[str | None, ...]
    """The models that have no price."""


@overload
def context(path: Thread, request: int) -> "RequestContext": ...
@overload
def context(path: Thread, *, prices: StrPath | None = None) -> ContextReport: ...
@overload
def context(
    path: StrPath | None = None,
    *,
    prices: StrPath | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    project: StrPath | None = None,
    agent: str | None = None,
    model: str | None = None,
    thread: str | None = None,
) -> ContextReport: ...
def context(
    path: Thread | StrPath | None = None,
    request: int | None = None,
    *,
    prices: StrPath | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    project: StrPath | None = None,
    agent: str | None = None,
    model: str | None = None,
    thread: str | None = None,
) -> "ContextReport | RequestContext":
    """What each source of context cost, in an open thread, a file, a folder or the user's agent homes.

    With an open thread and a `request`, what fills that request. The filters are those of `usage`.
    """
    chosen = Filter(since=since, until=until, project=project, agent=agent, model=model, thread=thread)
    if not isinstance(path, Thread):
        if request is not None:
            raise InputError("a request needs an open thread, as in context(read(path).thread(), 3)")
        return report(open_catalog(path, Problems()), chosen, prices)
    if chosen != Filter():
        raise InputError("filters choose among the threads of a path, and do not apply to an open thread")
    from promptkit.spending.bill import Bill

    bill = Bill(path, Prices(prices))
    return summed([(path.info.id, bill.account())]) if request is None else bill.ledger.request(request)


def report(
    catalog: Catalog,
    chosen: Filter,
    prices: StrPath | None,
    progress: Progress | None = None,
    *,
    sources: Sources | None = None,
    files: Sequence[StrPath] = (),
    only_losses: bool = False,
) -> ContextReport:
    """The cache holds what history alone tells, so with other `sources` or `files` it is passed by.

    With `only_losses`, nothing but the totals and the cache losses can be relied on.
    """
    if not files and sources in (None, Sources()):
        job, fuller = (_LOSSES_JOB, _WHOLE_JOB) if only_losses else (_WHOLE_JOB, None)
        return summed(analyse(catalog, chosen, job, Account, prices, progress, fuller_job=fuller))
    from promptkit.explain.blame import Tracer
    from promptkit.spending.bill import Bill

    rates, tracer = Prices(prices), Tracer(files, catalog.problems)
    threads = catalog.open((thread.id for thread in chosen.threads(catalog)), sources, Problems())
    return summed((thread.info.id, Bill(thread, rates, chosen.takes, tracer).account()) for thread in threads)


def summed(threads: Iterable[tuple[str, Account]]) -> ContextReport:
    """One report from threads' accounts, each given with its thread's id."""
    accounts = dict(sorted(threads, key=lambda pair: pair[0]))
    sent = total(account.input for account in accounts.values())
    output = total(account.output for account in accounts.values())
    unsaved = total(account.unsaved for account in accounts.values())
    unexplained = total(account.unexplained for account in accounts.values())
    causes = merged(pair for account in accounts.values() for pair in account.causes)
    lost, uses = total(causes.values()), Counter[Name]()
    for account in accounts.values():
        uses.update(dict(account.uses))
    sources = merged(pair for account in accounts.values() for pair in account.sources)
    return ContextReport(
        threads=tuple(id for id, account in accounts.items() if account.input.count or account.missing),
        requests=sent.count,
        input=sent.tokens,
        cached_input=sum(account.cached_input for account in accounts.values()),
        cost_usd=usd(total((sent, output)).cost),
        sources=tuple(_sources(sources, uses)),
        unsaved=Carried(carried=unsaved.tokens, cost_usd=usd(_or_nothing(unsaved, sent))),
        unexplained=Carried(carried=unexplained.tokens, cost_usd=usd(_or_nothing(unexplained, sent))),
        output=Output(tokens=output.tokens, cost_usd=usd(output.cost)),
        standing=tuple(_standing(accounts.values(), uses)),
        results=tuple(_results(accounts)),
        causes=tuple(
            CauseCost(
                cause=cause,
                requests=paid.count,
                lost_tokens=paid.tokens,
                lost_usd=usd(paid.cost),
                advice=_ADVICE[cause],
            )
            for cause, paid in causes.items()
        ),
        losses=tuple(_losses(accounts)),
        lost_tokens=lost.tokens,
        lost_usd=usd(_or_nothing(lost, sent)),
        missing=sum(account.missing for account in accounts.values()),
        unpriced=tuple(dict.fromkeys(model for account in accounts.values() for model in account.unpriced)),
    )


def _or_nothing(part: Sum, whole: Sum) -> int | None:
    """No tokens cost nothing, where anything has a price."""
    return 0 if not part.tokens and whole.cost is not None else part.cost


def _sources(sources: dict[SourceKey, Sum], uses: Counter[Name]) -> Iterator[SourceCost]:
    """Parts of one origin may belong to several tools, whose uses then add up."""
    used = defaultdict[tuple[OriginKind, str, str], list[Name]](list)
    for key in sources:
        used[key.kind, key.label, key.source] += [key.used] if key.used else []
    totals = merged(((key.kind, key.label, key.source), paid) for key, paid in sources.items())
    for (kind, label, source), paid in totals.items():
        names = used[kind, label, source]
        yield SourceCost(
            origin=Origin(kind=kind, label=label, source=source),
            carried=paid.tokens,
            cost_usd=usd(paid.cost),
            uses=sum(uses[name] for name in names) if names else None,
        )


def _standing(accounts: Iterable[Account], uses: Counter[Name]) -> Iterator[StandingCost]:
    pairs = [pair for account in accounts for pair in account.standing]
    threads = Counter(name for name, _ in pairs)
    for name, paid in merged(pairs).items():
        yield StandingCost(
            category=name[0],
            name=name[1],
            tokens=round(paid.tokens / paid.count),
            carried=paid.tokens,
            cost_usd=usd(paid.cost),
            threads=threads[name],
            uses=None if name[0] == "rules file" else uses[name],
        )


def _results(accounts: dict[str, Account]) -> Iterator[ResultCost]:
    results = ((id, call) for id, account in accounts.items() for call in account.results)
    for id, call in nsmallest(_LISTED, results, key=lambda pair: rank(pair[1].carried)):
        yield ResultCost(
            thread=id,
            request=call.request,
            call_id=call.call_id,
            tool=call.tool,
            detail=call.detail,
            tokens=round(call.carried.tokens / call.carried.count),
            requests=call.carried.count,
            carried=call.carried.tokens,
            cost_usd=usd(call.carried.cost),
        )


def _losses(accounts: dict[str, Account]) -> Iterator[LossCost]:
    losses = ((id, loss) for id, account in accounts.items() for loss in account.losses)
    for id, loss in nsmallest(_LISTED, losses, key=lambda pair: rank(pair[1].lost)):
        yield LossCost(
            thread=id,
            request=loss.request,
            cause=loss.cause,
            lost_tokens=loss.lost.tokens,
            lost_usd=usd(loss.lost.cost),
        )
