"""Survey one file, going on from where an earlier survey stopped if the file has only grown."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import cache, reduce
from io import BufferedReader
from itertools import chain
from operator import or_
from pathlib import Path
from typing import Any, BinaryIO, Generic, TypeVar, cast

from msgspec import Struct

from promptkit.agents.agent import Surveyor
from promptkit.agents.discovery import detect, format_from_start
from promptkit.agents.registry import agents
from promptkit.archive.catalog.checksums import SummedFile
from promptkit.archive.catalog.families import ABSENT, Stamp, stamp_of
from promptkit.archive.catalog.store import unpack
from promptkit.files.lines import scan_batches
from promptkit.files.streams import open_decoded, open_forward
from promptkit.records.errors import InputError, Problem, Problems

Survey = TypeVar("Survey", bound=Any)

_START_BYTES = 4 << 10
_LINES_NAME = re.compile(r"(.*)\.jsonl(\.zst|\.gz)?")


class _Bookmark(Struct, array_like=True):
    """The end of the last line read."""

    offset: int
    line: int


class FileSurvey(Struct, Generic[Survey], array_like=True):
    path: str
    stamp: Stamp
    format: str | None = None
    survey: Survey | None = None
    """None for other formats, which are read as threads."""
    damage: list[Problem] = []
    bookmark: _Bookmark | None = None
    checksum: int | None = None
    """None if the file was written to while it was read."""
    related: list[str] = []
    """Files that share one of these names are counted together."""

    def report(self, problems: Problems) -> None:
        for problem in self.damage:
            problems.add(problem.cause, problem.path, problem.line)
        if self.survey:
            problems.count_unknown(self.path, Counter(self.survey.unknown))


@cache
def surveyors() -> Mapping[str | None, Surveyor]:
    """By format, for the agents that have one."""
    return {name: surveyor for name, agent in agents().items() if (surveyor := agent.surveyor())}


def unpack_survey(packed: bytes) -> FileSurvey[Any]:
    return unpack(packed, _stored_type())


@cache
def _stored_type() -> type[FileSurvey[Any]]:
    surveys = reduce(or_, (surveyor.Survey for surveyor in surveyors().values()))
    return FileSurvey[surveys]  # type: ignore[valid-type]


def survey_file(path: str, earlier: FileSurvey[Any] | None = None) -> FileSurvey[Any]:
    """A file that cannot be read gives a survey that says so, and is tried again next time."""
    problems = Problems()
    try:
        file: FileSurvey[Any] = FileSurvey(path, stamp_of(path))
        if earlier and earlier.stamp == file.stamp:
            return earlier
        _read(file, earlier, problems)
        if not file.format and file.stamp[0] and _is_named_like_history(path):
            problems.add("is named like a history file, but holds no record that promptkit knows", path)
    except (InputError, OSError) as error:
        cause = error.cause if isinstance(error, InputError) else f"cannot be read: {error.strerror}"
        return FileSurvey(path, ABSENT, damage=[Problem(cause, path)])
    file.damage += problems
    return file


def _read(file: FileSurvey[Any], earlier: FileSurvey[Any] | None, problems: Problems) -> None:
    """Most files are plain, and one opening of such a file serves to recognise, survey and sum it."""
    path, size = file.path, file.stamp[0]
    with ExitStack() as streams:
        stream = streams.enter_context(open_forward(path, Problems()))
        file.format = format_from_start(stream.read(_START_BYTES), Path(path)) or detect(path)
        if file.format is None:
            return
        is_plain = stream.seekable()
        summed = SummedFile(
            cast(BufferedReader, stream if is_plain else streams.enter_context(open(path, "rb"))), size
        )
        if surveyor := surveyors().get(file.format):
            if earlier and (earlier.format, earlier.checksum) != (
                file.format,
                summed.checksum(earlier.stamp[0]),
            ):
                earlier = None
            if not is_plain:
                stream = streams.enter_context(open_decoded(path, problems))
            _read_on(file, earlier, cast(BinaryIO, summed) if is_plain else stream, problems)
            surveyor.read_header(file.survey, stream, path, problems)
            names = surveyor.related(path, file.survey)
        else:
            names = agent.related(Path(path)) if (agent := agents().get(file.format)) else {""}
        file.related = [f"{file.format}:{name}" for name in names]
        checksum = summed.checksum(size)
    if stamp_of(path) == file.stamp:
        file.checksum = checksum


def _read_on(
    file: FileSurvey[Any], earlier: FileSurvey[Any] | None, stream: BinaryIO, problems: Problems
) -> None:
    if earlier and earlier.survey and earlier.bookmark:
        survey, end, file.damage = earlier.survey, earlier.bookmark, earlier.damage
    else:
        survey, end = surveyors()[file.format].Survey(), _Bookmark(0, 0)

    def batches() -> Iterator[list[Any]]:
        stream.seek(end.offset)
        found = scan_batches(stream, file.path, problems, survey.shape, first_line=end.line + 1)
        for line, records in found:
            end.line = line
            yield records
        end.offset = stream.tell()

    survey.take(chain.from_iterable(batches()))
    file.survey = survey
    # An unfinished last line will read differently once more is written.
    stream.seek(max(0, end.offset - 1))
    if stream.readline(1) == b"\n":
        file.bookmark = end


def _is_named_like_history(path: str) -> bool:
    named = _LINES_NAME.fullmatch(os.path.basename(path))
    return bool(named and any(one.is_named_like_history(named[1]) for one in surveyors().values()))
