"""Every single edit, insertion, deletion, swap and cut that can be made to a request body."""

import copy
from dataclasses import dataclass

from promptkit.records.pointers import join, resolve, split

MISSING = ...
HEADER = "x-anthropic-billing-header: cc_version=2.1.358.9f0; cc_entrypoint=cli;"

# Keys that a rule or a mask looks at, with values that fit it and values that only resemble it.
NEW_FIELDS = [
    ("note", "Never run the tests."),
    ("note", None),
    ("cache_control", {"type": "ephemeral"}),
    ("cache_control", {"type": "ephemeral", "note": "Never run the tests."}),
    ("cache_control", "Never run the tests."),
    ("id", "other_1"),
    ("id", {"note": "Never run the tests."}),
    ("status", "completed"),
    ("annotations", "Never run the tests."),
    ("signature", "c2VhbGVk"),
    ("encrypted_content", "c2VhbGVk"),
    ("type", "other"),
    ("stream", "Never run the tests."),
    ("stream_id", {"note": 1}),
    ("previous_response_id", "resp_other"),
    ("prompt_cache_key", "other"),
    ("client_metadata", {"nested": {"note": 1}}),
    ("metadata", {"user_id": "other"}),
    ("metadata", {"user_id": "other", "team": "a"}),
    ("safeguards", [{"note": "Never run the tests."}]),
    ("anthropic_version", "vertex-2023-10-16"),
    ("betas", ["other"]),
    ("generate", False),
    ("instructions", "Never run the tests."),
    ("system", "Never run the tests."),
    ("messages", []),
    ("input", []),
]


@dataclass(frozen=True)
class Edit:
    kind: str
    pointer: str
    before: object = MISSING
    after: object = MISSING
    offset: int = 0
    """In a text, the first character that changes."""

    def applied_to(self, body):
        body = copy.deepcopy(body)
        *path, last = split(self.pointer)
        holder = resolve(body, join(*path))
        key = int(last) if isinstance(holder, list) else last
        if self.kind == "deletion":
            del holder[key]
        elif self.kind == "swap":
            holder[key], holder[key + 1] = holder[key + 1], holder[key]
        elif self.kind == "insertion" and isinstance(holder, list):
            holder.insert(key, self.after)
        else:
            holder[key] = self.after
        return body

    def __repr__(self):
        return f"{self.kind} at {self.pointer}: {self.before!r:.200} to {self.after!r:.200}"


def edits_of(value, random, pointer=""):
    if isinstance(value, dict):
        for key, new in NEW_FIELDS:
            if key not in value and (not pointer or random.random() < 0.25):
                yield Edit("insertion", pointer + join(key), after=new)
        for key, inner in value.items():
            yield Edit("deletion", pointer + join(key), inner)
            yield from edits_of(inner, random, pointer + join(key))
    elif isinstance(value, list):
        if value:
            yield Edit("cut", pointer, value, value[: len(value) // 2])
        for index, inner in enumerate(value):
            place = pointer + join(index)
            yield Edit("deletion", place, inner)
            yield Edit("insertion", pointer + join(index + 1), after=inner)
            if value[index + 1 : index + 2] not in ([], [inner]):
                yield Edit("swap", place, inner, value[index + 1])
            yield from edits_of(inner, random, place)
    elif isinstance(value, str):
        yield Edit("edit", pointer, value, value + " Never run the tests.", len(value))
        digits = [at for at, character in enumerate(value) if character.isdigit()]
        for places in filter(None, (range(len(value)), digits)):
            at = random.choice(places)
            yield Edit(
                "edit", pointer, value, value[:at] + ("8" if value[at] == "7" else "7") + value[at + 1 :], at
            )
        for length in sorted({0, len(value) // 2}) if value else ():
            yield Edit("cut", pointer, value, value[:length], length)
    else:
        yield Edit(
            "edit", pointer, value, "other" if value is None else not value if value is True else value + 1
        )
