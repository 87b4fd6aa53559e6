"""JSON Pointers (RFC 6901) into request bodies."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from promptkit.records.values import Json


def join(*parts: str | int) -> str:
    return "".join(map(step, parts))


@lru_cache(maxsize=1024, typed=True)
def step(part: str | int) -> str:
    """One key or position as it stands in a pointer. A walk meets the same few over and over."""
    return "/" + str(part).replace("~", "~0").replace("/", "~1")


def split(pointer: str) -> list[str]:
    return [part.replace("~1", "/").replace("~0", "~") for part in pointer.split("/")[1:]]


def resolve(value: Json, pointer: str) -> Json:
    """The value at a pointer. Raises LookupError if there is none."""
    for part in split(pointer):
        if isinstance(value, list) and part.isdecimal():
            value = value[int(part)]
        elif isinstance(value, dict):
            value = value[part]
        else:
            raise LookupError(pointer)
    return value


def replaced(value: Json, pointer: str, new: Json) -> Json:
    """A value with another at a place. Only the containers that lead there are copied."""
    if not pointer:
        return new
    first, *rest = split(pointer)
    key, copy = int(first) if isinstance(value, list) else first, value.copy()
    copy[key] = replaced(value[key], join(*rest), new)
    return copy


def within(pointer: str, parents: Iterable[str]) -> bool:
    """Whether a pointer is one of `parents` or lies below one."""
    return any(pointer == parent or pointer.startswith(parent + "/") for parent in parents)


def strings(value: Json, pointer: str = "") -> Iterator[tuple[str, str]]:
    """Every string in a value with its pointer, in document order."""
    if isinstance(value, str):
        yield pointer, value
    elif isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from strings(inner, pointer + step(key))
