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
from promptkit.agents.claude.transcript.records import Records
from promptkit.agents.claude.transcript.session import Transcript
from promptkit.agents.claude.transcript.tree import context, preserved
from promptkit.records.pointers import join
from promptkit.records.values import JsonObject, as_object, as_text

_SETTINGS = ("max_tokens", "thinking", "temperature", "context_management", "output_config")
_PER_TURN_EFFORT = "per-turn-control"


class Builder:
    """Builds the requests of one transcript, sharing work between consecutive ones."""

    def __init__(self, transcript: Transcript) -> None:
        self.records = Records(transcript.problems)
        self._index = transcript.index
        self._calls = transcript.all_points
        self._call_of = {call.reply: call for call in self._calls if call.reply}
        self._log = RequestLog(self._index, self.records)
        self._conversation = Conversation(self.records)
        self._snapshots = Snapshots(self._index, self.records)

    def build(self, call: RequestPoint) -> Built:
        lines, style, hashes = self._carried(call), self._style(call), self._hashes(call)
        gaps = [line for line in (*lines, call.reply and call.reply.first) if line and line.bridged]
        drafts = self._conversation.messages(lines, style, self._effort(call))
        if call.purpose == "compaction":
            drafts = self._as_last_sent(drafts)
        elif hashes and not gaps:  # across a gap, the log would hide that a line is missing
            drafts = reconcile(drafts, hashes, self._log, self.records)
        built = self._with_everything_else(drafts, call)
        mark_unknown_text(built)
        if hashes and hashes == [draft.hash for draft in drafts]:
            return built
        if gaps:
            mark_gaps(built, gaps)
        elif hashes:
            built.notes.append("The conversation's lines do not match the hashes in the request log.")
        else:
            mark_assumed_layout(built, lines, call, style, self._index)
        return built

    def model(self, call: RequestPoint) -> str | None:
        """Where a request does not say, that of the turn before it, or else after it."""
        if call.logged and (model := as_text(self._params(call).get("model"))):
            return model
        if call.summary_call and (model := as_text(call.summary_call.sent.get("model"))):
            return model
        turn = call if call.reply else self._turn_near(call)
        return turn.reply.asked_model if turn and turn.reply else None

    def context_messages(self, lines: list[Node], call: RequestPoint) -> list[JsonObject]:
        """Lines as messages in the manner of `call`, though no request carried just these."""
        drafts = self._conversation.messages(lines, self._style(call), self._effort(call))
        return [
            draft.message for draft in self._as_last_sent(drafts) if draft.lines or draft.message["content"]
        ]

    def _with_everything_else(self, drafts: list[MessageDraft], call: RequestPoint) -> Built:
        body = {"model": self.model(call), "messages": [draft.message for draft in drafts]}
        built = Built(body, drafts, self.records.at(call.logged) if call.logged else {}, assumed=["/stream"])
        self._add_prefix(built, call)
        self._add_settings(built, call)
        built.unknown = [join(key) for key, value in built.body.items() if value is None]
        built.body = with_cache_markers(built.body | {"stream": True}, built.logged)
        return built

    def _hashes(self, call: RequestPoint) -> list[str] | None:
        return self._log.hashes(call.logged) if call.logged else None

    def _as_last_sent(self, drafts: list[MessageDraft]) -> list[MessageDraft]:
        """Compaction calls are not logged, but up to their last reply they repeat a request that was."""
        for at in reversed(range(len(drafts))):
            first = next(iter(drafts[at].lines), None)
            if first and first.kind is Kind.REPLY and first.reply in self._call_of:
                hashes = self._hashes(self._call_of[first.reply])
                if hashes:
                    return reconcile(drafts[:at], hashes, self._log, self.records) + drafts[at:]
        return drafts

    def _carried(self, call: RequestPoint) -> list[Node]:
        lines = context(self._index, call.leaf)
        if call.summary_call:
            places = {line.uuid: at for at, line in enumerate(lines)}
            end = places.get(as_text(call.summary_call.runs[-1].get("last")), len(lines))
            return lines[: end + 1] + call.summary_call.prompts
        if call.boundary and call.leaf:
            if not version_of(call.boundary.version).summarises_kept_lines:
                kept = set(preserved(self._index, call.boundary)[1])
                lines = [line for line in lines if line not in kept]
            return [*lines, unsaved(Kind.META, call.leaf)]
        return lines

    def _turn_near(self, call: RequestPoint) -> RequestPoint | None:
        at = bisect_left(self._calls, call.offset, key=lambda other: other.offset)
        earlier, later = self._calls[:at][::-1], self._calls[at:]
        candidates = earlier + later if call.purpose == "compaction" else later + earlier
        return next((other for other in candidates if other.reply), None)

    def _params(self, call: RequestPoint | None) -> JsonObject:
        return as_object(self.records.at(call.logged).get("params")) if call and call.logged else {}

    def _effort(self, call: RequestPoint) -> str | None:
        if call.reply:
            return call.reply.effort
        if not (call.logged or call.summary_call):
            turn = self._turn_near(call)
            return turn.reply.effort if turn and turn.reply else None
        params = call.summary_call.sent if call.summary_call else self._params(call)
        if _PER_TURN_EFFORT in str(params.get("betas")):
            return as_text(as_object(params.get("output_config")).get("effort")) or None
        return None

    def _style(self, call: RequestPoint) -> Style:
        line = call.reply.first if call.reply else call.boundary or call.leaf
        version, model = line.version if line else None, self.model(call)
        system_turns = takes_system_turns(model)
        if system_turns is None:
            system_turns = self._snapshots.at(call.offset)[1].get("systemTurns")
        return Style(
            model=model,
            system_turns=bool(system_turns or self._effort(call)),
            version=version,
            worded_since=min(map(numbers_of, self._index.rendering_versions), default=None),
            can_delegate=not (call.reply and call.reply.agent_type in AGENTS_THAT_CANNOT_DELEGATE),
        )

    def _add_prefix(self, built: Built, call: RequestPoint) -> None:
        logged = built.logged
        if call.purpose == "compaction" and (turn := self._turn_near(call)) and turn.logged:
            logged = self.records.at(turn.logged)  # it shares the turn's prefix, to hit its cache
        built.prefix_place, shape = self._log.shape(logged)
        built.prompt_ending = self._snapshots.last_section(call.offset)
        if not shape:
            self._snapshots.add_prefix(built, call.offset)
        built.body.update((key, value) for key, value in shape.items() if key not in built.body)

    def _add_settings(self, built: Built, call: RequestPoint) -> None:
        if call.summary_call:
            settings = {
                key: call.summary_call.sent[key] for key in _SETTINGS if key in call.summary_call.sent
            }
            turn = self._params(self._turn_near(call))
            borrowed = [key for key in turn if key not in call.summary_call.sent]
            settings.update((key, turn[key]) for key in borrowed)
            built.assumed += map(join, borrowed)
        else:
            settings = as_object(built.logged.get("params")) or dict.fromkeys(_SETTINGS)
        built.body.update(
            (key, value) for key, value in settings.items() if key not in {*built.body, "betas"}
        )
        # Otherwise the model is named by a neighbouring turn, or by a gateway that may rename it.
        is_echoed = call.reply and as_text(call.reply.model).startswith("claude-")
        if not (is_echoed or call.logged or call.summary_call) and built.body["model"]:
            built.assumed.append("/model")
