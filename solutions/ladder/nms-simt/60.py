"""60 points: right, but one thread does all the work of a class."""

import numpy as np

import labkit
from labkit import cuda


@cuda.jit(device=True)
def corners(boxes, i):
    return boxes[0, i], boxes[1, i], boxes[2, i], boxes[3, i]


@cuda.jit(device=True)
def overlaps(a, b, thresh_iou):
    width = max(min(a[2], b[2]) - max(a[0], b[0]), np.float32(0))
    height = max(min(a[3], b[3]) - max(a[1], b[1]), np.float32(0))
    intersection = width * height
    union = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - intersection
    return intersection > union * thresh_iou


@cuda.jit
def nms(boxes, scores, remaining, kept, thresh_iou, thresh_score):
    label, count = cuda.blockIdx.x, scores.shape[1]
    left = remaining[label]  # the class's scores, with those of boxes that are out lowered to the threshold
    for i in range(count):
        left[i] = scores[label, i]
    for place in range(kept.shape[1]):
        kept[label, place] = -1

    for place in range(kept.shape[1]):
        best_score, best = thresh_score, -1
        for i in range(count):
            if left[i] > best_score:
                best_score, best = left[i], i
        if best < 0:
            break
        kept[label, place] = best

        winner = corners(boxes, best)
        for i in range(count):
            if left[i] > thresh_score and (i == best or overlaps(winner, corners(boxes, i), thresh_iou)):
                left[i] = thresh_score


@labkit.host
def launch_nms(boxes, scores, kept, thresh_iou, thresh_score):
    remaining = cuda.device_array(scores.shape, np.float32)
    nms[scores.shape[0], 1](boxes, scores, remaining, kept, np.float32(thresh_iou), np.float32(thresh_score))


@labkit.host
def nms_shape(boxes, scores, keep_num):
    return scores.shape[0], keep_num


OPERATOR = {
    "name": "NMS",
    "inputs": {"boxes": "float32", "scores": "float32"},
    "outputs": {"kept": "int32"},
    "attrs": {"keep_num": 100, "thresh_iou": 0.5, "thresh_score": 0.0},
    "shape": nms_shape,
    "launch": launch_nms,
}

GRAPH_EDIT = {
    "remove": ["${suppression}"],
    "add": [
        {
            "name": "nms",
            "op": "NMS",
            "inputs": ["${boxes}", "${scores}"],
            "attrs": {"keep_num": "${keep_num}", "thresh_iou": "${thresh_iou}", "thresh_score": "${thresh_score}"},
        }
    ],
    "rewire": {"${kept}": "nms"},
}
