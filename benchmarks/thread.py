"""What invented threads of both agents share."""

import json
import time
from pathlib import Path
from typing import Any, Self

from benchmarks.source import PLANTED, Source

Json = dict[str, Any]

START = 1_788_220_800  # 2026-09-01T00:00:00Z
SPAN = 90 * 86_400
CONTEXT_LIMIT = 240_000
CLASSES = ("input", "cached_input", "cache_write", "output")

encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


class Thread:
    """One history file, with its clock and the size of the model's context."""

    agent: str

    def __init__(self, source: Source, out: Path, parent: Self | None) -> None:
        self.src, self.rng, self.id = source, source.rng, source.uuid()
        self.clock: float = parent.clock + 60 if parent else START + self.rng.randrange(SPAN)
        self.cwd: str = parent.cwd if parent else f"/home/dev/work/app{source.size(3, 1, 30)}"
        self.context: int = parent.context if parent else 14_000
        self.cached: int = parent.cached if parent else 0
        self.written = 0
        self.path = out / self.location()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.file = self.path.open("wb", buffering=1 << 20)

    def location(self) -> str:
        raise NotImplementedError

    def turn(self, steps: int) -> None:
        raise NotImplementedError

    def fill(self, budget: float) -> None:
        with self.file:
            self.turn(1)
            while (left := budget - self.written) > 0:
                self.turn(self.src.size(6, 1, 1 + min(150, int(left / 15_000))))

    def now(self) -> str:
        self.clock += self.rng.random() * 2
        whole = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(self.clock))
        return f"{whole}.{int(self.clock % 1 * 1000):03}Z"

    def write(self, line: bytes) -> None:
        self.written += self.file.write(line)
        for word, _ in PLANTED.values():
            self.src.occurrences[word] += line.count(word.encode())

    def emit(self, record: Json) -> None:
        self.write(encode(record).encode() + b"\n")

    def spend(self) -> tuple[int, int, int, int]:
        """Account for one response, in the order of CLASSES."""
        fresh, output = self.rng.randint(1, 90), self.src.size(300, 0.9, 20_000)
        tokens = (fresh, self.cached, self.context - self.cached, output)
        self.src.usage[self.agent].update(dict(zip(CLASSES, tokens, strict=True)))
        self.cached = self.context
        self.context += fresh + output
        return tokens
