"""labkit's own files in a course. Each is written whole or not at all, and so is all that one command changes."""

from __future__ import annotations

import contextlib
import errno
import hashlib
import json
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from labkit.course.settings import CourseError, DiskError
from labkit.files import replace_file
from labkit.text import read_text

RECORDS = "records"
NEWEST_VERSION = 2
FULL_DISK = (errno.ENOSPC, errno.EDQUOT)
LARGEST_RECORD_BYTES = 50_000_000

_keep: ContextVar[Callable[[Path], None] | None] = ContextVar("keep", default=None)


@contextlib.contextmanager
def transaction(scratch: Path | None = None) -> Iterator[None]:
    """If the block fails, each path given to `keep` is put back. With `scratch` on its disk, that needs no space."""
    if _keep.get():
        yield
        return
    with tempfile.TemporaryDirectory(prefix=".undo-", dir=scratch) as folder:
        copies: dict[Path, Path] = {}

        def save(path: Path) -> None:
            path = next((each for each in reversed(path.absolute().parents) if not each.exists()), path.absolute())
            if not any(each in copies for each in (path, *path.parents)):
                copy = Path(folder, str(len(copies)))
                if path.is_dir():
                    shutil.copytree(path, copy, symlinks=True)
                elif path.exists():
                    shutil.copy2(path, copy)
                copies[path] = copy

        token = _keep.set(save)
        try:
            yield
        except BaseException:
            for path, copy in reversed(copies.items()):
                if path.suffix == ".db" and copy.exists():
                    shutil.copy2(copy, path)  # In place, because Formgrader holds it open.
                    continue
                remove(path)
                if copy.exists():
                    shutil.move(copy, path)
            raise
        finally:
            _keep.reset(token)


def keep(*paths: Path) -> None:
    """Call this before a file or a folder is made, changed or removed."""
    if save := _keep.get():
        for path in paths:
            save(path)


def remove(path: Path) -> None:
    """A file or a folder, if it is there. nbgrader makes some files read-only, which Windows would not delete."""
    from nbgrader import utils

    if path.exists():
        (utils.rmtree if path.is_dir() else utils.remove)(str(path))


def student_record(course: Path, assignment: str, student: str, name: str) -> Path:
    return course / RECORDS / "students" / student / assignment / f"{name}.json"


def rubric_copy(course: Path, rubric_hash: str) -> Path:
    """Each rubric that has given a mark is kept, so that an appeal can be replayed after it has changed."""
    return course / RECORDS / "rubrics" / f"{rubric_hash}.toml"


def read_record(path: Path) -> dict[str, Any]:
    """The record's fields, or none if there is no such file."""
    if not path.exists():
        return {}
    try:
        fields = json.loads(read_text(path, LARGEST_RECORD_BYTES))
        newer = fields.pop("version") > NEWEST_VERSION
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise CourseError(f"{path} is damaged. Restore it from a backup, or delete it to go on without it.") from None
    if newer:
        raise CourseError(f"{path} was written by a newer labkit. Upgrade labkit.")
    return fields


def write_record(path: Path, fields: dict[str, Any], version: int = 1) -> None:
    write_whole(path, _encoded(fields, version))


def _encoded(fields: dict[str, Any], version: int) -> bytes:
    return json.dumps({"version": version, **fields}, indent=1).encode() + b"\n"


def write_folder(folder: Path, files: Mapping[str, bytes], record: str, fields: dict[str, Any]) -> None:
    """A new folder of files with a record among them. It appears whole or not at all."""
    draft = folder.with_name(f".{uuid.uuid4().hex}.part")
    keep(folder)
    try:
        for name, data in {**files, record: _encoded(fields, 1)}.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(data)
        draft.rename(folder)
    except OSError as error:
        raise _cannot_write(folder, error) from None
    finally:
        remove(draft)


def write_if_changed(path: Path, data: bytes) -> None:
    if not path.is_file() or path.read_bytes() != data:
        write_whole(path, data)


def write_whole(path: Path, data: bytes) -> None:
    """Whenever the program is stopped, the file is either as it was or complete."""
    keep(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        draft.write_bytes(data)
        replace_file(draft, path)
    except OSError as error:
        raise _cannot_write(path, error) from None
    finally:
        draft.unlink(missing_ok=True)


def _cannot_write(path: Path, error: OSError) -> CourseError:
    if error.errno in FULL_DISK:
        return DiskError(f"Cannot write {path}: the disk is full. Free some space, and run the command again.")
    return CourseError(f"Cannot write {path}: {error.strerror}. Is it open in another program?")


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


def signature(path: Path) -> list[int]:
    """Changes when the file is written. It is empty if there is no file."""
    try:
        status = path.stat()
    except OSError:
        return []
    return [status.st_size, status.st_mtime_ns]


def now() -> datetime:
    """In UTC and without a zone, as nbgrader keeps its times."""
    return datetime.now(UTC).replace(tzinfo=None)
