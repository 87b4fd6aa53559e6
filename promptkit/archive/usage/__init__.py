"""Tokens and cost over many threads, summed by thread, day, model and so on.

report.usage(path, by="model").groups["gpt-6-luna"].cost_usd
"""
