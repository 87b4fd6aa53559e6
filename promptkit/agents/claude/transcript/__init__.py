"""Read the lines of transcripts: their tree, their requests, their entries and their usage.

    files = ThreadFiles(thread_id, Family(paths, problems))
    lines = context(files.index, files.points[-1].leaf)

These are the lines that the last request carried. Each is a place in a file, and is read when wanted.
"""
