"""The replies that are not simply appended to the context: those cut off, and compactions."""

from collections.abc import Sequence

from promptkit.apis.content import parsed_object
from promptkit.apis.replies import Reply
from promptkit.journal.records import ContextCheckpoint, ContextEdit
from promptkit.journal.threads import RequestState
from promptkit.recorder.changes import context_change
from promptkit.recorder.log import OpenJournal
from promptkit.records.rebuilt import Api
from promptkit.records.values import JsonObject, as_object, as_objects, as_text


def settle_context(
    log: OpenJournal, request: RequestState, kept: Sequence[JsonObject], *, replaces: bool
) -> None:
    """Leave only `kept` of an output in the context: after the request's items, or in their place."""
    id = request.record.thread
    thread, answered = log.state.threads[id], request.answered()
    if request is not thread.requests[-1] or thread.context[: len(answered)] != answered:
        return  # the runtime has moved on
    before = [] if replaces else thread.context[: request.carried.length]
    items = [
        *(held.value for held in before),
        *kept,
        *(held.value for held in thread.context[len(answered) :]),
    ]
    change = context_change(log, thread.context, items)
    log.write((ContextCheckpoint if replaces else ContextEdit)(thread=id, context=change))


def finished(
    api: Api, reply: Reply, output: Sequence[JsonObject], tools: Sequence[JsonObject]
) -> list[JsonObject]:
    """The output without a call or a thought that was cut off, which no later request could carry.

    Text that was cut off stays, since a model can go on from it.
    """
    if not output or reply.incomplete in (None, "steered"):  # a server keeps all of a steered response
        return list(output)
    if api == "responses":
        return _finished_items(output)
    (message,) = output
    if api == "messages":
        *blocks, last = message["content"]
        if not _is_cut_block(last, tools):
            return [message]
        return [message | {"content": blocks}] if blocks else []
    return _finished_chat_message(message)


def replaces_context(request: RequestState, output: Sequence[JsonObject]) -> bool:
    """Whether the output is a compacted conversation, to be sent in place of the request's items.

    A server that compacts in the course of an ordinary reply wants that reply appended as usual.
    """
    blocks = [block for item in output for block in (item, *as_objects(item.get("content")))]
    if not any(map(_is_summary, blocks)):
        return False
    last, parameters = request.carried.items()[-1:], request.carried.settings.parameters.value
    return (
        request.record.purpose == "compaction"
        or bool((parameters | as_object(parameters.get("extra_body"))).get("compaction"))
        or any(held.value.get("type") == "compaction_trigger" for held in last)
        or any(item.get("role") == "user" for item in output)
    )


def _finished_items(output: Sequence[JsonObject]) -> list[JsonObject]:
    kept = [item for item in output if not _is_cut_item(item)]
    while kept and kept[-1].get("type") == "reasoning":  # it is refused without the item that it led to
        kept.pop()
    return kept


def _is_cut_item(item: JsonObject) -> bool:
    if item.get("type") == "function_call" and not item.get("status"):
        return not _has_whole_arguments(item)
    return item.get("type", "message") != "message" and item.get("status") in ("incomplete", "in_progress")


def _finished_chat_message(message: JsonObject) -> list[JsonObject]:
    kept = {name: value for name, value in message.items() if name not in ("tool_calls", "function_call")}
    calls = as_objects(message.get("tool_calls"))
    if calls and not _has_whole_arguments(as_object(calls[-1].get("function"))):
        calls = calls[:-1]
    if calls:
        kept["tool_calls"] = calls
    if _has_whole_arguments(as_object(message.get("function_call"))):
        kept["function_call"] = message["function_call"]
    return [kept] if any(map(kept.get, ("content", "refusal", "tool_calls", "function_call"))) else []


def _is_cut_block(block: JsonObject, tools: Sequence[JsonObject]) -> bool:
    """Outside its beta, Messages does not mark a cut call, which has only the arguments that were whole."""
    kind = as_text(block.get("type"))
    if kind == "thinking":
        return not block.get("signature")
    if kind == "text":
        return not as_text(block.get("text")).strip()
    if not kind.endswith("tool_use"):
        return False
    declared = next((tool for tool in tools if tool.get("name") == block.get("name")), {})
    schema = as_object(declared.get("input_schema") or declared.get("parameters"))
    given = as_object(block.get("input"))
    return not given or any(name not in given for name in schema.get("required") or ())


def _has_whole_arguments(function: JsonObject) -> bool:
    arguments = as_text(function.get("arguments"))
    return bool(parsed_object(arguments)) or "".join(arguments.split()) == "{}"


def _is_summary(block: JsonObject) -> bool:
    is_compaction = block.get("type") in ("compaction", "compaction_summary")
    return is_compaction and bool(block.get("content") or block.get("encrypted_content"))
