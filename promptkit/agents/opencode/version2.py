"""opencode 2: the table `session_message`, with the parts, files and rules that it keeps apart."""

import base64
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from promptkit.agents.opencode.database import TEXT_TYPES, Snapshot
from promptkit.agents.opencode.steps import (
    Media,
    SessionStep,
    StepPart,
    ToolCall,
    Turn,
    Words,
    row_data,
    rules_piece,
)
from promptkit.agents.tracing import Piece, Said, joined, said
from promptkit.records.errors import Problems
from promptkit.records.text import OriginKind
from promptkit.records.usage import count_of
from promptkit.records.values import Json, JsonObject, as_object, as_objects, as_text, compact

_SILENT_TYPES = ("idle", "agent-switched", "model-switched")
_SENT_MEDIA = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf")
_RULES_FILE = re.compile(r"^Instructions from: (.+)\n", re.MULTILINE)
_KEPT_RESULT_LENGTH = 1250
_WORDING = Piece(None, "upstream", "wording around a summary", "opencode 2.2.5")
_CHECKPOINT = _WORDING._replace(sha256="98bc417b198d295627a9f5c93b73b00b8bc21e4dd136b6f3792d76942e40c021")


class SavedPrompt(NamedTuple):
    start: int = 0
    """The number of the first step that it applies to."""
    skills: Sequence[JsonObject] = ()
    rules: Sequence[JsonObject] = ()


def read_steps(view: Snapshot, session: str, path: str, problems: Problems) -> list[SessionStep]:
    streamed, unknown, steps = defaultdict(list), Counter[str](), []
    for id, _, _, data in view.rows_of([session], "session_part", order="ordinal"):
        streamed[id].append(row_data(data, id, path, problems))
    blobs = {hash: data for hash, data in view.rows_of([session], "blob", "hash") if isinstance(data, bytes)}
    for id, _, kind, order, created, text in view.rows_of([session], "session_message", order="seq"):
        data = row_data(text, id, path, problems) | ({"content": streamed[id]} if id in streamed else {})
        model, error = as_object(data.get("model")), as_object(data.get("error"))
        asked_for_summary = kind == "compaction" and ("tokens" in data or "summary" in data)
        step = SessionStep(
            id=id,
            version=2,
            kind=as_text(kind),
            created=count_of(created),
            source=f"{path}#{id}",
            data=data,
            model=as_text(model.get("id")) or None,
            provider=as_text(model.get("providerID")) or None,
            error=as_text(error.get("message") or error.get("type")) or None,
            is_request=kind == "assistant" or asked_for_summary,
            order=count_of(order),
        )
        step.parts = list(_parts(step, blobs, unknown))
        steps.append(step)
    problems.count_unknown(path, unknown)
    return steps


def read_prompt(view: Snapshot, session: str, path: str, problems: Problems) -> SavedPrompt:
    """What the system prompt has held since the last compaction. What it held before that is lost."""
    query = """SELECT epoch_start, value FROM instruction_state JOIN instruction_blob
        ON hash = json_extract(initial_values, ?) WHERE session_id = ?"""
    start, lists = 0, {}
    for key in ("skill-guidance", "instructions") if "instruction_state" in view.tables else ():
        for order, text in view.rows(query, f'$."core/{key}"', session):
            start = count_of(order)
            lists[key] = as_objects(row_data(f'{{"list":{text}}}', session, path, problems).get("list"))
    return SavedPrompt(start, lists.get("skill-guidance", ()), lists.get("instructions", ()))


def is_checkpoint(step: SessionStep) -> bool:
    return step.kind == "compaction" and step.data.get("status") == "completed"


def turns(earlier: list[SessionStep], reply: SessionStep) -> list[Turn]:
    """What the model that gave `reply` was sent."""
    start = max((place for place, step in enumerate(earlier) if is_checkpoint(step)), default=None)
    found = [] if start is None else [_checkpoint_turn(earlier[start], tuple(_kept(earlier[: start + 1])))]
    for step in earlier[0 if start is None else start + 1 :]:
        if step.kind == "assistant":
            is_own = step.shares_model(reply) and not step.error
            is_cut = any(_is_unfinished_thought(part) for part in as_objects(step.data.get("content")))
            sent = (part for part in step.parts if (is_own and not is_cut) or not _is_thought(part))
            found.append(Turn("assistant", tuple(sent), is_own))
        elif step.kind != "compaction" and not _ran_in_background(step):
            found.append(Turn("system" if step.kind == "system" else "user", tuple(step.parts)))
    return [turn for turn in found if turn.parts]


def before_kept(earlier: list[SessionStep], compaction: SessionStep) -> list[SessionStep]:
    """The steps that a compaction's summary replaces."""
    return earlier[: len(earlier) - len(_kept([*earlier, compaction]))]


def summarised_all(earlier: list[SessionStep], compaction: SessionStep) -> bool:
    """Whether the request for a summary seems to have carried the kept steps too."""
    last_input = next((step.usage().input for step in reversed(earlier) if step.usage().input), 0)
    reason = compaction.data.get("reason")
    return reason == "manual" or (reason == "auto" and compaction.usage().input > last_input > 0)


def _kept(steps: list[SessionStep]) -> list[SessionStep]:
    first = as_object(steps[-1].data.get("metadata")).get("keepID")
    return next((steps[place:-1] for place, step in enumerate(steps) if step.id == first), [])


def _is_thought(part: StepPart) -> bool:
    return isinstance(part, Words) and part.kind == "reasoning"


def _is_unfinished_thought(part: JsonObject) -> bool:
    return part.get("type") == "reasoning" and "time" in part and "completed" not in as_object(part["time"])


def _ran_in_background(step: SessionStep) -> bool:
    return step.kind == "shell" and as_object(step.data.get("metadata")).get("background") is True


@lru_cache(maxsize=64)
def _checkpoint_turn(compaction: SessionStep, kept: tuple[SessionStep, ...]) -> Turn:
    """The summary, and the steps that were kept, retold as text."""

    def tag(text: str) -> Piece:
        return _WORDING._replace(text=text)

    label = "steps kept by a compaction"
    retold = (said("\n".join(_retold(step)), "runtime", label, step.source) for step in kept)
    recent = joined("\n\n", [text for text in retold if text.text])
    if not recent.text:
        saved = as_text(as_object(compaction.data.get("metadata")).get("recent"))
        recent = said(saved, "runtime", label, compaction.source)
    summary = Piece(as_text(compaction.data.get("summary")), "model", "summary", compaction.source)
    pieces = [tag("<conversation-checkpoint>\n"), _CHECKPOINT]
    pieces += [tag("\n\n<summary>\n"), summary, tag("\n</summary>")]
    if recent.text:
        pieces += [tag("\n\n<recent-context>\n"), *recent.pieces, tag("\n</recent-context>")]
    return Turn("user", (Words(Said((*pieces, tag("\n</conversation-checkpoint>"))), "context"),))


def _retold(step: SessionStep) -> Iterator[str]:
    data = step.data
    match step.kind:
        case "user":
            skills = (skill for skill in as_objects(data.get("skills")) if "text" in skill)
            yield from (f"[Skill activated: {skill.get('name')}]\n{skill['text']}" for skill in skills)
            yield f"[User]: {as_text(data.get('text'))}"
            for file in as_objects(data.get("files")):
                yield f"[Attached {file.get('mime')}: {_name(file)}]"
        case "assistant":
            yield from (line for part in as_objects(data.get("content")) for line in _retold_part(part))
        case "synthetic":
            yield f"[Synthetic context]: {data.get('text')}"
        case "skill":
            yield f"[Skill activated: {data.get('name')}]\n{data.get('text')}"
        case "location-switched":
            yield f"[User]: {_moved(data)}"
        case "shell" if not _ran_in_background(step):
            yield f"[Shell]: {data.get('command')}\n{_cut(_shell_output(data))}"


def _retold_part(part: JsonObject) -> Iterator[str]:
    state = as_object(part.get("state"))
    if part.get("type") == "text":
        yield f"[Assistant]: {part.get('text')}"
    elif part.get("type") == "tool":
        given = as_text(state.get("input")) or _json(state.get("input"))
        yield f"[Assistant tool call]: {part.get('name')}({given})"
        if state.get("status") == "completed":
            yield "[Tool result]: " + _cut("\n".join(map(_retold_content, as_objects(state.get("content")))))
        elif state.get("status") == "error":
            yield f"[Tool error]: {as_object(state.get('error')).get('message')}"


def _retold_content(part: JsonObject) -> str:
    name = f": {part['name']}" if "name" in part else ""
    return as_text(part.get("text")) if part.get("type") == "text" else f"[Attached {part.get('mime')}{name}]"


def _cut(text: str) -> str:
    return text if len(text) <= _KEPT_RESULT_LENGTH else f"{text[:_KEPT_RESULT_LENGTH]}\n[truncated]"


def _parts(step: SessionStep, blobs: Mapping[str, bytes], unknown: Counter[str]) -> Iterator[StepPart]:
    data, source, text = step.data, step.source, as_text(step.data.get("text"))
    match step.kind:
        case "user":
            for skill in as_objects(data.get("skills")):
                yield _context(as_text(skill.get("text")), "file", f"skill {skill.get('name')}", source)
            yield Words(said(text, "user", "message", source), "user")
            for file in as_objects(data.get("files")):
                yield from _attachment(file, blobs, source)
        case "assistant":
            yield from (_reply_part(part, blobs, source) for part in as_objects(data.get("content")))
        case "compaction":
            yield Words(said(as_text(data.get("summary")), "model", "summary", source), "assistant")
        case "system" | "synthetic":
            yield Words(_with_rules_files(text, source), "context", as_text(data.get("description")))
        case "skill":
            yield _context(text, "file", f"skill {data.get('name')}", source)
        case "location-switched":
            yield _context(_moved(data), "runtime", "working directory", source)
        case "shell":
            told = f"The following shell command was executed by the user:\n\nCommand:\n{data.get('command')}"
            yield _context(f"{told}\n\nOutput:\n{_shell_output(data)}", "tool", "shell output", source)
        case kind if kind not in _SILENT_TYPES:
            unknown[kind] += 1


def _context(text: str, kind: OriginKind, label: str, source: str) -> Words:
    return Words(said(text, kind, label, source), "context", label)


def _with_rules_files(text: str, source: str) -> Said:
    before, *files = _RULES_FILE.split(text)
    pieces = [Piece(before, "runtime", "added context", source)]
    for path, rules in zip(files[::2], files[1::2], strict=True):
        pieces += [pieces[0]._replace(text=f"Instructions from: {path}\n"), rules_piece(path, rules)]
    return Said(tuple(pieces))


def skill_piece(skill: JsonObject, source: str) -> Piece:
    return Piece(as_text(skill.get("description")), "file", f"skill list: {skill.get('id')}", source)


def _attachment(file: JsonObject, blobs: Mapping[str, bytes], source: str) -> Iterator[StepPart]:
    mime, address = as_text(file.get("mime")), as_text(as_object(file.get("source")).get("uri"))
    path = unquote(urlsplit(address).path) if address.startswith("file:///") else ""
    saved = as_text(file.get("uri")) or f"data:{mime};base64,{as_text(file.get('data'))}"
    url = _data_url(mime, saved, blobs)
    if mime in _SENT_MEDIA:
        if path:
            yield _context(f"Attached file: {path}", "runtime", "attachment", source)
        yield Media(mime, url, _name(file))
    elif mime in TEXT_TYPES:
        heading = f"Attached file: {_name(file)}"
        if mime == "application/x-directory":
            heading = f"Attached directory: {path or _name(file)}"
        heading += f"\nDescription: {file['description']}" if "description" in file else ""
        try:
            content = base64.b64decode(url.partition(",")[2]).decode("utf-8", "replace")
        except ValueError:
            content = ""
        body = f"\n\n{content}" if content or mime == "text/plain" else ""
        yield _context(f"\n\n{heading}{body}", "file", _name(file), path or source)


def _reply_part(part: JsonObject, blobs: Mapping[str, bytes], source: str) -> StepPart:
    native, text = as_object(part.get("native")), as_text(part.get("text"))
    if part.get("type") == "reasoning":
        return Words(said(text, "model", "thinking", source), "reasoning", native=native)
    if part.get("type") != "tool":
        return Words(said(text, "model", "reply", source), "assistant", native=native)
    name, state = as_text(part.get("name")), as_object(part.get("state"))
    child = as_text(as_object(state.get("metadata")).get("sessionID")) or None
    id = as_text(part.get("id"))
    call = ToolCall(id=id, name=name, input=state.get("input"), source=source, native=native, child=child)
    if state.get("status") == "completed":
        contents = (_content(one, call, blobs) for one in as_objects(state.get("content")))
        return replace(call, result=tuple(contents))
    if state.get("status") != "error":
        result = said("Tool result missing", "runtime", "missing tool result", source)
        return replace(call, result=(result,), status="cancelled", is_error=True)
    failure = _json({"error": state.get("error"), "content": state.get("content", [])})
    was_stopped = as_object(state.get("error")).get("type") == "aborted"
    result = said(failure, "tool", f"result of {name}", source)
    return replace(call, result=(result,), status="cancelled" if was_stopped else "failed", is_error=True)


def _content(part: JsonObject, call: ToolCall, blobs: Mapping[str, bytes]) -> Said | Media:
    if part.get("type") == "text":
        return said(as_text(part.get("text")), "tool", f"result of {call.name}", call.source)
    mime = as_text(part.get("mime"))
    return Media(mime, _data_url(mime, as_text(part.get("uri")), blobs), as_text(part.get("name")))


def _data_url(mime: str, uri: str, blobs: Mapping[str, bytes]) -> str:
    """A file that opencode has moved out of its message is named by its SHA-256."""
    blob = None if uri.startswith("data:") else blobs.get(uri[-64:])
    return f"data:{mime};base64,{base64.b64encode(blob).decode()}" if blob else uri


def _name(file: JsonObject) -> str:
    return as_text(file.get("name") or as_object(file.get("source")).get("uri")) or "inline attachment"


def _moved(data: JsonObject) -> str:
    return f"The working directory has been changed to {as_object(data.get('location')).get('directory')}."


def _shell_output(data: JsonObject) -> str:
    return as_text(as_object(data.get("output")).get("output"))


def _json(value: Json) -> str:
    return compact(value).decode()
