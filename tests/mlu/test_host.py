"""The runtime, launchers and operators."""

import numpy as np
import pytest

import labkit
from labkit import CompileError, KernelError, bang
from labkit.loading import load_cells
from labkit.runtime.operator import OperatorError

ANSWER = """
@bang.kernel
def scale(src, dst, factor):
    for i in range(bang.taskId, src.size, bang.taskDim):
        dst[i] = src[i] * factor

@bang.host
def launch(x, y, factor):
    for item in range(x.shape[0]):
        scale[bang.UNION1, 4](x[item], y[item], factor)

@bang.host
def shape(x):
    return x.shape

OPERATOR = {"name": "Scale", "inputs": {"x": "float16"}, "outputs": {"y": np.float32},
            "attrs": {"factor": 2.0}, "shape": shape, "launch": launch}
"""
X = np.arange(15, dtype=np.float16).reshape(3, 5)


@pytest.fixture
def operator(define):
    def declare(old="", new=""):
        assert old in ANSWER
        return bang.Operator.declare(define(ANSWER.replace(old, new) if old else ANSWER).OPERATOR)

    return declare


def test_device_memory_stays_on_the_card_and_starts_as_poison(define):
    scale = define(ANSWER).scale
    src, middle, dst = bang.to_device(X), bang.malloc((3, 5), np.float16), bang.malloc((3, 5), np.float16)
    scale[bang.BLOCK, 1](src[:2], middle, 2)
    assert np.array_equal(middle[:2].copy_to_host(), 2 * X[:2])
    with pytest.raises(KernelError, match=r"5 of the 15 elements .* starting at element 10"):
        middle.copy_to_host()
    with pytest.raises(KernelError, match=r"part of src \(GDRAM\)"):
        scale[bang.BLOCK, 1](middle, dst, 3)
    middle[2].copy_from_host(X[0])
    scale[bang.BLOCK, 1](middle, dst, 3)
    assert np.array_equal(dst.copy_to_host(), 3 * np.vstack([2 * X[:2], X[0]]))
    with pytest.raises(KernelError, match="same elements"):
        dst.copy_from_host(X[0])
    with pytest.raises(KernelError, match="capacity"):
        bang.malloc(2**34 + 1, np.int8)


def test_notifiers_time_a_queue_and_two_queues_overlap_a_copy_with_a_kernel(define):
    scale, data = define(ANSWER).scale, np.zeros(2**14, np.float16)
    copy_seconds = 10e-6 + data.nbytes / 15.75e9

    def timed(copying, computing):
        src, dst = bang.to_device(data), bang.to_device(data)
        start = bang.Notifier().place()
        bang.to_device(data, copying)
        launch = scale[bang.UNION4, 16, computing](src, dst, 2)
        copying.sync()
        computing.sync()
        return start.seconds_until(bang.Notifier().place()) - launch.seconds

    queue = bang.Queue()
    assert timed(queue, queue) == pytest.approx(copy_seconds)
    assert timed(queue, bang.Queue()) == pytest.approx(0, abs=1e-12)
    with pytest.raises(KernelError, match="Place both"):
        bang.Notifier().seconds_until(bang.Notifier())


def test_an_operator_runs_its_launches_with_its_attributes(operator):
    scale = operator()
    run = scale.run([X])
    assert np.array_equal(run.outputs[0], 2 * X)
    assert (run.outputs[0].dtype, len(run.launches), run.changed_inputs) == (np.float32, 3, ())
    assert run.cycles == 3 * run.launches[0].cycles
    assert np.array_equal(scale.run([X], {"factor": -1}).outputs[0], -X)
    assert scale.output_shapes([(10**4, 10**3)]) == [(10**4, 10**3)]
    reloaded = bang.Operator.declare(load_cells(scale.cells)[scale.declared_as])
    assert np.array_equal(reloaded.run([X]).outputs[0], 2 * X)
    with pytest.raises(OperatorError, match="no attribute other"):
        scale.run([X], {"other": 1})
    with pytest.raises(OperatorError, match="as float16, but got float32"):
        scale.run([X.astype(np.float32)])


def test_a_changed_input_is_reported_and_the_callers_array_is_kept(operator):
    given = X.copy()
    run = operator("src[i] * factor", "src[i] * factor; src[i] = 1").run([given])
    assert run.changed_inputs == ("x",)
    assert np.array_equal(given, X)


def test_a_launcher_can_be_tried_from_python_and_use_a_workspace(define):
    module = define(
        ANSWER
        + """
@bang.host
def twice(x, y):
    spare = bang.workspace(x.size, x.dtype)
    scale[bang.BLOCK, 2](x, spare, 2)
    scale[bang.BLOCK, 2](spare[5:], y[1:].ravel(), 3)
"""
    )
    y = np.zeros_like(X)
    assert [launch.kernel for launch in module.twice(X, y)] == ["scale", "scale"]
    assert np.array_equal(y, 6 * X * [[0], [1], [1]])
    assert module.shape(X) == (3, 5)


@pytest.mark.parametrize(
    ("old", "new", "error", "says"),
    [
        ("range(x.shape[0])", "range(2)", KernelError, "5 of the 15 elements of y"),
        ("range(x.shape[0])", "range(0)", KernelError, "launched no kernel"),
        ("range(x.shape[0])", "range(4)", KernelError, "out-of-bounds: line 9"),
        ("range(x.shape[0])", "range(int(x[0][0]))", CompileError, "cannot read or write"),
        ("range(x.shape[0])", "range(bang.taskDim)", CompileError, "only on the card"),
        ("x[item], y[item], factor", "x, y", KernelError, "takes 3 arguments"),
        ("bang.UNION1, 4", "bang.UNION1, 6", KernelError, "launch: line 9"),
        ("for item in range(x.shape[0])", "item = 0\n    for _ in range(999)", KernelError, "512 launches"),
        ("return x.shape", "while True: pass", KernelError, "can never end"),
        ("return x.shape", "for _ in range(2**60): pass", KernelError, "stopped after"),
        ("return x.shape", "scale[1, 1](x, x, 1)", KernelError, "cannot launch"),
        ("return x.shape", "pass", OperatorError, "must return a shape"),
        ("return x.shape", "return (3, 5.0)", OperatorError, "must return a shape"),
        ("return x.shape", "return (2**30, 2**30)", OperatorError, "limit"),
        ("def launch(x, y, factor)", "def launch(x, factor)", CompileError, "two values for factor"),
        ('"launch": launch', '"launch": scale', OperatorError, "@bang.kernel function scale"),
        ('"launch": launch', '"lanuch": launch', OperatorError, "unknown key 'lanuch'"),
        ('"shape": shape, ', "", OperatorError, "lacks 'shape'"),
        ('"Scale"', '"scale op"', OperatorError, "one word"),
        ('"float16"', '"float64"', OperatorError, "type of x"),
        ('{"x": "float16"}', "{}", OperatorError, "empty"),
        ("2.0}", "None}", OperatorError, "default of factor"),
    ],
)
def test_mistakes_in_host_code_are_named(operator, old, new, error, says):
    with pytest.raises(error, match=says):
        operator(old, new).run([X])


def test_the_launches_of_one_run_share_the_step_limit(operator):
    steps = operator().run([X]).launches[0].counters["steps"]
    with labkit.device("mlu270", step_limit=2 * steps), pytest.raises(KernelError, match="step-limit"):
        operator().run([X])


@pytest.mark.parametrize("result", ["{}", "{}, 1", "(1, ({1: 2},))"])
def test_a_dict_cannot_be_returned(define, result):
    with pytest.raises(CompileError, match="Only numbers"):
        define(f"@bang.host\ndef shape():\n    return {result}").shape()
