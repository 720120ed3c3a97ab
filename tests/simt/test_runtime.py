"""Device arrays, streams, events and launchers."""

import subprocess
import sys

import numpy as np
import pytest

import labkit
from labkit import KernelError, cuda
from labkit.runtime.operator import Operator
from labkit.simt.device import CASLAB


@cuda.jit
def add_one(data):
    i = cuda.grid(1)
    if i < data.size:
        data[i] += 1


def test_a_device_array_stays_on_the_card_and_its_views_share_it():
    host = np.arange(12, dtype=np.float32).reshape(3, 4)
    data = cuda.to_device(host)
    add_one.forall(3)(data[:, 1])
    add_one.forall(12)(data.ravel())
    data[2, 2] = -1
    assert host[0, 0] == 0
    host += [1, 2, 1, 1]
    host[2, 2] = -1
    assert (data.copy_to_host() == host).all()
    assert (np.asarray(data.reshape(2, -1).T) == host.reshape(2, -1).T).all()
    assert (len(data), data.strides, data[0, 1]) == (3, (16, 4), 3)


def test_unwritten_elements_come_back_as_garbage():
    data = cuda.device_array(4, np.float32)
    data[:2].copy_to_device(np.ones(2, np.float32))
    assert np.isnan(data.copy_to_host()).tolist() == [False, False, True, True]


def test_fortran_order_is_kept_and_changes_the_coalescing():
    @cuda.jit
    def first_row(out, matrix):
        out[cuda.threadIdx.x] = matrix[0, cuda.threadIdx.x]

    matrix, out = np.arange(1024, dtype=np.float32).reshape(32, 32), np.zeros(32, np.float32)
    sectors = [first_row[1, 32](out, each).counters["global_load_sectors"] for each in (matrix, matrix.T)]
    assert sectors == [4, 32]
    assert (out == matrix[:, 0]).all()


def test_events_time_a_kernel_and_two_streams_overlap():
    host = np.zeros(1 << 16, np.float32)

    def milliseconds(streams):
        start, end = cuda.event(), cuda.event()
        start.record()
        launches = [add_one[256, 256, stream](cuda.to_device(host, stream)) for stream in streams]
        end.record()
        end.synchronize()
        return cuda.event_elapsed_time(start, end), launches[0].seconds * 1e3

    copy, one = CASLAB.host_copy_seconds(host.nbytes) * 1e3, cuda.stream()
    serial, kernel = milliseconds([one, one])
    assert serial == pytest.approx(2 * (copy + kernel))
    assert milliseconds([one, cuda.stream()])[0] == pytest.approx(serial - min(copy, kernel))


@pytest.mark.parametrize("argument", [[1, 2], "text", np.zeros(2, "U3"), np.zeros((1,) * 9)], ids=repr)
def test_arguments_that_a_kernel_cannot_take(argument):
    with pytest.raises(KernelError, match="data"):
        add_one[1, 1](argument)


def test_an_operator_with_a_workspace(define):
    module = define("""
        @cuda.jit
        def flip(out, src):
            x, y = cuda.grid(2)
            if y < out.shape[0] and x < out.shape[1]:
                out[y, x] = src[x, y] * 2

        @labkit.host
        def launch(src, out):
            spare = cuda.device_array((src.shape[1], src.shape[0]), src.dtype)
            flip[(1, 2), (8, 4)](spare, src)
            flip[(1, 2), (8, 4)](out.reshape(-1, src.shape[1]), spare)

        @labkit.host
        def shape(src):
            return (src.size,)

        OPERATOR = {"name": "Four", "inputs": {"x": "float32"}, "outputs": {"y": "float32"},
                    "shape": shape, "launch": launch}
    """)
    data = np.arange(35, dtype=np.float32).reshape(5, 7)
    run = Operator.declare(module.OPERATOR).run([data])
    assert (run.outputs[0] == 4 * data.ravel()).all()
    assert len(run.launches) == 2


def test_unknown_options_are_named():
    with pytest.raises(labkit.LabkitError, match="greedy-then-oldest"), cuda.options(scheduler="fastest"):
        pass


def test_a_launch_does_not_import_tensorflow(tmp_path):
    script = tmp_path / "launch.py"
    script.write_text(
        "import sys\nfrom labkit import cuda\n@cuda.jit\ndef k(n):\n    pass\nk[1, 1](1)\n"
        "assert not {'tensorflow', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, script], check=True)
