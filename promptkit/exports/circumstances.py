"""The git state and the policies under which a thread ran, which are no part of its transcript."""

from contextlib import suppress
from typing import Any

from msgspec import Struct

from promptkit.archive.listing import ListedThread
from promptkit.exports.source import Source
from promptkit.files.formats import Format
from promptkit.files.lines import scan
from promptkit.files.streams import open_decoded
from promptkit.records.errors import InputError, Problems
from promptkit.records.values import Json, JsonObject, as_object, as_text


class _Payload(Struct, gc=False):
    """What is wanted of Codex's `session_meta` and `turn_context`."""

    id: Any = None
    git: Any = None
    source: Any = None
    thread_source: Any = None
    originator: Any = None
    model_provider: Any = None
    history_mode: Any = None
    agent_nickname: Any = None
    agent_role: Any = None
    agent_path: Any = None
    turn_id: Any = None
    root_turn_id: Any = None
    cwd: Any = None
    effort: Any = None
    approval_policy: Any = None
    sandbox_policy: Any = None
    personality: Any = None
    collaboration_mode: Any = None


class _Line(Struct, rename="camel", gc=False):
    """A line of either agent. All but `payload` are Claude Code's."""

    type: Any = None
    payload: _Payload | None = None
    uuid: Any = None
    cwd: Any = None
    git_branch: Any = None
    entrypoint: Any = None
    permission_mode: Any = None


class Circumstances:
    """Columns of `threads`, and of `turns` by turn id."""

    def __init__(self, listed: ListedThread, source: Source) -> None:
        self.thread: JsonObject = {}
        self.turns: dict[str, JsonObject] = {}
        self._id, self._source = listed.id, source
        for path in listed.paths if listed.format in (Format.CODEX, Format.CLAUDE) else ():
            # Reading the transcript reports whatever is wrong with the file.
            with suppress(InputError), open_decoded(path, Problems()) as stream:
                for _, _, _, line in scan(stream, path, Problems(), _Line):
                    self._read(line)

    def _read(self, line: _Line) -> None:
        payload = line.payload
        if line.type == "session_meta" and payload and payload.id == self._id:  # a fork repeats its parent's
            self._read_session(payload)
        elif line.type == "turn_context" and payload:
            self._read_turn(payload)
        elif line.type == "user":
            self.thread |= self._texts(git_branch=line.git_branch, originator=line.entrypoint)
            self.turns[as_text(line.uuid)] = self._texts(cwd=line.cwd, approval_policy=line.permission_mode)

    def _read_session(self, meta: _Payload) -> None:
        git = as_object(meta.git)
        self.thread |= self._texts(
            git_branch=git.get("branch"),
            git_origin=git.get("repository_url"),
            git_sha=git.get("commit_hash"),
            source_kind=meta.source,
            thread_source=meta.thread_source,
            originator=meta.originator,
            model_provider=meta.model_provider,
            history_mode=meta.history_mode,
            agent_nickname=meta.agent_nickname,
            agent_role=meta.agent_role,
            agent_path=meta.agent_path,
        )

    def _read_turn(self, context: _Payload) -> None:
        sandbox = as_object(context.sandbox_policy)
        self.thread |= self._texts(reasoning_effort=context.effort)
        self.turns[as_text(context.turn_id)] = self._texts(
            root_turn_id=context.root_turn_id,
            cwd=context.cwd,
            reasoning_effort=context.effort,
            # A policy with options is an object with one key, its name.
            approval_policy=next(iter(as_object(context.approval_policy)), context.approval_policy),
            sandbox_type=sandbox.get("type") or sandbox.get("mode"),
            personality=context.personality,
            collaboration_mode=as_object(context.collaboration_mode).get("mode"),
        )

    def _texts(self, **columns: Json) -> JsonObject:
        return {name: self._source.text(value) for name, value in columns.items() if as_text(value)}
