"""Each job that has a bound: promptkit beside a peer, and a check that the answers agree."""

import json
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.source import PLANTED_KEY
from benchmarks.timing import Job, Timing, best_of

_PROMPTKIT = shutil.which("promptkit", path=Path(sys.executable).parent) or "promptkit"
_PARSE_LINES = """
import json, sys
for line in open(sys.argv[1], "rb"):
    json.loads(line)
"""
_PARSE_CAPTURE = """
import json, sys
for entry in json.load(open(sys.argv[1], "rb"))["log"]["entries"]:
    json.loads(entry["request"]["postData"]["text"])
"""
_SEND_BODIES = """
import os, sys
from urllib.request import Request, urlopen
url = os.environ["OPENAI_BASE_URL"] + "/responses"
for body in open(sys.argv[1], "rb"):
    request = Request(url, body, {"Content-Type": "application/json"})
    urlopen(request).read()
"""
_DUMP_BODIES = """
import json, sys, time
spent = 0
for line in open(sys.argv[1], "rb"):
    body = json.loads(line)["body"]
    start = time.perf_counter()
    json.dumps(body)
    spent += time.perf_counter() - start
print(spent)
"""
_SLOW_RUNS = 3
"""The most for jobs of ten seconds and more."""
_LAST_RESPONSE = b'"response_id":"'


@dataclass(frozen=True)
class Ratio:
    job: str
    ours: Timing
    peer_name: str
    peer: Timing
    bound: float | None

    @property
    def value(self) -> float:
        return self.ours.seconds / self.peer.seconds


@dataclass(frozen=True)
class Limit:
    what: str
    value: float
    bound: float | None
    unit: str


@dataclass(frozen=True)
class Agreement:
    what: str
    ours: object
    theirs: object


Result = Ratio | Limit | Agreement


@dataclass(frozen=True)
class History:
    """A home folder that holds `.codex` and `.claude`, or one of those two itself."""

    folder: Path
    cache: Path

    @property
    def homes(self) -> dict[str, Path]:
        """Each agent's home, by the variable that names it."""
        codex, claude = self.folder / ".codex", self.folder / ".claude"
        if codex.is_dir() or claude.is_dir():
            return {"CODEX_HOME": codex, "CLAUDE_CONFIG_DIR": claude}
        return {"CODEX_HOME": self.folder, "CLAUDE_CONFIG_DIR": self.folder}

    @property
    def roots(self) -> list[Path]:
        codex, claude = self.homes.values()
        return [
            root
            for root in (codex / "sessions", codex / "archived_sessions", claude / "projects")
            if root.is_dir()
        ]

    @property
    def expected(self) -> Any:
        """What the generator knows, if it wrote this history."""
        file = self.folder / "expected.json"
        return json.loads(file.read_bytes()) if file.exists() else None

    def job(self, *command: str | Path, cold: bool = False) -> Job:
        homes = {name: str(home) for name, home in self.homes.items() if home.is_dir()}
        # With an empty HOME, neither tool finds a history that the other does not.
        environment = {"CODEX_HOME": "", "CLAUDE_CONFIG_DIR": "", "HOME": str(self.cache), **homes}
        clear = (lambda: shutil.rmtree(self.cache / "promptkit", ignore_errors=True)) if cold else None
        return Job(command, environment | {"XDG_CACHE_HOME": str(self.cache)}, clear)


def archive(history: History, ccusage: str, word: str, runs: int) -> Iterator[Result]:
    """`usage`, `ls` and `search`, first with an empty cache and then with a full one."""
    usage = (_PROMPTKIT, "usage", "--by", "day", "--json")
    counting = history.job(ccusage, "daily", "--offline", "--json")
    peer, first, again, listed = best_of(
        runs,
        counting,
        history.job(*usage, cold=True),
        history.job(*usage),
        history.job(_PROMPTKIT, "ls", "--json"),
    )
    yield Ratio("first usage", first, "ccusage", peer, 2)
    yield Limit("first usage, memory", first.megabytes, 150, "MB")
    yield Ratio("repeated usage", again, "ccusage", peer, 1 / 3)
    yield Ratio("repeated ls", listed, "ccusage", peer, 1 / 3)
    yield Agreement("first and repeated usage", first.output, again.output)
    yield Agreement("tokens, with ccusage", _our_tokens(first.output), _peer_tokens(peer.output))
    if history.expected:
        yield Agreement("tokens, with the generator", _our_tokens(first.output), history.expected["usage"])
        yield Agreement("threads", len(json.loads(listed.output)["threads"]), history.expected["threads"])
    yield from _search(history, counting, word, runs)


def small_files(history: History, ccusage: str, word: str, runs: int) -> Iterator[Result]:
    """As `archive`. Only a first `usage` has a bound, as the rest mostly checks files' times."""
    for result in archive(history, ccusage, word, runs):
        if isinstance(result, Agreement):
            yield result
        else:
            yield replace(
                result, bound=3.5 if isinstance(result, Ratio) and result.job == "first usage" else None
            )


def spending(history: History, ccusage: str, runs: int) -> Iterator[Result]:
    """`context` and `cache --summary` over all history, with an empty cache and then with a full one."""
    counting = history.job(ccusage, "daily", "--offline", "--json")
    (usage,) = best_of(1, history.job(_PROMPTKIT, "usage", "--json"))
    outputs = {}
    for name in ("context", "cache --summary"):
        command = (_PROMPTKIT, *name.split(), "--json")
        jobs = counting, history.job(*command, cold=True), history.job(*command)
        peer, first, again = best_of(min(runs, _SLOW_RUNS), *jobs)
        yield Ratio(f"first {name}", first, "ccusage", peer, 15)
        yield Limit(f"first {name}, memory", first.megabytes, 200, "MB")
        yield Ratio(f"repeated {name}", again, "ccusage", peer, 1)
        yield Agreement("first and repeated", first.output, again.output)
        outputs[name] = json.loads(first.output)
    ledger, counted = outputs["context"], json.loads(usage.output)
    rows = [*ledger["sources"], ledger["unsaved"], ledger["unexplained"]]
    yield Agreement("carried, with usage", sum(row["carried"] for row in rows), counted["total"]["input"])
    cost = sum(Decimal(row["cost_usd"] or 0) for row in (*rows, ledger["output"]))
    yield Agreement("cost, with usage", cost, Decimal(counted["priced_cost_usd"]))


def _search(history: History, counting: Job, word: str, runs: int) -> Iterator[Result]:
    search = (_PROMPTKIT, "search", word, "--json")
    grep = Job(
        ["rg", "-iF", "--count", "--hidden", "--no-ignore", "--", word, *history.roots], good_exits=(0, 1)
    )
    ccusage, built = best_of(min(runs, _SLOW_RUNS), counting, history.job(*search, cold=True))
    found, peer = best_of(runs, history.job(*search), grep)
    yield Ratio("indexed search", found, "rg -iF", peer, 1 / 2)
    yield Ratio("building the index", built, "ccusage", ccusage, 20)
    yield Limit("size of the whole cache", 100 * size_of(history.cache) / size_of(*history.roots), 10, "%")
    hits = json.loads(found.output)["hits"]
    files = {line.rpartition(":")[0] for line in peer.output.splitlines()}
    yield Agreement("first and indexed search", built.output, found.output)
    # A fork repeats its parent's lines, so rg names more files.
    yield Agreement("hits in files that rg names", sum(hit["path"] in files for hit in hits), len(hits))
    if history.expected and word in history.expected["messages_with"]:
        yield Agreement("hits, with the generator", len(hits), history.expected["messages_with"][word])


def render(folder: Path, runs: int) -> Iterator[Result]:
    (file,) = folder.rglob("*.jsonl")
    ours, peer = best_of(runs, Job([_PROMPTKIT, "render", file, "--json"]), _python(_PARSE_LINES, file))
    yield Ratio("render the last request", ours, "json.loads", peer, 1)
    with file.open("rb") as lines:
        ids = [
            line.partition(_LAST_RESPONSE)[2].partition(b'"')[0] for line in lines if _LAST_RESPONSE in line
        ]
    yield Agreement("the last response's id", json.loads(ours.output)["response_id"], ids[-1].decode())


def render_all(folder: Path, scratch: Path, runs: int) -> Iterator[Result]:
    """The peer's time is that of its `json.dumps` calls alone."""
    (ours,) = best_of(runs, Job([_PROMPTKIT, "render", folder / ".codex", "--all"]))
    bodies = scratch / "bodies.jsonl"
    bodies.write_text(ours.output, encoding="utf-8")
    (peer,) = best_of(1, _python(_DUMP_BODIES, bodies))
    yield Ratio("render --all", ours, "json.dumps", replace(peer, seconds=float(peer.output)), 3)
    (rollout,) = (folder / ".codex").rglob("*.jsonl")
    expected = rollout.read_bytes().count(b'"token_usage_record"')
    with bodies.open("rb") as lines:
        answered = sum(bool(json.loads(line)["response_id"]) for line in lines)
    yield Agreement("answered requests rendered", answered, expected)


def journals(small: Path, large: Path, scratch: Path, runs: int) -> Iterator[Result]:
    """Ten times the requests may take twelve times as long."""
    for command in (["diff"], ["diff", "--parity"]):
        jobs = (Job([_PROMPTKIT, *command, one / "one.jsonl", one / "other.jsonl"]) for one in (small, large))
        few, many = best_of(runs, *jobs)
        yield Ratio(" ".join(command), many, "a tenth", few, 12)
    copy = scratch / "copy"
    flags = ("--format", "native", "--redact", "-o", copy)
    cache = {"XDG_CACHE_HOME": str(scratch / "cache")}

    def clear() -> None:
        for folder in (copy, scratch / "cache"):
            shutil.rmtree(folder, ignore_errors=True)

    few, many = best_of(
        runs,
        *(Job([_PROMPTKIT, "export", one / "one.jsonl", *flags], cache, clear) for one in (small, large)),
    )
    yield Ratio("export --redact", many, "a tenth", few, 12)
    kept = [PLANTED_KEY.encode() in file.read_bytes() for file in copy.rglob("*.jsonl")]
    yield Agreement("the key is in the copy", kept, [False])


def long_thread(small: Path, large: Path, scratch: Path) -> Iterator[Result]:
    """A thread of ten times the size may take twelve times as long, with an empty cache."""
    rules, cache = scratch / "AGENTS.md", scratch / "cache"
    rules.write_text("A rule that no request of the thread holds.\n", encoding="utf-8")
    commands: dict[str, list[str | Path]] = {
        "context": ["context"],
        "context --request": ["context", "--request", "last"],
        "cache": ["cache"],
        "blame --find --all": ["blame", "--all", "--find", "no request of the thread"],
        "blame --file": ["blame", "--file", rules],
    }

    def job(*arguments: str | Path) -> Job:
        clear = partial(shutil.rmtree, cache, ignore_errors=True)
        return Job([_PROMPTKIT, *arguments], {"XDG_CACHE_HOME": str(cache)}, clear, good_exits=(0, 1, 3))

    pairs = {name: [job(*command, one) for one in (small, large)] for name, command in commands.items()}
    pairs["diff --stat"] = [job("diff", "--stat", one, one) for one in (small, large)]
    for name, pair in pairs.items():
        short, long = best_of(_SLOW_RUNS, *pair)
        yield Ratio(name, long, "a tenth", short, 12)
        yield Limit(f"{name}, memory", long.megabytes, 200, "MB")


def play(folder: Path, runs: int) -> Iterator[Result]:
    """A client sends each request of a capture again. `play` exits with 0 only if all of them agree."""
    capture, bodies = folder / "wire.har", folder / "bodies.txt"
    with bodies.open("w", encoding="utf-8") as file:
        for entry in json.loads(capture.read_bytes())["log"]["entries"]:
            print(entry["request"]["postData"]["text"], file=file)
    client = _python(_SEND_BODIES, bodies).command
    ours, peer = best_of(
        runs, Job([_PROMPTKIT, "play", capture, "--", *client]), _python(_PARSE_CAPTURE, capture)
    )
    yield Ratio("play", ours, "json", peer, None)


def replay(folder: Path, runs: int) -> Iterator[Result]:
    capture = folder / "wire.har"
    command: list[str | Path] = [
        _PROMPTKIT,
        "replay",
        capture,
        "--history",
        folder / ".codex",
        "--provider-name",
        "OpenAI",
        "--json",
    ]
    ours, peer = best_of(runs, Job(command, good_exits=(0, 1, 3)), _python(_PARSE_CAPTURE, capture))
    yield Ratio("replay", ours, "json", peer, 3)
    equal = sum(
        request["verdict"] in ("matched", "partial") for request in json.loads(ours.output)["requests"]
    )
    yield Agreement(
        "requests found equal", equal, json.loads((folder / "expected.json").read_bytes())["requests"]
    )


def start_up(runs: int) -> Iterator[Result]:
    ours, peer = best_of(runs, Job([_PROMPTKIT, "--help"]), _python("pass"))
    yield Ratio("--help", ours, "python -c pass", peer, 6)


def _python(code: str, *arguments: Path) -> Job:
    return Job([sys.executable, "-c", code, *arguments])


def _our_tokens(report: str) -> dict[str, int]:
    """In four classes that do not overlap, as ccusage has them."""
    total = json.loads(report)["total"]
    parts = {name: total[name] for name in ("cached_input", "cache_write")}
    return {"input": total["input"] - sum(parts.values()), **parts, "output": total["output"]}


def _peer_tokens(report: str) -> dict[str, int]:
    totals = json.loads(report)["totals"]
    names = {
        "input": "input",
        "cached_input": "cacheRead",
        "cache_write": "cacheCreation",
        "output": "output",
    }
    return {ours: totals[f"{theirs}Tokens"] for ours, theirs in names.items()}


def size_of(*folders: Path) -> int:
    return sum(file.stat().st_size for folder in folders for file in folder.rglob("*") if file.is_file())
