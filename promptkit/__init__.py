"""What exactly did a coding agent's model see, and where did each piece come from?

The names here are the whole public interface; every submodule is private. Each name is
imported on first use, so that a command pays only for what it needs.
"""

from importlib import import_module

__version__ = "0.1.0"

_EXPORTS = {
    "archive.listing": ["list_threads"],
    "archive.search": ["search"],
    "archive.usage": ["usage"],
    "compare.diff": ["diff"],
    "compare.parity": ["assert_parity", "parity"],
    "compare.replay": ["replay"],
    "explain.blame": ["blame"],
    "explain.cache": ["cache_breaks"],
    "explain.compaction": ["compactions"],
    "explain.steering": ["steering"],
    "exports.export": ["export"],
    "framing.layouts": ["frame"],
    "framing.public": ["to_public"],
    "inventory.library": ["Inventory"],
    "reading": ["History", "read"],
    "records.errors": ["InputError", "MismatchError", "PromptkitError", "UnsupportedError"],
    "records.rebuilt": ["Rebuilt"],
    "records.request": ["Request"],
    "records.sources": ["Sources"],
    "records.templates": ["Templates"],
    "records.text": ["Origin", "Span", "Text"],
    "records.thread": ["Thread"],
    "records.transcript": ["Entry"],
    "records.usage": ["Usage"],
    "records.wire": ["Wire"],
    "runtime.codex_prompt": ["CodexPrompt"],
    "runtime.recorder": ["Recorder"],
    "runtime.thread": ["RecordedThread"],
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'promptkit' has no attribute {name!r}")
    return getattr(import_module(f"promptkit.{_MODULES[name]}"), name)
