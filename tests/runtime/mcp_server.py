"""An MCP server on the official SDK: over stdio, or over HTTP on a socket that it inherits."""

import os
import socket
import sys
from pathlib import Path

import anyio
import uvicorn
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("policy")


@server.tool()
def judge(text: str, active: bool, ctx: Context) -> str:
    request = ctx.request_context.request
    secret = request.headers["authorization"] if request else os.environ["SECRET"]
    Path("seen").write_text(f"{os.getpid()} {text} {active} {secret}")
    return "{}" if active else '{"decision": "block", "reason": "once more"}'


@server.tool()
async def hang() -> str:
    await anyio.sleep(60)
    return ""


if len(sys.argv) > 1:
    config = uvicorn.Config(server.streamable_http_app(), log_level="error")
    uvicorn.Server(config).run(sockets=[socket.socket(fileno=int(sys.argv[1]))])
else:
    server.run()
