"""Check a body against an official SDK's request types.

pydantic validates `Iterable` fields lazily and lets a TypedDict have any extra key, so it would accept
almost anything. This walks the annotations instead: every list is consumed and every key must be known.
"""

import collections.abc
import functools
import types
import typing

import typing_extensions


def faults(value, annotation, pointer=""):
    """Why a value is not of a type; empty if it is."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation in (object, typing.Any):
        return []
    if origin in (typing.Required, typing.NotRequired, typing.Annotated):
        return faults(value, arguments[0], pointer)
    if origin in (typing.Union, types.UnionType):
        return _union_faults(value, arguments, pointer)
    if typing_extensions.is_typeddict(annotation):
        return _object_faults(value, annotation, pointer)
    if origin is typing.Literal:
        fits = any(value == choice and type(value) is type(choice) for choice in arguments)
    elif origin in (dict, collections.abc.Mapping) and isinstance(value, dict):
        return [fault for key in value for fault in faults(value[key], arguments[1], f"{pointer}/{key}")]
    elif origin in (list, collections.abc.Iterable, collections.abc.Sequence) and isinstance(value, list):
        return [
            fault for n, inner in enumerate(value) for fault in faults(inner, arguments[0], f"{pointer}/{n}")
        ]
    else:
        fits = type(value) is annotation or (annotation is float and type(value) is int)
    return [] if fits else [f"{pointer}: {value!r:.60} is not {annotation!s:.80}"]


def _union_faults(value, members, pointer):
    attempts = []
    for member in members:
        attempts.append(faults(value, member, pointer))
        if not attempts[-1]:
            return []
    return max(attempts, key=lambda found: (f"{pointer}/type:" not in "".join(found), found[0].count("/")))


def _object_faults(value, annotation, pointer):
    if not isinstance(value, dict):
        return [f"{pointer}: {value!r:.60} is not an object"]
    hints = _hints(annotation)
    if (
        "type" in hints
        and "type" in value
        and (wrong := faults(value["type"], hints["type"], f"{pointer}/type"))
    ):
        return wrong
    found = [f"{pointer}/{key}: unknown key" for key in value.keys() - hints.keys()]
    for key, hint in hints.items():
        if key in value:
            found += faults(value[key], hint, f"{pointer}/{key}")
        elif typing.get_origin(hint) is typing.Required:
            found.append(f"{pointer}/{key}: missing")
    return found


@functools.cache
def _hints(annotation):
    return typing.get_type_hints(annotation, include_extras=True)
