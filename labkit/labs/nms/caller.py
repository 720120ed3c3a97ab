"""Calls a student's nms_detection on the MLU in any mode: it puts the inputs in place, and fetches the output."""

# mypy: allow-untyped-defs

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np

from labkit import bang
from labkit.compiler import live
from labkit.errors import KernelError
from labkit.labs.nms.operator import LEAST_BUFFER, SRAM_ELEMENTS, STAGING
from labkit.labs.nms.yolov3_kernels import checked_count, meet
from labkit.mlu import runtime
from labkit.mlu.intrinsics import Space, TaskType
from labkit.mlu.kernel import Kernel, type_of
from labkit.runtime import devices
from labkit.runtime.operator import OperatorRun

ROWS, PLANES, IN_PLACE = 0, 1, 2
"""The values of save_method."""
UNWRITTEN = -1024
"""What the output holds before the call."""
MOST_BOXES = 4096
"""The most boxes, and the longest stride."""
MOST_BUFFER = 48 * 1024
"""Elements."""
MOST_STACK_BYTES = 1024
"""For the plain local arrays of a function in C."""
_PLANES = 5 * MOST_BOXES
_STEPS_FOR_A_BOX = 1500
"""In one round. The plainest scalar answer takes about a fiftieth of this."""


@dataclass(frozen=True)
class Mode:
    """All of one call but its data."""

    src: Space = Space.NRAM
    dst: Space = Space.NRAM
    split_mode: int = 1
    save_method: int = ROWS
    keep_num: int = 64
    spare_buffer: int = 0
    """Elements beyond the least that the contract promises."""
    input_gap: int = 0
    """How much input_stride exceeds the number of boxes."""
    output_gap: int = 0
    """How much output_stride exceeds keep_num."""
    thresh_iou: float = 0.45
    thresh_score: float = 0.25

    @property
    def buffer_elements(self) -> int:
        return LEAST_BUFFER + (0 if self.dst == Space.NRAM else STAGING) + self.spare_buffer

    @property
    def output_stride(self) -> int:
        return self.keep_num + self.output_gap

    def rows(self, output: np.ndarray) -> np.ndarray:
        """A view of output_data with a row for each box, under either method that saves boxes."""
        return output.reshape(5, self.output_stride).T if self.save_method == PLANES else output.reshape(-1, 5)

    def blank_output(self, count: int, dtype: np.dtype) -> np.ndarray:
        if self.save_method == IN_PLACE:
            return np.zeros(-(-count // 64) * 64, dtype)
        return np.full(5 * (self.output_stride if self.save_method == PLANES else self.keep_num), UNWRITTEN, dtype)


@bang.func
def bring(source, space, in_nram, in_sram):
    """The pointer to a GDRAM array, once it is in that memory."""
    if space == bang.GDRAM:
        return source
    bang.memcpy(in_nram, source, len(source) * source.itemsize, bang.GDRAM2NRAM)
    if space == bang.NRAM:
        return in_nram[0 : len(source)]
    if bang.coreId == 0:
        bang.memcpy(in_sram, in_nram, len(source) * source.itemsize, bang.NRAM2SRAM)
    return in_sram[0 : len(source)]


@bang.func
def fetch(target, source, count, space, passage):
    nbytes = count * source.itemsize
    bang.memcpy(passage, source, nbytes, (bang.GDRAM2NRAM, bang.SRAM2NRAM, bang.NRAM2NRAM)[space])
    bang.memcpy(target, passage, nbytes, bang.NRAM2GDRAM)  # labkit reads back what nms_detection left in the memory


@functools.lru_cache(maxsize=4)
def _caller(nms_detection) -> Kernel:
    # The mode is given at run time, so one compilation serves all cases of a type.
    # fmt: off
    @bang.kernel
    def call_nms_detection(
        output, counts, boxes_after, scores, boxes, dst, src, buffer_size, split_mode,
        input_stride, output_stride, keep_num, thresh_iou, thresh_score, save_method,
    ):
        if bang.coreId >= split_mode:  # the memory core too
            return
        dtype = scores.dtype
        buffer = bang.nram(MOST_BUFFER, dtype)
        sram = bang.sram(SRAM_ELEMENTS, dtype)
        input_data_score = bring(scores, src, bang.nram(MOST_BOXES, dtype), bang.sram(MOST_BOXES, dtype))
        input_data_box = bring(boxes, src, bang.nram(_PLANES, dtype), bang.sram(_PLANES, dtype))
        output_data = bring(output, dst, bang.nram(_PLANES, dtype), bang.sram(_PLANES, dtype))
        meet(split_mode)
        returned = nms_detection(
            output_data, dst, input_data_score, input_data_box, src, buffer[0 : buffer_size // scores.itemsize],
            buffer_size, sram, split_mode, len(scores), input_stride, output_stride, keep_num, thresh_iou,
            thresh_score, save_method,
        )
        count = checked_count(returned, keep_num)
        meet(split_mode)
        counts[bang.coreId] = count
        fetch(boxes_after[bang.coreId * len(boxes) :], input_data_box, len(boxes), src, buffer)
        if bang.coreId == 0 and save_method == PLANES:
            for start in range(0, 5 * output_stride, max(output_stride, 1)):
                fetch(output[start:], output_data[start:], count, dst, buffer)
        elif bang.coreId == 0:
            fetch(output, output_data, 5 * count if save_method == ROWS else len(output), dst, buffer)
    # fmt: on

    return call_nms_detection


def call(nms_detection, boxes: np.ndarray, scores: np.ndarray, mode: Mode) -> OperatorRun:
    """`boxes` is 4 planes. The run's outputs are output_data, and the count that each core returned."""
    count, dtype = len(scores), scores.dtype
    stride = count + mode.input_gap
    spaced = np.full((4, stride), UNWRITTEN, dtype)
    spaced[:, :count] = boxes
    planes = spaced.ravel()[: 3 * stride + count]
    arrays = [
        runtime.place(array)
        for array in (
            mode.blank_output(count, dtype),
            np.zeros(mode.split_mode, np.int32),
            np.zeros((mode.split_mode, len(planes)), dtype),
            scores,
            planes,
        )
    ]
    numbers = (
        *(int(mode.dst), int(mode.src), mode.buffer_elements * dtype.itemsize, mode.split_mode, stride),
        *(mode.output_stride, mode.keep_num, np.float32(mode.thresh_iou), np.float32(mode.thresh_score)),
        mode.save_method,
    )
    kernel, arguments = _caller(nms_detection), [*arrays, *map(live.lift, numbers)]
    _refuse_own_memory(kernel, arguments)
    # A limit in proportion to the case reports an endless loop at once, however many cases there are.
    rounds = min(mode.keep_num, count) + 8
    step_limit = min(devices.step_limit(), 2_000_000 + _STEPS_FOR_A_BOX * rounds * (count + 64))
    launch = kernel.launch(TaskType.UNION1, 4, arguments, step_limit=step_limit, trace_events=4000)
    output, counts, boxes_after = (array.contents for array in arrays[:3])
    return OperatorRun([output, counts], (launch,), () if (boxes_after == planes).all() else ("input_data_box",))


def _refuse_own_memory(kernel: Kernel, arguments) -> None:
    ours, stack_bytes = kernel.definition.location, 0
    for buffer, location in kernel.program(list(map(type_of, arguments))).buffers:
        stack_bytes += buffer.nbytes * buffer.on_stack
        small_local = buffer.on_stack and stack_bytes <= MOST_STACK_BYTES
        if not small_local and (location.source, location.function) != (ours.source, ours.function):
            raise KernelError(
                "capacity",
                "nms_detection may declare no memory of its own: its caller needs the rest.\n"
                "Carve what you need out of buffer, and share values through sram.",
                location,
            )
