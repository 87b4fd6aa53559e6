"""One test's run: played from its file or recorded into it, and judged when the test has ended."""

import re
import warnings
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import pytest

from promptkit.agents.discovery import detect
from promptkit.explain.cache import Cause
from promptkit.files.formats import Format
from promptkit.files.writing import write_file
from promptkit.reading import read
from promptkit.records.errors import InputError, MismatchError, PromptkitError, StrPath
from promptkit.records.values import JsonObject, text_hash
from promptkit.secrets.replacing import Secrets
from promptkit.serving.player import Player
from promptkit.serving.proxy import Proxy
from promptkit.spending.bill import cache_breaks
from promptkit.testing.blessing import blessed
from promptkit.testing.stored import SUFFIX, exchanges_in, read_run, redacted, to_yaml, write_journal

_FLAG = "--promptkit-record"
_PLAYED = "stored.jsonl"
_LONGEST_NAME = 100


@dataclass(frozen=True, slots=True, kw_only=True)
class _Options:
    """The arguments of the `promptkit` marker."""

    run: StrPath | None = None
    accept: StrPath | None = None
    allow_hosts: Sequence[str] = ()
    redact: bool = True


class PlayedRun:
    """What the `promptkit_run` fixture gives a test. The SDKs' environment variables are set too."""

    base_url: str
    """For an OpenAI client."""
    anthropic_base_url: str
    environment: dict[str, str]
    """The variables that point a program here."""
    journal: Path
    """This run's own journal, which is whole once the test has ended or `assert_cache_intact` was called."""

    def __init__(self, path: Path, options: _Options, scratch: Path, *, records: bool) -> None:
        self._path, self._scratch, self._records, self._redacts = path, scratch, records, options.redact
        self._hidden: dict[str, int] = {}
        self.journal = scratch / "run.jsonl"
        self._is_ours = path.suffix == SUFFIX and not (path.exists() and _is_cassette(path))
        self._new_text: str | None = None
        self._server: Player | Proxy
        if path.exists():
            self._stored = read_run(path) if self._is_ours else []
            played = write_journal(self._stored, scratch / _PLAYED) if self._is_ours else path
            self._server = Player(
                played, accept=options.accept, journal=self.journal, allow_hosts=options.allow_hosts
            )
        elif records and self._is_ours:
            self._server = Proxy(self.journal)
        else:
            advice = (
                f"record it from the provider with `pytest {_FLAG}`" if self._is_ours else "check the marker"
            )
            raise InputError(f"there is no such run; {advice}", path)
        self._serving = ExitStack()
        self._serving.enter_context(self._server)
        self.base_url, self.anthropic_base_url = self._server.openai_base_url, self._server.anthropic_base_url
        self.environment = self._server.environment()

    def assert_cache_intact(self, *allowed: Cause) -> None:
        """Fail if a request changed what the one before it in its thread had sent. Call it last.

        `allowed` names the causes that you mean, such as `compaction`.
        """
        __tracebackhide__ = True
        self.close()
        # The usage that is played back belongs to the recorded requests, so only these requests may speak.
        exchanges = exchanges_in(self.journal)
        for exchange in exchanges:
            exchange["reply"] = {
                name: value for name, value in exchange["reply"].items() if name not in ("usage", "details")
            }
        if not exchanges:
            raise MismatchError("the test made no model request, so there is no cache to keep")
        breaks = [
            f"thread {thread.info.id}, request {one.index} ({one.cause}): {one.explanation}"
            for thread in read(write_journal(exchanges, self._scratch / "cache.jsonl")).threads
            for one in cache_breaks(thread)
            if one.state == "broken" and not {one.cause, *one.also} <= set(allowed)
        ]
        if breaks:
            raise MismatchError("\n".join(["a request breaks the cached prefix", *breaks]))

    def close(self) -> None:
        self._serving.close()

    def _conclude(self, *, passed: bool) -> str | None:
        """Prepare what is to be stored. Gives the reason to fail the test, if there is one."""
        if isinstance(self._server, Proxy):
            return self._prepare_new() if passed else None
        result = self._server.result()
        try:
            result.raise_for_mismatch()
        except MismatchError as error:
            report = Secrets(earlier=self._server.secrets).hide(str(error))  # it may end up in a public log
            if not (self._records and passed and self._is_ours and not result.only_second):
                return self._report(report, needs_replies=bool(result.only_second))
            if not (played := exchanges_in(self.journal)):
                return f"{self._path} was not changed, since the test made no model request."
            self._new_text = blessed(
                self._stored, self._redacted(played, self._server.secrets), self._scratch
            )
        return None

    def _has_drifted(self) -> bool:
        """Whether the requests so far fail the test, whatever may follow them."""
        return not self._records and isinstance(self._server, Player) and self._server.has_drifted()

    def _redacted(self, exchanges: list[JsonObject], earlier: Mapping[str, str]) -> list[JsonObject]:
        if self._redacts:
            exchanges, self._hidden = redacted(exchanges, earlier)
        return exchanges

    def _prepare_new(self) -> str | None:
        if problems := list(self._server.problems):
            return f"{self._path} was not stored: {problems[0].cause}"
        if not (exchanges := exchanges_in(self.journal)):
            return (
                f"{self._path} was not stored: no model request came. Is the client made after the fixture?"
            )
        self._new_text = to_yaml(self._redacted(exchanges, {}))
        return None

    def _store(self) -> None:
        if self._new_text is not None:
            write_file(self._path, self._new_text)
        if self._hidden:
            kinds = ", ".join(f"{count} {kind}" for kind, count in self._hidden.items())
            remedy = "if they are made up, and the test needs them, mark it with `promptkit(redact=False)`"
            warnings.warn(f"{self._path} holds placeholders for secrets ({kinds}); {remedy}", stacklevel=1)

    def _tell_refusals(self, item: pytest.Item) -> None:
        if hosts := sorted(self._server.refused_hosts):
            remedy = f"If the test needs them, mark it with `promptkit(allow_hosts={hosts})`."
            item.add_report_section(
                "call", "promptkit", f"Connections to {', '.join(hosts)} were refused. {remedy}"
            )

    def _report(self, drift: str, *, needs_replies: bool) -> str:
        if not self._is_ours:
            return f"{self._path}: {drift}"
        line = re.escape(str(self._scratch / _PLAYED)) + r":(\d+)"
        drift = re.sub(line, lambda found: f"{self._path.name} request {int(found[1]) // 2}", drift)
        if needs_replies:
            advice = "To get the replies that it lacks, delete the file and run"
        else:
            advice = "If the change is meant, bless it with"
        return f"{self._path}: {drift}\n{advice} `pytest {_FLAG}`."


class _Judge:
    """Fails the test itself, where a fixture's teardown could only add an error after it had passed."""

    def __init__(self, run: PlayedRun) -> None:
        self._run = run
        self.passed = True
        self.has_concluded = False
        self._awaits_teardown = False

    def pytest_fixture_setup(self, fixturedef: "pytest.FixtureDef[object]") -> None:
        """A fixture that is set up after ours is torn down before it, and may send requests then."""
        self._awaits_teardown |= fixturedef.scope == "function"

    def conclude(self, *, passed: bool) -> str | None:
        self.has_concluded = True
        try:
            return self._run._conclude(passed=passed)
        except PromptkitError as error:
            return str(error)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """A subtest or a `unittest` method fails without raising, so only its report tells."""
        self.passed &= report.passed

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, None]:
        outcome = yield
        if not self._awaits_teardown:
            self._run.close()
        elif not (outcome.excinfo or self._run._has_drifted()):
            return
        self._run._tell_refusals(item)
        failure = self.conclude(passed=outcome.excinfo is None)
        if failure and outcome.excinfo:  # the drift may be why it failed
            item.add_report_section("call", "promptkit", failure)
        elif failure:
            outcome.force_exception(pytest.fail.Exception(failure, pytrace=False))


@contextmanager
def judged_run(request: pytest.FixtureRequest, scratch: Path) -> Iterator[PlayedRun]:
    options = _options_of(request.node.get_closest_marker("promptkit"), request.path.parent)
    path = request.path.parent / (
        options.run or Path("runs", request.path.stem, _file_name(request.node.nodeid))
    )
    try:
        run = PlayedRun(path, options, scratch, records=request.config.getoption(_FLAG))
    except PromptkitError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    judge, plugins = _Judge(run), request.config.pluginmanager
    plugins.register(judge)
    try:
        yield run
        run.close()
        if judge.passed:
            if not judge.has_concluded and (failure := judge.conclude(passed=True)):
                pytest.fail(failure, pytrace=False)
            run._store()
    finally:
        plugins.unregister(judge)
        run.close()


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


def _is_cassette(path: Path) -> bool:
    return path.is_file() and detect(path) == Format.VCR
