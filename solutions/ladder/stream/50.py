"""Right formulae, but the two jobs' settings are the wrong way round."""

import labkit


@labkit.host
def frame_rate(pre_ms, pre_workers, infer_ms, batch, draw_ms, draw_workers):
    return 1000 * min(pre_workers / pre_ms, batch / infer_ms, draw_workers / draw_ms)


@labkit.host
def pass_through(arrived, free, work, room):
    start = max(arrived, free)
    return start, max(start + work, room)


@labkit.host
def batch_latency(frame, batch, camera_fps, infer_ms):
    still_to_come = batch - 1 - frame % batch
    return still_to_come * 1000 / camera_fps + infer_ms


LIVE = {
    "preprocess": {"workers": 4},
    "infer": {"batch": 8, "data_parallelism": 4, "queue": 8},
    "postprocess": {"queue": 8},
    "draw": {"workers": 2},
}


ARCHIVE = {
    "preprocess": {"workers": 4},
    "infer": {"batch": 2, "data_parallelism": 2},
    "draw": {"workers": 2},
}
