"""The public surface, one promise a line. `python -m tests.promises.surface` adds new ones to the list."""

import inspect
import re
import sys
from functools import cached_property
from pathlib import Path

import click

import promptkit
from promptkit import results
from promptkit.cli.main import main

FROZEN = Path(__file__).with_name("surface.txt")

_BUILT_BY_USERS = ("Recorder", "Templates")
_ONLY_ITERATED = ("Problems",)


def exported():
    return {name: getattr(module, name) for module in (promptkit, results) for name in module.__all__}


def surface():
    promises = {f"{module.__name__}.{name}" for module in (promptkit, results) for name in module.__all__}
    for name, value in exported().items():
        promises.update(_class(value) if inspect.isclass(value) else _call(name, value))
    return promises | set(_command(main, "promptkit"))


def classes_in_signatures():
    """Every class of ours that a public annotation names."""
    annotations = []
    for value in exported().values():
        members = _members(value).values() if inspect.isclass(value) else [value]
        annotations += [
            member if isinstance(member, str) else inspect.signature(member) for member in members
        ]
    named = re.findall(r"\b(promptkit[\w.]*)\.(\w+)", " ".join(map(str, annotations)))
    return {getattr(sys.modules[module], name) for module, name in named}


def _members(cls):
    """Public methods, and the annotations of public fields and properties, by name."""
    members = {}
    for owner in (base for base in cls.__mro__ if base.__module__.startswith("promptkit")):
        members |= {
            name: inspect.formatannotation(kind) for name, kind in inspect.get_annotations(owner).items()
        }
        for name, member in list(vars(owner).items()):
            function = getattr(member, "__func__", member)
            if isinstance(member, property | cached_property):
                members[name] = str(inspect.signature(getattr(member, "fget", None) or member.func))
            elif inspect.isfunction(function) and function.__module__.startswith("promptkit"):
                members[name] = function
    public = {name: member for name, member in members.items() if not name.startswith("_")}
    constructor = {"__init__": cls.__init__} if cls.__name__ in _BUILT_BY_USERS else {}
    return {} if cls.__name__ in _ONLY_ITERATED else public | constructor


def _class(cls):
    if issubclass(cls, Exception):
        yield from (f"{cls.__name__} is a {base.__name__}" for base in cls.__bases__)
    for name, member in _members(cls).items():
        yield from (
            [f"{cls.__name__}.{name}"] if isinstance(member, str) else _call(f"{cls.__name__}.{name}", member)
        )


def _call(name, function):
    """The required arguments as one promise, so that adding one breaks it; each optional one by itself."""
    parameters = [
        each for each in inspect.signature(function).parameters.values() if each.name not in ("self", "cls")
    ]
    required = []
    for position, parameter in enumerate(parameters):
        place = f"{position}:" if parameter.kind is not parameter.KEYWORD_ONLY else ""
        if parameter.default is parameter.empty:
            required.append(place + parameter.name)
        else:
            yield f"{name}(…, {place}{parameter.name}={parameter.default!r})"
    yield f"{name}({', '.join(required)})"


def _command(command, path):
    for parameter in command.params:
        names = parameter.opts if isinstance(parameter, click.Option) else [parameter.name.upper()]
        choices = getattr(parameter.type, "choices", [""])
        yield from (f"{path} {name} {choice}".strip() for name in names for choice in choices)
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from _command(command.get_command(context, name), f"{path} {name}")


def frozen(path):
    return set(path.read_text(encoding="utf-8").splitlines()) if path.exists() else set()


def freeze(path, promises):
    """Add promises to a list. None is ever taken off it."""
    path.write_text("".join(f"{line}\n" for line in sorted(frozen(path) | promises)), encoding="utf-8")


if __name__ == "__main__":
    freeze(FROZEN, surface())
