"""Find a text in many threads.

    for hit in hits.search("connection refused", path).hits:
        print(hit.thread, hit.excerpt)

The word `index` names the entries that may hold the text. Their `passages` are then read back from history
and checked, so the index can cost time but cannot cause a wrong hit.
"""
