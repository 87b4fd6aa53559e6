"""Where opencode writes the values that differ between any two runs."""

from promptkit.agents.places import CONTEXT, PATH, Places, Value, Wrapper

PLACES = Places(
    wrappers=(Wrapper(r"Instructions from: ([^\n]+)"),),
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
