"""Take a real Codex through a scripted conversation, in a scratch home, to see what it sends.

A role is a generator for one thread. It is sent that thread's requests, and yields each response's items.
"""

import re
import tempfile
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from promptkit.agents.codex.prompt.pin import scratch_folders
from promptkit.inventory.probe import ToolSetting, scripted_thread
from promptkit.inventory.stub import plain_answer, response_events
from promptkit.records.values import JsonObject, as_objects, as_text

Role = Generator[list[JsonObject], JsonObject, None]
Roles = Mapping[str, Callable[[JsonObject], Role]]
"""By the name in a thread's task, what makes its role from its first request."""

TASK, ANSWER, SKILL = "promptkit task", "promptkit answer", "promptkit-skill"
SKILL_TEXT = "---\ndescription: promptkit\n---\npromptkit steps"


class Rehearsal:
    """A thread plays the role that its task names. One with no role left just answers."""

    def __init__(self, scratch: Path, roles: Roles) -> None:
        self.home, self.workspace = scratch_folders(scratch)
        self.skill_file = self.workspace / ".agents" / "skills" / SKILL / "SKILL.md"
        self.skill_file.parent.mkdir(parents=True)
        self.skill_file.write_bytes(SKILL_TEXT.encode())
        self.requests: dict[str, list[JsonObject]] = {}
        self._roles = roles
        self._playing: dict[str, Role] = {}

    def respond(self, body: JsonObject) -> list[JsonObject]:
        said = (part.get("text") for item in body["input"] for part in as_objects(item.get("content")))
        name = re.findall(rf"{TASK} (\w+)", " ".join(map(as_text, said)))[-1]
        self.requests.setdefault(name, []).append(body)
        items = [plain_answer(body, ANSWER)]
        with suppress(
            StopIteration, LookupError, ValueError
        ):  # the role is over, or this Codex cannot play it
            if name in self._playing:
                items = self._playing[name].send(body)
            elif name in self._roles:
                self._playing[name] = self._roles[name](body)
                items = next(self._playing[name])
        return response_events("resp_rehearsal", items)


@contextmanager
def rehearsed(binary: Path, setting: ToolSetting, roles: Roles) -> Iterator[Rehearsal]:
    """The thread `root` takes a turn that names a skill, is compacted, and takes another as `after`."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        run = Rehearsal(Path(scratch), roles)
        with scripted_thread(binary, setting, run.respond, run.home, run.workspace) as (codex, thread):
            codex.run_turn(thread, f"{TASK} root ${SKILL}")
            codex.request("thread/compact/start", threadId=thread)
            codex.await_turn(thread)
            codex.run_turn(thread, f"{TASK} after")
        yield run


def output_of(call: JsonObject, body: JsonObject) -> list[str]:
    """The texts that answer a call. Raises LookupError if the request has none."""
    for item in body["input"]:
        if item.get("call_id") == call["call_id"] and "output" in item:
            output = item["output"]
            return [output] if isinstance(output, str) else [as_text(part.get("text")) for part in output]
    raise LookupError(call["call_id"])
