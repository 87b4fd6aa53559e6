"""Find the places where damage to a capture may have cost it a request."""

import re
from collections import Counter
from collections.abc import Container, Iterable
from pathlib import Path

from promptkit.capture.exchange import Exchange
from promptkit.files.streams import open_forward
from promptkit.records.errors import Problem, Problems

_LOSS = re.compile(
    r"skipped (?!records of unknown type)|invalid JSON|NUL bytes|the compressed data|a second j"
)
_JSON = re.compile(rb'[{}]|":')
_TYPE = re.compile(rb'"type": ?"(\w+)"')


class Damage(Problems):
    """Passes problems on, and remembers those that lost something."""

    def __init__(self, problems: Problems) -> None:
        super().__init__(lambda problem: problems.add(problem.cause, problem.path, problem.line))

    def losses(self) -> list[Problem]:
        return [problem for problem in self if _LOSS.match(problem.cause)]

    def lost_requests(
        self, path: Path, types: Container[str] = (), read: Iterable[int] = ()
    ) -> list[Problem]:
        """The losses in a file of JSON lines, less those whose lines show that no request was lost.

        Where not every record is a request, `types` are those that are, and `read` has the line of each.
        """
        losses, recovered = self.losses(), Counter(read)
        damaged, harmless = {problem.line for problem in losses}, set()
        if damaged:
            with open_forward(path, Problems()) as stream:
                for number, line in enumerate(stream, 1):
                    if number not in damaged or b"\0" in line:
                        continue
                    shown = [name.decode() in types for name in _TYPE.findall(line)] if types else []
                    if not _JSON.search(line) or (shown and sum(shown) <= recovered[number]):
                        harmless.add(number)
        return [problem for problem in losses if problem.line not in harmless]


def lost_at(source: str, cause: str) -> Exchange:
    """Stands for whatever requests some damage has cost. Whoever found the damage reports it."""
    return Exchange(source=source, unreadable=f"the capture is damaged here ({cause})", warns=False)
