"""Compare requests: with the wire, with each other and with another runtime's.

`changes` finds what differs between two bodies, after the `rules` and an `alignment` of their lists;
`subjects` says what each change is in and where its text came from. Three jobs stand on these:

- `replay`: `pairing` finds each wire's request, `judge` excuses what history cannot tell, and
  `digests` serves where there is no capture. The result is a `report`.
- `diff`: of `operands` (requests and runs) or pinned `versions`. The result is a `request_diff`.
- `parity`: a diff after `masks` and `accepted` differences, in a `neutral` form across providers.

`wording` and `diff_wording` put results into lines, with the word diff of `words`.
"""
