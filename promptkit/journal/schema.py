"""The published JSON Schema of a journal line, and the check of a whole journal.

`python -m promptkit.journal.schema` writes the schema file from the record classes.
"""

from pathlib import Path

import msgspec

from promptkit.journal.bodies import Bodies
from promptkit.journal.reading import read_untyped
from promptkit.journal.records import SHAPES, VERSION, Header
from promptkit.journal.state import read_state
from promptkit.journal.threads import ThreadState
from promptkit.journal.wires import index_wires, readable
from promptkit.records.display import one_line
from promptkit.records.errors import Problems, PromptkitError, StrPath
from promptkit.records.pointers import join
from promptkit.records.values import JsonObject, loads, pretty

SCHEMA = Path(__file__).with_name(f"journal-{VERSION}.schema.json")


def build_schema() -> JsonObject:
    lines, definitions = msgspec.json.schema_components([Header, *SHAPES.values()])
    for definition in definitions.values():
        definition["description"] = " ".join(definition["description"].split())
    definitions["Part"]["anyOf"] = [{"required": ["value"]}, {"required": ["hash"]}]
    definitions["WireSent"]["anyOf"] = [{"required": ["text"]}, {"required": ["body"]}]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"One line of a promptkit journal, version {VERSION}",
        "oneOf": list(lines),
        "$defs": definitions,
    }


def validate_journal(path: StrPath, problems: Problems) -> None:
    """Report each line that breaks the schema, or that refers to something no earlier line holds."""
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import best_match

    definitions = loads(SCHEMA.read_bytes())["$defs"]
    validators = {
        name: Draft202012Validator({"$ref": f"#/$defs/{shape.__name__}", "$defs": definitions})
        for name, shape in SHAPES.items()
    }
    found = Problems()
    for line, record in read_untyped(path, found):
        name = str(record.get("type"))
        if name not in validators:
            found.add(
                f"unknown record type {record.get('type')!r}; there are: {', '.join(SHAPES)}", path, line
            )
        elif error := best_match(validators[name].iter_errors(record)):
            where = f" at {join(*error.absolute_path)}" if error.absolute_path else ""
            found.add(f"invalid {name} record{where}: {one_line(error.message, 200)}", path, line)
    invalid = {None, *(problem.line for problem in found)}
    references = Problems()
    for thread in read_state(path, references).threads.values():
        _check_framings(thread, path, references)
    for _ in readable(index_wires(path, references), path, references):
        pass
    every = [*found, *(problem for problem in references if problem.line not in invalid)]
    for problem in sorted(every, key=lambda problem: problem.line or 0):
        problems.add(problem.cause, path, problem.line)


def _check_framings(thread: ThreadState, path: StrPath, problems: Problems) -> None:
    """Report the first request that cannot be laid out; those after it mostly fail for the same cause."""
    bodies = Bodies()
    for request in thread.requests:
        try:
            bodies.of(request.carried)
        except PromptkitError as error:
            problems.add(str(error), path, request.line)
            return


if __name__ == "__main__":
    SCHEMA.write_text(pretty(build_schema()) + "\n", encoding="utf-8", newline="\n")
