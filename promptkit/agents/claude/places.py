"""Where Claude Code writes the values that differ between any two runs."""

from promptkit.agents.places import CONTEXT, PATH, QUOTED_PATH, Author, Insert, Places, Value, Wrapper

_REMINDERS = r"(?:<system-reminder>.*?</system-reminder>\s*)+"
_EVENT = r"(?:\[SYSTEM NOTIFICATION|The text below is the output of a hook)"
_TEMP_FOLDER = (
    r"(?:\A|: |`|<output-file>)((?:/|[A-Za-z]:\\)(?:(?! /)[^\n:]){0,200}?claude(?:-\d+)?)[/\\]<workspace>"
)
_FILE_HEADING = r"Contents of (?:/|[A-Za-z]:)[^\n]*:\n"
_USER_TEXT = (
    rf"^(?:{_FILE_HEADING}|The user sent a new message while you were working:)\n(.*?)"
    rf"(?=\n{_FILE_HEADING}\n|\n# currentDate\n|\nInstructions no longer present: |\n</system-reminder>|\Z)"
)
"""The body of a `CLAUDE.md` or its like, or a queued message."""
_TO_THE_END = r"(.*?)(?=\n<system-reminder>|\Z)"
_AFTER_TOOLS: tuple[Author, ...] = ("developer", "runtime", "tool")

PLACES = Places(
    wrappers=(
        Wrapper(rf"(?=<system-reminder>\n{_EVENT})({_REMINDERS})", begins_turn=True),
        Wrapper(rf"((?>{_REMINDERS}))(?=\S)", begins_turn=True),  # the prompt is in the same text
        Wrapper(f"({_REMINDERS})"),
        Wrapper(r"\[Image: source: ([^\n]+)\]\Z"),
        Wrapper(r"Base directory for this skill: ([^\n]+)"),
        Wrapper(r"This session is being continued from a previous(.*)", "developer", begins_turn=True),
        Wrapper(r"## Context Usage\n\n\*\*Model:(.*)", "developer"),
        Wrapper(r"(<(?:bash|local-command)-stdout>.*)", "tool", begins_turn=True),
        Wrapper(
            r"(?:\[SYSTEM NOTIFICATION.*?)?(<task-notification>.*</task-notification>)",
            "tool",
            begins_turn=True,
        ),
    ),
    inserts=(Insert("<system-reminder>", _USER_TEXT),),
    user_texts=(
        rf"\A(?:The user doesn't want|Permission for this).{{0,400}}? the user said:\n{_TO_THE_END}",
        rf"\A(?:User has answered your questions|Your questions have been answered): {_TO_THE_END}",
    ),
    folders={
        "workspace": (rf"<env>\n *Working directory: {PATH}$", rf"^ - Primary working directory: {PATH}$"),
        "claude-home": (
            rf" at `{QUOTED_PATH}[/\\]projects[/\\][\w-]+[/\\]memory\b",
            rf"^Contents of {PATH}[/\\]CLAUDE\.md \(user's private",
        ),
        # Its name is random. As with a folder, a scripted model names the one of the recorded run.
        "plan-file": (r"\bplan\b[^\n/\\]{0,60}[/\\](?:[^\n]{0,500}?[/\\])?plans[/\\]([\w-]+\.md)\b",),
    },
    values=(
        Value("date", r"^ *Today's date(?: is|:) (\d{4}-\d\d-\d\d)\.?$", CONTEXT),
        Value("temp-folder", _TEMP_FOLDER, (*CONTEXT, "tool")),
        Value("call-ids", r"<tool-use-id>([\w-]+)</tool-use-id>", _AFTER_TOOLS),
        Value(
            "wall-time", r"\bduration_ms(?:: |>)(\d+)(?:</duration_ms>)?</usage>", _AFTER_TOOLS, is_name=False
        ),
    ),
    settings={
        "account": [
            f"classifier_context/{key}" for key in ("home_dir", "user_identity", "rule_roots/userSettings")
        ]
    },
    child_ids=(r"(?:^agentId: |<task-id>|^Command running in background with ID: )(\w{7,})",),
)
