"""Jinja templates that render to `Text`. Values are only ever printed, never evaluated."""

import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jinja2 import FunctionLoader, TemplateNotFound, TemplateSyntaxError
from jinja2.loaders import split_template_path

from promptkit.files.text import read_text
from promptkit.framing.templates.limits import budget
from promptkit.framing.templates.tracing import TracingEnvironment, to_text, with_origins
from promptkit.records.errors import InputError, StrPath
from promptkit.records.text import Text


class Templates:
    """The Jinja templates in a folder, run in Jinja's immutable sandbox."""

    def __init__(self, folder: StrPath) -> None:
        given = Path(folder)
        if not given.is_dir():
            raise InputError("no such folder of templates", folder)
        self._folder = given.resolve()
        # Origins end up in journals, which should not depend on where a project is checked out.
        shown = Path(given.name) if given.is_absolute() else given
        prefix = f"{shown.as_posix()}/" if shown.parts else ""
        self._environment = TracingEnvironment(FunctionLoader(self._load), prefix)

    def render(self, name: str, /, **values: Any) -> Text:
        """Render a template. A `Text` among the values keeps its origins.

        Raises InputError, with the template's file and line, if it cannot be rendered.
        """
        try:
            given = with_origins(values)
            with budget():
                rendered = self._environment.get_template(name).render(given)
            return to_text(rendered)
        except InputError:
            raise
        except TemplateSyntaxError as error:
            raise InputError(error.message or "invalid syntax", error.filename, error.lineno) from error
        except Exception as error:  # a template's expressions can raise anything
            raise InputError(self._cause(error), *self._place(error, name)) from error

    def _load(self, name: str) -> tuple[str, str, Callable[[], bool]] | None:
        """A template's text, its file, and whether that is still as it was read."""
        path = self._folder.joinpath(*split_template_path(name))
        if not path.is_file():
            return None
        stamp = path.stat().st_mtime_ns
        return read_text(path), str(path), lambda: path.is_file() and path.stat().st_mtime_ns == stamp

    def _cause(self, error: Exception) -> str:
        if isinstance(error, TemplateNotFound):
            return f"no template {error.name!r} in {self._folder}"
        if isinstance(error, RecursionError):
            return "the template calls or includes itself without end"
        return str(error) or type(error).__name__

    def _place(self, error: Exception, name: str) -> tuple[Path, int | None]:
        """The innermost template line, which Jinja writes into the traceback."""
        for frame in reversed(traceback.extract_tb(error.__traceback__)):
            path = Path(frame.filename)
            if path.is_relative_to(self._folder) and path.suffix != ".py":
                return path, frame.lineno
        return self._folder / name, None
