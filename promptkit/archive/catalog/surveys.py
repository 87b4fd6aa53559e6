"""Survey one file, going on from where an earlier survey stopped if the file has only grown."""

import io
import os
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cache, reduce
from itertools import chain
from operator import or_
from typing import Any, BinaryIO, Generic, TypeVar

from msgspec import Struct

from promptkit.agents.agent import Surveyor
from promptkit.agents.discovery import detect
from promptkit.agents.registry import agents
from promptkit.archive.catalog.families import Stamp, stamp_of
from promptkit.archive.catalog.store import pack, unpack
from promptkit.files.lines import scan_batches
from promptkit.files.streams import open_decoded
from promptkit.records.errors import InputError, Problem, Problems

Survey = TypeVar("Survey", bound=Any)

_EDGE_BYTES = 4 << 10
_LINES_NAME = re.compile(r"(.*)\.jsonl(\.zst|\.gz)?")
_NEVER_CURRENT: Stamp = (-1, 0, 0)


class _Bookmark(Struct, array_like=True):
    """The end of the last line read, with a checksum of the file's start and of what precedes that end."""

    offset: int
    line: int
    checksum: int


class FileSurvey(Struct, Generic[Survey], array_like=True):
    path: str
    stamp: Stamp
    format: str | None = None
    survey: Survey | None = None
    """None for other formats, which are read as threads."""
    damage: list[Problem] = []
    bookmark: _Bookmark | None = None

    def related(self) -> set[str]:
        """Files that share one of these names are counted together."""
        if self.format and self.survey:
            names = surveyors()[self.format].related(self.path, self.survey)
        else:
            names = {""} if self.format else set()
        return {f"{self.format}:{name}" for name in names}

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


def survey_packed(task: tuple[str, bytes | None]) -> tuple[str, str | None, set[str], bytes]:
    """`survey_file` for another process: it takes a path with its earlier survey, if any."""
    path, earlier = task
    file = survey_file(path, unpack_survey(earlier) if earlier else None)
    return path, file.format, file.related(), pack(file)


def survey_file(path: str, earlier: FileSurvey[Any] | None = None) -> FileSurvey[Any]:
    """A file that cannot be read gives a survey that says so, and is tried again next time."""
    problems = Problems()
    try:
        file: FileSurvey[Any] = FileSurvey(path, stamp_of(path))
        if earlier and earlier.stamp == file.stamp:
            return earlier
        file.format = detect(path)
        if file.format in surveyors():
            with open_decoded(path, problems) as stream:
                _read_on(file, earlier, stream, problems)
        elif not file.format and file.stamp[0] and _is_named_like_history(path):
            problems.add("is named like a history file, but holds no record that promptkit knows", path)
    except (InputError, OSError) as error:
        cause = error.cause if isinstance(error, InputError) else f"cannot be read: {error.strerror}"
        return FileSurvey(path, _NEVER_CURRENT, damage=[Problem(cause, path)])
    file.damage += problems
    return file


def _read_on(
    file: FileSurvey[Any], earlier: FileSurvey[Any] | None, stream: BinaryIO, problems: Problems
) -> None:
    surveyor = surveyors()[file.format]
    survey = surveyor.Survey()
    end = _Bookmark(0, 0, 0)
    if earlier and earlier.survey and earlier.bookmark and _has_only_grown(earlier, file, stream):
        survey, end, file.damage = earlier.survey, earlier.bookmark, earlier.damage

    def batches() -> Iterator[list[Any]]:
        stream.seek(end.offset)
        found = scan_batches(stream, file.path, problems, survey.shape, first_line=end.line + 1)
        for line, records in found:
            end.line = line
            yield records
        end.offset = stream.tell()

    survey.take(chain.from_iterable(batches()))
    # An unfinished last line will read differently once more is written.
    if _bytes_before(stream, end.offset, 1) == b"\n":
        file.bookmark = _Bookmark(end.offset, end.line, _checksum(stream, end.offset))
    surveyor.read_header(survey, stream, file.path, problems)
    file.survey = survey


def _is_named_like_history(path: str) -> bool:
    named = _LINES_NAME.fullmatch(os.path.basename(path))
    return bool(named and any(one.is_named_like_history(named[1]) for one in surveyors().values()))


def _has_only_grown(earlier: FileSurvey[Any], file: FileSurvey[Any], stream: BinaryIO) -> bool:
    mark = earlier.bookmark
    if mark is None or earlier.format != file.format or file.stamp[0] <= earlier.stamp[0]:
        return False
    return stream.seek(0, io.SEEK_END) >= mark.offset and _checksum(stream, mark.offset) == mark.checksum


def _checksum(stream: BinaryIO, end: int) -> int:
    edges = (_bytes_before(stream, offset, _EDGE_BYTES) for offset in (min(end, _EDGE_BYTES), end))
    return zlib.crc32(b"".join(edges))


def _bytes_before(stream: BinaryIO, offset: int, size: int) -> bytes:
    start = stream.seek(max(0, offset - size))
    return stream.read(offset - start)
