"""Check an app-server log against the JSON Schemas that a Codex generates. Nothing is fetched."""

import os
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from jsonschema import Draft7Validator
from jsonschema.exceptions import ValidationError
from referencing import Registry
from referencing.exceptions import Unresolvable

from promptkit.files.streams import read_whole
from promptkit.inventory.binary import locate_binary
from promptkit.protocols.messages import LogMessage
from promptkit.protocols.rpc import OpenRequests
from promptkit.records import pointers
from promptkit.records.errors import InputError, Problems, StrPath
from promptkit.records.values import Json, JsonObject, as_object, as_objects, as_text, loads
from promptkit.wording.printable import one_line

_BUNDLE = "codex_app_server_protocol.schemas.json"
_UNIONS = ("ClientRequest", "ClientNotification", "ServerRequest", "ServerNotification")
_OUTSIDE_SCHEMAS = ("codex/event/", "rawResponse")  # Codex sends these, and leaves them out on purpose
_GENERATING_SECONDS = 60


class Schemas:
    """Each message is checked against its own method's schema, which gives errors that can be read."""

    def __init__(self, path: Path) -> None:
        """`path` is the folder that `codex app-server generate-json-schema` wrote, or its bundle."""
        self._path = path / _BUNDLE if path.is_dir() else path
        try:
            bundle = as_object(loads(read_whole(self._path, Problems())))
        except (ValueError, RecursionError) as error:
            raise InputError(f"invalid JSON: {error}", self._path) from error
        self._definitions = as_object(bundle.get("definitions"))
        self._root = Draft7Validator(bundle, registry=Registry())
        self._methods = {
            as_text(method): variant
            for union in _UNIONS
            for variant in as_objects(as_object(self._definitions.get(union)).get("oneOf"))
            for method in _allowed(variant, "method")
        }
        if not self._methods:
            raise InputError(f"names no app-server method; expected Codex's {_BUNDLE}", self._path)

    def check(self, messages: Iterable[LogMessage], problems: Problems) -> int:
        """Report each invalid message. Returns how many had no schema to be checked against."""
        requests, unchecked = OpenRequests(), 0
        for message in messages:
            name, schema = self._schema_of(message.body, requests.pair(message))
            if schema is not None:
                if fault := self._fault(message.body, schema):
                    problems.add(f"{name}: {fault}", message.path, message.line)
            elif "method" in message.body and not name.startswith(_OUTSIDE_SCHEMAS):
                problems.add(f"{name}: the schemas know no such method", message.path, message.line)
            else:
                unchecked += 1
        return unchecked

    def _schema_of(self, body: JsonObject, request: LogMessage | None) -> tuple[str, JsonObject | None]:
        if "method" in body:
            return str(body["method"]), self._methods.get(as_text(body["method"]))
        if "error" in body or "result" not in body or "id" not in body:
            envelope = "JSONRPCError" if "error" in body else "JSONRPCResponse"
            return "response", {"$ref": f"#/definitions/{envelope}"}
        method = as_text(request.body["method"]) if request else ""
        params = as_object(as_object(self._methods.get(method, {}).get("properties")).get("params"))
        # The bundle ties a result to its request by name alone: ThreadStartParams, ThreadStartResponse.
        result = as_text(params.get("$ref")).removesuffix("Params") + "Response"
        try:
            pointers.resolve({"definitions": self._definitions}, result if "/" in result else "/none")
        except LookupError:
            return method, None
        return f"response to {method}", {"properties": {"result": {"$ref": result}}}

    def _fault(self, body: JsonObject, schema: JsonObject) -> str | None:
        try:
            error = next(self._root.evolve(schema=schema).iter_errors(body), None)
        except Unresolvable as unresolved:
            cause = f"refers to {unresolved.ref!r}, which it does not hold; remote references are off"
            raise InputError(cause, self._path) from None
        except (TypeError, AttributeError, RecursionError) as fault:
            raise InputError(f"is not a usable JSON Schema: {fault}", self._path) from None
        if error is None:
            return None
        error = _innermost(error)
        where = pointers.join(*error.absolute_path)
        return f"{one_line(error.message, 200)}{f' at {where}' if where else ''}"


def generate_schemas(codex: StrPath) -> Schemas:
    """Run a Codex in an empty home to write its schemas, experimental methods included."""
    binary = locate_binary(codex)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        environment = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
        environment |= dict.fromkeys(("HOME", "USERPROFILE", "CODEX_HOME"), folder)
        out = Path(folder, "schemas")
        for flags in (["--experimental"], []):  # older versions lack the flag
            command = [str(binary), "app-server", "generate-json-schema", "--out", str(out), *flags]
            try:
                done = subprocess.run(
                    command,
                    env=environment,
                    cwd=folder,
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    timeout=_GENERATING_SECONDS,
                )
            except (OSError, subprocess.TimeoutExpired) as error:
                raise InputError(f"cannot be run: {error}", binary) from error
            if (out / _BUNDLE).is_file():
                return Schemas(out)
    raise InputError(f"wrote no schemas. {one_line(done.stderr.decode(errors='replace'), 300)}", binary)


def _allowed(schema: JsonObject, name: str) -> list[Json]:
    values = as_object(as_object(schema.get("properties")).get(name)).get("enum")
    return values if isinstance(values, list) else []


def _innermost(error: ValidationError) -> ValidationError:
    """Of a union's alternatives, follow the one that the value's `type` selects, or the only real one."""
    causes = error.context or []
    other_kinds = {
        cause.relative_schema_path[0]
        for cause in causes
        if list(cause.relative_path) == ["type"] or cause.schema == {"type": "null"}
    }
    meant = [cause for cause in causes if cause.relative_schema_path[0] not in other_kinds]
    alternatives = {cause.relative_schema_path[0] for cause in meant}
    return _innermost(meant[0]) if len(alternatives) == 1 else error
