"""Choose threads by time, project, agent, model and id."""

import os
import re
from dataclasses import dataclass
from datetime import datetime
from functools import cache

from promptkit.archive.catalog.families import Summary
from promptkit.archive.catalog.threads import Catalog
from promptkit.reading import match_id
from promptkit.records.errors import StrPath

_WINDOWS_PATH = re.compile(r"[a-zA-Z]:[\\/]|\\\\")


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

    def period(self) -> tuple[float, float] | None:
        if self.since is None and self.until is None:
            return None
        since = self.since.timestamp() if self.since else float("-inf")
        return since, self.until.timestamp() if self.until else float("inf")

    def takes_time(self, time: float | None) -> bool:
        period = self.period()
        return period is None or (time is not None and period[0] <= time < period[1])

    def takes_model(self, model: str | None) -> bool:
        return self.model is None or self.model.casefold() in (model or "").casefold()

    def threads(self, catalog: Catalog) -> list[Summary]:
        """The threads that were under way in the period and match the rest, the latest first."""
        threads = list(catalog.threads.values())
        if self.thread is not None:
            threads = [catalog.threads[match_id(self.thread, list(catalog.threads))]]
        if self.agent is not None:
            threads = [thread for thread in threads if thread.agent.casefold() == self.agent.casefold()]
        if self.project is not None:
            threads = [thread for thread in threads if _in_project(thread.project, os.fspath(self.project))]
        if self.model is not None:
            threads = [
                thread for thread in threads if any(self.takes_model(one.model) for one in thread.buckets)
            ]
        if period := self.period():
            threads = [thread for thread in threads if _overlaps(thread, *period)]
        return threads


@cache
def project_key(project: str) -> str:
    r"""One spelling of a folder: on Windows, `\\?\C:\x`, `C:\x` and `c:/X/` are the same."""
    if _WINDOWS_PATH.match(project):
        plain = project.replace("\\\\?\\UNC\\", "\\\\").removeprefix("\\\\?\\")
        project = plain.replace("\\", "/").casefold()
    return project.rstrip("/") or project


def _in_project(project: str | None, wanted: str) -> bool:
    if project is None:
        return False
    if _WINDOWS_PATH.match(wanted) or wanted.startswith("/"):
        folder = wanted
    elif wanted.startswith("~") or wanted.replace("\\", "/").partition("/")[0] in (".", ".."):
        folder = os.path.abspath(os.path.expanduser(wanted))
    else:
        return wanted.replace("\\", "/").rstrip("/").casefold() in project_key(project).casefold()
    return (project_key(project) + "/").startswith(project_key(folder).rstrip("/") + "/")


def _overlaps(thread: Summary, since: float, until: float) -> bool:
    ends = [
        thread.started,
        thread.updated,
        *(time for one in thread.buckets for time in (one.first, one.last)),
    ]
    times = [time for time in ends if time is not None]
    return bool(times) and max(times) >= since and min(times) < until
