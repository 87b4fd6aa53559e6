"""The records of a version 1 journal, from which its JSON Schema is generated.

Events say what a runtime meant; `wire` and `reply` say what it sent and received. Neither side
refers to content that the other stores, so replay compares two independent accounts.
"""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from promptkit.records.rebuilt import Api
from promptkit.records.thread import Relation
from promptkit.records.transcript import SteeringState
from promptkit.records.usage import Usage

VERSION = 1

Offset = Annotated[int, Meta(ge=0)]
Number = Annotated[int, Meta(ge=1)]
Time = Annotated[str, Meta(extra_json_schema={"format": "date-time"})]
Purpose = Literal["turn", "compaction"]
NoteKind = Literal["user", "assistant", "plan", "notice", "warning", "error"]
TurnStatus = Literal["completed", "stopped"]
ResponseStatus = Literal["completed", "incomplete", "steered", "failed"]


class Stored(Struct, kw_only=True, omit_defaults=True):
    pass


class Header(Stored, kw_only=True):
    """The first line of a journal."""

    promptkit_journal: Literal[1]
    agent: str = "runtime"
    version: str | None = None
    time: Time | None = None


class PartSpan(Stored, kw_only=True):
    """The origin of code points `start` to `end` of the string at `pointer` within a part's value."""

    pointer: str = ""
    start: Offset
    end: Offset
    kind: Literal["upstream", "template", "file", "mcp", "runtime", "user", "model", "tool", "unknown"]
    source: str = ""
    label: str = ""


class Part(Stored, kw_only=True):
    """A JSON value with the origins of its text. A `hash` with no `value` repeats the part that had both."""

    value: Any | UnsetType = UNSET
    origins: tuple[PartSpan, ...] = ()
    hash: str | None = None


class Event(Stored, kw_only=True, tag_field="type"):
    thread: str
    time: Time | None = None


class ThreadStart(Event, kw_only=True, tag="thread"):
    """Starts a thread. A fork copies its parent's context as it is now, or as it was after `after_turn`.

    `run` counts the programs that wrote the journal. `name` is the id that one asked for, if that was taken.
    """

    relation: Relation = "root"
    parent: str | None = None
    after_turn: Number | None = None
    project: str | None = None
    name: str | None = None
    run: Number = 1


class SettingsChange(Event, kw_only=True, tag="settings"):
    """Replaces the settings that it names, for the thread's later requests."""

    model: str | None = None
    framing: str | None = None
    instructions: Part | None = None
    tools: Part | None = None
    parameters: Part | None = None


class ItemAdded(Event, kw_only=True, tag="item"):
    """Appends one provider item to the context."""

    item: Part


class ContextEdit(Event, kw_only=True, tag="edit"):
    """Amends the context. Each element is a new item, or a range [start, end) of the old items to keep."""

    context: list[Part | tuple[Offset, Offset]]


class ContextCheckpoint(ContextEdit, kw_only=True, tag="checkpoint"):
    """Replaces the context, written as for an edit. It has a `summary` only if a model wrote one."""

    summary: str | None = None


class RequestMade(Event, kw_only=True, tag="request"):
    """A request of the settings and context so far, or the server's successor to request `continues`."""

    request: Number
    purpose: Purpose = "turn"
    continues: Number | None = None


class ResponseEnded(Event, kw_only=True, tag="response"):
    """The outcome of an attempt. Unless it failed, its output follows the request's items in the context.

    `details` holds the provider's own fields of the reply, such as `model`, `service_tier` and `usage`.
    `provider` is the host that was asked. An attempt that it `refused` used no tokens.
    """

    request: Number
    status: ResponseStatus = "completed"
    response_id: str | None = None
    output: tuple[dict[str, Any], ...] = ()
    usage: Usage | None = None
    error: str | None = None
    details: dict[str, Any] = {}
    provider: str | None = None
    refused: bool = False


class SteerChange(Event, kw_only=True, tag="steer"):
    """A state of input sent mid-turn; the first holds the input. Only `committed` puts it in the context.

    It is appended, unless a server put it into a request already made: then `request` and `at` say where.
    """

    steer: Number
    state: SteeringState
    input: tuple[Part, ...] = ()
    request: Number | None = None
    at: Offset | None = None
    reason: str | None = None


class Note(Event, kw_only=True, tag="note"):
    """A transcript entry that the model never sees."""

    text: str
    kind: NoteKind = "notice"


class TurnEnd(Event, kw_only=True, tag="turn_end"):
    """Ends a turn. Turns count from 1, inherited ones included."""

    status: TurnStatus = "completed"


class Captured(Stored, kw_only=True, tag_field="type"):
    wire: Number
    time: Time | None = None
    headers: dict[str, str] = {}


class WireThread(Stored, kw_only=True):
    """What a `thread` event would say of a thread that has only wires."""

    parent: str | None = None
    name: str | None = None
    run: Number = 1


class WireSent(Captured, kw_only=True, tag="wire"):
    """One HTTP body or WebSocket frame as sent: its `text`, or as `body` the name of a piece.

    A piece is a string or a list of other pieces' names. `pieces` holds those that no earlier wire defined.
    With a `thread` and no `request`, it belongs to a thread that has no events, and which `start` describes.
    """

    api: Api
    transport: Literal["http", "websocket"] = "http"
    purpose: Literal["turn", "compaction", "warmup", "side"] = "turn"
    url: str | None = None
    thread: str | None = None
    request: Number | None = None
    start: WireThread | None = None
    attempt: Number = 1
    sha256: str | None = None
    text: str | None = None
    body: str | None = None
    pieces: dict[str, str | list[str]] = {}


class WireReply(Captured, kw_only=True, tag="reply"):
    """What came back for a wire; a later reply overrules an earlier one.

    `steers` lists the `response.steer` wires whose input the server put into this response's request.
    A response that the server began by itself replies to the first of those, and names its
    `thread` and `request`.
    """

    status: int | None = None
    response_id: str | None = None
    output: tuple[dict[str, Any], ...] = ()
    usage: Usage | None = None
    error: str | None = None
    details: dict[str, Any] = {}
    steers: tuple[Number, ...] = ()
    thread: str | None = None
    request: Number | None = None


_SHAPES: tuple[type[Event | Captured], ...] = (
    ThreadStart,
    SettingsChange,
    ItemAdded,
    ContextEdit,
    ContextCheckpoint,
    RequestMade,
    ResponseEnded,
    SteerChange,
    Note,
    TurnEnd,
    WireSent,
    WireReply,
)
SHAPES = {str(shape.__struct_config__.tag): shape for shape in _SHAPES}
"""Each record's class, by its `type`."""
