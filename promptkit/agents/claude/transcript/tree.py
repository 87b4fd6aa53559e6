"""Walk the conversation tree: which lines were in the model's context, and which were abandoned."""

from promptkit.agents.claude.transcript.index import Index
from promptkit.agents.claude.transcript.nodes import Kind, Node, Reply
from promptkit.records.values import as_object, as_text

_SPOKEN = (Kind.PROMPT, Kind.SUMMARY, Kind.RESULT, Kind.REPLY, Kind.BOUNDARY)


def context(index: Index, leaf: Node | None) -> list[Node]:
    """The lines in context when `leaf` was the newest, oldest first."""
    path = _path(leaf)
    if path and path[0] in index.compactions:
        return _with_preserved(index, _with_side_lines(path))
    return _with_side_lines(path)


def without_held_back(lines: list[Node]) -> list[Node]:
    """The lines of a context that a request of its running turn carries."""
    start = len(lines)
    while start and lines[start - 1].kind is not Kind.PROMPT:
        start -= 1
    return lines[:start] + [line for line in lines[start:] if not line.held_back]


def preserved(index: Index, boundary: Node) -> tuple[str, list[Node]]:
    """The lines that a compaction kept, and the uuid of the line after which they stand."""
    metadata = index.compactions[boundary]
    listed = as_object(metadata.get("preservedMessages"))
    if isinstance(uuids := listed.get("uuids"), list):
        kept = [index.by_uuid[uuid] for uuid in map(as_text, uuids) if uuid in index.by_uuid]
        return as_text(listed.get("anchorUuid")), kept
    segment = as_object(metadata.get("preservedSegment"))
    lines = _with_side_lines(_path(index.by_uuid.get(as_text(segment.get("tailUuid")))))
    start = next((at for at, node in enumerate(lines) if node.uuid == segment.get("headUuid")), len(lines))
    return as_text(segment.get("anchorUuid")), lines[start:]


def abandoned(index: Index) -> set[Node]:
    """The lines of branches that a rewind left behind."""
    if not index.nodes:
        return set()
    sidechain = all(node.sidechain for node in index.nodes)
    own = [node for node in index.nodes if node.sidechain == sidechain]
    leaf = next((node for node in reversed(own) if node.kind in _SPOKEN), None)
    live: set[Node] = set()
    while leaf and leaf not in live:
        path = _path(leaf)
        live.update(_with_side_lines(path))
        leaf = path[0].before
    left: set[Node] = set()
    for node in own:
        if node not in live and (node.kind in _SPOKEN or node.parent in left):
            left.add(node)
    return left


def _path(leaf: Node | None) -> list[Node]:
    path = []
    while leaf:
        path.append(leaf)
        leaf = leaf.parent
    path.reverse()
    return path


def _with_side_lines(path: list[Node]) -> list[Node]:
    """Add parallel calls, their results and their hooks' lines, which hang off the path."""
    lines: list[Node] = []
    start = 0
    while start < len(path):
        reply, end = path[start].reply, start + 1
        while reply and end < len(path) and _is_within(path[end], reply):
            end += 1
        walked = path[start:end]
        if reply and walked != reply.members and walked[0] is reply.first:
            walked = _completed(walked, reply, path[end] if end < len(path) else None)
        lines += walked
        start = end
    return list(dict.fromkeys(lines))


def _is_within(node: Node, reply: Reply) -> bool:
    return node.reply is reply or node.kind in (Kind.NOTE, Kind.ATTACHMENT)


def _completed(walked: list[Node], reply: Reply, following: Node | None) -> list[Node]:
    lines = dict.fromkeys(walked)
    answered = {node.answers for node in walked if node.kind is Kind.RESULT}
    for node in reply.members:
        if following and node.order > following.order:
            break
        if node.kind is Kind.RESULT:
            belongs = node.answers not in answered
            answered.add(node.answers)
        elif node.parent and node.parent in lines and node.kind is not Kind.REPLY:
            # What a hook adds before a tool runs hangs off the call, beside the result.
            belongs = node.parent not in walked or node.parent.kind is Kind.REPLY
        else:
            belongs = node.kind is Kind.REPLY
        if belongs:
            lines[node] = None
    return sorted(lines, key=lambda node: node.order)


def _with_preserved(index: Index, lines: list[Node]) -> list[Node]:
    anchor, kept = preserved(index, lines[0])
    present = set(lines)
    kept = [line for line in kept if line not in present]
    after = next((at + 1 for at, node in enumerate(lines) if node.uuid == anchor), None)
    return lines if after is None else [*lines[:after], *kept, *lines[after:]]
