"""The published JSON Schema of a journal line, and the check of a whole journal.

`python -m promptkit.journal.schema` writes the schema file from the record classes.
"""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from promptkit.journal.reading import read_untyped
from promptkit.journal.records import SHAPES, VERSION, Header
from promptkit.journal.references import check_references
from promptkit.records.errors import Problems, StrPath
from promptkit.records.pointers import join
from promptkit.records.transcript import parse_time
from promptkit.records.values import JsonObject, loads, pretty
from promptkit.wording.printable import one_line

if TYPE_CHECKING:
    from jsonschema import ValidationError

SCHEMA = Path(__file__).with_name(f"journal-{VERSION}.schema.json")


def build_schema() -> JsonObject:
    lines, definitions = msgspec.json.schema_components([Header, *SHAPES.values()])
    _add_rules(definitions)
    for definition in definitions.values():
        definition["description"] = " ".join(definition["description"].split())
        for name, field in definition["properties"].items():
            if name not in definition["required"]:
                definition["properties"][name] = _nullable(field)
        # Readers pass over other fields, but a writer should hear of one that is misspelt.
        definition |= {"patternProperties": {"^x_": {}}, "additionalProperties": False}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"One line of a promptkit journal, version {VERSION}",
        "oneOf": list(lines),
        "$defs": definitions,
    }


def _add_rules(definitions: JsonObject) -> None:
    """What readers demand beyond the types of the record classes."""

    def has_string(name: str) -> JsonObject:
        return {"required": [name], "properties": {name: {"type": "string"}}}

    definitions["Part"]["anyOf"] = [{"required": ["value"]}, has_string("hash")]
    definitions["WireSent"]["anyOf"] = [has_string("text"), has_string("body")]
    definitions["ThreadStart"] |= {
        "if": {"required": ["relation"], "properties": {"relation": {"enum": ["fork", "spawn"]}}},
        "then": has_string("parent"),
    }
    usage = definitions["Usage"]
    usage["required"] = ["input", "output"]
    for count in usage["properties"].values():
        count["minimum"] = 0


def _nullable(field: JsonObject) -> JsonObject:
    """A field that may be left out may also be null. Said as a type, which code generators read best."""
    if "anyOf" in field and "$ref" not in field["anyOf"][0] | field["anyOf"][1]:
        (field,) = (choice for choice in field["anyOf"] if choice != {"type": "null"})
    if "enum" in field:
        return field | {"enum": [*field["enum"], None]}
    return field | {"type": [field["type"], "null"]} if "type" in field else field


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
            found.add(f"invalid {name} record{_explained(error)}", path, line)
        elif record.get("time") is not None and parse_time(record["time"]) is None:
            found.add(f"invalid {name} record at /time: it is not an RFC 3339 time", path, line)
    invalid = {None, *(problem.line for problem in found)}
    references = Problems()
    check_references(path, references)
    every = [*found, *(problem for problem in references if problem.line not in invalid)]
    for problem in sorted(every, key=lambda problem: problem.line or 0):
        problems.add(problem.cause, path, problem.line)


def _explained(error: "ValidationError") -> str:
    """The place and the cause, in words that need no knowledge of how the schema is put together."""
    unlike_null = [inner for inner in error.context or () if inner.schema != {"type": "null"}]
    if len(unlike_null) < len(error.context or ()):
        return _explained(unlike_null[0])
    where = f" at {join(*error.absolute_path)}" if error.absolute_path else ""
    cause = re.sub(
        r"do(es)? not match any of the regexes.*", "not known; your own fields begin with x_", error.message
    )
    return f"{where}: {one_line(cause, 200)}"


if __name__ == "__main__":
    SCHEMA.write_text(pretty(build_schema()) + "\n", encoding="utf-8", newline="\n")
