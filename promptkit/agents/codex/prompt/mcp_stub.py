"""An MCP server on standard input and output, through which a pin sees how Codex words a tool's result."""

import json
import sys

_TEXT = {"content": [{"type": "text", "text": "promptkit"}]}
_RESULTS = {"plain": _TEXT, "structured": _TEXT | {"structuredContent": {"promptkit": 1}}}
_TOOLS = [
    {"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}
    for name in _RESULTS
]

if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        given = request.get("params") or {}
        results = {
            "initialize": {
                "protocolVersion": given.get("protocolVersion"),
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "promptkit", "version": "1"},
            },
            "tools/list": {"tools": _TOOLS},
            "tools/call": _RESULTS.get(given.get("name", "")),
        }
        if "id" in request:
            answer = {"jsonrpc": "2.0", "id": request["id"], "result": results.get(request["method"], {})}
            print(json.dumps(answer), flush=True)
