"""A small blocking client for `codex app-server`."""

import contextlib
import subprocess
import tempfile
import threading
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Self

from promptkit.records.errors import InputError
from promptkit.records.values import Json, JsonObject, as_object, compact, loads

_LONGEST_RUN_SECONDS = 120


class AppServer:
    """A Codex process, stopped on leaving the context or when it has run too long."""

    def __init__(self, binary: Path, environment: Mapping[str, str], cwd: Path) -> None:
        self._binary = binary
        self._ids = count(1)
        self._notifications: list[JsonObject] = []
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            self._process = subprocess.Popen(
                [binary.absolute(), "app-server"],
                env=environment,
                cwd=cwd,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
            )
        except OSError as error:
            self._errors.close()
            raise InputError(f"cannot be run: {error.strerror}", binary) from error
        self._watchdog = threading.Timer(_LONGEST_RUN_SECONDS, self._process.kill)
        self._watchdog.daemon = True
        self._watchdog.start()

    def __enter__(self) -> Self:
        try:
            client = {"name": "promptkit", "title": "promptkit", "version": "1"}
            self.request("initialize", clientInfo=client, capabilities={"experimentalApi": True})
            self._send({"method": "initialized"})
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._watchdog.cancel()
        try:
            self._process.communicate(timeout=5)  # Codex stops when its input closes
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._errors.close()

    def request(self, method: str, **params: Json) -> JsonObject:
        id = next(self._ids)
        self._send({"id": id, "method": method, "params": params})
        while "method" in (message := self._receive()) or message.get("id") != id:
            self._notifications.append(message)
        if "error" in message:
            raise InputError(f"refused {method}: {as_object(message['error']).get('message')}", self._binary)
        return as_object(message.get("result"))

    def await_turn(self, thread: str) -> JsonObject:
        """The next turn that this thread ends."""
        while True:
            message = self._notifications.pop(0) if self._notifications else self._receive()
            params = as_object(message.get("params"))
            if message.get("method") == "turn/completed" and params.get("threadId", thread) == thread:
                return as_object(params.get("turn"))

    def run_turn(self, thread: str, text: str, **params: Json) -> JsonObject:
        self.request("turn/start", threadId=thread, input=[{"type": "text", "text": text}], **params)
        return self.await_turn(thread)

    def _send(self, message: JsonObject) -> None:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):  # the next read says why it stopped
            self._process.stdin.write(compact(message) + b"\n")
            self._process.stdin.flush()

    def _receive(self) -> JsonObject:
        assert self._process.stdout
        for line in self._process.stdout:
            with contextlib.suppress(ValueError):
                return as_object(loads(line))
        self._errors.seek(0)
        said = self._errors.read().decode("utf-8", "replace").strip()[-400:]
        raise InputError(f"stopped or timed out before it answered. {said}".strip(), self._binary)
