"""Compare requests: with the wire, with each other and with another runtime's.

`changes` finds what differs between two bodies, after the `rules` and an `alignment` of their lists.
`sides` says what is known of each body, and `origins` where a changed text came from. `wording` puts
a change into lines, with the word diff of `words`. Three packages stand on these:

- `replay` holds each captured request against its reconstruction from history.
- `diff` compares two requests, runs or Codex versions.
- `parity` is a diff of what two runs sent, under masks and accepted differences.

    for change in Comparison(first_body, second_body, api="messages").changes():
        print(change.kind, change.pointer)
"""
