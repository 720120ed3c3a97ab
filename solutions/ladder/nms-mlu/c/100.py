"""100 points, with the device code in BANG C."""

import labkit
from labkit import bang

nms_detection = labkit.load("nms.mlu").nms_detection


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
