"""Write threads in formats that other tools read.

    export("run", "thread.md", redact=True)

Markdown, ATIF and Parquet are all written from one `ExportSource`, which hands them masked and redacted text.
A native copy rewrites the agents' own files instead. Redaction first learns from every file and only then
hides, so that a secret has one placeholder wherever it stands.
"""
