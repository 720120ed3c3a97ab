"""The race checker against a brute-force one, on random schedules of accesses and barriers."""

from itertools import combinations

import numpy as np
import pytest

from labkit import KernelError, bang

ACCESS, CLUSTER_BARRIER, GLOBAL_BARRIER = range(3)


@bang.kernel
def play(data, script, steps):
    """Each step is five numbers: what to do, the task or cluster that does it, start, size, and whether to write."""
    tile = bang.nram(256, np.uint8)
    for step in range(steps):
        what, who, start = script[5 * step], script[5 * step + 1], script[5 * step + 2]
        size, write = script[5 * step + 3], script[5 * step + 4]
        bang.nramset(tile, 256, step + 1)  # Cores that stored the same value would only get a warning.
        if what == GLOBAL_BARRIER:
            bang.sync_all()
        elif what == CLUSTER_BARRIER:
            if who == bang.taskId // 4:
                bang.sync_cluster()
        elif who == bang.taskId:
            if size == 1 and write:
                data[start] = step + 1
            elif size == 1:
                tile[0] = data[start]
            elif write:
                bang.memcpy(data[start:], tile, size, bang.NRAM2GDRAM)
            else:
                bang.memcpy(tile, data[start:], size, bang.GDRAM2NRAM)


def races(script, width):
    for (i, one), (j, other) in combinations(enumerate(script), 2):
        if one[0] != ACCESS or other[0] != ACCESS or one[1] == other[1] or not (one[4] or other[4]):
            continue
        if one[2] >= other[2] + other[3] or other[2] >= one[2] + one[3]:
            continue
        between = [tuple(step[:2]) for step in script[i:j]]
        by_cluster = one[1] // 4 == other[1] // 4 and (CLUSTER_BARRIER, one[1] // 4) in between
        by_job = one[1] // width == other[1] // width and (GLOBAL_BARRIER, 0) in between
        if not (by_cluster or by_job):
            return True
    return False


def random_step(rng, tasks):
    what = rng.choice(3, p=[0.7, 0.22, 0.08])
    if what != ACCESS:
        return [what, rng.integers(tasks // 4) * (what == CLUSTER_BARRIER), 0, 0, 0]
    return [what, rng.integers(tasks), rng.integers(150), rng.choice([1, 1, 5, 64, 100]), rng.random() < 0.3]


@pytest.mark.parametrize(
    ("task_type", "tasks"), [(bang.UNION1, 4), (bang.UNION2, 8), (bang.UNION1, 24), (bang.UNION2, 40)]
)
@pytest.mark.parametrize("seed", range(5))
def test_a_race_is_reported_exactly_when_there_is_one(task_type, tasks, seed):
    rng, script, found = np.random.default_rng(seed), [], 0
    # A schedule grows by every step that keeps it free of races, so the later steps meet a long history.
    for _ in range(80):
        attempt = list(script)
        attempt.insert(rng.integers(len(script) + 1), random_step(rng, tasks))
        try:
            play[task_type, tasks](np.zeros(256, np.uint8), np.array(attempt, np.int32), len(attempt))
        except KernelError as error:
            assert error.kind == "race"
            assert races(attempt, task_type), attempt
            found += 1
        else:
            assert not races(attempt, task_type), attempt
            script = attempt
    assert 0 < found < 70
