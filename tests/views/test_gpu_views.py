"""What the pictures of a GPU launch draw is what its record holds, and what arithmetic says it must be."""

import json
from itertools import pairwise

import numpy as np
import pytest

import labkit
from labkit import views
from labkit.views.gpu import accesses, warps
from labkit.views.gpu.flow import Flow
from labkit.views.gpu.spans import lanes_of

TABS = ["Profile", "Divergence", "Memory", "Timeline", "Occupancy", "Stalls", "Traffic", "Roofline"]


def gathered(gpu, stride, blocks=1, threads=32):
    count = blocks * threads
    return gpu.gather[blocks, threads](np.zeros(count, np.float32), np.ones(count * stride + 1, np.float32), stride)


def test_a_launch_as_a_last_value_has_every_picture(divergent):
    assert [each.tab for each in views.summary(divergent).pictures] == TABS
    assert divergent._repr_html_() == views.summary(divergent).html


def test_every_step_lights_the_lanes_of_the_record(divergent, marked):
    view, steps = views.divergence(divergent, warp=1), divergent.warp(1).steps
    lit_at_line = {}
    for position in range(len(view.picture().controls[0].values)):
        step = steps[marked(view, "instruction", step=position)[0]["instruction"]]
        lit = [each["lit"] for each in marked(view, "lit", step=position)]
        assert lit == lanes_of(step.mask)
        lit_at_line[marked(view, "line", step=position)[0]["line"]] = lit
    thirds = [lane for lane in range(32) if (32 + lane) % 3 == 0]
    assert lit_at_line[9] == thirds and lit_at_line[13] == sorted({*range(32)} - {*thirds})
    assert lit_at_line[14] == list(range(32))


def test_the_raster_colours_the_lanes_of_every_instruction(divergent, marked):
    view, steps = views.divergence(divergent, warp=1), divergent.warp(1).steps
    running = [each["shape"].at for each in marked(view, "raster") if each["raster"] == "running"]
    x, y, width, height = np.concatenate(running).reshape(-1, 4).T
    across = x.min() + (np.arange(len(steps)) + 0.5) * np.ptp([x.min(), (x + width).max()]) / len(steps)
    down = y.min() + (np.arange(32) + 0.5) * np.ptp([y.min(), (y + height).max()]) / 32
    for at, step in zip(across, steps, strict=True):
        covered = (x < at) & (at < x + width) & (y < down[:, None]) & (down[:, None] < y + height)
        assert np.flatnonzero(covered.any(axis=1)).tolist() == lanes_of(step.mask)


def test_each_lane_ends_with_the_variables_that_python_gives(divergent, marked):
    view = views.divergence(divergent, warp=1)
    for lane in range(32):
        x = i = 32 + lane
        for _ in range(i % 4 if i % 3 else 0):
            x = x * 7 - 1
        assert {f"i={i}", f"x={x}"} <= {each["shape"].text for each in marked(view, "variable", step=-1, lane=lane)}


def test_the_graph_has_every_edge(divergent, marked):
    edges = {f"{block.number} {target}" for block in divergent.listing.blocks for target in block.successors}
    assert {each["edge"] for each in marked(views.divergence(divergent), "edge")} == edges


def test_no_edge_passes_behind_a_block(define):
    branches = "".join(f"    {word} i % 3 == {n}:\n        a[i] = {n}\n" for n, word in enumerate(("if", "elif")))
    kernel = define(f"@cuda.jit\ndef k(a):\n    i = cuda.grid(1)\n{branches}    else:\n        a[i] = 9").k
    drawing = Flow(kernel.listing(np.zeros(32)), (0, 0, 222, 512)).draw(0, "sky", [])
    boxes = [shape.at[:4] for shape in drawing if shape.kind == "boxes"]
    edges = [np.reshape(shape.at, (-1, 2)) for shape in drawing if "edge" in dict(shape.marks)]
    points = np.concatenate([np.linspace(start, end, 50) for edge in edges for start, end in pairwise(edge)])
    assert boxes and max(map(len, edges)) > 2
    for x, y, width, height in boxes:
        assert not ((points > (x + 1, y + 1)) & (points < (x + width - 1, y + height - 1))).all(axis=1).any()


@pytest.mark.parametrize("stride", [0, 1, 2, 3, 8, 33])
def test_sectors_and_used_bytes(gpu, marked, stride):
    launch = gathered(gpu, stride)
    view = views.memory(launch)
    drawn = [each["sector"] for each in marked(view, "sector", access=0)]
    assert drawn == sorted({lane * stride * 4 // 32 for lane in range(32)})
    assert len(drawn) == launch.counters["global_load_sectors"]
    assert sum(each["used"] for each in marked(view, "used", access=0)) == (128 if stride else 4)


@pytest.mark.parametrize(("stride", "passes"), [(1, 1), (2, 2), (6, 2), (32, 32), (33, 1)])
def test_banks_and_conflicts(gpu, marked, stride, passes):
    launch = gpu.banked[1, 32](np.zeros(32, np.float32), stride)
    cells = marked(views.memory(launch, space="shared"), "bank")
    assert sorted(each["bank"] for each in cells) == sorted(lane * stride % 32 for lane in range(32))
    assert max(each["turn"] for each in cells) + 1 == passes == launch.counters["shared_store_wavefronts"]


@pytest.mark.parametrize("device", ["caslab", "caslab-fpga", "h100"])
def test_traffic_is_the_counters_on_each_device(gpu, device):
    with labkit.device(device):
        launch = gathered(gpu, 8, 4)
    first, *others = (" ".join(line.split()) for line in views.traffic(launch).picture().lines)
    assert first == f"DRAM → {'L2' if device == 'h100' else 'L1'} {launch.counters['dram_read_bytes']:,} bytes"
    assert "L1 → registers 512 bytes" in others
    assert views.show(launch).html and device in views.machine(device).text


def test_advice_finds_each_classic_mistake_and_not_its_absence(gpu):
    def advice(launch):
        return " ".join(views.advice(launch))

    assert "neighbouring addresses" in advice(gathered(gpu, 8, 64, 256))
    assert "neighbouring addresses" not in advice(gathered(gpu, 1, 64, 256))
    assert "bank conflicts" in advice(gpu.banked[1, 32](np.zeros(32, np.float32), 32))
    assert "bank conflicts" not in advice(gpu.banked[1, 32](np.zeros(32, np.float32), 33))
    assert "diverge" in advice(gpu.choose[64, 256](np.zeros(16_384, np.int32), np.ones(16_384, np.int32)))
    assert "multiple of 32" in advice(gathered(gpu, 1, 512, 4))


def test_a_fault_opens_at_its_last_step_with_the_lanes_at_fault(gpu, fault_of, marked):
    error = fault_of(lambda: gpu.gather[2, 32](np.zeros(64, np.float32), np.ones(60, np.float32), 1))
    view = views.fault(error)
    assert [each["lit"] for each in marked(view, "lit")] == lanes_of(error.moment.lanes)
    assert set(lanes_of(error.moment.lanes)) <= {28, 29, 30, 31} and error.moment.actor == 1
    assert [each["line"] for each in marked(view, "line", tab="Divergence")] == [error.line]


def test_a_perfetto_trace_has_each_instruction_and_block(divergent, tmp_path):
    events = json.loads(views.perfetto(divergent, tmp_path / "trace.json").read_text())["traceEvents"]
    issued = [each for each in events if "warp" in each["args"] and not each["name"].startswith("stall")]
    assert len(issued) == len(divergent.trace) > 0
    assert {"block 0", "block 1"} <= {each["name"] for each in events}


def test_ten_million_warp_instructions_stay_under_2_mb_and_say_what_is_sampled(define):
    kernel = define("""
        from labkit import cuda
        @cuda.jit
        def walk(out, src):
            i = cuda.grid(1)
            x = i
            for turn in range(700):
                if src[(x + turn) & 1023] & 1:
                    x = x * 3 + 1
                else:
                    x = x >> 1
            out[i] = x
    """).walk
    launch = kernel[192, 256](np.zeros(192 * 256, np.int64), np.random.default_rng(0).integers(0, 2, 1024))
    assert launch.counters["warp_instructions"] >= 10_000_000
    view = views.summary(launch)
    assert len(view.html) + len(view.text) < 2_000_000
    assert all("Sampled" in view.picture(tab).note for tab in ("Divergence", "Memory", "Timeline"))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda launch: views.divergence(launch, warp=2), "from 0 to 1"),
        (lambda launch: views.memory(launch, line=6), "The lines that do: 7, 9, 13, 14"),
        (lambda launch: views.memory(launch, space="nram"), "global, shared"),
        (lambda launch: views.timeline(launch, cores=[0]), "leave cores out"),
    ],
)
def test_bad_arguments_are_refused_in_words(divergent, call, words):
    with pytest.raises(views.ViewError, match=words):
        call(divergent)


def test_memory_opens_on_a_lone_lanes_access_rather_than_a_full_one(define):
    kernel = define("@cuda.jit\ndef k(a):\n    a[cuda.laneid] += 1\n    if cuda.laneid == 0:\n        a[32] = 1").k
    launch = kernel[1, 32](np.zeros(33, np.float32))
    picture = accesses.memory(launch, launch.warp(0))
    assert "4 of their 32 bytes" in picture.lines[picture.controls[0].start]


def test_a_stall_in_a_helper_names_the_helper(define):
    helper = "@cuda.jit(device=True)\ndef twice(a):\n    return 2 * a[1]\n"
    launch = define(f"{helper}@cuda.jit\ndef k(a):\n    a[0] = twice(a)").k[1, 1](np.ones(2, np.float32))
    assert any(line.startswith("global memory") and line.endswith(" of twice") for line in warps.stalls(launch).lines)
