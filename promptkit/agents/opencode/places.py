"""Where opencode writes the values that differ between any two runs."""

from promptkit.agents.places import CONTEXT, PATH, Places, Value, Wrapper

_FILE_HEADING = r"Instructions from: (?:/|[A-Za-z]:|https?:)[^\n]*\n"
# Nothing closes an instruction file, so it ends where a section opens that may follow it.
_AFTER_FILE = (
    rf"{_FILE_HEADING}|Skills provide specialized|Today's date: [^\n]+\n\nHere is some useful"
    r"|<env>\n *Working directory: |</system-reminder>"
)

PLACES = Places(
    wrappers=(
        Wrapper(r"Instructions from: ([^\n]+)"),
        Wrapper(r"Here is the conversation so far:\n\n<conversation>(\n.*)", "tool", begins_turn=True),
    ),
    user_texts=(
        rf"^{_FILE_HEADING}(.*?)(?=^(?:{_AFTER_FILE})|\Z)",
        r"^\[User\]: (.*?)(?=^\[Assistant|^</conversation>|\Z)",
    ),
    folders={
        "workspace": (rf"<env>\n *Working directory: {PATH}$",),
        "opencode-home": (rf"^Instructions from: {PATH}[/\\]\.config[/\\]opencode[/\\]",),
    },
    values=(
        Value("date", r"^ *Today's date: (\w{3} \w{3} \d\d \d{4})$", CONTEXT),
        Value(
            "temp-folder",
            rf"(?:^Use `|^ *Prefer ){PATH}[/\\]opencode(?:` for| over generic system) temporary",
            CONTEXT,
        ),
    ),
)
