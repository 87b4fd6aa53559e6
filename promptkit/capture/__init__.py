"""Captured model traffic.

Each format's module (`har`, `tap`, `trace`, `dump`, `cassette`, `journal`) yields an `exchange` for every
attempt at a request, readable or not. `reader` makes wires of them: it parses their `bodies`, and joins
deltas to what they continue.

    wires = read_wires("har", "wire.har", problems)

`threads` shows wires as transcripts where no history was saved, and `grouping` tells their conversations.
"""
