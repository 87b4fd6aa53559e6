"""What exactly did a coding agent's model see, and where did each piece come from?

The names here and in `promptkit.results` are the whole public interface; every other submodule
is private. Each name is imported on first use, so that a command pays only for what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from promptkit.version import VERSION

if TYPE_CHECKING:
    from promptkit.agents.codex.prompt.codex_prompt import CodexPrompt as CodexPrompt
    from promptkit.archive.listing import list_threads as list_threads
    from promptkit.archive.search.hits import search as search
    from promptkit.archive.usage.report import usage as usage
    from promptkit.compare.diff.run import diff as diff
    from promptkit.compare.parity.run import assert_parity as assert_parity
    from promptkit.compare.parity.run import parity as parity
    from promptkit.compare.replay.run import replay as replay
    from promptkit.explain.blame import blame as blame
    from promptkit.explain.compaction import compactions as compactions
    from promptkit.explain.steering import steering as steering
    from promptkit.exports.export import export as export
    from promptkit.framing.layouts import frame as frame
    from promptkit.framing.public import to_public as to_public
    from promptkit.framing.templates.loading import Templates as Templates
    from promptkit.inventory.library import Inventory as Inventory
    from promptkit.reading import History as History
    from promptkit.reading import read as read
    from promptkit.recorder.recorder import Recorder as Recorder
    from promptkit.recorder.thread import RecordedThread as RecordedThread
    from promptkit.records.errors import InputError as InputError
    from promptkit.records.errors import MismatchError as MismatchError
    from promptkit.records.errors import PromptkitError as PromptkitError
    from promptkit.records.errors import UnsupportedError as UnsupportedError
    from promptkit.records.rebuilt import Rebuilt as Rebuilt
    from promptkit.records.request import Request as Request
    from promptkit.records.sources import Sources as Sources
    from promptkit.records.text import Origin as Origin
    from promptkit.records.text import Span as Span
    from promptkit.records.text import Text as Text
    from promptkit.records.thread import Thread as Thread
    from promptkit.records.transcript import Entry as Entry
    from promptkit.records.usage import Usage as Usage
    from promptkit.records.wire import Wire as Wire
    from promptkit.spending.bill import cache_breaks as cache_breaks
    from promptkit.spending.reports import context as context

__version__ = VERSION

_EXPORTS = {
    "agents.codex.prompt.codex_prompt": ["CodexPrompt"],
    "archive.listing": ["list_threads"],
    "archive.search.hits": ["search"],
    "archive.usage.report": ["usage"],
    "compare.parity.run": ["assert_parity", "parity"],
    "compare.diff.run": ["diff"],
    "compare.replay.run": ["replay"],
    "explain.blame": ["blame"],
    "explain.compaction": ["compactions"],
    "explain.steering": ["steering"],
    "exports.export": ["export"],
    "framing.layouts": ["frame"],
    "framing.public": ["to_public"],
    "framing.templates.loading": ["Templates"],
    "inventory.library": ["Inventory"],
    "reading": ["History", "read"],
    "recorder.recorder": ["Recorder"],
    "recorder.thread": ["RecordedThread"],
    "records.errors": ["InputError", "MismatchError", "PromptkitError", "UnsupportedError"],
    "records.rebuilt": ["Rebuilt"],
    "records.request": ["Request"],
    "records.sources": ["Sources"],
    "records.text": ["Origin", "Span", "Text"],
    "records.thread": ["Thread"],
    "records.transcript": ["Entry"],
    "records.usage": ["Usage"],
    "records.wire": ["Wire"],
    "spending.bill": ["cache_breaks"],
    "spending.reports": ["context"],
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'promptkit' has no attribute {name!r}")
    return getattr(import_module(f"promptkit.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
