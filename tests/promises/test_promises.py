"""What a released main offered, every later one offers. Stored formats are frozen beside their readers."""

import ast
import inspect
from pathlib import Path

import promptkit
from tests.promises import json_keys, surface


def test_no_promised_name_argument_or_flag_has_gone():
    assert surface.frozen(surface.FROZEN) - surface.surface() == set()


def test_nothing_becomes_public_by_accident():
    assert surface.surface() - surface.frozen(surface.FROZEN) == set(), "see python -m tests.promises.surface"


def test_every_class_in_a_public_signature_has_a_public_name():
    assert surface.classes_in_signatures() - set(surface.exported().values()) == set()


def test_type_checkers_see_the_names_that_load_lazily():
    tree = ast.parse(inspect.getsource(promptkit))

    assert (
        sorted(node.asname for node in ast.walk(tree) if getattr(node, "asname", None)) == promptkit.__all__
    )


def test_json_output_has_exactly_its_promised_keys(tmp_path):
    assert json_keys.json_keys(tmp_path) == surface.frozen(json_keys.FROZEN), "see tests.promises.json_keys"


def test_the_example_on_the_api_page_runs(capsys):
    page = (Path(__file__).parents[2] / "docs" / "api.md").read_text(encoding="utf-8")

    exec(page.split("```python\n")[1].split("```")[0], {})

    assert "file workspace/AGENTS.md" in capsys.readouterr().out
