"""Where Claude Code writes the values that differ between any two runs."""

from promptkit.agents.places import CONTEXT, PATH, QUOTED_PATH, Insert, Places, Value, Wrapper

_REMINDERS = r"(?:<system-reminder>.*?</system-reminder>\s*)+"
_EVENT = r"(?:\[SYSTEM NOTIFICATION|The text below is the output of a hook)"
_TEMP_FOLDER = (
    r"(?:\A|: |<output-file>)((?:/|[A-Za-z]:\\)(?:(?! /)[^\n:]){0,200}?claude(?:-\d+)?)[/\\]<workspace>"
)
_FILE_HEADING = r"Contents of (?:/|[A-Za-z]:)[^\n]*:\n"
_USER_TEXT = (
    rf"^(?:{_FILE_HEADING}|The user sent a new message while you were working:)\n(.*?)"
    rf"(?=\n{_FILE_HEADING}\n|\n# currentDate\n|\nInstructions no longer present: |\n</system-reminder>|\Z)"
)
"""The body of a `CLAUDE.md` or its like, or a queued message."""

PLACES = Places(
    wrappers=(
        Wrapper(rf"(?=<system-reminder>\n{_EVENT})({_REMINDERS})", begins_turn=True),
        Wrapper(f"({_REMINDERS})"),
        Wrapper(r"\[Image: source: ([^\n]+)\]\Z"),
        Wrapper(r"Base directory for this skill: ([^\n]+)"),
        Wrapper(r"This session is being continued from a previous(.*)", begins_turn=True),
        Wrapper(r"(<(?:bash|local-command)-stdout>.*)", "tool", begins_turn=True),
        Wrapper(
            r"(?:\[SYSTEM NOTIFICATION.*?)?(<task-notification>.*</task-notification>)",
            "tool",
            begins_turn=True,
        ),
    ),
    inserts=(Insert("<system-reminder>", _USER_TEXT),),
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
        Value("temp-folder", _TEMP_FOLDER, ("runtime", "tool")),
        Value("call-ids", r"<tool-use-id>([\w-]+)</tool-use-id>", ("runtime", "tool")),
        Value(
            "wall-time",
            r"\bduration_ms(?:: |>)(\d+)(?:</duration_ms>)?</usage>",
            ("runtime", "tool"),
            is_name=False,
        ),
    ),
    child_ids=(r"(?:^agentId: |<task-id>|^Command running in background with ID: )(\w{7,})",),
)
