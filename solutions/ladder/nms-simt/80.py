"""80 points: the block finds the best score together, in a tree. But boxes that are out still hold lanes."""

import numpy as np

import labkit
from labkit import cuda

THREADS = 256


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


@cuda.jit(device=True)
def beats(score, box, other_score, other_box):
    """Of equal scores, the lower index wins."""
    return (score > other_score) | ((score == other_score) & (box < other_box))


@cuda.jit(device=True)
def best_of_block(score, box):
    """Every thread offers a box, and all learn which one is best."""
    scores = cuda.shared.array(THREADS, np.float32)
    boxes = cuda.shared.array(THREADS, np.int32)
    t = cuda.threadIdx.x
    scores[t], boxes[t] = score, box
    cuda.syncthreads()
    step = THREADS // 2
    while step > 0:
        if t < step and beats(scores[t + step], boxes[t + step], scores[t], boxes[t]):
            scores[t], boxes[t] = scores[t + step], boxes[t + step]
        cuda.syncthreads()
        step //= 2
    best = boxes[0]
    cuda.syncthreads()
    return best


@cuda.jit
def nms(boxes, scores, remaining, kept, thresh_iou, thresh_score):
    t, label, count = cuda.threadIdx.x, cuda.blockIdx.x, scores.shape[1]
    left = remaining[label]  # the class's scores, with those of boxes that are out lowered to the threshold
    for i in range(t, count, THREADS):
        left[i] = scores[label, i]
    for place in range(t, kept.shape[1], THREADS):
        kept[label, place] = -1
    cuda.syncthreads()

    for place in range(kept.shape[1]):
        best_score, best = thresh_score, -1
        for i in range(t, count, THREADS):
            if left[i] > best_score:
                best_score, best = left[i], i
        best = best_of_block(best_score, best)
        if best < 0:
            break
        if t == 0:
            kept[label, place] = best

        winner = corners(boxes, best)
        for i in range(t, count, THREADS):
            if left[i] > thresh_score and (i == best or overlaps(winner, corners(boxes, i), thresh_iou)):
                left[i] = thresh_score


@labkit.host
def launch_nms(boxes, scores, kept, thresh_iou, thresh_score):
    remaining = cuda.device_array(scores.shape, np.float32)
    nms[scores.shape[0], THREADS](boxes, scores, remaining, kept, np.float32(thresh_iou), np.float32(thresh_score))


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
