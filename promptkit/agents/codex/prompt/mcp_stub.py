"""An MCP server on standard input and output, through which a pin sees how Codex words a tool's result.

Its argument is a JSON object with each tool's result, by the tool's name.
"""

import json
import sys

if __name__ == "__main__":
    results = json.loads(sys.argv[1])
    tool = {"inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}
    for request in map(json.loads, sys.stdin):
        given = request.get("params") or {}
        answers = {
            "initialize": {
                "protocolVersion": given.get("protocolVersion"),
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "promptkit", "version": "1"},
            },
            "tools/list": {"tools": [{"name": name, **tool} for name in results]},
            "tools/call": results.get(given.get("name")),
        }
        if "id" in request:
            answer = {"jsonrpc": "2.0", "id": request["id"], "result": answers.get(request["method"], {})}
            print(json.dumps(answer), flush=True)
