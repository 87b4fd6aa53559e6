"""Captured model traffic.

Each format's module (`har`, `tap`, `trace`, `cassette`) yields an `exchange` for every attempt, with its
reply parsed by `replies`. `reader` makes wires of them: it joins deltas to what they continue, and asks
`senders` whose request each is. `threads` shows wires as transcripts where no history was saved.
"""
