"""`promptkit compaction`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import click

from promptkit.cli.bars import print_wrapped, screen_width
from promptkit.cli.differences import as_json_value, full_option
from promptkit.cli.options import PATH, json_option, open_history, source_options, thread_option
from promptkit.cli.output import print_json, say, styled
from promptkit.explain.compaction import Compaction, ContextItem, compactions
from promptkit.records.rebuilt import RequestInfo
from promptkit.records.sources import Sources
from promptkit.wording.phrases import counted
from promptkit.wording.printable import one_line

_MAX_LISTED, _MAX_SUMMARY = 8, 600


@click.command("compaction")
@click.argument("path", type=PATH, required=False)
@thread_option
@source_options
@full_option
@json_option
def command(path: Path | None, thread: str | None, sources: Sources, full: bool, as_json: bool) -> None:
    """Show what each compaction of a thread kept, dropped and added.

    \b
    Examples:
      promptkit compaction run/
      promptkit compaction --thread 9aad --full
    """
    chosen = open_history(path, sources).thread(thread)
    found = compactions(chosen)
    if as_json:
        print_json({"thread": chosen.info.id, "compactions": as_json_value(tuple(found))})
        return
    if not found:
        say(styled(f"Thread {chosen.info.id} shows no compaction of its own."))
    for compaction in found:
        _print_compaction(compaction, chosen.requests(), full)


def _print_compaction(compaction: Compaction, requests: Sequence[RequestInfo], full: bool) -> None:
    facts = [f"asked for by request {compaction.request}"] if compaction.request else []
    carrier = f"request {compaction.next_request}" if compaction.next_request else "no request"
    facts.append(f"first carried by {carrier}")
    if compaction.rolled_back:
        facts.append("later rolled back")
    if compaction.index > 1:
        say()
    say(styled(f"Compaction {compaction.index}", bold=True) + f": {', '.join(facts)}")
    turns = (request for request in requests[: compaction.next_request or 0] if request.purpose == "turn")
    inputs = {request.index: request.usage.input for request in turns if request.usage}
    if compaction.next_request in inputs and len(inputs) > 1:
        *_, before, after = inputs.values()
        say(f"  The input went from {before:,} to {after:,} tokens.")
    if compaction.encrypted:
        say("  The replacement is encrypted; only the provider can read it.")
    elif compaction.summary is None:
        say("  The replacement is readable, and holds no summary by a model.")
    else:
        say("  The replacement is readable. Its summary:")
        if full:
            say(styled(compaction.summary))
        else:
            print_wrapped(one_line(compaction.summary, _MAX_SUMMARY), indent="    ")
    _print_items("kept", compaction.kept, full, None)
    _print_items("dropped", compaction.dropped, full, "red")
    _print_items("added", compaction.added, full, "green")


def _print_items(title: str, items: Sequence[ContextItem], full: bool, colour: str | None) -> None:
    characters = counted(sum(len(item.text) for item in items), "readable character")
    heading = styled(f"  {title} {counted(len(items), 'item')}", fg=colour, bold=True)
    say(f"{heading}, {characters}" if items else heading)
    listed = items if full else items[:_MAX_LISTED]
    width = max((len(item.kind) for item in listed), default=0)
    margin = width + 6
    room = max(screen_width() - margin, 20)
    for item in listed:
        text = item.text.replace("\n", "\n" + " " * margin) if full else one_line(item.text, room)
        if not text and item.item.get("encrypted_content"):
            text = "(encrypted)"
        say(styled(f"    {item.kind:{width}}  {text}".rstrip()))
    if rest := Counter(item.kind for item in items[len(listed) :]):
        kinds = ", ".join(f"{kind} ({count})" for kind, count in rest.most_common())
        print_wrapped(f"and {rest.total()} more: {kinds}", indent="    ", dim=True)
