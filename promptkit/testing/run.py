"""One test's run: played from its file or recorded into it, and judged when the test has ended."""

import re
import warnings
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import pytest

from promptkit.agents.discovery import detect
from promptkit.compare.diff.result import Diff
from promptkit.explain.cache import Cause
from promptkit.files.formats import Format
from promptkit.files.writing import write_file
from promptkit.reading import read
from promptkit.records.errors import InputError, MismatchError, PromptkitError, StrPath
from promptkit.records.values import JsonObject, as_objects, compact, loads, text_hash
from promptkit.secrets.replacing import Secrets
from promptkit.serving.player import Player
from promptkit.serving.proxy import CLIENT_LEFT, Proxy
from promptkit.spending.bill import cache_breaks
from promptkit.testing.blessing import blessed
from promptkit.testing.stored import SUFFIX, exchanges_in, read_run, redacted, to_yaml, write_journal

_FLAG = "--promptkit-record"
_LONGEST_NAME = 100


class PlayedRun:
    """What the `promptkit_run` fixture gives a test. The SDKs' environment variables are set too."""

    base_url: str
    """For an OpenAI client."""
    anthropic_base_url: str
    environment: dict[str, str]
    """The variables that point a program here."""
    journal: Path
    """This run's own journal, which is whole once the test has ended or `assert_cache_intact` was called."""

    def __init__(self, server: Player | Proxy, journal: Path) -> None:
        self._serving = ExitStack()
        self._serving.enter_context(server)
        self.base_url, self.anthropic_base_url = server.openai_base_url, server.anthropic_base_url
        self.environment, self.journal = server.environment(), journal

    def assert_cache_intact(self, *allowed: Cause) -> None:
        """Fail if a request changed what the one before it in its thread had sent. Call it last.

        `allowed` names the causes that you mean, such as `compaction`.
        """
        __tracebackhide__ = True
        self.close()
        exchanges = exchanges_in(self.journal)
        if not exchanges:
            raise MismatchError("the test made no model request, so there is no cache to keep")
        # The usage that is played back belongs to the recorded requests, so only these requests may speak.
        for exchange in exchanges:
            exchange["reply"] |= {"usage": None, "details": {}}
        threads = read(write_journal(exchanges, self.journal.with_name("cache.jsonl"))).threads
        if len(threads) > 1 and all(len(thread.requests()) == 1 for thread in threads):
            lack = f"none of the {len(threads)} requests continues another, so no prefix was compared"
            warnings.warn(lack, stacklevel=2)
        breaks = [
            f"thread {thread.info.id}, request {one.index} ({one.cause}): {one.explanation}"
            for thread in threads
            for one in cache_breaks(thread)
            if one.state == "broken" and not {one.cause, *one.also} <= set(allowed)
        ]
        if breaks:
            raise MismatchError("\n".join(["a request breaks the cached prefix", *breaks]))

    def close(self) -> None:
        self._serving.close()


@dataclass(frozen=True, slots=True, kw_only=True)
class _Options:
    """The arguments of the `promptkit` marker."""

    run: StrPath | None = None
    accept: StrPath | None = None
    allow_hosts: Sequence[str] = ()
    redact: bool = True


class _RunFile:
    """The file of a test's run, with the server that plays it or records it."""

    def __init__(
        self, path: Path, options: _Options, scratch: Path, folders: Mapping[str, str], *, records: bool
    ) -> None:
        """`folders` differ from run to run. Each is stored as its key."""
        self._folders = folders
        self._path, self._scratch, self._records, self._redacts = path, scratch, records, options.redact
        self._is_stored_run = path.suffix == SUFFIX and not (path.is_file() and detect(path) == Format.VCR)
        self._played = scratch / "stored.jsonl" if self._is_stored_run else path
        self._new_text: str | None = None
        self._new_secrets: dict[str, int] = {}
        self.journal = scratch / "run.jsonl"
        self.server: Player | Proxy
        if path.exists():
            if self._is_stored_run:
                self._stored = read_run(path)
                write_journal(_with_replaced(self._stored, folders.items()), self._played)
            self.server = Player(
                self._played, accept=options.accept, journal=self.journal, allow_hosts=options.allow_hosts
            )
        elif not self._is_stored_run:
            raise InputError("there is no such run; check the marker", path)
        elif records:
            self.server = Proxy(self.journal)
        else:
            raise InputError(f"there is no such run; record it from the provider with `pytest {_FLAG}`", path)

    def has_drifted(self) -> bool:
        """Whether the requests so far fail the test, whatever may follow them."""
        return not self._records and isinstance(self.server, Player) and self.server.has_drifted()

    def conclude(self, *, passed: bool) -> None:
        """Prepare what is to be stored. Raises PromptkitError with any reason to fail the test."""
        if isinstance(self.server, Player):
            self._judge(self.server, may_bless=self._records and passed)
        elif passed:
            # A test may mean to cancel a stream.
            if problems := [one for one in self.server.problems if not one.cause.endswith(CLIENT_LEFT)]:
                raise MismatchError(f"{self._path} was not stored: {problems[0].cause}")
            if paths := sorted(self.server.unrecorded):
                remedy = "only model requests are played, so give the test a stand-in for that call"
                warnings.warn(f"{self._path} lacks the POST to {paths[0]}; {remedy}", stacklevel=1)
            lack = "was not stored: no model request came. Is the client made after the fixture?"
            self._new_text = to_yaml(self._exchanges({}, lack))

    def store(self) -> None:
        if self._new_text is not None:
            write_file(self._path, self._new_text)
        if self._new_secrets:
            kinds = ", ".join(f"{count} {kind}" for kind, count in self._new_secrets.items())
            remedy = "if they are made up, and the test needs them, mark it with `promptkit(redact=False)`"
            warnings.warn(f"{self._path} holds placeholders for secrets ({kinds}); {remedy}", stacklevel=1)

    def _judge(self, player: Player, *, may_bless: bool) -> None:
        result = player.result()
        try:
            result.raise_for_mismatch()
        except MismatchError as error:
            if not may_bless or not self._is_stored_run or result.only_second:
                drift = Secrets(earlier=player.secrets).hide(str(error))  # it may end up in a public log
                raise MismatchError(self._report(drift, result)) from None
            played = self._exchanges(player.secrets, "was not changed, since the test made no model request.")
            self._new_text = blessed(self._stored, played, self._scratch)

    def _exchanges(self, earlier_secrets: Mapping[str, str], lack: str) -> list[JsonObject]:
        """What the test sent and received, fit to be stored. `lack` is the message if there is nothing."""
        names = ((folder, name) for name, folder in self._folders.items())
        exchanges = _with_replaced(exchanges_in(self.journal), names)
        if not exchanges:
            raise MismatchError(f"{self._path} {lack}")
        if self._redacts:
            exchanges, self._new_secrets = redacted(exchanges, earlier_secrets)
        return exchanges

    def _report(self, drift: str, result: Diff) -> str:
        if not self._is_stored_run:
            return f"{self._path}: {drift}"
        line = re.escape(str(self._played)) + r":(\d+)"
        drift = re.sub(line, lambda found: f"{self._path.name} request {int(found[1]) // 2}", drift)
        if not result.differs:  # blessing cannot settle what is unknown
            return f"{self._path}: {drift}"
        if result.only_second:
            advice = "To get the replies that it lacks, delete the file and run"
        else:
            advice = "If the change is meant, bless it with"
        return f"{self._path}: {drift}\n{advice} `pytest {_FLAG}`."


class _Judge:
    """Fails the test itself, where a fixture's teardown could only add an error after it had passed."""

    def __init__(self, file: _RunFile, run: PlayedRun) -> None:
        self._file, self._run = file, run
        self._has_passed = True
        self._has_concluded = self._awaits_teardown = False

    def pytest_fixture_setup(self, fixturedef: "pytest.FixtureDef[object]") -> None:
        """A fixture that is set up after ours is torn down before it, and may send requests then."""
        self._awaits_teardown |= fixturedef.scope == "function"

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """A subtest or a `unittest` method fails without raising, so only its report tells."""
        self._has_passed &= report.passed

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, None]:
        outcome = yield
        if hosts := sorted(self._file.server.refused_hosts):
            remedy = (
                "If one is no model provider, and the test needs it, name it in the marker's `allow_hosts`."
            )
            item.add_report_section(
                "call", "promptkit", f"Refused connections to {', '.join(hosts)}. {remedy}\n"
            )
        if not self._awaits_teardown:
            self._run.close()
        elif not (outcome.excinfo or self._file.has_drifted()):
            return
        failure = self._failure(passed=outcome.excinfo is None)
        if failure and outcome.excinfo:  # the drift may be why it failed
            item.add_report_section("call", "promptkit", failure)
        elif failure:
            outcome.force_exception(pytest.fail.Exception(failure, pytrace=False))

    def finish(self) -> None:
        self._run.close()
        if self._has_passed:
            if not self._has_concluded and (failure := self._failure(passed=True)):
                pytest.fail(failure, pytrace=False)
            self._file.store()

    def _failure(self, *, passed: bool) -> str | None:
        self._has_concluded = True
        try:
            self._file.conclude(passed=passed)
        except PromptkitError as error:
            return str(error)
        return None


@contextmanager
def judged_run(request: pytest.FixtureRequest, scratch: Path) -> Iterator[PlayedRun]:
    folder = request.path.parent
    options = _options_of(request.node.get_closest_marker("promptkit"), folder)
    path = folder / (options.run or Path("runs", request.path.stem, _file_name(request.node.nodeid)))
    folders = {"${basetemp}": str(scratch.parent)}
    if "tmp_path" in request.fixturenames:  # it lies in the other, and so comes first
        folders = {"${tmp_path}": str(request.getfixturevalue("tmp_path")), **folders}
    try:
        file = _RunFile(path, options, scratch, folders, records=request.config.getoption(_FLAG))
        run = PlayedRun(file.server, file.journal)
    except PromptkitError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    judge, plugins = _Judge(file, run), request.config.pluginmanager
    plugins.register(judge)
    try:
        yield run
        judge.finish()
    finally:
        plugins.unregister(judge)
        run.close()


def _with_replaced(exchanges: list[JsonObject], pairs: Iterable[tuple[str, str]]) -> list[JsonObject]:
    text = compact(exchanges)
    for old, new in pairs:
        text = text.replace(compact(old)[1:-1], compact(new)[1:-1])
    return as_objects(loads(text))


def _options_of(marker: pytest.Mark | None, folder: Path) -> _Options:
    given = dict(marker.kwargs) if marker else {}
    names = [option.name for option in fields(_Options)]
    if marker and (marker.args or given.keys() - set(names)):
        pytest.fail(f"the promptkit marker takes only these keywords: {', '.join(names)}", pytrace=False)
    if given.get("accept"):
        given["accept"] = folder / given["accept"]
    if isinstance(given.get("allow_hosts"), str):
        given["allow_hosts"] = [given["allow_hosts"]]
    return _Options(**given)


def _file_name(test_id: str) -> str:
    """A name that had to be altered gets a hash, so that no two tests share a file."""
    name = test_id.partition("::")[2].replace("::", ".")
    safe = re.sub(r"[^\w.\[\]-]", "_", name)[:_LONGEST_NAME]
    return (safe if safe == name else f"{safe}-{text_hash(name)[:8]}") + SUFFIX
