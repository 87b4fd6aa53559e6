"""A request as a runtime means it, before any provider's framing."""

from typing import Any

from pydantic import Field, field_validator

from promptkit.records.sdk_objects import sdk_json
from promptkit.records.text import Record, Text


class Request(Record):
    """What to ask of a model.

    Tools and input items are the provider's own JSON, untouched. A `Text` may stand wherever
    they hold a string, and keeps its origins through framing and recording.
    """

    model: str
    instructions: Text | str | None = None
    tools: tuple[dict[str, Any], ...] = ()
    input: tuple[dict[str, Any], ...] = ()
    parameters: dict[str, Any] = Field(default_factory=dict)
    """Every other field of the body, such as `reasoning` or `max_tokens`."""
    framing: str = "responses/1"
    """The name and version of the layout that turns this into a body."""

    @field_validator("tools", "input", mode="before")
    @classmethod
    def _take_sdk_objects(cls, values: object) -> object:
        """Runtimes append a response's output items to their input as the SDK gave them."""
        if not isinstance(values, list | tuple):
            return values
        return [value if type(value) is dict else sdk_json(value) for value in values]
