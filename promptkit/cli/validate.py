"""`promptkit validate`."""

from pathlib import Path

import click

from promptkit.agents.discovery import find
from promptkit.cli.options import PATH, json_option, reported_problems
from promptkit.cli.output import print_json, say, styled
from promptkit.files.formats import Format
from promptkit.journal.schema import validate_journal
from promptkit.protocols.messages import protocol_of, read_messages
from promptkit.protocols.schemas import Schemas, generate_schemas
from promptkit.records.errors import InputError, Problem, Problems
from promptkit.records.values import JsonObject
from promptkit.wording.phrases import counted


@click.command("validate")
@click.argument("path", type=PATH)
@click.option(
    "--codex", type=PATH, metavar="BINARY", help="Run this Codex in an empty home to generate its schemas."
)
@click.option(
    "--schemas", type=PATH, metavar="DIR", help="What `codex app-server generate-json-schema` wrote."
)
@json_option
def command(path: Path, codex: Path | None, schemas: Path | None, as_json: bool) -> None:
    """Check promptkit journals and Codex app-server logs against their JSON Schemas.

    Exits 1 if any line is invalid. An app-server log needs --codex or --schemas.

    \b
    promptkit validate run.jsonl
    promptkit validate app-server.jsonl --codex codex
    """
    if codex and schemas:
        raise click.UsageError("Give --codex or --schemas, not both.")
    found = find(path, reported_problems())
    sessions = [
        (format, file)
        for format in (Format.APP_SERVER, Format.RELAY)
        for file in found.files.get(format, ())
        if protocol_of(format, file, Problems()) is Format.APP_SERVER
    ]
    results = [_check_journal(file) for file in found.files.get(Format.JOURNAL, ())]
    if sessions:
        if schemas:
            loaded = Schemas(schemas)
        elif codex:
            loaded = generate_schemas(codex)
        else:
            raise InputError("an app-server log needs --codex BINARY or --schemas DIR", sessions[0][1])
        results += [_check_session(format, file, loaded) for format, file in sessions]
    if not results:
        accepted = "promptkit journals and Codex app-server logs"
        raise InputError(f"nothing to validate; found {found.describe()}. Accepted: {accepted}", path)
    valid = not any(result["errors"] for result in results)
    if as_json:
        print_json({"valid": valid, "files": results})
    else:
        for result in results:
            _print(result)
    raise SystemExit(0 if valid else 1)


def _check_journal(file: Path) -> JsonObject:
    problems = Problems()
    validate_journal(file, problems)
    return _result(file, Format.JOURNAL, problems, unchecked=0)


def _check_session(format: str, file: Path, schemas: Schemas) -> JsonObject:
    problems = Problems()
    unchecked = schemas.check(read_messages(format, file, problems), problems)
    return _result(file, format, problems, unchecked=unchecked)


def _result(file: Path, format: str, problems: Problems, *, unchecked: int) -> JsonObject:
    errors = [{"line": problem.line, "cause": problem.cause} for problem in problems]
    return {"path": str(file), "format": format, "errors": errors, "unchecked": unchecked}


def _print(result: JsonObject) -> None:
    errors = result["errors"]
    for error in errors:
        say(styled(str(Problem(error["cause"], result["path"], error["line"]))))
    verdict = counted(len(errors), "error") if errors else "valid"
    unchecked = f" ({result['unchecked']} unchecked: no schema applies)" if result["unchecked"] else ""
    say(f"{styled(result['path'])}: {styled(verdict, fg='red' if errors else 'green')}{unchecked}")
