# %% [markdown]
# # Energy and dataflow: arithmetic is cheap, and moving is dear
#
# A camera on a battery has little memory, and less energy. Fetching a number from DRAM costs it about as much as 200
# multiplications. You will fit YOLO into such a chip: fewer bits, fewer bytes, and above all **fewer trips**.
#
# Do [intro-mlu](../intro-mlu/intro-mlu.ipynb) first. Allow about two hours. Energies here are **modelled** from counts,
# and the pictures are generated. The lab follows CASLab's Micro-Darknet for Inference.
#
# | step | you will | you write | points |
# |:--|:--|:--|--:|
# | 1 | measure a layer | **`layer_cost`** | 10 |
# | 2 | fit its sums into 16 bits | **`wrapped`** | 10 |
# | 3 | reuse dead memory | **`OFFSETS`** | 20 |
# | 4 | count the trips of two dataflows | **`weight_stationary`, `output_stationary`** | 35 |
# | 5 | design a chip | **`DESIGN`** | 25 |
#
# The marker reads the names in bold from your code cells, and **the last definition of a name counts**. It does not run
# your Python: functions are compiled, from arithmetic, `if`, `for`, `min` and `max`, and dicts hold plain values.
#
# You can run the whole notebook now. Each check says what it is still waiting for.

# %%
from IPython.display import display

import labkit
from labkit.labs import energy
from labkit.labs.energy import pictures
from labkit.labs.energy.lab import energy_of, plan_of
from labkit.models import yolo

# %% [markdown]
# ## Step 1. How big is a layer?
#
# | word | meaning |
# |:--|:--|
# | **MAC** | one multiply-add |
# | **filter** | the weights that make one output channel: a window of `size` x `size`, through all input channels |
# | **stride** | how far the window moves between two outputs |
# | **padding** | rows and columns of zeros on each side of the input |
# | **activation** | a value that one layer hands to another |
#
# Here is YOLOv3-tiny, a network that finds objects in a picture. `energy.outline` also takes any name in
# `energy.NETWORKS`, or a Darknet cfg file of your own. The first call starts TensorFlow, which takes a few seconds.

# %%
tiny = energy.outline("yolov3-tiny")

print(f"{'layer':>5}{'output':>18}{'weights':>12}{'MACs':>15}")
for facts in tiny.layers:
    if facts.convolution:
        print(f"{facts.number:>5}{facts.shape!s:>18}{facts.convolution.weights:>12,}{facts.convolution.macs:>15,}")

# %% [markdown]
# Early layers have few weights and use each very often. Late layers are the other way round. Work out both figures for
# a square input of `side` x `side` x `channels`. A window that would stick out past the padding is left out.


# %% nbgrader={"grade_id": "layer-cost", "solution": true}
@labkit.host
def layer_cost(side, channels, filters, size, stride, padding):
    # Return the number of weights, and the number of MACs.
    ### BEGIN SOLUTION
    weights = filters * channels * size * size
    output_side = (side + 2 * padding - size) // stride + 1
    return weights, weights * output_side * output_side
    ### END SOLUTION


# %%
labkit.check("energy", step="layer_cost")

# %% [markdown]
# ## Step 2. Int 8-16-8
#
# The chip multiplies **8**-bit operands, adds the products in a **16**-bit register, and stores an **8**-bit result.
# One product can be 127 x 127 = 16,129, so three of them can overflow. The register then **wraps round**: one more than
# 32,767 is -32,768. What does a signed register of `bits` bits hold, when the true sum is `total`?


# %% nbgrader={"grade_id": "wrapped", "solution": true}
@labkit.host
def wrapped(total, bits):
    # 1 << bits is the number of values that the register can hold. % never gives a negative result here.
    ### BEGIN SOLUTION
    half = 1 << (bits - 1)
    return (total + half) % (2 * half) - half
    ### END SOLUTION


# %%
labkit.check("energy", step="wrapped")

# %% [markdown]
# Your function needs only the total. So a sum may overflow on the way and come back: only its **final** value must fit.
# To see to that, **calibrate**: run a few pictures in float, note each filter's largest sum, and round its weights
# more coarsely until that sum fits, with some **headroom**. Here is what that costs a small YOLO on four scenes.
# The score is **mAP**: 1 if it finds every object and nothing else, and 0 if it finds none. While it runs, for about
# ten seconds, guess what happens with no care taken.

# %%
slim = yolo.edition("builtin")
calibration, scored = energy.calibrate_edition(slim), slim.samples[:4]

print(f"{'float':<28}{slim.evaluate(scored):.3f}")
for label, room in (("int 8-16-8, with headroom", 1.5), ("int 8-16-8, with no care", 0)):
    print(f"{label:<28}{energy.accuracy(slim, energy.integer_network(calibration, headroom=room), scored):.3f}")

# %% [markdown]
# ## Step 3. Reuse dead memory
#
# Training keeps every layer's output, for the way back. Inference need not: a buffer is **dead** once its last reader
# has run. A **plan** gives each buffer an offset in one block of memory, so that no two live buffers overlap.

# %%
pictures.memory_plan(energy.plan_memory(tiny, element_bytes=1))

# %% [markdown]
# The first two layers set the peak, and everything after them fits in their room. Now plan a small network by hand. A
# layer's input and output are alive together, and `C` is kept for a later layer.
#
# | buffer | A | B | C | D | E | F | G |
# |:--|--:|--:|--:|--:|--:|--:|--:|
# | bytes | 30 | 40 | 20 | 30 | 30 | 30 | 50 |
# | written by layer | 0 | 1 | 2 | 3 | 4 | 5 | 6 |
# | last needed by layer | 1 | 2 | 5 | 4 | 5 | 6 | 6 |
#
# A safe plan earns 5 points. One that needs no more than is ever alive at once earns 15 more. Until you place a buffer,
# the picture has it at byte 0.

# %% nbgrader={"grade_id": "plan", "solution": true}
OFFSETS = {
    # The first byte of each buffer, as in "A": 0,
    ### BEGIN SOLUTION
    "A": 40,
    "B": 0,
    "C": 60,
    "D": 0,
    "E": 30,
    "F": 0,
    "G": 30,
    ### END SOLUTION
}

# %%
display(labkit.check("energy", step="plan_peak"))
pictures.memory_plan(plan_of(OFFSETS))

# %% [markdown]
# ## Step 4. Count the trips
#
# The chip is a grid of `rows` x `columns` **processing elements**, each with one multiplier. A number costs more, the
# further it comes:
#
# | the MAC itself | the element's register | a neighbour | the chip's buffer | DRAM |
# |--:|--:|--:|--:|--:|
# | 1 | 1 | 2 | 6 | 200 |
#
# To the grid, a convolution is a matrix product. For each of `filters` x `pixels` outputs it adds up `depth` products,
# where `depth` is `size * size * channels`. A **dataflow** chooses what stays in the elements while the rest moves.
#
# **Weight-stationary.** Each element holds one weight.
#
# ```text
# for each strip of `columns` filters:
#     for each fold of `rows` terms of the depth:
#         READ the tile's weights, one for each element
#         for each pixel:
#             READ its input for each row            it passes along the row
#             unless this is the first fold, READ each column's sum so far
#             WRITE each column's sum                it has grown on its way down
# ```
#
# Count the buffer's accesses, in capitals above. The last strip and the last fold may not be full, and an idle element
# reads nothing. `(a + b - 1) // b` divides and rounds up.


# %% nbgrader={"grade_id": "weight-stationary", "solution": true}
@labkit.host
def weight_stationary(filters, depth, pixels, rows, columns):
    # Return the accesses for weights, for inputs, and for sums (reads and writes together).
    ### BEGIN SOLUTION
    strips, folds = (filters + columns - 1) // columns, (depth + rows - 1) // rows
    return filters * depth, pixels * depth * strips, filters * pixels * (2 * folds - 1)
    ### END SOLUTION


# %%
labkit.check("energy", step="weight_stationary")

# %% [markdown]
# **Output-stationary.** Each element holds one sum, until it is finished.
#
# ```text
# for each strip of `columns` filters:
#     for each tile of `rows` pixels:
#         for each term of the depth:
#             READ an input for each row             it passes along the row
#             READ a weight for each column          it passes down the column
#         WRITE each element's sum
# ```


# %% nbgrader={"grade_id": "output-stationary", "solution": true}
@labkit.host
def output_stationary(filters, depth, pixels, rows, columns):
    # Return the accesses for weights, for inputs, and for sums.
    ### BEGIN SOLUTION
    strips, tiles = (filters + columns - 1) // columns, (pixels + rows - 1) // rows
    return filters * depth * tiles, pixels * depth * strips, filters * pixels
    ### END SOLUTION


# %%
labkit.check("energy", step="output_stationary")

# %% [markdown]
# Never trust a formula that you have not counted. `energy.walk` really runs those loops, and tallies each access. The
# third dataflow, **input-stationary**, is the first with the weights and the inputs changing places.

# %%
small = energy.Convolution(height=6, width=6, channels=2, filters=5, window=(3, 3), padding=1)

for flow, formula in (("weight", weight_stationary), ("output", output_stationary), ("input", None)):
    tally, _ = energy.walk(small, flow, energy.Array(rows=4, columns=3))
    counted = tuple(tally["buffer", tensor] for tensor in ("weights", "inputs", "sums"))
    yours = formula and formula(small.filters, small.depth, small.pixels, 4, 3)
    print(f"{flow:<7} counted: {counted!s:<20}", f"yours: {yours}" if yours else "")

# %% [markdown]
# ## Step 5. Design a chip
#
# Now price the counts, for all of YOLOv3-tiny on a 16 x 16 grid. An **analogue** MAC is assumed to cost a tenth of a
# digital one, but numbers must be converted on the way in and out. **Compute-in-memory** goes further: each weight is
# a memory cell that multiplies, and never moves. Will a ten times cheaper MAC make a ten times cheaper chip?

# %%
pictures.energies(energy.compare(tiny, energy.Array()))

# %% [markdown]
# No: the MAC was under a tenth of the bill. To try other prices, pass `compare` a table of your own, such as
# `{"mine": energy.Technology(mac=1, register=1, neighbour=2, buffer=6, dram=50)}`.
#
# The buffer has a part for each tensor. What fits in its part comes from DRAM once, and the rest comes again each time
# that the loops come round to it. Design a digital chip with at most **256** elements and **98,304** places of buffer.
# Its `dataflow` is `"weight"`, `"output"` or `"input"`, and a part of the buffer may be 0. A chip that fits earns 5
# points. One that spends at most **11** for each MAC earns 20 more.

# %% nbgrader={"grade_id": "design", "solution": true}
DESIGN = {
    # Start from the digital, weight-stationary chip above:
    # "dataflow": "weight", "rows": 16, "columns": 16,
    # "weight_buffer": 32768, "input_buffer": 32768, "sum_buffer": 32768,
    ### BEGIN SOLUTION
    "dataflow": "output",
    "rows": 16,
    "columns": 16,
    "weight_buffer": 65536,
    "input_buffer": 32768,
    "sum_buffer": 0,
    ### END SOLUTION
}

# %%
display(labkit.check("energy", step="design_energy"))
if labkit.check("energy", step="design"):
    display(pictures.energies({"the chip above": energy_of({"dataflow": "weight"}), "yours": energy_of(DESIGN)}))

# %% [markdown]
# <details><summary>Hint: most of it goes on DRAM</summary>
#
# Look at the loops of step 4 again. In each dataflow one tensor is never needed a second time, so its part of the
# buffer is wasted. Give that room to the tensor that comes again most often.
#
# </details>
#
# ### Your mark
#
# This marks the cells that you have run. Your instructor's marker does the same with your saved notebook, on other
# random layers.

# %% nbgrader={"grade_id": "labkit-mark", "grade": true, "locked": true, "points": 100}
from labkit.course import Examiner

examiner = Examiner("energy")
### BEGIN HIDDEN TESTS
examiner.use_hidden_cases()
### END HIDDEN TESTS
examiner.mark()

# %% [markdown]
# ## Going further
#
# - Compare the dataflows on `alexnet` and on `densenet-201`. Why does each have another winner?
# - Draw the memory plan of `densenet-201`. Which buffers live longest?
# - With `labkit data fetch yolov3-tiny coco`, repeat step 2 on photographs: `yolo.edition("full", "yolov3-tiny")`.
