# %% [markdown]
# # A video pipeline: keep the card fed
#
# A fast model is not yet a fast product. Each frame must be decoded, resized, searched, drawn on and encoded, and the
# card does only one of those. You will run such a **pipeline**, find what holds it up, and set it up for two jobs that
# want opposite things.
#
# [nms-mlu](../nms-mlu/nms-mlu.ipynb) helps, but is not needed. Allow about 90 minutes. Every time here is
# **simulated**, with assumed speeds for the host, and the video is generated. The design follows Cambricon's CNStream.
#
# | step | you will | you write | points |
# |:--|:--|:--|--:|
# | 1 | send a video through an offline model | | |
# | 2 | find the bottleneck | **`frame_rate`** | 15 |
# | 3 | see a full queue push back | **`pass_through`** | 20 |
# | 4 | weigh up a batch | **`batch_latency`** | 15 |
# | 5 | set it up for an archive, and for a camera | **`ARCHIVE`, `LIVE`** | 50 |
#
# The marker reads the names in bold from your code cells, and **the last definition of a name counts**. It does not run
# your Python: functions are compiled, from arithmetic, `if`, `for`, `min` and `max`, and dicts hold plain values.
#
# You can run the whole notebook now. Each check says what it is still waiting for.

# %%
import tempfile
from pathlib import Path

import numpy as np
from IPython.display import display
from PIL import Image

import labkit
from labkit.labs import stream
from labkit.labs.stream import pictures
from labkit.labs.stream.lab import ARCHIVE_JOB, LIVE_JOB
from labkit.labs.stream.supplies import rehearse, save_model, save_video

# %% [markdown]
# ## Step 1. Video in, video out
#
# ```text
# source -> preprocess -> infer -> postprocess -> draw -> sink
# ```
#
# | word | meaning |
# |:--|:--|
# | **module** | one of those six. They all run at once, each on another frame |
# | **queue** | where frames wait in front of a module. It has a fixed number of places |
# | **host**, **card** | the computer, and the MLU inside it. Only `infer` runs on the card |
# | **offline model** | one file with a graph, its weights and its kernels, which any process can load |
# | **throughput** | frames finished in a second |
# | **latency** | how long one frame takes, from end to end |
#
# The model is a small YOLO, which puts a box round each shape that it knows. This cell saves it, makes a short video
# and sends that through, in about 20 seconds. To keep the result, give the sink a full path. If you have done nms-mlu,
# `save_model(..., answer="../nms-mlu/nms-mlu.ipynb")` puts your own kernel inside.

# %%
written = []
with tempfile.TemporaryDirectory() as scratch:
    save_model(Path(scratch) / "yolo.offline")
    save_video(Path(scratch) / "in.mp4", frames=9)
    modules = {"source": {"path": "in.mp4"}, "infer": {"model": "yolo.offline"}, "sink": {"path": "out.mp4"}}
    first_run = stream.run(stream.parse_config(modules, folder=Path(scratch)), on_frame=written.append)

print("Frames, as they reached the sink:", [each.number for each in written])
print("The first and the last:")
gap = np.full_like(written[0].image[:, :12], 255)
display(Image.fromarray(np.hstack([written[0].image, gap, written[-1].image])))
first_run

# %% [markdown]
# ## Step 2. The bottleneck
#
# From here on we **rehearse**: the same pipeline in simulated time alone, for 480 frames of 1280 x 720 and YOLOv3-tiny.
# The card could do nearly 400 frames a second. How many come out?

# %%
pictures.pipeline(rehearse({}), frames=10)

# %% [markdown]
# The card is idle most of the time. A pipeline runs at the rate of its slowest module, the **bottleneck**, and
# speeding up any other gains nothing. A host module can have several **workers**, each on its own frame. The card takes
# a **batch** of frames together.
#
# Find the steady rate of three modules. `pre_ms` and `draw_ms` are for one frame, and `infer_ms` for one whole batch.


# %% nbgrader={"grade_id": "frame-rate", "solution": true}
@labkit.host
def frame_rate(pre_ms, pre_workers, infer_ms, batch, draw_ms, draw_workers):
    # Return frames a second.
    ### BEGIN SOLUTION
    return 1000 * min(pre_workers / pre_ms, batch / infer_ms, draw_workers / draw_ms)
    ### END SOLUTION


# %%
labkit.check("stream", step="frame_rate")

# %% [markdown]
# ## Step 3. Back-pressure
#
# The source is far faster than the bottleneck, so where do its frames go? Nowhere. A worker whose next queue is full is
# **blocked**: it holds its result, and takes nothing new. Then its own queue fills, and so on back to the source. That
# is **back-pressure**. No frame is dropped, and memory stays bounded. Watch it spread upwards from a slow disk:

# %%
pictures.pipeline(
    rehearse({"preprocess": {"workers": 4}, "draw": {"workers": 2}, "sink": {"milliseconds": 10}}), frames=12
)

# %% [markdown]
# One rule draws that whole picture. A frame enters a module's queue at the time `arrived`. The worker has handed on its
# last frame at `free`, and needs `work` for this one. The next queue has a place for it from the time `room`.


# %% nbgrader={"grade_id": "pass-through", "solution": true}
@labkit.host
def pass_through(arrived, free, work, room):
    # Return when the work starts, and when the frame is handed on.
    ### BEGIN SOLUTION
    start = max(arrived, free)
    return start, max(start + work, room)
    ### END SOLUTION


# %%
labkit.check("stream", step="pass_through")

# %% [markdown]
# Would a longer queue in front of the bottleneck help? Guess, and then run this.

# %%
for places in (1, 4, 16, 64):
    run = rehearse({"preprocess": {"queue": places}})
    print(f"A queue of {places:>2}: {run.throughput:.0f} frames a second, {run.latencies.mean() * 1e3:.0f} ms each")

# %% [markdown]
# It only makes each frame wait longer. Queues are for evening out bursts, such as those that batches make.
#
# ## Step 4. Batches, and sharing the card
#
# The card has 16 cores. **Data parallelism** runs several copies of the model, each on its own cores and its own part
# of the batch. **Model parallelism** shares each layer's output channels among groups of cores, and by default each
# layer takes the division that suits it. Here the host is made fast enough, so that the card is the bottleneck.

# %%
figures = {}
for label, card in {
    "batch 1": {},
    "4 groups": {"model_parallelism": 4},
    "batch 4": {"batch": 4},
    "batch 4, 4 copies": {"batch": 4, "data_parallelism": 4},
    "batch 16, 4 copies": {"batch": 16, "data_parallelism": 4},
}.items():
    roomy = {"preprocess": {"workers": 8}, "postprocess": {"queue": 16}, "draw": {"workers": 4}}
    figures[label] = rehearse({**roomy, "infer": {"queue": 16, **card}})

print(f"{'':<20}{'frames/s':>9}{'ms a batch':>12}")
for label, run in figures.items():
    batch_ms = run.stations[2].seconds[0] * 1e3
    print(f"{label:<20}{run.throughput:>9.0f}{batch_ms:>12.1f}")

# %% [markdown]
# A batch shares the cost of loading weights, so throughput rises. Forcing 4 groups on every layer is slower, as each
# group must read the whole input, and in early layers the input is far larger than the weights.
#
# A batch has a price too. With a camera, its first frame must wait until its last has been taken. Frames are numbered
# from 0 and come evenly, and the card is free whenever a batch is full. How long is it from a frame's arrival to the
# end of its inference?


# %% nbgrader={"grade_id": "batch-latency", "solution": true}
@labkit.host
def batch_latency(frame, batch, camera_fps, infer_ms):
    # Return milliseconds.
    ### BEGIN SOLUTION
    still_to_come = batch - 1 - frame % batch
    return still_to_come * 1000 / camera_fps + infer_ms
    ### END SOLUTION


# %%
labkit.check("stream", step="batch_latency")

# %% [markdown]
# ## Step 5. Two jobs
#
# | module | what you may set, and its default |
# |:--|:--|
# | `preprocess`, `postprocess`, `draw` | `workers` 1, `queue` 4 |
# | `infer` | `batch` 1, `data_parallelism` 1, `model_parallelism` (by layer), `core_num` 16, `queue` 4 |
# | `sink` | `queue` 4 |
#
# The host has room for **7 workers** and **32 places** in queues, all told. Defaults count. `data_parallelism` can be
# 1, 2, 4 or 16, and `batch` must be a multiple of it.
#
# **An archive** of recordings is to be searched. Nobody waits for any one frame. Pass at least **430** frames a second.

# %% nbgrader={"grade_id": "archive", "solution": true}
ARCHIVE = {
    # One entry for each module that you change, as in "draw": {"workers": 2, "queue": 3},
    ### BEGIN SOLUTION
    "preprocess": {"workers": 4},
    "infer": {"batch": 8, "data_parallelism": 4, "queue": 8},
    "postprocess": {"queue": 8},
    "draw": {"workers": 2},
    ### END SOLUTION
}

# %%
display(labkit.check("stream", step="archive_fps"))
if not ARCHIVE_JOB.problem(ARCHIVE):
    display(pictures.pipeline(ARCHIVE_JOB.schedule(ARCHIVE)))

# %% [markdown]
# **A camera** over a conveyor belt takes 400 frames a second, and a robot arm acts on them. No frame may take more than
# **25 ms**. If the pipeline is slower than the camera, frames pile up in the camera, and that time counts too.

# %% nbgrader={"grade_id": "live", "solution": true}
LIVE = {
    ### BEGIN SOLUTION
    "preprocess": {"workers": 4},
    "infer": {"batch": 2, "data_parallelism": 2},
    "draw": {"workers": 2},
    ### END SOLUTION
}

# %%
display(labkit.check("stream", step="live_latency"))
if not LIVE_JOB.problem(LIVE):
    display(pictures.pipeline(LIVE_JOB.schedule(LIVE)))

# %% [markdown]
# ### Your mark
#
# This marks the cells that you have run. Your instructor's marker does the same with your saved notebook, on other
# random timings.

# %% nbgrader={"grade_id": "labkit-mark", "grade": true, "locked": true, "points": 100}
from labkit.course import Examiner

examiner = Examiner("stream")
### BEGIN HIDDEN TESTS
examiner.use_hidden_cases()
### END HIDDEN TESTS
examiner.mark()

# %% [markdown]
# ## Going further
#
# Run a video of your own, from a terminal. The full edition knows COCO's 80 kinds of object.
#
# ```sh
# labkit data fetch yolov3-tiny coco
# labkit stream model yolo.offline --edition full --answer ../nms-mlu/nms-mlu.ipynb
# labkit stream run pipeline.toml
# ```
#
# `pipeline.toml` has the same settings as the dicts above:
#
# ```toml
# version = 1
# source.path = "street.mp4"
# infer.model = "yolo.offline"
# sink.path = "street-annotated.mp4"
# ```
