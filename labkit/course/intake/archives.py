"""The files in a folder or a zip. Nothing is ever unpacked by its own name: an entry is only read into memory."""

from __future__ import annotations

import functools
import io
import os
import re
import stat
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from labkit.compiler import limits
from labkit.text import FileError, decode

LARGEST_FILE_BYTES = limits.NOTEBOOK_BYTES
LARGEST_ARCHIVE_BYTES = 10_000_000_000
"""Packed or unpacked."""
MOST_ENTRIES = 50_000
MOST_INNER_ENTRIES = 1000
MOST_INNER_BYTES = 300_000_000
"""Of a student's own zip, inside the class's."""
HIGHEST_RATIO = 200
"""Of unpacked to packed size, in an archive that unpacks to more than a student's may."""

_CLUTTER = ("__MACOSX", "__pycache__", "Thumbs.db", "desktop.ini")
_UTF8_NAMES, _ENCRYPTED = 0x800, 0x1


@dataclass(frozen=True)
class Entry:
    parts: tuple[str, ...]
    """Its path, from the top of the folder or archive."""
    read: Callable[[], bytes]
    """Raises FileError."""
    stamp: object = None
    """Changes with its content."""

    @property
    def path(self) -> str:
        return "/".join(self.parts)

    @property
    def suffix(self) -> str:
        return os.path.splitext(self.parts[-1])[1].lower()


@contextmanager
def entries(source: Path) -> Iterator[list[Entry]]:
    """Those of a folder, of a zip, or one file alone."""
    if source.is_dir():
        yield folder_entries(source)
    elif not source.is_file():
        raise FileError(f"There is no file or folder {source}.")
    elif source.suffix.lower() in (".ipynb", ".py"):
        yield [_file_entry(source.resolve(), (source.name,))]
    else:
        _require_at_most(source.stat().st_size, LARGEST_ARCHIVE_BYTES, f"{source} holds")
        with _opened(source, str(source)) as archive:
            unpacked = sum(info.file_size for info in archive.infolist())
            packed = source.stat().st_size
            limit = min(LARGEST_ARCHIVE_BYTES, max(MOST_INNER_BYTES, HIGHEST_RATIO * packed))
            _require_at_most(unpacked, limit, f"{source} would unpack to")
            yield _zip_entries(archive, (), MOST_ENTRIES, str(source))


def inner_entries(entry: Entry) -> list[Entry]:
    """Those of a student's own zip. A zip inside that is not opened."""
    archive = _opened(io.BytesIO(entry.read()), entry.path)
    unpacked = sum(info.file_size for info in archive.infolist())
    _require_at_most(unpacked, MOST_INNER_BYTES, f"{entry.path} would unpack to")
    return _zip_entries(archive, entry.parts, MOST_INNER_ENTRIES, entry.path)


def folder_entries(folder: Path) -> list[Entry]:
    found = []
    for place, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not _is_clutter(name)]
        above = Path(place).relative_to(folder).parts
        found += [_file_entry(Path(place, name), (*above, name)) for name in files if not _is_clutter(name)]
        if len(found) > MOST_ENTRIES:
            raise FileError(f"{folder} holds over {MOST_ENTRIES:,} files.")
    return sorted(found, key=lambda entry: entry.parts)


def _file_entry(path: Path, parts: tuple[str, ...]) -> Entry:
    status = path.lstat()
    # A name that the file system holds in another encoding could not be printed or stored.
    names = (unicodedata.normalize("NFC", decode(os.fsencode(part))) for part in parts)
    return Entry(tuple(names), functools.partial(_read_file, path), (status.st_size, status.st_mtime_ns))


def _read_file(path: Path) -> bytes:
    try:
        status = path.lstat()
        if not stat.S_ISREG(status.st_mode):
            raise FileError(f"{path.name} is a link or some other special file, so it was not read.")
        _require_at_most(status.st_size, LARGEST_FILE_BYTES, f"{path.name} holds")
        return path.read_bytes()
    except OSError as error:
        raise FileError(f"Cannot read {path.name}: {error.strerror}.") from None


def _opened(file: Path | io.BytesIO, name: str) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(file)
    except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
        raise FileError(f"{name} is not a whole zip archive ({error}). Unpack any other kind yourself.") from None


def _zip_entries(archive: zipfile.ZipFile, above: tuple[str, ...], most: int, name: str) -> list[Entry]:
    if len(archive.infolist()) > most:
        raise FileError(f"{name} has {len(archive.infolist()):,} entries; the limit is {most:,}.")
    found = []
    for info in archive.infolist():
        path = _entry_name(info).replace("\\", "/")
        parts = tuple(part for part in path.split("/") if part not in ("", "."))
        escapes = ".." in parts or bool(re.match(r"/|[A-Za-z]:", path))
        if parts and not path.endswith("/") and (escapes or not any(map(_is_clutter, parts))):
            found.append(Entry((*above, *parts), functools.partial(_read_zipped, archive, info, escapes), info.CRC))
    return sorted(found, key=lambda entry: entry.parts)


def _entry_name(info: zipfile.ZipInfo) -> str:
    """Windows and macOS write names in their own encoding, and do not say so."""
    name = info.filename
    if not info.flag_bits & _UTF8_NAMES and name == info.orig_filename.replace(os.sep, "/"):
        name = decode(name.encode("cp437", errors="replace"))
    return unicodedata.normalize("NFC", name)


def _read_zipped(archive: zipfile.ZipFile, info: zipfile.ZipInfo, escapes: bool) -> bytes:
    name = re.split(r"[/\\]", _entry_name(info))[-1]
    if escapes:
        raise FileError(f"{name} has a path that leads out of the archive, so it was not read.")
    if stat.S_ISLNK(info.external_attr >> 16):
        raise FileError(f"{name} is a link, so it was not read.")
    # The other methods of compression put no bound on what one block unpacks to.
    if info.flag_bits & _ENCRYPTED or info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise FileError(f"{name} is encrypted, or compressed in an unusual way. Unpack it yourself.")
    _require_at_most(info.file_size, LARGEST_FILE_BYTES, f"{name} holds")
    try:
        with archive.open(info) as file:
            return file.read(info.file_size + 1)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, NotImplementedError) as error:
        raise FileError(f"{name} is damaged in the archive ({error}).") from None


def _is_clutter(name: str) -> bool:
    return name in _CLUTTER or name.startswith(".")


def _require_at_most(size: int, limit: int, subject: str) -> None:
    if size > limit:
        raise FileError(f"{subject} {size:,} bytes; the limit is {limit:,}.")
