"""Serves a workspace on this machine alone, until it is interrupted."""

import secrets
import socket
from collections.abc import Callable
from contextlib import suppress

import uvicorn

from segacil_ext.errors import about
from segacil_ext.paint.guard import Guard
from segacil_ext.paint.heap import keep_trimmed
from segacil_ext.paint.routes import make_app
from segacil_ext.paint.workspace import Workspace

_HOST = "127.0.0.1"

# A tab keeps its unsaved strokes for its own port, so a server that starts again prefers that one.
_USUAL_PORT = 8642


def listen(port: int | None) -> socket.socket:
    """0 is any free port. So is None, if the usual one is taken."""
    if port is None:
        with suppress(OSError):
            return socket.create_server((_HOST, _USUAL_PORT))
    try:
        return socket.create_server((_HOST, port or 0))
    except OSError as error:
        raise about(
            OSError(f"cannot listen on port {port}: it is taken, or reserved"), "port"
        ) from error


def serve(workspace: Workspace, listener: socket.socket, announce: Callable[[str], None]) -> None:
    host, token = f"{_HOST}:{listener.getsockname()[1]}", secrets.token_hex(16)

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await super().startup(sockets)
            announce(f"http://{host}/{token}/")

        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            workspace.changes.tell()  # or the pages that wait for news would hold it up
            await super().shutdown(sockets)

    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    app = Guard(make_app(workspace, token), host, token)
    config = uvicorn.Config(app, lifespan="off", ws="none", log_level="error", proxy_headers=False)
    keep_trimmed()
    with suppress(KeyboardInterrupt):
        Server(config).run([listener])
