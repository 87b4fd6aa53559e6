"""Bring the families up to date with the files. Only what changed, and its relatives, is counted again."""

from collections.abc import Mapping

from promptkit.archive.catalog.counting import count
from promptkit.archive.catalog.families import Family, Stamp
from promptkit.archive.catalog.store import Store, pack, unpack
from promptkit.archive.catalog.surveys import survey_packed, surveyors
from promptkit.archive.catalog.workers import Progress, run_all
from promptkit.files.formats import CAPTURES
from promptkit.prices.costs import Prices
from promptkit.prices.listed import Tariff
from promptkit.records.usage import Service

_PRICES = "\0prices"


def refresh(
    families: list[Family], stamps: Mapping[str, Stamp], store: Store, progress: Progress | None
) -> list[Family]:
    intact = [family for family in families if family.stamps.items() <= stamps.items()]
    for gone in {path for family in families for path in family.stamps}.difference(stamps):
        store.put(gone, None)
    covered = {path for family in intact for path in family.stamps}
    tasks = [(stamp[0], (path, store.get(path))) for path, stamp in stamps.items() if path not in covered]
    prices, changed = load_prices(store), []
    names = {name for family in intact for name in family.related}
    for path, told, related, packed in run_all(survey_packed, tasks, "Reading history", progress):
        store.put(path, packed)
        changed.append(Family(told, {path: stamps[path]}, sorted(related)))
        if told in surveyors() and names.isdisjoint(related):  # so far it has no relatives to wait for
            count(changed[-1], store, prices)
        names |= related
    families = _merge_relatives(intact + changed)
    captures = [family for family in families if family.format in CAPTURES]
    others = [family for family in families if family.format not in CAPTURES]
    _count_new(others, store, prices)
    if not any(family.threads for family in others):  # captures are slow to read, and the last resort
        _count_new(captures, store, prices)
    store.put(_PRICES, pack(list(prices.tariffs.items())))
    return families


def load_prices(store: Store) -> Prices:
    packed = store.get(_PRICES)
    return Prices(
        tariffs=dict(unpack(packed, list[tuple[tuple[str, Service | None], Tariff | None]]) if packed else ())
    )


def _count_new(families: list[Family], store: Store, prices: Prices) -> None:
    for family in families:
        if family.threads is None:
            count(family, store, prices)


def _merge_relatives(families: list[Family]) -> list[Family]:
    """Join the families that share a name, directly or through others."""
    bearers: dict[str, list[int]] = {}
    for number, family in enumerate(families):
        for name in family.related:
            bearers.setdefault(name, []).append(number)
    merged, placed = [], set[int]()
    for start in range(len(families)):
        if start in placed:
            continue
        group = [start]
        placed.add(start)
        for member in group:  # grows as relatives are found
            found = {other for name in families[member].related for other in bearers.pop(name, ())} - placed
            group += found
            placed |= found
        merged.append(families[start] if len(group) == 1 else _joined([families[member] for member in group]))
    return sorted(merged, key=lambda family: min(family.stamps))


def _joined(families: list[Family]) -> Family:
    stamps = sorted(stamp for family in families for stamp in family.stamps.items())
    return Family(
        families[0].format, dict(stamps), sorted({name for family in families for name in family.related})
    )
