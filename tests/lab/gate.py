"""A proxy on loopback in front of the lab's API server. It can hold a request or turn it away."""

import contextlib
import http.client
import socket
import ssl
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

_NOT_FORWARDED = ("connection", "content-length", "transfer-encoding", "date")


@dataclass
class Trap:
    """Holds one request. If `delivered`, the server has acted on it and only the answer is held."""

    matches: object
    delivered: bool
    sprung: bool = False
    status: int | None = None
    _verdict: threading.Event = field(default_factory=threading.Event)
    _dropped: bool = False

    def let_go(self):
        self._verdict.set()

    def drop(self):
        self._dropped = True
        self._verdict.set()

    def wait(self):
        self.sprung = True
        self._verdict.wait()
        if self._dropped:
            raise ConnectionAbortedError


@dataclass
class Throttle:
    """Answers as API priority and fairness does, until it is lifted."""

    matches: object
    seconds: int
    refused_at: list = field(default_factory=list)
    passed_at: list = field(default_factory=list)  # since it was lifted
    lifted: bool = False

    def lift(self):
        self.lifted = True

    def turns_away(self, request):
        if self.lifted:
            self.passed_at.append(time.monotonic())
            return False
        self.refused_at.append(time.monotonic())
        text = b"Too many requests, please try again later.\n"
        request.send_response(429)
        request.send_header("Retry-After", str(self.seconds))
        request.send_header("Content-Type", "text/plain; charset=utf-8")
        request.send_header("Content-Length", str(len(text)))
        request.end_headers()
        request.wfile.write(text)
        return True


class Gate:
    """Serves for the length of a `with` block, with the API server's own certificate."""

    def __init__(self, control_plane):
        self._port = control_plane.port
        self._trust = ssl.create_default_context(cafile=control_plane.ca_file)
        self._identity = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._identity.load_cert_chain(
            *(control_plane.directory / f"api.{part}" for part in ("crt", "key"))
        )
        self._lock = threading.Lock()
        self._traps, self._armed, self._throttles = [], [], []
        self._watches = {}  # the path of each socket
        self._expiring = False

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.gate = self
        self._server.socket = self._identity.wrap_socket(
            self._server.socket, server_side=True, do_handshake_on_connect=False
        )
        self.server = f"https://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        for trap in self._traps:
            trap.drop()
        self.cut_watches()

    def hold(self, matches, delivered=False):
        """Trap the next request for which `matches(method, path, body)` is true."""
        trap = Trap(matches, delivered)
        with self._lock:
            self._traps.append(trap)
            self._armed.append(trap)
        return trap

    def throttle(self, matches, seconds=1):
        """Turn away each request that matches. Here the path has its query."""
        self._throttles.append(Throttle(matches, seconds))
        return self._throttles[-1]

    def is_watched(self, path):
        with self._lock:
            return path in self._watches.values()

    def cut_watches(self):
        with self._lock:
            for upstream in self._watches:
                with contextlib.suppress(OSError):
                    socket.socket.shutdown(upstream, socket.SHUT_RDWR)

    @contextlib.contextmanager
    def expiring_watches(self):
        """Watches ask for a version from before the server's memory, and so get its real 410."""
        self._expiring = True
        self.cut_watches()
        try:
            yield
        finally:
            self._expiring = False

    def relay(self, request):
        url = urlsplit(request.path)
        query = dict(parse_qsl(url.query))
        body = request.rfile.read(int(request.headers.get("Content-Length", 0)))
        if "watch" in query and self._expiring:
            query["resourceVersion"] = "1"
        asked = request.command, request.path, body.decode()
        if any(each.matches(*asked) and each.turns_away(request) for each in self._throttles):
            return
        trap = self._trap_for(request.command, url.path, body)
        if trap and not trap.delivered:
            trap.wait()
        upstream = http.client.HTTPSConnection("127.0.0.1", self._port, context=self._trust)
        with contextlib.closing(upstream):
            upstream.request(
                request.command, f"{url.path}?{urlencode(query)}", body or None, request.headers
            )
            noting = self._noting(upstream.sock, url.path)
            with noting if "watch" in query else contextlib.nullcontext():
                response = upstream.getresponse()
                if trap:
                    trap.status = response.status
                    if trap.delivered:
                        trap.wait()
                self._answer(request, response)

    def _trap_for(self, method, path, body):
        with self._lock:
            trap = next((t for t in self._armed if t.matches(method, path, body.decode())), None)
            self._armed = [other for other in self._armed if other is not trap]
        return trap

    @contextlib.contextmanager
    def _noting(self, upstream, path):
        with self._lock:
            self._watches[upstream] = path
        try:
            yield
        finally:
            with self._lock:
                del self._watches[upstream]

    def _answer(self, request, response):
        request.send_response(response.status)
        for name, value in response.getheaders():
            if name.lower() not in _NOT_FORWARDED:
                request.send_header(name, value)
        request.send_header("Transfer-Encoding", "chunked")
        request.end_headers()
        while chunk := response.read1(65536):
            request.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        request.wfile.write(b"0\r\n\r\n")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError, http.client.HTTPException):  # either end has gone
            super().handle()

    def do_GET(self):
        self.server.gate.relay(self)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def log_message(self, *_):
        pass
