"""70 points: the same scalar loops, but the launcher has the boxes and scores brought into NRAM."""

import numpy as np

from labkit import bang


@bang.func
def beats(box, other, thresh_iou):
    width = max(min(box[2], other[2]) - max(box[0], other[0]), 0)
    height = max(min(box[3], other[3]) - max(box[1], other[1]), 0)
    areas = (box[2] - box[0]) * (box[3] - box[1]) + (other[2] - other[0]) * (other[3] - other[1])
    return width * height > (areas - width * height) * thresh_iou


@bang.func
def save(target, stride, number, score, box, save_method):
    """Writes one box as a row (method 0), or across planes that are `stride` apart (method 1)."""
    first, step = (5 * number, 1) if save_method == 0 else (number, stride)
    target[first] = score
    for side in range(4):
        target[first + (side + 1) * step] = box[side]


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
    scores, boxes = input_data_score, input_data_box
    kept = 0
    box = [0, 0, 0, 0]  # of no area, so the first round suppresses nothing
    while bang.coreId == 0 and kept < keep_num:
        # One pass suppresses what the last winner beats, and finds the next.
        score, index = 0, 0
        for i in range(input_box_num):
            candidate = scores[i]
            if candidate > thresh_score:
                if beats(box, [boxes[side * input_stride + i] for side in range(4)], thresh_iou):
                    scores[i] = 0
                elif candidate > score:
                    score, index = candidate, i
        if score <= thresh_score:
            break
        box = [boxes[side * input_stride + index] for side in range(4)]
        scores[index] = 0  # a box of no area does not suppress itself
        if save_method == 2:
            output_data[index] = score
        else:
            save(output_data, output_stride, kept, score, box, save_method)
        kept += 1
    return tell_the_others(sram, kept) if split_mode == 4 else kept


@bang.host
def launch_yolo(
    input0, input1, input2, output, batchNum, inputNum, classNum, maskGroupNum, maxBoxNum, netw, neth,
    confidence_thresh, nms_thresh, inputWs, inputHs, biases,
):  # fmt: skip
    bang.yolov3_detection_output(
        nms_detection, input0, input1, input2, output, batchNum, inputNum, classNum, maskGroupNum, maxBoxNum,
        netw, neth, confidence_thresh, nms_thresh, inputWs, inputHs, biases,
        split_mode=1, src=bang.NRAM, buffer_size=2560,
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
