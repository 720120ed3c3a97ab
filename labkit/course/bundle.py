"""One zip for students: the released labs, a labkit with no solutions in it, and perhaps the real data."""

from __future__ import annotations

import tempfile
import tomllib
import zipfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

import labkit
from labkit import data, marking
from labkit.course import lessons
from labkit.course.course import Course
from labkit.course.grading.terms import RUBRICS, course_rubric
from labkit.course.translations import ENGLISH, LANGUAGES, START_PAGE, Translation
from labkit.files import replace_file
from labkit.marking import catalogue
from labkit.marking.copies import for_students, own_lab_copy
from labkit.marking.rubric import load_rubric, standard_rubrics
from labkit.marking.withheld import REFERENCES
from labkit.paths import course_files, data_dir

WITHHELD_PAGES = ("docs/instructor/your-own-lab.md",)
"""Those of the manual that hold an answer."""

_README = """\
labkit {version}

You need Python 3.11 to 3.14 and up to 700 MB of disk. In this folder:

    python -m venv .venv
    source .venv/bin/activate          (on Windows: .venv\\Scripts\\activate)
    pip install --no-compile {wheel}
{data}    labkit lab labs{language}

That is enough for the introductions, the pictures and every check of a kernel. The steps that put a kernel into a
model, and so the full mark of such a lab, need about 1.8 GB more:

    pip install "{wheel}[models]"

In Colab, upload a notebook from labs/ and run its first code cell, which asks for the wheel. The manual is in docs/.
For the lessons in Chinese, in a folder of their own: labkit lab my-labs --language zh

To see your mark as the course will give it:

{checks}
"""
_DATA_LINE = "    export LABKIT_DATA=data            (on Windows: set LABKIT_DATA=data)\n"


def write_bundle(course: Course, target: Path, *, with_data: bool = False) -> None:
    version = metadata.version("labkit")
    wheel = f"labkit-{version}-py3-none-any.whl"
    real = [each for each in data.datasets() if each.used] if with_data else []
    data.require(*(each.name for each in real))
    labs = dict(_labs(course))
    texts, checks = {}, []
    for lab in course.labs():
        settings = course.settings(lab.name)
        texts[f"rubrics/{lab.name}.toml"] = course_rubric(course.root, lab.task, settings).text
        options = f"--rubric rubrics/{lab.name}.toml --edition {settings.edition}"
        options += f" --model {settings.model}" if settings.model else ""
        checks.append(f"    labkit check {lab.task} labs/{lab.name}/{lab.notebook}.ipynb {options}")
    data_line = _DATA_LINE if with_data else ""
    language = course.settings("").language
    option = "" if language == ENGLISH else f" --language {language}"
    texts["README.txt"] = _README.format(
        version=version, wheel=wheel, data=data_line, language=option, checks="\n".join(checks)
    )

    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f"{target.name}.part")
    try:
        with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
            archive.writestr(wheel, _built(_students_files(course, labs), version))
            for name, text in texts.items():
                archive.writestr(name, text)
            for name, path in labs.items():
                if path.suffix == ".ipynb" and path.stem not in course.assignments():
                    archive.writestr(f"labs/{name}", Translation.load(path.stem, language).file(path.read_bytes()))
                else:
                    archive.write(path, f"labs/{name}")
            for name, path in _files(course_files("docs"), "docs"):
                if name not in WITHHELD_PAGES:
                    archive.write(path, name)
            for name in dict.fromkeys(file.path for each in real for file in each.files):
                archive.write(data_dir() / name, f"data/{name}", zipfile.ZIP_STORED)
        replace_file(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _labs(course: Course) -> Iterator[tuple[str, Path]]:
    """The lessons that carry no mark, and whatever the course has released."""
    for name in catalogue.shipped():
        if name not in marking.assignments():
            yield from _files(lessons.released_path(name).parent, name)
    for name in course.assignments():
        yield from _files(course.folder("release", name), name)


def _files(folder: Path, under: str) -> Iterator[tuple[str, Path]]:
    for path in sorted(folder.rglob("*")):
        parts = path.relative_to(folder).parts
        if path.is_file() and not any(part.startswith(".") or part in ("__pycache__", "_files") for part in parts):
            yield "/".join([under, *parts]), path


def _students_files(course: Course, labs: dict[str, Path]) -> dict[str, bytes]:
    """The installed labkit without its solutions, and with this course's labs and rubrics."""
    files = dict(_files(Path(labkit.__file__).parent, "labkit"))
    files |= _files(course_files("datasets"), "labkit/_files/datasets")
    files |= {f"labkit/_files/labs/{name}": path for name, path in labs.items()}
    content = {name: path.read_bytes() for name, path in files.items()}
    content |= _under("labkit/_files/translations", dict(_translations(course, labs)))
    released = {lab.task for lab in course.labs()}
    for name in sorted({*marking.assignments()} & {*catalogue.shipped()} | released):
        lab = catalogue.find(name)
        copies = sorted((course.root / RUBRICS / name).glob("*.toml"))
        # Measuring takes seconds for each lab, so it is left out for those that students do not have yet.
        rubrics = {
            path.name: load_rubric(lab, path).text.encode() if name in released else path.read_bytes()
            for path in copies or standard_rubrics(lab).values()
        }
        if lab.files.is_own:
            content |= _under(
                f"labkit/_files/{catalogue.BUNDLED}/{name}", for_students(lab, own_lab_copy(lab) | rubrics)
            )
            continue
        content |= _under(f"labkit/_files/grading/rubrics/{name}", rubrics)
        folder = f"labkit/labs/{lab.files.code.parent.name}"
        if references := content.pop(f"{folder}/{REFERENCES}", None):
            content |= _under(folder, for_students(lab, {REFERENCES: references}))
    return content


def _translations(course: Course, labs: dict[str, Path]) -> Iterator[tuple[str, bytes]]:
    """Of the start page and the notebooks that are handed out, as this course's variants have them."""
    tasks = {lab.notebook: lab.task for lab in course.labs()}
    for name in {START_PAGE, *(path.stem for path in labs.values())}:
        for language in LANGUAGES:
            if name in tasks:
                found = lessons.translation_of(catalogue.find(tasks[name]), language)
            else:
                found = Translation.load(name, language)
            if found.entries:
                yield f"{language}/{name}.md", found.to_text().encode()


def _built(content: dict[str, bytes], version: str) -> bytes:
    """The light labkit's wheel with these files in it. It needs no checkout and no network."""
    project = tomllib.loads((course_files("light") / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    config = {
        "project": project | {"version": version, "license-files": ["LICENSE"]},
        "tool": {"hatch": {"build": {"only-include": ["labkit"], "ignore-vcs": True}}},
    }
    licence = metadata.distribution("labkit").read_text("licenses/LICENSE") or ""
    with tempfile.TemporaryDirectory() as scratch:
        for name, body in (content | {"LICENSE": licence.encode()}).items():
            Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, name).write_bytes(body)
        [wheel] = WheelBuilder(scratch, config=config).build(directory=scratch, versions=["standard"])
        return Path(wheel).read_bytes()


def _under(folder: str, contents: dict[str, bytes]) -> dict[str, bytes]:
    return {f"{folder}/{path}": body for path, body in contents.items()}
