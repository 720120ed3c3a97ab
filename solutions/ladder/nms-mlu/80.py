"""80 points: vector operations on segments of the boxes. One core does all the work, even when there are four."""

import numpy as np

from labkit import bang

STAGED = 256  # boxes that wait in NRAM, when the output lies elsewhere


@bang.func
def best_in_tile(scores, result, length):
    """The largest of `length` scores, and its index. `result` is 64 spare elements."""
    bang.max(result, scores, length)
    if result.itemsize == 2:
        return result[0], result.view(np.uint16)[1]
    return result[0], result.view(np.uint32)[1]


@bang.func
def shared_side(side, spare, lows, highs, low, high, length):
    """How far each box and the winner overlap along one axis."""
    bang.nramset(side, length, high)
    bang.minequal(side, side, highs, length)
    bang.nramset(spare, length, low)
    bang.maxequal(spare, spare, lows, length)
    bang.sub(side, side, spare, length)
    bang.active_relu(side, side, length)


@bang.func
def suppress_in_tile(tile, length, box, thresh_iou):
    """`tile` is nine planes of `length`: scores, x1, y1, x2, y2 and four spare. Zeroes the scores that `box` beats."""
    scores, x1, y1, x2, y2, shared, union, side, spare = [tile[plane * length :] for plane in range(9)]
    shared_side(shared, spare, x1, x2, box[0], box[2], length)
    shared_side(side, spare, y1, y2, box[1], box[3], length)
    bang.mul(shared, shared, side, length)
    bang.sub(union, x2, x1, length)
    bang.sub(side, y2, y1, length)
    bang.mul(union, union, side, length)
    bang.add_const(union, union, (box[2] - box[0]) * (box[3] - box[1]), length)
    bang.sub(union, union, shared, length)
    bang.mul_const(union, union, thresh_iou, length)
    bang.le(spare, shared, union, length)
    bang.mul(scores, scores, spare, length)


@bang.func
def inward(space):
    if space == bang.GDRAM:
        return bang.GDRAM2NRAM
    return bang.SRAM2NRAM if space == bang.SRAM else bang.NRAM2NRAM


@bang.func
def outward(space):
    if space == bang.GDRAM:
        return bang.NRAM2GDRAM
    return bang.NRAM2SRAM if space == bang.SRAM else bang.NRAM2NRAM


@bang.func
def load_scores(tile, scores, count, src):
    """Returns the length of the tile's planes: `count`, padded with scores of 0."""
    length = (count + 63) // 64 * 64
    bang.write_zero(tile[length - 64 :], 64)
    bang.memcpy(tile, scores, count * tile.itemsize, inward(src))
    return length


@bang.func
def load_boxes(tile, length, boxes, stride, count, src):
    size = tile.itemsize
    bang.memcpy(tile[length:], boxes, count * size, inward(src), length * size, stride * size, 3)


@bang.func
def save(target, stride, number, score, box, save_method):
    """Writes one box as a row (method 0), or across planes that are `stride` apart (method 1)."""
    first, step = (5 * number, 1) if save_method == 0 else (number, stride)
    target[first] = score
    for side in range(4):
        target[first + (side + 1) * step] = box[side]


@bang.func
def flush(output, dst, stride, staged, first, count, save_method):
    size = staged.itemsize
    if save_method == 0:
        bang.memcpy(output[5 * first :], staged, 5 * count * size, outward(dst))
    else:
        bang.memcpy(output[first:], staged, count * size, outward(dst), stride * size, STAGED * size, 4)


@bang.func
def tell_the_others(sram, kept):
    """Every core returns core 0's count."""
    if bang.coreId == 0:
        sram.view(np.int32)[0] = kept
    bang.sync_cluster()
    return sram.view(np.int32)[0]


@bang.func
def nms_detection(
    output_data, dst, input_data_score, input_data_box, src, buffer, buffer_size, sram, split_mode,
    input_box_num, input_stride, output_stride, keep_num, thresh_iou, thresh_score, save_method,
):  # fmt: skip
    # The buffer holds bang.max's result, then any staged boxes, then the tile.
    result, staged = buffer, buffer[64:]
    used = 64 if dst == bang.NRAM else 64 + 5 * STAGED
    room = buffer_size // buffer.itemsize - used
    tile, segment = buffer[used:], room // (9 * 64) * 64

    scores, boxes, count = input_data_score, input_data_box, input_box_num

    kept = 0
    while bang.coreId == 0 and kept < keep_num:
        score, index = 0, 0
        for start in range(0, count, segment):
            length = load_scores(tile, scores[start:], min(segment, count - start), src)
            best, place = best_in_tile(tile, result, length)
            if best > score:
                score, index = best, start + place
        if score <= thresh_score:
            break
        box = [boxes[side * input_stride + index] for side in range(4)]

        if save_method == 2:
            output_data[index] = score
        elif dst == bang.NRAM:
            save(output_data, output_stride, kept, score, box, save_method)
        else:
            save(staged, STAGED, kept % STAGED, score, box, save_method)
            if kept % STAGED == STAGED - 1:
                flush(output_data, dst, output_stride, staged, kept + 1 - STAGED, STAGED, save_method)
        kept += 1

        scores[index] = 0  # a box of no area does not suppress itself
        for start in range(0, count, segment):
            n = min(segment, count - start)
            length = load_scores(tile, scores[start:], n, src)
            load_boxes(tile, length, boxes[start:], input_stride, n, src)
            suppress_in_tile(tile, length, box, thresh_iou)
            bang.memcpy(scores[start:], tile, n * tile.itemsize, outward(src))

    waiting = kept % STAGED
    if dst != bang.NRAM and waiting:
        flush(output_data, dst, output_stride, staged, kept - waiting, waiting, save_method)
    return tell_the_others(sram, kept) if split_mode == 4 else kept


@bang.host
def launch_yolo(
    input0, input1, input2, output, batchNum, inputNum, classNum, maskGroupNum, maxBoxNum, netw, neth,
    confidence_thresh, nms_thresh, inputWs, inputHs, biases,
):  # fmt: skip
    bang.yolov3_detection_output(
        nms_detection, input0, input1, input2, output, batchNum, inputNum, classNum, maskGroupNum, maxBoxNum,
        netw, neth, confidence_thresh, nms_thresh, inputWs, inputHs, biases,
        split_mode=1, src=bang.NRAM, buffer_size=200 * 1024,
    )  # fmt: skip


@bang.host
def yolo_shape(input0, input1, input2, batchNum, maxBoxNum):
    return batchNum, 64 + 7 * maxBoxNum


OPERATOR = {
    "name": "Yolov3DetectionOutput",
    "inputs": {"input0": "float32", "input1": "float32", "input2": "float32"},
    "outputs": {"output": "float32"},
    "attrs": {
        "batchNum": 1,
        "inputNum": 3,
        "classNum": 80,
        "maskGroupNum": 3,
        "maxBoxNum": 1024,
        "netw": 416,
        "neth": 416,
        "confidence_thresh": 0.005,
        "nms_thresh": 0.45,
        "inputWs": [13, 26, 52],
        "inputHs": [13, 26, 52],
        "biases": [116, 90, 156, 198, 373, 326, 30, 61, 62, 45, 59, 119, 10, 13, 16, 30, 33, 23],
    },
    "shape": yolo_shape,
    "launch": launch_yolo,
}

QUANTISATION = """
[preprocess]
; The graph takes pixels from 0 to 1.
mean = 0, 0, 0
std = 255.0
color_mode = rgb
crop = ${height}, ${width}
calibration = default_preprocess_cali

[config]
activation_quantization_alg = naive
weight_quantization_alg = naive
quantization_type = int8
int_op_list = Conv
channel_quantization = True
use_convfirst = False
device_mode = clean

[model]
input_tensor_names = ${input}
output_tensor_names = ${heads}
"""

GRAPH_EDIT = {
    "remove": ["${postprocess}"],
    "add": [
        {
            "name": "yolo",
            "op": "Yolov3DetectionOutput",
            "inputs": ["${heads}"],
            "attrs": {
                "inputNum": "${head_count}",
                "classNum": "${classes}",
                "maskGroupNum": "${anchors_per_head}",
                "netw": "${width}",
                "neth": "${height}",
                "inputWs": "${head_widths}",
                "inputHs": "${head_heights}",
                "biases": "${anchors}",
            },
        }
    ],
    "rewire": {"${output}": "yolo"},
}

SESSION = {"core_num": 4, "core_version": "MLU270", "precision": "int8"}
