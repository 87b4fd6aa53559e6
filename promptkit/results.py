"""The types that public functions return, for annotations and `isinstance`."""

from promptkit.agents.codex.prompt.conversation import CodexConversation
from promptkit.archive.listing import ListedThread, Listing
from promptkit.archive.search.hits import Hit, SearchResult
from promptkit.archive.usage.report import UsageReport
from promptkit.archive.usage.totals import Totals, Unitemized
from promptkit.compare.changes import Change
from promptkit.compare.diff.result import Diff, RequestDiff
from promptkit.compare.replay.report import Difference, Report, Unjudged, Verdict
from promptkit.explain.blame import Blame, Share
from promptkit.explain.cache import CacheBreak
from promptkit.explain.compaction import Compaction, ContextItem
from promptkit.explain.ledger import LedgerItem, RequestContext
from promptkit.exports.export import Exported
from promptkit.framing.layouts import Framed
from promptkit.framing.public import Adjustment, PublicRequest
from promptkit.inventory.drift import PinCheck
from promptkit.inventory.lock import Pin
from promptkit.recorder.sockets import AsyncRecordedSocket, RecordedSocket
from promptkit.records.errors import Problem, Problems
from promptkit.records.rebuilt import DigestCheck, RequestInfo
from promptkit.records.text import Segment
from promptkit.records.thread import ThreadInfo
from promptkit.records.transcript import Checkpoint, Steer
from promptkit.records.usage import CacheMiss, ExtraUsage, Service
from promptkit.spending.reports import (
    Carried,
    CauseCost,
    ContextReport,
    LossCost,
    Output,
    ResultCost,
    SourceCost,
    StandingCost,
)

__all__ = [
    "Adjustment",
    "AsyncRecordedSocket",
    "Blame",
    "CacheBreak",
    "CacheMiss",
    "Carried",
    "CauseCost",
    "Change",
    "Checkpoint",
    "CodexConversation",
    "Compaction",
    "ContextItem",
    "ContextReport",
    "Diff",
    "Difference",
    "DigestCheck",
    "Exported",
    "ExtraUsage",
    "Framed",
    "Hit",
    "LedgerItem",
    "ListedThread",
    "Listing",
    "LossCost",
    "Output",
    "Pin",
    "PinCheck",
    "Problem",
    "Problems",
    "PublicRequest",
    "RecordedSocket",
    "Report",
    "RequestContext",
    "RequestDiff",
    "RequestInfo",
    "ResultCost",
    "SearchResult",
    "Segment",
    "Service",
    "Share",
    "SourceCost",
    "StandingCost",
    "Steer",
    "ThreadInfo",
    "Totals",
    "Unitemized",
    "Unjudged",
    "UsageReport",
    "Verdict",
]
