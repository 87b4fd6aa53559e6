"""A whole export as rows of the agent-history tables."""

import os
import platform
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from uuid import uuid4

from promptkit.agents.agent import Environment
from promptkit.agents.registry import agents
from promptkit.archive.listing import ListedThread
from promptkit.exports.parquet.columns import VERSION
from promptkit.exports.parquet.thread_rows import Row, ThreadRows, ledger_rows
from promptkit.exports.source import ExportSource
from promptkit.records.errors import InputError
from promptkit.records.values import JsonObject, compact, text_hash
from promptkit.version import VERSION as PROMPTKIT_VERSION


class Tables:
    """`root` is the path that was read, which with the host names the rows' source."""

    def __init__(self, source: ExportSource, root: str) -> None:
        self._source, self._root = source, root
        self._host = text_hash(platform.node())[:8]
        self._threads = {listed.id: listed for listed in source.threads}
        self._counted = {one.id: one for group in source.responses.values() for one in group if one.id}
        self._response_ids: set[str] = set()

    def rows(self) -> Iterator[Row]:
        run = {"run_id": str(uuid4()), "ingested_at": datetime.now(UTC)}
        versions = defaultdict[str, set[str | None]](set)
        for listed in self._source.threads:
            versions[listed.agent].add(listed.version)
            shared = {
                "thread_id": listed.id,
                "thread_key": _key_of(listed),
                "source_id": self._source_id(listed.agent),
                "source": f"{listed.agent}-fs",
                "origin": str(listed.format),
                "run_id": run["run_id"],
            }
            yield from ((table, shared | row) for table, row in self._thread(listed))
        for agent, seen in versions.items():
            yield "provenance", self._provenance(agent, sorted(filter(None, seen))) | run
        yield "meta", {"key": "schema_version", "value": str(VERSION)}
        yield "meta", {"key": "redacted", "value": str(self._source.redacts).lower()}

    def _thread(self, listed: ListedThread) -> Iterator[Row]:
        rows = ThreadRows(listed, self._source, self._counted)
        agent = agents().get(listed.format)
        environment = agent.environment(listed.id, listed.paths) if agent else Environment()
        thread = self._source.open(listed)
        for table, row in rows.transcript(thread):
            if table == "turns":
                row |= self._texts(environment.turns.get(row["turn_id"], {}))
            yield table, row
        responses = self._source.responses[listed.id]
        for number, response in enumerate(responses, 1):
            # The schema's view keeps one row for each id, so each counted response needs its own.
            id = response.id
            if id is None or id in self._response_ids:
                id = f"{_key_of(listed)}:{id or 'response'}:{number}"
            self._response_ids.add(id)
            ids = {"response_id": id, "session_id": self._session(listed)}
            yield "responses", rows.own_response(response) | ids
        settings = self._texts(environment.thread) | {"archived": environment.is_archived}
        yield "threads", self._thread_row(listed) | settings
        yield from _edges(listed, rows)
        coverage = {
            "in_window": True,
            "rollout_format": str(listed.format),
            "usage_records": sum(response.usage is not None for response in responses),
            "projection_turns": rows.tally["turns"],
            "projection_items": rows.tally["items"],
            "response_items": rows.tally["response_items"],
            "compactions": rows.tally["compactions"],
        }
        yield "coverage", coverage
        try:
            yield from ledger_rows(thread, self._source) if thread else ()
        except InputError as error:
            self._source.problems.add(f"the ledger leaves out {listed.id}: {error.cause}", listed.paths[0])

    def _texts(self, columns: dict[str, str]) -> JsonObject:
        return {name: self._source.setting(value) for name, value in columns.items()}

    def _thread_row(self, listed: ListedThread) -> JsonObject:
        lineage = self._ancestry(listed, "fork")
        has_usage = any(response.usage for response in self._source.responses[listed.id])
        return {
            "session_id": self._session(listed),
            "forked_from_id" if listed.relation == "fork" else "parent_thread_id": listed.parent,
            "lineage_id": lineage[-1],
            "lineage_depth": len(lineage) - 1,
            "created_at": listed.started,
            "updated_at": listed.updated,
            "source_kind": "subagent" if listed.relation == "spawn" else None,
            "cli_version": listed.version,
            "cwd": listed.project and self._source.text(listed.project),
            "title": self._source.title(listed) or None,
            "model": listed.model,
            "tokens_used": listed.usage.input + listed.usage.output if has_usage else None,
            "rollout_path": self._source.text(listed.paths[-1]),
            "rollout_bytes": sum(os.path.getsize(path) for path in listed.paths if os.path.exists(path)),
            "rollout_format": str(listed.format),
            "in_window": True,
        }

    def _ancestry(self, listed: ListedThread, relation: str) -> list[str]:
        """The thread's id, then those above it for as long as each is tied to the next by `relation`."""
        ids, current = [listed.id], self._threads.get(listed.id)
        while current and current.relation == relation and current.parent and current.parent not in ids:
            ids.append(current.parent)
            current = self._threads.get(current.parent)
        return ids

    def _session(self, listed: ListedThread) -> str:
        return self._ancestry(listed, "spawn")[-1]

    def _source_id(self, agent: str) -> str:
        return f"{agent}-{self._host}-{text_hash(self._root)[:8]}"

    def _provenance(self, agent: str, versions: list[str]) -> JsonObject:
        return {
            "source_id": self._source_id(agent),
            "host_id": self._host,
            "platform": platform.system().lower(),
            "agent": agent,
            "root": self._source.text(self._root),
            "agent_versions": compact(versions).decode(),
            "schema_version": VERSION,
            "ingester_version": f"promptkit {PROMPTKIT_VERSION}",
        }


def _key_of(listed: ListedThread) -> str:
    """The same in every export of a thread. Its id is not enough: each machine may have a `main`."""
    return f"{listed.id}@{listed.started.timestamp()}" if listed.started else listed.id


def _edges(listed: ListedThread, rows: ThreadRows) -> Iterator[Row]:
    if listed.parent is None:
        return
    edge = {"parent_thread_id": listed.parent, "child_thread_id": listed.id}
    if listed.relation == "spawn":
        yield "spawn_edges", edge
    else:
        yield "thread_links", {"kind": "forked-from", "target_thread_id": listed.parent, "ts": listed.started}
    if listed.relation == "fork" or rows.tally["inherited"]:
        inheritance = {
            "kind": "fork" if listed.relation == "fork" else "subagent-fork",
            "inherited_records": rows.tally["inherited"],
            "fork_point_ts": rows.last_inherited,
            "child_started_at": listed.started,
        }
        yield "fork_edges", edge | inheritance
