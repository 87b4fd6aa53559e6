"""Choose threads by time, project, agent, model and id."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING

from promptkit.agents.registry import agents
from promptkit.archive.catalog.families import ThreadSummary
from promptkit.archive.catalog.threads import Catalog
from promptkit.reading import match_id
from promptkit.records.errors import InputError, StrPath
from promptkit.wording.phrases import some

if TYPE_CHECKING:
    from promptkit.records.rebuilt import RequestInfo

_WINDOWS_PATH = re.compile(r"[a-zA-Z]:[\\/]|\\\\")
_PRODUCT_WORDS = re.compile(r"^(openai|anthropic)-|-?(code|cli)$")
_NAMES_LISTED = 8


@dataclass(frozen=True, kw_only=True)
class Filter:
    since: datetime | None = None
    until: datetime | None = None
    """The first moment left out. A time without a zone is local."""
    project: StrPath | None = None
    """A folder, which stands for everything below it too, or part of a project's path."""
    agent: str | None = None
    model: str | None = None
    """Part of a model's name."""
    thread: str | None = None

    def __post_init__(self) -> None:
        for name in ("project", "agent", "model", "thread"):
            if (value := getattr(self, name)) is not None and not os.fspath(value).strip():
                raise InputError(f"--{name} is empty")
        if (period := self.period()) and period[0] >= period[1]:
            raise InputError("--since is not before --until, so no time lies between them")

    def period(self) -> tuple[float, float] | None:
        if self.since is None and self.until is None:
            return None
        since = self.since.timestamp() if self.since else float("-inf")
        return since, self.until.timestamp() if self.until else float("inf")

    def takes_time(self, time: float | None) -> bool:
        period = self.period()
        return period is None or (time is not None and period[0] <= time < period[1])

    def takes_model(self, model: str | None) -> bool:
        return self.model is None or _name_key(self.model) in _name_key(model or "")

    def takes(self, request: "RequestInfo") -> bool:
        return self.takes_model(request.model) and self.takes_time(request.counted_at)

    def threads(self, catalog: Catalog) -> list[ThreadSummary]:
        """The threads that were under way in the period and match the rest, the latest first.

        Raises InputError for a name that nothing in the history bears, which is most likely a slip.
        """
        threads = list(catalog.threads.values())
        if self.thread is not None:
            threads = [catalog.threads[match_id(self.thread, list(catalog.threads))]]
        if self.agent is not None:
            names = _agents_named(self.agent, catalog)
            threads = [thread for thread in threads if thread.agent in names]
        if self.project is not None:
            projects = _projects_named(os.fspath(self.project), catalog)
            threads = [thread for thread in threads if thread.project in projects]
        if self.model is not None:
            models = self._models_named(catalog)
            threads = [thread for thread in threads if any(one.model in models for one in thread.buckets)]
        if period := self.period():
            threads = [thread for thread in threads if _overlaps(thread, *period)]
        if not threads and self.since and self.since.timestamp() > datetime.now().timestamp():
            raise InputError("--since lies in the future, so nothing can match")
        if not threads:
            catalog.problems.add(f"the filters match no thread; there are {len(catalog.threads):,} in all")
        return threads

    def _models_named(self, catalog: Catalog) -> set[str | None]:
        used = {bucket.model for thread in catalog.threads.values() for bucket in thread.buckets}
        if not (taken := set(filter(self.takes_model, used))):
            raise _none_named("model", self.model, used)
        return taken


def _agents_named(wanted: str, catalog: Catalog) -> set[str]:
    """An agent also goes by its product's name: `Claude Code`, `openai-codex`."""
    present = {thread.agent for thread in catalog.threads.values()}
    names, typed = {*present, *agents()}, _name_key(wanted)
    taken = {name for name in names if _name_key(name) == typed}
    taken = taken or {name for name in names if _name_key(name) == _PRODUCT_WORDS.sub("", typed)}
    if not taken:
        raise _none_named("agent", wanted, present)
    return taken


def _projects_named(wanted: str, catalog: Catalog) -> set[str]:
    """A folder that exists is no slip, though no thread may have run in it yet."""
    present = {thread.project for thread in catalog.threads.values()}
    taken = {project for project in present if project and _in_project(project, wanted)}
    if not taken and not os.path.isdir(os.path.expanduser(wanted)):
        raise _none_named("project", wanted, present)
    return taken


def _none_named(what: str, wanted: str | None, present: Iterable[str | None]) -> InputError:
    known = some(sorted(filter(None, present)), _NAMES_LISTED) or "none"
    return InputError(f"--{what} {wanted} matches no {what} in this history, which has {known}")


@cache
def _name_key(name: str) -> str:
    """People write `Opus 4.6` for `claude-opus-4-6`."""
    return re.sub(r"[\s._]", "-", name.strip().casefold())


@cache
def project_key(project: str) -> str:
    r"""One spelling of a folder: on Windows, `\\?\C:\x`, `C:\x` and `c:/X/` are the same."""
    if _WINDOWS_PATH.match(project):
        plain = project.replace("\\\\?\\UNC\\", "\\\\").removeprefix("\\\\?\\")
        project = plain.replace("\\", "/").casefold()
    return project.rstrip("/") or project


def _in_project(project: str, wanted: str) -> bool:
    if _WINDOWS_PATH.match(wanted) or wanted.startswith("/"):
        folder = wanted
    elif wanted.startswith("~") or wanted.replace("\\", "/").partition("/")[0] in (".", ".."):
        folder = os.path.abspath(os.path.expanduser(wanted))
    else:
        return wanted.replace("\\", "/").rstrip("/").casefold() in project_key(project).casefold()
    # An agent saves its folder with links resolved.
    spellings = (project_key(spelling).rstrip("/") + "/" for spelling in (folder, os.path.realpath(folder)))
    return (project_key(project) + "/").startswith(tuple(spellings))


def _overlaps(thread: ThreadSummary, since: float, until: float) -> bool:
    ends = [
        thread.started,
        thread.updated,
        *(time for one in thread.buckets for time in (one.first, one.last)),
    ]
    times = [time for time in ends if time is not None]
    return bool(times) and max(times) >= since and min(times) < until
