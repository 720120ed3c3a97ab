"""Records what a release offered, for the tests beside this file.

Give it a checkout of the release, whose own code then does the work, and perhaps the names of some of the `PARTS`:

    git worktree add ../labkit-0.1.0 32a1ed7
    python tests/released/record.py ../labkit-0.1.0 [PART ...]
"""

import inspect
import json
import os
import re
import subprocess
import sys
import tarfile
import tempfile
from contextlib import chdir, suppress
from pathlib import Path

import interface
import numpy as np

RECORDED = Path(__file__).resolve().parent / "recorded"


def write_json(name, rows):
    """One key a line, so that the file is easy to search."""
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in rows.items()]
    (RECORDED / name).write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def write_archive(name, root, paths):
    with tarfile.open(RECORDED / name, "w:xz") as archive:
        for path in sorted(paths):
            archive.add(path, path.relative_to(root))


def names(checkout):
    """Every public name with its arguments, and the members of each class."""
    exported = set(exported_names(checkout))
    rows = {}
    for name in sorted(exported | set(documented_names(checkout))):
        value = interface.resolve(name)
        rows[name] = row = {}
        if (inspect.isroutine(value) or inspect.isclass(value)) and interface.is_labkits(value):
            with suppress(ValueError):  # An exception has no signature of its own.
                row["arguments"] = interface.arguments(value)
        # The type of a documented value, such as a device's table, is as public as the value.
        cls = value if inspect.isclass(value) or name in exported else type(value)
        if inspect.isclass(cls) and interface.is_labkits(cls):
            row["members"] = {each: member_arguments(cls, each) for each in sorted(interface.members(cls))}
            if issubclass(cls, BaseException):
                row["caught as"] = [base.__name__ for base in cls.__mro__[1:-2]]
    write_json("names.json", rows)


def member_arguments(cls, name):
    member = getattr(cls, name, None)
    return interface.arguments(member) if inspect.isfunction(member) or inspect.ismethod(member) else None


def exported_names(checkout):
    """Each ``__all__``. A module that is listed in one offers the functions and classes that it defines."""
    for path in checkout.glob("labkit/**/*.py"):
        if re.search(r"^__all__", path.read_text(encoding="utf-8"), re.MULTILINE):
            module = ".".join(path.relative_to(checkout).with_suffix("").parts).removesuffix(".__init__")
            for name in interface.resolve(module).__all__:
                yield f"{module}:{name}"
                value = interface.resolve(f"{module}:{name}")
                if inspect.ismodule(value) and not hasattr(value, "__all__"):
                    source = inspect.getsource(value)
                    for defined in re.findall(r"^(?:def|class) ([a-zA-Z]\w*)", source, re.MULTILINE):
                        yield f"{module}:{name}.{defined}"


def documented_names(checkout):
    """Every import and every ``module.attribute`` in the manual, the lessons, the answers and the scenes."""
    patterns = ["README.md", "docs/*.md", "solutions/**/*.py", "grading/*.py", "labkit/present/scenes/*.toml"]
    text = "\n".join(path.read_text(encoding="utf-8") for pattern in patterns for path in checkout.glob(pattern))
    imported = {alias: f"{module}:" for module, alias in re.findall(r"import (labkit[\w.]*) as (\w+)", text)}
    for module, listed in re.findall(r"from (labkit[\w.]*) import (\w+(?:, \w+)*)", text):
        for name in listed.split(", "):
            yield f"{module}:{name}"
            if inspect.ismodule(interface.resolve(f"{module}:{name}")):
                imported[name] = f"{module}:{name}."
    for first, rest in set(re.findall(r"(?<![\w./-])(\w+)((?:\.[A-Za-z_]\w*)+)", text)):
        parts = rest.split(".")[1:]
        if first == "labkit":  # The longest part that can be imported is the module.
            spellings = [f"{'.'.join([first, *parts[:n]])}:{'.'.join(parts[n:])}" for n in range(len(parts))][::-1]
        else:
            spellings = [imported[first] + ".".join(parts[:n]) for n in (2, 1)] if first in imported else []
        for name in spellings:
            with suppress(ImportError, AttributeError):  # such as the file graph.pb
                interface.resolve(name)
                yield name
                break


def commands(checkout):
    write_json("commands.json", interface.commands())


def files(checkout):
    """The ladder answers, rubrics, notebooks and scenes, since those in the repository go on changing."""
    patterns = ["solutions/ladder/**/*.py", "solutions/ladder/**/*.mlu", "grading/rubrics/*/*.toml", "labs/*/*.ipynb"]
    patterns += ["labkit/present/scenes/*.toml"]
    write_archive("files.tar.xz", checkout, [path for pattern in patterns for path in checkout.glob(pattern)])


def ladder(checkout):
    """Each ladder answer's mark under each rubric, and its simulated times."""
    import labkit

    rows, folder = {}, checkout / "solutions/ladder"
    for answer in sorted(folder.rglob("*.py")):
        name = answer.relative_to(folder)
        report = labkit.check(name.parts[0], answer, rubric="strict")
        rows[name.as_posix()] = {"marks": report.marks, "kernel_ms": report.kernel_ms, "latency_ms": report.latency_ms}
    write_json("ladder.json", rows)


def report(checkout):
    import labkit

    marked = labkit.check("qbn", checkout / "solutions/ladder/qbn/70.py")
    (RECORDED / "report.json").write_text(marked.to_json() + "\n", encoding="utf-8")


def offline_model(checkout):
    """A custom operator and a quantised convolution, with an input and what the model made of it."""
    import tensorflow as tf

    import labkit
    from labkit import graph

    random = np.random.default_rng(1)
    image = random.integers(0, 256, (1, 4, 8, 3)).astype(np.float16)
    with tf.Graph().as_default() as built:
        centred = tf.subtract(tf.compat.v1.placeholder(tf.float16, image.shape, "image"), 128, name="centred")
        weights = tf.constant(random.normal(size=(3, 3, 3, 2)) / 500, tf.float32)
        tf.tanh(tf.nn.conv2d(tf.cast(centred, tf.float32), weights, 1, "SAME"), name="score")
    Path("centre.py").write_text(CENTRE, encoding="utf-8")
    operators = [labkit.bang.Operator.declare(labkit.load("centre.py").OPERATOR)]
    config = graph.QuantisationConfig.parse("int_op_list = Conv")
    model = graph.quantise(built.as_graph_def(), config, [{"image": image}]).graph
    add = {"name": "centre", "op": "Centre", "inputs": ["image"], "attrs": {"mean": 128.0}}
    edit = {"remove": ["centred"], "add": [add], "rewire": {"centred": "centre"}}
    model = graph.apply_edit(model, edit, graph.Slot(["centred"], {}), operators, {"image": image.shape})
    session = graph.Session(model, operators, graph.SessionOptions(core_num=4, optype_black_list="Tanh"))
    session.save(RECORDED / "model.offline")
    write_json("model.json", {"image": image.tolist(), "score": session.run("score", {"image": image}).tolist()})


CENTRE = """
from labkit import bang

@bang.kernel
def centre(source, result, count, mean):
    for i in range(bang.taskId, count, bang.taskDim):
        result[i] = source[i] - mean

@bang.host
def launch(input, output, mean):
    centre[bang.UNION1, 4](input, output, input.size, mean)

@bang.host
def shape(input, mean):
    return input.shape

OPERATOR = {"name": "Centre", "inputs": {"input": "float16"}, "outputs": {"output": "float16"},
            "attrs": {"mean": 0.0}, "shape": shape, "launch": launch}
"""

ON_TIME, LATE, DUE, EXTENDED = (f"2026-03-{day} 18:00 UTC" for day in (10, 15, 14, 16))
HANDED_IN = [
    ("student01", "sbc-mlu", None, ON_TIME),  # the untouched notebook, and then a second attempt
    ("student01", "sbc-mlu", 90, DUE),
    ("student01", "qbn", 100, ON_TIME),
    ("student02", "sbc-mlu", None, ON_TIME),  # gets an override
    ("student02", "qbn", 70, LATE),  # pays the penalty
    ("student03", "sbc-mlu", 90, LATE),  # has an extension
]


def course(checkout):
    """A graded course of two labs and four students, one of whom hands in nothing, and each export of it."""
    import nbformat
    from nbgrader.api import Gradebook

    from labkit.course.sample_class import SampleSubmission

    def run(verb, *words):
        command = [sys.executable, "-m", "labkit", "course", verb, "course", *words]
        subprocess.run(command, check=True, env=os.environ | {"LOGNAME": "instructor"})

    root = Path("course")
    run("init", "--rubric", "strict", "--lab", "sbc-mlu", "--lab", "qbn")
    config = (root / "nbgrader_config.py").read_text(encoding="utf-8")
    config = config.replace("# Keep these", 'c.LateSubmissionPlugin.penalty_method = "zero"\n\n# Keep these')
    (root / "nbgrader_config.py").write_text(config, encoding="utf-8")
    rows = [f"student0{number},Student 0{number},student0{number}@example.org" for number in range(1, 5)]
    Path("roster.csv").write_text("\n".join(["Student ID,Name,Email", *rows]), encoding="utf-8")
    run("roster", "roster.csv")
    for lab in ("sbc-mlu", "qbn"):
        run("release", lab, "--due", DUE)
    for student, lab, points, time in HANDED_IN:
        notebook = SampleSubmission(student, lab, "", points, prose=["A generated answer."]).notebook()
        nbformat.write(notebook, f"{lab}.ipynb")
        run("collect", lab, f"{lab}.ipynb", "--student", student, "--at", time)
    run("grade", "--jobs", "1")
    run("override", "sbc-mlu", "student02", "72.5", "--reason", "Shown in person.")
    run("extend", "sbc-mlu", "student03", EXTENDED, "--reason", "The computer was being repaired.")
    with Gradebook("sqlite:///course/gradebook.db", "labkit") as gradebook:  # as Formgrader does it
        written = gradebook.find_grade("why-fusion", "sbc-mlu", "sbc-mlu", "student01")
        written.manual_score, written.needs_manual_grade = 4, False
        gradebook.find_comment("why-fusion", "sbc-mlu", "sbc-mlu", "student01").manual_comment = "Count the bytes too."
        gradebook.db.commit()
    exports = {}
    for kind in ("nbgrader", "canvas", "moodle", "totals"):
        run("export", "marks.csv", "--format", kind)
        exports[kind] = Path("marks.csv").read_text(encoding="utf-8-sig")
    paths = [path for path in root.rglob("*") if path.is_file()]
    write_archive("course.tar.xz", root, paths)
    # The course's records tell by a file's exact time whether it has changed, and an archive rounds that time.
    times = {path.relative_to(root).as_posix(): path.stat().st_mtime_ns for path in sorted(paths)}
    write_json("course.json", {"exports": exports, "modified": times})


PARTS = {part.__name__: part for part in (names, commands, files, ladder, report, offline_model, course)}

if __name__ == "__main__":
    release = Path(sys.argv[1]).resolve()
    sys.path.insert(0, str(release))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(release), os.environ.get("PYTHONPATH")]))
    for chosen in sys.argv[2:] or PARTS:
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            PARTS[chosen](release)
