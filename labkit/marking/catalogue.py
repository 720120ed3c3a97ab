"""Finds labs by their files, and imports only the one that is asked for.

A lab is a plug-in. It comes with labkit, from an installed package's entry point, or from a course's own labs/ folder.
"""

from __future__ import annotations

import functools
import hashlib
import importlib.util
import os
import sys
from collections.abc import Iterator, Mapping
from importlib import import_module, machinery, metadata
from pathlib import Path
from types import ModuleType

from labkit.errors import LabkitError
from labkit.marking.files import Files, LabError, digest_of, kept_folder
from labkit.marking.lab import Lab
from labkit.marking.variants import variant_of
from labkit.paths import PACKAGE, cache_dir, course_files
from labkit.text import read_text

SHIPPED = ENTRY_POINTS = "labkit.labs"
BUNDLED = "own-labs"
"""The folder in which a students' wheel holds the course's own labs."""
_course: Path | None = None
_variants: dict[str, str] = {}
"""The code of the variant that a lab's name stands for in this notebook."""


def use_variant(assignment: str, code: str) -> None:
    _variants[assignment] = code


def use_course(root: Path) -> None:
    """Find this course's own labs and variants from now on, and later whenever this user works inside its folder."""
    global _course
    _course = root
    _variants.clear()
    if any((root / name).is_dir() for name in ("labs", "variants")) and not (mark := _trust_mark(root)).exists():
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()


def course_around(path: Path) -> Path | None:
    """A lab is Python, and a student can hand in anything. So only a course that this user has opened counts."""
    path = path.resolve()
    return next((folder for folder in (path, *path.parents) if _trust_mark(folder).exists()), None)


def _trust_mark(root: Path) -> Path:
    return cache_dir() / "courses" / hashlib.sha256(os.fsencode(root)).hexdigest()


def located() -> dict[str, Files]:
    """Every lab and lesson by name. No lab is imported, and none can take the name of one that is shipped."""
    found = {name: Files.own(name, folder) for name, folder in _installed()}
    course = _course or course_around(Path.cwd())
    for parent, released in [
        (course_files(BUNDLED), None),
        *([(course / "labs", course / "release")] if course else []),
    ]:
        found |= {
            code.parent.name: Files.own(code.parent.name, code.parent, released) for code in parent.glob("*/lab.py")
        }
    return found | shipped()


def shipped() -> dict[str, Files]:
    """labs/gpu_inside/lab.py is gpu-inside, and labs/nms/lab_mlu.py is nms-mlu."""
    codes = sorted((PACKAGE / "labs").glob("*/lab*.py"))
    names = [(code.parent.name + code.stem.removeprefix("lab")).replace("_", "-") for code in codes]
    return {name: Files.shipped(name, code) for name, code in zip(names, codes, strict=True)}


def _installed() -> Iterator[tuple[str, Path]]:
    for entry in _entry_points(tuple(sys.path)):
        # Only the top package is looked up, so that a mistake in one package cannot stop the other labs.
        top, *inner = entry.module.split(".")
        spec = importlib.util.find_spec(top)
        folders = (Path(place, *inner) for place in (spec and spec.submodule_search_locations) or ())
        yield from ((entry.name, folder) for folder in folders if (folder / "lab.py").is_file())


@functools.cache
def _entry_points(search_path: tuple[str, ...]) -> metadata.EntryPoints:
    return metadata.entry_points(group=ENTRY_POINTS)


def assignments() -> list[str]:
    """The names of the labs that can be marked."""
    return sorted(name for name, files in located().items() if any(files.rubrics.glob("*.toml")))


def find(assignment: str | Lab, variant: str | None = None) -> Lab:
    """By default it is the variant of the open course or notebook, and with "" the published lab.

    Raises LabError for a mistake in an own lab.
    """
    if isinstance(assignment, Lab):
        return assignment
    lab = _loaded(assignment, files_of(assignment))
    if variant is None and lab.variants:
        variant = _variants[assignment] if assignment in _variants else _courses_variant(assignment)
    return variant_of(lab, variant or "")


def variant_file(root: Path, assignment: str) -> Path:
    """Holds the code of a course's variant. Its folder has the answers too, for the instructor to read."""
    return root / "variants" / assignment / "code.txt"


def _courses_variant(assignment: str) -> str:
    course = _course or course_around(Path.cwd())
    file = course and variant_file(course, assignment)
    return read_text(file, 1000).strip() if file and file.is_file() else ""


def files_of(assignment: str) -> Files:
    files = shipped().get(assignment) or located().get(assignment)
    if files is None:
        raise LabkitError(
            f"There is no assignment {assignment!r}. The assignments are: {', '.join(assignments())}. A course's own "
            "lab comes with its students' bundle. An instructor can give labkit check the option --course DIR."
        )
    return files


def _loaded(name: str, files: Files) -> Lab:
    lab = getattr(imported(files, files.code), "LAB", None)
    if not isinstance(lab, Lab):
        last = files.code.read_bytes().rstrip().count(b"\n") + 1
        raise LabError.on_line(files.code, last, "The file ends without a lab.", 'Add: LAB = Lab("title", [exercise])')
    if lab.name not in ("", name):
        raise LabError(f"The LAB of {files.code} is that of {lab.name}. Make a new one, with LAB = Lab(...).")
    lab.name, lab.files = name, files
    return lab


def imported(files: Files, file: Path) -> ModuleType:
    """An own lab's folder becomes a package that is named after its contents, so an edit takes effect at once."""
    if not files.is_own:
        return import_module(f"{SHIPPED}.{file.parent.name}.{file.stem}")
    package = f"labkit_lab_{digest_of(files.sources(), str(file.parent))[:16]}"
    if package not in sys.modules:
        spec = machinery.ModuleSpec(package, None, is_package=True)
        spec.submodule_search_locations = [str(file.parent)]
        sys.modules[package] = importlib.util.module_from_spec(spec)
        importlib.invalidate_caches()
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True  # A .pyc misses two edits within one second.
    try:
        with files.blamed():
            return import_module(f"{package}.{file.stem}")
    finally:
        sys.dont_write_bytecode = before


def unpacked(name: str, contents: Mapping[str, bytes], variant: str = "") -> Lab:
    """An own lab from its files' contents, on a computer that does not have the course's folder."""
    return variant_of(_loaded(name, Files.own(name, kept_folder(name, contents))), variant)
