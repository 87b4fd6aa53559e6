"""Answers over many threads at once: listing, usage, search, and analyses of whole threads.

    catalog = open_catalog(path, Problems())
    by_day = report(catalog, Filter(agent="codex"), "day", zone=None, prices=None)

Each starts from the `catalog`, which knows every thread under a path and caches its sums.
"""
