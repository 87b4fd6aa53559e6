"""Count transcripts for the archive: one light pass over each file, then a division among their threads."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import BinaryIO, ClassVar

from msgspec import Struct, field

from promptkit.agents.claude.transcript.header import FileHeader, headers_in, lines_of
from promptkit.agents.claude.transcript.lineage import (
    Parts,
    originals_of,
    relate,
    sessions_at_hand,
    sort_out,
    thread_info,
)
from promptkit.agents.claude.transcript.lines import KNOWN_TYPES, SavedMessage, SurveyLine
from promptkit.agents.claude.transcript.ownership import calls_of, own_requests, with_calls
from promptkit.agents.claude.transcript.requests import FoundRequest, Progress, RequestFinder
from promptkit.agents.claude.transcript.totals import CostState, cost_state, own_totals
from promptkit.agents.claude.transcript.wording import INTERRUPTED, slash_command
from promptkit.agents.survey import (
    ContentPart,
    RequestUsage,
    ThreadUsage,
    ToolResult,
    seconds,
    text_size,
    title_of,
)
from promptkit.records.errors import InputError, Problems
from promptkit.records.values import as_text


class Survey(Struct, tag="claude", array_like=True, gc=False):
    shape: ClassVar = SurveyLine

    headers: list[FileHeader] = []
    progress: Progress = field(default_factory=Progress)
    results: list[ToolResult] = []
    cost_states: list[CostState] = []
    unknown: dict[str, int] = {}
    sessions: set[str | None] = set()
    """Those that its lines name."""
    # What may serve as its title, best first.
    name: str = ""
    summary: str = ""
    prompt: str = ""
    command: str = ""
    """The newest slash command before the first prompt. It counts as that prompt if a reply follows."""

    def take(self, lines: Iterable[SurveyLine]) -> None:
        find, session = RequestFinder(self.progress).take, None
        for line in lines:
            if line.session_id != session:
                self.sessions.add(session := line.session_id)
            request, kind = find(line), line.type
            if kind == "assistant":
                if request and not self.prompt:
                    self.prompt = self.command
            elif kind == "user":
                if isinstance(line.message, SavedMessage):
                    self._input(line, line.message)
            elif kind == "custom-title":
                self.name = title_of([line.custom_title])
            elif kind == "ai-title":
                self.summary = title_of([line.ai_title])
            elif kind == "cost-state":
                self.cost_states.append(cost_state(line, seconds(self.progress.timestamp)))
            elif kind not in KNOWN_TYPES:
                self.unknown[kind or "(none)"] = self.unknown.get(kind or "(none)", 0) + 1

    def _input(self, line: SurveyLine, message: SavedMessage[ContentPart]) -> None:
        blocks = message.content if isinstance(message.content, list) else []
        progress = self.progress
        for block in blocks:
            if key := block.tool_use_id:
                time, size = seconds(progress.timestamp), text_size(block.content)
                self.results.append(ToolResult(key, line.written_in(), None, time, progress.model, size))
        if not (self.prompt or line.is_meta or line.is_compact_summary):
            texts = [as_text(text) for text in (message.content, *(block.text for block in blocks))]
            self.prompt = title_of(text for text in texts if not text.startswith(("<", INTERRUPTED)))
            for name, arguments in filter(None, map(slash_command, texts)):
                self.command = title_of([f"/{name} {arguments}"])


def is_named_like_history(name: str) -> bool:
    return bool(re.fullmatch(r"agent-.*|[0-9a-f-]{36}", name))


def read_header(survey: Survey, stream: BinaryIO, path: str, problems: Problems) -> None:
    survey.headers = headers_in(stream, path, is_mixed=len(survey.sessions - {None}) > 1)


def related(path: str, survey: Survey) -> set[str]:
    """Names that a file has in common with those it may repeat."""
    names: set[str | None] = set()
    for header in survey.headers:
        names |= {header.session, header.id if header.is_thread else None, header.copied_from, header.first}
    names.update(request.key for request in survey.progress.requests if request.purpose == "compaction")
    return {name for name in names if name} if survey.headers else set()


def divide(surveys: Mapping[str, Survey], problems: Problems) -> Iterator[ThreadUsage]:
    threads, call_files = sort_out(header for survey in surveys.values() for header in survey.headers)
    whole: dict[Parts, Survey] = {}

    def survey_of(parts: Parts) -> Survey:
        if len(parts) == 1 and parts[0].path in surveys and not parts[0].shares_file:
            return surveys[parts[0].path]
        if parts not in whole:
            whole[parts] = _survey_again(parts, problems)
        return whole[parts]

    links = relate(threads, lambda id: survey_of(threads[id]).progress.requests, problems)
    for id, parts in threads.items():
        header, survey = parts[0], survey_of(parts)
        originals = originals_of(id, threads, links, problems)
        earlier, sessions = list(map(survey_of, originals)), sessions_at_hand(header, originals)
        requests = survey.progress.requests
        own = own_requests(requests, [one for other in earlier for one in other.progress.requests], sessions)
        calls = calls_of(header.agent, survey_of(call_files.get(header.session_thread, ())).progress.requests)
        updated = seconds(survey.progress.timestamp)
        states = [state for state in survey.cost_states if state.session in (None, header.session)]
        inherited_states = [state for other in earlier for state in other.cost_states]
        yield ThreadUsage(
            thread_info(parts, links[id]),
            survey.name or survey.summary or survey.prompt or survey.command,
            updated,
            list(_billed(request for request, _ in with_calls(own, calls))),
            _own_results(survey.results, earlier, sessions),
            agent_totals=own_totals(states, inherited_states, requests, own, updated),
        )
    for session, files in call_files.items():
        for call in survey_of(files).progress.requests:
            if (thread := call.scope or session) not in threads:
                problems.add(f"its calls are not counted, as thread {thread} is missing", files[0].path)


def _survey_again(parts: Parts, problems: Problems) -> Survey:
    """The few threads that are not one whole surveyed file are read afresh, just as the reader reads them."""
    survey = Survey()
    for part in parts:
        try:
            survey.take(line for _, _, _, line in lines_of(part, SurveyLine, Problems()))
        except InputError as error:
            problems.add(error.cause, part.path)
    return survey


def _billed(requests: Iterable[FoundRequest]) -> Iterator[RequestUsage]:
    for request in requests:
        if not request.refused:
            yield request
        for number, extra in enumerate(request.extra):
            key, model = f"{request.key}#{number}", extra.model or request.model
            tokens = extra.usage.tokens() if extra.usage else None
            yield RequestUsage(key, request.scope, None, request.time, model, tokens, service=request.service)


def _own_results(
    results: list[ToolResult], originals: Sequence[Survey], sessions: set[str | None] | None
) -> list[ToolResult]:
    """Each result once. The id alone does not tell a copy, since some gateways reuse those of calls too."""
    copied = {(result.key, result.size) for survey in originals for result in survey.results}
    distinct = {(result.key, result.size, result.time): result for result in results}
    return [
        result
        for result in distinct.values()
        if (result.key, result.size) not in copied and (sessions is None or result.scope in sessions)
    ]
