"""An HTTP relay on loopback that records requests, and injects what emulators cannot."""

import http.client
import socket
import ssl
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from artifact_stash import StoreURL

LOST_REPLY, CUT_BODY, SLOW_LINE = "lost reply", "cut body", "slow line"
CODES = {403: "AccessDenied", 429: "SlowDown", 503: "SlowDown", 501: "NotImplemented"}


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    body: bytes = b""


@dataclass
class Reply:
    """What the relay answers by itself, without passing the request on."""

    status: int
    body: bytes
    headers: dict = field(default_factory=dict)


def elsewhere(url, address):
    """The store URL, with another host and port in its endpoint."""
    return url.replace(urlsplit(StoreURL(url).options["endpoint_url"]).netloc, address)


def closed_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


class Relay(ThreadingHTTPServer):
    """`url` is the given store's, by way of the relay."""

    request_queue_size = 128

    def __init__(self, url, certificate=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 256 * 1024)
        self.target = urlsplit(StoreURL(url).options["endpoint_url"]).netloc
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = elsewhere(url, self.address)
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
            self.url = self.url.replace("http:", "https:")
        self.requests = []
        self.lock = threading.Lock()
        self.edit = lambda request: None  # may change a request on its way
        self.answer = lambda request: None  # may give a Reply, having seen the body
        self.inject(None)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def inject(self, fault, when=lambda request: True, times=1_000_000):
        """`fault` is a status, a Reply, a name above, or a function from one body to another."""
        self.fault, self.when, self.times = fault, when, times

    def fault_for(self, request):
        with self.lock:
            self.requests.append(request)
            if self.times and self.when(request):
                self.times -= 1
                return self.fault
        return None

    def handle_error(self, request, address):
        """Clients hang up in these tests."""

    def __exit__(self, *exception):
        self.shutdown()
        self.socket.close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        request = Request(self.command, unquote(self.path), dict(self.headers))
        fault = self.server.fault_for(request)
        left = int(self.headers.get("Content-Length", 0))
        while fault == SLOW_LINE and left > 4 * 1024 * 1024:  # the rest fits in socket buffers
            request.body += (piece := self.rfile.read(128 * 1024))
            left -= len(piece)
            time.sleep(0.15)
        request.body += self.rfile.read(left)
        if reply := fault if isinstance(fault, Reply) else self.server.answer(request):
            self.answer(reply.status, reply.headers.items(), reply.body)
            return
        if isinstance(fault, int):
            body = f"<Error><Code>{CODES.get(fault, '')}</Code><Message>No</Message></Error>"
            self.answer(fault, [("Content-Type", "application/xml")], body.encode())
            return

        upstream = http.client.HTTPConnection(self.server.target)
        self.server.edit(request)
        headers = {name: value for name, value in request.headers.items() if name != "Expect"}
        upstream.request(self.command, self.path, request.body, headers)
        reply = upstream.getresponse()
        body = reply.read()
        upstream.close()
        if callable(fault):
            body = fault(body)
        if fault != LOST_REPLY:
            self.answer(reply.status, reply.getheaders(), body, cut=fault == CUT_BODY)
        if fault in (LOST_REPLY, CUT_BODY):
            self.close_connection = True
            with suppress(OSError):
                self.connection.shutdown(socket.SHUT_RDWR)

    def answer(self, status, headers, body, cut=False):
        self.send_response_only(status)
        length = dict(headers).get("Content-Length") if self.command == "HEAD" else None
        for name, value in headers:
            if name.lower() not in ("content-length", "transfer-encoding", "connection"):
                self.send_header(name, value.replace(self.server.target, self.server.address))
        self.send_header("Content-Length", length or str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if cut else body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def log_message(self, *arguments):
        pass
