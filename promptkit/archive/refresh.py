"""Bring the families up to date with the files. Only what changed, and its relatives, is counted again."""

from collections.abc import Iterable, Mapping

from promptkit.archive.counting import count
from promptkit.archive.families import Family, Stamp
from promptkit.archive.prices import PriceList
from promptkit.archive.store import Store, pack, unpack
from promptkit.archive.surveys import survey_packed
from promptkit.archive.workers import Progress, run_all
from promptkit.files.formats import CAPTURES, Format

_PRICES = "\0prices"
_CAPTURE_KIN = {f"{name}:": name for name in CAPTURES}


def refresh(
    families: list[Family], stamps: Mapping[str, Stamp], store: Store, progress: Progress | None
) -> list[Family]:
    intact = [family for family in families if family.stamps.items() <= stamps.items()]
    for gone in {path for family in families for path in family.stamps}.difference(stamps):
        store.put(gone, None)
    covered = {path for family in intact for path in family.stamps}
    tasks = [(stamp[0], (path, store.get(path))) for path, stamp in stamps.items() if path not in covered]
    changed = []
    for path, kin, packed in run_all(survey_packed, tasks, "Reading history", progress):
        store.put(path, packed)
        changed.append(Family(_capture_format(kin), {path: stamps[path]}, sorted(kin)))
    families = _merge_relatives(intact + changed)

    prices = load_prices(store)
    # Captures are slow to read, and count only where there is no better account.
    for family in sorted(families, key=lambda family: family.format in CAPTURES):
        if family.threads is None and family.format not in CAPTURES:
            count(family, store, prices)
    if not any(family.threads for family in families if family.format not in CAPTURES):
        for family in families:
            if family.threads is None:
                count(family, store, prices)
    store.put(_PRICES, pack(prices))
    return families


def load_prices(store: Store) -> PriceList:
    packed = store.get(_PRICES)
    return unpack(packed, PriceList) if packed else PriceList()


def _capture_format(kin: set[str]) -> Format | None:
    return next((_CAPTURE_KIN[name] for name in kin if name in _CAPTURE_KIN), None)


def _merge_relatives(families: list[Family]) -> list[Family]:
    """Join the families that share a name, directly or through others."""
    bearers: dict[str, list[int]] = {}
    for number, family in enumerate(families):
        for name in family.kin:
            bearers.setdefault(name, []).append(number)
    merged, placed = [], set[int]()
    for start in range(len(families)):
        if start in placed:
            continue
        group = [start]
        placed.add(start)
        for member in group:  # grows as relatives are found
            found = {other for name in families[member].kin for other in bearers.pop(name, ())} - placed
            group += found
            placed |= found
        merged.append(families[start] if len(group) == 1 else _joined(families[member] for member in group))
    return sorted(merged, key=lambda family: min(family.stamps))


def _joined(families: Iterable[Family]) -> Family:
    stamps: dict[str, Stamp] = {}
    kin: set[str] = set()
    for family in families:
        stamps.update(family.stamps)
        kin.update(family.kin)
    return Family(_capture_format(kin), dict(sorted(stamps.items())), sorted(kin))
