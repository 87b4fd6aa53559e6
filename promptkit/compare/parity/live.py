"""The parity gate for requests that arrive one by one, as they do in `promptkit play`."""

import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from promptkit.agents.discovery import find, histories
from promptkit.compare.changes import refusing_deep_nesting
from promptkit.compare.diff.result import Diff, RequestDiff
from promptkit.compare.origins import Origins
from promptkit.compare.parity.accepted import read_accepted
from promptkit.compare.parity.gate import Gate
from promptkit.compare.parity.sent import attempts_of
from promptkit.compare.replay.captures import captures_in, judge_captures
from promptkit.compare.replay.pairing import SavedThreads
from promptkit.compare.sides import Side
from promptkit.reading import open_files
from promptkit.records.errors import Problems, StrPath
from promptkit.records.sources import Sources
from promptkit.records.values import Json

if TYPE_CHECKING:
    from promptkit.records.text import Origin
    from promptkit.records.wire import Wire


class LiveGate:
    """Judges arriving requests against those of a recorded run. Call it from one thread at a time."""

    def __init__(
        self,
        run: StrPath,
        accept: StrPath | None = None,
        sources: Sources | None = None,
        problems: Problems | None = None,
    ) -> None:
        """`run` is read only to find the origin of a difference."""
        self._run, self._sources = run, sources or Sources()
        self._problems = Problems() if problems is None else problems
        self._gate = Gate(read_accepted(accept) if accept else [])
        self._threads: dict[str | None, Callable[[Side, Side], RequestDiff]] = defaultdict(
            self._gate.start_thread
        )
        self._judged: list[RequestDiff] = []

    @refusing_deep_nesting()
    def agree(self, recorded: "Wire", arriving: "Wire") -> bool:
        """Whether two requests show no difference. Nothing is remembered."""
        copied = pickle.loads(pickle.dumps(self._gate.counterparts))  # far quicker than `deepcopy`
        trial = Gate(self._gate.accepted, copied)
        return not trial.start_thread()(Side.of_wire(recorded), Side.of_wire(arriving)).changes

    @refusing_deep_nesting()
    def judge(self, recorded: "Wire", arriving: "Wire") -> RequestDiff:
        """How an arriving request differs from the recorded one that it stands for."""
        native = replace(
            Side.of_wire(recorded, recorded.source), origins=partial(self._origin, recorded.source)
        )
        # The program is about to get the recorded reply.
        answered = arriving.model_copy(
            update={"response_id": recorded.response_id, "output": recorded.output}
        )
        mine = Side.of_wire(answered, arriving.source or f"request {len(self._judged) + 1}")
        self._judged.append(self._threads[recorded.thread](native, mine))
        return self._judged[-1]

    def result(self, missing: Iterable["Wire"] = (), extra: Iterable["Wire"] = ()) -> Diff:
        """All that was judged, with the recorded requests that never came and those that had no reply."""
        return Diff(
            requests=tuple(self._judged),
            only_first=tuple(wire.source for wire in missing),
            only_second=tuple(wire.source or "a request with no recorded reply" for wire in extra),
            notes=tuple(self._gate.notes()),
            problems=tuple(self._problems),
        )

    def _origin(self, source: str, pointer: str, value: Json, offset: int) -> "Origin | None":
        origins = self._origins.get(source)
        return origins(pointer, value, offset) if origins else None

    @cached_property
    def _origins(self) -> dict[str, Origins | None]:
        found = find(self._run, self._problems)
        saved = open_files(found, histories(), self._sources, self._problems)
        origins = {}
        for capture in captures_in(found):  # one by one, since any may be the one played
            judged = judge_captures([capture], SavedThreads(saved, search_all=True), self._problems)
            for attempt in attempts_of(judged, saved, self._problems):
                origins[attempt.verdict.source] = attempt.origins
        return origins
