"""Claude Code transcripts: a tree of lines in which each line names its parent.

Opening: `reader` takes each file's `header`, and `lineage` relates the files. A `transcript` then has one
`index` (of `nodes`, decoded as `rows`), which holds offsets; `records` reads a line when it is needed.

Reading: `entries` tells the transcript, and `events` its compactions and steering.

Rebuilding: `calls` lists the requests. For one of them, `request` has `tree` choose the lines in context,
and `conversation` and `turns` make `drafts` of messages from them. Where there is a request `log`,
`reconcile` checks the drafts against it; elsewhere `snapshots` gives the system prompt, and `doubts` marks
what is uncertain. `origins` explains the result. What differs by version is in `versions` and `attachments`.

The `survey` modules count usage for the archive, without building any of this.
"""
