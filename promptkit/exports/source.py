"""The threads of one export, with their text made fit to leave the machine."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from decimal import Decimal

import msgspec

from promptkit.agents.survey import TITLE_LENGTH, RequestUsage
from promptkit.archive.catalog.families import moment
from promptkit.archive.catalog.threads import Catalog, ThreadOpener
from promptkit.archive.listing import ListedThread
from promptkit.archive.usage.totals import known_sum
from promptkit.exports.progress import ProgressMeter
from promptkit.exports.selection import with_ancestors
from promptkit.records.errors import InputError, StrPath
from promptkit.records.thread import Thread
from promptkit.records.transcript import Entry
from promptkit.records.usage import Usage, usage_of
from promptkit.records.values import Json, JsonObject, compact
from promptkit.secrets.masking import Masker
from promptkit.secrets.replacing import Secrets

_RESULT_WINDOW = 500
"""How many entries a call waits for its results, which bounds what is held in memory."""


@dataclass(frozen=True, slots=True, kw_only=True)
class CountedResponse:
    """A counted request. Their sum is the total that `usage` reports."""

    id: str | None
    """None where history names none, as for a compaction or an advisor's part in a reply."""
    time: datetime | None
    model: str | None
    usage: Usage | None
    """None where history shows the request but not its usage."""
    cost_usd: Decimal | None


@dataclass(slots=True)
class AnsweredEntry:
    """An entry, and if it is a tool call, the results that answer it."""

    entry: Entry
    results: list[Entry] = field(default_factory=list)


def arguments_of(call: Entry) -> JsonObject | None:
    """None for a freeform tool, which takes text."""
    try:
        return msgspec.json.decode(call.text, type=dict)
    except (msgspec.DecodeError, RecursionError):
        return None


class ExportSource:
    """What every format writes from. One family of threads is open at a time, and is streamed."""

    def __init__(
        self,
        catalog: Catalog,
        threads: Sequence[ListedThread],
        secrets: Secrets | None,
        meter: ProgressMeter,
        prices: StrPath | None,
    ) -> None:
        self.threads = threads
        self.problems = catalog.problems
        self.redacts = secrets is not None
        self._catalog, self._secrets, self._meter = catalog, secrets, meter
        self._masker = Masker()
        self._opener = ThreadOpener(catalog, (listed.id for listed in threads), None, catalog.problems)
        self.prices = catalog.prices(prices)
        self.responses = defaultdict[str, list[CountedResponse]](list)
        """Every counted response by its thread, also of the threads that these inherit from."""
        for used in catalog.usages(with_ancestors(catalog, threads)):
            in_order = sorted(used.requests, key=lambda request: request.time or 0)
            self.responses[used.info.id] += map(self._response, in_order)

    def cost_of(self, listed: ListedThread) -> Decimal | None:
        """What a thread's own requests cost, or None if one of them has no price."""
        costs = [response.cost_usd for response in self.responses[listed.id] if response.usage]
        return known_sum(costs)

    def open(self, listed: ListedThread) -> Thread | None:
        """None, with a problem, for a thread whose files have become unreadable."""
        self._meter.reach(*listed.paths)
        try:
            return self._opener.open(listed.id)
        except InputError:
            cause = f"left out the transcript of {listed.id}, which is no longer there"
            self._catalog.problems.add(cause, listed.paths[0])
            return None

    def title(self, listed: ListedThread) -> str:
        """A long title is cut short, perhaps inside a secret, which then could not be recognised."""
        may_be_cut = self.redacts and len(listed.title) > TITLE_LENGTH // 2
        return self.text(listed.title.rpartition(" ")[0] if may_be_cut else listed.title)

    def text(self, text: str) -> str:
        """Redacted if that was asked, and with lone surrogates, which no reader takes, spelt out."""
        hidden = self._secrets.hide(text) if self._secrets else text
        return hidden if hidden.isascii() else hidden.encode("utf-8", "backslashreplace").decode()

    def json(self, value: Json) -> str:
        """JSON text without the credentials that a capture's tools and items may hold."""
        return self.text(compact(self._masker.traffic(value)).decode())

    def setting(self, text: str) -> str:
        """As `text`, for a value of the environment, such as a git remote with a token in its address."""
        return self.text(self._masker.url(text) if "://" in text else text)

    def entries(self, thread: Thread | None) -> Iterator[Entry]:
        """The transcript with its text passed through `text`. An entry's `item` is left to `json`."""
        for entry in thread.entries() if thread else ():
            if entry.kind in ("error", "warning"):
                masker = Masker()  # a reply's headers may hold the ids that other entries need
                entry = replace(entry, item=masker.error(entry.item), text=masker.error(entry.text))
            if self._masker.traffic(entry.item) is not entry.item:
                entry = replace(entry, text=self._masker.without_known(entry.text))
            files = tuple(map(self.text, entry.files))
            yield replace(entry, text=self.text(entry.text), label=self.text(entry.label), files=files)

    def steps(self, thread: Thread | None) -> Iterator[AnsweredEntry]:
        """The entries in order, each result joined to its call. A result with no call stands alone."""
        waiting = deque[AnsweredEntry]()
        calls: dict[str | None, AnsweredEntry] = {}
        for entry in self.entries(thread):
            if entry.kind == "tool_result" and entry.call_id in calls:
                calls[entry.call_id].results.append(entry)
                continue
            waiting.append(AnsweredEntry(entry))
            if entry.kind == "tool_call" and entry.call_id:
                calls[entry.call_id] = waiting[-1]
            if len(waiting) > _RESULT_WINDOW:
                oldest = waiting.popleft()
                if calls.get(oldest.entry.call_id) is oldest:
                    del calls[oldest.entry.call_id]
                yield oldest
        yield from waiting

    def _response(self, request: RequestUsage) -> CountedResponse:
        usage = cost = None
        if request.tokens:
            usage = usage_of(request.tokens)
            rates = self.prices.rates(request.model, request.service, request.time, usage.input)
            cost = rates.cost(request.tokens).total if rates else None
        return CountedResponse(
            id=request.response_id, time=moment(request.time), model=request.model, usage=usage, cost_usd=cost
        )
