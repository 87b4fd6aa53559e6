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
from promptkit.explain.ledger import UNPLACED, Ledger, by_origin, is_tool_text
from promptkit.explain.pieces import Piece
from promptkit.explain.subjects import Subject, file_of, skill_loaded, subject_of
from promptkit.prices.costs import Prices
from promptkit.records.errors import StrPath
from promptkit.records.rebuilt import RequestInfo
from promptkit.records.text import Origin
from promptkit.records.thread import Thread
from promptkit.records.usage import usage_of
from promptkit.secrets.replacing import Secrets
from promptkit.spending.accounts import Account, CarriedResult, Loss, Name, SourceKey, Sum, rank, usd
from promptkit.spending.meter import CostMeter, PaidRates

RequestTest = Callable[[RequestInfo], bool]

UNTRACED = Tracer(is_on=False)

_KEPT = 20
"""How many of its costliest results and losses an account keeps."""
_APART = {"advisor_message": "advisor calls", "compaction": "compaction by the provider"}


@dataclass(frozen=True, slots=True, kw_only=True)
class Charge:
    """What one item cost, over every request that carried it."""

    origin: Origin | None
    """None for tokens that are `unsaved` or `unexplained`."""
    role: str
    """`tool`, `instructions`, `input`, `reply`, `reasoning`, `call`, `result`, `unsaved` or `unexplained`."""
    tokens: int
    """Its size, or its mean size if that changed."""
    carried: int
    requests: int
    cost_usd: Decimal | None
    first_request: int | None
    call_id: str | None = None
    tool: str = ""
    detail: str = ""


class Bill:
    """`takes` chooses the requests that count."""

    def __init__(
        self,
        thread: Thread,
        prices: Prices | None = None,
        takes: RequestTest | None = None,
        tracer: Tracer | None = None,
    ) -> None:
        self._thread, self._tracer, self.prices = thread, tracer, prices or Prices()
        self._taken = [request for request in thread.requests() if not takes or takes(request)]
        self._rates = {request.index: self._paid_rates(request) for request in self._taken}
        self._apart = [pair for pair in _billed_apart(thread) if not takes or takes(pair[1])]

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self._thread, self._tracer)

    def cache_breaks(self) -> list[CacheBreak]:
        """The ledger's answer for each request, with the price of its loss."""
        answers = [self.ledger.cache[request.index - 1] for request in self._taken]
        return [replace(answer, lost_usd=usd(self._lost(answer))) for answer in answers]

    def charges(self) -> Iterator[Charge]:
        """Every item in the order it came. Their `carried` adds up to the input of all requests."""
        first = self.ledger.first_requests
        for piece, total in sorted(self._sums.items(), key=lambda pair: first.get(pair[0], 0)):
            parts = [(None, total)] if piece.role in UNPLACED else _by_origin(piece, total)
            for origin, part in parts:
                item = _charge(origin, piece.role, part, first.get(piece))
                if origin and is_tool_text(piece, origin):
                    item = replace(item, call_id=piece.call_id, tool=piece.name, detail=piece.detail)
                yield item
        for label, request in self._apart:
            if request.usage:
                origin, paid = Origin(kind="runtime", label=label) if label else None, self._input(request)
                yield _charge(origin, "input" if label else "unsaved", paid, request.index or None)

    def account(self) -> Account:
        sources, standing = self._by_source()
        unplaced = {role: Sum() for role in UNPLACED}
        for piece, total in self._sums.items():
            if piece.role in unplaced:
                unplaced[piece.role].add(total.tokens, total.cost)
        for label, request in self._apart:
            if request.usage:
                paid = self._input(request)
                total = sources[SourceKey("runtime", label, "", None)] if label else unplaced["unsaved"]
                total.add(paid.tokens, paid.cost)
        return structs.replace(
            self.losses_account(),
            unsaved=unplaced["unsaved"],
            unexplained=unplaced["unexplained"],
            sources=list(sources.items()),
            standing=list(standing.items()),
            uses=list(self._uses(standing).items()),
            results=self._costliest_results(),
        )

    def losses_account(self) -> Account:
        """An account of the totals and the cache losses alone."""
        billed = [
            (request, self._rates[request.index]) for request in self._taken if request.purpose != "side"
        ]
        billed += [(request, self._paid_rates(request)) for _, request in self._apart]
        sent, output = Sum(), Sum()
        for request, tariff in billed:
            if usage := request.usage:
                sent.add(usage.input, tariff.input if tariff else None, 1)
                output.add(usage.output, usage.output * tariff.output if tariff else None)
        causes, losses = self._losses()
        return Account(
            input=sent,
            output=output,
            causes=list(causes.items()),
            losses=nsmallest(_KEPT, losses, key=lambda loss: rank(loss.lost)),
            missing=sum(not (request.usage or request.refused or request.summed) for request, _ in billed),
            unpriced=list(
                {request.model: None for request, tariff in billed if request.usage and not tariff}
            ),
        )

    @cached_property
    def _sums(self) -> dict[Piece, Sum]:
        meter = CostMeter()
        for request in self._taken:
            if request.usage and (sized := self.ledger.sized.get(request.index)):
                meter.add(sized, request.usage.input, self._rates[request.index])
        return meter.sums()

    def _paid_rates(self, request: RequestInfo) -> PaidRates | None:
        rates = self.prices.rates_of(request) if request.usage else None
        return PaidRates(request.usage, rates) if request.usage and rates else None

    def _input(self, request: RequestInfo) -> Sum:
        tariff = self._paid_rates(request)
        return Sum(request.usage.input if request.usage else 0, tariff.input if tariff else None, 1)

    def _by_source(self) -> tuple[defaultdict[SourceKey, Sum], dict[Name, Sum]]:
        sources, standing = defaultdict[SourceKey, Sum](Sum), defaultdict[Name, Sum](Sum)
        known: dict[tuple[str, ...], tuple[Sum, Subject | None]] = {}
        for piece, total in self._sums.items():
            for origin, part in _by_origin(piece, total) if piece.role not in UNPLACED else ():
                tool = piece.name if is_tool_text(piece, origin) else ""
                key = (origin.kind, origin.label, _place(origin), tool, piece.role)
                if key not in known:
                    subject = subject_of(origin, tool if piece.role == "tool" else "")
                    known[key] = sources[SourceKey(*key[:3], _used(origin, tool, subject))], subject
                source, subject = known[key]
                source.add(part.tokens, part.cost)
                if subject:
                    standing[subject].add(part.tokens, part.cost)
                    standing[subject].count = max(standing[subject].count, part.count)
        return sources, standing

    def _uses(self, listed: Collection[Name]) -> Counter[Name]:
        """A skill that is called and then shown to the model was used once."""
        first, is_fork = self.ledger.first_requests, self._thread.info.relation == "fork"
        # A plugin's skill is listed under the plugin's name, and read from a folder without it.
        names = {(kind, name.rpartition(":")[2]): (kind, name) for kind, name in listed if kind == "skill"}
        names |= {name: name for name in listed}
        called, shown = Counter[Name](), set[tuple[Name, int]]()
        for piece in self.ledger.pieces:
            if first.get(piece) not in self._rates:
                continue
            if piece.role == "call" and not (is_fork and first[piece] == 1):
                called.update(names.get(name, name) for name in piece.uses)
            elif piece.role == "input":
                loaded = {("skill", name) for origin, _ in piece.origins if (name := skill_loaded(origin))}
                shown.update((names.get(name, name), first[piece]) for name in loaded)
        return called | Counter(name for name, _ in shown)

    def _costliest_results(self) -> list[CarriedResult]:
        results = (
            (piece, part)
            for piece, total in self._sums.items()
            if piece.role == "result"
            for origin, part in _by_origin(piece, total)
            if is_tool_text(piece, origin)
        )
        first, hide = self.ledger.first_requests, Secrets().hide  # an account is stored
        return [
            CarriedResult(
                piece.name, hide(piece.detail), piece.call_id, first[piece], part.tokens // part.count, part
            )
            for piece, part in nsmallest(_KEPT, results, key=lambda pair: rank(pair[1]))
        ]

    def _losses(self) -> tuple[dict[str | None, Sum], list[Loss]]:
        causes, losses = defaultdict[str | None, Sum](Sum), list[Loss]()
        if not may_have_losses(self._thread.requests()):  # then no request has to be rebuilt
            return causes, losses
        for request in self._taken:
            answer = self.ledger.cache[request.index - 1]
            if answer.lost_tokens:
                losses.append(
                    Loss(answer.index, answer.cause, Sum(answer.lost_tokens, self._lost(answer), 1))
                )
                causes[answer.cause].add(answer.lost_tokens, losses[-1].lost.cost, 1)
        return causes, losses

    def _lost(self, answer: CacheBreak) -> int | None:
        """The lost tokens stand just after those that were read, and were paid for as such."""
        tariff, lost = self._rates[answer.index], answer.lost_tokens
        if not (tariff and answer.usage) or lost is None:
            return None
        read = answer.usage.cached_input
        return tariff.up_to(read + lost) - tariff.up_to(read) - lost * tariff.cached


def cache_breaks(thread: Thread, *, prices: StrPath | None = None) -> list[CacheBreak]:
    """What each of a thread's requests lost of the cache, and why. `prices` is a TOML file of overrides."""
    bill = Bill(thread, Prices(prices), tracer=UNTRACED)
    return [with_origin(thread, answer) for answer in bill.cache_breaks()]


def account(thread: Thread, prices: Prices, takes: RequestTest) -> Account:
    """The job that runs for each thread of a history."""
    return Bill(thread, prices, takes).account()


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


def _by_origin(piece: Piece, total: Sum) -> list[tuple[Origin, Sum]]:
    if len(piece.origins) == 1:
        return [(piece.origins[0][0], total)]
    parts = zip(by_origin(piece, total.tokens), by_origin(piece, total.cost or 0), strict=True)
    return [
        (origin, Sum(tokens, None if total.cost is None else cost, total.count))
        for (origin, tokens), (_, cost) in parts
    ]


def _charge(origin: Origin | None, role: str, paid: Sum, first_request: int | None) -> Charge:
    return Charge(
        origin=origin,
        role=role,
        tokens=round(paid.tokens / paid.count),
        carried=paid.tokens,
        requests=paid.count,
        cost_usd=usd(paid.cost),
        first_request=first_request,
    )


def _place(origin: Origin) -> str:
    """A file or a server is one source wherever it turns up. A line of history is not."""
    if origin.kind in ("file", "template"):
        return file_of(origin)
    return origin.source if origin.source.startswith("MCP server ") else ""


def _used(origin: Origin, tool: str, subject: Subject | None) -> Name | None:
    if skill := skill_loaded(origin):
        return "skill", skill
    if subject and subject.category == "tool":
        return subject
    if tool and (origin.kind != "mcp" or tool.startswith("mcp__")):
        return "tool", tool
    return subject if subject and subject.category != "rules file" else None
