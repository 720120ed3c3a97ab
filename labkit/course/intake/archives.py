"""The files in a folder or an archive. Nothing is unpacked by its own name: an entry is only read into memory."""

from __future__ import annotations

import functools
import io
import lzma
import os
import re
import stat
import tarfile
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
"""Of a student's own archive, inside the class's, with all the archives that it holds."""
DEEPEST_NESTING = 3
HIGHEST_RATIO = 200
"""Of unpacked to packed size, in an archive that unpacks to more than a student's may."""

ARCHIVES = (".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".rar", ".7z")
_UNOPENED = {b"Rar!": "RAR", b"7z\xbc\xaf": "7-Zip"}
_CLUTTER = ("__MACOSX", "__pycache__", "Thumbs.db", "desktop.ini", "venv", "site-packages", "node_modules")
_ADDED_BY_A_BROWSER = re.compile(r"(\.ipynb|\.py)(?:\.json|\.txt|\.ipynb|\.\d{1,3}| ?\(\d{1,3}\))+$", re.IGNORECASE)
_UTF8_NAMES, _ENCRYPTED = 0x800, 0x1


@dataclass(frozen=True)
class Entry:
    parts: tuple[str, ...]
    """Its path, from the top of the folder or archive."""
    read: Callable[[], bytes]
    """Raises FileError."""
    stamp: object = None
    """Changes with its content."""
    size: int = 0
    """In a zip."""
    source: str = ""
    """Its path in the download, if `parts` no longer is."""

    @property
    def origin(self) -> str:
        return self.source or self.path

    @property
    def path(self) -> str:
        return "/".join(self.parts)

    @property
    def suffix(self) -> str:
        """Without what a browser or a chat program adds, as in qbn.ipynb.json."""
        return os.path.splitext(_ADDED_BY_A_BROWSER.sub(r"\1", self.parts[-1]))[1].lower()


@contextmanager
def entries(source: Path) -> Iterator[list[Entry]]:
    """Those of a folder, of a zip, or one file alone."""
    if source.is_dir():
        yield folder_entries(source)
    elif not source.is_file():
        raise FileError(f"There is no file or folder {source}.")
    elif source.suffix.lower() != ".zip" and not zipfile.is_zipfile(source):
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
    """Those of a student's own archive, and of the archives in that. One that cannot be opened stays as it is."""
    room = [MOST_INNER_BYTES]
    found = _archive_entries(entry, room)
    for _ in range(DEEPEST_NESTING - 1):
        found = [inner for each in found for inner in _entries_or_itself(each, room)]
        _require_few(len(found), MOST_INNER_ENTRIES, entry.path)
    return found


def why_unopened(entry: Entry) -> str:
    try:
        _archive_entries(entry, [MOST_INNER_BYTES])
    except FileError as error:
        return str(error)
    return f"{entry.parts[-1]} is nested over {DEEPEST_NESTING} archives deep, or too large. Unpack it yourself."


def _entries_or_itself(entry: Entry, room: list[int]) -> list[Entry]:
    try:
        return _archive_entries(entry, room) if entry.suffix in ARCHIVES and room[0] > 0 else [entry]
    except FileError:
        return [entry]


def _archive_entries(entry: Entry, room: list[int]) -> list[Entry]:
    """`room` holds the bytes that are left of the limit."""
    data = entry.read()
    if kind := _UNOPENED.get(data[:4]):
        raise FileError(f"{entry.parts[-1]} is a {kind} archive, which labkit does not open. Unpack it yourself.")
    if entry.suffix not in (".zip", ".rar", ".7z") and not data.startswith(b"PK"):
        return _tar_entries(entry, data, room)
    archive = _opened(io.BytesIO(data), entry.path)
    found = _zip_entries(archive, entry.parts, MOST_INNER_ENTRIES, entry.path)
    _use(room, sum(each.size for each in found), entry)
    return found


def _tar_entries(entry: Entry, data: bytes, room: list[int]) -> list[Entry]:
    """A tar has no index, so it is read in one pass."""
    found = []
    try:
        with tarfile.open(fileobj=io.BytesIO(data), mode="r|*") as archive:
            for member in archive:
                _use(room, member.size + tarfile.BLOCKSIZE, entry)
                parts = tuple(_name(part) for part in member.name.split("/") if part not in ("", "."))
                if member.isfile() and not any(map(_is_clutter, parts)) and (file := archive.extractfile(member)):
                    _require_at_most(member.size, LARGEST_FILE_BYTES, f"{parts[-1]} holds")
                    found.append(Entry((*entry.parts, *parts), functools.partial(bytes, file.read())))
                    _require_few(len(found), MOST_INNER_ENTRIES, entry.path)
    except (tarfile.TarError, EOFError, OSError, IndexError, zlib.error, lzma.LZMAError) as error:
        raise FileError(f"{entry.parts[-1]} is not a whole tar archive ({error}).") from None
    return found


def _use(room: list[int], size: int, entry: Entry) -> None:
    room[0] -= size
    _require_at_most(MOST_INNER_BYTES - room[0], MOST_INNER_BYTES, f"{entry.path} would unpack to")


def folder_entries(folder: Path, above: tuple[str, ...] = ()) -> list[Entry]:
    found = []
    for place, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not _is_clutter(name)]
        parts = (*above, *Path(place).relative_to(folder).parts)
        found += [_file_entry(Path(place, name), (*parts, name)) for name in files if not _is_clutter(name)]
        _require_few(len(found), MOST_ENTRIES, str(folder))
    return sorted(found, key=lambda entry: entry.parts)


def _file_entry(path: Path, parts: tuple[str, ...]) -> Entry:
    status = path.lstat()
    return Entry(tuple(map(_name, parts)), functools.partial(_read_file, path), (status.st_size, status.st_mtime_ns))


def _name(part: str) -> str:
    """A name that the file system holds in another encoding could not be printed or stored."""
    return part if part.isascii() else unicodedata.normalize("NFC", decode(os.fsencode(part)))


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
        raise FileError(f"{name} is not a whole zip archive ({error}). Download it again.") from None


def _zip_entries(archive: zipfile.ZipFile, above: tuple[str, ...], most: int, name: str) -> list[Entry]:
    found = []
    for info in archive.infolist():
        path = _entry_name(info).replace("\\", "/")
        parts = tuple(part for part in path.split("/") if part not in ("", "."))
        escapes = ".." in parts or bool(re.match(r"/|[A-Za-z]:", path))
        if parts and not path.endswith("/") and (escapes or not any(map(_is_clutter, parts))):
            read = functools.partial(_read_zipped, archive, info, escapes)
            found.append(Entry((*above, *parts), read, info.CRC, info.file_size))
            _require_few(len(found), most, name)
    return sorted(found, key=lambda entry: entry.parts)


def _entry_name(info: zipfile.ZipInfo) -> str:
    """Windows and macOS write names in their own encoding, and do not say so."""
    name = info.filename
    if not (name.isascii() or info.flag_bits & _UTF8_NAMES) and name == info.orig_filename.replace(os.sep, "/"):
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


def _require_few(count: int, limit: int, name: str) -> None:
    if count > limit:
        raise FileError(f"{name} holds over {limit:,} files.")


def _require_at_most(size: int, limit: int, subject: str) -> None:
    if size > limit:
        raise FileError(f"{subject} {size:,} bytes; the limit is {limit:,}.")
