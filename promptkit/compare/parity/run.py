"""The parity gate: does a runtime send what the native agent sends?"""

from dataclasses import replace

from promptkit.apis.parts import is_tool_item, items_of, same
from promptkit.compare.changes import Change
from promptkit.compare.diff.result import Diff, RequestDiff, diff_sides
from promptkit.compare.diff.run import diff_runs
from promptkit.compare.diff.selectors import Operand, open_run
from promptkit.compare.parity.accepted import Acceptance, read_accepted
from promptkit.compare.parity.masks import masked
from promptkit.compare.parity.neutral import may_lack, neutral
from promptkit.compare.sides import Side
from promptkit.framing.public import to_public
from promptkit.records.errors import Problems, StrPath
from promptkit.records.sources import Sources
from promptkit.records.values import JsonObject

PUBLIC_FRAMING = "public-framing"
ACROSS_PROVIDERS = "across-providers"


def parity(
    mine: Operand, native: Operand, *, accept: StrPath | None = None, sources: Sources | None = None
) -> Diff:
    """How `mine` differs from `native`, once run-specific values are masked.

    Each is a Request, a body, or a path as `diff` takes it. `accept` is a TOML file of accepted
    differences. Across providers, only instructions and tool schemas are compared.
    """
    return parity_reporting(mine, native, accept, sources or Sources(), Problems())


def assert_parity(
    mine: Operand, native: Operand, *, accept: StrPath | None = None, sources: Sources | None = None
) -> None:
    """Raise MismatchError, an AssertionError, if anything differs or could not be compared."""
    __tracebackhide__ = True  # pytest then shows the caller's line
    parity(mine, native, accept=accept, sources=sources).raise_for_mismatch()


def parity_reporting(
    mine: Operand, native: Operand, accept: StrPath | None, sources: Sources, problems: Problems
) -> Diff:
    """`parity`, with a collector that can show problems as they turn up."""
    gate = _Gate(read_accepted(accept) if accept else [])
    runs = open_run(native, "native", sources, problems), open_run(mine, "mine", sources, problems)
    found = diff_runs(*runs, gate.compare)
    unused = [entry for entry in gate.accepted if entry not in gate.used]
    notes = tuple(f"Accepted, but not found: {entry.reason}" for entry in unused)
    return replace(found, notes=notes, problems=tuple(problems))


class _Gate:
    def __init__(self, accepted: list[Acceptance]) -> None:
        self.accepted = accepted
        self.used: set[Acceptance] = set()

    def compare(self, native: Side, mine: Side) -> RequestDiff:
        rules: set[str] = set()
        if native.api == mine.api == "responses" and _layout(native.body) != _layout(mine.body):
            native, mine = _public(native), _public(mine)
            rules.add(PUBLIC_FRAMING)
        native, mine = _masked(native, rules), _masked(mine, rules)
        views = _neutral(native), _neutral(mine)
        if native.api != mine.api:
            native, mine = views
            rules = {ACROSS_PROVIDERS} | rules & {"workspace", "codex-home", "date"}
        found = diff_sides(native, mine)
        accepted = [change for change in found.changes if self._accepts(change, native, mine)]
        return replace(
            found,
            changes=tuple(change for change in found.changes if change not in accepted),
            accepted=tuple(accepted),
            rules=tuple(sorted(rules.union(found.rules))),
            instructions_agree=_agree("instructions", *views),
            tools_agree=_agree("tools", *views),
        )

    def _accepts(self, change: Change, native: Side, mine: Side) -> bool:
        side, pointer = (mine, change.new_pointer) if change.kind == "added" else (native, change.pointer)
        tools = side.tools_at(pointer, whole=change.kind != "changed")
        covering = {entry for entry in self.accepted if entry.covers(change, tools)}
        self.used |= covering
        return bool(covering)


def _layout(body: JsonObject) -> tuple[bool, bool]:
    return bool(body.get("instructions")), any(map(is_tool_item, items_of(body)))


def _public(side: Side) -> Side:
    public = to_public(side.body)
    unknown = tuple(public.pointer(pointer) or "/tools" for pointer in side.unknown)
    return Side(public.body, side.name, side.api, unknown=unknown)


def _masked(side: Side, rules: set[str]) -> Side:
    body, applied = masked(side.body)
    rules |= applied
    unknown = tuple(pointer for pointer in side.unknown if not pointer.endswith("/id"))
    # Every client keeps its own bookkeeping on the outputs that it sends back.
    return replace(side, body=body, unknown=unknown, held=len(items_of(body)), unmasked=side.body)


def _neutral(side: Side) -> Side:
    unknown = [f"/{part}" for part in ("tools", "instructions") if may_lack(part, side.body, side.unknown)]
    return Side(neutral(side.body), side.name, unknown=tuple(unknown))


def _agree(part: str, native: Side, mine: Side) -> bool | None:
    return None if f"/{part}" in native.unknown + mine.unknown else same(native.body[part], mine.body[part])
