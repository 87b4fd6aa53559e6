"""Bring a stored run up to date with what a test now sends, changing as few of its lines as will do."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from pathlib import Path

from promptkit.compare.parity.run import parity
from promptkit.records.errors import InputError
from promptkit.records.values import JsonObject, compact
from promptkit.testing.stored import from_yaml, to_yaml, write_journal

_WORD = re.compile(r"([\w.-]+)")

_Swap = tuple[str, str]
"""A word of the new run, and the one that the stored run has in its place."""


def blessed(stored: Sequence[JsonObject], played: Sequence[JsonObject], scratch: Path) -> str:
    """The text of a run with the requests that were played and the replies that were stored."""
    exchanges = _with_stored_replies(stored, played)
    wanted = write_journal(exchanges, scratch / "blessed.jsonl")

    def agrees(text: str) -> bool:
        try:
            return parity(wanted, write_journal(from_yaml(text, scratch), scratch / "trial.jsonl")).matched
        except InputError:
            return False

    return _with_old_values(to_yaml(stored).split("\n"), to_yaml(exchanges).split("\n"), agrees)


def _with_stored_replies(stored: Sequence[JsonObject], played: Sequence[JsonObject]) -> list[JsonObject]:
    """In the stored order, since concurrent threads arrive in any."""
    places: dict[bytes, list[int]] = defaultdict(list)
    for place, exchange in enumerate(stored):
        places[_reply_key(exchange)].append(place)
    ordered, place = [], -1
    for exchange in played:
        if waiting := places[_reply_key(exchange)]:
            place = waiting.pop(0)
            old = stored[place]
            if old.get("url", "").rpartition("/")[2] == exchange.get("url", "").rpartition("/")[2]:
                exchange = exchange | {"url": old.get("url")}  # the provider's address, and not the player's
            headers = {
                name: value for name, value in exchange.get("headers", {}).items() if name != "user-agent"
            }
            agent = {name: value for name, value in old.get("headers", {}).items() if name == "user-agent"}
            exchange = exchange | {"headers": dict(sorted((headers | agent).items())), "reply": old["reply"]}
        ordered.append((place, exchange))
    if any("steers" in exchange["reply"] for exchange in stored):  # these refer to requests by their numbers
        return [exchange for _, exchange in ordered]
    return [exchange for _, exchange in sorted(ordered, key=lambda pair: pair[0])]


def _reply_key(exchange: JsonObject) -> bytes:
    reply = exchange["reply"]
    return compact([reply.get("response_id"), reply.get("error")])


def _with_old_values(old: list[str], new: list[str], agrees: Callable[[str], bool]) -> str:
    """Put back each value that differs from run to run. The parity gate tells which those are."""
    swaps: dict[_Swap, list[tuple[int, int]]] = defaultdict(list)
    for swap, place in _swaps(old, new):
        swaps[swap].append(place)

    def text_with(chosen: list[_Swap]) -> str:
        lines = list(new)
        for swap in chosen:
            for line, position in swaps[swap]:
                lines[line] = _replaced(lines[line], position, swap[1])
        return "\n".join(lines)

    kept: list[_Swap] = []
    pending = [list(swaps)] if swaps else []
    while pending:
        trial = pending.pop()
        if agrees(text_with(kept + trial)):
            kept += trial
        elif len(trial) > 1:
            pending += [trial[len(trial) // 2 :], trial[: len(trial) // 2]]
    return text_with(kept)


def _swaps(old: list[str], new: list[str]) -> Iterator[tuple[_Swap, tuple[int, int]]]:
    """Each word that took the place of another in a line of the same shape, with its line and position."""

    def shapes(lines: list[str]) -> list[str]:
        return [re.sub(r"[\w.-]*\d[\w.-]*", "0", line) for line in lines]

    matcher = SequenceMatcher(None, shapes(old), shapes(new), autojunk=False)
    for operation, start, end, new_start, new_end in matcher.get_opcodes():
        if operation == "equal" or end - start == new_end - new_start:
            for before, line in zip(old[start:end], range(new_start, new_end), strict=True):
                theirs, ours = _WORD.split(before), _WORD.split(new[line])
                if theirs[::2] == ours[::2]:
                    pairs = enumerate(zip(ours, theirs, strict=True))
                    yield from ((pair, (line, position)) for position, pair in pairs if pair[0] != pair[1])


def _replaced(line: str, position: int, word: str) -> str:
    words = _WORD.split(line)
    words[position] = word
    return "".join(words)
