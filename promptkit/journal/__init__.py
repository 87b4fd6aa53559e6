"""promptkit's own append-only record of a run.

    journal = SavedJournal("run.jsonl", problems)
    meant = Bodies().of(journal.state.threads["main"].request(1).carried).body
    sent = index_wires("run.jsonl", problems)[1].body()

It holds two accounts that share no content. Events say what a runtime meant, and fold into threads by the
rules in `state`. Wires say what it sent, with their bodies stored as `pieces`.
"""
