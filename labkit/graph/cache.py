"""Results on disk, found again by the content that they were computed from."""

import contextlib
import hashlib
import io
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from labkit import paths
from labkit.graph.errors import GraphError
from labkit.graph.files import write_atomically
from labkit.graph.tf import GraphDef

HEADER = b"labkit cache 1\n"
CHECKSUM_BYTES = 32
DEFAULT_LIMIT_BYTES = 1 << 30


def content_key(*parts: str | bytes | np.ndarray) -> str:
    """A SHA-256 of the parts. An array counts with its shape and type, and no two lists of parts run together."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            label, data = f"{part.dtype.str}{part.shape}", part.tobytes()
        elif isinstance(part, str):
            label, data = "text", part.encode(errors="surrogatepass")
        else:
            label, data = "bytes", part
        digest.update(f"{label} {len(data)}\n".encode())
        digest.update(data)
    return digest.hexdigest()


def graph_digest(graph: GraphDef) -> str:
    """A key that changes with any node or weight."""
    parts = [*graph.node, graph.library]
    return content_key(*(content_key(part.SerializeToString(deterministic=True)) for part in parts))


class DiskCache:
    """Named arrays under a key, in a folder of `paths.cache_dir()` that several processes may share.

    The cache can only save time: a damaged entry is a miss, and a disk that cannot be written is ignored.
    Past `limit_bytes`, the entries that were used longest ago go first.
    """

    def __init__(self, name: str, limit_bytes: int = DEFAULT_LIMIT_BYTES) -> None:
        self.folder = paths.cache_dir() / name
        self.limit_bytes = limit_bytes

    def get(self, key: str) -> dict[str, np.ndarray] | None:
        path = self._path(key)
        try:
            data = path.read_bytes()
        except OSError:
            return None
        body = data[len(HEADER) + CHECKSUM_BYTES :]
        if not data.startswith(HEADER + _checksum(key, body)):
            return None
        with contextlib.suppress(OSError):
            os.utime(path)
        with np.load(io.BytesIO(body), allow_pickle=False) as stored:
            return {str(name): stored[f"arr_{index}"] for index, name in enumerate(stored["names"])}

    def put(self, key: str, arrays: Mapping[str, np.ndarray]) -> None:
        buffer = io.BytesIO()
        np.savez(buffer, *arrays.values(), names=np.array(list(arrays), dtype=str), allow_pickle=False)
        body = buffer.getvalue()
        entry = HEADER + _checksum(key, body) + body
        if len(entry) <= self.limit_bytes:
            with contextlib.suppress(GraphError, OSError):
                write_atomically(self._path(key), entry)
                self._trim(keep=self._path(key))

    def _path(self, key: str) -> Path:
        return self.folder / f"{content_key(key)}.entry"

    def _trim(self, keep: Path) -> None:
        entries = []
        for path in [*self.folder.glob("*.entry"), *self.folder.glob("*.partial")]:
            with contextlib.suppress(OSError):  # Another process may be trimming too.
                status = path.stat()
                entries.append((path == keep, status.st_mtime_ns, status.st_size, path))
        total = 0
        for _, _, size, path in sorted(entries, reverse=True):
            total += size
            if total > self.limit_bytes:
                with contextlib.suppress(OSError):
                    path.unlink()


def _checksum(key: str, body: bytes) -> bytes:
    return bytes.fromhex(content_key(key, body))
