"""opencode's SQLite database, in which versions 1 and 2 each have tables of their own.

`database` is the only way in, and `sessions` lists what it holds. `version1` and `version2` read a session
as `steps` and choose those in context, and `forms` gives them an API's form.
"""
