"""One thread's ledger at the prices that its requests paid."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from heapq import nsmallest

from msgspec import structs

from promptkit.archive.catalog.families import moment
from promptkit.archive.catalog.unsurveyed import thread_usage
from promptkit.explain.blame import Tracer
from promptkit.explain.cache import CacheBreak, with_origin
from promptkit.explain.hits import may_have_losses
from promptkit.explain.ledger import UNPLACED, Ledger, shared_out
from promptkit.explain.pieces import Credit, Piece, Role
from promptkit.explain.subjects import Subject, skill_folder, skill_loaded, subject_of
from promptkit.explain.visits import conversation
from promptkit.prices.costs import Prices
from promptkit.records.errors import StrPath
from promptkit.records.rebuilt import RequestInfo
from promptkit.records.text import Origin, OriginKind
from promptkit.records.thread import Thread
from promptkit.records.usage import usage_of
from promptkit.secrets.replacing import Secrets
from promptkit.spending.accounts import (
    Account,
    CarriedResult,
    Loss,
    Name,
    SourceKey,
    Sum,
    merged,
    rank,
    total,
    usd,
)
from promptkit.spending.meter import CostMeter, PaidRates

RequestTest = Callable[[RequestInfo], bool]

UNTRACED = Tracer(reach="none")

_KEPT = 20
"""How many of its costliest results and losses an account keeps."""
_APART = {"advisor_message": "advisor calls", "compaction": "compaction by the provider"}


@dataclass(frozen=True, slots=True, kw_only=True)
class Charge:
    """What one item cost, over every request that carried it."""

    piece: Piece
    credit: Credit | None
    """None for tokens that are `unsaved` or `unexplained`."""
    role: Role
    tokens: int
    """Its size, or its mean size if that changed."""
    carried: int
    requests: int
    cost_usd: Decimal | None
    first_request: int | None
    call_id: str | None = None
    tool: str = ""
    detail: str = ""

    @property
    def origin(self) -> Origin | None:
        return self.credit.origin if self.credit else None


class Bill:
    """One thread's costs. `takes` chooses the requests that count."""

    def __init__(
        self,
        thread: Thread,
        prices: Prices | None = None,
        takes: RequestTest | None = None,
        tracer: Tracer | None = None,
    ) -> None:
        self._thread, self._tracer, self.prices = thread, tracer, prices or Prices()
        self._taken = {request.index: request for request in thread.requests() if not takes or takes(request)}
        self._rates = {index: self._paid_rates(request) for index, request in self._taken.items()}
        self._apart = [(label, one) for label, one in _billed_apart(thread) if not takes or takes(one)]

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self._thread, self._tracer)

    def cache_breaks(self) -> list[CacheBreak]:
        """The ledger's answer for each request, with the price of its loss."""
        answers = (answer for answer in self.ledger.cache if answer.index in self._taken)
        return [replace(answer, lost_usd=usd(self._price_of_loss(answer))) for answer in answers]

    def charges(self) -> Iterator[Charge]:
        """Every item in the order it came. Their `carried` adds up to the input of all requests."""
        first = self.ledger.first_requests
        for piece in sorted(self._sums, key=lambda piece: first.get(piece, 0)):
            if piece.role in UNPLACED:
                yield _charge(piece, None, self._sums[piece], first.get(piece))
            for credit, paid in _by_credit(piece, self._sums[piece]):
                yield _charge(piece, credit, paid, first.get(piece))

    def account(self) -> Account:
        sources, standing = self._by_source()
        return structs.replace(
            self.losses_account(),
            unsaved=total(paid for piece, paid in self._sums.items() if piece.role == "unsaved"),
            unexplained=total(paid for piece, paid in self._sums.items() if piece.role == "unexplained"),
            sources=list(sources.items()),
            standing=list(standing.items()),
            uses=list(self._uses(standing, sources).items()),
            results=self._costliest_results(),
        )

    def losses_account(self) -> Account:
        """An account of the totals and the cache losses alone."""
        billed = [(one, self._rates[one.index]) for one in self._taken.values() if one.purpose != "side"]
        billed += [(request, self._paid_rates(request)) for _, request in self._apart]
        account = Account()
        for request, rates in billed:
            if usage := request.usage:
                account.input.add(usage.input, rates.input if rates else None, 1)
                account.output.add(usage.output, usage.output * rates.output if rates else None)
                account.cached_input += usage.cached_input
                if not rates and request.model not in account.unpriced:
                    account.unpriced.append(request.model)
            elif not (request.refused or request.summed):
                account.missing += 1
        losses = self._losses()
        account.causes = list(merged((loss.cause, loss.lost) for loss in losses).items())
        account.losses = nsmallest(_KEPT, losses, key=lambda loss: rank(loss.lost))
        return account

    @cached_property
    def _sums(self) -> dict[Piece, Sum]:
        """What each piece cost. A request that was billed beside the conversation is one piece."""
        meter = CostMeter()
        for index, request in self._taken.items():
            if request.usage and (sized := self.ledger.sized.get(index)):
                meter.add(sized, request.usage.input, self._rates[index])
        sums = meter.sums()
        for label, request in self._apart:
            if request.usage:
                credit = Credit.of(Origin(kind="runtime", label=label), 1)
                piece = Piece("input" if label else "unsaved", None, credits=(credit,))
                rates = self._paid_rates(request)
                sums[piece] = Sum(request.usage.input, rates.input if rates else None, 1)
        return sums

    def _paid_rates(self, request: RequestInfo) -> PaidRates | None:
        rates = self.prices.rates_of(request) if request.usage else None
        return PaidRates(request.usage, rates) if request.usage and rates else None

    def _by_source(self) -> tuple[dict[SourceKey, Sum], dict[Name, Sum]]:
        """The sum for each source, and the standing cost of each skill, server and the like."""
        alike = defaultdict[tuple[OriginKind, str, str, str, Role], list[Sum]](list)
        for piece, whole in self._sums.items():
            for credit, paid in _by_credit(piece, whole):
                tool = piece.name if piece.is_tool_text(credit) else ""
                alike[credit.kind, credit.label, _place(credit), tool, piece.role].append(paid)
        sources, standing = defaultdict[SourceKey, Sum](Sum), defaultdict[Name, Sum](Sum)
        for (kind, label, place, tool, role), parts in alike.items():
            origin, paid = Origin(kind=kind, label=label, source=place), total(parts)
            subject = subject_of(origin, tool if role == "tool" else "")
            sources[SourceKey(kind, label, place, _used(origin, tool, subject))].add(paid.tokens, paid.cost)
            if subject:
                standing[subject].add(paid.tokens, paid.cost)
                standing[subject].count = max(standing[subject].count, *(part.count for part in parts))
        return sources, standing

    def _uses(self, listed: Collection[Name], sources: Collection[SourceKey]) -> Counter[Name]:
        """A skill that is called and then shown to the model was used once."""
        first, is_fork = self.ledger.first_requests, self._thread.info.relation == "fork"
        # A plugin's skill is listed under the plugin's name, and read from a folder without it.
        names = {(kind, name.rpartition(":")[2]): (kind, name) for kind, name in listed if kind == "skill"}
        names |= {
            ("skill", folder): source.used
            for source in sources
            if source.used in listed and source.used and (folder := skill_folder(source.source))
        }
        names |= {name: name for name in listed}
        called, shown = Counter[Name](), set[tuple[Name, int]]()
        for piece in self.ledger.pieces:
            if first.get(piece) not in self._taken:
                continue
            if piece.role == "call" and not (is_fork and first[piece] == 1):
                called.update(names.get(name, name) for name in piece.uses)
            elif piece.role == "input":
                loaded = {
                    ("skill", name) for one in piece.credits if (name := skill_loaded(one.kind, one.label))
                }
                shown.update((names.get(name, name), first[piece]) for name in loaded)
        return called | Counter(name for name, _ in shown)

    def _costliest_results(self) -> list[CarriedResult]:
        results = (
            (piece, paid)
            for piece, whole in self._sums.items()
            if piece.role == "result"
            for credit, paid in _by_credit(piece, whole)
            if piece.is_tool_text(credit)
        )
        first, hide = self.ledger.first_requests, Secrets().hide  # an account is stored
        return [
            CarriedResult(piece.name, hide(piece.detail), piece.call_id, first[piece], paid)
            for piece, paid in nsmallest(_KEPT, results, key=lambda pair: rank(pair[1]))
        ]

    def _losses(self) -> list[Loss]:
        if not may_have_losses(conversation(self._thread)):  # then no request has to be rebuilt
            return []
        return [
            Loss(answer.index, answer.cause, Sum(answer.lost_tokens, self._price_of_loss(answer), 1))
            for answer in self.ledger.cache
            if answer.lost_tokens and answer.index in self._taken
        ]

    def _price_of_loss(self, answer: CacheBreak) -> int | None:
        """The lost tokens stand just after those that were read, and were paid for as such."""
        rates, lost = self._rates[answer.index], answer.lost_tokens
        if not (rates and answer.usage) or lost is None:
            return None
        read = answer.usage.cached_input
        return rates.up_to(read + lost) - rates.up_to(read) - lost * rates.cached


def cache_breaks(thread: Thread, *, prices: StrPath | None = None) -> list[CacheBreak]:
    """What each of a thread's requests lost of the cache, and why. `prices` is a TOML file of overrides."""
    bill = Bill(thread, Prices(prices), tracer=UNTRACED)
    return [with_origin(thread, answer) for answer in bill.cache_breaks()]


def account(thread: Thread, prices: Prices, takes: RequestTest) -> Account:
    """The job that runs for each thread of a history."""
    return Bill(thread, prices, takes, Tracer(reach="input")).account()


def losses_account(thread: Thread, prices: Prices, takes: RequestTest) -> Account:
    """The quicker job that is enough for cache losses."""
    return Bill(thread, prices, takes, UNTRACED).losses_account()


def _billed_apart(thread: Thread) -> Iterator[tuple[str, RequestInfo]]:
    """What was billed beside the conversation, each with a label. With none, it is a whole unsaved turn."""
    for request in (*thread.requests(), *thread.side_requests()):
        if request.purpose == "side":
            yield "side requests", request
        for extra in request.extra:
            part = replace(request, model=extra.model or request.model, usage=extra.usage)
            yield _APART.get(extra.kind, "failed attempts"), part
    if not (thread.requests() or thread.side_requests()):  # a protocol log reports usage only by turn
        for turn in thread_usage(thread).requests:
            usage, time = usage_of(turn.tokens) if turn.tokens else None, moment(turn.time)
            yield "", RequestInfo(index=0, model=turn.model, time=time, usage=usage, service=turn.service)


def _by_credit(piece: Piece, paid: Sum) -> list[tuple[Credit, Sum]]:
    """What a piece cost, shared out among its origins. Unsaved and unexplained tokens have none."""
    if piece.role in UNPLACED:
        return []
    if len(piece.credits) == 1:
        return [(piece.credits[0], paid)]
    shares = zip(
        piece.credits, shared_out(piece, paid.tokens), shared_out(piece, paid.cost or 0), strict=True
    )
    return [
        (credit, Sum(tokens, None if paid.cost is None else cost, paid.count))
        for credit, tokens, cost in shares
    ]


def _charge(piece: Piece, credit: Credit | None, paid: Sum, first_request: int | None) -> Charge:
    is_tool_text = credit and piece.is_tool_text(credit)
    return Charge(
        piece=piece,
        credit=credit,
        role=piece.role,
        tokens=round(paid.tokens / paid.count),
        carried=paid.tokens,
        requests=paid.count,
        cost_usd=usd(paid.cost),
        first_request=first_request,
        call_id=piece.call_id if is_tool_text else None,
        tool=piece.name if is_tool_text else "",
        detail=piece.detail if is_tool_text else "",
    )


def _place(credit: Credit) -> str:
    """A file or a server is one source wherever it turns up. A line of history is not."""
    is_one_source = credit.kind in ("file", "template") or credit.place.startswith("MCP server ")
    return credit.place if is_one_source else ""


def _used(origin: Origin, tool: str, subject: Subject | None) -> Name | None:
    """The tool, server or skill whose uses count for a source."""
    if skill := skill_loaded(origin.kind, origin.label):
        return "skill", skill
    if subject and subject.category == "tool":
        return subject
    if tool and (origin.kind != "mcp" or tool.startswith("mcp__")):
        return "tool", tool
    return subject if subject and subject.category in ("skill", "MCP server") else None
