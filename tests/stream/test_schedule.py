"""Simulated time against a clock that ticks, and the lab's marks."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from labkit import marking, views
from labkit.labs.stream import Station, simulate
from labkit.labs.stream import supplies as stream_supplies
from labkit.labs.stream.references import batch_latency, frame_rate
from labkit.paths import course_files

FEW = st.integers(1, 3)
STATIONS = st.builds(Station, st.just("s"), st.lists(st.integers(1, 6), min_size=1, max_size=3), FEW, FEW, FEW)


def ticking(stations, frames, gap):
    """When each frame leaves each station, from real queues and workers that are moved one tick at a time."""
    queues, jobs, left = ([[] for _ in stations] for _ in range(3))
    batches, now = [0] * len(stations), 0
    while len(left[-1]) < frames:
        queues[0] += [frame for frame in range(frames) if frame * gap == now]
        moved = True
        while moved:
            moved = False
            for place, (station, held) in enumerate(zip(stations, jobs, strict=True)):
                filling = held and held[-1]["due"] is None
                if queues[place] and (filling or len(held) < station.workers):
                    held += [] if filling else [{"frames": [], "due": None}]
                    held[-1]["frames"].append(queues[place].pop(0))
                    if len(held[-1]["frames"]) == station.batch or held[-1]["frames"][-1] == frames - 1:
                        held[-1]["due"] = now + station.seconds[batches[place] % len(station.seconds)]
                        batches[place] += 1
                    moved = True
                is_last = place == len(stations) - 1
                has_room = is_last or len(queues[place + 1]) < stations[place + 1].queue
                if held and held[0]["due"] is not None and held[0]["due"] <= now and has_room:
                    ([] if is_last else queues[place + 1]).append(held[0]["frames"].pop(0))
                    left[place].append(now)
                    moved = True
                    if not held[0]["frames"]:
                        held.pop(0)
        now += 1
    return left


@given(st.lists(STATIONS, min_size=1, max_size=4), st.integers(1, 20), st.sampled_from([0, 1, 2, 4]))
def test_the_schedule_is_that_of_a_ticking_clock(stations, frames, gap):
    schedule = simulate(stations, frames, 1 / gap if gap else 0)
    assert schedule.handed_on.tolist() == ticking(stations, frames, gap)
    assert all(schedule.queue_lengths(n)[1].max() <= each.queue for n, each in enumerate(stations))
    assert views.pipeline(schedule).html


def test_the_lessons_formulae_are_what_the_schedule_does():
    stations = [Station("a", [0.008], workers=4), Station("b", [0.005], batch=2), Station("c", [0.009], workers=2)]
    schedule = simulate(stations, 2000)
    assert schedule.throughput == pytest.approx(frame_rate(8, 4, 5, 2, 9, 2), rel=0.01)
    assert schedule.bottleneck == "c" and schedule.shares(0)[1] > 0.5 and schedule.shares(2)[1] == 0
    latencies = simulate([Station("b", [0.009], batch=4)], 8, 25).latencies * 1e3
    assert latencies == pytest.approx([batch_latency(frame, 4, 25, 9) for frame in range(8)])


def test_a_batch_raises_throughput_and_latency():
    host = {"preprocess": {"workers": 8}, "postprocess": {"queue": 8}, "draw": {"workers": 4}}
    one, eight = (stream_supplies.rehearse({**host, "infer": {"batch": batch}}) for batch in (1, 8))
    assert one.bottleneck == eight.bottleneck == "infer"
    assert one.throughput < eight.throughput < 2 * one.throughput and one.latencies.mean() < eight.latencies.mean()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"draw": {"workers": 2}}, "preprocess, and it is busy 100% of the time. Give it another worker"),
        ({"preprocess": {"workers": 4}, "draw": {"workers": 2}}, "more out of the card"),
        ({"preprocess": {"workers": 4}, "draw": {"workers": 2}, "infer": {"batch": 8, "queue": 1}}, "room for a batch"),
    ],
)
def test_a_slow_archive_is_told_what_to_widen(settings, words, tmp_path):
    (tmp_path / "a.py").write_text(f"ARCHIVE = {settings}")
    assert words in " ".join(str(marking.check("stream", tmp_path / "a.py", step="archive_fps")).split())


@pytest.mark.parametrize("points", [50, 100])
@pytest.mark.slow
def test_a_ladder_answer_gets_its_mark(points):
    assert marking.check("stream", course_files("solutions") / f"ladder/stream/{points}.py").score == points


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"infer": {"milliseconds": 0.1}}, "no setting 'milliseconds'"),
        ({"source": {"frames": 1}}, "no setting 'source'"),
        ({"draw": {"workers": 6}}, "8 host workers"),
        ({"draw": {"queue": 17}}, "33 places"),
        ({"draw": 2}, "must be a table"),
        ({"infer": {"batch": 3, "data_parallelism": 2}}, "multiple of data_parallelism"),
    ],
)
def test_settings_outside_the_rules_earn_nothing(settings, words, tmp_path):
    (tmp_path / "a.py").write_text(f"LIVE = {settings}")
    report = marking.check("stream", tmp_path / "a.py")
    assert report.score == 0 and words in str(marking.check("stream", tmp_path / "a.py", step="live"))
