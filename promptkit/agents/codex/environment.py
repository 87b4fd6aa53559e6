"""The git state and the policies under which a thread ran, which are no part of its transcript."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from promptkit.agents.agent import Environment
from promptkit.agents.saving import lines_of, texts_only
from promptkit.records.values import as_object, as_text


class _EnvironmentPayload(Struct, gc=False):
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


class _EnvironmentLine(Struct, gc=False):
    type: Any = None
    payload: _EnvironmentPayload | None = None


def read_environment(thread: str, paths: Sequence[str]) -> Environment:
    found = Environment(is_archived="archived_sessions" in paths[-1])
    for line in lines_of(paths, _EnvironmentLine):
        payload = line.payload
        if line.type == "session_meta" and payload and payload.id == thread:  # a fork repeats its parent's
            _read_session(found, payload)
        elif line.type == "turn_context" and payload:
            _read_turn(found, payload)
    return found


def _read_session(found: Environment, meta: _EnvironmentPayload) -> None:
    git = as_object(meta.git)
    found.thread.update(
        texts_only(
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
    )


def _read_turn(found: Environment, context: _EnvironmentPayload) -> None:
    sandbox = as_object(context.sandbox_policy)
    found.thread.update(texts_only(reasoning_effort=context.effort))
    found.turns[as_text(context.turn_id)] = texts_only(
        root_turn_id=context.root_turn_id,
        cwd=context.cwd,
        reasoning_effort=context.effort,
        # A policy with options is an object with one key, its name.
        approval_policy=next(iter(as_object(context.approval_policy)), context.approval_policy),
        sandbox_type=sandbox.get("type") or sandbox.get("mode"),
        personality=context.personality,
        collaboration_mode=as_object(context.collaboration_mode).get("mode"),
    )
