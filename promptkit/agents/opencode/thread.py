"""An opencode session as a thread."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Literal

from promptkit.agents.opencode import version1, version2
from promptkit.agents.opencode.forms import Forms
from promptkit.agents.opencode.rebuild import api_of, conversation, draft_of, turns_before
from promptkit.agents.opencode.sessions import Session
from promptkit.agents.opencode.steps import Media, SessionStep, StepPart, ToolCall
from promptkit.agents.tracing import Said, TracedDraft
from promptkit.apis.content import ENCRYPTED
from promptkit.records.errors import InputError
from promptkit.records.rebuilt import Rebuilt, RequestInfo
from promptkit.records.text import Span
from promptkit.records.thread import Thread, ThreadInfo
from promptkit.records.transcript import Checkpoint, Entry, unix_time
from promptkit.records.usage import Usage, count_of, service_of
from promptkit.records.values import JsonObject, as_object, as_objects, as_text, compact


class OpencodeThread(Thread):
    def __init__(self, agent: str, session: Session) -> None:
        super().__init__(
            ThreadInfo(
                id=session.id,
                agent=agent,
                format=agent,
                paths=(str(session.path),),
                relation=session.relation,
                parent=session.parent,
                project=session.directory or None,
                version=session.version or None,
                started=unix_time(session.created, 1000),
            )
        )
        self._session = session

    def title(self) -> str:
        """Until a model has named it, a session is called after its time."""
        title = self._session.title
        return "" if title.startswith(("New session - ", "Child session - ")) else title

    def entries(self) -> Iterator[Entry]:
        requests, turn = self._requests, None
        before: SessionStep | None = None
        for step in self._session.contents().steps():
            entries, steers = list(_entries(step)), before is not None and _was_running(before, step)
            if not steers and any(entry.kind == "user" for entry in entries):
                turn = step.id
            if not (steers and step.kind == "user"):
                before = step
            for entry in entries:
                entry.steering = "committed" if steers and entry.kind == "user" else None
                entry.time, entry.turn = unix_time(step.created, 1000), turn
                entry.path = str(self._session.path)
                entry.inherited, entry.rolled_back = self._session.inherits(step), step.undone is not None
                if (request := requests.get(step.id)) and entry.kind != "tool_result":
                    entry.request, entry.model = request.index, request.model
                    entry.response_id = request.response_id
                yield entry

    def requests(self) -> Sequence[RequestInfo]:
        return list(self._requests.values())

    def side_requests(self) -> Sequence[RequestInfo]:
        """A title shows that a model was asked for one. Version 1 does not save what that used."""
        session = self._session
        if "session" in session.tables and session.relation == "root" and self.title() and self._requests:
            return [RequestInfo(index=1, purpose="side", time=self.info.started)]
        return []

    def is_damaged(self) -> bool:
        return self._session.contents().is_damaged

    def own_totals(self) -> dict[str, Usage]:
        return {"": self._session.total} if self._session.total else {}

    def extending(self) -> Collection[int]:
        contents = self._session.contents()
        steps = contents.steps()
        if any(step.version == 1 and version1.rewrites_earlier_turns(step) for step in steps):
            return ()
        found, before = set(), None
        for previous, step in pairwise(steps):
            if request := self._requests.get(step.id):
                if before and not request.after and _follows_on(before, step, contents.prompt.start):
                    found.add(request.index)
                # A reply that goes on from one which broke off is joined to it in later requests.
                is_joined = previous.is_request and not any(isinstance(p, ToolCall) for p in previous.parts)
                before = None if is_joined else step
        return found

    def _rebuild(self, index: int) -> Rebuilt:
        reply, draft = self._draft(index)
        return draft.finish(self.info.id, index, self._requests[reply.id].response_id, api_of(reply))

    def origins(self, rebuilt: Rebuilt) -> Sequence[Span]:
        return list(self._draft(rebuilt.index)[1].spans())

    def checkpoints(self) -> Sequence[Checkpoint]:
        found = []
        for index, step in enumerate(self._checkpoints(), 1):
            asked = self._requests[step.id].index if step.id in self._requests else None
            later = (one for one in self.requests()[asked or 0 :] if "compaction" in one.after)
            checkpoint = Checkpoint(
                index=index,
                time=unix_time(step.created, 1000),
                request=asked,
                next_request=next((one.index for one in later), None),
                summary=_summary(step) or None,
                rolled_back=step.undone is not None,
            )
            found.append(checkpoint)
        return found

    def context_around(self, checkpoint: Checkpoint) -> tuple[list[JsonObject], list[JsonObject]]:
        step = self._checkpoints()[checkpoint.index - 1]
        steps = self._session.contents().by_version[step.version]
        place = steps.index(step)
        return self._items(steps[:place], step), self._items(steps[: place + 1], step)

    def instruction_files(self) -> Sequence[str]:
        return [as_text(file.get("path")) for file in self._session.contents().prompt.rules]

    def _items(self, steps: list[SessionStep], reply: SessionStep) -> list[JsonObject]:
        draft = TracedDraft()
        draft.put("items", conversation(turns_before(steps, reply), reply, self._forms))
        return as_objects(draft.finish(self.info.id, 0, None, api_of(reply)).body_with_excerpts()["items"])

    def _draft(self, index: int) -> tuple[SessionStep, TracedDraft]:
        contents, wanted = self._session.contents(), list(self._requests)[index - 1]
        reply = next((step for step in contents.steps() if step.id == wanted), None)
        if reply is None:
            raise InputError(f"no longer holds request {index} of thread {self.info.id}", self._session.path)
        return reply, draft_of(contents, reply, self._session.version, self._forms)

    def _checkpoints(self) -> list[SessionStep]:
        steps = self._session.contents().steps()
        return [step for step in steps if _is_checkpoint(step) and not self._session.inherits(step)]

    @cached_property
    def _forms(self) -> Forms:
        return Forms()

    @cached_property
    def _requests(self) -> dict[str, RequestInfo]:
        """By the id of the step that holds the reply."""
        found: dict[str, RequestInfo] = {}
        previous: SessionStep | None = None
        compacted = False
        for step in self._session.contents().steps():
            if step.is_request and not self._session.inherits(step):
                after: list[Literal["compaction", "rollback"]] = ["compaction"] if compacted else []
                if previous and previous.was_undone_before(step):
                    after = ["rollback"]
                found[step.id] = _request_of(step, len(found) + 1, tuple(after))
            previous = step if step.is_request else previous
            compacted = _is_checkpoint(step) or (compacted and not step.is_request)
        return found


def _is_checkpoint(step: SessionStep) -> bool:
    return version1.is_checkpoint(step) if step.version == 1 else version2.is_checkpoint(step)


def _follows_on(before: SessionStep, reply: SessionStep, prompt_start: int) -> bool:
    """Whether one model gave two replies under one prompt, and the first stays in its context."""
    spoke = any(entry.kind in ("assistant", "tool_call") for entry in _entries(before))
    is_kept = spoke and not before.error and before.kind == reply.kind == "assistant"
    is_alike = before.shares_model(reply) and before.version == reply.version
    is_alike = is_alike and api_of(before) == api_of(reply)
    return is_kept and is_alike and not before.order < prompt_start <= reply.order


def _was_running(reply: SessionStep, later: SessionStep) -> bool:
    """Version 1 saves a message when it is typed. Version 2 does on delivery, and marks each turn's end."""
    if reply.kind != "assistant" or reply.error or reply.data.get("finish") != "tool-calls":
        return False
    return reply.version == 2 or later.created < count_of(as_object(reply.data.get("time")).get("completed"))


def _request_of(
    step: SessionStep, index: int, after: tuple[Literal["compaction", "rollback"], ...]
) -> RequestInfo:
    error, usage = as_object(step.data.get("error")), step.usage()
    status = count_of(as_object(error.get("data")).get("statusCode") or error.get("status"))
    return RequestInfo(
        index=index,
        purpose="compaction" if step.kind == "compaction" else "turn",
        model=step.model,
        response_id=as_text(as_object(step.data.get("native")).get("responseId")) or None,
        time=unix_time(step.created, 1000),
        usage=usage,
        after=after,
        service=service_of(provider=step.provider, model=step.model),
        effort=as_text(step.data.get("variant") or as_object(step.data.get("model")).get("variant")) or None,
        refused=status >= 400 and not usage.input,
    )


def _summary(step: SessionStep) -> str:
    entries = (entry for part in step.parts for entry in _part_entries(part))
    return "\n".join(entry.text for entry in entries if entry.kind == "assistant")


def _entries(step: SessionStep) -> Iterator[Entry]:
    if _is_checkpoint(step):
        yield Entry(kind="checkpoint", text=_summary(step), label="compaction")
        return
    for part in step.parts:
        yield from _part_entries(part)
    if step.error:
        yield Entry(kind="error", text=step.error)
    if step.kind == "assistant" and (step.error or step.data.get("finish") in ("stop", "length")):
        yield Entry(kind="turn_end", text="", status="stopped" if step.error else "completed")


def _part_entries(part: StepPart) -> Iterator[Entry]:
    if isinstance(part, ToolCall):
        given = as_object(part.input)
        path = as_text(given.get("filePath") or given.get("path"))
        call = Entry(kind="tool_call", text=compact(part.input).decode(), label=part.name, call_id=part.id)
        yield replace(call, child=part.child, files=(path,) if path else ())
        yield replace(call, kind="tool_result", text="\n".join(map(_shown, part.result)), status=part.status)
    elif isinstance(part, Media):
        yield Entry(kind="context", text=_shown(part), label="attachment")
    elif text := part.text.text or (ENCRYPTED if part.kind == "reasoning" else ""):
        yield Entry(kind=part.kind, text=text, label=part.label)


def _shown(content: Said | Media) -> str:
    return content.text if isinstance(content, Said) else f"[{content.mime} {content.name}".strip() + "]"
