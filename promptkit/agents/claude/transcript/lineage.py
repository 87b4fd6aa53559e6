"""Tell roots, forks and sub-agents apart, from small facts about each file.

A fork is a copy of its parent's lines under a new session id. Only recent versions say so; in
older ones the copy shows in shared lines, and the file that was created first is the parent.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from promptkit.agents.claude.home import NAME
from promptkit.agents.claude.transcript.header import Header
from promptkit.records.thread import Relation, ThreadInfo
from promptkit.records.transcript import parse_time

Trail = Callable[[Header], Sequence[tuple[str, str]]]
"""A file's replies (by message id) and compaction boundaries (by uuid) in order, each with its time."""


@dataclass(frozen=True, slots=True)
class Link:
    relation: Relation = "root"
    parent: str | None = None


def thread_info(header: Header, link: Link) -> ThreadInfo:
    return ThreadInfo(
        id=header.id,
        agent="claude",
        format=NAME,
        paths=(header.path,),
        relation=link.relation,
        parent=link.parent,
        project=header.project,
        version=header.version,
        started=parse_time(header.created),
    )


def distinct(headers: Iterable[Header]) -> list[Header]:
    """One file for each thread: of several copies, the one that goes on longest."""
    best: dict[str, Header] = {}
    for header in headers:
        if header.is_thread and (header.id not in best or header.updated > best[header.id].updated):
            best[header.id] = header
    return list(best.values())


def relate(headers: Sequence[Header], trail: Trail) -> dict[str, Link]:
    """The link of each thread by id. `trail` is called only where the headers leave a doubt."""
    links = {
        header.id: Link("spawn", header.parent_agent or header.session) for header in headers if header.agent
    }
    sessions = [header for header in headers if not header.agent]
    families: dict[str, list[Header]] = defaultdict(list)
    for header in sessions:
        families[header.first or header.id].append(header)
    for family in families.values():
        eldest, *younger = ordered = _by_age(family, trail)
        parent = eldest.copied_from or _source_of_tail(eldest, sessions, trail)
        links[eldest.id] = Link("fork", parent) if parent else Link()
        for place, header in enumerate(younger, 1):
            links[header.id] = Link("fork", _closest(header, ordered[:place], trail).id)
    return links


def may_repeat_parent(header: Header, parent: Header) -> bool:
    """Whether a thread can open with copies of its parent's lines, as forks and side questions do."""
    is_labelled = "-" in header.id  # such as aside_question-…; an ordinary sub-agent's id is plain hex
    return not header.agent or is_labelled or header.opens_midway or header.first == parent.first


def _by_age(family: list[Header], trail: Trail) -> list[Header]:
    def age(header: Header) -> tuple[bool, str]:
        return header.copied_from is not None, header.created

    if len({age(header) for header in family}) == len(family):
        return sorted(family, key=age)
    # The copy kept its times too. The elder is then the one that stopped, or went its own way, first.
    return sorted(family, key=lambda header: (age(header), [time for _, time in trail(header)], header.id))


def _closest(header: Header, elders: list[Header], trail: Trail) -> Header:
    """The elder that shares most with a fork; among equals, the eldest."""
    if len(elders) == 1:
        return elders[0]
    own = set(trail(header))
    return max(elders, key=lambda elder: len(own.intersection(trail(elder))))


def _source_of_tail(header: Header, sessions: list[Header], trail: Trail) -> str | None:
    """A fork of a compacted session copies only what follows the boundary."""
    if not header.opens_midway:
        return None
    running = [
        other
        for other in sessions
        if other.project == header.project and other.first_time < header.first_time <= other.updated
    ]
    sources = [other for other in running if set(trail(header)[:1]).intersection(trail(other))]
    return _closest(header, _by_age(sources, trail), trail).id if sources else None
