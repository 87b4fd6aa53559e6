"""`promptkit cache`."""

from pathlib import Path

import click

from promptkit.cli.differences import as_json_value, full_option, print_lines
from promptkit.cli.options import PATH, json_option, open_history, source_options, thread_option
from promptkit.cli.output import print_json, print_table, say, styled
from promptkit.compare.changes import Change
from promptkit.compare.wording import change_lines
from promptkit.explain.cache import CacheBreak, cache_break, cache_breaks
from promptkit.records.errors import InputError
from promptkit.records.sources import Sources
from promptkit.wording.phrases import some

_WORTH_A_DIFF = ("tools changed", "instructions", "history")


@click.command("cache")
@click.argument("path", type=PATH, required=False)
@thread_option
@click.option("--request", type=click.IntRange(1), metavar="N", help="Only this request.  [default: all]")
@source_options
@full_option
@json_option
def command(
    path: Path | None, thread: str | None, request: int | None, sources: Sources, full: bool, as_json: bool
) -> None:
    """Show where and why each request stops extending the one before it.

    The token counts are those that the provider reported.

    \b
    Examples:
      promptkit cache run/
      promptkit cache --thread 9aad --request 12
    """
    chosen = open_history(path, sources).thread(thread)
    answers = [cache_break(chosen, request)] if request else cache_breaks(chosen)
    if not answers:
        raise InputError(f"thread {chosen.info.id} holds no model request of its own", chosen.info.paths[0])
    if as_json:
        print_json({"thread": chosen.info.id, "requests": as_json_value(tuple(answers))})
        return
    print_table(
        ("request", "input", "cached", "prefix", "breaks at", "cause"),
        list(map(_row, answers)),
        right=(0, 1, 2),
    )
    for answer in answers:
        if answer.state in ("broken", "missed") or request:
            say()
            say(styled(f"Request {answer.index}: ", bold=True) + styled(answer.explanation))
        if answer.pointer and (full or answer.cause in _WORTH_A_DIFF):
            print_lines(change_lines(_change(answer, answer.pointer), full=full, kind="first difference"))
    if unknown := list(dict.fromkeys(pointer for answer in answers for pointer in answer.unknown)):
        say()
        say(styled(f"History does not hold {some(unknown)}, so a break there would not show."))


def _row(answer: CacheBreak) -> list[str]:
    tokens = [f"{answer.usage.input:,}", f"{answer.usage.cached_input:,}"] if answer.usage else ["?", "?"]
    state = "intact, but missed" if answer.state == "missed" else answer.state
    return [
        str(answer.index),
        *tokens,
        state,
        answer.pointer or "",
        ", ".join(filter(None, (answer.cause, *answer.also))),
    ]


def _change(answer: CacheBreak, pointer: str) -> Change:
    return Change(
        kind="added" if answer.before is None else "removed" if answer.after is None else "changed",
        pointer=pointer,
        new_pointer=pointer,
        before=answer.before,
        after=answer.after,
        origin=answer.origin,
    )
