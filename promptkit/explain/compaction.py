"""What each compaction kept, dropped and added."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from promptkit.apis.parts import as_read, is_tool_item, label, prose_of, tools_of
from promptkit.records.thread import Thread
from promptkit.records.transcript import Checkpoint
from promptkit.records.values import JsonObject, value_hash


@dataclass(frozen=True, slots=True, kw_only=True)
class ContextItem:
    """One provider item of a model's context."""

    kind: str
    """Such as `user message` or `function_call shell`."""
    text: str
    """Its readable text, which is empty for an encrypted item."""
    item: JsonObject


@dataclass(frozen=True, slots=True, kw_only=True)
class Compaction:
    """One replacement of a thread's context."""

    index: int
    time: datetime | None
    request: int | None
    """The request that asked for the replacement, if history shows one."""
    next_request: int | None
    """The first request that carried the replacement."""
    summary: str | None
    """The readable summary, only if a model wrote one."""
    encrypted: bool
    rolled_back: bool
    kept: tuple[ContextItem, ...]
    dropped: tuple[ContextItem, ...]
    added: tuple[ContextItem, ...]


def compactions(thread: Thread) -> list[Compaction]:
    """Each of the thread's own compactions, in order."""
    return [compaction(thread, checkpoint) for checkpoint in thread.checkpoints()]


def compaction(thread: Thread, checkpoint: Checkpoint) -> Compaction:
    """One compaction. An item that was written again under a new id counts as kept."""
    before, after = thread.context_around(checkpoint)
    old, new = _keyed(before), _keyed(after)
    survivors = Counter(key for key, _ in old) & Counter(key for key, _ in new)
    return Compaction(
        index=checkpoint.index,
        time=checkpoint.time,
        request=checkpoint.request,
        next_request=checkpoint.next_request,
        summary=checkpoint.summary,
        encrypted=checkpoint.encrypted,
        rolled_back=checkpoint.rolled_back,
        kept=tuple(item for item, survived in _marked(new, survivors) if survived),
        dropped=tuple(item for item, survived in _marked(old, survivors) if not survived),
        added=tuple(item for item, survived in _marked(new, survivors) if not survived),
    )


def _keyed(items: list[JsonObject]) -> list[tuple[str, JsonObject]]:
    return [(value_hash(as_read(item)), item) for item in items]


def _marked(items: list[tuple[str, JsonObject]], survivors: Counter[str]) -> list[tuple[ContextItem, bool]]:
    """Of several equal items the latest survive, since compaction keeps what is recent."""
    left, marked = survivors.copy(), []
    for key, item in reversed(items):
        left[key] -= 1
        marked.append((ContextItem(kind=label(item), text=_text(item), item=item), left[key] >= 0))
    return marked[::-1]


def _text(item: JsonObject) -> str:
    return (
        ", ".join(tool.name for tool in tools_of({"input": [item]})) if is_tool_item(item) else prose_of(item)
    )
