"""Look up where the text of a change came from, blaming as few requests as possible."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from promptkit.apis.parts import same, value_at
from promptkit.records.pointers import join, split, strings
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

    def of_request(self, index: int) -> Origins:
        return partial(self._origin, index)

    def _origin(self, index: int, pointer: str, value: Json, offset: int) -> "Origin | None":
        from promptkit.explain.blame import main_origin

        blamed = self._holding(index, join(*split(pointer)[:2]))
        if not same(value_at(blamed.rebuilt.body, pointer), value):
            # What was sent can be laid out otherwise than history, so its longest text is looked for.
            longest = max((text for _, text in strings(value)), key=len, default=None)
            blamed = self._blame(index)
            pointer = next((place for place, text in blamed.texts.items() if text == longest), pointer)
        return main_origin(blamed, pointer, offset)

    def _holding(self, index: int, part: str) -> "Blame":
        """A blame that covers one part of a request.

        Blaming each request of a long thread would take quadratic time. A later request mostly holds
        the same part in the same place, so one twice as far on serves for all that lie between.
        """
        from promptkit.explain.blame import blame

        if self._exact is None or self._exact.rebuilt.index == index:
            return self._blame(index)
        if self._ahead is None or self._ahead.rebuilt.index < index:
            self._ahead = blame(self._thread, min(2 * index, len(self._thread.requests())))
        own = value_at(self._thread.rebuild(index).body, part)
        return self._ahead if same(value_at(self._ahead.rebuilt.body, part), own) else self._blame(index)

    def _blame(self, index: int) -> "Blame":
        from promptkit.explain.blame import blame

        if self._exact is None or self._exact.rebuilt.index != index:
            self._exact = blame(self._thread, index)
        return self._exact
