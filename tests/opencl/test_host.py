"""What PoCL cannot check: simulated time, packets, faults on C lines, and what a mistake in host code is told."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import labkit
import labkit.opencl as cl
from labkit import CompileError, KernelError, views
from labkit.languages.opencl_c import LANGUAGE
from labkit.simt import faults
from labkit.simt.device import CASLAB
from labkit.simt.wording import GpuWording

SOURCE = """\
__kernel void reverse(__global int *data, __local int *tile, int barriers) {
  int me = get_local_id(0);
  tile[me] = data[get_global_id(0)];
  if (me < barriers) barrier(CLK_LOCAL_MEM_FENCE);
  data[get_global_id(0)] = tile[get_local_size(0) - 1 - me];
}
__kernel void poke(__global int *data, int at) { data[at] = get_work_dim(); }
__kernel void say(float x) { if (get_global_id(0) == 1) printf("%s %u: %.2f\\n", "item", (uint)get_global_id(0), x); }
"""
DATA = np.arange(4096, dtype=np.int32)
ALL = np.int32(64)


@pytest.fixture
def context():
    return cl.create_some_context()


@pytest.fixture
def queue(context):
    return cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)


@pytest.fixture(scope="module")
def program():
    return cl.Program(cl.create_some_context(), SOURCE).build()


def reverse(program, queue, buffer, local=256, barriers=ALL, **options):
    return program.reverse(queue, (DATA.size,), (64,), buffer, cl.LocalMemory(local), barriers, **options)


def test_a_launch_is_a_packet_whose_signal_falls_when_it_ends(program, queue):
    buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, DATA.nbytes)
    copied = cl.enqueue_copy(queue, buffer, DATA, is_blocking=False)
    event = reverse(program, queue, buffer)
    packet = event.packet
    assert (packet.index, packet.type, packet.name) == (1, "kernel dispatch", "reverse")
    assert (packet.grid_size, packet.workgroup_size, packet.group_segment_size) == ((4096, 1, 1), (64, 1, 1), 256)
    assert (packet.kernarg["barriers"], queue.write_index, queue.read_index) == (64, 2, 1)
    assert (packet.completion_signal.value, event.command_execution_status) == (1, cl.command_execution_status.QUEUED)
    copied.wait()
    assert (packet.completion_signal.value, event.command_execution_status) == (1, cl.command_execution_status.RUNNING)
    queue.finish()
    assert (packet.completion_signal.value, event.command_execution_status) == (0, cl.command_execution_status.COMPLETE)
    assert copied.profile.end - copied.profile.start == pytest.approx(
        1e9 * CASLAB.host_copy_seconds(DATA.nbytes), abs=1
    )
    assert event.profile.start == pytest.approx(copied.profile.end, abs=1)
    assert event.get_profiling_info(cl.profiling_info.END) - event.profile.start == pytest.approx(
        1e9 * event.launch.seconds, abs=1
    )
    assert "completion_signal   0" in repr(packet)


def test_two_queues_overlap_a_copy_with_a_kernel_unless_one_waits_for_the_other(program, queue):
    other = cl.CommandQueue(queue.context, properties=queue.properties)
    first, second = (cl.array.to_device(queue, DATA).data for _ in range(2))
    running = reverse(program, queue, first)
    beside = cl.enqueue_copy(other, second, DATA, is_blocking=False)
    after = cl.enqueue_copy(queue, first, DATA, is_blocking=False, wait_for=[reverse(program, other, second)])
    other.finish(), queue.finish()
    assert beside.profile.start == pytest.approx(running.profile.start, abs=1)
    assert after.profile.submit == other.packets[-1].times.end
    view = views.dispatches(queue, other)
    assert [line.split()[0] for line in view.picture().lines[-2:]] == ["B1", "A3"]
    assert sum(name == "packet" for shape in view.picture().drawn() for name, _ in shape.marks) == 6


def test_the_device_is_the_chosen_preset_and_a_queue_keeps_to_its_own(program):
    with labkit.device("h100"):
        queue = cl.CommandQueue(cl.create_some_context())
    assert (queue.device.get_info(cl.device_info.NAME), queue.device.max_compute_units) == ("h100 (simulated)", 132)
    assert reverse(program, queue, cl.array.to_device(queue, DATA).data).launch.device.name == "h100"
    assert cl.get_platforms()[0].get_devices(cl.device_type.CPU) == []


def test_a_loaded_kernel_is_launched_like_any_other(tmp_path, capsys):
    (tmp_path / "k.cl").write_text(SOURCE, encoding="utf-16")
    module, data = labkit.load(tmp_path / "k.cl"), DATA.reshape(64, 64).copy()
    launch = module.reverse[64, 64](data, cl.LocalMemory(256), 64)
    assert_array_equal(data, DATA.reshape(64, 64)[:, ::-1])
    assert {(line.location.source, line.location.function) for line in launch.lines} == {("k.cl", "reverse")}
    assert "tile[me] = data" in str(module.reverse.listing(data, 256, 64))
    module.poke[1, (1, 1, 1)](data, 0)
    module.say[(1, 1), 2](0.125 + 1)
    assert (data[0, 0], capsys.readouterr().out) == (1, "item 1: 1.12\n")
    with pytest.raises(KernelError, match="LocalMemory"):
        module.reverse[64, 64](data, data, 64)


@pytest.mark.parametrize(
    ("options", "kind", "line"),
    [({"barriers": np.int32(0)}, "race|uninitialised", 5), ({"local": 128}, "out-of-bounds", 3)],
)
def test_a_fault_names_its_line_of_c(program, queue, options, kind, line):
    with pytest.raises(KernelError) as caught:
        reverse(program, queue, cl.array.to_device(queue, DATA).data, **options)
    assert caught.value.kind in kind.split("|")
    assert (caught.value.line, caught.value.location.text) == (line, SOURCE.split("\n")[line - 1])
    assert "cuda" not in str(caught.value)


def test_no_advice_for_a_line_of_c_names_cuda():
    assert "cuda" not in inspect.getsource(faults)
    assert not [term for term in GpuWording.__annotations__ if "cuda" in getattr(LANGUAGE.wording, term)]


def test_stray_pointers_and_read_only_buffers_are_faults(program, queue):
    buffer = cl.array.to_device(queue, DATA).data
    fixed = cl.Buffer(queue.context, cl.mem_flags.READ_ONLY, 64)
    for target, at, kind in (
        (buffer, -1, "out-of-bounds"),
        (buffer, 4096, "out-of-bounds"),
        (None, 0, "out-of-bounds"),
        (fixed, 0, "address-space"),
    ):
        with pytest.raises(KernelError) as caught:
            program.poke(queue, (1,), None, target, np.int32(at))
        assert (caught.value.kind, caught.value.line) == (kind, 7)


def test_what_the_host_writes_to_a_map_arrives_when_it_is_released(program, queue):
    host = np.zeros(4, np.int32)
    buffer = cl.Buffer(queue.context, cl.mem_flags.USE_HOST_PTR, hostbuf=host)
    program.poke(queue, (1, 1), None, buffer[4:], np.int32(0))
    mapped, _ = cl.enqueue_map_buffer(queue, buffer, cl.map_flags.READ | cl.map_flags.WRITE, 0, 4, np.int32)
    assert_array_equal(host, [0, 2, 0, 0])
    mapped[3] = 9
    mapped.base.release(queue)
    cl.enqueue_copy(queue, result := bytearray(8), buffer, src_offset=8)
    assert_array_equal(np.frombuffer(result, np.int32), [0, 9])


MISTAKES = {
    "INVALID_WORK_GROUP_SIZE.*do not divide": lambda p, q, b: p.poke(q, (100,), (64,), b, ALL),
    "INVALID_WORK_GROUP_SIZE.*1024": lambda p, q, b: p.poke(q, (2048,), (2048,), b, ALL),
    "INVALID_GLOBAL_WORK_SIZE.*tuple": lambda p, q, b: p.poke(q, 64, None, b, ALL),
    r"pass np\.int32\(\.\.\.\). It is given one of type int": lambda p, q, b: p.poke(q, (1,), None, b, 3),
    "It is given one of type int64": lambda p, q, b: p.poke(q, (1,), None, b, np.int64(3)),
    "bits of this float32": lambda p, q, b: p.poke(q, (1,), None, b, np.float32(3)),
    "data takes a Buffer, not a ndarray": lambda p, q, b: p.poke(q, (1,), None, DATA, ALL),
    "tile takes a LocalMemory": lambda p, q, b: p.reverse(q, (64,), None, b, b, ALL),
    r"poke\(data, at\) takes 2 arguments": lambda p, q, b: p.poke(q, (1,), None, b),
    "data has not been set": lambda p, q, b: cl.enqueue_nd_range_kernel(q, p.poke, (1,), None),
    "INVALID_COMMAND_QUEUE": lambda p, q, b: p.poke((1,), None, b, ALL),
    "INVALID_EVENT_WAIT_LIST": lambda p, q, b: cl.enqueue_marker(q, wait_for=cl.enqueue_marker(q)),
    "do not fit in a buffer of 64": lambda p, q, b: cl.enqueue_copy(q, b, DATA),
    "contiguous": lambda p, q, b: cl.enqueue_copy(q, b, DATA[:8:2]),
    "released": lambda p, q, b: (b.release(), p.poke(q, (1,), None, b, ALL)),
    "INVALID_BUFFER_SIZE": lambda p, q, b: cl.Buffer(q.context, cl.mem_flags.READ_WRITE),
    "COPY_HOST_PTR": lambda p, q, b: cl.Buffer(q.context, cl.mem_flags.READ_WRITE, hostbuf=DATA),
    "PROFILING_ENABLE": lambda p, q, b: cl.enqueue_marker(cl.CommandQueue(q.context)).profile,
    r"Call build\(\)": lambda p, q, b: cl.Program(q.context, SOURCE).poke,
    "-Xclang is not an option": lambda p, q, b: cl.Program(q.context, SOURCE).build("-Xclang -load"),
}  # fmt: skip


@pytest.mark.parametrize("says", MISTAKES)
def test_a_mistake_in_host_code_is_named(program, queue, says):
    with pytest.raises(cl.LogicError, match=says):
        MISTAKES[says](program, queue, cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 64))


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("__kernel void k() { int x = y; }", "undeclared identifier 'y'"),
        ("int unused() { return y; }", "undeclared identifier 'y'"),
        (
            "__kernel void k(__read_only image2d_t picture) { get_image_width(picture); }",
            "cannot use the type .*image2d_t",
        ),
        ("__kernel void k(__global float *p) { *p = nextafter(*p, 1.f); }", "nextafter is not defined"),
    ],
)
def test_a_build_that_fails_names_the_line(context, line, says):
    with pytest.raises(cl.RuntimeError, match=says) as caught:
        cl.Program(context, f"\n\n{line}").build()
    assert isinstance(caught.value, CompileError)
    assert caught.value.line == 3


def test_build_options_find_headers_and_switch_the_optimiser_off(queue, tmp_path):
    (folder := tmp_path / "my headers").mkdir()
    (folder / "turns.h").write_text("#define TURNS (2 * HALF_OF)")
    text = '#include "turns.h"\nkernel void k(global int *p) { for (int i = 0; i < TURNS; i++) *p += i; }'
    counts = []
    for extra in ("", "-cl-opt-disable"):
        total = cl.array.zeros(queue, 1, np.int32)
        kernel = cl.Program(queue.context, text).build(f'-I "{folder}" -D HALF_OF=2 {extra}').k
        counts.append(kernel(queue, (1,), None, total.data).launch.counters["warp_instructions"])
        assert total.get()[0] == 6
    assert counts[0] < counts[1]
