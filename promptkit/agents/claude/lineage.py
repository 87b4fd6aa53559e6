"""Tell roots, forks and sub-agents apart, from small facts about each file.

A fork is a copy of its parent's lines under a new session id. Only recent versions say so; in
older ones the copy shows in shared lines, and the file that was created first is the parent.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from promptkit.agents.claude.head import Head
from promptkit.agents.claude.home import NAME
from promptkit.records.thread import Relation, ThreadInfo
from promptkit.records.transcript import parse_time

Trail = Callable[[Head], Sequence[tuple[str, str]]]
"""A file's replies (by message id) and compaction boundaries (by uuid) in order, each with its time."""


@dataclass(frozen=True, slots=True)
class Link:
    relation: Relation = "root"
    parent: str | None = None


def thread_info(head: Head, link: Link) -> ThreadInfo:
    return ThreadInfo(
        id=head.id,
        agent="claude",
        format=NAME,
        paths=(head.path,),
        relation=link.relation,
        parent=link.parent,
        project=head.project,
        version=head.version,
        started=parse_time(head.created),
    )


def distinct(heads: Iterable[Head]) -> list[Head]:
    """One file for each thread: of several copies, the one that goes on longest."""
    best: dict[str, Head] = {}
    for head in heads:
        if head.is_thread and (head.id not in best or head.updated > best[head.id].updated):
            best[head.id] = head
    return list(best.values())


def relate(heads: Sequence[Head], trail: Trail) -> dict[str, Link]:
    """The link of each thread by id. `trail` is called only where the heads leave a doubt."""
    links = {head.id: Link("spawn", head.parent_agent or head.session) for head in heads if head.agent}
    sessions = [head for head in heads if not head.agent]
    families: dict[str, list[Head]] = defaultdict(list)
    for head in sessions:
        families[head.first or head.id].append(head)
    for family in families.values():
        eldest, *younger = ordered = _by_age(family, trail)
        parent = eldest.copied_from or _source_of_tail(eldest, sessions, trail)
        links[eldest.id] = Link("fork", parent) if parent else Link()
        for place, head in enumerate(younger, 1):
            links[head.id] = Link("fork", _closest(head, ordered[:place], trail).id)
    return links


def may_repeat_parent(head: Head, parent: Head) -> bool:
    """Whether a thread can open with copies of its parent's lines, as forks and side questions do."""
    is_labelled = "-" in head.id  # such as aside_question-…; an ordinary sub-agent's id is plain hex
    return not head.agent or is_labelled or head.opens_midway or head.first == parent.first


def _by_age(family: list[Head], trail: Trail) -> list[Head]:
    def age(head: Head) -> tuple[bool, str]:
        return head.copied_from is not None, head.created

    if len({age(head) for head in family}) == len(family):
        return sorted(family, key=age)
    # The copy kept its times too. The elder is then the one that stopped, or went its own way, first.
    return sorted(family, key=lambda head: (age(head), [time for _, time in trail(head)], head.id))


def _closest(head: Head, elders: list[Head], trail: Trail) -> Head:
    """The elder that shares most with a fork; among equals, the eldest."""
    if len(elders) == 1:
        return elders[0]
    own = set(trail(head))
    return max(elders, key=lambda elder: len(own.intersection(trail(elder))))


def _source_of_tail(head: Head, sessions: list[Head], trail: Trail) -> str | None:
    """A fork of a compacted session copies only what follows the boundary."""
    if not head.opens_midway:
        return None
    running = [
        other
        for other in sessions
        if other.project == head.project and other.first_time < head.first_time <= other.updated
    ]
    sources = [other for other in running if set(trail(head)[:1]).intersection(trail(other))]
    return _closest(head, _by_age(sources, trail), trail).id if sources else None
