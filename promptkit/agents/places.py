"""How an agent tells the parity gate where it writes the values that differ between any two runs.

A body does not say which agent it imitates, so the gate looks for the wording of all agents in every body.
Each pattern is tied to the words around its value, and its one group is that value:

    Value("date", r"^Today is (\\d+ \\w+ \\d+)$", authors=("instructions",))
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

Author = Literal["user", "instructions", "developer", "runtime", "tool", "model"]
"""Who wrote a text. What a user wrote is never masked.

`runtime` is text that is known by an agent's wording. In the instructions, the tools and a later
`developer` or system message, the agent's words and the user's may stand side by side.
"""

CONTEXT: tuple[Author, ...] = ("instructions", "developer", "runtime")
PATH = r"((?:/|[A-Za-z]:[\\/]|\\\\)[^<>;|\n]{1,500}?)"
QUOTED_PATH = r"((?:/|[A-Za-z]:)[^`(;\n]{1,500}?)"


@dataclass(frozen=True)
class Wrapper:
    """A text that the agent sends in the user's name."""

    pattern: str
    """It is matched at the start of a text, and `.` crosses lines. Its groups are what no user wrote."""
    author: Author = "runtime"
    begins_turn: bool = False
    """Whether the agent may send it by itself. Otherwise it only comes with a prompt or a tool's result."""
    opens_run: bool = False
    """Whether every run begins with it, so that there it is the agent's even with no prompt after it."""


@dataclass(frozen=True)
class Insert:
    """Context that the agent may also add to another text, such as a tool's result."""

    opening: str
    user_text: str
    """A pattern whose group is what a user wrote inside it."""


@dataclass(frozen=True)
class Value:
    """A value that one run has and another has not."""

    mask: str
    pattern: str
    """It is looked for after the folders, so it may name one of those, as `<workspace>`."""
    authors: tuple[Author, ...]
    """It is masked only in the texts that these wrote."""
    is_name: bool = True
    """Whether it names one thing throughout a run. If not, it only has to stay as it was first sent."""


@dataclass(frozen=True)
class Places:
    wrappers: Sequence[Wrapper] = ()
    inserts: Sequence[Insert] = ()
    user_texts: Sequence[str] = ()
    """Patterns whose group is what a user wrote inside the agent's context or a tool's result."""
    values: Sequence[Value] = ()
    folders: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By mask, how the agent's context names a folder. That folder is then masked wherever it is named."""
    settings: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By mask, the values in an entry of `safeguards` that are masked whole, each as `key/inner_key`."""
    child_ids: Sequence[str] = ()
    """How it tells the model the id of a sub-agent or a task, which is then masked wherever it is named."""
