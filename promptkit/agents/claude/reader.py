"""Open Claude Code transcripts as threads."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from promptkit.agents.claude.thread import ClaudeThread
from promptkit.agents.claude.transcript.header import Header, read_header
from promptkit.agents.claude.transcript.lineage import distinct, relate
from promptkit.agents.claude.transcript.session import Transcript
from promptkit.records.errors import InputError, Problems
from promptkit.records.thread import Thread


def open_threads(paths: Sequence[Path], problems: Problems) -> list[Thread]:
    """A thread for each transcript. Relatives outside `paths` are found by name, and only consulted."""
    headers = list(_headers(paths, problems))
    summary_files = defaultdict(list)
    for header in headers:
        if not header.is_thread:
            summary_files[header.session].append(header.path)
    headers = distinct(headers)
    transcripts = {header.id: Transcript(header, problems) for header in headers}
    links = relate(headers, lambda header: transcripts[header.id].trail())
    threads: list[Thread] = []
    for header in headers:
        transcript, link = transcripts[header.id], links[header.id]
        transcript.summary_files = summary_files[header.session][:1] or _summary_file_beside(header)
        if link.parent:
            transcript.parent = transcripts.get(link.parent) or _parent_beside(header, link.parent, problems)
        threads.append(ClaudeThread(transcript, link))
    return threads


def _headers(paths: Iterable[Path], problems: Problems) -> Iterator[Header]:
    for path in paths:
        try:
            if header := read_header(path, problems):
                yield header
        except InputError as error:
            problems.add(error.cause, path)


def _project_folder(header: Header) -> Path:
    path = Path(header.path).absolute()
    return next((folder.parent for folder in path.parents if folder.name == header.session), path.parent)


def _summary_file_beside(header: Header) -> list[str]:
    path = _project_folder(header) / header.session / "subagents" / "model-calls" / "calls.jsonl.record"
    return [str(path)] if _is_file(path, header.session) else []


def _parent_beside(header: Header, parent: str, problems: Problems) -> Transcript | None:
    path = _project_folder(header) / f"{parent}.jsonl"
    found = next(_headers([path], problems), None) if _is_file(path, parent) else None
    return Transcript(found, problems) if found and found.id != header.id else None


def _is_file(path: Path, session: str) -> bool:
    """A session id comes from a transcript, so it may not lead out of the folder."""
    return len(session) < 100 and session.replace("-", "").isalnum() and path.is_file()
