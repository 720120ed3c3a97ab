"""100 points: few scores are above the threshold, so each core packs those boxes once and forgets the rest."""

import numpy as np

from labkit import bang

STAGED = 256  # boxes that wait in NRAM, when the output lies elsewhere
PACKED = 1024  # boxes that one core can pack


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
def pack(packed, tile, segment, scores, boxes, stride, count, src, thresh_score):
    """Gathers the boxes above the threshold into five planes of PACKED. Returns their number, or -1 for too many."""
    total = 0
    for start in range(0, count, segment):
        n = min(segment, count - start)
        length = load_scores(tile, scores[start:], n, src)
        mask, gathered = tile[5 * length :], tile[6 * length :]
        bang.gt_scalar(mask, tile, thresh_score, length)
        found = bang.count(mask, length)
        if total + found > PACKED:
            return -1
        if found:
            load_boxes(tile, length, boxes[start:], stride, n, src)
            for plane in range(5):
                bang.collect(gathered, tile[plane * length :], mask, length)
                bang.memcpy(packed[plane * PACKED + total :], gathered, found * tile.itemsize, bang.NRAM2NRAM)
            total += found
    return total


@bang.func
def agree(sram, score, index, box, thresh_score):
    """Each core posts its best box. All return the best of the four, and the core that has it."""
    indices, posts = sram.view(np.int32), sram[8:]  # a half cannot hold a large index
    posts[bang.coreId] = score
    if score > thresh_score:
        indices[bang.coreId] = index
        for side in range(4):
            posts[4 + 4 * bang.coreId + side] = box[side]
    bang.sync_cluster()
    owner, score = 0, posts[0]
    for core in range(1, 4):
        posted = posts[core]
        if posted > score:  # on a tie the lower core, which has the lower indices, keeps the lead
            owner, score = core, posted
    if score > thresh_score and owner != bang.coreId:
        index, box = indices[owner], [posts[4 + 4 * owner + side] for side in range(4)]
    bang.sync_cluster()  # or a quick core would post again while a slow one still reads
    return score, index, box, owner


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
def nms_detection(
    output_data, dst, input_data_score, input_data_box, src, buffer, buffer_size, sram, split_mode,
    input_box_num, input_stride, output_stride, keep_num, thresh_iou, thresh_score, save_method,
):  # fmt: skip
    # The buffer holds bang.max's result, then any staged boxes, then the tile.
    result, staged = buffer, buffer[64:]
    used = 64 if dst == bang.NRAM else 64 + 5 * STAGED
    room = buffer_size // buffer.itemsize - used
    tile, segment = buffer[used:], room // (9 * 64) * 64

    # This core's share of the boxes.
    share = (input_box_num + split_mode - 1) // split_mode
    first = min(bang.coreId * share, input_box_num)
    count = min(share, input_box_num - first)
    scores, boxes, stride = input_data_score[first:], input_data_box[first:], input_stride

    # Packing loses the boxes' indices, which save_method 2 needs.
    if save_method != 2 and room >= 5 * PACKED + 9 * 64:
        packed, tile, segment = tile, tile[5 * PACKED :], (room - 5 * PACKED) // (9 * 64) * 64
        alive = pack(packed, tile, segment, scores, boxes, stride, count, src, thresh_score)
        if alive >= 0:
            scores, boxes, stride, count, src = packed, packed[PACKED:], PACKED, alive, bang.NRAM

    # Boxes that fit into one tile are loaded once, and stay there.
    resident, length = 0 < count <= segment, 0
    if resident:
        length = load_scores(tile, scores, count, src)
        bang.write_zero(tile[length:], 4 * length)  # the padding goes through every round
        load_boxes(tile, length, boxes, stride, count, src)
        scores = tile

    kept = 0
    while kept < keep_num:
        score, index = 0, 0
        for start in range(0, count, segment):
            if not resident:
                length = load_scores(tile, scores[start:], min(segment, count - start), src)
            best, place = best_in_tile(tile, result, length)
            if best > score:
                score, index = best, start + place
        box = [0, 0, 0, 0]
        if score > thresh_score:
            box = [boxes[side * stride + index] for side in range(4)]
        index, owner = first + index, 0
        if split_mode == 4:
            score, index, box, owner = agree(sram, score, index, box, thresh_score)
        if score <= thresh_score:
            break

        if bang.coreId == 0:
            if save_method == 2:
                output_data[index] = score
            elif dst == bang.NRAM:
                save(output_data, output_stride, kept, score, box, save_method)
            else:
                save(staged, STAGED, kept % STAGED, score, box, save_method)
                if kept % STAGED == STAGED - 1:
                    flush(output_data, dst, output_stride, staged, kept + 1 - STAGED, STAGED, save_method)
        kept += 1

        if bang.coreId == owner:
            scores[index - first] = 0  # a box of no area does not suppress itself
        for start in range(0, count, segment):
            n = min(segment, count - start)
            if not resident:
                length = load_scores(tile, scores[start:], n, src)
                load_boxes(tile, length, boxes[start:], stride, n, src)
            suppress_in_tile(tile, length, box, thresh_iou)
            if not resident:
                bang.memcpy(scores[start:], tile, n * tile.itemsize, outward(src))

    waiting = kept % STAGED
    if bang.coreId == 0 and dst != bang.NRAM and waiting:
        flush(output_data, dst, output_stride, staged, kept - waiting, waiting, save_method)
    return kept


@bang.host
def launch_yolo(
    input0, input1, input2, output, batchNum, inputNum, classNum, maskGroupNum, maxBoxNum, netw, neth,
    confidence_thresh, nms_thresh, inputWs, inputHs, biases,
):  # fmt: skip
    bang.yolov3_detection_output(
        nms_detection, input0, input1, input2, output, batchNum, inputNum, classNum, maskGroupNum, maxBoxNum,
        netw, neth, confidence_thresh, nms_thresh, inputWs, inputHs, biases,
        split_mode=4, src=bang.GDRAM, buffer_size=200 * 1024,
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
