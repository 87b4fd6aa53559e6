"""Take provider JSON apart so that a conversion cannot lose a field unnoticed."""

from promptkit.records.errors import UnsupportedError
from promptkit.records.values import Json, JsonObject

# These say what an object is, or name it on the server that made it. No model reads them.
BOOKKEEPING = ("type", "id", "status")


def fields(value: Json, *names: str) -> list[Json]:
    """The named fields of an object. Any other field that says something is refused."""
    if not isinstance(value, dict):
        raise UnsupportedError(f"found {type(value).__name__} where an object belongs")
    for name, inner in value.items():
        if name not in names and name not in BOOKKEEPING and not says_nothing(inner):
            raise UnsupportedError(f"it has no equivalent of the field {name!r}")
    return [value.get(name) for name in names]


def says_nothing(value: Json) -> bool:
    return value in (None, False, [])


def present(**values: Json) -> JsonObject:
    """An object of the values that are not None."""
    return {name: value for name, value in values.items() if value is not None}
