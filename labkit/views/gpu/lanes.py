"""Divergence: a warp's lanes against time, with its source, control flow, stack and variables."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import cycle, pairwise

from labkit.simt.record import GpuLaunch, WarpTrace
from labkit.text import counted
from labkit.views import parts
from labkit.views.findings import lane_use
from labkit.views.frame import style
from labkit.views.frame.picture import Control, Layer, Picture, blank
from labkit.views.frame.shapes import Box, Drawing, Each, round_ticks
from labkit.views.frame.style import HATCH
from labkit.views.gpu.flow import Flow, is_exit
from labkit.views.gpu.spans import LANES, PATHS, TOGETHER, Span, lanes_of, runs_of, spans_of, variables_after, warp_name
from labkit.views.parts import CODE_PITCH, Window

QUESTION = "Which lanes run, and which wait?"
MOST_SPANS = 100
_LEFT, _RIGHT, _TOP, _LANE = 46, 764, 20, 7
_BOTTOM = _TOP + LANES * _LANE
_CAPTION, _PANELS, _HEIGHT = 304, 330, 534
_SOURCE_WIDTH, _STACK, _GRAPH = 420, 434, 778
_SOURCE_LINES, _STACK_ROWS, _VARIABLES = 8, 4, 8


def divergence(
    launch: GpuLaunch, trace: WarpTrace, at_end: bool = False, lane: int | None = None, most: int = MOST_SPANS
) -> Picture:
    """With `at_end`, it shows the trace's last spans and starts on the very last, as for a fault."""
    spans = spans_of(launch, trace)
    if not spans:
        return blank("Divergence", QUESTION, f"The {trace.total_steps:,} instructions of this warp end before this.")
    split = next((number for number, span in enumerate(spans) if span.path is not None), 0)
    first = max(len(spans) - most, 0) if at_end else max(split - most // 8, 0) if split > 0.75 * most else 0
    values = list(variables_after(spans[: first + most]))[first:]
    spans = spans[first : first + most]
    start = len(spans) - 1 if at_end else max(split - first, 0)
    window = Window(spans[0].first, spans[-1].first + len(spans[-1].steps), _LEFT, _RIGHT - _LEFT)
    paths = dict.fromkeys(span.path for span in spans if span.path is not None)
    fills: dict[int | None, str] = {None: TOGETHER, **dict(zip(paths, cycle(PATHS)))}
    flow = Flow(launch.listing, (_GRAPH, 22, style.WIDTH - _GRAPH, _HEIGHT - 22))
    instructions = launch.listing.instructions

    def draw(step: int) -> Drawing:
        span, drawing = spans[step], Drawing()
        fill, x = fills[span.path], window.x(span.first)
        width = window.x(span.first + len(span.steps)) - x
        drawing.box(x, _TOP - 2, width, _BOTTOM - _TOP + 3, "", "ink", weight=2.5, instruction=span.first)
        for lit in lanes_of(span.mask):
            drawing.box(_LEFT - 14, _TOP + lit * _LANE, 10, _LANE - 1, fill, lit=lit)
        drawing.text(0, _CAPTION + 10, _caption(spans, step), 18, bold=True, room=_RIGHT, role="caption")
        _source(drawing, launch, span, fill)
        _stack(drawing, launch, span, fill)
        _variables(drawing, values[step], {name for each in span.steps for name in each.variables})
        resumes = (entry.next_pc for entry in span.stack[:-1])
        parked = [instructions[pc].block for pc in resumes if 0 <= pc < len(instructions)]
        drawing += flow.draw(span.block, fill, parked)
        return drawing

    def follow(chosen: int) -> Drawing:
        drawing, y = Drawing(), _TOP + (chosen + 0.5) * _LANE - 0.5
        drawing.polygon([(_RIGHT + 2, y), (_RIGHT + 12, y - 6), (_RIGHT + 12, y + 6)], "ink")
        thread = trace.threads[chosen]
        index = thread[0] if launch.block[1:] == (1, 1) else thread
        drawing.text(_STACK, _PANELS + 120, f"latest variables of lane {chosen}, thread {index}", 14, "soft")
        return drawing

    issued = sum(len(span.steps) for span in spans)
    active = sum(len(span.steps) * span.mask.bit_count() for span in spans) / issued
    summary = (
        f"In {warp_name(trace)}, {active:.1f} of 32 lanes work on the average instruction shown"
        f"{'' if paths else ', and the lanes never part'}. Over the whole launch, "
        f"{32 * lane_use(launch.counters):.1f} do."
    )
    note = "A warp runs one path at a time, so its paths add up. In the graph, dashed blocks are where lanes wait."
    note += " The compiler has reordered some lines." * _is_reordered(spans)
    part = f"instructions {window.start:,.0f} to {window.stop:,.0f} of {trace.total_steps:,}"
    samples = [f"1 of {launch.warp_count:,} warps"] * (launch.warp_count > 1) + [part] * (issued < trace.total_steps)
    note += f" Sampled: {', '.join(samples)}." * bool(samples)
    controls = [
        Control("step", [f"{number + 1} of {len(spans)}" for number in range(len(spans))], "steps", start, 450),
        Control("lane", [*map(str, range(len(trace.threads)))], start=lane or lanes_of(spans[start].mask)[0]),
    ]
    layers: list[Drawing | Layer] = [_raster(spans, window, fills), Layer(draw, ("step",)), Layer(follow, ("lane",))]
    lines = [f"line {s.place.line:>4}  {''.join('.#'[s.mask >> bit & 1] for bit in range(LANES))}" for s in spans]
    return Picture("Divergence", QUESTION, summary, _HEIGHT, layers, controls, lines, note)


def _is_reordered(spans: Sequence[Span]) -> bool:
    """Whether, within one block, the warp goes back to an earlier line and then on to a later one."""
    return any(
        a.block == b.block == c.block
        and a.steps[0].pc < b.steps[0].pc < c.steps[0].pc
        and a.place.line > b.place.line < c.place.line
        and a.place.function == b.place.function
        for (a, b), (_, c) in pairwise(pairwise(spans))
    )


def _raster(spans: Sequence[Span], window: Window, fills: Mapping[int | None, str]) -> Drawing:
    drawing = Drawing()
    drawing.text(_LEFT - 4, 8, "line", 14, "soft", "end")
    drawing.text(0, _BOTTOM + 16, "lane", 14, "soft")
    for lane in (0, 8, 16, 24, 31):
        drawing.text(_LEFT - 19, _TOP + (lane + 0.5) * _LANE + 2 * (lane == 0), str(lane), 14, "soft", "end")
    cells: dict[str, list[Box]] = defaultdict(list)
    for span in spans:
        x = window.x(span.first)
        width = window.x(span.first + len(span.steps)) - x
        inner = width - 1 if width > 6 else width
        for mask, fill in ((span.waiting, HATCH), (span.mask, fills[span.path])):
            cells[fill] += ((x, _TOP + lane * _LANE, inner, count * _LANE) for lane, count in runs_of(mask))
        drawing.label((x + 2, 0, width - 4, 16), str(span.place.line), 14, "soft")
    for fill, boxes in cells.items():
        opacity, state = (0.55, "waiting") if fill == HATCH else (1, "running")
        drawing.boxes(boxes, fill, opacity=opacity, raster=state)
    gaps = ((_LEFT, _TOP + lane * _LANE - 1, window.width, 1) for lane in range(1, LANES + 1))
    drawing.boxes(gaps, "paper", opacity=0.8)
    for number, span in enumerate(spans):
        x = window.x(span.first)
        tip = f"line {span.place.line}: {span.place.text.strip()}"
        drawing.box(x, _TOP, window.x(span.first + len(span.steps)) - x, _BOTTOM - _TOP, tip=tip, go=f"step={number}")
    ticks = {place: label for place, label in round_ticks(window.start, window.stop).items() if place < 0.72}
    top = drawing.axis(_LEFT, window.width, _BOTTOM + 3, ticks, "")
    drawing.text(_RIGHT, _BOTTOM + 18, "instructions issued →", 14, "soft", "end")
    shown = [line for line in fills if line is not None][: len(PATHS)]
    prefix = "path from line" if len(shown) <= 3 else "line"
    names = {"together": TOGETHER, **{f"{prefix} {line}": fills[line] for line in shown}, "waiting": HATCH}
    drawing.legend(top + 2, names, 0, _RIGHT + 20)
    drawing.text((_GRAPH + style.WIDTH) / 2, 8, "control flow, by line", 14, "soft", "middle")
    return drawing


def _caption(spans: Sequence[Span], step: int) -> str:
    span, before = spans[step], spans[max(step - 1, 0)]
    running, waiting = span.mask.bit_count(), span.waiting.bit_count()
    if span.mask == before.mask:
        change = ""
    elif span.mask & ~before.mask == 0:
        change = "The warp splits. "
    else:
        change = "Lanes meet again. " if span.mask & before.mask else "The other path's turn. "
    idle = f", while {waiting} wait{'s' * (waiting == 1)}" if waiting else ""
    return f"{change}Line {span.place.line} runs on {counted(running, 'lane')}{idle}. Cycle {span.steps[0].cycle:,.0f}."


def _source(drawing: Drawing, launch: GpuLaunch, span: Span, fill: str) -> None:
    drawing.text(0, _PANELS + 10, span.place.function or "source", 14, "soft", room=_SOURCE_WIDTH)
    for row, place in enumerate(parts.around(launch.source, span.place, _SOURCE_LINES)):
        top = _PANELS + 22 + row * CODE_PITCH
        if place == span.place:
            drawing.box(0, top, _SOURCE_WIDTH, CODE_PITCH, fill, opacity=0.4, line=place.line)
        parts.code(drawing, 0, top, _SOURCE_WIDTH, place, parts.code_rows(place, _SOURCE_WIDTH, 1))


def _stack(drawing: Drawing, launch: GpuLaunch, span: Span, fill: str) -> None:
    def line_of(pc: int | None) -> str:
        if pc is None or not 0 <= pc < len(launch.listing.instructions):
            return "exit"
        instruction = launch.listing.instructions[pc]
        return "exit" if is_exit(launch.listing.blocks[instruction.block]) else f"line {instruction.location.line}"

    hidden = len(span.stack) - _STACK_ROWS
    heading = f"stack, top {_STACK_ROWS} of {len(span.stack)}" if hidden > 0 else "divergence stack: lanes"
    for x, name in ((0, heading), (202, "next"), (268, "meet at")):
        drawing.text(_STACK + x, _PANELS + 10, name, 14, "soft")
    for row, entry in enumerate(span.stack[::-1][:_STACK_ROWS]):
        top = _PANELS + 23 + row * CODE_PITCH
        drawing.box(_STACK, top, 6 * LANES, 17, "faint")
        boxes = ((_STACK + 6 * lane, top, 5, 17) for lane in lanes_of(entry.mask))
        drawing.boxes(boxes, "grey" if row else fill, stack=row)
        drawing.text(_STACK + 202, top + 9, line_of(entry.next_pc), 15, bold=not row)
        drawing.text(_STACK + 268, top + 9, line_of(entry.reconvergence_pc), 15, bold=not row)


def _variables(drawing: Drawing, values: Mapping[str, tuple[str, ...]], changed: set[str]) -> None:
    room = (_GRAPH - _STACK) / 2
    for place, name in enumerate(sorted(list(values)[-_VARIABLES:])):
        x, y = _STACK + room * (place // 4), _PANELS + 139 + 18.5 * (place % 4)
        short = style.fitted(name, room - 8.5 * (max(map(len, values[name])) + 1.5), 14, mono=True)
        texts = Each("lane", tuple(f"{short}={value}" for value in values[name]))
        drawing.text(x, y, texts, 14, mono=True, bold=name in changed, variable=name)
