"""labkit's own files in a course: small JSON records, each written whole or not at all."""

from __future__ import annotations

import hashlib
import json
import os
import uuid
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from labkit.course.settings import CourseError
from labkit.text import read_text

RECORDS = "records"
RECORD_VERSION = 1
LARGEST_RECORD_BYTES = 50_000_000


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
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        draft.write_bytes(data)
        os.replace(draft, path)
    except OSError as error:
        raise CourseError(f"Cannot write {path}: {error.strerror}. Is it open in another program?") from None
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
