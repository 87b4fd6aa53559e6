"""Where an agent writes the values that differ between any two runs.

A body does not say which agent it imitates, so these go by wording. Each pattern is tied to the
words around its value, and its one group is that value.
"""

import re
from typing import Literal

Author = Literal["user", "instructions", "runtime", "tool", "model"]
"""Who wrote a text. What a user wrote is never masked."""

_PATH = r"((?:/|[A-Za-z]:[\\/]|\\\\)[^<>;|\n]{1,500}?)"
_QUOTED_PATH = r"((?:/|[A-Za-z]:)[^`(;\n]{1,500}?)"
_NUMBER = r"(\d+(?:\.\d+)?(?:e-?\d+)?)"


def _patterns(*sources: str) -> tuple[re.Pattern[str], ...]:
    return tuple(re.compile(source, re.MULTILINE | re.ASCII) for source in sources)


_NOT_TYPED: dict[str, Author] = {
    r"(<environment_context>.*?</environment_context>)": "runtime",
    r"((?:<system-reminder>.*?</system-reminder>\s*)+)": "runtime",
    r"(<subagent_notification>.*</subagent_notification>)": "tool",
    r"(?:\[SYSTEM NOTIFICATION.*?)?(<task-notification>.*</task-notification>)": "tool",
    r"# AGENTS\.md instructions for ([^\n]+)(?:.*(\n## Skills\n.*))?": "runtime",
    r"Instructions from: ([^\n]+)": "runtime",
    r'<hook_prompt hook_run_id="([^"\n]+)">': "runtime",
    r'<image name=[^\n]* path="([^"\n]+)">\Z': "runtime",
    r"\[Image: source: ([^\n]+)\]\Z": "runtime",
    r"<skill>\n<name>[^\n]*\n<path>([^\n]+)": "runtime",
    r"<user_shell_command>.*?</command>\n<result>\n(.*)": "tool",
    r"(<(?:bash|local-command)-stdout>.*)": "tool",
    r"Base directory for this skill: ([^\n]+)": "runtime",
    r"This session is being continued from a previous(.*)": "runtime",
}
NOT_TYPED = {re.compile(source, re.DOTALL): author for source, author in _NOT_TYPED.items()}
"""What an agent sends in the user's name. Each is matched at the start of a text, and gives it as groups."""

REMINDER = "<system-reminder>"
USER_TEXT = re.compile(
    r"^(?:Contents of (?:/|[A-Za-z]:)[^\n]*:\n|The user sent a new message while you were working:)\n(.*?)"
    r"(?=\nContents of (?:/|[A-Za-z]:)[^\n]*:\n\n|\n# currentDate\n|\n</system-reminder>|\Z)",
    re.MULTILINE | re.DOTALL,
)
"""What a user wrote inside a reminder: the body of a `CLAUDE.md` or its like, or a queued message."""

FOLDERS = {
    "workspace": _patterns(
        rf"<cwd>\n?{_PATH}\n?</cwd>",
        rf"<env>\n *Working directory: {_PATH}$",
        rf"^ - Primary working directory: {_PATH}$",
        rf"^Current working directory: {_PATH}\Z",
        rf"(?:`|file: ){_QUOTED_PATH}[/\\]\.agents[/\\]skills\b",
    ),
    "codex-home": _patterns(rf"(?:`|file: ){_QUOTED_PATH}[/\\]skills[/\\]\.system\b"),
    "claude-home": _patterns(
        rf" at `{_QUOTED_PATH}[/\\]projects[/\\][\w-]+[/\\]memory\b",
        rf"^Contents of {_PATH}[/\\]CLAUDE\.md \(user's private",
    ),
    # Its name is random. Like a folder, a scripted model names the one of the run that it was recorded in.
    "plan-file": _patterns(r"\bplan\b[^\n/\\]{0,60}[/\\](?:[^\n]{0,500}?[/\\])?plans[/\\]([\w-]+\.md)\b"),
}
"""How the instructions or the runtime name a folder."""

DATES = _patterns(
    r"<current_date>(\d{4}-\d\d-\d\d)</current_date>",
    r"^ *(?:Today's date is|Today's date:|Current date:) (\d{4}-\d\d-\d\d|\w{3} \w{3} \d\d \d{4})\.?$",
)

_HEADER = r"\A(?:(?:Chunk ID:|Wall time|Exit code:|Process |Script )[^\n]*\n){0,3}?"
_RESULT = r'^\{(?=[^\n]*"wall_time_seconds")(?:"\w+": ?(?:"[^"\n]{0,40}"|[\w.<>-]+), ?)*?'

WALL_TIMES = _patterns(
    rf"{_HEADER}(?:Wall time:?|Duration:) {_NUMBER}(?: seconds)?$",
    rf'{_RESULT}"wall_time_seconds": ?{_NUMBER}(?=,.*"output":)',
    rf'\A\{{"output":.*"metadata": ?\{{"exit_code": ?-?\d+, ?"duration_seconds": ?{_NUMBER}\}}\}}\Z',
)
AGENT_TIMES = _patterns(r"\bduration_ms(?:: |>)(\d+)(?:</duration_ms>)?</usage>")
CHUNK_IDS = _patterns(r"\AChunk ID: (\w+)$", rf'{_RESULT}"chunk_id": ?"(\w+)"')
SESSION_IDS = _patterns(
    rf"{_HEADER}Process running with session ID (\d+)$", rf'{_RESULT}"session_id": ?(\d+)'
)
SESSION_ARGUMENTS = _patterns(r'\bsession_id"?: ?(\d+)\b')
CALL_IDS = _patterns(r"<tool-use-id>([\w-]+)</tool-use-id>")
AGENT_IDS = _patterns(r"(?:^agentId: |<task-id>)(\w{7,})")

_UUID = r"([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\b"
UUIDS = _patterns(rf"\b{_UUID}")
UUIDS_IN_PATHS = _patterns(rf"[/\\]{_UUID}")
