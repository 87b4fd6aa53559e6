"""Write threads in formats that other tools read.

`export` takes the threads and files that `selection` names, and writes them through `destination`.
Markdown (`markdown`), ATIF (`atif`, `atif_steps`) and Parquet (`tables` and the `*_rows` modules make the
rows, `parquet` writes them) all read one `source`, which hands them redacted text. `native` copies the
agents' own files instead, through the `redacted_*` modules. `secrets` first learns from every file, and
only then hides, so that a secret has one placeholder wherever it stands.
"""
