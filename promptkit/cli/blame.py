"""`promptkit blame`."""

import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import get_args

import click

from promptkit.cli.bars import files_option, index_of, request_option
from promptkit.cli.options import (
    FILE,
    PATH,
    json_option,
    open_history,
    reported_problems,
    source_options,
    thread_option,
)
from promptkit.cli.output import note, print_json, print_table, say, styled
from promptkit.cli.presence import report_absence, show_file, show_life
from promptkit.cli.render import print_notes
from promptkit.explain.assumptions import assumed_places, in_words, is_assumed, is_text_place
from promptkit.explain.blame import Blame, Share, Tracer
from promptkit.explain.ledger import Ledger, LedgerItem, RequestContext
from promptkit.explain.tree import list_name
from promptkit.records import pointers
from promptkit.records.sources import Sources
from promptkit.records.text import Origin, OriginKind, Span
from promptkit.records.values import as_object, as_text
from promptkit.wording.printable import one_line

_COLOURS = {
    "upstream": "blue",
    "template": "cyan",
    "file": "green",
    "mcp": "magenta",
    "runtime": "yellow",
    "user": "bright_green",
    "model": "bright_blue",
    "tool": "bright_black",
    "unknown": "red",
}
_LABEL_WIDTH = 30
_CONTEXT = 30
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


@click.command("blame")
@click.argument("path", type=PATH, required=False)
@thread_option
@request_option
@click.option(
    "--find", metavar="TEXT", help="Show only where this text came from. Case and spacing are ignored."
)
@click.option(
    "--all", "every", is_flag=True, help="With --find: the requests that held it, and what dropped it."
)
@click.option("--file", type=FILE, help="Show which lines of this file reached the model.")
@click.option(
    "--kind",
    "kinds",
    multiple=True,
    type=click.Choice(get_args(OriginKind)),
    help="Show only text of this origin. Repeatable.",
)
@click.option("--summary", is_flag=True, help="Show only each source's share of the request.")
@files_option
@source_options
@json_option
def command(
    path: Path | None,
    thread: str | None,
    request: int | None,
    find: str | None,
    every: bool,
    file: Path | None,
    kinds: tuple[str, ...],
    summary: bool,
    files: tuple[Path, ...],
    sources: Sources,
    as_json: bool,
) -> None:
    """Show where each piece of a request came from.

    Each line has its origin and the number of its source, which is listed at the end. --find and
    --file exit 0 if the model got the text, 1 if it surely did not, and 3 if history cannot tell.

    \b
    Where did this sentence come from?
      promptkit blame --thread 01a2ac --find "never alter the timeout"
    Did my rule survive the compaction?
      promptkit blame --thread 01a2ac --find "never alter the timeout" --all
    Did all of my AGENTS.md arrive?
      promptkit blame --thread 01a2ac --file AGENTS.md
    """
    _check_flags(find=find, every=every, file=file, kinds=kinds, summary=summary, request=request)
    opened = open_history(path, sources).thread(thread)
    tracer = Tracer(files, reported_problems())
    if find and every:
        raise click.exceptions.Exit(show_life(opened, find, tracer, json=as_json))
    blamed = tracer.blame(opened, index_of(request))
    if file:
        sent = opened.requests()[blamed.rebuilt.index - 1].time
        raise click.exceptions.Exit(show_file(blamed, file, sent, json=as_json))
    found = blamed.find(find) if find else blamed.spans
    chosen = [span for span in found if not kinds or span.origin.kind in kinds]
    filled = Ledger(opened, tracer).request(blamed.rebuilt.index) if summary else None
    if as_json:
        _print_json(blamed, chosen, filled)
    elif find:
        _print_matches(blamed, chosen)
    elif filled:
        _print_tokens(blamed, filled)
    else:
        _print_lines(blamed, chosen)
        _print_shares(blamed)
    if find and found and not chosen:
        note(
            f"the request holds that text only as {', '.join(sorted({span.origin.kind for span in found}))}."
        )
        raise click.exceptions.Exit(1)
    if find and not chosen:
        raise click.exceptions.Exit(report_absence(blamed, find))
    if not (as_json or find):
        _explain_gaps(blamed)


def _check_flags(
    *,
    find: str | None,
    every: bool,
    file: Path | None,
    kinds: tuple[str, ...],
    summary: bool,
    request: int | None,
) -> None:
    if find is not None and not find.strip():
        raise click.UsageError("--find needs some text to look for.")
    if summary and (find or kinds or file):
        raise click.UsageError("--summary excludes --find, --file and --kind.")
    if file and (find or kinds):
        raise click.UsageError("--file excludes --find and --kind.")
    if every and (not find or request or kinds):
        raise click.UsageError("--all needs --find, and excludes --request and --kind.")


def _print_json(blamed: Blame, spans: Sequence[Span], filled: RequestContext | None) -> None:
    rebuilt = blamed.rebuilt
    shares = [asdict(share) for share in blamed.shares(by="source")]
    answer = {
        "thread": rebuilt.thread,
        "index": rebuilt.index,
        "body": blamed.body,
        "unknown": rebuilt.unknown,
        "assumed": assumed_places(rebuilt),
        "spans": [span.model_dump() for span in spans],
        "shares": shares,
    }
    if filled:
        answer["shares"] = [
            asdict(share) | {"tokens": tokens} for share, tokens in _with_tokens(blamed, filled)
        ]
        answer |= {"input": filled.input, "unsaved": filled.unsaved, "unexplained": filled.unexplained}
    print_json(answer)


def _print_lines(blamed: Blame, spans: Sequence[Span]) -> None:
    numbers: dict[str, int] = {}
    for span in spans:
        if span.origin.source:
            numbers.setdefault(span.origin.source, len(numbers) + 1)
    width = len(str(len(numbers))) + 2
    mark_for = _assumption_marks(blamed)
    for pointer, group in groupby(spans, key=lambda span: span.pointer):
        say(styled(_heading(blamed, pointer), bold=True) + mark_for(pointer))
        text, line, counted = blamed.texts[pointer], 1, 0
        for span in group:
            source = f"[{numbers[span.origin.source]}]" if span.origin.source else ""
            margin = f"{_margin(span.origin)} {source:>{width}}"
            for found in _LINE.finditer(text, span.start, span.end):
                line, counted = line + text.count("\n", counted, found.start()), found.start()
                continues = found.start() and text[found.start() - 1] != "\n"
                shown = found[0].removesuffix("\n").removesuffix("\r")
                if shown or not continues:
                    say(f"{margin} {'+' if continues else line:>4}) {styled(shown)}")
        say()
    for source, number in numbers.items():
        say(styled(f"{f'[{number}]':>{width}} {one_line(_nearby(source), 400)}"))
    say()


def _print_matches(blamed: Blame, spans: Sequence[Span]) -> None:
    mark_for = _assumption_marks(blamed)
    for span in spans:
        text, origin = blamed.texts.get(span.pointer) or _name_at(blamed, span.pointer), span.origin
        line = text.count("\n", 0, span.start) + 1
        before = text[max(0, span.start - _CONTEXT) : span.start].rpartition("\n")[2]
        after = text[span.end : span.end + _CONTEXT].partition("\n")[0]
        found = styled(one_line(text[span.start : span.end], 200), bold=True)
        say(f"{_margin(origin)} {styled(one_line(_nearby(origin.source), 400))}")
        say(styled(f"  in {_heading(blamed, span.pointer)}, line {line}") + mark_for(span.pointer))
        say(f"  {styled(before)}{found}{styled(after)}")


def _print_shares(blamed: Blame) -> None:
    shares = blamed.shares()
    total = sum(share.characters for share in shares)
    rows = [(share.kind, f"{share.characters / total:.1%}", f"{share.characters:,}") for share in shares]
    print_table(("Origin", "Share", "Characters"), [*rows, ("total", "", f"{total:,}")], right={1, 2})


def _with_tokens(blamed: Blame, filled: RequestContext) -> list[tuple[Share, int]]:
    """Each source with its tokens, the largest first. One that has no text, such as an image, is added."""
    tokens = Counter[tuple[OriginKind, str]]()
    for item in filled.items:
        tokens[item.origin.kind, _label_in(blamed, item)] += item.tokens
    shares = {(share.kind, share.label): share for share in blamed.shares(by="source")}
    for kind, label in +tokens:
        shares.setdefault((kind, label), Share(kind=kind, label=label, characters=0, estimated_tokens=0))
    return sorted(((share, tokens[key]) for key, share in shares.items()), key=lambda pair: -pair[1])


def _label_in(blamed: Blame, item: LedgerItem) -> str:
    """The ledger names some items by their role, where blame has another label or none."""
    origins = (span.origin for span in blamed.spans_within(item.pointer))
    labels = [origin.label for origin in origins if origin.kind == item.origin.kind]
    return labels[0] if labels and item.origin.label not in labels else item.origin.label


def _print_tokens(blamed: Blame, filled: RequestContext) -> None:
    tokens, characters = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for share, count in _with_tokens(blamed, filled):
        key = share.kind, list_name(share.label) or share.label
        tokens[key] += count
        characters[key] += share.characters
    for name, count in (("unsaved", filled.unsaved), ("unexplained", filled.unexplained)):
        if count:
            tokens[name, ""] = count
    total = tokens.total()
    rows = [
        (
            kind,
            f"{count / (total or 1):.1%}",
            f"{count:,}",
            f"{characters[kind, label]:,}",
            one_line(label, 40),
        )
        for (kind, label), count in tokens.most_common()
    ]
    rows.append(("total", "", f"{total:,}", f"{characters.total():,}", ""))
    print_table(("Origin", "Share", "Tokens", "Characters", "Source"), rows, right={1, 2, 3})
    if filled.input is None:
        say("\nHistory lacks this request's usage, so the tokens of what it added are estimates.")


def _explain_gaps(blamed: Blame) -> None:
    rebuilt = blamed.rebuilt
    if unknown := list(filter(is_text_place, rebuilt.unknown)):
        note(f"not in history: {in_words(unknown)}.")
    if unknown or "" in rebuilt.assumed or any(map(is_text_place, assumed_places(rebuilt))):
        print_notes(rebuilt.notes)


def _assumption_marks(blamed: Blame) -> Callable[[str], str]:
    """Gives the mark for a text that is in doubt."""
    assumed = assumed_places(blamed.rebuilt)

    def mark(pointer: str) -> str:
        if pointer in blamed.rebuilt.excerpts:
            return styled(" saved in part", dim=True)
        is_doubtful = is_assumed(blamed.rebuilt, assumed, pointer, blamed.texts.get(pointer, ""))
        return styled(" assumed", fg="yellow") if is_doubtful else ""

    return mark


def _name_at(blamed: Blame, pointer: str) -> str:
    """A tool's name is a value, and a parameter's is a key."""
    return as_text(pointers.resolve(blamed.body, pointer)) or pointers.split(pointer)[-1]


def _margin(origin: Origin) -> str:
    label = one_line(origin.label, _LABEL_WIDTH)
    return styled(f"{origin.kind:<8} {label:<{_LABEL_WIDTH}}", fg=_COLOURS[origin.kind])


def _heading(blamed: Blame, pointer: str) -> str:
    """The pointer, with the role, name or type of the innermost item or tool around it."""
    parts = pointers.split(pointer)
    around = [
        as_object(pointers.resolve(blamed.body, pointers.join(*parts[:end]))) for end in range(2, len(parts))
    ]
    names = [as_text(owner.get("name")) or as_text(owner.get("role")) for owner in around]
    name = next(filter(None, reversed(names)), as_text(around[0].get("type")) if around else "")
    return one_line(f"{pointer} ({name})" if name else pointer, 400)


def _nearby(source: str) -> str:
    """A path as one would type it here."""
    source, home = source.removeprefix(os.getcwd() + os.sep), os.path.expanduser("~") + os.sep
    return f"~{os.sep}{source.removeprefix(home)}" if source.startswith(home) else source
