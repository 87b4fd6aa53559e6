"""Rebuild one request: messages from the conversation's lines, the rest from the request log."""

from bisect import bisect_left

from promptkit.agents.claude.rebuild.assumptions import mark_assumed_layout, mark_gaps, mark_unknown_text
from promptkit.agents.claude.rebuild.built import Built
from promptkit.agents.claude.rebuild.drafts import MessageDraft, Style
from promptkit.agents.claude.rebuild.messages import Conversation, unsaved
from promptkit.agents.claude.rebuild.reconcile import reconcile
from promptkit.agents.claude.rebuild.request_log import RequestLog, with_cache_markers
from promptkit.agents.claude.rebuild.snapshots import Snapshots
from promptkit.agents.claude.rebuild.versions import (
    AGENTS_THAT_CANNOT_DELEGATE,
    numbers_of,
    takes_system_turns,
    version_of,
)
from promptkit.agents.claude.transcript.nodes import Kind, Node
from promptkit.agents.claude.transcript.points import RequestPoint
from promptkit.agents.claude.transcript.requests import Request
from promptkit.agents.claude.transcript.session import Transcript
from promptkit.agents.claude.transcript.tree import context, preserved
from promptkit.files.places import RecordReader
from promptkit.records.pointers import join
from promptkit.records.values import JsonObject, as_object, as_text

_SETTINGS = ("max_tokens", "thinking", "temperature", "context_management", "output_config")
_PER_TURN_EFFORT = "per-turn-control"


class Builder:
    """Builds the requests of one transcript, sharing work between consecutive ones."""

    def __init__(self, transcript: Transcript) -> None:
        self.records = RecordReader(transcript.problems)
        self._index = transcript.index
        self._points = transcript.all_points
        self._point_of = {point.reply: point for point in self._points if point.reply}
        self._log = RequestLog(self._index, self.records)
        self._conversation = Conversation(self.records)
        self._snapshots = Snapshots(self._index, self.records)

    def build(self, point: RequestPoint) -> Built:
        lines, style, hashes = self._carried(point), self._style(point), self._hashes(point)
        gaps = [line for line in (*lines, point.reply and point.reply.first) if line and line.bridged]
        drafts = self._conversation.messages(lines, style, self._effort(point))
        if point.request.purpose == "compaction":
            drafts = self._as_last_sent(drafts)
        elif hashes and not gaps:  # across a gap, the log would hide that a line is missing
            drafts = reconcile(drafts, hashes, self._log, self.records)
        built = self._with_everything_else(drafts, point)
        mark_unknown_text(built)
        if hashes and hashes == [draft.hash for draft in drafts]:
            return built
        if gaps:
            mark_gaps(built, gaps)
        elif hashes:
            built.notes.append("The conversation's lines do not match the hashes in the request log.")
        else:
            mark_assumed_layout(built, lines, point, style, self._index)
        return built

    def model(self, point: RequestPoint) -> str | None:
        """Where a request does not say, that of the turn before it, or else after it."""
        if point.logged and (model := as_text(self._params(point).get("model"))):
            return model
        if point.call and (model := as_text(point.call.sent.get("model"))):
            return model
        turn = point if point.reply else self._turn_near(point)
        return turn.reply.asked_model if turn and turn.reply else None

    def context_messages(self, lines: list[Node], point: RequestPoint | None) -> list[JsonObject]:
        """Lines as messages in the manner of `point`, though no request carried just these."""
        leaf = lines[-1] if lines else None
        point = point or RequestPoint(
            request=Request("", None, None, None, None), order=0, time="", leaf=leaf
        )
        drafts = self._conversation.messages(lines, self._style(point), self._effort(point))
        return [
            draft.message for draft in self._as_last_sent(drafts) if draft.lines or draft.message["content"]
        ]

    def _with_everything_else(self, drafts: list[MessageDraft], point: RequestPoint) -> Built:
        body = {"model": self.model(point), "messages": [draft.message for draft in drafts]}
        built = Built(
            body, drafts, self.records.at(point.logged) if point.logged else {}, assumed=["/stream"]
        )
        self._add_prefix(built, point)
        self._add_settings(built, point)
        built.unknown = [join(key) for key, value in built.body.items() if value is None]
        built.body = with_cache_markers(built.body | {"stream": True}, built.logged)
        return built

    def _hashes(self, point: RequestPoint) -> list[str] | None:
        return self._log.hashes(point.logged) if point.logged else None

    def _as_last_sent(self, drafts: list[MessageDraft]) -> list[MessageDraft]:
        """Compaction calls are not logged, but up to their last reply they repeat a request that was."""
        for at in reversed(range(len(drafts))):
            first = next(iter(drafts[at].lines), None)
            if first and first.kind is Kind.REPLY and first.reply in self._point_of:
                hashes = self._hashes(self._point_of[first.reply])
                if hashes:
                    return reconcile(drafts[:at], hashes, self._log, self.records) + drafts[at:]
        return drafts

    def _carried(self, point: RequestPoint) -> list[Node]:
        lines = context(self._index, point.leaf)
        if point.call:
            return lines + point.call.prompts
        if point.boundary and point.leaf:
            if not version_of(point.boundary.version).summarises_kept_lines:
                kept = set(preserved(self._index, point.boundary)[1])
                lines = [line for line in lines if line not in kept]
            return [*lines, unsaved(Kind.META, point.leaf)]
        return lines

    def _turn_near(self, point: RequestPoint) -> RequestPoint | None:
        at = bisect_left(self._points, point.order, key=lambda other: other.order)
        earlier, later = self._points[:at][::-1], self._points[at:]
        candidates = earlier + later if point.request.purpose == "compaction" else later + earlier
        return next((other for other in candidates if other.reply), None)

    def _params(self, point: RequestPoint | None) -> JsonObject:
        return as_object(self.records.at(point.logged).get("params")) if point and point.logged else {}

    def _effort(self, point: RequestPoint) -> str | None:
        if point.reply:
            return point.reply.effort
        if not (point.logged or point.call):
            turn = self._turn_near(point)
            return turn.reply.effort if turn and turn.reply else None
        params = point.call.sent if point.call else self._params(point)
        if _PER_TURN_EFFORT in str(params.get("betas")):
            return as_text(as_object(params.get("output_config")).get("effort")) or None
        return None

    def _style(self, point: RequestPoint) -> Style:
        line = point.reply.first if point.reply else point.boundary or point.leaf
        version, model = line.version if line else None, self.model(point)
        system_turns = takes_system_turns(model)
        if system_turns is None:
            system_turns = self._snapshots.at(point.order)[1].get("systemTurns")
        return Style(
            model=model,
            system_turns=bool(system_turns or self._effort(point)),
            version=version,
            worded_since=min(map(numbers_of, self._index.rendering_versions), default=None),
            can_delegate=not (point.reply and point.reply.agent_type in AGENTS_THAT_CANNOT_DELEGATE),
        )

    def _add_prefix(self, built: Built, point: RequestPoint) -> None:
        logged = built.logged
        if point.request.purpose == "compaction" and (turn := self._turn_near(point)) and turn.logged:
            logged = self.records.at(turn.logged)  # it shares the turn's prefix, to hit its cache
        built.prefix_place, shape = self._log.shape(logged)
        built.prompt_ending = self._snapshots.last_section(point.order)
        if not shape:
            self._snapshots.add_prefix(built, point.order)
        built.body.update((key, value) for key, value in shape.items() if key not in built.body)

    def _add_settings(self, built: Built, point: RequestPoint) -> None:
        if point.call:
            settings = {key: point.call.sent[key] for key in _SETTINGS if key in point.call.sent}
            turn = self._params(self._turn_near(point))
            borrowed = [key for key in turn if key not in point.call.sent]
            settings.update((key, turn[key]) for key in borrowed)
            built.assumed += map(join, borrowed)
        else:
            settings = as_object(built.logged.get("params")) or dict.fromkeys(_SETTINGS)
        built.body.update(
            (key, value) for key, value in settings.items() if key not in {*built.body, "betas"}
        )
        # Otherwise the model is named by a neighbouring turn, or by a gateway that may rename it.
        is_echoed = point.reply and as_text(point.request.model).startswith("claude-")
        if not (is_echoed or point.logged or point.call) and built.body["model"]:
            built.assumed.append("/model")
