"""Bring the families up to date with the files. Only what changed, and its relatives, is counted again."""

import os
from collections.abc import Mapping
from functools import cache

from promptkit.archive.catalog.counting import count, family_of, load_surveys
from promptkit.archive.catalog.families import Family, Stamp, ThreadSummary, side_stamp
from promptkit.archive.catalog.forgetting import FAMILIES, FOLDER, UNFINISHED, forget_removed
from promptkit.archive.catalog.pricing import load_prices, price, save_prices
from promptkit.archive.catalog.store import Store, pack, unpack
from promptkit.archive.catalog.surveys import survey_file, surveyors, unpack_survey
from promptkit.archive.catalog.workers import Progress, run_all
from promptkit.files.formats import CAPTURES

_SURVEYED_SHARE = 5
"""Counting from a survey takes about one part in so many of the time that making it did."""


def refresh(
    earlier: list[Family], stamps: Mapping[str, Stamp], store: Store, progress: Progress | None
) -> list[Family]:
    remembered = forget_removed(store, earlier, stamps.get)
    store.put(UNFINISHED, b"yes")
    counter = _FamilyCounter(store, progress, earlier)
    side = cache(side_stamp)
    intact = [
        one for one in remembered if one.stamps.items() <= stamps.items() and one.sides_are_current(side)
    ]
    covered = {path for family in intact for path in family.stamps}
    outdated = {path for family in remembered for path in family.stamps} - covered
    for path in outdated:
        store.forget_below(path)
        if path not in stamps:
            store.put(path, None)
    changed = {path: stamp for path, stamp in stamps.items() if path not in covered}
    families = _merge_relatives(intact + counter.survey(changed, store.get_each(outdated)))
    others = counter.count([family for family in families if family.format not in CAPTURES])
    captures = [family for family in families if family.format in CAPTURES]
    if not any(family.threads for family in others):  # captures are slow to read, and the last resort
        captures = counter.count(captures)
    families = sorted(others + captures, key=lambda family: family.key)
    save_prices(store, counter.prices)
    store.put(FOLDER, b"" if all(map(os.path.isabs, stamps)) else os.fsencode(os.getcwd()))
    store.put(FAMILIES, pack(families))
    store.put(UNFINISHED, None)
    return families


class _FamilyCounter:
    """Hands files to the workers, and stores and prices what they send back."""

    def __init__(self, store: Store, progress: Progress | None, earlier: list[Family]) -> None:
        self._store, self._progress = store, progress
        self.prices = load_prices(store)
        # A thread that is not read again reports nothing, so none is kept from a family with problems.
        self._earlier = {family.key: family.threads for family in earlier if not family.problems}

    def survey(self, stamps: Mapping[str, Stamp], surveys: Mapping[str, bytes | None]) -> list[Family]:
        """A family for each file. `surveys` are the earlier ones, from which a file may go on."""
        surveyors()  # so that forked workers need not each import them
        tasks = [(size, (path, surveys.get(path))) for path, (size, _, _) in stamps.items()]
        families = []
        for survey, packed in run_all(_survey, tasks, "Reading history", self._progress):
            family = unpack(packed, Family)
            self._store.put(family.key, survey)
            families.append(self._priced(family))
        return families

    def count(self, families: list[Family]) -> list[Family]:
        """The same families, now each with its threads."""
        counted, tasks = [], []
        for family in families:
            if family.threads is not None:
                counted.append(family)
                continue
            size = family.size // _SURVEYED_SHARE if family.format in surveyors() else family.size
            reusable = [one for one in self._earlier.get(family.key) or () if one.revision is not None]
            tasks.append((size, (self._store.get_each(family.stamps), reusable)))
        for packed in run_all(_count, tasks, "Counting", self._progress):
            counted.append(self._priced(unpack(packed, Family)))
        return counted

    def _priced(self, family: Family) -> Family:
        if not price(family.buckets(), self.prices):
            family = count(load_surveys(self._store.get_each(family.stamps)), apart=True)
            price(family.buckets(), self.prices)
        return family


def _survey(task: tuple[str, bytes | None]) -> tuple[bytes, bytes]:
    """Most files have no relatives, so one that has a survey is counted at once, while that is at hand."""
    path, earlier = task
    file = survey_file(path, unpack_survey(earlier) if earlier else None)
    packed = pack(file)
    return packed, pack(count([file]) if file.survey or not file.format else family_of([file]))


def _count(task: tuple[Mapping[str, bytes | None], list[ThreadSummary]]) -> bytes:
    surveys, earlier = task
    return pack(count(load_surveys(surveys), earlier))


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
