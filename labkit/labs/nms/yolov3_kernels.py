"""The kernels of Yolov3DetectionOutput. Each is made for one set of attributes, which it sees as constants."""

# mypy: allow-untyped-defs

import functools

import numpy as np

from labkit import bang
from labkit.compiler.values import Compiled
from labkit.labs.nms.operator import HEADER, ROW, SRAM_ELEMENTS, STAGING, Plan

DECODING_FLOATS = 55_000
"""In each of the two buffers that a tile of boxes passes through."""
ROUNDER = 1.5 * 2**23
"""A float this large has no room for a fraction, so adding it and taking it away again rounds."""
HALF_SIDE = 128
"""In half, coordinates run from 0 to this, so that small areas keep their digits and large ones still fit."""


@bang.func
def round_up(count, multiple):
    return (count + multiple - 1) // multiple * multiple


@bang.func
def divide(quotient, remainder, whole, divisor, n):
    """Integer division, in floats."""
    bang.add_const(quotient, whole, (1 - divisor) / 2, n)
    bang.mul_const(quotient, quotient, 1 / divisor, n)
    bang.add_const(quotient, quotient, ROUNDER, n)
    bang.add_const(quotient, quotient, -ROUNDER, n)
    bang.mul_const(remainder, quotient, -divisor, n)
    bang.add(remainder, remainder, whole, n)


@bang.func
def decode_tile(planes, work, numbers, n, classes, grid, sides, first_anchor, anchors):
    """From planes of x, y, width, height, objectness and classes, to a spare plane, x1, y1, x2, y2 and scores."""
    centres, reaches, objectness, scores = planes, planes[2 * n :], planes[4 * n :], planes[5 * n :]
    bang.active_sigmoid(centres, centres, 2 * n)
    bang.active_exp(reaches, reaches, 2 * n)
    bang.active_sigmoid(objectness, objectness, (1 + classes) * n)
    bang.cycle_mul(scores, scores, objectness, classes * n, n)

    places, sizes, cell, anchor, mask, spare = [work[plane * n :] for plane in (0, 2, 4, 5, 6, 7)]
    divide(cell, anchor, numbers, anchors, n)
    divide(places[n:], places, cell, grid[0], n)
    bang.add(places, places, centres, 2 * n)
    for axis in range(2):
        bang.mul_const(places[axis * n :], places[axis * n :], 1 / grid[axis], n)
        for number in range(anchors):
            bang.nramset(spare, n, number)
            bang.eq(mask, anchor, spare, n)
            bang.nramset(spare, n, sides[2 * (first_anchor + number) + axis] / 2)
            bang.maskmove(sizes[axis * n :], spare, mask, n)
    bang.mul(sizes, sizes, reaches, 2 * n)

    corners = planes[n:]
    bang.sub(corners, places, sizes, 2 * n)
    bang.add(corners[2 * n :], places, sizes, 2 * n)
    bang.active_relu(corners, corners, 4 * n)
    bang.nramset(work, 4 * n, 1)
    bang.minequal(corners, corners, work, 4 * n)


@functools.lru_cache(maxsize=8)
def decoding(plan: Plan) -> Compiled:
    """Heads hold box after box. The vector unit wants a plane for each coordinate and for each class."""
    batch, classes, anchors, counts = plan.batch, plan.classes, plan.anchors_per_head, plan.head_boxes
    widths, heights = zip(*plan.grids, strict=True)
    sides = tuple(side for anchor in plan.anchors for side in anchor)
    entries = 5 + classes
    padded = -(-entries // 16) * 16  # a side of a transpose is a multiple of 64 B
    as_sizes, as_centres = plan.box_form != "corners", plan.box_form == "centres"
    longest = min(DECODING_FLOATS // padded, 1024) // 32 * 32

    @bang.kernel
    def yolov3_decode(input0, input1, input2, decoded):
        planes = bang.nram(padded * longest, np.float32)
        work = bang.nram(padded * longest, np.float32)
        counting = bang.nram(longest, np.float32)
        numbers = bang.nram(longest, np.float32)
        for i in range(32):
            counting[i] = i
        for i in range(32, longest, 32):
            bang.add_const(counting[i:], counting, i, 32)

        total, before = sum(counts), 0
        for head in range(len(counts)):
            count = counts[head]
            tiles = round_up(count, longest * bang.taskDim) // longest
            tile = round_up(count, 32 * tiles) // tiles
            for image in range(batch):
                for start in range(bang.taskId * tile, count, bang.taskDim * tile):
                    n = min(tile, count - start)
                    raw = (input0, input1, input2)[head][(image * count + start) * entries :]
                    bang.memcpy(planes, raw, n * entries * 4, bang.GDRAM2NRAM)
                    bang.memcpy(work, planes, entries * 4, bang.NRAM2NRAM, padded * 4, entries * 4, n - 1)
                    bang.transpose(planes, work, tile, padded)
                    bang.add_const(numbers, counting, start, tile)
                    grid = (widths[head], heights[head])
                    decode_tile(planes, work, numbers, tile, classes, grid, sides, head * anchors, anchors)
                    if as_sizes:
                        bang.sub(planes[3 * tile :], planes[3 * tile :], planes[tile:], 2 * tile)
                    if as_centres:
                        bang.mul_const(work, planes[3 * tile :], 0.5, 2 * tile)
                        bang.add(planes[tile:], planes[tile:], work, 2 * tile)
                    target = decoded[image * (4 + classes) * total + before + start :]
                    bang.memcpy(target, planes[tile:], n * 4, bang.NRAM2GDRAM, total * 4, tile * 4, 3 + classes)
            before += count

    return yolov3_decode


@bang.func
def bring(place, source, count, src, passage, cores):
    """The pointer to `count` floats of GDRAM, once they are in the memory `src`."""
    if src == bang.GDRAM:
        return source[0:count]
    if src == bang.NRAM:
        bang.memcpy(place, source, count * 4, bang.GDRAM2NRAM)
    else:
        for start in range(bang.coreId * len(passage), count, cores * len(passage)):
            nbytes = min(len(passage), count - start) * 4
            bang.memcpy(passage, source[start:], nbytes, bang.GDRAM2NRAM)
            bang.memcpy(place[start:], passage, nbytes, bang.NRAM2SRAM)
        meet(cores)
    return place[0:count]


@bang.func
def meet(cores):
    if cores > 1:
        bang.sync_cluster()
    else:
        bang.sync()


@bang.func
def checked_count(count, keep_num):
    if count is None:
        assert count is not None, "nms_detection must end with return, and give the number of boxes kept."
        return 0  # never reached, but what follows would not compile
    assert 0 <= count <= keep_num, "nms_detection must return the number of boxes kept, from 0 to keep_num."
    return int(count)


@bang.func
def add_rows(result, ranks, lowest, used, most, kept, count, image, category):
    """Once all `most` rows are used, a better box takes the place of the worst. Returns how many are used."""
    for box in range(count):
        row = used
        if used < most:
            used += 1
        else:
            bang.min(lowest, ranks, len(ranks))
            if kept[5 * box] <= lowest[0]:
                break
            row = lowest.view(np.uint32)[1]
        ranks[row] = kept[5 * box]
        result[HEADER + ROW * row] = image
        result[HEADER + ROW * row + 1] = category
        bang.memcpy(result[HEADER + ROW * row + 2 :], kept[5 * box :], 5 * 4, bang.NRAM2NRAM)
    return used


@functools.lru_cache(maxsize=8)
def suppression(plan: Plan, nms_detection: Compiled, cores: int, src: int, buffer_size: int) -> Compiled:
    batch, classes, total, most = plan.batch, plan.classes, sum(plan.head_boxes), plan.most_boxes
    confidence, overlap = plan.confidence, plan.overlap
    length = HEADER + ROW * most

    @bang.kernel
    def yolov3_suppress(decoded, output):
        if bang.coreId >= cores:  # the memory core too
            return
        result = bang.nram(round_up(length, 32), np.float32)
        ranks = bang.nram(round_up(most, 64), np.float32)
        lowest = bang.nram(64, np.float32)
        kept = bang.nram(5 * most, np.float32)
        sram = bang.sram(SRAM_ELEMENTS, np.float32)
        box_place = score_place = passage = decoded
        if src == bang.NRAM:
            box_place = bang.nram(4 * total, np.float32)
            score_place = bang.nram(total, np.float32)
        if src == bang.SRAM:
            box_place = bang.sram(4 * total, np.float32)
            score_place = bang.sram(total, np.float32)
            passage = bang.nram(round_up(total, cores) // cores, np.float32)
        buffer = bang.nram(buffer_size // 4, np.float32)

        for image in range(batch):
            planes = decoded[image * (4 + classes) * total :]
            boxes = bring(box_place, planes, 4 * total, src, passage, cores)
            bang.write_zero(result, len(result))
            bang.nramset(ranks, len(ranks), np.inf)
            used = 0
            for category in range(classes):
                scores = bring(score_place, planes[(4 + category) * total :], total, src, passage, cores)
                # fmt: off
                count = nms_detection(
                    kept, bang.NRAM, scores, boxes, src, buffer, buffer_size // 4 * 4, sram, cores,
                    total, total, most, most, np.float32(overlap), np.float32(confidence), 0,
                )
                # fmt: on
                meet(cores)
                if bang.coreId == 0:
                    used = add_rows(
                        result, ranks, lowest, used, most, kept, checked_count(count, most), image, category
                    )
            if bang.coreId == 0:
                result[0] = used
                bang.memcpy(output[image * length :], result, length * 4, bang.NRAM2GDRAM)

    return yolov3_suppress


@bang.func
def pack_as_half(target, plane, mask, count, spare, scale):
    """Those floats of a plane in GDRAM whose mask is set, padded with zeros to a multiple of 64."""
    packed = spare[len(mask) :]
    bang.memcpy(spare, plane, len(plane) * 4, bang.GDRAM2NRAM)
    bang.write_zero(packed, count)
    bang.collect(packed, spare, mask, len(mask))
    bang.mul_const(packed, packed, scale, count)
    bang.float2half_rd(target, packed, count)


@functools.lru_cache(maxsize=8)
def suppression_as_the_course(plan: Plan, nms_detection: Compiled) -> Compiled:
    """Packs the boxes that score above the threshold in any class, and calls the function on those, in half."""
    batch, classes, total, most = plan.batch, plan.classes, sum(plan.head_boxes), plan.most_boxes
    confidence, overlap = plan.confidence, plan.overlap
    length, room, stride = HEADER + ROW * most, -(-total // 64) * 64, -(-most // 64) * 64

    @bang.kernel
    def yolov3_suppress_as_the_course(decoded, output):
        if bang.coreId >= 1:  # the memory core too
            return
        result = bang.nram(round_up(length, 32), np.float32)
        ranks, lowest = bang.nram(stride, np.float32), bang.nram(64, np.float32)
        boxes, scores = bang.nram(4 * room, np.float16), bang.nram(room, np.float16)
        mask = bang.nram(room, np.float32)
        buffer = bang.nram(max(STAGING + 11 * room + 64, 20 * stride), np.float16)
        sram, saved = bang.sram(SRAM_ELEMENTS, np.float16), bang.sram(5 * stride, np.float16)
        spare = buffer.view(np.float32)  # between the calls

        for image in range(batch):
            planes = decoded[image * (4 + classes) * total :]
            bang.write_zero(mask, room)
            bang.write_zero(spare, room)
            for plane in range(4, 4 + classes):
                bang.memcpy(spare, planes[plane * total :], total * 4, bang.GDRAM2NRAM)
                bang.maxequal(mask, mask, spare, room)
            bang.gt_scalar(mask, mask, confidence, room)
            n = round_up(max(bang.count(mask, room), 1), 64)
            for plane in range(4):
                pack_as_half(boxes[plane * n :], planes[plane * total :][:total], mask, n, spare, HALF_SIDE)
            bang.write_zero(result, len(result))
            bang.nramset(ranks, stride, np.inf)
            used, given = 0, STAGING + 11 * n + 64
            for category in range(classes):
                pack_as_half(scores, planes[(4 + category) * total :][:total], mask, n, spare, 1)
                # fmt: off
                returned = nms_detection(
                    saved, bang.SRAM, scores[:n], boxes[: 4 * n], bang.NRAM, buffer[:given], given * 2, sram, 1,
                    n, n, stride, most, np.float32(overlap), np.float32(confidence), 1,
                )
                # fmt: on
                bang.sync()
                count = checked_count(returned, most)
                if count:
                    wide, kept = spare[:stride], spare[2 * stride :]
                    for field in range(5):
                        bang.memcpy(buffer[2 * stride :], saved[field * stride :], count * 2, bang.SRAM2NRAM)
                        bang.half2float(wide, buffer[2 * stride :], round_up(count, 32))
                        bang.mul_const(wide, wide, 1 / HALF_SIDE if field else 1, round_up(count, 32))
                        bang.memcpy(kept[field:], wide, 4, bang.NRAM2NRAM, 5 * 4, 4, count - 1)
                    used = add_rows(result, ranks, lowest, used, most, kept, count, image, category)
            result[0] = used
            bang.memcpy(output[image * length :], result, length * 4, bang.NRAM2GDRAM)

    return yolov3_suppress_as_the_course
