"""Lay a thread's requests out as bodies. Asked for in order, each costs only its new items."""

from dataclasses import replace

from promptkit.framing.layouts import Framed, as_sent, lay_out
from promptkit.journal.origins import to_request
from promptkit.journal.threads import Snapshot
from promptkit.records.rebuilt import ITEMS_KEY


class Bodies:
    """The bodies that it gives share their items."""

    def __init__(self) -> None:
        self._last: tuple[Snapshot, Framed] | None = None

    def of(self, carried: Snapshot) -> Framed:
        framed = self._extended(carried) or _framed(carried)
        self._last = carried, framed
        return framed

    def _extended(self, carried: Snapshot) -> Framed | None:
        """The last body with more items, if that is all and the framing keeps them as they are."""
        if self._last is None:
            return None
        (last, framed), items = self._last, carried.items()
        new = items[last.length :]
        if not new or carried.settings != last.settings or items[: last.length] != last.items():
            return None
        key, values = ITEMS_KEY[framed.api], [held.value for held in new]
        if _framed(carried.holding(new)).body.get(key, [])[-len(new) :] != values:
            return None
        return replace(framed, body=framed.body | {key: framed.body[key] + values})


def _framed(carried: Snapshot) -> Framed:
    return as_sent(lay_out(to_request(carried, lambda held: held.value)))
