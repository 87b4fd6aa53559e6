"""Where Codex writes the values that differ between any two runs."""

from promptkit.agents.places import CONTEXT, QUOTED_PATH, Places, Value, Wrapper

_NUMBER = r"(\d+(?:\.\d+)?(?:e-?\d+)?)"
# A command's output follows a header of lines, or comes inside a JSON object.
_HEADER = r"\A(?:(?:Chunk ID:|Wall time|Exit code:|Process |Script )[^\n]*\n){0,3}?"
_OBJECT = r'^\{(?=[^\n]*"wall_time_seconds")(?:"\w+": ?(?:"[^"\n]{0,40}"|[\w.<>-]+), ?)*?'
_SESSION_IDS = (rf"{_HEADER}Process running with session ID (\d+)$", rf'{_OBJECT}"session_id": ?(\d+)')
_CHUNK_IDS = (r"\AChunk ID: (\w+)$", rf'{_OBJECT}"chunk_id": ?"(\w+)"')
_WALL_TIMES = (
    rf"{_HEADER}(?:Wall time:?|Duration:) {_NUMBER}(?: seconds)?$",
    rf'{_OBJECT}"wall_time_seconds": ?{_NUMBER}(?=,.*"output":)',
    rf'\A\{{"output":.*"metadata": ?\{{"exit_code": ?-?\d+, ?"duration_seconds": ?{_NUMBER}\}}\}}\Z',
)
_SKILLS = r"\n## Skills\n(?:These skills are|A skill is a set)"
_TEMP_ROOT = r"writable roots are (?:`[^`\n]+`, )*?`([^`<\n]+[/\\](?:tmp|Temp|T))/?`"
_XML_PATH = r"((?:/|[A-Za-z]:[\\/]|\\\\)(?:&\w+;|[^<>;|\n]){1,500}?)"

PLACES = Places(
    wrappers=(
        Wrapper(r"(<environment_context>.*?</environment_context>)", opens_run=True),
        Wrapper(rf"# AGENTS\.md instructions for ([^\n]+)(?:.*({_SKILLS}.*))?"),
        Wrapper(r"<skill>\n<name>[^\n]*\n<path>([^\n]+)"),
        Wrapper(r'<image name=[^\n]* path="([^"\n]+)">\Z'),
        Wrapper(r'<hook_prompt hook_run_id="([^"\n]+)">', begins_turn=True),
        Wrapper(r"(<subagent_notification>.*</subagent_notification>)", "tool", begins_turn=True),
        Wrapper(r"<user_shell_command>.*?</command>\n<result>\n(.*)", "tool", begins_turn=True),
    ),
    folders={
        "workspace": (rf"<cwd>{_XML_PATH}</cwd>", rf"(?:`|file: ){QUOTED_PATH}[/\\]\.agents[/\\]skills\b"),
        "codex-home": (rf"(?:`|file: ){QUOTED_PATH}[/\\]skills[/\\]\.system\b",),
    },
    values=(
        Value("date", r"<current_date>(\d{4}-\d\d-\d\d)</current_date>", CONTEXT),
        Value("temp-folder", _TEMP_ROOT, CONTEXT),
        *(Value("process-ids", pattern, ("tool",)) for pattern in _SESSION_IDS),
        Value("process-ids", r'\bsession_id"?: ?(\d+)\b', ("model",)),
        *(Value("process-ids", pattern, ("tool",), is_name=False) for pattern in _CHUNK_IDS),
        *(Value("wall-time", pattern, ("tool",), is_name=False) for pattern in _WALL_TIMES),
    ),
)
