"""Compare two requests, two runs or two pinned versions.

    for change in pk.diff("run@3", "run@4").changes:
        print(change.kind, change.pointer, change.origin)

`selectors` opens each side, `threads` pairs their threads, and `series` compares a pair's requests in
order. `versions` compares pins instead.
"""
