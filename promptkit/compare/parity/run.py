"""The parity gate: does a runtime send what the native agent sends?"""

from dataclasses import replace

from promptkit.compare.diff.result import Diff
from promptkit.compare.diff.run import diff_runs
from promptkit.compare.diff.selectors import Selection, open_run
from promptkit.compare.parity.accepted import read_accepted
from promptkit.compare.parity.gate import Gate
from promptkit.compare.parity.sent import SentRuns
from promptkit.records.errors import Problems, StrPath
from promptkit.records.sources import Sources


def parity(
    mine: Selection, native: Selection, *, accept: StrPath | None = None, sources: Sources | None = None
) -> Diff:
    """How `mine` differs from `native`, once run-specific values are masked.

    Each is a Request, a body, or a path as `diff` takes it. `accept` is a TOML file of accepted
    differences. Where a path holds captured bytes, those are compared, and must agree with its record.
    Across providers, only instructions and tool schemas are compared.
    """
    return parity_reporting(mine, native, accept, sources or Sources(), Problems())


def assert_parity(
    mine: Selection, native: Selection, *, accept: StrPath | None = None, sources: Sources | None = None
) -> None:
    """Raise MismatchError, an AssertionError, if anything differs or could not be compared."""
    __tracebackhide__ = True  # pytest then shows the caller's line
    parity(mine, native, accept=accept, sources=sources).raise_for_mismatch()


def parity_reporting(
    mine: Selection, native: Selection, accept: StrPath | None, sources: Sources, problems: Problems
) -> Diff:
    """`parity`, with a collector that can show problems as they turn up."""
    gate, sent = Gate(read_accepted(accept) if accept else []), SentRuns()
    first = open_run(native, "native", sources, problems, sent.open)
    found = diff_runs(first, open_run(mine, "mine", sources, problems, sent.open), gate.start_thread)
    departures = tuple(sent.departures.values())
    return replace(found, departures=departures, notes=(*sent.notes, *gate.notes()), problems=tuple(problems))
