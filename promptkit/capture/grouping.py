"""Tell which conversation a request belongs to when it does not say: the one that it continues."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from itertools import takewhile

from promptkit.agents.agent import Sender
from promptkit.apis.content import text_of
from promptkit.apis.parts import is_billing, items_of
from promptkit.apis.registry import item_entries, output_items
from promptkit.apis.responses import conversation_of, input_items
from promptkit.records.rebuilt import ITEMS_KEY
from promptkit.records.transcript import Entry
from promptkit.records.values import JsonObject, as_object, as_objects, as_text, text_hash
from promptkit.records.wire import Wire

_UNMISTAKABLE = 80
"""A reply of this many characters is not given twice by chance, as "Yes" may be."""
_ITEMS_BEFORE_REPLY = 8
"""A shorter reply counts only if what it answered is this close before it."""


@dataclass(frozen=True, slots=True)
class _Asked:
    """What is remembered of a request."""

    thread: str
    start: int
    """The hash of its instructions and its first user message."""
    instructions: int
    last: Hashable
    """The key of its last entry, which its reply answers."""
    length: int
    failed: bool


class _ConversationSigns:
    """The parts of a request that tell its conversation."""

    def __init__(self, wire: Wire) -> None:
        body = wire.body()
        self.items = items_in(wire, body)
        # Chat Completions gives its instructions as the first messages.
        leading = takewhile(lambda item: item.get("role") in ("system", "developer"), self.items)
        self.instructions = hash((instructions_of(body), *(text_of(item.get("content")) for item in leading)))
        said = (text_of(item.get("content")) for item in self.items if item.get("role") == "user")
        self.start = hash((self.instructions, next(said, "")))
        self.conversation = conversation_of(body)
        self.previous = as_text(body.get("previous_response_id"))

    def likeness(self, asked: _Asked) -> tuple[bool, bool]:
        return asked.start == self.start, asked.instructions == self.instructions


class Grouping:
    """Gives the requests of one file their threads, in the order they were sent."""

    def __init__(self, *, splits_branches: bool = False) -> None:
        """With `splits_branches`, a request starts a thread if another has gone on from the same reply."""
        self._splits_branches = splits_branches
        self._ids: set[str] = set()
        self._by_handle: dict[str, _Asked] = {}
        """Requests by the id of their response, or of a conversation that the server keeps."""
        self._latest: dict[str, _Asked] = {}
        self._failed: dict[int, str] = {}
        """The threads of the requests that await a retry, by the hash of their text."""
        self._by_reply: dict[Hashable, list[_Asked]] = defaultdict(list)
        self._by_start: dict[int, _Asked] = {}
        self._delegated: dict[str, dict[str, str]] = defaultdict(dict)
        """By named thread, the prompts that it gave to sub-agents, each with an id for that child."""

    def placed(self, sender: Sender, wire: Wire) -> Sender:
        """A request's sender, with its thread. Some agents name only the parent in a sub-agent's requests."""
        if not sender.thread:
            return replace(sender, thread=self.thread_of(wire))
        prompts = self._delegated[sender.thread]
        given = [as_text(as_object(block.get("input")).get("prompt")) for block in wire.output]
        if not (prompts or any(given)):
            return sender
        opening = [entry.text for entry in _backwards(wire, as_objects(items_of(wire.as_sent())[:1]))]
        for prompt in given:
            if prompt and prompt not in opening:
                prompts[prompt] = "capture-" + text_hash(f"{wire.response_id} {prompt}")[:12]
        child = next((prompts[text] for text in opening if text in prompts), None)
        return replace(sender, thread=child, parent=sender.thread) if child else sender

    def continued_by(self, wire: Wire) -> str | None:
        """The thread that a request continues, if any."""
        earlier = self._continued(wire, _ConversationSigns(wire))
        return earlier.thread if earlier else None

    def thread_of(self, wire: Wire) -> str:
        """That thread or a new one. The request and its reply are remembered."""
        signs = _ConversationSigns(wire)
        earlier = self._continued(wire, signs)
        if earlier and self._splits_branches and earlier is not self._latest[earlier.thread]:
            earlier = None
        retried = self._failed.pop(hash(wire.text), None) if self._failed else None
        thread = retried or (earlier.thread if earlier else self.new_id(wire))
        if self._splits_branches and wire.error:
            self._failed[hash(wire.text)] = thread
        last = next(map(entry_key, _backwards(wire, signs.items)), None)
        asked = _Asked(
            thread, signs.start, signs.instructions, last, len(signs.items), failed=not wire.output
        )
        self._by_start[signs.start] = self._latest[thread] = asked
        for handle in filter(None, (signs.conversation, wire.response_id)):
            self._by_handle[handle] = asked
        for entry in _backwards(wire, output_items(wire.api, wire.output)):
            if key := _reply_key(entry):
                self._by_reply[key].append(asked)
        return thread

    def new_id(self, first: Wire) -> str:
        """From content alone, so that a renamed capture keeps its ids."""
        id = "capture-" + text_hash(f"{first.response_id} {first.text}")[:12]
        while id in self._ids:
            id = "capture-" + text_hash(id)[:12]
        self._ids.add(id)
        return id

    def _continued(self, wire: Wire, signs: _ConversationSigns) -> _Asked | None:
        earlier = self._by_handle.get(signs.conversation or signs.previous)
        if earlier or signs.conversation:
            return earlier
        return self._answered_in(wire, signs) or self._extended(signs.start, len(signs.items))

    def _answered_in(self, wire: Wire, signs: _ConversationSigns) -> _Asked | None:
        """The request that got the latest reply that this one carries."""
        if not self._by_reply:
            return None
        for place in reversed(range(len(signs.items))):
            for entry in _backwards(wire, signs.items[place : place + 1]):
                candidates = self._by_reply.get(_reply_key(entry), [])
                if candidates and place and entry.kind == "assistant" and len(entry.text) < _UNMISTAKABLE:
                    before = signs.items[max(0, place - _ITEMS_BEFORE_REPLY) : place]
                    carried = set(map(entry_key, _backwards(wire, before)))
                    candidates = [asked for asked in candidates if asked.last in carried]
                if candidates:
                    return max(reversed(candidates), key=signs.likeness)  # of equals, the latest
        return None

    def _extended(self, start: int, length: int) -> _Asked | None:
        """A request that this one retries, extends or shortens without carrying its reply."""
        earlier = self._by_start.get(start)
        if earlier and (length > earlier.length or earlier.failed or 2 < length < earlier.length):
            return earlier
        return None


def entry_key(entry: Entry) -> Hashable:
    """A client's copy of a call can gain default arguments, so calls are told apart by id."""
    if entry.kind == "tool_call" and entry.call_id:
        return entry.kind, entry.call_id
    return entry.kind, entry.call_id, entry.text.strip()


def instructions_of(body: JsonObject) -> str:
    given = body.get("instructions") or body.get("system")
    blocks = given if isinstance(given, list) else [given]
    return text_of([block for block in blocks if not is_billing(block)])  # that one changes with each request


def items_in(wire: Wire, body: JsonObject) -> list[JsonObject]:
    return as_objects(input_items(body.get(ITEMS_KEY[wire.api])))


def _reply_key(entry: Entry) -> Hashable:
    if entry.kind == "checkpoint":
        return entry.kind, entry.text, str(entry.item.get("encrypted_content"))
    return entry_key(entry) if entry.kind in ("assistant", "tool_call") else None


def _backwards(wire: Wire, items: list[JsonObject]) -> Iterator[Entry]:
    for item in reversed(items):
        yield from reversed(item_entries(wire.api, item, from_agent=False))
