"""Where pi writes the values that differ between any two runs."""

from promptkit.agents.places import CONTEXT, PATH, Places, Value

PLACES = Places(
    folders={
        "workspace": (rf"<cwd>\n{PATH}\n</cwd>", rf"^Current working directory: {PATH}\Z"),
        "pi-home": (rf'^<project_instructions path="{PATH}[/\\]\.pi[/\\]agent[/\\]',),
    },
    values=(Value("date", r"^Current date: (\d{4}-\d\d-\d\d)$", CONTEXT),),
)
