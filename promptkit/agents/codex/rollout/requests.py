"""Find where requests begin and end. A rollout never says so; its items and events imply it."""

from dataclasses import dataclass

from promptkit.agents.codex.rollout.lines import Payload
from promptkit.agents.codex.rollout.steps import RequestPoint, Rewrite, Settings, Step
from promptkit.records.usage import Usage, codex_usage
from promptkit.records.values import Json, JsonObject, as_object


@dataclass(slots=True)
class Cursor:
    """Where reading stands. A revert goes back to a copy of it."""

    head: Step | None = None
    settings: Settings = Settings()  # noqa: RUF009
    opening: tuple[str | None, str | None] | None = None
    """The model and effort of the first call since the last checkpoint, model switch or new file."""
    inherited: bool = False
    timestamp: Json = None


class Calls:
    """Fed a thread's lines in order, it collects the thread's own calls."""

    def __init__(self, cursor: Cursor) -> None:
        self.cursor = cursor
        self.own: list[RequestPoint] = []
        self.latest: RequestPoint | None = None
        """The last call of the running turn."""
        self._rewrites: tuple[Rewrite, ...] = ()
        self._totals_seen: set[Usage] = set()
        self._has_usage_records = False
        self._receiving = False
        self._count_due = False
        self._unanswered = False
        self._unclaimed: JsonObject | None = None

    def output(self, sequence: int | None) -> RequestPoint:
        """The call that an output item belongs to."""
        if not (self.latest and self._receiving and sequence == self.latest.sequence):
            self.latest = self.begin()
            self.latest.sequence, self._receiving = sequence, True
        return self.latest

    def tool_output(self) -> None:
        # With sequence numbers, an output that arrives mid-response need not end it.
        if self.latest and self.latest.sequence is None:
            self._receiving = False

    def interruption(self) -> None:
        """A steer or an abort, which may have cut a request short before it produced anything."""
        if self._unanswered:
            self.begin()
        self._receiving = False

    def input(self) -> None:
        self._receiving = False

    def usage_record(self, record: Payload) -> None:
        self._has_usage_records = True
        call = self.latest
        if not (call and self._count_due and call.response_id is None):
            call = self.begin()  # a response with no saved output, as a remote compaction's is
        call.response_id = record.response_id
        call.usage = record.usage
        self._receiving = False

    def token_count(self, event: Payload) -> None:
        """Codex writes one for each attempt, so one that follows no output betrays a silent attempt."""
        self._unanswered = not self._count_due
        self._receiving = self._count_due = False
        if self._has_usage_records or not event.info:
            return
        total = codex_usage(as_object(event.info.get("total_token_usage")))
        if total not in self._totals_seen and total != Usage():
            self._totals_seen.add(total)
            usage = as_object(event.info.get("last_token_usage"))
            if self.latest and self.latest.usage is None:
                self.latest.usage = usage
            else:
                self._unclaimed = usage

    def rewrite(self, cause: Rewrite) -> None:
        if cause not in self._rewrites:
            self._rewrites += (cause,)
        self.boundary()
        self._count_due = cause == "compaction"  # the count after a checkpoint is an estimate, not an attempt

    def boundary(self) -> None:
        self.latest = self._unclaimed = None
        self._receiving = self._count_due = self._unanswered = False

    def begin(self) -> RequestPoint:
        cursor, settings = self.cursor, self.cursor.settings
        if cursor.opening is None or cursor.opening[0] != settings.model:
            cursor.opening = (settings.model, settings.effort)
        self.latest = RequestPoint(
            head=cursor.head,
            settings=settings,
            opening_effort=cursor.opening[1],
            timestamp=cursor.timestamp,
            index=None if cursor.inherited else len(self.own) + 1,
            after=self._rewrites,
            usage=self._unclaimed,
        )
        if not cursor.inherited:
            self.own.append(self.latest)
        self._rewrites = ()
        self._count_due, self._unanswered, self._unclaimed = True, False, None
        return self.latest
