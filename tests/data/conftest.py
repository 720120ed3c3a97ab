import hashlib
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from labkit.data import registry


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, wanted = self.server, self.headers["Range"]
        server.requests.append((self.path, wanted))
        if server.refusals:
            status, retry_after = server.refusals.pop(0)
            self.send_response(status)
            self.send_header("Retry-After", retry_after)
            self.end_headers()
            return
        content = server.files.get(self.path)
        start = int(wanted.removeprefix("bytes=").rstrip("-")) if wanted and server.honours_ranges else 0
        if content is None or start >= len(content):
            self.send_error(404 if content is None else 416)
            return
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(content) - start))
        self.end_headers()
        self.wfile.write(content[start : server.breaks_at.pop(0) if server.breaks_at else None])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    """A publisher on this computer. `breaks_at` holds the byte at which each coming answer is cut off."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name == "HF_ENDPOINT":
            monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests, server.breaks_at, server.honours_ranges = {}, [], [], True
        server.refusals, server.pauses = [], []
        monkeypatch.setattr("tenacity.nap.time", SimpleNamespace(sleep=server.pauses.append))
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("LABKIT_DATA", str(tmp_path / "我的 data"))
    return tmp_path / "我的 data"


@pytest.fixture
def publish(server, folder, tmp_path, monkeypatch):
    """Serves a data set of one file, NAME/model.bin, and adds it to a registry that replaces the real one."""
    monkeypatch.setattr(registry, "course_files", lambda name: tmp_path)
    (tmp_path / "registry.toml").write_text("version = 1\n")

    def publish(content, name="toy", served=None, member=None, used=True):
        server.files[f"/{name}"] = content if served is None else served
        with (tmp_path / "registry.toml").open("a") as file:
            file.write(f"""
                [datasets.{name}]
                description = "A toy"
                publisher = "the tests"
                licence = "CC0"
                folder = "{name}"
                used = {str(used).lower()}
                [[datasets.{name}.files]]
                path = "model.bin"
                url = "{server.url}/{name}"
                mirrors = ["{server.url}/mirror/{name}"]
                size = {len(content)}
                sha256 = "{hashlib.sha256(content).hexdigest()}"
                {f'member = "{member}"' if member else ""}
            """)
        return registry.find(name)

    return publish
