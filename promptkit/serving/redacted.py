"""Play a redacted run, in which each placeholder stands for the word that the program sends in its place.

The first such word settles it. From then on the requests must have that word, and the replies are given it.
"""

import re
from collections.abc import Iterator, Mapping
from itertools import pairwise

from promptkit.records.values import Json, compact, loads
from promptkit.records.wire import Wire
from promptkit.secrets.placeholders import PLACEHOLDER, holds_placeholder, stands_for_secret

_CONTEXTS = ((30, 30), (1, 30), (30, 1))
"""How many characters before and after a placeholder find its place. One side may have been edited."""
_WORD, _QUOTED_WORDS = r"""[^\s"']{1,4096}?""", r"""[^\n"']{1,4096}?"""


def secrets_sent(recorded: Wire, arriving: Wire) -> dict[str, str]:
    """What an arriving request has in the places of a recorded one's placeholders."""
    if not holds_placeholder(recorded.text):
        return {}
    return dict(_in_values(recorded.body(), arriving.body()))


def with_secrets(recorded: Wire, secrets: Mapping[str, str]) -> Wire:
    """A recorded request and its reply, with those placeholders filled in that `secrets` has."""
    if not secrets:
        return recorded

    def filled(text: str) -> str:
        return PLACEHOLDER.sub(lambda found: compact(secrets.get(found[0], found[0])).decode()[1:-1], text)

    held = [recorded.carried, recorded.inherited, recorded.output]
    carried, inherited, output = loads(filled(compact(held).decode()))
    changes = {
        "text": filled(recorded.text),
        "carried": None if carried is None else tuple(carried),
        "inherited": inherited,
        "output": tuple(output),
    }
    return recorded.model_copy(update=changes)


def _in_values(recorded: Json, sent: Json) -> Iterator[tuple[str, str]]:
    if isinstance(recorded, str) and isinstance(sent, str):
        yield from _in_texts(recorded, sent)
    elif isinstance(recorded, dict) and isinstance(sent, dict):
        for name, inner in recorded.items():
            yield from _in_values(inner, sent.get(name))
    elif isinstance(recorded, list) and isinstance(sent, list):
        for inner, counterpart in zip(recorded, sent, strict=False):
            yield from _in_values(inner, counterpart)


def _in_texts(recorded: str, sent: str) -> Iterator[tuple[str, str]]:
    around = pairwise(PLACEHOLDER.split(recorded))
    position = 0
    for placeholder, (before, after) in zip(PLACEHOLDER.findall(recorded), around, strict=True):
        words = _QUOTED_WORDS if after.lstrip("\\").startswith(('"', "'")) else _WORD
        for left, right in _CONTEXTS:
            ending = re.escape(after[:right]) or r"\Z"
            if found := re.compile(f"{re.escape(before[-left:])}({words})(?={ending})").search(
                sent, position
            ):
                position = found.end()
                if stands_for_secret(placeholder):
                    yield placeholder, found[1]
                break
