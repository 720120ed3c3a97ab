"""However a notebook's cells are run and edited, a check in it reads what `labkit check` reads in the saved file."""

import ast
import os
import random

import nbformat
import pytest
from jupyter_client.manager import start_new_kernel
from nbformat import v4

from labkit import marking
from labkit.course import lessons

LABS = [f"{problem}-{machine}" for problem in ("sbc", "nms", "bmm") for machine in ("mlu", "simt")]
IMPORTS = "import math\nimport numpy as np\nimport labkit\nfrom labkit import bang, cuda"


class Editor:
    """Speaks to a real kernel as JupyterLab does, or as an editor that names neither its cells nor its file."""

    def __init__(self, path, texts, *, is_jupyterlab=True):
        self.path, self.is_jupyterlab, self.deleted = path, is_jupyterlab, []
        self.cells = {f"id{number}": text for number, text in enumerate([IMPORTS, *texts])}
        self.save()
        named = {"JPY_SESSION_NAME": str(path) if is_jupyterlab else ""}
        self.manager, self.client = start_new_kernel(cwd=path.parent, env=os.environ | named, startup_timeout=300)
        for cell in self.cells:
            assert self.run(cell)["status"] == "ok"

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)

    def save(self, path=None):
        cells = [v4.new_code_cell(text, id=cell) for cell, text in self.cells.items()]
        nbformat.write(v4.new_notebook(cells=cells), path or self.path)

    def send(self, metadata, **content):
        self.client.shell_channel.send(self.client.session.msg("execute_request", content, metadata=metadata))
        while (reply := self.client.get_shell_msg(timeout=900))["msg_type"] != "execute_reply":
            pass
        return reply["content"]

    def run(self, cell, text=None):
        self.cells[cell] = text or self.cells[cell]
        metadata = {"cellId": cell, "deletedCells": self.deleted} if self.is_jupyterlab else {}
        self.deleted = []
        return self.send(metadata, code=self.cells[cell], silent=False, stop_on_error=False)

    def value(self, expression):
        reply = self.send({}, code="", silent=True, user_expressions={"it": f"repr({expression})"})
        answer = reply["user_expressions"]["it"]
        assert answer["status"] == "ok", answer
        return ast.literal_eval(ast.literal_eval(answer["data"]["text/plain"]))


def answer_cells(lab):
    cells = lessons.source_notebook(lessons.master_path(lab)).cells
    return [
        cell.source for cell in cells if cell.cell_type == "code" and cell.metadata.get("nbgrader", {}).get("solution")
    ]


def fidget(editor, originals, rng):
    """One thing that a student might do."""
    cell = rng.choice(list(originals))
    text = editor.cells[cell]
    action = rng.choice(["run", "edit", "undo", "break", *["save", "type", "scratch"] * editor.is_jupyterlab])
    if action == "save":
        editor.save()
    elif action == "type":  # The edit is saved, but not run.
        editor.cells[cell] = f"{text}\n# note {rng.random()}"
        editor.save()
    elif action == "scratch":
        editor.run(scratch := f"new{rng.getrandbits(32)}", "OPERATOR = SESSION = {}")
        del editor.cells[scratch]
        editor.deleted.append(scratch)
        editor.run(cell)
    else:
        edited = {"run": text, "edit": text.replace("16", "8", 1) + "\n# edited", "break": text + "\nx = (]"}
        editor.run(cell, edited.get(action, originals[cell]))


@pytest.mark.parametrize(
    ("lab", "is_jupyterlab", "is_marked"),
    [
        ("sbc-mlu", True, False),
        ("bmm-simt", False, False),
        *(pytest.param(lab, True, True, marks=pytest.mark.slow) for lab in LABS),
    ],
)
def test_random_editing_ends_with_the_saved_files_mark(tmp_path, lab, is_jupyterlab, is_marked):
    rng, copy = random.Random(f"{lab} {is_marked}"), tmp_path / "copy.ipynb"
    with Editor(tmp_path / f"{lab}.ipynb", answer_cells(lab), is_jupyterlab=is_jupyterlab) as editor:
        originals = dict(list(editor.cells.items())[1:])
        reading = f"[cell.text for cell in __import__('labkit.marking').marking.read_answer({lab!r})]"
        for _ in range(25):
            fidget(editor, originals, rng)
            editor.save(copy)
            assert editor.value(reading) == [cell.text for cell in marking.read_answer(lab, copy)]
        if is_marked:
            for cell in rng.sample(list(originals), len(originals)):
                editor.run(cell, originals[cell])
            editor.save(copy)
            # The cells are those of the file, as above, and the master's answer is known to get full marks.
            assert editor.value(reading) == [cell.text for cell in marking.read_answer(lab, copy)]
            assert editor.value(f"labkit.check({lab!r}).score") == 100


KERNEL = "@bang.kernel\ndef k(out):\n    out[0] = 1"
LAUNCHER = "@bang.host\ndef launch(x, y):\n    k[bang.BLOCK, 1](y)\n@bang.host\ndef shape(x):\n    return x.shape"
OPERATOR = "OPERATOR = dict(name='K', inputs={'x': 'int32'}, outputs={'y': 'int32'}, shape=shape, launch=launch)"
TRIAL = "run = bang.Operator.declare(OPERATOR).run([np.zeros(1, np.int32)])"


def test_lesson_cells_never_take_older_code_for_current(tmp_path):
    with Editor(tmp_path / "a.ipynb", [KERNEL, LAUNCHER, OPERATOR, TRIAL]) as editor:
        editor.run("id2", LAUNCHER.replace("    k[", "    k[bang.BLOCK, 1](y)\n    k["))
        editor.run("id4")
        assert editor.value("len(run.launches)") == 2

        for mistake in ("out[0] = 2 +", "del out"):
            assert editor.run("id1", KERNEL.replace("out[0] = 1", mistake))["status"] == "error"
            refusal = editor.run("id4")["evalue"]
            assert mistake in refusal and "k is an older version" in refusal

        editor.run("id1", KERNEL.replace("= 1", "= 2"))
        editor.run("id4")
        assert editor.value("run.outputs[0].tolist()") == [2]
        assert editor.value("labkit.loading.load_cells(labkit.compiler.session.session_cells()).problems") == []


@pytest.mark.parametrize(("decorator", "brackets"), [("cuda.jit", "1, 32"), ("bang.kernel", "bang.BLOCK, 1")])
def test_stop_shows_the_kernels_line(tmp_path, decorator, brackets):
    kernel = f"@{decorator}\ndef k(x):\n    while x[0] > 0:\n        pass\nk[{brackets}](np.zeros(1, np.int32))"
    with Editor(tmp_path / "a.ipynb", [kernel]) as editor:
        alarm = "import threading, _thread\nthreading.Timer(0.5, _thread.interrupt_main).start()"
        launch = f"with labkit.device('caslab', step_limit=10**15):\n    k[{brackets}](np.ones(1, np.int32))"
        [shown] = editor.run("spin", f"{alarm}\n{launch}")["traceback"]
        assert shown.startswith("KeyboardInterrupt: The kernel was stopped at line 3 of k")
        assert "while x[0] > 0" in shown
