"""`promptkit render`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import click

from promptkit.cli.bars import index_of, request_option
from promptkit.cli.options import (
    PATH,
    json_option,
    open_history,
    source_options,
    thread_option,
)
from promptkit.cli.output import note, print_json
from promptkit.framing.public import PublicRequest, to_public
from promptkit.records.errors import InputError, UnsupportedError
from promptkit.records.rebuilt import Rebuilt
from promptkit.records.sources import Sources
from promptkit.records.values import JsonObject
from promptkit.wording.phrases import counted, some
from promptkit.wording.printable import one_line

_NOTES, _NOTE_LENGTH = 4, 240


@click.command("render")
@click.argument("path", type=PATH, required=False)
@thread_option
@request_option
@click.option("--all", "every", is_flag=True, help="Every request of every thread, one JSON line each.")
@click.option(
    "--framing",
    type=click.Choice(["native", "responses"]),
    default="native",
    show_default=True,
    help="As the agent sent it, or as the public Responses API takes it.",
)
@source_options
@json_option
def command(
    path: Path | None,
    thread: str | None,
    request: int | None,
    every: bool,
    framing: str,
    sources: Sources,
    as_json: bool,
) -> None:
    """Print what was sent, judged from history alone.

    The body goes to standard output. Whatever history cannot tell is null there, and is named on
    standard error; --json and --all list it beside the body instead.

    \b
      promptkit render ~/.codex --thread 01a2ac --request 4
      promptkit render run/ --all --codex codex --probe
    """
    if every and request:
        raise click.UsageError("--all and --request exclude each other.")
    history = open_history(path, sources)
    if not every:
        row = _row(history.thread(thread).rebuild(index_of(request)), framing)
        if "refused" in row:
            raise UnsupportedError(row["refused"])
        print_json(row if as_json else row["body"])
        if not as_json:
            _explain(row)
        return
    threads = [history.thread(thread)] if thread else history.threads
    if not any(opened.requests() for opened in threads):
        raise InputError("these threads hold no model request to rebuild", path)
    for opened in threads:
        for info in opened.requests():
            print_json(_row(opened.rebuild(info.index), framing), one_line=True)


def print_notes(notes: Sequence[str]) -> None:
    """The first few notes of a rebuilt request, each cut short."""
    for sentence in notes[:_NOTES]:
        note(one_line(sentence, _NOTE_LENGTH))
    if len(notes) > _NOTES:
        note(f"`promptkit render --json` has {counted(len(notes) - _NOTES, 'more note')}.")


def _row(rebuilt: Rebuilt, framing: str) -> JsonObject:
    row = {
        "thread": rebuilt.thread,
        "index": rebuilt.index,
        "response_id": rebuilt.response_id,
        "body": rebuilt.body,
        "unknown": list(rebuilt.unknown),
        "assumed": list(rebuilt.assumed),
        "probed": list(rebuilt.probed),
        "notes": list(rebuilt.notes),
    }
    if framing == "native":
        return row
    if rebuilt.api != "responses":
        raise UnsupportedError(
            f"thread {rebuilt.thread} uses the {rebuilt.api} API, and has no responses framing"
        )
    try:
        return row | _reframed(to_public(rebuilt.body), row)
    except UnsupportedError as refusal:
        return row | {"body": None, "refused": str(refusal)}


def _reframed(public: PublicRequest, native: JsonObject) -> JsonObject:
    moved = {
        name: [pointer for pointer in map(public.pointer, native[name]) if pointer]
        for name in ("unknown", "assumed", "probed")
    }
    changes = [
        {"pointer": change.pointer, "action": change.action, "reason": change.reason}
        for change in public.changes
    ]
    return {"body": public.body, **moved, "changes": changes}


def _explain(row: JsonObject) -> None:
    note(f"request {row['index']} of thread {row['thread']}")
    for name in ("unknown", "assumed", "probed"):
        if outermost := [pointer for pointer in row[name] if pointer.rpartition("/")[0] not in row[name]]:
            note(f"{name}: {some(outermost)}")
    changes = Counter((change["action"], change["reason"]) for change in row.get("changes", ()))
    for (action, reason), count in changes.items():
        note(f"{action} ({count}): {reason}")
    print_notes(row["notes"])
