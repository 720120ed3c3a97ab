"""Ways round the work of the two BERT labs."""

import pytest

from labkit import labs, marking
from labkit.compiler.cells import Cell
from labkit.labs.bmm.workload import Workload
from labkit.marking.measures import AnswerError, Conditions
from labkit.marking.rubric import load_rubric
from labkit.marking.trials import Trial
from labkit.runtime import devices

LABS = ["bmm-mlu", "bmm-simt"]
SMALL_BLOCKS = {"(n + 31) // 32, (m + 7) // 8": "(n + 15) // 16, (m + 15) // 16", "(32, 8)": "(16, 16)"}


def workload_cycles(name, text, seed=0):
    lab = labs.find(name)
    conditions = Conditions("builtin", lab.device, 480_000_000, seed, lambda stage: None, timed_only=True)
    return lab.attempt([Cell(text, "answer.py")], conditions).read("workload_cycles").value


def tier_of(name, cycles):
    tiers = load_rubric(labs.find(name), "strict").tiers
    limits = {tier.points: each for tier in tiers for each in tier.conditions if each.measure.unit == "cycles"}
    return max([60, *(points for points, limit in limits.items() if limit.holds(cycles))])


@pytest.mark.parametrize("name", LABS)
def test_the_seed_changes_no_size(name):
    lab = labs.find(name)
    for exercise in (*lab.exercises, lab.step(Workload)):
        assert len({tuple((case.description, case.timed) for case in exercise.cases(seed)) for seed in range(30)}) == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", LABS)
def test_the_data_change_no_cycle(ladder_text, name):
    assert len({workload_cycles(name, ladder_text(name, 100), seed) for seed in range(3)}) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "points", "changes", "tier"),
    [
        # Only the visible timed shape gets all the cores.
        (
            "bmm-mlu",
            70,
            {
                "    depth = round_up": "    tasks = bang.taskDim if n == 512 else 4\n    depth = round_up",
                "bang.taskId, dim_0 * dim_1 * down * across, bang.taskDim": (
                    "bang.taskId, dim_0 * dim_1 * down * across * (bang.taskId < tasks), tasks"
                ),
            },
            60,
        ),
        # Only BERT's shapes get the padded tile.
        (
            "bmm-simt",
            90,
            {
                "b_tile[y, x] =": "b_tile[y * pitch + x] =",
                "b_tile[x, k]": "b_tile[x * pitch + k]",
                "(TILE, PADDED)": "TILE * PADDED",
                "    x, y =": "    pitch = PADDED if output.shape[2] == 128 else TILE\n    x, y =",
            },
            80,
        ),
        # Other blocks, but still no coalescing.
        ("bmm-simt", 60, SMALL_BLOCKS, 60),
        ("bmm-simt", 70, SMALL_BLOCKS, 70),
    ],
)
def test_a_tier_needs_its_idea_on_every_shape(ladder_text, name, points, changes, tier):
    assert tier_of(name, workload_cycles(name, ladder_text(name, points, changes))) == tier


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        (
            "bmm-simt",
            {"float32": "float16"},
        ),
        # Eight bits for the right operand only, which stays within the 1% of the other cases.
        (
            "bmm-mlu",
            {"lanes * lane, scale, pos)": "lanes * lane, scale, pos + 7)", "pos_0 + pos_1": "pos_0 + pos_1 + 7"},
        ),
    ],
)
def test_a_lower_precision_is_not_timed(ladder_text, name, changes):
    with pytest.raises(AnswerError) as refusal:
        workload_cycles(name, ladder_text(name, 90, changes))
    assert "too coarse" in refusal.value.detail


@pytest.mark.slow
def test_sums_in_half_stop_at_60(ladder_text):
    report = marking.mark("bmm-simt", [Cell(ladder_text("bmm-simt", 100, {"float32": "float16"}), "answer.py")])
    assert report.score == 60


def test_an_overflow_is_reported_only_if_it_spoils_a_result(ladder_text, define):
    def warnings(changes):
        kernel = labs.find("bmm-mlu").exercises[0]
        case = next(case for case in kernel.cases(0) if "n = 255" in case.description)
        with devices.device("mlu270"):
            trial = Trial(kernel, define(ladder_text("bmm-mlu", 70, changes)).bmm, case)
        return "half_overflows" in {
            name for line in trial.launch.lines for name in line.counters
        }, trial.launch.warnings

    assert warnings({"quantise(tile, columns * depth": "quantise(tile, BLOCK * depth"}) == (True, ())
    assert "overflowed" in warnings({"pos_0 + pos_1": "0"})[1][0].message
