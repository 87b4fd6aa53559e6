"""Seeded text, ids and blobs for an invented history."""

import base64
import itertools
import random
import uuid
from collections import Counter

# Kind of message -> the planted word, and how many such messages lie between plantings.
PLANTED = {
    "prompt": ("quokkafrost", 397),
    "answer": ("marzipanorbit", 1_999),
    "output": ("tesseractwren", 2_999),
}
PLANTED_KEY = "sk-proj-" + "Zq7x" * 12
COMMON = "the to a of in is and for self return if not file test error value name data path with"
SYLLABLES = [c + v for c in "bcdfghklmnprstvw" for v in ("a", "e", "i", "o", "u", "er", "in", "al")]
CODE_LINES = (
    "def {0}_{1}({2}, {3}=None):",
    "    {0} = self.{1}.{2}({3}, {n})",
    '    raise ValueError("{0} {1} {2}: {3}")',
    "    if {0} is not None and {1}[{n}] > {2}:",
    "\treturn {{ {0}: '{1}', {2}: {3} }};",
    "src/{0}/{1}.py:{n}:    # {2} {3}",
    "tests/test_{0}.py::test_{1}_{2} PASSED [{n}]",
    "{0} {1} {2} {3}.",
)


class Source:
    """Seeded text, identifiers and blobs, and the tally of what was written."""

    def __init__(self, seed: int, *, brief: bool = False) -> None:
        """`brief` leaves out long instructions and images, so that files can be small."""
        self.brief = brief
        self.rng = rng = random.Random(seed)
        words = COMMON.split()
        words += ["".join(rng.choices(SYLLABLES, k=rng.randint(2, 4))) for _ in range(50_000)]
        zipf = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
        self.words = rng.choices(words, cum_weights=zipf, k=300_000)
        self.lines = [
            rng.choice(CODE_LINES).format(*self.words[i : i + 4], n=rng.randrange(900))
            for i in range(0, len(self.words), 4)
        ]
        for i in range(0, len(self.lines), 300):
            self.lines[i] += " ✓ naïve → 完成"
        self.instructions = self.prose(400 if brief else 17_800)
        self.tools = [
            {"name": f"tool_{i}", "description": self.prose(20 if brief else 2_400)} for i in range(12)
        ]
        self.usage = {"codex": Counter[str](), "claude": Counter[str]()}
        self.messages = Counter[str]()
        self.hits = Counter[str]()
        self.occurrences = Counter[str]()

    def size(self, median: int, sigma: float, cap: int) -> int:
        return min(cap, 1 + int(median * self.rng.lognormvariate(0, sigma)))

    def hex(self, length: int) -> str:
        return self.rng.randbytes(length // 2).hex()

    def uuid(self) -> str:
        return str(uuid.UUID(int=self.rng.getrandbits(128), version=4))

    def blob(self, median: int, sigma: float = 0.9) -> str:
        return base64.b64encode(self.rng.randbytes(self.size(median, sigma, 3_000_000))).decode()

    def image(self) -> str:
        return "iVBORw0KGgoA" + self.blob(100 if self.brief else 160_000)

    def prose(self, length: int) -> str:
        count = 2 + length // 7
        start = self.rng.randrange(len(self.words) - count)
        return " ".join(self.words[start : start + count])

    def code(self, length: int) -> str:
        """Runs of pooled lines; fresh hashes keep the vocabulary growing."""
        lines: list[str] = []
        for _ in range(1 + length // 520):
            start = self.rng.randrange(len(self.lines))
            lines += self.lines[start : start + min(12, 1 + length // 42)]
            if start % 4 == 0:
                lines.append(f"commit {self.hex(12)}")
        return "\n".join(lines)

    def message(self, kind: str) -> str:
        if kind == "output":
            text = self.code(self.size(1_200, 1.6, 1_000_000))
        else:
            text = self.prose(self.size(200, 1.1, 20_000))
        word, period = PLANTED[kind]
        if self.messages[kind] % period == 0:
            self.hits[word] += 1
            text = f"{self.prose(20)} {word} {text}"
        self.messages[kind] += 1
        return text
