"""A parsed body under the names that the agents' senders still use."""

from typing import Any

from promptkit.apis.parts import items_of, link_in, user_texts
from promptkit.records.values import JsonObject, as_objects, compact, loads

__all__ = ["Outline", "outline_of", "user_texts"]


class Outline(dict[str, Any]):
    def __getattr__(self, name: str) -> Any:
        return list(map(compact, as_objects(self.get(name)))) if name == "tools" else self.get(name)

    def continues(self) -> str:
        return link_in(self)

    def last_items(self, count: int) -> list[JsonObject]:
        return as_objects(items_of(self)[-count:])


def outline_of(text: str) -> Outline:
    return Outline(loads(text))
