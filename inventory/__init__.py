"""Pins: where Codex's own texts live and how to know them again. It holds no upstream text.

    text = Inventory.builtin("0.169.0").load("compaction/prompt", codex="codex")

`upstream` reads texts from a `binary` or a `catalog`, and `checkout` from git, by the table in `templates`.
`probe` runs Codex (`app_server`) against a `stub` for the tools that it assembles. `importing` turns any of
these into a `lock` by `pinning`, and `drift` checks a lock against them. `release` is what rebuilding a
thread asks; `library` is the public face.
"""
