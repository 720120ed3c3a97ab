"""100 points: the candidates are sorted once. Then no round needs a search, or more than one warp.

The casts keep arithmetic in 32 bits, and an unsigned index needs no check for being negative.
"""

import numpy as np

import labkit
from labkit import cuda

THREADS = 256
WARPS = THREADS // 32
ALL_LANES = 0xFFFFFFFF
ROOM = 256  # candidates that shared memory holds
GROUP = 16  # keys that are compared in one unrolled step
KEYS, SIDES, TOTALS = ROOM + GROUP, 4 * ROOM, WARPS + 1
NO_KEY = -0x7FFF_FFFF_FFFF_FFFF  # beats no box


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
def key_of(bits, box):
    """One integer that is larger for the better box, from its score's bits. Of equal scores, the lower index wins."""
    bits ^= (bits >> 31) & 0x7FFFFFFF  # the bits of negative floats count the wrong way
    return (np.int64(bits) << 32) | (0x7FFFFFFF - box)


@cuda.jit(device=True)
def box_at(ranked, place):
    first = np.uint32(4 * place)
    return ranked[first], ranked[first + 1], ranked[first + 2], ranked[first + 3]


@cuda.jit(device=True)
def put(ranked, place, box):
    first = np.uint32(4 * place)
    ranked[first], ranked[first + 1], ranked[first + 2], ranked[first + 3] = box


@cuda.jit(device=True)
def sort(boxes, keys, order, ranked, count):
    """A box's place in the order is the number of boxes that beat it."""
    if cuda.threadIdx.x < GROUP:
        keys[count + cuda.threadIdx.x] = NO_KEY
    cuda.syncthreads()
    i = cuda.threadIdx.x
    while i < count:
        key, better, first = keys[i], np.float32(0), np.uint32(0)  # a float counts in the fewest instructions
        index = np.uint32(0x7FFFFFFF - (key & 0x7FFFFFFF))
        box = corners(boxes, index)  # these loads arrive while the loop runs
        while first < count:
            for j in range(GROUP):
                better += np.float32(keys[np.uint32(first + j)] > key)
            first = np.uint32(first + GROUP)
        rank = np.uint32(better)
        order[rank] = index
        put(ranked, rank, box)
        i = np.int32(i + THREADS)
    cuda.syncthreads()


@cuda.jit(device=True)
def winners_of_warp(ranked, first, box, alive, thresh_iou):
    """A mask of the lanes whose boxes are kept. The lowest lane that is still in always holds the next winner."""
    waiting, won = np.uint32(cuda.ballot_sync(ALL_LANES, alive)), np.uint32(0)
    while waiting != 0:
        winner = box_at(ranked, first + cuda.ffs(waiting) - 1)
        struck = cuda.ballot_sync(ALL_LANES, overlaps(winner, box, thresh_iou))
        others = np.uint32(waiting & (waiting - 1))
        won, waiting = np.uint32(won | (waiting ^ others)), np.uint32(others & ~struck)
    return won


@cuda.jit(device=True)
def suppress(order, ranked, count, kept, totals, thresh_iou):
    """Each thread holds a box. The warps take turns, and move their winners to the front of `ranked` for the rest."""
    t, lane, warp = cuda.threadIdx.x, cuda.laneid, cuda.threadIdx.x >> 5
    found, start = np.int32(0), np.int32(0)
    while start < count:
        alive, own = start + t < count, min(start + t, count - 1)
        index, box, tested = order[own], box_at(ranked, own), np.uint32(0)
        cuda.syncthreads()
        for turn in range(min(WARPS, (count - start + 31) >> 5)):
            while alive and tested < found:
                alive = not overlaps(box_at(ranked, tested), box, thresh_iou)
                tested = np.uint32(tested + 1)
            if warp == turn:
                won = winners_of_warp(ranked, start + 32 * warp, box, alive, thresh_iou)
                place = np.uint32(found + cuda.popc(np.uint32(won & ((1 << lane) - 1))))
                cuda.syncwarp(ALL_LANES)  # all lanes have read `ranked` before any writes over it
                if (won >> lane) & 1 != 0 and place < kept.size:
                    kept[place] = index
                    put(ranked, place, box)
                if lane == 0:
                    totals[turn] = min(found + np.int32(cuda.popc(won)), kept.size)
                alive = False
            cuda.syncthreads()
            found = totals[turn]
        start = np.int32(start + THREADS)


@cuda.jit
def nms(boxes, scores, workspace, kept, thresh_iou, thresh_score):
    keys = cuda.shared.array(KEYS, np.int64)
    order = cuda.shared.array(ROOM, np.int32)
    ranked = cuda.shared.array(SIDES, np.float32)  # box after box
    totals = cuda.shared.array(TOTALS, np.int32)  # the winners after each turn, and then the candidates
    t, label = cuda.threadIdx.x, cuda.blockIdx.x
    if t == 0:
        totals[WARPS] = 0
    cuda.syncthreads()

    row = scores[label]
    for start in range(t, row.size, 2 * THREADS):
        loaded = row[start], row[min(start + THREADS, row.size - 1)]  # both loads are under way at once
        for step in range(2):
            i = start + step * THREADS
            if loaded[step] > thresh_score and i < row.size:
                key, place = key_of(row.view(np.int32)[i], i), cuda.atomic.add(totals, WARPS, 1)
                if place < ROOM:
                    keys[place] = key
                else:
                    workspace[label, 0, place] = key
    place = t
    while place < kept.shape[1]:
        kept[label, place] = -1
        place += THREADS
    cuda.syncthreads()

    count = totals[WARPS]
    if count > ROOM:  # the same steps, in global memory
        all_keys, all_order = workspace[label, 0], workspace[label, 1]
        all_ranked = workspace[label, 2].view(np.float32)
        all_keys[t] = keys[t]
        sort(boxes, all_keys, all_order, all_ranked, count)
        suppress(all_order, all_ranked, count, kept[label], totals, thresh_iou)
    elif count > 0:
        sort(boxes, keys, order, ranked, count)
        suppress(order, ranked, count, kept[label], totals, thresh_iou)


@labkit.host
def launch_nms(boxes, scores, kept, thresh_iou, thresh_score):
    classes, count = scores.shape
    workspace = cuda.device_array((classes, 3, 2 * count + GROUP), np.int64)
    nms[classes, THREADS](boxes, scores, workspace, kept, np.float32(thresh_iou), np.float32(thresh_score))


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
