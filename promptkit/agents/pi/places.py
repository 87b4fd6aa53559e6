"""Where pi writes the values that differ between any two runs."""

from promptkit.agents.places import CONTEXT, PATH, Places, Value, Wrapper

PLACES = Places(
    wrappers=(
        Wrapper(r"(?:<conversation>|# Conversation)(\n\[(?:User|Assistant).*)", "tool", begins_turn=True),
    ),
    user_texts=(
        r'^<project_instructions path="[^\n]*">\n(.*?)^</project_instructions>',
        r"^\[User\]: (.*?)(?=^\[Assistant|^</conversation>|\Z)",
    ),
    folders={
        "workspace": (rf"<cwd>\n{PATH}\n</cwd>", rf"^Current working directory: {PATH}\Z"),
        "pi-home": (rf'^<project_instructions path="{PATH}[/\\]\.pi[/\\]agent[/\\]',),
    },
    values=(Value("date", r"^Current date: (\d{4}-\d\d-\d\d)$", CONTEXT),),
)
