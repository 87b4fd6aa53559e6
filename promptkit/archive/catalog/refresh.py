"""Bring the families up to date with the files. Only what changed, and its relatives, is counted again."""

import os
from collections.abc import Mapping
from functools import cache

from promptkit.archive.catalog.counting import count, family_of, load_surveys
from promptkit.archive.catalog.families import Family, Stamp, side_stamp
from promptkit.archive.catalog.forgetting import FAMILIES, FOLDER, UNFINISHED
from promptkit.archive.catalog.pricing import load_prices, price, save_prices
from promptkit.archive.catalog.store import Store, pack, unpack
from promptkit.archive.catalog.surveys import survey_file, surveyors, unpack_survey
from promptkit.archive.catalog.workers import Progress, run_all
from promptkit.files.formats import CAPTURES
from promptkit.prices.costs import Prices

_SURVEYED_SHARE = 5
"""Counting from a survey takes about one part in so many of the time that making it did."""


def refresh(
    families: list[Family], stamps: Mapping[str, Stamp], store: Store, progress: Progress | None
) -> list[Family]:
    store.put(UNFINISHED, b"yes")
    side, prices = cache(side_stamp), load_prices(store)
    intact = [one for one in families if one.stamps.items() <= stamps.items() and one.sides_are_current(side)]
    covered = {path for family in intact for path in family.stamps}
    outdated = {path for family in families for path in family.stamps} - covered
    for path in outdated:
        store.forget_below(path)
        if path not in stamps:
            store.put(path, None)
    tasks = [
        (stamp[0], (path, store.get(path) if path in outdated else None))
        for path, stamp in stamps.items()
        if path not in covered
    ]
    surveyors()  # so that forked workers need not each import them
    for survey, counted in run_all(_survey, tasks, "Reading history", progress):
        family = unpack(counted, Family)
        store.put(family.key, survey)
        intact.append(_priced(family, store, prices))
    families = _merge_relatives(intact)
    others = _counted([one for one in families if one.format not in CAPTURES], store, prices, progress)
    captures = [family for family in families if family.format in CAPTURES]
    if not any(family.threads for family in others):  # captures are slow to read, and the last resort
        captures = _counted(captures, store, prices, progress)
    families = sorted(others + captures, key=lambda family: family.key)
    save_prices(store, prices)
    store.put(FOLDER, b"" if all(map(os.path.isabs, stamps)) else os.fsencode(os.getcwd()))
    store.put(FAMILIES, pack(families))
    store.put(UNFINISHED, None)
    return families


def _survey(task: tuple[str, bytes | None]) -> tuple[bytes, bytes]:
    """Most files have no relatives, so one that has a survey is counted at once, while that is at hand."""
    path, earlier = task
    file = survey_file(path, unpack_survey(earlier) if earlier else None)
    packed = pack(file)
    return packed, pack(count([file]) if file.survey or not file.format else family_of([file]))


def _count(stored: Mapping[str, bytes | None]) -> bytes:
    return pack(count(load_surveys(stored)))


def _counted(families: list[Family], store: Store, prices: Prices, progress: Progress | None) -> list[Family]:
    tasks = [
        (
            family.size // (_SURVEYED_SHARE if family.format in surveyors() else 1),
            store.get_each(family.stamps),
        )
        for family in families
        if family.threads is None
    ]
    counted = (unpack(packed, Family) for packed in run_all(_count, tasks, "Counting", progress))
    new = [_priced(family, store, prices) for family in counted]
    return [family for family in families if family.threads is not None] + new


def _priced(family: Family, store: Store, prices: Prices) -> Family:
    if not price(family.buckets(), prices):
        family = count(load_surveys(store.get_each(family.stamps)), apart=True)
        price(family.buckets(), prices)
    return family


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
    return merged


def _joined(families: list[Family]) -> Family:
    files = sorted(file for one in families for file in zip(one.stamps.items(), one.checksums, strict=True))
    related = sorted({name for family in families for name in family.related})
    stamps, checksums = dict(stamp for stamp, _ in files), [checksum for _, checksum in files]
    return Family(families[0].format, stamps, checksums, {}, {}, related)
