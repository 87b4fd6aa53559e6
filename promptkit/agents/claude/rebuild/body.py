"""Rebuild one request: messages from the conversation's lines, the rest from the request log."""

from bisect import bisect_left
from collections.abc import Container
from itertools import chain

from promptkit.agents.claude.rebuild import assumptions
from promptkit.agents.claude.rebuild.drafts import MessageDraft, RequestDraft, Style
from promptkit.agents.claude.rebuild.messages import Conversation, unsaved
from promptkit.agents.claude.rebuild.reconcile import reconcile
from promptkit.agents.claude.rebuild.request_log import RequestLog, digest_of, logged_hash, with_cache_markers
from promptkit.agents.claude.rebuild.snapshots import Snapshots
from promptkit.agents.claude.rebuild.versions import (
    AGENTS_THAT_CANNOT_DELEGATE,
    numbers_of,
    takes_system_turns,
    version_of,
)
from promptkit.agents.claude.transcript.attachments import texts_in
from promptkit.agents.claude.transcript.nodes import Kind, Node
from promptkit.agents.claude.transcript.points import RequestPoint
from promptkit.agents.claude.transcript.requests import FoundRequest
from promptkit.agents.claude.transcript.session import ThreadFiles
from promptkit.agents.claude.transcript.tree import context, preserved, without_held_back
from promptkit.agents.claude.transcript.wording import message_blocks
from promptkit.apis.content import text_of
from promptkit.files.places import Place, RecordReader
from promptkit.records.pointers import join
from promptkit.records.values import Json, JsonObject, as_object, as_objects, as_text

_SETTINGS = ("max_tokens", "thinking", "temperature", "context_management", "output_config")
# Beta flags, without their dates.
_PER_TURN_EFFORT = "per-turn-control"
_CACHE_DIAGNOSIS = "cache-diagnosis"
_FALLBACK = "server-side-fallback"
_KEPT_THINKING = "thinking-binding-controls"
_RESHAPING = ("prompt_snapshot", "microcompact_boundary")


class SentRecords(RecordReader):
    """Reads lines as they were sent. Where results together are too large, a preview is sent for some."""

    def __init__(self, transcript: ThreadFiles) -> None:
        super().__init__(transcript.problems)
        self._previews: dict[str, Json] = {}
        for place in transcript.index.replacements:
            for replaced in as_objects(self.at(place).get("replacements")):
                if call := as_text(replaced.get("toolUseId")):
                    self._previews[call] = replaced.get("replacement")

    def at(self, place: Place) -> JsonObject:
        record = super().at(place)
        for block in message_blocks(record) if self._previews else ():
            if preview := self._previews.get(as_text(block.get("tool_use_id"))):
                block["content"] = preview
        return record


class RequestBuilder:
    """Builds the requests of one transcript, sharing work between consecutive ones."""

    def __init__(self, transcript: ThreadFiles) -> None:
        self.records = SentRecords(transcript)
        self._index = index = transcript.index
        self._points = transcript.all_points
        self._point_of = {point.reply: point for point in self._points if point.reply}
        self._log = RequestLog(index, self.records)
        self._conversation = Conversation(self.records)
        self._snapshots = Snapshots(index, self.records)
        self._searches_tools = any(line.subtype == "deferred_tools_delta" for line in index.nodes)
        self._verified: set[str] = set()
        """The hash of each logged pair of settings and prefix that a digest has borne out."""

    def build(self, point: RequestPoint) -> RequestDraft:
        lines, hashes = self._carried(point), self._hashes(point)
        style = self._style(point, [] if hashes else lines)
        gaps = [line for line in (*lines, point.reply and point.reply.first) if line and line.bridged]
        messages = self._conversation.messages(lines, style, self._effort(point))
        if point.request.purpose == "compaction":
            messages = self._as_last_sent(messages)
        elif hashes and not gaps:  # across a gap, the log would hide that a line is missing
            messages = reconcile(messages, hashes, self._log, self.records)
        draft = RequestDraft(messages=messages, logged=self.records.at(point.logged) if point.logged else {})
        draft.body = {"model": style.model, "messages": [message.message for message in messages]}
        self._add_prefix(draft, point)
        self._add_diagnostics(draft, lines, point)
        self._add_settings(draft, point, style)
        draft.lack(join(key) for key, value in draft.body.items() if value is None)
        draft.body = with_cache_markers(draft.body | {"stream": True}, draft.logged)
        assumptions.mark_unknown_text(draft)
        if hashes and hashes == [message.hash for message in messages]:
            self._check_digest(draft)
        elif gaps:
            assumptions.mark_gaps(draft, gaps)
        elif hashes:
            assumptions.mark_unlike_log(draft, hashes)
        else:
            assumptions.mark_assumed_layout(draft, lines, point, style, self._index)
            if point.request.logged_as:
                assumptions.mark_lost_log(draft, self._log.ever_sent)
        return draft

    def only_adds(self, before: RequestPoint, point: RequestPoint, moving: Container[Node]) -> bool:
        """Whether a request repeats the one before and adds to it. `moving` lines rearrange earlier ones."""
        if not (before.reply and before.reply.says_something and _terms(before) == _terms(point)):
            return False
        line = point.leaf
        while line and line is not before.reply.first:
            is_other_reply = line.kind is Kind.REPLY and line.reply is not before.reply
            if is_other_reply or line.bridged or line.subtype in _RESHAPING or line in moving:
                return False
            line = line.parent
        return line is not None and self._log.only_adds(before.logged, point.logged)

    def model(self, point: RequestPoint) -> str | None:
        """Where a request does not say, that of the nearest turn."""
        if model := as_text(self._asked(point).get("model")):
            return model
        turn: RequestPoint | None = point
        if not point.reply:
            turn = self._turn_near(point, prefer_later=self._follows_model_command(point))
        return turn.reply.asked_model if turn and turn.reply else None

    def context_messages(self, lines: list[Node], point: RequestPoint | None) -> list[JsonObject]:
        """Lines as messages in the manner of `point`, though no request carried just these."""
        if point is None:
            unsent = FoundRequest(key="", scope=None, ordinal=None, time=None, model=None)
            point = RequestPoint(request=unsent, order=0, time="", leaf=lines[-1] if lines else None)
        drafts = self._conversation.messages(lines, self._style(point, lines), self._effort(point))
        drafts = self._as_last_sent(drafts)
        shown = RequestDraft(body={"messages": [draft.message for draft in drafts]}, messages=drafts)
        assumptions.mark_unknown_text(shown)
        messages = shown.finish("", 0, None, "messages").body_with_excerpts()["messages"]
        pairs = zip(messages, drafts, strict=True)
        return [message for message, draft in pairs if draft.lines or message["content"]]

    def _hashes(self, point: RequestPoint) -> list[str] | None:
        return self._log.hashes(point.logged) if point.logged else None

    def _check_digest(self, draft: RequestDraft) -> None:
        """With the messages borne out, check the rest. That reads the whole body, so once for each form."""
        digest = draft.logged.get("requestDigest")
        form = logged_hash({key: draft.logged.get(key) for key in ("shapeHash", "params")})
        if not digest or draft.unknown or form in self._verified:
            return
        if digest_of(draft.body, draft.logged) == digest:
            self._verified.add(form)
        else:
            pointers = [join(key) for key in draft.body if key not in ("messages", "stream", "diagnostics")]
            why = "The logged digest shows that the system prompt, the tools or a setting was sent otherwise."
            assumptions.mark_contradicted(draft, pointers, why)

    def _as_last_sent(self, messages: list[MessageDraft]) -> list[MessageDraft]:
        """Compaction calls are not logged, but up to their last reply they repeat a request that was."""
        for at in reversed(range(len(messages))):
            first = next(iter(messages[at].lines), None)
            point = self._point_of.get(first.reply) if first and first.reply else None
            if first and first.kind is Kind.REPLY and point and (hashes := self._hashes(point)):
                return reconcile(messages[:at], hashes, self._log, self.records) + messages[at:]
        return messages

    def _carried(self, point: RequestPoint) -> list[Node]:
        lines = context(self._index, point.leaf)
        if point.call:
            return lines + point.call.prompts
        if not (point.boundary and point.leaf):
            return without_held_back(lines)
        anchor, kept = preserved(self._index, point.boundary)
        # Lines that stay before the summary were sent with those after them: that is "Summarize from here".
        if anchor != point.boundary.uuid and not version_of(point.boundary.version).summarises_kept_lines:
            left_out = set(kept)
            lines = [line for line in lines if line not in left_out]
        return [*lines, unsaved(Kind.META, point.leaf)]

    def _turn_near(self, point: RequestPoint, *, prefer_later: bool = False) -> RequestPoint | None:
        """A compaction is like the turn before it, and a failed attempt like its retry."""
        at = bisect_left(self._points, point.order, key=lambda other: other.order)
        earlier, later = reversed(self._points[:at]), self._points[at:]
        looks_ahead = prefer_later or point.request.purpose == "turn"
        turns = chain(later, earlier) if looks_ahead else chain(earlier, later)
        return next((turn for turn in turns if turn.reply), None)

    def _follows_model_command(self, point: RequestPoint) -> bool:
        line = point.boundary.before if point.boundary else None
        while line and line.kind is not Kind.REPLY:
            if "<command-name>/model<" in text_of(message_blocks(self.records.at(line))):
                return True
            line = line.parent
        return False

    def _asked(self, point: RequestPoint | None) -> JsonObject:
        """The settings and beta flags that the request log or the file of calls holds for a request."""
        if point and point.logged:
            return as_object(self.records.at(point.logged).get("params"))
        return point.call.sent if point and point.call else {}

    def _has_beta(self, point: RequestPoint, name: str) -> bool | None:
        """None if the request's flags were not saved."""
        betas = self._asked(point).get("betas")
        return any(as_text(beta).startswith(name) for beta in betas) if isinstance(betas, list) else None

    def _effort(self, point: RequestPoint) -> str | None:
        if point.reply:
            return point.reply.effort
        if not (point.logged or point.call):
            turn = self._turn_near(point)
            return turn.reply.effort if turn and turn.reply else None
        if self._has_beta(point, _PER_TURN_EFFORT):
            return as_text(as_object(self._asked(point).get("output_config")).get("effort")) or None
        return None

    def _cleared_calls(self, lines: list[Node]) -> frozenset[str]:
        clearings = (self.records.at(line) for line in lines if line.subtype == "microcompact_boundary")
        listed = (as_object(one.get("microcompactMetadata")).get("compactedToolIds") for one in clearings)
        return frozenset(call for calls in listed for call in texts_in(calls))

    def _style(self, point: RequestPoint, lines: list[Node]) -> Style:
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
            is_logged=bool(self._index.logged),
            keeps_thinking=self._has_beta(point, _KEPT_THINKING),
            cleared_calls=self._cleared_calls(lines),
            searches_tools=self._searches_tools,
        )

    def _add_prefix(self, draft: RequestDraft, point: RequestPoint) -> None:
        logged = draft.logged
        if point.request.purpose == "compaction" and (turn := self._turn_near(point)) and turn.logged:
            logged = self.records.at(turn.logged)  # it shares the turn's prefix, to hit its cache
        draft.prefix_place, shape = self._log.shape(logged)
        draft.prompt_sections = self._snapshots.sections(point.order)
        if not shape:
            self._snapshots.add_prefix(draft, point.order)
        draft.body.update((key, value) for key, value in shape.items() if key not in draft.body)

    def _add_settings(self, draft: RequestDraft, point: RequestPoint, style: Style) -> None:
        draft.assume(["/stream"])
        settings = self._asked(point)
        if point.call:
            turn = self._asked(self._turn_near(point))
            borrowed = {key: value for key, value in turn.items() if key not in settings}
            settings = {key: settings[key] for key in (*_SETTINGS, *turn) if key in settings} | borrowed
            draft.assume(join(key) for key in borrowed if key != "betas")
        elif not settings:
            settings = dict.fromkeys(_SETTINGS + style.rules.later_settings)
            if point.request.service and point.request.service.speed:
                settings["speed"] = point.request.service.speed
        draft.body |= {key: value for key, value in settings.items() if key not in (*draft.body, "betas")}
        if point.call and self._has_beta(point, _FALLBACK):  # the file of calls leaves the models out
            draft.body.setdefault("fallbacks", None)
        # Otherwise the model is named by a neighbouring turn, or by a gateway that may rename it.
        is_echoed = point.reply and as_text(point.request.model).startswith("claude-")
        if not (is_echoed or point.logged or point.call) and draft.body["model"]:
            draft.assume(["/model"])

    def _add_diagnostics(self, draft: RequestDraft, lines: list[Node], point: RequestPoint) -> None:
        """Talking to Anthropic, Claude Code names the last reply, to be told why the cache was missed."""
        if not (self._has_beta(point, _CACHE_DIAGNOSIS) or point.request.cache_miss):
            return
        replies = (line.reply for line in reversed(lines) if line.kind is Kind.REPLY)
        said = (reply.request for reply in replies if reply and reply.says_something)
        previous = next((request.response_id for request in said if request and request.request_id), None)
        draft.body["diagnostics"] = {"previous_message_id": previous}


def _terms(point: RequestPoint) -> tuple[object, ...]:
    """What a request's own reply shows of its settings and its layout."""
    if not (reply := point.reply):
        return ()
    return reply.asked_model, reply.effort, reply.agent_type, reply.first.version, point.request.service
