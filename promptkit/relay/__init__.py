"""`promptkit record`: run an agent unchanged, and keep what it said, sent and saved.

    recorded = record(["codex", "exec", "Fix the test"], Path("run"), Problems())

`process` passes the streams through and `signals` the signals. `log` writes down what passed, after `masks`.
"""
