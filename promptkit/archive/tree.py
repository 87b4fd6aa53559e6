"""Arrange listed threads as roots, with forks and sub-agents under their parents."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from typing import Generic, Protocol, TypeVar


class _Related(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def parent(self) -> str | None: ...


Member = TypeVar("Member", bound=_Related)


class Tree(Generic[Member]):
    """A branch stands where its first member does. `only` keeps just those ids and their ancestors."""

    def __init__(self, threads: Sequence[Member], only: Container[str] | None = None) -> None:
        self.roots: list[Member] = []
        self.children: defaultdict[str, list[Member]] = defaultdict(list)
        by_id = {thread.id: thread for thread in threads}
        placed: set[str] = set()
        for thread in (thread for thread in threads if only is None or thread.id in only):
            climbed: set[str] = set()
            while thread.id not in placed:
                placed.add(thread.id)
                climbed.add(thread.id)
                if thread.parent not in by_id or thread.parent in climbed:
                    self.roots.append(thread)
                else:
                    self.children[thread.parent].append(thread)
                    thread = by_id[thread.parent]

    def __iter__(self) -> Iterator[tuple[Member, int]]:
        """Each thread with its depth, parents before their children."""
        pending = [(root, 0) for root in reversed(self.roots)]
        while pending:
            thread, depth = pending.pop()
            yield thread, depth
            pending += [(child, depth + 1) for child in reversed(self.children[thread.id])]
