"""An MCP server on standard input and output, to see what Codex makes of a server and of its results.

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
            result = answers.get(request["method"])
            answer = (
                {"result": result} if result else {"error": {"code": -32601, "message": "No such method"}}
            )
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
