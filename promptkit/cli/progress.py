"""A line on the terminal that shows how far a long scan has come."""

import sys

_WORTH_SHOWING = 32 << 20


def show_progress(label: str, done: int, total: int) -> None:
    if total >= _WORTH_SHOWING and sys.stderr.isatty():
        line = f"{label}: {done / 1e6:,.0f} of {total / 1e6:,.0f} MB ({done / total:.0%})"
        sys.stderr.write(f"\r{line if done < total else ' ' * len(line)}\r")
        sys.stderr.flush()
