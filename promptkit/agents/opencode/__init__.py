"""opencode. Its history is a SQLite database, in which versions 1 and 2 each have tables of their own.

    with snapshot(path) as view:  # the only way in, which cannot write or see credentials
        steps = version2.read_steps(view, session_id, str(path), problems)
    turns = version2.turns(steps[:-1], steps[-1])  # the context of the last reply

`sessions` lists what a database holds, and `forms` gives turns the form of an API.
"""
