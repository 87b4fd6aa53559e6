"""Tokens and cost over many threads: as `totals` in a `report`, or as single `requests`.

report.usage(path, by="model").groups["gpt-6-luna"].cost_usd
"""
