"""The workloads against NumPy, the lesson's explanations against the simulator, and its two views."""

import functools

import numpy as np
import pytest

from labkit import cuda, practice, views
from labkit.errors import LabkitError
from labkit.labs.gpu_inside import lab as gpu_inside
from labkit.labs.gpu_inside.polybench import WORKLOADS
from labkit.simt.backend import flow


@functools.cache
def launches(name, **options):
    with cuda.options(**options):
        return assert_as_numpy(name, WORKLOADS[name].inputs()).launches


def total(counter, name, **options):
    return sum(launch.counters[counter] for launch in launches(name, **options))


def assert_as_numpy(name, inputs):
    run = WORKLOADS[name].run(inputs)
    assert not run.changed_inputs
    for actual, expected in zip(run.outputs, WORKLOADS[name].expected(inputs), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-6 * np.abs(expected).max())
    return run


@pytest.mark.parametrize("name", WORKLOADS)
@pytest.mark.parametrize("options", [{}, {"optimise": False, "reconvergence": "exit", "scheduler": "prefetch-aware"}])
def test_a_workload_agrees_with_numpy_on_uneven_sizes(name, options):
    sizes = dict(zip(WORKLOADS[name].sizes, (37, 11, 35, 3, 9), strict=False))
    with cuda.options(**options):
        assert_as_numpy(name, WORKLOADS[name].inputs(seed=1, **sizes))


def test_corr_is_numpys_and_leaves_a_flat_column_unscaled():
    (data,) = WORKLOADS["CORR"].inputs(n=9, m=5)
    np.testing.assert_allclose(WORKLOADS["CORR"].run([data]).outputs[0], np.corrcoef(data.T), atol=1e-6)
    data[:, 2] = 0.5
    assert assert_as_numpy("CORR", [data]).outputs[0][2].tolist() == [0, 0, 1, 0, 0]


@pytest.mark.parametrize("sizes", [{"q": 8}, {"d": 0}, {"d": 8.0}, {"d": 10**9}, {"d": 4096, "h": 4096}])
def test_a_bad_size_is_refused(sizes):
    with pytest.raises(LabkitError):
        WORKLOADS["3DCONV"].inputs(**sizes)


@pytest.mark.parametrize("name", WORKLOADS)
def test_the_optimiser_trades_registers_for_instructions(name):
    assert total("machine_instructions", name) < 0.8 * total("machine_instructions", name, optimise=False)
    assert total("cycles", name) < total("cycles", name, optimise=False)
    assert total("registers", name) > total("registers", name, optimise=False)


def test_what_the_lesson_says_of_the_schedulers():
    def against_greedy(counter, name, scheduler):
        return total(counter, name, scheduler=scheduler) / total(counter, name)

    assert against_greedy("cycles", "3MM", "round-robin") > 1.1
    assert against_greedy("dram_read_bytes", "3MM", "round-robin") == 1
    (rows, columns), (fair_rows, fair_columns) = launches("ATAX"), launches("ATAX", scheduler="round-robin")
    assert fair_columns.cycles - columns.cycles > max(fair_rows.cycles - rows.cycles, 0)
    assert fair_rows.counters["dram_read_bytes"] > 1.2 * rows.counters["dram_read_bytes"]
    assert against_greedy("dram_read_bytes", "FC", "round-robin") < 0.5
    assert against_greedy("cycles", "FC", "two-level") < min(1, against_greedy("cycles", "FC", "round-robin"))
    for name in ("3MM", "ATAX"):
        assert against_greedy("cycles", name, "two-level") == against_greedy("cycles", name, "round-robin")
    assert against_greedy("cycles", "3DCONV", "prefetch-aware") < against_greedy("cycles", "3DCONV", "two-level")
    assert against_greedy("dram_read_bytes", "GEMM", "prefetch-aware") > 2


def test_the_suite_hardly_needs_reconvergence():
    for name in ("COVAR", "FC"):
        assert total("warp_instructions", name, reconvergence="exit") < 1.01 * total("warp_instructions", name)


def test_meeting_points_by_definition_are_the_compilers():
    graph = gpu_inside.GRAPH
    found = flow.immediate_dominators("J", lambda block: [each for each in graph if block in graph[each]])
    assert {block: gpu_inside.meeting_point(graph, block) or block for block in graph} == found
    for launch in launches("CORR", optimise=False):
        graph = {block.number: block.successors for block in launch.listing.blocks}
        for block in launch.listing.blocks:
            assert block.post_dominator == gpu_inside.meeting_point(graph, block.number)


def test_the_stores_of_a_warp_that_never_reconverges(define):
    kernel = define("""
        @cuda.jit
        def three_ifs(out):
            i, total = cuda.grid(1), 0
            if i & 1:
                total += 1
            if i & 2:
                total += 2
            if i & 4:
                total += 4
            out[i] = total
    """).three_ifs
    with cuda.options(optimise=False, reconvergence="exit"):
        stores = kernel[1, 32](np.zeros(32, np.int32)).counters["global_store_requests"]
    assert practice.check("stores_without_reconvergence", stores)


def test_the_self_checks_refuse_wrong_answers():
    assert "and not ['A']" in practice.check("post_dominators", lambda graph: {each: {each} for each in graph}).reason
    assert not practice.check("qbn_numpy", lambda input, *others: input)


def test_the_control_flow_view_draws_every_block_inside_its_frame():
    for launch in (*launches("CORR"), *launches("3DCONV", optimise=False)):
        picture = views.control_flow(launch).picture()
        assert len(picture.lines) == sum(len(block.successors) == 2 for block in launch.listing.blocks)
        frames = [frame for _, drawings in picture.frames() for frame in drawings]
        assert len(frames) == len(launch.listing.blocks)
        assert max(shape.at[1] for frame in frames for shape in frame) <= picture.height


def test_the_ratios_view():
    view = views.ratios({"<b>": {"old": 400, "new": 100}, "y": {"old": 2, "new": np.float32(8)}}, "Which?")
    assert "new 0%" in view.text and "75%" in view.text and "4.0 x" in view.text and "<b>" not in view.html
    for table in ({}, {"x": {"a": 1}}, {"x": {"a": 1, "b": 0}}, {"x": {"a": 1, "b": "2"}}, {"x": 3}):
        with pytest.raises(views.ViewError):
            views.ratios(table, "Which?")
