"""The classroom page's server. It runs whatever code the page sends, so it listens on loopback and needs a token."""

from __future__ import annotations

import base64
import errno
import hashlib
import json
import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socketserver import TCPServer
from typing import Any
from urllib.parse import parse_qs, urlsplit

from labkit.errors import LabkitError
from labkit.present.scene import Scene
from labkit.present.worker import Worker
from labkit.views.frame import embed

HOST = "127.0.0.1"
LARGEST_REQUEST_BYTES = 500_000

ClassPage = Callable[[str], dict[str, str]]
"""From the revision that the page has, to the current ``revision`` and, if they differ, its ``html``."""


def _page() -> tuple[bytes, str]:
    """The page, which holds no secret and no scene, and its Content-Security-Policy."""
    markup, sheet, script = (
        Path(__file__).with_name(f"page.{kind}").read_text(encoding="utf-8") for kind in ("html", "css", "js")
    )
    script = f"const VIEW = {json.dumps(embed.TAG)};\n{script}"
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = (
        "default-src 'none'; connect-src 'self'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'; "
        f"script-src {embed.SCRIPT_SOURCE} 'sha256-{digest}'"
    )
    return f"{markup}<style>{sheet}</style><script>{embed.PLAYER}</script><script>{script}</script>".encode(), policy


class Classroom(ThreadingHTTPServer):
    def __init__(
        self, scenes: Sequence[Scene], worker: Worker, port: int = 0, class_page: ClassPage | None = None
    ) -> None:
        try:
            super().__init__((HOST, port), _Handler)
        except OSError as error:
            cause = "it is in use" if error.errno == errno.EADDRINUSE else error.strerror
            raise LabkitError(f"Cannot listen on port {port}: {cause}. Leave --port out to take a free one.") from None
        self.scenes, self.worker, self.class_page = scenes, worker, class_page
        self.token = secrets.token_urlsafe(24)
        self.tickets: set[str] = set()
        self.page, self.policy = _page()

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer's own looks the host's name up, which can take many seconds.
        self.server_port = self.server_address[1]

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.server_port}/?token={self.token}"

    def single_use_url(self) -> str:
        """For a browser's command line, which other users of the computer can read."""
        ticket = secrets.token_urlsafe(24)
        self.tickets.add(ticket)
        return f"http://{HOST}:{self.server_port}/?ticket={ticket}"


class _Handler(BaseHTTPRequestHandler):
    server: Classroom
    timeout = 30

    def log_message(self, format: str, *args: Any) -> None:
        """Nothing is logged: an address may hold the token."""

    def do_GET(self) -> None:
        address = urlsplit(self.path)
        query = {name: values[0] for name, values in parse_qs(address.query).items()}
        if address.path == "/" and self._is_local():
            self._send_page(query)
        elif not self._is_allowed():
            self._refuse()
        elif address.path == "/scenes":
            self._reply({"scenes": [*map(asdict, self.server.scenes)], "hasClass": bool(self.server.class_page)})
        elif address.path == "/class" and self.server.class_page:
            try:
                self._reply(self.server.class_page(query.get("revision", "")))
            except LabkitError as error:
                self._reply({"error": str(error)})
        else:
            self._reply({"error": "There is no such page."}, HTTPStatus.NOT_FOUND)

    def do_POST(self) -> None:
        if not self._is_allowed():
            self._refuse()
        elif self.path == "/stop":
            self.server.worker.stop()
            self._reply({})
        elif self.path != "/run":
            self._reply({"error": "There is no such page."}, HTTPStatus.NOT_FOUND)
        elif (request := self._run_request()) is None:
            error = f"A run needs kernel, launch and settings, as JSON of at most {LARGEST_REQUEST_BYTES:,} bytes."
            self._reply({"error": error}, HTTPStatus.BAD_REQUEST)
        else:
            self._reply(self.server.worker.run(*request))

    def _run_request(self) -> tuple[str, str, dict[str, Any]] | None:
        with suppress(ValueError, RecursionError):
            if 0 < (length := int(self.headers.get("Content-Length", ""))) <= LARGEST_REQUEST_BYTES:
                match json.loads(self.rfile.read(length)):
                    case {"kernel": str(kernel), "launch": str(launch), "settings": dict(settings)}:
                        return kernel, launch, settings
        return None

    def _send_page(self, query: dict[str, str]) -> None:
        if query.get("ticket") in self.server.tickets:
            self.server.tickets.discard(query["ticket"])
            self._send(HTTPStatus.SEE_OTHER, b"", "text/plain", Location=f"/?token={self.server.token}")
        else:
            # The page takes the token off the address bar, which the room can see. After a reload it still has it.
            status = HTTPStatus.OK if self._is_token(query.get("token", "")) else HTTPStatus.FORBIDDEN
            self._send(status, self.server.page, "text/html; charset=utf-8")

    def _is_local(self) -> bool:
        """False for a page of another site, even one whose name has been pointed at this computer."""
        host = self.headers.get("Host", "")
        is_ours = host.partition(":")[0] in (HOST, "localhost")
        return is_ours and self.headers.get("Origin") in (None, f"http://{host}")

    def _is_allowed(self) -> bool:
        return self._is_local() and self._is_token(self.headers.get("Authorization", "").removeprefix("Bearer "))

    def _is_token(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(errors="replace"), self.server.token.encode())

    def _refuse(self) -> None:
        self._reply({"error": "Open the address that labkit present printed, with its token."}, HTTPStatus.FORBIDDEN)

    def _reply(self, content: object, status: HTTPStatus = HTTPStatus.OK) -> None:
        self._send(status, json.dumps(content).encode(), "application/json")

    def _send(self, status: HTTPStatus, body: bytes, kind: str, **others: str) -> None:
        headers = {
            "Content-Type": kind,
            "Content-Length": str(len(body)),
            "Content-Security-Policy": self.server.policy,
            "Cache-Control": "no-store",
            "Referrer-Policy": "same-origin",
            "X-Content-Type-Options": "nosniff",
        }
        with suppress(ConnectionError):  # The page may have been closed meanwhile.
            self.send_response(status)
            for name, value in (headers | others).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)
