"""Open Claude Code transcripts as threads."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from promptkit.agents.claude.head import Head, read_head
from promptkit.agents.claude.lineage import distinct, relate
from promptkit.agents.claude.thread import ClaudeThread
from promptkit.agents.claude.transcript import Transcript
from promptkit.records.errors import InputError, Problems
from promptkit.records.thread import Thread


def open_threads(paths: Sequence[Path], problems: Problems) -> list[Thread]:
    """A thread for each transcript. Relatives outside `paths` are found by name, and only consulted."""
    heads = list(_heads(paths, problems))
    summary_files = defaultdict(list)
    for head in heads:
        if not head.is_thread:
            summary_files[head.session].append(head.path)
    heads = distinct(heads)
    transcripts = {head.id: Transcript(head, problems) for head in heads}
    links = relate(heads, lambda head: transcripts[head.id].trail())
    threads: list[Thread] = []
    for head in heads:
        transcript, link = transcripts[head.id], links[head.id]
        transcript.summary_files = summary_files[head.session][:1] or _summary_file_beside(head)
        if link.parent:
            transcript.parent = transcripts.get(link.parent) or _parent_beside(head, link.parent, problems)
        threads.append(ClaudeThread(transcript, link))
    return threads


def _heads(paths: Iterable[Path], problems: Problems) -> Iterator[Head]:
    for path in paths:
        try:
            if head := read_head(path, problems):
                yield head
        except InputError as error:
            problems.add(error.cause, path)


def _project_folder(head: Head) -> Path:
    path = Path(head.path).absolute()
    return next((folder.parent for folder in path.parents if folder.name == head.session), path.parent)


def _summary_file_beside(head: Head) -> list[str]:
    path = _project_folder(head) / head.session / "subagents" / "model-calls" / "calls.jsonl.record"
    return [str(path)] if _is_file(path, head.session) else []


def _parent_beside(head: Head, parent: str, problems: Problems) -> Transcript | None:
    path = _project_folder(head) / f"{parent}.jsonl"
    found = next(_heads([path], problems), None) if _is_file(path, parent) else None
    return Transcript(found, problems) if found and found.id != head.id else None


def _is_file(path: Path, session: str) -> bool:
    """A session id comes from a transcript, so it may not lead out of the folder."""
    return len(session) < 100 and session.replace("-", "").isalnum() and path.is_file()
