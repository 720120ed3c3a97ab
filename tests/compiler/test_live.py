"""Kernels decorated in a running program or notebook."""

import subprocess
import sys
import warnings

import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import labkit
from labkit import CompileError, bang
from labkit.bang import taskId

KERNEL = "@bang.kernel\ndef k(out):\n    out[0] = N\n"
LAUNCH = "k[bang.BLOCK, 1](out)"


@pytest.fixture
def shell(tmp_path):
    main = sys.modules["__main__"]
    shell = InteractiveShell.instance(
        config=Config({"HistoryManager": {"hist_file": ":memory:"}}), ipython_dir=str(tmp_path)
    )

    def run(*cells):
        for cell in cells:
            shell.run_cell(cell, store_history=True).raise_error()
        return shell.user_ns["out"][0]

    run("import numpy as np\nfrom labkit import bang\nout = np.zeros(1, np.int64)")
    yield run
    InteractiveShell.clear_instance()
    sys.modules["__main__"] = main


def test_a_changed_constant_or_helper_is_picked_up(shell):
    with warnings.catch_warnings():
        warnings.simplefilter("error", labkit.KernelWarning)
        assert shell("N = 1", KERNEL, LAUNCH) == 1
        assert shell("N = 2", LAUNCH) == 2
        assert shell("N = 1", LAUNCH) == 1
        assert shell(KERNEL.replace("N", "f()"), "@bang.func\ndef f():\n    return 3", LAUNCH) == 3
        assert shell("@bang.func\ndef f():\n    return N + 3", LAUNCH) == 4


@pytest.mark.parametrize(("prefix", "line"), [("", 3), ("\n\n", 5), ("%%time\n", 4), ("%precision 3\n# note\n", 5)])
def test_lines_are_counted_as_the_cell_was_typed(shell, prefix, line):
    with pytest.raises(labkit.KernelError) as caught:
        shell("N = 1", KERNEL, prefix + KERNEL.replace("[0]", "[1]"), LAUNCH)
    assert (caught.value.line, caught.value.location.source) == (line, "cell [4]")
    assert caught.value._render_traceback_() == [f"KernelError: {caught.value}"]


@pytest.mark.parametrize("setting", ["N = int(np.ones(3).sum())", "N = 1\nglobals()['N'] = 3"])
def test_a_value_that_a_grader_cannot_fold_warns_at_once(shell, setting):
    with pytest.warns(labkit.KernelWarning, match=r"line 3 of k .* would not when marked"):
        shell(setting, KERNEL)
    assert shell(LAUNCH) == 3


def test_it_also_warns_when_the_value_goes_bad_later(shell):
    shell("N = 1", KERNEL, LAUNCH)
    with pytest.warns(labkit.KernelWarning, match="would not when marked"):
        shell("for N in (2, 3): pass", LAUNCH)


def test_closures_and_imported_names():
    def make(table, dtype):
        @bang.kernel
        def k(out):
            out[taskId] = dtype(table[taskId])

        return k

    out = np.zeros(2, np.float32)
    make(np.array([0.1, 0.2]), np.float16)[bang.BLOCK, 2](out)
    assert list(out) == list(np.float16([0.1, 0.2]))
    with pytest.raises(CompileError, match="Pass it to the kernel as an argument"):
        make(np.zeros((200, 200)), np.float16)[bang.BLOCK, 2](out)
    with pytest.raises(CompileError, match=r"@bang\.func"):
        make((1, 2), lambda x: x)[bang.BLOCK, 2](out)


def test_an_unsupported_statement_is_refused_when_the_cell_runs():
    with pytest.raises(CompileError, match="no with statement"):

        @bang.kernel
        def k(out):
            with out:
                pass


def test_compiled_code_cannot_be_called_as_python():
    @bang.func
    def helper():
        pass

    for function in (helper, bang.sync):
        with pytest.raises(labkit.LabkitError, match="compiled function"):
            function()


def test_a_launch_imports_neither_tensorflow_nor_matplotlib(tmp_path):
    script = "import sys, numpy as np\nfrom labkit import bang\nN = 5\nout = np.zeros(1, np.int8)\n" + KERNEL + LAUNCH
    (tmp_path / "a.py").write_text(script + "\nprint(out, {'tensorflow', 'matplotlib'} & set(sys.modules))")
    result = subprocess.run([sys.executable, tmp_path / "a.py"], capture_output=True, text=True, check=True)
    assert (result.stdout.strip(), result.stderr) == ("[5] set()", "")


STEP = 1


@pytest.mark.filterwarnings("ignore::labkit.KernelWarning")
def test_a_host_function_follows_its_globals_and_attributes_from_call_to_call(monkeypatch):
    @labkit.host
    def stepped(x, scale=1):
        return (x + STEP) * scale

    assert [stepped(1, scale=scale) for scale in (2, 2, 0.5, 3)] == [4, 4, 1.0, 6]
    monkeypatch.setitem(globals(), "STEP", 5)
    assert (stepped(1, scale=3), stepped(1.5, scale=3), stepped(1)) == (18, 19.5, 6)
