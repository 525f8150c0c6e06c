#!/usr/bin/env python3
"""Runs a minimal MCP server on stdio, and appends each tool call to the file named first."""

import json
import sys
from typing import Any

TOOLS = ["lookup", "wipe"]


def answer(method: str, params: dict[str, Any]) -> dict[str, Any]:
    if method == "initialize":
        return {
            "protocolVersion": params["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "docs", "version": "1"},
        }
    if method == "tools/list":
        return {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in TOOLS]}
    if method == "tools/call":
        with open(sys.argv[1], "a") as calls:
            print(params["name"], file=calls)
        return {"content": [{"type": "text", "text": "the answer is 42"}]}
    return {}


for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        result = answer(request["method"], request.get("params", {}))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
