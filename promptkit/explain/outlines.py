"""Follow the pieces of a thread's context from request to request, and trace each to its origins once."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable
from functools import lru_cache
from itertools import chain
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from promptkit.apis.parts import items_of
from promptkit.explain.blame import Tracer
from promptkit.explain.hits import reported
from promptkit.explain.pieces import ANY_SIZE, WRITTEN, BodyCutter, Credit, Piece, PlacedPiece, Role
from promptkit.explain.prefix import shared_length
from promptkit.explain.visits import Visit
from promptkit.records.rebuilt import GAP, Rebuilt, RequestInfo
from promptkit.records.text import UNKNOWN, Origin, OriginKind
from promptkit.records.thread import Thread
from promptkit.records.usage import Usage
from promptkit.records.values import JsonObject, as_object, as_objects, as_text

Value = TypeVar("Value")

_CHARACTERS_PER_TOKEN = 3


class RequestOutline(Struct, frozen=True, gc=False):
    """A request as the first `length` of a context's pieces.

    The list only grows, so many requests share one.
    """

    request: RequestInfo
    usage: Usage | None
    """If the provider counted its input."""
    shared: list[Piece]
    length: int
    clearable: tuple[Role, ...]
    """The roles of the pieces that the request allows the provider to leave out."""

    @property
    def end(self) -> Piece:
        return self.shared[self.length - 1]

    def pieces(self) -> list[Piece]:
        return self.shared[: self.length]


class PieceTracker:
    """Takes a thread's visits in order."""

    def __init__(self, thread: Thread, tracer: Tracer, inherited: Iterable[Piece]) -> None:
        self.pieces: list[Piece] = []
        """Those that first turned up in this thread."""
        self._thread, self._tracer, self._outline = thread, tracer, list[Piece]()
        self._pointers: list[str] = []
        """Where each piece of the outline is in the latest body."""
        self._rebuilt: Rebuilt | None = None
        self._ends = [0]
        """How many pieces there are up to the end of the head, and of each item."""
        self._calls: dict[str, Piece] = {}
        self._retired = {piece.key: piece for piece in inherited}
        self._untraced: set[Piece] = set()
        self._clearable: tuple[Role, ...] = ()

    def follow(self, visit: Visit) -> RequestOutline:
        if visit.rebuilt is not self._rebuilt:
            self._move_to(visit.rebuilt, rewritten=bool(visit.request.after))
        request, length = visit.request, self._ends[visit.length]
        return RequestOutline(request, reported(request), self._outline, length, self._clearable)

    def trace(self) -> None:
        """Find the origins of the latest request's new pieces. A thread gives a whole request's at once."""
        if not (self._rebuilt and self._untraced):
            return
        placed = zip(self._pointers, self._outline, strict=True)
        wanted = {pointer: piece for pointer, piece in placed if piece in self._untraced}
        found: dict[str, list[Credit]] = {pointer: [] for pointer in wanted}
        for span in self._tracer.spans(self._thread, self._rebuilt):
            pointer, origin, length = span.pointer, span.origin, span.end - span.start
            while pointer and pointer not in found:
                pointer = pointer.rpartition("/")[0]
            if pointer and not (origin.kind == "unknown" and length == len(GAP)):
                found[pointer].append(Credit.of(origin, length))
        for pointer, piece in wanted.items():
            piece.credits = _completed(piece, found[pointer])
        self._untraced.clear()

    def _move_to(self, rebuilt: Rebuilt, *, rewritten: bool) -> None:
        cutter, items, outline = BodyCutter(rebuilt, self._calls), items_of(rebuilt.body), self._outline
        head = list(cutter.head())
        same_head = len(head) == self._ends[0] and _begins(head, outline[: len(head)])
        if self._rebuilt and same_head and not rewritten:
            shared = shared_length(items_of(self._rebuilt.body), items)
            start, ends, cut = self._ends[shared], self._ends[: shared + 1], []
        else:
            shared, start, ends, cut = 0, 0, [len(head)], head
        for index in range(shared, len(items)):
            cut += cutter.item(index)
            ends.append(start + len(cut))
        if not ends[-1]:  # tokens were counted, so something was there
            cut, ends = [("", Piece("unsaved", None, most_unseen=ANY_SIZE))], [1] * len(ends)
        if self._rebuilt and _begins(cut, outline[start:]):
            outline += [self._new(piece) for _, piece in cut[len(outline) - start :]]
        else:
            self._branch(start, [piece for _, piece in cut])
        self._pointers[start:] = [pointer for pointer, _ in cut]
        self._rebuilt, self._ends, self._clearable = rebuilt, ends, _clearable(rebuilt.body)

    def _branch(self, start: int, cut: list[Piece]) -> None:
        """Begin another outline, in which a piece that was seen before stays itself."""
        matches = _matched(cut, ((piece, piece) for piece in self._outline[start:]))
        dropped = set(self._outline[start:]).difference(matches)
        if not self._untraced.isdisjoint(dropped):
            self.trace()
        pieces = [
            match or self._retired.pop(piece.key, None) or self._new(piece)
            for piece, match in zip(cut, matches, strict=True)
        ]
        self._retired.update((piece.key, piece) for piece in self._outline[start:] if piece in dropped)
        self._outline = self._outline[:start] + pieces

    def _new(self, piece: Piece) -> Piece:
        self.pieces.append(piece)
        if piece.role != "unsaved" and self._tracer.reach != "none":
            self._untraced.add(piece)
        return piece


def pointers_in(rebuilt: Rebuilt, pieces: list[Piece]) -> dict[Piece, str]:
    """Where a request's pieces are in its own body."""
    cutter = BodyCutter(rebuilt, {})
    placed = chain(cutter.head(), *map(cutter.item, range(len(items_of(rebuilt.body)))))
    pointers = _matched(pieces, ((piece, pointer) for pointer, piece in placed))
    return {piece: pointer or "" for piece, pointer in zip(pieces, pointers, strict=True)}


def _clearable(body: JsonObject) -> tuple[Role, ...]:
    asked = body.get("context_management")
    edits = [as_text(edit.get("type")) for edit in as_objects(as_object(asked).get("edits") or asked)]
    if body.get("truncation") == "auto" or any(edit.startswith("compact") for edit in edits):
        return ("input", "reply", "reasoning", "call", "result")
    return ("result",) if any(edit.startswith("clear_tool_uses") for edit in edits) else ()


def _matched(pieces: list[Piece], others: Iterable[tuple[Piece, Value]]) -> list[Value | None]:
    """For each piece, the value beside the first equal one that is not yet taken."""
    waiting = defaultdict[Hashable, deque[Value]](deque)
    for other, value in others:
        waiting[other.key].append(value)
    return [waiting[piece.key].popleft() if waiting.get(piece.key) else None for piece in pieces]


def _begins(cut: list[PlacedPiece], old: list[Piece]) -> bool:
    return len(cut) >= len(old) and all(
        piece.key == other.key for (_, piece), other in zip(cut, old, strict=False)
    )


def _completed(piece: Piece, found: list[Credit]) -> tuple[Credit, ...]:
    """One credit for each origin of a piece, with its untraced text and what has no text."""
    if not found:
        return (_by_role(piece),)
    first = found[0]
    if first.kind == "model" and (piece.role in WRITTEN or piece.hosted):
        return (
            replace(_by_role(piece), place=first.place, line=first.line),
        )  # the same, whether or not it was traced
    is_whole = len(found) == 1 and first.characters >= piece.characters and not piece.most_unseen
    if is_whole or piece.role in ("call", "reasoning"):
        return (_labelled(first, piece),)
    lengths: dict[Credit, int] = defaultdict(int)
    for credit in found:
        lengths[replace(credit, characters=0)] += credit.characters
    credits = [_labelled(replace(credit, characters=length), piece) for credit, length in lengths.items()]
    if (untraced := piece.characters - sum(lengths.values())) > 0:
        credits.append(Credit.of(UNKNOWN, untraced))
    if piece.most_unseen and piece.role != "result":
        credits.append(replace(_by_role(piece), characters=_CHARACTERS_PER_TOKEN * piece.usual_unseen))
    return tuple(credits)


def _labelled(credit: Credit, piece: Piece) -> Credit:
    """A capture tells only who wrote a text. The piece knows its tool."""
    is_named_by_role = credit.kind == "tool" or piece.role in ("tool", "instructions")
    return replace(credit, label=_by_role(piece).label) if is_named_by_role and not credit.label else credit


def _by_role(piece: Piece) -> Credit:
    """What a piece itself shows of its origin."""
    return _credit_for(piece.role, piece.name, is_media=bool(piece.most_unseen))


@lru_cache(maxsize=1024)
def _credit_for(role: Role, name: str, *, is_media: bool) -> Credit:
    kind: OriginKind
    if role == "call":
        kind, label = "model", f"call to {name}"
    elif role in ("reply", "reasoning"):
        kind, label = "model", role
    elif role == "result":
        kind, label = "tool", f"result of {name or 'a tool'}"
    elif role == "tool":
        kind, label = "mcp" if name.startswith("mcp__") else "unknown", f"tool {name}"
    elif role == "instructions":
        kind, label = "unknown", name or "instructions"
    elif name.startswith("compaction"):
        kind, label = "model", "compaction summary"
    else:
        kind, label = ("user", name) if is_media else ("unknown", "")
    return Credit.of(Origin(kind=kind, label=label), 1)
