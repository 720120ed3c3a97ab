"""A fault: the line, the message, the memory involved, and the moment at which it happened."""

from __future__ import annotations

from contextlib import suppress

from labkit.errors import LabkitError, Location, Moment, SourceError
from labkit.simt.record import GpuLaunch
from labkit.text import counted
from labkit.views import parts
from labkit.views.frame.picture import Picture
from labkit.views.frame.shapes import Drawing
from labkit.views.frame.style import WIDTH
from labkit.views.frame.view import View
from labkit.views.gpu import lanes
from labkit.views.gpu.spans import LANES, lanes_of
from labkit.views.mlu import streams
from labkit.views.page import ViewError
from labkit.views.parts import CODE_PITCH, Window

CONTEXT_LINES = 7
LAST_EVENTS = 24


def fault(error: SourceError, *, message: bool = True) -> View:
    """The picture of a `KernelError` or `CompileError`. Without `message`, it leaves out the error's own words."""
    if not isinstance(error, SourceError):
        raise ViewError(f"fault needs a KernelError or a CompileError, but it was given a {type(error).__name__}.")
    moment: Moment | None = getattr(error, "moment", None)
    drawing = Drawing()
    top = _source(drawing, error, moment) + 8
    for line in error.detail.splitlines()[:12] if message else ():
        quoted = line.startswith("    ")
        top = drawing.paragraph(
            24 * quoted, top, line.strip(), WIDTH - 24, 15 if quoted else 17, mono=quoted, most_lines=4
        )
    summary, others = str(error).partition("\n")[0] if error.location else "The kernel did not start.", []
    if moment:
        summary += f", at cycle {moment.cycle:,.0f} (simulated)."
        top = _extent(drawing, moment, top + 10)
        if isinstance(moment.launch, GpuLaunch):
            top = _lanes(drawing, moment.lanes, top)
            # Tracing the warp runs the launch again, which takes too long after an endless loop, and may be refused.
            if getattr(error, "kind", "") != "step-limit":
                with suppress(LabkitError):
                    trace, lane = moment.launch.warp(moment.actor), next(iter(lanes_of(moment.lanes)), None)
                    others = [lanes.divergence(moment.launch, trace, True, lane)]
        else:
            top = _last_events(drawing, moment, top)
    question = "Where did the kernel stop, and why?"
    return View(
        Picture("Fault", question, summary, top + 4, [drawing], lines=str(error).splitlines()[bool(error.location) :]),
        *others,
    )


def _source(drawing: Drawing, error: SourceError, moment: Moment | None) -> float:
    marked: dict[Location, tuple[str, str]] = {}
    if other := getattr(error, "other", None):
        marked[other] = "sky", "the other line"
    if error.location:
        marked[error.location] = "red", "stopped here"
    source = moment.launch.source if moment else ()
    count = CONTEXT_LINES if len(marked) == 1 else CONTEXT_LINES - 2
    shown = {each for place in marked for each in parts.around(source, place, count)}
    top, previous = 2.0, None
    for place in sorted(shown, key=lambda place: (place.source, place.line)):
        if previous and (place.source != previous.source or place.line > previous.line + 2):
            drawing.line([(0, top + 4), (WIDTH, top + 4)], dashed=True)
            top += 8
        rows, previous = parts.code_rows(place, WIDTH - 130), place
        if place in marked:
            fill, words = marked[place]
            drawing.box(0, top, WIDTH, len(rows) * CODE_PITCH, fill, opacity=0.4, line=place.line)
            drawing.text(WIDTH - 6, top + CODE_PITCH / 2, words, 16, anchor="end", bold=True)
        parts.code(drawing, 0, top, WIDTH - 130, place, rows)
        top += len(rows) * CODE_PITCH
    return top


def _extent(drawing: Drawing, moment: Moment, top: float) -> float:
    """The buffer, and under it the bytes that the line asked for. A little outside it is drawn large enough to see."""
    if moment.buffer is None or moment.extent is None:
        return top
    buffer, (first, last) = moment.launch.buffers[moment.buffer], moment.extent
    size, left, width = buffer.dtype.itemsize, streams.LEFT, WIDTH - streams.LEFT - 4
    span = max(last, buffer.nbytes) - min(first, 0) or 1
    before, after = (
        min(max(width * excess / span, 16), width * 0.6) if excess > 0 else 0
        for excess in (-first, last - buffer.nbytes)
    )
    inside = max(width - before - after, width / 8)

    def x(byte: int) -> float:
        if byte < 0:
            return left + before * (1 - byte / first)
        if byte > buffer.nbytes:
            return left + before + inside + (width - before - inside) * (byte - buffer.nbytes) / (last - buffer.nbytes)
        return left + before + inside * byte / (buffer.nbytes or 1)

    whole = left + before, top, inside, 28
    drawing.text(left - 10, top + 14, buffer.name, 16, anchor="end", mono=True, room=left - 12)
    drawing.box(*whole, "faint", "soft", buffer=buffer.name, bytes=buffer.nbytes)
    drawing.label(
        whole, f"{counted(buffer.nbytes // size, 'element')} of {buffer.dtype} ({buffer.space} memory)", 16, "ink"
    )
    drawing.text(left - 10, top + 46, "asked for", 16, anchor="end")
    for start, end, fill in (
        (first, min(last, 0), "red"),
        (max(first, 0), min(last, buffer.nbytes), "sky"),
        (max(first, buffer.nbytes), last, "red"),
    ):
        if start < end:
            drawing.box(x(start), top + 34, max(x(end) - x(start), 4), 24, fill, asked=f"{start} {end}")
    low, high = first // size, (last - 1) // size
    words = f"element {low:,}" if low == high else f"elements {low:,} to {high:,}"
    words += (
        ", outside the buffer"
        if last <= 0 or first >= buffer.nbytes
        else ", partly outside the buffer"
        if before or after
        else ""
    )
    leftwards = x(first) + x(last) > 2 * left + width
    drawing.text(
        x(last) if leftwards else x(first), top + 71, words, 16, "ink", "end" if leftwards else "start", bold=True
    )
    return top + 92


def _lanes(drawing: Drawing, mask: int, top: float) -> float:
    if not mask:
        return top
    pitch = (WIDTH - streams.LEFT) / LANES
    drawing.text(streams.LEFT - 10, top + 13, "lanes at fault", 16, anchor="end")
    for lane in range(LANES):
        box = streams.LEFT + lane * pitch, top, pitch - 2, 26
        if mask >> lane & 1:
            drawing.box(*box, "red", radius=4, lit=lane)
        drawing.label(box, str(lane), 14, "black" if mask >> lane & 1 else "soft")
    return top + 32


def _last_events(drawing: Drawing, moment: Moment, top: float) -> float:
    """What the core was doing just before, if the trace reaches that far."""
    launch = moment.launch
    own = launch.trace.events[launch.trace.events["core"] == moment.actor]
    rows = streams.rows_of(launch, [moment.actor])
    if len(rows) < 2 or (launch.trace.dropped and own["end"].max() < moment.cycle * 0.98):
        return top
    start = float(own["start"][-LAST_EVENTS:].min())
    length = max(moment.cycle - start, (float(own["end"].max()) - start) / 2, 10)
    window = Window(max(moment.cycle - length, 0), moment.cycle + length / 2, streams.LEFT, streams.SPAN)
    bottom = streams.lanes(drawing, launch, rows, window, top + 20, 26)
    drawing.line([(window.x(moment.cycle), top + 2), (window.x(moment.cycle), bottom)], "red", 3, cycle=moment.cycle)
    drawing.text(window.x(moment.cycle) + 8, top + 9, "the fault", 16, "alert", bold=True)
    return window.axis(drawing, bottom)
