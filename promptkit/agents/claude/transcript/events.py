"""What changed a thread's context from outside: compactions and steering."""

from collections.abc import Iterator

from promptkit.agents.claude.transcript.nodes import Kind, Node
from promptkit.agents.claude.transcript.session import ThreadFiles
from promptkit.agents.claude.transcript.tree import abandoned, context
from promptkit.agents.claude.transcript.wording import (
    attachment_of,
    injected_as,
    is_steer,
    message_blocks,
    summary_in,
)
from promptkit.apis.content import text_of
from promptkit.files.places import RecordReader
from promptkit.records.transcript import Checkpoint, Steer, parse_time
from promptkit.records.values import as_text

_COMMAND_TAGS = ("<command-", "<local-command-")


def own_boundaries(transcript: ThreadFiles) -> list[Node]:
    return [line for line in transcript.index.compactions if line.order >= transcript.own_from]


def checkpoints(transcript: ThreadFiles, records: RecordReader) -> Iterator[Checkpoint]:
    left = abandoned(transcript.index)
    asked_by = {point.boundary: number for number, point in enumerate(transcript.points, 1)}
    for number, boundary in enumerate(own_boundaries(transcript), 1):
        lines = replacement(transcript, boundary, records)
        summary = next((line for line in lines if line.kind is Kind.SUMMARY), None)
        yield Checkpoint(
            index=number,
            time=parse_time(boundary.time),
            request=asked_by.get(boundary),
            next_request=first_to_carry(transcript, boundary),
            summary=summary_in(text_of(message_blocks(records.at(summary)))) if summary else None,
            rolled_back=boundary in left,
        )


def replacement(transcript: ThreadFiles, boundary: Node, records: RecordReader) -> list[Node]:
    """The context as a compaction left it, before the next prompt or reply."""
    leaf = boundary
    for line in transcript.index.lines_after(boundary):
        if line.kind in (Kind.REPLY, Kind.BOUNDARY):
            break
        if line.kind is Kind.PROMPT:
            text = text_of(message_blocks(records.at(line)))
            if not text.startswith(_COMMAND_TAGS):
                break
        leaf = line
    return context(transcript.index, leaf)


def first_to_carry(transcript: ThreadFiles, line: Node) -> int | None:
    for number, point in enumerate(transcript.points, 1):
        above = point.leaf
        while above and above.order > line.order:
            above = above.parent
        if above is line:
            return number
    return None


def steers(transcript: ThreadFiles, records: RecordReader) -> list[Steer]:
    """Messages delivered mid-turn, then those still queued when the transcript ends."""
    found = []
    for line in transcript.index.nodes:
        is_own = line.subtype == "queued_command" and line.order >= transcript.own_from
        if is_own and is_steer(attachment := attachment_of(records.at(line))):
            text, request = text_of(attachment.get("prompt")), first_to_carry(transcript, line)
            found.append(Steer(text=text, state="committed", time=parse_time(line.time), request=request))
    return found + _still_queued(transcript, records, {steer.text for steer in found})


def _still_queued(transcript: ThreadFiles, records: RecordReader, delivered: set[str]) -> list[Steer]:
    queue: list[Steer] = []
    for place in transcript.index.queue:
        record = records.at(place)
        operation, text = as_text(record.get("operation")), text_of(record.get("content"))
        if operation == "enqueue":
            queue.append(Steer(text=text, state="pending", time=parse_time(place.time)))
        elif operation == "popAll":
            queue.clear()
        elif queue:
            queue.pop(next((at for at, steer in enumerate(queue) if steer.text == text), 0))
    typed = (steer for steer in queue if steer.text and not injected_as({}, steer.text))
    return [steer for steer in typed if steer.text not in delivered]
