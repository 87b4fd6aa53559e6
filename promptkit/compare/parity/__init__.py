"""The parity gate: does a runtime send what the native agent sends?

    pk.assert_parity("mine.jsonl", "native.har", accept="accepted.toml")

`sent` reads each run as it was sent, and `gate` compares the two as a diff does. Before that, `masks` hides
the values that must differ, in the texts that `authors` shows no user to have written. `counterparts` then
checks that both runs use those values alike. `live` does the same for requests that arrive one by one.
"""
