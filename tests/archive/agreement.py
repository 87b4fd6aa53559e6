"""Hold what `usage` counts against what `Thread.requests()` gives, which is read by other code."""

from collections import Counter

import promptkit as pk
from promptkit.archive.catalog.threads import open_catalog
from promptkit.records.errors import Problems
from promptkit.records.usage import Usage, usage_of


def disagreements(path):
    """By thread, the answered requests that only `usage` has, and those that only the reader has."""
    catalog = open_catalog(path, Problems())
    counted = {used.info.id: _counted(used) for used in catalog.usages(catalog.threads) if not used.by_turn}
    read = {thread.info.id: Counter(_read(thread)) for thread in pk.read(path).threads}
    pairs = {id: (counted.get(id, Counter()), read.get(id, Counter())) for id in {*counted, *read}}
    return {id: (list(one - other), list(other - one)) for id, (one, other) in pairs.items() if one != other}


def _counted(used):
    answered = (request for request in used.requests if request.tokens)
    return Counter((one.model, one.service, usage_of(one.tokens), one.web_searches) for one in answered)


def _read(thread):
    for request in (*thread.requests(), *thread.side_requests()):
        if usage := Usage() if request.summed else request.usage:
            yield request.model, request.service, usage, request.web_searches
        for extra in request.extra:
            if extra.usage:
                yield extra.model or request.model, request.service, extra.usage, 0
