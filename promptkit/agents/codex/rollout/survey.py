"""Survey a rollout in one typed pass: its requests, its title and the sizes of its tool results."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from msgspec import field

from promptkit.agents.codex.rollout.lines import IGNORED_LINES, ITEM_TYPES, RolloutLine, RolloutPayload, Typed
from promptkit.agents.codex.rollout.requests import EVENTS, PROMPTS, RequestFinder
from promptkit.agents.survey import Content, ToolResult, seconds, text_size, title_of
from promptkit.files.lines import scan
from promptkit.files.streams import open_decoded
from promptkit.records.errors import InputError, Problems
from promptkit.records.values import JsonObject, as_objects, as_text

_BULKY_META = ("base_instructions", "instructions", "dynamic_tools")
_KNOWN_LINES = IGNORED_LINES | {"dynamic_tools_updated", "token_usage_record", "turn_context", "compacted"}


class _EventItem(Typed, gc=False):
    content: Any = None


class _SurveyPayload(RolloutPayload, gc=False):
    item: _EventItem | None = None
    output: Content = None
    thread_name: Any = None
    id: Any = None


class _SurveyLine(RolloutLine, gc=False):
    payload: _SurveyPayload | None = None
    content: Any = None
    output: Content = None


class CodexSurvey(RequestFinder, tag="codex", array_like=True, gc=False):
    shape: ClassVar = _SurveyLine

    meta: JsonObject = field(default_factory=dict)
    """The file's own `session_meta` payload, less its long texts."""
    name: str = ""
    prompt: str = ""
    results: list[ToolResult] = field(default_factory=list)
    tiers: list[tuple[int, str]] = field(default_factory=list)
    """The ordinal and the tier of each settings event, for the files that go on from this one."""
    unknown: dict[str, int] = field(default_factory=dict)
    headers: dict[str, bool] = field(default_factory=dict)
    """The threads that `session_meta` lines name, and whether each was first named after a request."""

    def take(self, lines: Iterable[_SurveyLine]) -> None:
        for line in lines:
            kind, payload = line.type, line.payload
            self.timestamp, self.ordinal = line.timestamp or self.timestamp, line.ordinal
            if payload is None:
                self._bare_line(kind or "", line)
            elif kind == "event_msg":
                name = as_text(payload.item.type) if payload.item else payload.type
                if name in EVENTS:
                    self.event(name, payload)
                if name == "thread_settings_applied":
                    applied = payload.thread_settings and as_text(payload.thread_settings.service_tier)
                    self.tiers.append((line.ordinal or 0, applied or "default"))
                elif name == "thread_name_updated":
                    self.name = title_of([payload.thread_name])
                elif not self.prompt and name in PROMPTS:
                    parts = as_objects(payload.item.content) if payload.item else ()
                    self.prompt = title_of([payload.message, *(part.get("text") for part in parts)])
            elif kind == "response_item":
                self._take_item(payload, line.metadata and line.metadata.sampled_through_sequence)
            else:
                self._take_record(kind or "", payload)
        self.date_last()

    def work(self) -> set[str]:
        """Its turns, totals and responses, which are the same in a copy however that was saved."""
        return self.turns | self.totals | {one.response_id for one in self.found if one.response_id}

    def set_meta(self, meta: JsonObject) -> None:
        self.meta = {key: value for key, value in meta.items() if key not in _BULKY_META}

    def _take_item(self, item: _SurveyPayload, sequence: Any) -> None:
        kind = item.type or ""
        self.item(kind, item, sequence)
        if kind.endswith("_output"):
            key, time, size = as_text(item.call_id), seconds(self.timestamp), text_size(item.output)
            self.results.append(ToolResult(key, self.turn, self.ordinal, time, self.settings.model, size))
        if kind not in ITEM_TYPES and kind != "other":
            self._note_unknown(f"response_item/{kind}")

    def _take_record(self, kind: str, payload: _SurveyPayload) -> None:
        self.record(kind, payload)
        if kind == "session_meta":
            self.headers.setdefault(as_text(payload.id), bool(self.found))
        if kind not in _KNOWN_LINES:
            self._note_unknown(kind)

    def _bare_line(self, kind: str, line: _SurveyLine) -> None:
        if kind in ITEM_TYPES:
            if line.role == "user" and not self.prompt:
                texts = (as_text(part.get("text")) for part in as_objects(line.content))
                self.prompt = title_of(text for text in texts if not text.startswith("<"))
            self._take_item(
                _SurveyPayload(type=kind, role=line.role, call_id=line.call_id, output=line.output), None
            )
        elif kind not in ("event_msg", "response_item"):
            self._take_record(kind, _SurveyPayload())

    def _note_unknown(self, kind: str) -> None:
        self.unknown[kind] = self.unknown.get(kind, 0) + 1


def work_in(path: Path) -> set[str]:
    """Damage is reported when the file is read as a thread."""
    survey = CodexSurvey()
    with suppress(InputError), open_decoded(path, Problems()) as stream:
        survey.take(line for *_, line in scan(stream, path, Problems(), _SurveyLine))
    return survey.work()
