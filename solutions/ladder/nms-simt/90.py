"""90 points: each warp keeps its surviving boxes packed with a ballot, so no lane is spent on a box that is out."""

import numpy as np

import labkit
from labkit import cuda

THREADS = 256
WARPS = THREADS // 32
ALL_LANES = 0xFFFFFFFF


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
def best_of_lanes(score, box, lanes):
    """Pairs of lanes swap boxes and keep the better one, until each run of `lanes` lanes agrees."""
    step = lanes // 2
    while step > 0:
        other_score = cuda.shfl_xor_sync(ALL_LANES, score, step)
        other_box = cuda.shfl_xor_sync(ALL_LANES, box, step)
        if beats(other_score, other_box, score, box):
            score, box = other_score, other_box
        step >>= 1
    return score, box


@cuda.jit(device=True)
def best_of_block(score, box):
    """Every thread offers a box, and all learn which one is best."""
    scores = cuda.shared.array(WARPS, np.float32)
    boxes = cuda.shared.array(WARPS, np.int32)
    score, box = best_of_lanes(score, np.int32(box), 32)
    if cuda.laneid == 0:
        warp = cuda.threadIdx.x >> 5
        scores[warp], boxes[warp] = score, box
    cuda.syncthreads()
    warp = cuda.laneid & (WARPS - 1)
    score, box = scores[warp], boxes[warp]
    cuda.syncthreads()
    return best_of_lanes(score, box, WARPS)[1]


@cuda.jit(device=True)
def pack(queue, length, box, survives):
    """The lanes whose box survives add it to the warp's queue, in order. Gives the new length."""
    votes = cuda.ballot_sync(ALL_LANES, survives)
    if survives:
        lanes_below = (1 << cuda.laneid) - 1
        queue[length + cuda.popc(votes & lanes_below)] = box
    return length + np.int32(cuda.popc(votes))


@cuda.jit
def nms(boxes, scores, queues, kept, thresh_iou, thresh_score):
    t, lane, label, count = cuda.threadIdx.x, cuda.laneid, cuda.blockIdx.x, scores.shape[1]
    for place in range(t, kept.shape[1], THREADS):
        kept[label, place] = -1

    # Each warp looks after one run of the boxes, and queues those that are above the threshold.
    share = (count + WARPS - 1) // WARPS
    first = min((t >> 5) * share, count)
    last = min(first + share, count)
    queue, length = queues[label, first:last], 0
    best_score, best = thresh_score, -1
    for start in range(first, last, 32):
        i = start + lane
        survives = i < last and scores[label, i] > thresh_score
        if survives and scores[label, i] > best_score:
            best_score, best = scores[label, i], i
        length = pack(queue, length, i, survives)

    for place in range(kept.shape[1]):
        chosen = best_of_block(best_score, best)
        if chosen < 0:
            break
        if t == 0:
            kept[label, place] = chosen

        winner = corners(boxes, chosen)
        waiting, length = length, 0
        best_score, best = thresh_score, -1
        for start in range(0, waiting, 32):
            i, survives = -1, False
            if start + lane < waiting:
                i = queue[start + lane]
                survives = i != chosen and not overlaps(winner, corners(boxes, i), thresh_iou)
            if survives and scores[label, i] > best_score:
                best_score, best = scores[label, i], i
            cuda.syncwarp(ALL_LANES)  # all lanes have read the queue before any writes over it
            length = pack(queue, length, i, survives)


@labkit.host
def launch_nms(boxes, scores, kept, thresh_iou, thresh_score):
    queues = cuda.device_array(scores.shape, np.int32)
    nms[scores.shape[0], THREADS](boxes, scores, queues, kept, np.float32(thresh_iou), np.float32(thresh_score))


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
