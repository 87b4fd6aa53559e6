"""Name the source of each text that a line put into a request: a person, tool, hook, server or file."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

from promptkit.agents.claude.origins.user_files import UserFiles
from promptkit.agents.claude.transcript.attachments import (
    likely_message,
    messages_for,
    numbered_lines,
    texts_in,
)
from promptkit.agents.claude.transcript.header import agent_notes
from promptkit.agents.claude.transcript.nodes import Kind, Node, OrderedPlace
from promptkit.agents.claude.transcript.session import ThreadFiles
from promptkit.agents.claude.transcript.wording import (
    attachment_of,
    injected_as,
    is_steer,
    message_blocks,
    rendered_blocks,
    skill_file,
    slash_command,
    summary_in,
    untagged,
)
from promptkit.apis.content import blocks_of, parsed_object, text_of
from promptkit.files.places import RecordReader
from promptkit.records.errors import location
from promptkit.records.text import Origin, OriginKind
from promptkit.records.values import JsonObject, as_object, as_objects, as_text

# How the sections open that Claude Code's own system prompts were seen to end with.
_OWN_ENDINGS = (
    "<total_tokens>",
    "When you have enough information",
    "Do build original",
    "Notes:\n- Agent threads",
)
_BUILT_IN_AGENTS = re.compile("Explore|Plan|claude|claude-code-guide|fork|general-purpose|statusline-setup")
_STYLE_SECTION = re.compile(r"# Output Style: (.+)\n")
_LIST_ENTRY = re.compile(r"^- (\S+?)(?:: |:?$)", re.MULTILINE)
_HOOK_ERROR = re.compile(r"(\w+:\S+) hook (?:blocking )?error: (?:\[(.+?)\]: )?")
_REFUSED_BY_USER = re.compile(r"(?:The user doesn't want|Permission for this).{0,400}? the user said:\n")
_HOOK_FEEDBACK = re.compile(r"(\w+) hook feedback:\n")
_COMPACTION_HOOK = re.compile(r"(?:Pre|Post)Compact \[(.{1,2000}?)\] [a-z ]{1,30}: ([^\x1b<]+)")
_NEARBY_LINES = 50


class SourcedText(NamedTuple):
    """A text that a line put into a request."""

    forms: tuple[str, ...]
    """The text as saved, and as it may have been cut to fit in."""
    origin: Origin
    parts: "Sequence[SourcedText]" = ()
    """What within it has another origin, in order."""


def at_line(place: OrderedPlace, kind: OriginKind, label: str) -> Origin:
    return Origin(kind=kind, source=location(place.path, place.line), label=label)


class SourceNamer:
    """Names the sources of lines. It must see them in order, as a result is named after its call."""

    def __init__(self, transcript: ThreadFiles, records: RecordReader) -> None:
        self._transcript, self._records = transcript, records
        self._files = UserFiles(transcript.header.path, transcript.header.project)
        self._calls: dict[str, JsonObject] = {}

    def system_pieces(self, sections: Sequence[str], place: OrderedPlace) -> list[SourcedText]:
        """What the user appended is the last section. Nothing marks it, so an unfamiliar one is in doubt."""
        pieces = {}
        if sections and not sections[-1].startswith(_OWN_ENDINGS):
            label = "end of the system prompt, which the user may have appended"
            pieces[sections[-1]] = _piece(sections[-1], at_line(place, "unknown", label))
        if sections and (agent := self._custom_agent()):
            pieces[sections[0]] = self._defined(sections[0], "agents", agent, f"agent {agent}", place)
        for section in sections:
            if style := _STYLE_SECTION.match(section):
                text, label = section[style.end() :], f"output style {style[1]}"
                pieces[section] = self._defined(text, "output-styles", style[1], label, place)
        return list(pieces.values())

    def note_calls(self, blocks: list[JsonObject]) -> None:
        """A result is named after its call."""
        self._calls.update((as_text(block.get("id")), block) for block in blocks if "name" in block)

    def reply_origin(self, line: Node, block: JsonObject) -> Origin:
        if line.reply and not line.reply.request:
            return at_line(line, "runtime", "stand-in reply")
        if name := as_text(block.get("name")):
            return at_line(line, "model", f"call to {name}")
        return at_line(line, "model", "reply" if block.get("type") == "text" else "reasoning")

    def pieces(self, line: Node) -> Iterator[SourcedText]:
        record = self._records.at(line)
        if line.kind is Kind.ATTACHMENT:
            yield from self._attachment(line, record)
        for block in message_blocks(record):
            if block.get("type") == "tool_result":
                yield from self._result(line, record, block)
            elif text := as_text(block.get("text")):
                yield self._said(line, record, text)

    def _result(self, line: Node, record: JsonObject, block: JsonObject) -> Iterator[SourcedText]:
        tool = as_text(self._calls.get(as_text(block.get("tool_use_id")), {}).get("name")) or "a tool"
        for output in blocks_of(block.get("content")):
            text = as_text(output.get("text"))
            parts = _refusal(text, line, record) if block.get("is_error") else []
            yield SourcedText((text, text.strip()), at_line(line, "tool", f"result of {tool}"), parts)

    def _said(self, line: Node, record: JsonObject, text: str) -> SourcedText:
        if line.kind is Kind.SUMMARY:
            summary = _piece(summary_in(text), at_line(line, "model", "summary"))
            return SourcedText((text,), at_line(line, "runtime", "compaction"), [summary])
        if skill := self._skill(text, line):
            return skill
        label = injected_as(record, text)
        if label == "injected":
            named = self._expansion(line, record, text) or self._feedback(line, text)
            if named:
                return named
        if label == "command output":
            hooks = [_hook(found[2], found[1], line) for found in _COMPACTION_HOOK.finditer(text)]
            return SourcedText((text,), at_line(line, "runtime", label), hooks)
        if label:
            return _piece(text, at_line(line, "tool" if label == "shell output" else "runtime", label))
        if line.sidechain and not line.parent:
            return _piece(text, at_line(line, "model", "task from the parent"))
        return _piece(text, at_line(line, "user", "message"))

    def _skill(self, text: str, line: Node) -> SourcedText | None:
        if not (found := skill_file(text)):
            return None
        path, body = found
        label = "skill " + re.split(r"[\\/]", path)[-2]
        parts = self._passages([path], body, label)
        file = Origin(kind="file", source=path, label=label)
        parts = parts or [_piece(body.partition("\n\nARGUMENTS: ")[0], file)]
        return SourcedText((text, text.strip()), at_line(line, "runtime", label), parts)

    def _expansion(self, line: Node, record: JsonObject, text: str) -> SourcedText | None:
        """The prompt behind a slash command, which the user typed or the model called as a skill."""
        call = self._calls.get(as_text(record.get("sourceToolUseID")), {})
        name, above = as_text(as_object(call.get("input")).get("skill")), line.parent
        while above and above.kind is Kind.META and above.subtype == "user":  # a prompt of several messages
            above = above.parent
        if not name and above and above.kind is Kind.PROMPT:
            name, _ = slash_command(text_of(message_blocks(self._records.at(above)))) or ("", "")
        if not name:
            return None
        if name.startswith("mcp__"):
            return _piece(text, at_line(line, "mcp", f"prompt {name}"))
        label = f"skill {name}" if call else f"command /{name}"
        parts = self._passages(self._files.named("commands", name), text, label)
        return SourcedText((text,), at_line(line, "runtime", label), parts)

    def _feedback(self, line: Node, text: str) -> SourcedText | None:
        """What a hook said to keep the model going. The line after it names the hook's command."""
        if not (found := _HOOK_FEEDBACK.match(text)):
            return None
        said = text[found.end() :]
        later = islice(self._transcript.index.lines_after(line), _NEARBY_LINES)
        lines = (one for one in later if one.subtype == "hook_blocking_error")
        errors = (as_object(attachment_of(self._records.at(one)).get("blockingError")) for one in lines)
        command = next((error.get("command") for error in errors if error.get("blockingError") == said), None)
        hook = _hook(said, as_text(command) or found[1], line)
        return SourcedText((text,), at_line(line, "runtime", "hook feedback"), [hook])

    def _attachment(self, line: Node, record: JsonObject) -> Iterator[SourcedText]:
        attachment = attachment_of(record)
        origin = at_line(line, "runtime", line.subtype.removesuffix("_delta").replace("_", " "))
        parts = list(self._passed_on(line, attachment))
        if "rendered" in record:
            texts = [as_text(block.get("text")) for block in rendered_blocks(record)]
        else:
            messages = messages_for(attachment) or [likely_message(attachment)]
            texts = [run for blocks in messages for block in blocks for run in block.get("text", ()) if run]
        return (SourcedText((text, untagged(text)), origin, parts) for text in texts)

    def _passed_on(self, line: Node, data: JsonObject) -> Iterator[SourcedText]:
        """The parts of a reminder that Claude Code did not write itself."""
        kind = line.subtype
        if is_steer(data):
            for block in blocks_of(data.get("prompt")):
                yield _piece(as_text(block.get("text")), at_line(line, "user", "steering"))
        elif kind.startswith("hook_"):
            yield from self._hook_output(line, data)
        elif kind in ("skill_listing", "agent_listing_delta", "deferred_tools_delta"):
            yield self._listing(line, data)
        elif kind.startswith("mcp_"):
            yield from _from_server(line, data)
        elif kind == "output_style_instructions":
            name, text = (as_text(as_object(data.get("style")).get(key)) for key in ("name", "prompt"))
            yield self._defined(text, "output-styles", name, f"output style {name}", line)
        elif kind == "invoked_skills":
            for skill in as_objects(data.get("skills")):
                text, label = as_text(skill.get("content")), f"skill {skill.get('name')}"
                yield self._skill(text, line) or _piece(text, at_line(line, "runtime", label))
        else:
            yield from self._files_in(kind, data)

    def _files_in(self, kind: str, data: JsonObject) -> Iterator[SourcedText]:
        file = as_text(data.get("filename"))
        if kind == "file":
            yield from _attached_file(data)
        elif kind in ("edited_text_file", "selected_lines_in_ide"):
            text = as_text(data.get("snippet") or data.get("content"))
            yield _piece(text, _file(file, data.get("lineStart")))
        elif kind == "plan_file_reference":
            yield _piece(as_text(data.get("planContent")), _file(as_text(data.get("planFilePath")), 1))
        else:
            for one in as_objects(data.get("files") or data.get("memories") or [data.get("content")]):
                path, text = as_text(one.get("path")), as_text(one.get("content")).strip()
                if path:  # its front matter and comments are not sent, so the text may start further down
                    yield _piece(text, _file(*self._files.holding([path], text) or (path, 1)))

    def _hook_output(self, line: Node, data: JsonObject) -> Iterator[SourcedText]:
        error, event = as_object(data.get("blockingError")), as_text(data.get("hookName"))
        command = as_text(data.get("command") or error.get("command"))
        for text in texts_in(error.get("blockingError") or data.get("content") or data.get("message")):
            yield _hook(text, command or self._command_that_added(text, line) or event, line)

    def _command_that_added(self, text: str, line: Node) -> str | None:
        """Context that came as JSON is saved apart from the line of its hook, which precedes it."""
        above = line.parent
        while above and above.subtype.startswith("hook_"):
            hook = attachment_of(self._records.at(above))
            said = as_object(parsed_object(as_text(hook.get("stdout"))).get("hookSpecificOutput"))
            if as_text(said.get("additionalContext")).strip() == text.strip():
                return as_text(hook.get("command"))
            above = above.parent
        return None

    def _listing(self, line: Node, data: JsonObject) -> SourcedText:
        """A list of skills, agents or tools, in which each entry names what it is about."""
        noun = {"skill_listing": "skill", "agent_listing_delta": "agent"}.get(line.subtype, "tool")
        entries = texts_in(data.get("addedLines"))
        entries = entries or _entries(as_text(data.get("content")), data.get("names"))
        parts = []
        for entry in entries:
            name, _, about = entry.removeprefix("- ").partition(": ")
            label = f"{noun} list: {name.strip()}"
            origin = at_line(line, "mcp" if name.startswith("mcp__") else "runtime", label)
            kinds = {"skill": ("skills", "commands"), "agent": ("agents",)}.get(noun, ())
            paths = [path for kind in kinds for path in self._files.named(kind, name)]
            about = about.partition(" (Tools: ")[0].strip().removesuffix("…")
            found = self._files.holding(paths, about)
            described = [_piece(about, _file(*found, label))] if found else []
            parts.append(SourcedText((entry + "\n", entry, entry.strip()), origin, described))
        return SourcedText(("\n".join(entries).strip(),), at_line(line, "runtime", f"{noun} list"), parts)

    def _defined(self, text: str, kind: str, name: str, label: str, place: OrderedPlace) -> SourcedText:
        found = self._files.holding(self._files.named(kind, name), text.strip())
        return _piece(text, _file(*found, label) if found else at_line(place, "runtime", label))

    def _passages(self, paths: Sequence[str], text: str, label: str) -> list[SourcedText]:
        path, passages = self._files.expanded(paths, text) or ("", [])
        return [_piece(passage, _file(path, line, label)) for passage, line in passages]

    def _custom_agent(self) -> str | None:
        header = self._transcript.header
        notes = agent_notes(header.path, header.agent) if header.agent else {}
        name = as_text(notes.get("agentType")) if header.agent else self._transcript.index.agent_setting
        return None if notes.get("isBuiltIn", _BUILT_IN_AGENTS.fullmatch(name)) else name


def _piece(text: str, origin: Origin) -> SourcedText:
    return SourcedText((text, text.strip()), origin)


def _hook(text: str, name: str, line: Node) -> SourcedText:
    """`name` is the hook's command, or where the transcript lacks that, its event."""
    return _piece(text, at_line(line, "runtime", f"hook {name}"))


def _refusal(text: str, line: Node, record: JsonObject) -> list[SourcedText]:
    """What a hook, the user or a rule said in the place of a tool that was not run."""
    if hook := _HOOK_ERROR.match(text):
        return [_hook(text[hook.end() :], hook[2] or hook[1], line)]
    if reason := _REFUSED_BY_USER.match(text):
        return [_piece(text[reason.end() :], at_line(line, "user", "reason for refusing a tool"))]
    if record.get("toolDenialKind") == "permission-rule":  # older versions do not say which it was
        return [_piece(text, at_line(line, "runtime", "refusal by a hook or a permission rule"))]
    return []


def _file(path: str, line: object, label: str = "") -> Origin:
    source = location(path, line if isinstance(line, int) else None)
    return Origin(kind="file", source=source, label=label or re.split(r"[\\/]", path)[-1])


def _from_server(line: Node, data: JsonObject) -> Iterator[SourcedText]:
    for text in texts_in(data.get("addedBlocks")):
        server = text.partition("\n")[0].lstrip("# ")
        yield _piece(text, at_line(line, "mcp", f"instructions of {server}"))
    for part in as_objects(as_object(data.get("content")).get("contents")):
        label = f"resource {data.get('uri')} of {data.get('server')}"
        yield _piece(as_text(part.get("text")), at_line(line, "mcp", label))


def _attached_file(data: JsonObject) -> Iterator[SourcedText]:
    path, file = as_text(data.get("filename")), as_object(as_object(data.get("content")).get("file"))
    if lines := numbered_lines(data):
        yield _piece(lines, _file(path, file.get("startLine") or 1))
    for cell in as_objects(file.get("cells")):
        yield _piece(as_text(cell.get("source")), _file(path, None))


def _entries(listing: str, names: object) -> list[str]:
    """A description may have lines of its own that look like entries, so the saved names decide."""
    found = _LIST_ENTRY.finditer(listing)
    starts = [entry.start() for entry in found if not isinstance(names, list) or entry[1] in names]
    return [listing[start : end - 1] for start, end in pairwise([*starts, len(listing) + 1])]
