"""The messages of a protocol log, whether saved bare or by `promptkit record`."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from promptkit.files.formats import PROTOCOLS, Format, format_of
from promptkit.files.lines import read_objects
from promptkit.records.errors import InputError, Problems
from promptkit.records.transcript import parse_time
from promptkit.records.values import JsonObject, as_text

RELAY_VERSION = 1


@dataclass(frozen=True, slots=True)
class LogMessage:
    body: JsonObject
    path: str
    line: int
    time: datetime | None = None
    sender: str | None = None
    """`client` or `agent`. Only a relay log says."""
    run_started: datetime | None = None
    """When the command was started. Only a relay log says."""


def read_messages(format: str, path: Path, problems: Problems) -> Iterator[LogMessage]:
    started = None
    for line, record in read_objects(path, problems):
        if format != Format.RELAY:
            yield LogMessage(record, str(path), line)
        elif "promptkit_relay" in record:
            if (version := record["promptkit_relay"]) != RELAY_VERSION:
                cause = f"relay log version {version!r} is not known; this promptkit reads {RELAY_VERSION}"
                raise InputError(cause, path, line)
            started = parse_time(record.get("time"))
        elif "omitted" in record:
            problems.add(f"the relay left out {as_text(record['omitted'])}", path, line)
        elif isinstance(record.get("message"), dict):
            sender, time = as_text(record.get("from")) or None, parse_time(record.get("time"))
            yield LogMessage(record["message"], str(path), line, time, sender, started)


def protocol_of(format: str, path: Path, problems: Problems) -> Format | None:
    """What a log's two sides speak; None for a relayed command that spoke no known protocol."""
    if format != Format.RELAY:
        return Format(format)
    told = (format_of(message.body) for message in read_messages(format, path, problems))
    return next((found for found in told if found in PROTOCOLS - {Format.RELAY}), None)
