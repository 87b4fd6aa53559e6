"""Say where each character of a rebuilt request came from.

    spans = SpanFinder(files, builder.records).spans(builder.build(point))

Each span covers a stretch of one text, and names a line of the transcript or a file of the user's.
"""
