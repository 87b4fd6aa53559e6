"""Tell roots, forks and sub-agents apart, from small facts about each file.

A fork is a copy of its parent's lines under a new session id. Only recent versions say so; in
older ones the copy shows in shared lines, and the file that was created first is the parent.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from promptkit.agents.claude.home import NAME
from promptkit.agents.claude.transcript.header import FileHeader, read_headers
from promptkit.agents.claude.transcript.requests import FoundRequest
from promptkit.records.errors import Problems
from promptkit.records.thread import Relation, ThreadInfo, unused_id
from promptkit.records.transcript import parse_time

Parts = tuple[FileHeader, ...]
"""The files that hold one thread, in the order in which they are read. The first speaks for the thread."""

_Trail = Callable[[FileHeader], Sequence[tuple[str, float]]]


@dataclass(frozen=True, slots=True)
class Link:
    relation: Relation = "root"
    parent: str | None = None


def thread_info(parts: Parts, link: Link) -> ThreadInfo:
    header = parts[0]
    return ThreadInfo(
        id=header.id,
        agent=NAME,
        format=NAME,
        paths=tuple(part.path for part in parts),
        relation=link.relation,
        parent=link.parent,
        project=header.project,
        version=header.version,
        started=parse_time(header.created),
    )


def sort_out(headers: Iterable[FileHeader]) -> tuple[dict[str, Parts], dict[str, Parts]]:
    """The files of each thread by its id, and the files of calls by the id of their session's thread."""
    by_id: dict[str, list[FileHeader]] = defaultdict(list)
    call_files: list[FileHeader] = []
    for header in headers:
        (by_id[header.id] if header.is_thread else call_files).append(header)
    found = [parts for same_id in by_id.values() for parts in _conversations(same_id)]
    suffixes = {
        (lead.session, _project_folder(lead)): lead.suffix
        for lead, *_ in found
        if lead.suffix and not lead.agent
    }

    def placed(header: FileHeader) -> FileHeader:
        suffix = suffixes.get((header.session, _project_folder(header))) if suffixes else None
        return replace(header, session_suffix=suffix) if suffix else header

    calls: dict[str, Parts] = {}
    for file in map(placed, call_files):
        calls[file.session_thread] = (*calls.get(file.session_thread, ()), file)
    return {lead.id: (placed(lead), *rest) for lead, *rest in found}, calls


def _conversations(same_id: list[FileHeader]) -> list[list[FileHeader]]:
    """A session can go on in a second file, or lie in several as copies, of which the longest leads.

    One that starts afresh in another project merely has the same id, as two sub-agents can by chance.
    """
    if len(same_id) == 1:
        return [same_id]
    same_id.sort(key=lambda part: (part.updated, part.path), reverse=True)
    found: list[list[FileHeader]] = []
    for part in sorted(same_id, key=lambda part: part.first_time):
        continued = [parts for parts in found if _is_same_conversation(part, parts[0])]
        if not continued and (part.opens_midway or not part.has_root):
            continued = found
        if continued:
            parts = continued[0]
            parts[0] = replace(parts[0], updated=max(parts[0].updated, part.updated))
            parts.append(part)
        else:
            id = unused_id(part.id, {parts[0].id for parts in found})
            found.append([replace(part, suffix=id.removeprefix(part.id))])
    return found


def _is_same_conversation(part: FileHeader, lead: FileHeader) -> bool:
    return part.first == lead.first or (part.project, part.session) == (lead.project, lead.session)


def relate(
    threads: Mapping[str, Parts], requests_of: Callable[[str], Sequence[FoundRequest]], problems: Problems
) -> dict[str, Link]:
    """The link of each thread by id. `requests_of` is called only where the headers leave a doubt."""

    def trail(header: FileHeader) -> list[tuple[str, float]]:
        """A thread's replies by message id and its compactions by uuid, each with its time."""
        steps = (one for one in requests_of(header.id) if one.answered or one.purpose == "compaction")
        return [(step.response_id or step.key, step.time or 0) for step in steps]

    headers = [parts[0] for parts in threads.values()]
    links = {one.id: Link("spawn", one.parent_agent or one.session_thread) for one in headers if one.agent}
    sessions = [header for header in headers if not header.agent]
    families: dict[str, list[FileHeader]] = defaultdict(list)
    for header in sessions:
        families[header.first or header.id].append(header)
    for family in families.values():
        eldest, *younger = ordered = _by_age(family, trail)
        parent = eldest.copied_from or _source_of_tail(eldest, sessions, trail)
        links[eldest.id] = Link("fork", parent) if parent else Link()
        for place, header in enumerate(younger, 1):
            elder = _closest(header, ordered[:place], trail)
            links[header.id] = Link("fork", elder.id)
            if _age(header) == _age(elder) and not set(trail(elder)) <= set(trail(header)):
                cause = f"is assumed to be a fork of {elder.id}, but may be its parent; totals are the same"
                problems.add(cause, header.path)
    return links


def originals_of(
    id: str, threads: Mapping[str, Parts], links: Mapping[str, Link], problems: Problems
) -> list[Parts]:
    """The threads whose lines one can open with copies of, as forks and side questions do.

    That is its parent, which is looked for beside it if it was not given. Where the parent is lost,
    its elder children stand in for it.
    """
    header, parent = threads[id][0], links[id].parent
    if not parent:
        return []
    # A side question's id is labelled, as in aside_question-…; an ordinary sub-agent's is plain hex.
    may_repeat = not header.agent or "-" in header.agent or header.opens_midway
    if parts := threads.get(parent) or (_beside(header, parent, problems) if may_repeat else None):
        return [parts] if may_repeat or header.first == parts[0].first else []
    siblings = (parts for other, parts in threads.items() if may_repeat and links[other] == links[id])
    return [parts for parts in siblings if (parts[0].created, parts[0].id) < (header.created, id)]


def sessions_at_hand(header: FileHeader, originals: Sequence[Parts]) -> set[str | None] | None:
    """In a file that says it is a copy, a line that names any other session than these was inherited."""
    return {None, header.session, *(parts[0].id for parts in originals)} if header.copied_from else None


def file_beside(header: FileHeader, session: str, name: str) -> Path | None:
    """A file in the project's folder. An id comes from a transcript, so it may not lead out of there."""
    project = _project_folder(header)
    is_plain = len(session) < 100 and session.replace("-", "").isalnum()
    return project / name if is_plain and (project / name).is_file() else None


def _project_folder(header: FileHeader) -> Path:
    path = Path(header.path).absolute()
    return next((folder.parent for folder in path.parents if folder.name == header.session), path.parent)


def _beside(header: FileHeader, parent: str, problems: Problems) -> Parts | None:
    path = file_beside(header, parent, f"{parent}.jsonl")
    return sort_out(read_headers([path], problems))[0].get(parent) if path else None


def _age(header: FileHeader) -> tuple[bool, str]:
    """Sorts a parent before its forks."""
    return header.copied_from is not None, header.created


def _by_age(family: list[FileHeader], trail: _Trail) -> list[FileHeader]:
    if len({_age(header) for header in family}) == len(family):
        return sorted(family, key=_age)
    # The copy kept its times too. The elder is then the one that stopped, or went its own way, first.
    return sorted(family, key=lambda header: (_age(header), [time for _, time in trail(header)], header.id))


def _closest(header: FileHeader, elders: list[FileHeader], trail: _Trail) -> FileHeader:
    """The elder that shares most with a fork; among equals, the eldest."""
    if len(elders) == 1:
        return elders[0]
    own = set(trail(header))
    return max(elders, key=lambda elder: len(own.intersection(trail(elder))))


def _source_of_tail(header: FileHeader, sessions: list[FileHeader], trail: _Trail) -> str | None:
    """A fork of a compacted session copies only what follows the boundary."""
    if not header.opens_midway:
        return None
    running = [other for other in sessions if other.first_time < header.first_time <= other.updated]
    sources = [other for other in running if set(trail(header)[:1]).intersection(trail(other))]
    return _closest(header, _by_age(sources, trail), trail).id if sources else None
