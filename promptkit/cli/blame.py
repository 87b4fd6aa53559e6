"""`promptkit blame`."""

import os
import re
from collections.abc import Sequence
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import get_args

import click

from promptkit.cli.options import (
    PATH,
    json_option,
    open_history,
    request_option,
    source_options,
    thread_option,
)
from promptkit.cli.output import note, print_json, print_table, say, styled
from promptkit.explain.blame import Blame, blame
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
_CONTEXT = 40
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


@click.command("blame")
@click.argument("path", type=PATH, required=False)
@thread_option
@request_option
@click.option(
    "--find", metavar="TEXT", help="Show only where this text came from. Case and spacing are ignored."
)
@click.option(
    "--kind",
    "kinds",
    multiple=True,
    type=click.Choice(get_args(OriginKind)),
    help="Show only text of this origin. Repeatable.",
)
@click.option("--summary", is_flag=True, help="Show only each source's share of the request.")
@source_options
@json_option
def command(
    path: Path | None,
    thread: str | None,
    request: int | None,
    find: str | None,
    kinds: tuple[str, ...],
    summary: bool,
    sources: Sources,
    as_json: bool,
) -> None:
    """Show where each piece of a request came from.

    Each line has its origin and the number of its source, which is listed at the end. --find exits 1
    if the request does not hold the text.

    \b
      promptkit blame ~/.codex --thread 01a2ac --summary
      promptkit blame run/ --request 3 --find "never alter the timeout"
    """
    if find is not None and not find.strip():
        raise click.UsageError("--find needs some text to look for.")
    if summary and (find or kinds):
        raise click.UsageError("--summary excludes --find and --kind.")
    opened = open_history(path, sources).thread(thread)
    blamed = blame(opened, request)
    chosen = [
        span
        for span in (blamed.find(find) if find else blamed.spans)
        if not kinds or span.origin.kind in kinds
    ]
    if as_json:
        _print_json(blamed, chosen)
    elif find:
        _print_matches(blamed, chosen)
    elif summary:
        _print_shares(blamed, by_source=True)
    else:
        _print_lines(blamed, chosen)
        _print_shares(blamed, by_source=False)
    if not as_json:
        _explain_gaps(blamed, could_read_binary=opened.info.agent == "codex" and not sources.codex)
    if find and not chosen:
        note(f"request {blamed.rebuilt.index} of thread {blamed.rebuilt.thread} does not hold that text.")
        raise click.exceptions.Exit(1)


def _print_json(blamed: Blame, spans: Sequence[Span]) -> None:
    rebuilt = blamed.rebuilt
    print_json(
        {
            "thread": rebuilt.thread,
            "index": rebuilt.index,
            "body": rebuilt.body,
            "unknown": rebuilt.unknown,
            "spans": [span.model_dump() for span in spans],
            "shares": [asdict(share) for share in blamed.shares(by="source")],
        }
    )


def _print_lines(blamed: Blame, spans: Sequence[Span]) -> None:
    numbers: dict[str, int] = {}
    for span in spans:
        if span.origin.source:
            numbers.setdefault(span.origin.source, len(numbers) + 1)
    width = len(str(len(numbers))) + 2
    for pointer, group in groupby(spans, key=lambda span: span.pointer):
        say(styled(_heading(blamed, pointer), bold=True))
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
    for span in spans:
        text, origin = blamed.texts[span.pointer], span.origin
        line = text.count("\n", 0, span.start) + 1
        before = text[max(0, span.start - _CONTEXT) : span.start].rpartition("\n")[2]
        after = text[span.end : span.end + _CONTEXT].partition("\n")[0]
        found = styled(one_line(text[span.start : span.end], 200), bold=True)
        say(f"{_margin(origin)} {styled(one_line(_nearby(origin.source), 400))}")
        say(styled(f"  in {_heading(blamed, span.pointer)}, line {line}"))
        say(f"  {styled(before)}{found}{styled(after)}")


def _print_shares(blamed: Blame, *, by_source: bool) -> None:
    shares = blamed.shares(by="source" if by_source else "kind")
    characters = sum(share.characters for share in shares)
    rows: list[Sequence[str]] = [
        (
            share.kind,
            f"{share.characters / characters:.1%}",
            f"{share.characters:,}",
            f"~{share.estimated_tokens:,}",
            one_line(share.label, 60),
        )
        for share in shares
    ]
    rows.append(("total", "", f"{characters:,}", f"~{sum(share.estimated_tokens for share in shares):,}", ""))
    print_table(("Origin", "Share", "Characters", "Tokens", "Source" * by_source), rows, right={1, 2, 3})
    say("\nTokens are estimates: UTF-8 bytes ÷ 4, without images or encrypted content.")


def _explain_gaps(blamed: Blame, *, could_read_binary: bool) -> None:
    if blamed.rebuilt.unknown:
        note(f"not in history, so not blamed: {', '.join(blamed.rebuilt.unknown)}")
        for remark in blamed.rebuilt.notes:
            note(remark)
    if could_read_binary and any(span.origin.kind == "unknown" for span in blamed.spans):
        note("--codex BINARY would let the unknown text be looked for in Codex itself.")


def _margin(origin: Origin) -> str:
    label = one_line(origin.label, _LABEL_WIDTH)
    return styled(f"{origin.kind:<8} {label:<{_LABEL_WIDTH}}", fg=_COLOURS[origin.kind])


def _heading(blamed: Blame, pointer: str) -> str:
    """The pointer, with the role, name or type of the innermost item or tool around it."""
    parts = pointers.split(pointer)
    around = [
        as_object(pointers.resolve(blamed.rebuilt.body, pointers.join(*parts[:end])))
        for end in range(2, len(parts))
    ]
    names = [as_text(owner.get("name")) or as_text(owner.get("role")) for owner in around]
    name = next(filter(None, reversed(names)), as_text(around[0].get("type")) if around else "")
    return one_line(f"{pointer} ({name})" if name else pointer, 400)


def _nearby(source: str) -> str:
    return source.removeprefix(os.getcwd() + os.sep)
