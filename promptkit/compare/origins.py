"""Look up where the text of a change came from, blaming as few requests as possible."""

from collections.abc import Callable
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING

from promptkit.apis.parts import ITEM_FIELDS, label, same, value_at
from promptkit.records.pointers import split, strings
from promptkit.records.thread import Thread
from promptkit.records.values import Json

if TYPE_CHECKING:
    from promptkit.explain.blame import Blame
    from promptkit.records.text import Origin

Origins = Callable[[str, Json, int], "Origin | None"]
"""Takes a place in a request, the value there and an offset into it."""


class ThreadOrigins:
    """The origins in the requests of one thread. Nothing is blamed until one is asked for."""

    def __init__(self, thread: Thread) -> None:
        self._thread = thread
        self._exact: Blame | None = None
        self._ahead: Blame | None = None
        self._served_from = 0

    def of_request(self, index: int) -> Origins:
        return partial(self._origin, index)

    def _origin(self, index: int, pointer: str, value: Json, offset: int) -> "Origin | None":
        from promptkit.explain.blame import main_origin

        is_in_item = split(pointer)[0] in ITEM_FIELDS and pointer.count("/") > 1
        blamed = self._blame_ahead(index) if is_in_item else self._blame(index)
        if not same(value_at(blamed.body, pointer), value):
            blamed = self._blame(index)
        if not same(value_at(blamed.body, pointer), value):
            # What was sent can be laid out otherwise than history, so its longest text is looked for.
            own = {text for _, text in strings(value)}
            if found := [place for place, text in blamed.texts.items() if text in own]:
                pointer = max(found, key=lambda place: len(blamed.texts[place]))
            elif label(value_at(blamed.body, pointer)) != label(value):
                return None  # another kind of item stands there
        elif not isinstance(value, dict | list) and pointer not in blamed.texts:
            return None  # an id, say, which the model does not read
        return main_origin(blamed, pointer, offset)

    def _blame_ahead(self, index: int) -> "Blame":
        """The blame of this request, or of a later one that still has its items.

        Blaming each request of a long thread would take quadratic time, so one twice as far on serves
        for all that lie between, unless something rewrote the context there.
        """
        from promptkit.explain.blame import blame

        if self._ahead is None or not self._served_from <= index <= self._ahead.rebuilt.index:
            later = [] if self._ahead is None else self._thread.requests()[index : 2 * index]
            kept = takewhile(lambda request: not request.after and request.purpose == "turn", later)
            self._served_from, self._ahead = index, blame(self._thread, index + len(list(kept)))
        return self._ahead

    def _blame(self, index: int) -> "Blame":
        from promptkit.explain.blame import blame

        if self._ahead and self._ahead.rebuilt.index == index:
            return self._ahead
        if self._exact is None or self._exact.rebuilt.index != index:
            self._exact = blame(self._thread, index)
        return self._exact
