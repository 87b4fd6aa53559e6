"""Answers over many threads at once: listing, usage, search, and analyses of whole threads.

    catalog = open_catalog(path, Problems())
    report(catalog, Filter(agent="codex"), "day", None, None)

The `catalog` surveys each file once, groups related files into families, sums them and caches the sums.
`listing` and `usage` answer from those. `search` asks a word index where to look, then reads history there.
"""
