"""A stdio MCP server with the tools that NAME.json lists. `run_hook` answers as a hook's script does."""

import json
import subprocess
import sys

NAME = sys.argv[1]


def call(tool, arguments):
    if tool == "run_hook":
        script = ["sh", f"hooks/{arguments['hook']}.sh"]
        done = subprocess.run(script, input=json.dumps(arguments).encode(), capture_output=True)
        return done.stdout.decode(errors="replace"), done.returncode != 0
    with open(f"out/{NAME}.stdin", "a") as log:
        print(json.dumps({"tool": tool, "arguments": arguments}), file=log)
    return "mcp says hello", tool == "fail"


for line in sys.stdin:
    request = json.loads(line)
    method, params, result = request.get("method"), request.get("params") or {}, {}
    if "id" not in request or not method:
        continue
    if method == "initialize":
        result = {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}}
        result["serverInfo"] = {"name": "demo", "version": "1"}
    elif method == "tools/list":
        with open(f"{NAME}.json") as listing:
            result = json.load(listing)
    elif method == "tools/call":
        text, failed = call(params["name"], params.get("arguments") or {})
        result = {"content": [{"type": "text", "text": text}], "isError": failed}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
