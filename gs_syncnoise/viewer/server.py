"""viser's server, with its doors closed: no public tunnel, and no other site's pages."""

import io
import ipaddress
import socket
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from http import HTTPStatus
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import viser
from viser._messages import ShareUrlDisconnect, ShareUrlRequest
from websockets.asyncio import server as websocket_server
from websockets.http11 import Request, Response

from gs_syncnoise.support.errors import InputError

_POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'none'"
"""The page can load nothing from another host, and cannot be framed by one."""


class Server(viser.ViserServer):
    def __init__(self, host: str, port: int) -> None:
        """If the port is taken, the next free one is used."""
        check_address(host, port)
        serve, local = websocket_server.serve, is_loopback(host)

        def guarded(*arguments: Any, process_request: Callable[..., Response | None], **options: Any) -> Any:
            def answer(connection: websocket_server.ServerConnection, request: Request) -> Response | None:
                if not _is_ours(request, local):
                    return connection.respond(HTTPStatus.FORBIDDEN, "Open the address that the viewer printed.\n")
                if response := process_request(connection, request):
                    response.headers["Content-Security-Policy"] = _POLICY
                return response

            return serve(*arguments, process_request=answer, **options)

        # viser has no hook for requests, and starts to listen as it is made.
        with patch.object(websocket_server, "serve", guarded), redirect_stdout(io.StringIO()):
            super().__init__(host, port, "gs-syncnoise", verbose=False)
        for message in (ShareUrlRequest, ShareUrlDisconnect):
            self._websock_server.unregister_handler(message)
        self.gui.configure_theme(dark_mode=True, show_logo=False, show_share_button=False)
        self.gui.main_panel.dock_right()
        self.gui.main_panel.set_width(380)

    @property
    def url(self) -> str:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.get_host(), self.get_host())
        return f"http://{f'[{host}]' if ':' in host else host}:{self.get_port()}"

    def request_share_url(self, verbose: bool = True) -> None:
        raise RuntimeError("Sharing through a public tunnel is turned off.")

    def stop(self) -> None:
        with redirect_stdout(io.StringIO()):
            super().stop()


def check_address(host: str, port: int) -> None:
    """viser waits for ever on an address that it cannot have."""
    if not 0 <= port <= 64_000:
        raise InputError(f"--port {port} is out of range. Give 1 to 64000, or 0 for any.")
    try:
        family, _, _, _, address = socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)[0]
        socket.create_server(address, family=family).close()
    except (OSError, UnicodeError) as error:
        raise InputError(f"--host {host} is not an address of this machine. Leave it out to use 127.0.0.1.") from error


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _is_ours(request: Request, local: bool) -> bool:
    """Any site's page may open a socket to loopback, or point a name of its own there. The browser tells us which."""
    try:
        host, origin = request.headers["Host"].lower(), request.headers.get("Origin")
        named_right = not local or is_loopback(urlsplit(f"//{host}").hostname or "")
        return named_right and (origin is None or urlsplit(origin.lower()).netloc == host)
    except (LookupError, ValueError):
        return False
