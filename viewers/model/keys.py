"""Every command with its keys. The bindings, the hints, the help and the palette all come from here."""

from typing import NamedTuple


class Command(NamedTuple):
    keys: str
    """Textual's names for them, separated by commas."""
    shown: str
    """The keys as people write them; the first is the one that hints name."""
    help: str


GROUPS = {
    "Move": {
        "down": Command("j,down", "j ↓", "Down"),
        "up": Command("k,up", "k ↑", "Up"),
        "page_down": Command("ctrl+d,ctrl+f,pagedown", "^d pgdn", "Down a page"),
        "page_up": Command("ctrl+u,ctrl+b,pageup", "^u pgup", "Up a page"),
        "top": Command("g,home", "g home", "To the start"),
        "bottom": Command("G,end", "G end", "To the end"),
        "previous": Command("h,left", "← h", "Previous request, prompt or section"),
        "next": Command("l,right", "→ l", "Next request, prompt or section"),
        "previous_section": Command("left_square_bracket", "[", "Previous prompt, item or section"),
        "next_section": Command("right_square_bracket", "]", "Next prompt, item or section"),
        "focus": Command("tab", "tab", "Move to the next pane"),
        "open": Command("enter", "enter", "Open what is selected"),
        "back": Command("escape,backspace", "esc", "Go back, or clear the search"),
    },
    "Find": {
        "find": Command("slash", "/", "Find in this pane, or filter the threads"),
        "find_next": Command("n", "n", "Next match"),
        "find_previous": Command("N", "N", "Previous match"),
        "search": Command("s,ctrl+k", "s ^k", "Search all threads"),
        "sort": Command("S", "S", "Sort the threads by time, cost, tokens or requests"),
        "go_to": Command("colon,ctrl+g", ": ^g", "Go to a request by number, or a thread by id"),
    },
    "Look at a thread": {
        "transcript": Command("t", "t", "Show the transcript"),
        "inspect": Command("i", "i", "Inspect the request behind what is selected"),
        "chart": Command("c", "c", "Context chart: the size of each request"),
        "sources": Command("dollar_sign", "$", "Costs: the sources and steps that cost the most"),
        "findings": Command("f", "f", "Findings: cache losses, compactions and steering"),
        "zoom_in": Command("plus,equals_sign", "+ =", "Zoom in on the chart"),
        "zoom_out": Command("minus", "-", "Zoom out"),
        "depth": Command("d", "d", "Depth: prompts, replies, tools or everything"),
        "verbatim": Command("v", "v", "Show replies and tool input as written, or rendered"),
        "child": Command("o", "o", "Follow the next child thread"),
        "family": Command("O", "O", "List this thread's family: parents, forks and children"),
        "parent": Command("p", "p", "Open the parent thread"),
        "follow": Command("F", "F", "Stop or resume following the file"),
    },
    "Inspect a request": {
        "tab_1": Command("1", "1", "Origins: where each piece came from"),
        "tab_2": Command("2", "2", "Diff: the change from the previous request, and the cache break"),
        "tab_3": Command("3", "3", "Framing: native beside public"),
        "tab_4": Command("4", "4", "JSON: the raw body"),
        "tab_5": Command("5", "5", "Recorded: rebuilt beside captured, with the verdict"),
        "base": Command("b", "b", "Choose the request to diff against"),
        "copy_request": Command("Y", "Y", "Copy the request as JSON"),
    },
    "Anywhere": {
        "fold": Command("space", "space", "Unfold or fold what is selected"),
        "fold_all": Command("z", "z", "Unfold or fold everything"),
        "copy": Command("y", "y", "Copy what is selected"),
        "copy_place": Command("ctrl+y", "^y", "Copy the file and line of what is selected"),
        "zoom": Command("x", "x", "Give this pane the whole screen, or give it back"),
        "threads": Command("T", "T", "List the threads"),
        "warnings": Command("w", "w", "Warnings about damaged files"),
        "theme": Command("ctrl+t", "^t", "Switch between the dark and light themes"),
        "command_palette": Command("ctrl+p", "^p", "Command palette"),
        "help": Command("question_mark", "?", "Help"),
        "suspend": Command("ctrl+z", "^z", "Suspend to the shell"),
        "quit": Command("q,ctrl+c", "q ^c", "Quit"),
    },
}
COMMANDS = {name: command for group in GROUPS.values() for name, command in group.items()}
