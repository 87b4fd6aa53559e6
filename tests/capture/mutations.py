"""Sound JSON with one value replaced by another of any type."""

import copy

from hypothesis import strategies as st

_STRAYS = [None, True, -1, 1e300, "", "x", "\ud800", [], [None], [{}], [[1]], {}, {"type": []}]


def _places(value, place=()):
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*place, key)
            yield from _places(inner, (*place, key))


def replaced(value, place, stray):
    changed = holder = copy.deepcopy(value)
    for key in place[:-1]:
        holder = holder[key]
    holder[place[-1]] = stray
    return changed


def mutations(value):
    return st.builds(
        replaced, st.just(value), st.sampled_from(list(_places(value))), st.sampled_from(_STRAYS)
    )
