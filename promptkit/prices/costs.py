"""Price a request by its model, service, time and size."""

from typing import TYPE_CHECKING

from promptkit.prices.listed import Tariff, look_up
from promptkit.prices.overrides import Overrides, Priced
from promptkit.prices.rates import Cost, Rates
from promptkit.records.errors import Problems, StrPath
from promptkit.records.usage import ExtraUsage, Service

if TYPE_CHECKING:
    from promptkit.records.rebuilt import RequestInfo

Tariffs = dict[tuple[str, Service | None], Tariff | None]


class Prices:
    """The list prices, under the user's own from a TOML `file` if there is one."""

    def __init__(self, file: StrPath | None = None, tariffs: Tariffs | None = None) -> None:
        self.overrides = None if file is None else Overrides(file)
        self.tariffs: Tariffs = {} if tariffs is None else tariffs
        """Those looked up so far. Keeping them spares the next command the import of the list."""
        self._asked: set[Priced] = set()

    def report_slips(self, problems: Problems) -> None:
        """Name the user's entries that seem meant for a request priced so far, yet cover none."""
        if self.overrides:
            self.overrides.report_unused(self._asked, problems, is_whole=False)

    def cost(self, request: "RequestInfo", extra: ExtraUsage | None = None) -> Cost | None:
        """What a request's `usage` cost, or one of its `extra` parts. None if usage or price is unknown."""
        usage, rates = extra.usage if extra else request.usage, self.rates_of(request, extra)
        return rates.cost(usage.tokens()) if usage and rates else None

    def rates_of(self, request: "RequestInfo", extra: ExtraUsage | None = None) -> Rates | None:
        usage, model = (extra.usage, extra.model) if extra else (request.usage, None)
        return self.rates(
            model or request.model, request.service, request.counted_at, usage.input if usage else 0
        )

    def rates(
        self, model: str | None, service: Service | None, time: float | None, sent: int
    ) -> Rates | None:
        """The rates for a request of `sent` input tokens, at a time in seconds since 1970."""
        if not model:
            return None
        if self.overrides:
            self._asked.add((model, service, time))
            if own := self.overrides.rates(model, service, time):
                return own
        try:
            tariff = self.tariffs[model, service]
        except KeyError:
            tariff = self.tariffs[model, service] = look_up(model, service)
        return tariff.rates(time, sent) if tariff else None
