"""No file that students get holds a graded answer: every function in their wheel is marked as one."""

import ast
import io
import subprocess
import sys
import zipfile

import pytest

from labkit import LabkitError, labs
from labkit.compiler.cells import Cell
from labkit.course.bundle import write_bundle
from labkit.labs import ConstantExercise
from labkit.loading import load, load_cells
from labkit.marking.judging import judge
from labkit.marking.measures import PUBLIC_SEED, Conditions
from labkit.marking.rubric import load_rubric
from labkit.marking.trials import Trial
from labkit.paths import PACKAGE, course_files
from labkit.runtime import devices

pytestmark = pytest.mark.slow
HEAD = "import math\nimport numpy as np\nimport labkit\nfrom labkit import bang, cuda\n"
HEAD += "ZERO, ONE = np.float32(0), np.float32(1)\n"
HELPERS = {"cuda.jit": "cuda.jit(device=True)", "bang.kernel": "bang.func"}


@pytest.fixture(scope="module")
def wheel(course, tmp_path_factory):
    bundle = tmp_path_factory.mktemp("bundle") / "students.zip"
    write_bundle(course.open(), bundle)
    archive = zipfile.ZipFile(bundle)
    return zipfile.ZipFile(io.BytesIO(archive.read(next(name for name in archive.namelist() if name.endswith(".whl")))))


def pasted(source, decorator):
    """The file as a student would paste it: with its constants, and a decorator on each function that has none."""
    kept = [node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef | ast.Assign)]
    for node in kept:
        if isinstance(node, ast.FunctionDef) and not node.decorator_list:
            node.decorator_list = [ast.parse(decorator, mode="eval").body]
    return load_cells([Cell(HEAD, "head"), *(Cell(ast.unparse(node), "pasted") for node in kept)])


def points(lab, exercise, value):
    """What a value earns in the place of one exercise's answer, beside the best answer's launcher."""
    answer = load(lab.files.answers / "100.py")
    names = answer._globals.values
    for other in lab.exercises:
        names.pop(other.subject, None)
    names[exercise.subject] = value
    rubric = load_rubric(lab, "strict")
    conditions = Conditions("builtin", rubric.device, 5_000_000, PUBLIC_SEED, lambda stage: None)
    try:
        with devices.device(exercise.device or rubric.device, 5_000_000):
            for case in exercise.cases(PUBLIC_SEED)[:1] or [None]:
                taken = exercise.take(answer)
                if case and ((trial := Trial(exercise, taken, case)).error or trial.mistake):
                    return 0
    except LabkitError:
        return 0
    return judge(rubric, lab.attempt(answer, conditions)).score


def leaks(sources):
    wanted = [(lab, each) for lab in map(labs.find, labs.assignments()) for each in lab.exercises]
    best = {lab: load(lab.files.answers / "100.py") for lab, _ in wanted}
    for file, source in sources.items():
        for plain in ("labkit.host", *(helper for kind, helper in HELPERS.items() if f"@{kind}" in source)):
            module = pasted(source, plain)
            for name, value in module._globals.values.items():
                for lab, exercise in wanted:
                    right = best[lab].value(exercise.subject)
                    if isinstance(exercise, ConstantExercise):
                        fits = plain == "labkit.host" and type(value) is type(right)
                    else:
                        fits = type(value) is type(right) and len(value.parameters) == len(right.parameters)
                    if fits and (score := points(lab, exercise, value)):
                        yield f"{name} of {file} gets {score} as {exercise.subject} of {lab.name}"


def test_the_search_finds_an_answer_that_is_there():
    sources = {
        "references": PACKAGE / "labs/stream/references.py",
        "ladder": course_files("solutions") / "ladder/lenet/20.py",
    }
    found = "\n".join(leaks({name: path.read_text(encoding="utf-8") for name, path in sources.items()}))
    assert "as frame_rate of stream" in found and "gets 10 as descend of lenet" in found


def test_no_function_or_constant_in_the_students_wheel_earns_a_point(wheel):
    sources = {name: wheel.read(name).decode() for name in wheel.namelist() if name.endswith(".py")}
    assert len(sources) > 300 and list(leaks(sources)) == []


def test_the_students_copy_checks_formulas_without_their_references(wheel, tmp_path):
    wheel.extractall(tmp_path)
    assert not list(tmp_path.rglob("references.py"))
    for lab in ("stream", "energy"):
        best = course_files("solutions") / f"ladder/{lab}/100.py"
        said = subprocess.check_output([sys.executable, "-m", "labkit", "check", lab, best], cwd=tmp_path, text=True)
        assert said.startswith(f"{lab}: 100 / 100")
