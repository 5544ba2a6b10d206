"""A real MCP server, built on the SDK: `mcp_server.py stdio`, or `http` for both HTTP transports.

Over HTTP it prints its port, and refuses a request without the token.
"""

import io
import os
import socket
import sys

import anyio
import PIL.Image
import uvicorn
from mcp.server.mcpserver import Image, MCPServer
from mcp_types import ToolAnnotations

TOKEN = "Bearer open-sesame"

server = MCPServer("example")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def add(a: int, b: int) -> str:
    """Add two numbers."""
    return str(a + b)


@server.tool()
def read_file(path: str) -> str:
    return f"content of {path}"


@server.tool()
def variable(name: str) -> str:
    return os.environ[name]


@server.tool(structured_output=False)
def picture() -> list[Image]:
    """One that is declared as another type, and one that is no image at all."""
    PIL.Image.new("RGB", (2, 2)).save(png := io.BytesIO(), "png")
    return [Image(data=data, format="jpeg") for data in (png.getvalue(), b"\x89PNG")]


@server.tool()
def fail() -> str:
    raise ValueError("it broke")


def serve_http():
    streamable, sse = server.streamable_http_app(), server.sse_app()

    async def app(scope, receive, send):
        if scope["type"] == "http" and (b"authorization", TOKEN.encode()) not in scope["headers"]:
            await send({"type": "http.response.start", "status": 401})
            await send({"type": "http.response.body"})
        else:
            await (streamable if scope.get("path", "/mcp") == "/mcp" else sse)(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    anyio.run(uvicorn.Server(uvicorn.Config(app, log_level="critical")).serve, [listener])


if __name__ == "__main__":
    serve_http() if sys.argv[1] == "http" else server.run()
