"""A request under construction, with the account of how each part is known."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from promptkit.records.rebuilt import Api, Rebuilt
from promptkit.records.values import Json, JsonObject

_ANYTHING = object()


@dataclass
class Draft:
    """Its fields mean what those of `Rebuilt` do. An agent's subclass adds what its origins need."""

    body: JsonObject = field(default_factory=dict)
    unknown: list[str] = field(default_factory=list)
    assumed: dict[str, None] = field(default_factory=dict)
    """An ordered set."""
    probed: list[str] = field(default_factory=list)
    unseen_tools: list[str] = field(default_factory=list)
    alternatives: dict[str, Json] = field(default_factory=dict)
    could_hold: dict[str, Callable[[Json], bool]] = field(default_factory=dict)
    hashes: dict[str, str] = field(default_factory=dict)
    excerpts: dict[str, tuple[str | None, ...]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def assume(self, pointers: Iterable[str], why: str | None = None, *, otherwise: Json = _ANYTHING) -> None:
        """Doubt some places. `otherwise` is another value that they can hold; None is absence.

        Without it they can hold anything. Several values for one place are kept as a tuple.
        """
        for pointer in pointers:
            is_new = pointer not in self.assumed
            self.assumed[pointer] = None
            if otherwise is _ANYTHING:
                self.alternatives.pop(pointer, None)
            elif is_new:
                self.alternatives[pointer] = otherwise
            elif pointer in self.alternatives:
                known = self.alternatives[pointer]
                known = known if isinstance(known, tuple) else (known,)
                if otherwise not in known:
                    self.alternatives[pointer] = (*known, otherwise)
        self.notes += [why] if why else []

    def assume_inside(
        self, name: str, pointers: Iterable[str], why: str | None = None, *, otherwise: Json = _ANYTHING
    ) -> None:
        """Doubt places that may come or go, which moves the rest of their field but changes none of it."""
        self.assume([f"/{name}"], otherwise=self.body.get(name))
        self.assume(pointers, why, otherwise=otherwise)

    def lack(self, pointers: Iterable[str], why: str | None = None) -> None:
        self.unknown += pointers
        self.notes += [why] if why else []

    def finish(self, thread: str, index: int, response_id: str | None, api: Api) -> Rebuilt:
        return Rebuilt(
            thread=thread,
            index=index,
            response_id=response_id,
            api=api,
            body=self.body,
            unknown=tuple(self.unknown),
            assumed=tuple(self.assumed),
            probed=tuple(self.probed),
            unseen_tools=tuple(self.unseen_tools),
            hashes=self.hashes,
            excerpts=self.excerpts,
            alternatives=self.alternatives,
            could_hold=self.could_hold,
            notes=tuple(dict.fromkeys(self.notes)),
        )
