"""Where a lab's files lie, and saying which line of an instructor's own lab is at fault."""

from __future__ import annotations

import functools
import hashlib
import inspect
import linecache
import shutil
import tempfile
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from labkit.errors import CompileError, KernelError, LabkitError
from labkit.marking.measures import AnswerError
from labkit.paths import PACKAGE, cache_dir, course_files

_NO_BEARING_ON_A_MARK = ("cli", "course", "present", "views", "labs", "practice", "_files")
_FIXES = {
    SyntaxError: "Correct the Python of that line.",
    ImportError: "Install that package, or import a file of the lab's own folder with: from . import NAME",
    NameError: "Import or define that name, or correct its spelling.",
}


class LabError(LabkitError):
    """A mistake in a lab itself. No answer is blamed for it, and no mark is given."""

    @classmethod
    def on_line(cls, file: str | Path, line: int, problem: str, fix: str) -> LabError:
        linecache.checkcache(str(file))
        return cls(f"{file}, line {line}:\n    {linecache.getline(str(file), line).strip()}\n{problem} {fix}".strip())

    @classmethod
    def at(cls, definition: Any, problem: str, fix: str) -> LabError:
        """Names the line of a class or a function."""
        return cls.on_line(inspect.getfile(definition), inspect.getsourcelines(definition)[1], problem, fix)


@dataclass(frozen=True)
class Files:
    """An instructor's own lab is one folder. A shipped one keeps what students must not get outside the package."""

    code: Path
    """The lab.py that defines it. Labs that share a folder have a file each, such as lab_mlu.py."""
    published_lesson: Path
    rubrics: Path
    published_answers: Path
    notebook: Path
    """As students get it. An own lab has none until it is released."""
    is_own: bool = False
    derived: Path | None = None
    """The folder with a variant's lesson and answers."""

    @classmethod
    def shipped(cls, name: str, code: Path) -> Files:
        solutions, rubrics = course_files("solutions"), course_files("grading") / "rubrics" / name
        notebook = course_files("labs") / name / f"{name}.ipynb"
        return cls(code, solutions / name / f"{name}.py", rubrics, solutions / "ladder" / name, notebook)

    @classmethod
    def own(cls, name: str, folder: Path, released: Path | None = None) -> Files:
        notebook = (released or course_files("labs")) / name / f"{name}.ipynb"
        return cls(folder / "lab.py", folder / "lesson.py", folder, folder / "answers", notebook, is_own=True)

    @property
    def lesson(self) -> Path:
        """The master notebook."""
        return self.derived / "lesson.py" if self.derived else self.published_lesson

    @property
    def answers(self) -> Path:
        return self.derived / "answers" if self.derived else self.published_answers

    @property
    def derivation(self) -> Path:
        return self.published_lesson.with_name("variants.py")

    @property
    def practice(self) -> Path:
        """The file with the notebook's self-checks, if it has any."""
        return self.code.with_name(self.code.name.replace("lab", "practice", 1))

    def sources(self) -> list[Path]:
        """The lab's code and data: all of its folder but its lesson, answers and rubrics, and its neighbours' files."""
        folder = self.code.parent
        others = {
            self.published_lesson,
            self.derivation,
            *self.rubrics.glob("*.toml"),
            *folder.glob("lab_*.py"),
            *folder.glob("*.ipynb"),
        }
        return [
            path
            for path in sorted(folder.rglob("*"))
            if path.is_file()
            and (path == self.code or path not in others)
            and not path.is_relative_to(self.published_answers)
            and not any(
                part.startswith((".", "__pycache__")) or part.endswith("~") for part in path.relative_to(folder).parts
            )
        ]

    def fingerprint(self) -> str:
        """Changes with any code that this lab's marks depend on. No other lab, view or self-check is part of it."""
        own = (path for path in self.sources() if not path.name.startswith(("practice", "pictures")))
        return digest_of(own, toolkit_fingerprint())

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """An exception that passes through an own lab's code becomes a LabError with its innermost line there."""
        try:
            yield
        except (AnswerError, KernelError, CompileError, LabError):
            raise
        except Exception as error:
            places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
            places += [(error.filename or "", error.lineno)] if isinstance(error, SyntaxError) else []
            places = [place for place in places if Path(place[0]).is_relative_to(self.code.parent)]
            if not (self.is_own and places):
                raise
            (file, line), said = places[-1], error.msg if isinstance(error, SyntaxError) else error
            if isinstance(error, LabkitError):
                raise LabError.on_line(file, line or 1, str(error), "") from None
            fix = next((fix for kind, fix in _FIXES.items() if isinstance(error, kind)), "Correct that line.")
            raise LabError.on_line(file, line or 1, f"{type(error).__name__}: {str(said).rstrip('.')}.", fix) from error


def kept_folder(name: str, contents: Mapping[str, bytes]) -> Path:
    """A folder of this name in the cache, with these files in it."""
    folder = cache_dir() / "labs" / hashlib.sha256(repr(sorted(contents.items())).encode()).hexdigest()[:32] / name
    if not folder.is_dir():
        folder.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=folder.parent))
        for path, content in contents.items():
            (draft / path).parent.mkdir(parents=True, exist_ok=True)
            (draft / path).write_bytes(content)
        try:
            draft.rename(folder)
        except OSError:  # Another process was quicker.
            shutil.rmtree(draft)
    return folder


def digest_of(files: Iterable[Path], more: str = "") -> str:
    """The same wherever the files lie, and whichever line ends git gave them."""
    digest = hashlib.sha256(more.encode())
    for path in files:
        digest.update(path.name.encode() + hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).digest())
    return digest.hexdigest()


@functools.cache
def toolkit_fingerprint() -> str:
    """Of the code that every lab's marks depend on."""
    parts = (path for path in sorted(PACKAGE.iterdir()) if path.name not in _NO_BEARING_ON_A_MARK)
    files = (file for part in parts for file in (sorted(part.rglob("*")) if part.is_dir() else [part]))
    return digest_of(file for file in files if file.suffix in (".py", ".h", ".toml"))
