"""Runtimes put a response's output into their next request as the SDK gave it."""

from pydantic import BaseModel

from promptkit.records.text import Text
from promptkit.records.values import Json


def sdk_json(value: Json) -> Json:
    """An SDK's response object as that SDK would send it back. Any other value stays as it is."""
    if not isinstance(value, BaseModel) or isinstance(value, Text):
        return value
    # `stream()` and `parse()` add fields such as `parsed_arguments`, which are no part of the API.
    local = getattr(value, "__api_exclude__", None)
    return value.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=local)
