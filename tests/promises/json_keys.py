"""The keys of each command's JSON. `python -m tests.promises.json_keys` adds new ones to the list."""

import json
import os
import tempfile
from pathlib import Path

from click.testing import CliRunner

from promptkit.cli.main import main
from promptkit.fixtures import CHECKPOINT, EXAMPLE, HISTORY
from tests.promises.surface import freeze

FROZEN = Path(__file__).with_name("json_keys.txt")

_CATALOG = {"models": [{"slug": "kettle", "base_instructions": "Boil the water."}]}
_PROVIDER_VALUES = ("body", "item", "before", "after", "rebuilt", "recorded")


def json_keys(folder):
    edited, catalog = folder / "edited.jsonl", folder / "models.json"
    edited.write_text(
        EXAMPLE.read_text(encoding="utf-8").replace("loses a cent", "gains a cent", 1), encoding="utf-8"
    )
    catalog.write_text(json.dumps(_CATALOG))
    runs = [
        ["replay", edited],
        ["render", EXAMPLE],
        ["render", EXAMPLE, "--framing", "responses"],
        ["blame", EXAMPLE],
        ["blame", EXAMPLE, "--find", "whole cents"],
        ["diff", EXAMPLE, edited],
        ["cache", CHECKPOINT],
        ["cache", HISTORY, "--summary"],
        ["context", HISTORY],
        ["context", EXAMPLE, "--request", "2"],
        ["compaction", CHECKPOINT],
        ["steering", EXAMPLE],
        ["ls", EXAMPLE],
        ["show", EXAMPLE],
        ["search", "cent", EXAMPLE],
        ["usage", EXAMPLE],
        ["usage", EXAMPLE, "--by", "day"],
        ["export", EXAMPLE, "-o", folder / "run.md"],
        ["validate", EXAMPLE],
        ["import", "codex", "--catalog", catalog, "-o", folder / "lock.json"],
        ["inventory", "--lock", folder / "lock.json"],
        ["inventory", "--lock", folder / "lock.json", "--verify", "--catalog", catalog],
    ]
    keys = set()
    for arguments in runs:
        printed = CliRunner().invoke(main, [*map(str, arguments), "--json"], catch_exceptions=False).stdout
        assert printed, arguments
        keys.update(_keys(json.JSONDecoder().raw_decode(printed)[0], f"{arguments[0]} "))
    return keys


def _keys(value, path):
    if isinstance(value, list):
        for inner in value:
            yield from _keys(inner, f"{path}[]")
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            if key not in _PROVIDER_VALUES:
                yield from _keys(inner, f"{path}.{key}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch
        freeze(FROZEN, json_keys(Path(scratch)))
