"""Order, back-pressure and failure, with real threads."""

import itertools
import random
import threading
import time

import pytest

from labkit.labs.stream import Stage, StreamError, run_stages


@pytest.mark.parametrize("seed", range(12))
def test_no_frame_is_lost_or_reordered(seed):
    draw, seen = random.Random(seed), []

    def jittery(batch):
        time.sleep(draw.random() / 1000)
        return [frame + 1000 for frame in batch]

    stages = [Stage("s", jittery, *(draw.randint(1, 4) for _ in range(3))) for _ in range(3)]
    stages.append(Stage("sink", lambda batch: seen.extend(batch) or batch))
    assert run_stages(range(5 * seed), stages) == 5 * seed
    assert seen == list(range(3000, 3000 + 5 * seed))


def test_a_slow_stage_holds_the_source_back():
    """With the sink shut, 7 frames fit: one in each of three workers' hands, and two in each of two queues."""
    read, ahead, full = [], [], threading.Event()

    def source():
        for frame in range(30):
            read.append(frame)
            if len(read) == 7:
                full.set()
            yield frame

    def sink(batch):
        assert full.wait(60)
        time.sleep(0.005)
        ahead.append(len(read) - batch[0])
        return batch

    run_stages(source(), [Stage("quick", list, queue=2), Stage("sink", sink, queue=2)])
    assert max(ahead) == 7


@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize("error", [ZeroDivisionError, SystemExit])
def test_a_failing_module_stops_an_endless_source_and_every_thread(place, error):
    def failing(batch):
        if 9 in batch:
            raise error("nine")
        return batch

    before = threading.active_count()
    stages = [Stage(f"m{n}", failing if n == place else list, 1, workers=2, batch=2) for n in range(3)]
    with pytest.raises(StreamError, match=f"in m{place}, at frames 8 to 9. {error.__name__}: nine"):
        run_stages(itertools.count(), stages)
    assert threading.active_count() <= before


def test_a_module_may_not_drop_a_frame():
    with pytest.raises(StreamError, match="gave 0 results for a batch of 1"):
        run_stages(range(3), [Stage("sieve", lambda batch: [])])


def test_a_module_that_hangs_is_named():
    release = threading.Event()
    with pytest.raises(StreamError, match="Still at work: stuck, at frame 0"):
        run_stages(range(3), [Stage("stuck", lambda batch: [release.wait()])], patience=1)
    release.set()
