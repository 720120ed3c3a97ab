"""labkit's own files in a course. Each is written whole or not at all, and so is all that one command changes."""

from __future__ import annotations

import contextlib
import errno
import hashlib
import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from labkit.course.settings import CourseError
from labkit.text import read_text

RECORDS = "records"
RECORD_VERSION = 1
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


def read_record(path: Path) -> dict[str, Any]:
    """The record's fields, or none if there is no such file."""
    if not path.exists():
        return {}
    try:
        fields = json.loads(read_text(path, LARGEST_RECORD_BYTES))
        newer = fields.pop("version") > RECORD_VERSION
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise CourseError(f"{path} is damaged. Restore it from a backup, or delete it.") from None
    if newer:
        raise CourseError(f"{path} was written by a newer labkit. Upgrade labkit.")
    return fields


def write_record(path: Path, fields: dict[str, Any]) -> None:
    write_whole(path, json.dumps({"version": RECORD_VERSION, **fields}, indent=1).encode() + b"\n")


def write_whole(path: Path, data: bytes) -> None:
    """Whenever the program is stopped, the file is either as it was or complete."""
    keep(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        draft.write_bytes(data)
        os.replace(draft, path)
    except OSError as error:
        advice = "Free some space." if error.errno == errno.ENOSPC else "Is it open in another program?"
        raise CourseError(f"Cannot write {path}: {error.strerror}. {advice}") from None
    finally:
        draft.unlink(missing_ok=True)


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
