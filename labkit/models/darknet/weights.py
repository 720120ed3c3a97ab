"""Darknet's weights format: a short header, then every layer's float32 values with nothing between them."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from labkit.files import replace_file
from labkit.models.darknet.cfg import DarknetError

LARGEST_FILE = 1_900_000_000  # bytes: a frozen graph holds under 2 GB
BATCH_NORM_EPSILON = 1e-6  # as in OpenCV's reader
_VERSION = struct.Struct("<3i")  # major, minor, revision; the count of images seen in training follows


class Weights:
    """Hands out a file's values in order. The file holds no shapes, so only its length can show a wrong cfg."""

    def __init__(self, content: bytes, source: str) -> None:
        self.source = source
        self._size = len(content)
        major, minor, revision = _VERSION.unpack(content[: _VERSION.size].ljust(_VERSION.size, b"\xff"))
        self._header = _VERSION.size + (8 if (major, minor) >= (0, 2) else 4)
        if self._size < self._header:
            raise DarknetError(f"{source} is cut short: its {self._size} bytes do not even hold a header.")
        if not all(0 <= part < 1000 for part in (major, minor, revision)):
            raise DarknetError(
                f"{source} is not a Darknet weights file: it starts with {content[:16]!r} and not with a version. "
                "A download that saved a web page, an archive or a Git LFS pointer looks like this."
            )
        self._values = np.frombuffer(content, "<f4", (self._size - self._header) // 4, self._header)
        self._taken = 0
        self._ends_in = ""

    @classmethod
    def read(cls, path: str | Path) -> Weights:
        path = Path(path)
        if not path.is_file():
            raise DarknetError(f"There is no weights file {path}.")
        try:
            if path.stat().st_size > LARGEST_FILE:
                raise DarknetError(f"{path} holds more than {LARGEST_FILE:,} bytes, which no frozen graph can.")
            return cls(path.read_bytes(), path.name)
        except OSError as error:
            raise DarknetError(f"Cannot read {path}: {error.strerror}.") from None

    def take(self, shape: Sequence[int], layer: str) -> np.ndarray | None:
        """The next values, or None past the end, so that `finish` can say how many the whole cfg needs."""
        start, self._taken = self._taken, self._taken + math.prod(shape)
        if self._taken > self._values.size:
            self._ends_in = self._ends_in or layer
            return None
        return self._values[start : self._taken].reshape(shape)

    def finish(self, cfg: str) -> None:
        needed = self._header + 4 * self._taken
        sizes = f"{self.source} holds {self._size:,} bytes, and {cfg} needs {needed:,}"
        if self._size < needed:
            raise DarknetError(f"{sizes}. It ends in {self._ends_in}, so it is cut short or belongs to another cfg.")
        if self._size > needed:
            raise DarknetError(f"{sizes}. The weights belong to a larger network, or the cfg has lost some layers.")
        if not np.isfinite(self._values).all():
            raise DarknetError(f"{self.source} holds values that are not numbers: it is damaged, or training diverged.")


def write_weights(path: Path, arrays: Iterable[np.ndarray], images_seen: int = 0) -> None:
    """Version 0.2. The file appears whole or not at all."""
    partial = path.with_name(f".{path.name}.part")
    header = _VERSION.pack(0, 2, 0) + struct.pack("<q", images_seen)
    partial.write_bytes(b"".join([header, *(array.astype("<f4").tobytes() for array in arrays)]))
    replace_file(partial, path)
