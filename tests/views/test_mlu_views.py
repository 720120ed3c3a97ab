"""What the pictures of an MLU launch draw is what its record holds."""

import json
from itertools import pairwise

import numpy as np
import pytest

from labkit import bang, views

TILE_BYTES = 4 * 4096


def test_a_launch_as_a_last_value_has_a_summary_and_every_picture(tiled):
    view = views.summary(tiled)
    assert [each.tab for each in view.pictures] == ["Profile", "Timeline", "Cores", "Memory", "Traffic", "Roofline"]
    assert view.opened is None and f"{tiled.cycles:,} cycles" in view.headline[0]
    assert tiled._repr_html_() == view.html


def test_each_line_is_heated_by_its_share_of_the_work(tiled, marked):
    heated = {each["line"]: float(each["share"]) for each in marked(views.profile(tiled), "share")}
    assert heated == pytest.approx({line.line: share for line, share in tiled.hottest(9) if share >= 0.01}, abs=1e-4)


def test_a_long_source_is_folded_round_its_hot_line(define, marked):
    filler = "".join(f"    # remark {number}\n" for number in range(300))
    text = f"from labkit import bang\n@bang.kernel\ndef long(dst):\n{filler}    dst[0] = 1\n{filler}"
    view = views.profile(define(text).long[bang.BLOCK, 1](np.zeros(1, np.float32)))
    assert [each["line"] for each in marked(view, "share")] == [304]
    assert view.picture().height < 400 and "folded away" in view.picture().note


def test_the_timeline_has_a_block_for_each_copy_as_wide_as_its_time(tiled, marked):
    blocks = [each for each in marked(views.timeline(tiled, cores=[1]), "bytes") if each["stream"] == "io"]
    events = tiled.trace.events
    copies = events[(events["core"] == 1) & (events["unit"] == tiled.trace.units.index("io"))]
    assert [each["bytes"] for each in blocks] == [TILE_BYTES, TILE_BYTES // 2] * 3
    widths = np.array([each["shape"].at[2] + 1 for each in blocks])
    times = copies["end"] - copies["start"]
    assert widths / widths.sum() == pytest.approx(times / times.sum())


def test_memory_names_the_buffers_and_plays_each_copy(tiled, marked):
    view = views.memory(tiled)
    sizes = {each["buffer"]: each["bytes"] for each in marked(view, "buffer")}
    assert sizes == {"tile": TILE_BYTES, "dst": 12 * TILE_BYTES, "src": 12 * TILE_BYTES}
    steps = range(len(view.picture().controls[0].values))
    seen = [(each["copy"], each["bytes"]) for step in steps for each in marked(view, "copy", step=step)]
    assert seen[::3] == [("src→tile", TILE_BYTES), ("tile→dst", TILE_BYTES // 2)] * 3


def test_traffic_tells_all_four_memories_apart(mlu):
    launch = mlu.staged[bang.UNION1, 4](np.zeros(64, np.float32), np.ones(4096, np.float32))
    assert [" ".join(line.split()) for line in views.traffic(launch).picture().lines] == [
        "GDRAM → SRAM 16,384 bytes",
        "SRAM → NRAM 65,536 bytes",
        "NRAM → WRAM 16,384 bytes",
        "NRAM → GDRAM 256 bytes",
    ]
    assert "memory core 0 io" in views.timeline(launch).text


def test_a_full_trace_is_owned_up_to_and_traffic_is_still_exact(mlu):
    data = np.ones(4000 * 4096, np.float32)
    view = views.show(mlu.tiled[bang.UNION4, 16](data.copy(), data, 4000))
    assert all("Sampled" in view.picture(tab).note for tab in ("Timeline", "Cores", "Memory"))
    assert f"{data.nbytes:,} bytes" in view.picture("Traffic").lines[0]
    assert len(view.html) < 500_000


def test_advice_names_the_cause_and_the_line(mlu, tiled):
    data = np.ones(2001, np.float32)
    first, *_ = advice = views.advice(mlu.scalar[bang.BLOCK, 1](data.copy(), data, 2000))
    assert "one element at a time" in first and "line 29" in first and len(advice) <= 3
    assert any("4 of the 16 cores" in each for each in views.advice(tiled))
    assert any("take turns" in each for each in views.advice(tiled))


def test_the_roofline_agrees_with_the_records_own(tiled):
    assert f"reaches {tiled.roofline_share:.0%}" in views.roofline(tiled).text


def test_side_by_side_gives_both_times_and_their_ratio(mlu, tiled):
    data = np.ones(12 * 4096, np.float32)
    alone = mlu.tiled[bang.BLOCK, 1](data.copy(), data, 12)
    text = views.side_by_side({"one": alone, "four": tiled}).text
    assert f"“four” is {alone.cycles / tiled.cycles:.2f} times faster than “one”" in text


def test_a_kernel_that_does_nothing_has_every_picture(mlu, tmp_path):
    launch = mlu.idle[bang.BLOCK, 1](np.zeros(1, np.float32))
    assert views.advice(launch) == [] and "moves no data" in views.show(launch).text
    assert launch._repr_html_() and views.perfetto(launch, tmp_path / "idle.json").exists()


def test_a_fault_shows_its_line_and_the_bytes_asked_for(mlu, fault_of, marked):
    error = fault_of(lambda: mlu.scalar[bang.BLOCK, 1](np.zeros(100, np.float32), np.ones(100, np.float32), 100))
    view = views.fault(error)
    assert [each["line"] for each in marked(view, "line")] == [error.line]
    assert [(each["buffer"], each["bytes"]) for each in marked(view, "buffer")] == [("src", 400)]
    assert [each["asked"] for each in marked(view, "asked")] == ["400 404"]


def test_a_race_shows_both_lines_and_the_copy_in_flight(mlu, fault_of, marked):
    error = fault_of(lambda: mlu.hasty[bang.BLOCK, 1](np.zeros(1, np.float32), np.ones(4096, np.float32)))
    view = views.fault(error)
    assert [each["line"] for each in marked(view, "line")] == [error.other.line, error.line]
    assert [each["cycle"] for each in marked(view, "cycle")] == [error.moment.cycle]
    assert "io" in {each["stream"] for each in marked(view, "stream")}


def test_a_fault_before_the_kernel_starts_is_shown_too(mlu, fault_of):
    assert "multiple of 16" in views.fault(fault_of(lambda: mlu.idle[bang.UNION4, 3])).text


def test_a_perfetto_trace_has_every_event_and_none_overlap_on_a_track(tiled, tmp_path):
    events = json.loads(views.perfetto([tiled, tiled], tmp_path / "trace.json").read_text())["traceEvents"]
    slices = sorted((each["tid"], each["ts"], each["dur"]) for each in events if each["ph"] == "X")
    assert len(slices) == 2 * (len(tiled.trace) + 1)
    assert all(a[0] != b[0] or a[1] + a[2] <= b[1] + 1e-9 for a, b in pairwise(slices))
    assert max(start + length for _, start, length in slices) == pytest.approx(2e6 * tiled.seconds)
    loaded = sum(each["args"]["bytes"] for each in events if each["args"].get("from") == "src")
    assert loaded == 2 * tiled.counters["gdram_read_bytes"]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda launch: views.profile(None), "given a NoneType"),
        (lambda launch: views.profile([]), "No kernel was launched"),
        (lambda launch: views.divergence(launch), "about warps"),
        (lambda launch: views.timeline(launch, cores=[9]), "The cores that did: 0, 1, 2, 3"),
        (lambda launch: views.timeline(launch, cores=0), "list of core numbers"),
        (lambda launch: views.timeline(launch, start=10, stop=5), "runs from cycle 0"),
        (lambda launch: views.timeline(launch, stop=float("nan")), "must be a number"),
        (lambda launch: views.memory(launch, line=1), "The lines that do: 10, 12, 13"),
        (lambda launch: views.show(launch, tab="Warps"), "It has: Profile"),
        (lambda launch: views.compare([launch]), "needs a dict"),
        (lambda launch: views.compare({"a": 3}), "no simulated time"),
        (lambda launch: views.side_by_side({"a": launch}), "two launches"),
        (lambda launch: views.fault(ValueError()), "needs a KernelError"),
    ],
)
def test_bad_arguments_are_refused_in_words(tiled, call, words):
    with pytest.raises(views.ViewError, match=words):
        call(tiled)
