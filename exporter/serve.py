"""/metrics, /healthz and /readyz."""

import socket
import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from exporter.metrics.page import CONTENT_TYPE, MetricsPage


class Server(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, host: str, port: int, page: MetricsPage) -> None:
        self.page = page
        # With no host, listen on every address of both families where the kernel has them.
        if ":" in host or (not host and socket.has_dualstack_ipv6()):
            self.address_family = socket.AF_INET6
        super().__init__((host, port), _Handler)

    def serve(self) -> None:
        self.serve_forever(poll_interval=3600)  # it polls only for a shutdown, which never comes

    def server_bind(self) -> None:
        if self.address_family == socket.AF_INET6:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        super().server_bind()

    def handle_error(
        self, request: socket.socket | tuple[bytes, socket.socket], client_address: object
    ) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # a scraper that hung up is no news
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 30
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        page = self.server.page
        match self.path.partition("?")[0]:
            case "/metrics":
                gzip = "gzip" in self.headers.get("Accept-Encoding", "")
                encoding = {"Content-Encoding": "gzip"} if gzip else {}
                self._send(HTTPStatus.OK, page.render(gzip), CONTENT_TYPE, encoding)
            case "/readyz" if not page.has_probe:
                self._say(HTTPStatus.SERVICE_UNAVAILABLE, "the first probe has not ended")
            case "/healthz" | "/readyz":
                self._say(HTTPStatus.OK, "ok")
            case _:
                self._say(HTTPStatus.NOT_FOUND, "try /metrics, /healthz or /readyz")

    def log_message(self, format: str, *args: object) -> None:
        """Requests are not logged."""

    def _say(self, status: HTTPStatus, text: str) -> None:
        self._send(status, f"{text}\n".encode(), "text/plain; charset=utf-8", {})

    def _send(self, status: HTTPStatus, body: bytes, kind: str, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in {"Content-Type": kind, "Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)
