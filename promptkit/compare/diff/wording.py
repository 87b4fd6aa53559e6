"""Put a diff into words."""

from collections.abc import Iterator

from promptkit.compare.diff.result import Diff, RequestDiff
from promptkit.compare.wording import Line, change_lines
from promptkit.records.values import compact
from promptkit.wording.phrases import counted, some

_MAX_CHANGES = 40
_IDS = ("/id", "/call_id", "/prompt_cache_key")
_AGREEMENT = {True: "agree", False: "differ", None: "are unknown"}


def diff_lines(diff: Diff, *, full: bool = False) -> Iterator[Line]:
    shown: set[bytes] = set()
    for request in diff.requests:
        if request.changes:
            yield from _request_lines(request, shown, full)
            yield []
    for run, names in (("first", diff.only_first), ("second", diff.only_second)):
        if names:
            yield [("heading", f"Only in the {run} run: {some(names)}.")]
    yield [("heading", _summary(diff))]
    for sentence in (*_closing(diff), *diff.notes):
        yield [("same", sentence)]


def _request_lines(request: RequestDiff, shown: set[bytes], full: bool) -> Iterator[Line]:
    """Later requests of a run carry earlier items, so a change is spelt out only the first time."""
    yield [("removed", f"--- {request.first}")]
    yield [("added", f"+++ {request.second}")]
    if request.shared_items:
        yield [("quiet", f"  shared prefix: {counted(request.shared_items, 'item')}")]
    keys = [compact([change.kind, change.pointer, change.before, change.after]) for change in request.changes]
    fresh = [change for change, key in zip(request.changes, keys, strict=True) if key not in shown]
    shown.update(keys)
    if repeated := len(request.changes) - len(fresh):
        yield [("quiet", f"  as above: {counted(repeated, 'change')}")]
    for change in fresh if full else fresh[:_MAX_CHANGES]:
        yield from change_lines(change, full=full)
    if not full and len(fresh) > _MAX_CHANGES:
        yield [("quiet", f"  and {len(fresh) - _MAX_CHANGES} more; --full shows all")]


def _summary(diff: Diff) -> str:
    total, differing = len(diff.requests), sum(bool(request.changes) for request in diff.requests)
    if differing:
        return counted(len(diff.changes), "change") + (
            f" in {differing} of {total} requests." if total > 1 else "."
        )
    scope = f" in {counted(total, 'request')}" if total > 1 or diff.differs else ""
    return f"No differences{scope}{', as far as is known' * bool(diff.unknown)}."


def _closing(diff: Diff) -> Iterator[str]:
    if diff.unknown:
        yield f"Not compared, because unknown: {some(diff.unknown)}."
    instructions = {request.instructions_agree for request in diff.requests}
    tools = {request.tools_agree for request in diff.requests}
    if instructions | tools != {None}:
        yield f"Instructions {_agreement(instructions)}; tool schemas {_agreement(tools)}."
    if accepted := sum(len(request.accepted) for request in diff.requests):
        yield f"Accepted: {counted(accepted, 'difference')}."
    if rules := sorted({rule for request in diff.requests for rule in request.rules}):
        yield f"Rules applied: {', '.join(rules)}."
    ids_differ = any(change.pointer.endswith(_IDS) for change in diff.changes if change.kind == "changed")
    if ids_differ and instructions | tools == {None}:
        yield "Ids differ between any two runs; --parity masks them."


def _agreement(answers: set[bool | None]) -> str:
    return next(_AGREEMENT[answer] for answer in (False, None, True) if answer in answers)
