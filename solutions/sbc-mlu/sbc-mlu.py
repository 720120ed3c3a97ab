# %% [markdown]
# # Finding text in pictures: your own operator in EAST
#
# EAST is a neural network that finds words in photographs. On the MLU, over half of its time goes on the simplest
# thing that it does: subtracting three numbers from every pixel. You will find out why, write a kernel that does it
# hundreds of times faster, and put that kernel into the network.
#
# Do [intro-mlu](../intro-mlu/intro-mlu.ipynb) first. Allow about four hours. Every time here is **simulated**.
#
# | step | you will | you write |
# |:--|:--|:--|
# | 1 | run the stock model, and see why it is slow | two predictions |
# | 2 | say in NumPy what the operator does | `sbc_numpy` |
# | 3 | write the kernel | **`sbc`** |
# | 4 | make it a TensorFlow operator | **`launch_sbc`, `sbc_shape`, `OPERATOR`** |
# | 5 | quantise the model | **`QUANTISATION`** |
# | 6 | edit the graph | **`GRAPH_EDIT`, `SESSION`** |
# | 7 | measure, improve, and get your mark | a faster `sbc` |
# | 8 | explain what you found | three short answers |
#
# The names in bold earn the 100 points. The marker reads them from your code cells, and **the last definition of a name
# counts**. It does not run your Python, so build them from plain numbers and arithmetic, such as `SIZE = 672 * 1280`,
# and not from something like `array.size`. Add cells of your own wherever you like.
#
# You can run the whole notebook now. Each check says what it is still waiting for.

# %%
import tempfile
from pathlib import Path

import numpy as np
from IPython.display import display

import labkit
from labkit import bang, graph, practice, views
from labkit.labs import workbench

# %% [markdown]
# ## Step 1. The stock model
#
# | word | meaning |
# |:--|:--|
# | **tensor** | an array that flows through a model |
# | **operator**, or op | one kind of work on tensors, such as `Sub` or `Conv2D` |
# | **graph** | a model, written as a list of **nodes**. Each node applies one operator to other nodes' results |
# | **stock** | as it comes, before you change it |
# | **frozen** | with the trained weights stored in the graph as constants, so that one file is the whole model |
# | **pb**, **pbtxt** | that file in binary, and the same as text |
# | **latency** | the time from one picture going in to its result coming out |
#
# The *workbench* holds the model and some pictures. Starting TensorFlow takes a few seconds.

# %%
lab_edition = "builtin"

bench = workbench("sbc-mlu", edition=lab_edition)
bench.stock

# %% [markdown]
# The `builtin` edition is a small EAST with generated pictures, and needs no download. Step 7 shows how to switch to
# the published model and real photographs.
#
# ### Freeze it, and look inside
#
# The workbench has put the weights into the graph. Save that as a pb, convert it to a pbtxt, and read it back.

# %%
with tempfile.TemporaryDirectory() as scratch_folder:
    pb_path, pbtxt_path = Path(scratch_folder, "east.pb"), Path(scratch_folder, "east.pbtxt")
    graph.save_graph(bench.stock.graph, pb_path)
    frozen_graph = graph.load_graph(pb_path)
    # As text, the weights would be very long.
    graph.save_graph(graph.without_weights(frozen_graph), pbtxt_path)
    print(f"east.pb: {pb_path.stat().st_size:,} bytes, {len(frozen_graph.node)} nodes\n")
    print(graph.show_nodes(graph.load_graph(pbtxt_path), ["sub_1"]))

# %% [markdown]
# That is one node, in pbtxt. It is named `sub_1`, its operator is `Sub`, and it works in half. It reads output 1 of
# the node `split`, and the constant `sub_1/y`. Here is the start of the graph in short, without the constants.

# %%
for graph_node in [each for each in frozen_graph.node if each.op != "Const"][:7]:
    print(f"{graph_node.name:<12} = {graph_node.op}({', '.join(graph_node.input)})")

# %% [markdown]
# EAST was trained on pictures with each colour's average, its **mean**, taken away. These nodes do that:
#
# ```text
#                          ┌─ red ───▶ Sub 123.68 ─┐
# input_images ─▶ Split ───┼─ green ─▶ Sub 116.78 ─┼──▶ Concat ─▶ to_float ─▶ ...
#                          └─ blue ──▶ Sub 103.94 ─┘
# ```
#
# **S**plit, su**B**, **C**oncat: your operator, **SBC**, will do the work of all five nodes. That is called **fusing**.
#
# ### Run it on the CPU
#
# These boxes are the stock model's, with no kernel of yours in it.

# %%
shown_sample = bench.samples[0]
views.detections(shown_sample.image, bench.stock.predict(shown_sample), shown_sample.words)

# %% [markdown]
# The **ground truth** is where the words really are. *Precision* is the share of the boxes that match a word, and
# *recall* is the share of the words that were found. **H-mean** is their harmonic mean, from 0 to 1. Your changes must
# not lower it.

# %%
print(f"H-mean {bench.stock.accuracy():.3f} on {len(bench.samples)} pictures")

# %% [markdown]
# ### Count the bytes
#
# The input is `batch` x 672 x 1280 x 3 halves: pictures, rows, columns, channels. The last axis changes fastest, so
# memory holds `R G B R G B ...`, and each picture follows the one before.
#
# How many bytes are in one picture?

# %%
practice.check("picture_bytes", None)  # put your answer in place of None

# %% [markdown]
# GDRAM moves 102.4e9 bytes a second. What is the least time, in microseconds, in which any kernel could read one
# picture and write its result?

# %%
practice.check("floor_microseconds", None)  # put your answer in place of None

# %% [markdown]
# ### Why the stock nodes are slow
#
# Now compare your floor with what the MLU takes. This is the full-size EAST, made ready for the card as in step 5,
# which takes some seconds. `ConcatV2` is TensorFlow's name for Concat, and `Conv2D` is a **convolution**: a layer that
# slides small filters over the picture. Those layers do nearly all of the network's arithmetic.

# %%
stock_latency = bench.reference.latency()
views.model(stock_latency)

# %% [markdown]
# Split and Concat do no arithmetic, and yet they take longer than all the convolutions together. Let us do a
# little of Split's work ourselves: pick the red values out of 10,000 pixels. Each is 2 bytes long, and they lie 6 bytes
# apart. A **strided** copy can gather such pieces. It moves `segnum + 1` of them, and its strides are in bytes:
#
# ```python
# bang.memcpy(dst, src, piece_bytes, direction, dst_stride, src_stride, segnum)
# ```


# %%
@bang.kernel
def demo_two_copies(pixels):
    on_chip = bang.nram(30_000, np.float16)
    # The reds alone: 1 + 9,999 pieces of 2 bytes, 2 apart on the chip and 6 apart in GDRAM.
    bang.memcpy(on_chip, pixels, 2, bang.GDRAM2NRAM, 2, 6, 9_999)
    # All three channels, in one piece.
    bang.memcpy(on_chip, pixels, 60_000, bang.GDRAM2NRAM)


labkit.profile(demo_two_copies[bang.BLOCK, 1](np.ones((10_000, 3), np.float16)))

# %% [markdown]
# A third of the bytes took hundreds of times as long. **Each separate piece has a price**, however short it is, and
# Split and Concat move 5.2 million pieces between them. (The vendor's own code is not published. That it works like
# this is assumed, and the price is fitted to the textbook's figure.)
#
# So your kernel must **leave the channels interleaved**, and move the picture in long runs.
#
# ## Step 2. The operator in NumPy
#
# First say what is right, in the simplest way. `sbc_numpy` takes half images of shape (batch, height, width, 3). It
# returns a new half array, with 123.68 subtracted from red, 116.78 from green and 103.94 from blue.


# %% nbgrader={"grade_id": "numpy-operator", "solution": true}
def sbc_numpy(images):
    # 1. Make an array of the three means, in half.
    # 2. Subtract it from the images, and return the result.
    ### BEGIN SOLUTION
    return images - np.array([123.68, 116.78, 103.94], np.float16)
    ### END SOLUTION


# %%
practice.check("sbc_numpy", sbc_numpy)

# %% [markdown]
# <details><summary>Hint</summary>
#
# NumPy repeats an array of shape `(3,)` along the last axis by itself. A half has only about three decimal digits, so
# 123.68 becomes 123.6875. That is as it should be: the stock nodes use the same value.
#
# </details>
#
# ## Step 3. The kernel
#
# `sbc(input, output, batch_num)` gets two flat pointers to halves, each `batch_num` x 672 x 1280 x 3 long. It must
# write every element of `output`, and leave `input` as it is.
#
# A scalar loop is a fair way to begin, and step 7 comes back to speed. But NumPy needed no loop, because it *repeated*
# three means along the picture. The vector unit can repeat too:
#
# ```python
# # dst[i] = src[i] - seg[i % n_seg], for each i below n_src
# bang.cycle_sub(dst, src, seg, n_src, n_seg)
# ```
#
# The short buffer `seg` is called the segment, or **mask**. All three buffers are in NRAM, and `dst` may be `src`.
# Both lengths count elements, and `n_src` must be a multiple of `n_seg`.
#
# ### How long is the mask?
#
# The obvious mask is the three means. Try it.

# %%
practice.check("mask_length", 3)

# %% [markdown]
# So try one whole vector, filled with red, green, blue, red, green, blue...

# %%
practice.check("mask_length", 64)

# %% [markdown]
# Each breaks a different rule. Find the shortest length that keeps both.

# %%
practice.check("mask_length", None)  # put your answer in place of None

# %% [markdown]
# <details><summary>Hint 1</summary>
#
# One vector ends on red, so the next should start on green. Where does a second vector end? And a third?
#
# </details>
#
# <details><summary>Hint 2</summary>
#
# You need the least common multiple of a pixel's length and a vector's length.
#
# </details>
#
# ### How long is a tile?
#
# A picture does not fit in NRAM, so cut it into tiles, and deal them to the tasks. A good tile
#
# - fits in 512 KB of NRAM, along with the mask;
# - is a whole number of masks, so that every tile starts on a red value;
# - is long, since each copy has a price;
# - divides the picture exactly, which spares you a short last tile.
#
# The tile below is a poor choice. Try your own.

# %%
views.tiles(size=672 * 1280 * 3, tile=200_000, tasks=16)

# %% [markdown]
# ### Write it

# %% nbgrader={"grade_id": "kernel", "solution": true}
# Your constants go here, such as the lengths of a picture, the mask and a tile.
### BEGIN SOLUTION
IMAGE = 672 * 1280 * 3
MASK = 192
TILE = IMAGE // 32  # two tiles of each picture for each of 16 cores, so that there is something to overlap
### END SOLUTION


@bang.kernel
def sbc(input, output, batch_num):
    # 1. Make NRAM buffers for the mask and for a tile.
    # 2. Fill the mask with the three means, over and over.
    # 3. Loop over this task's tiles, through all batch_num pictures.
    # 4. For each: load it, subtract the mask, and store it at the same place in output.
    ### BEGIN SOLUTION
    means = bang.nram(MASK, np.float16)
    buffers = bang.nram(2 * TILE, np.float16)
    first, stride, end = bang.taskId * TILE, bang.taskDim * TILE, batch_num * IMAGE
    if first >= end:
        return

    bang.memcpy_async(buffers, input[first:], TILE * 2, bang.GDRAM2NRAM)
    for i in range(0, MASK, 3):  # while the first tile is on its way
        means[i] = 123.68
        means[i + 1] = 116.78
        means[i + 2] = 103.94

    turn = 0
    for start in range(first, end, stride):
        this = buffers[turn * TILE :]
        other = buffers[(1 - turn) * TILE :]
        bang.sync()
        if start > first:  # copies keep their order, so the other buffer is stored before it is loaded again
            bang.memcpy_async(output[start - stride :], other, TILE * 2, bang.NRAM2GDRAM)
        if start + stride < end:
            bang.memcpy_async(other, input[start + stride :], TILE * 2, bang.GDRAM2NRAM)
        bang.cycle_sub(this, this, means, TILE, MASK)
        if start + stride >= end:
            bang.memcpy(output[start:], this, TILE * 2, bang.NRAM2GDRAM)
        turn = 1 - turn
    ### END SOLUTION


# %% [markdown]
# <details><summary>Hint 1: a question</summary>
#
# Which of your ReLU's lines in the first lesson would have to change? And does the mask differ from tile to tile?
#
# </details>
#
# <details><summary>Hint 2: the idea</summary>
#
# Fill the mask once, before the loop over tiles. The pictures lie end to end, so a batch is just one longer array, and
# you need no separate loop over pictures.
#
# </details>
#
# <details><summary>Hint 3: the formulas</summary>
#
# Fill the mask with a scalar loop that steps by 3. A sixteenth of a picture meets all four wishes above. A task's first
# tile starts at `bang.taskId * TILE`, and its next `bang.taskDim * TILE` further on. `memcpy` counts bytes: `TILE * 2`.
#
# </details>
#
# ### Test it alone
#
# Use an awkward batch: three pictures. If your kernel is written for one core, launch it with `[bang.BLOCK, 1]`.

# %%
trial_images = np.random.default_rng(0).integers(0, 256, (3, 672, 1280, 3)).astype(np.float16)
trial_result = np.zeros_like(trial_images)

trial_launch = sbc[bang.UNION4, 16](trial_images, trial_result, 3)
trial_launch

# %%
trial_expected = sbc_numpy(trial_images)
if trial_expected is None:
    print("This check needs sbc_numpy, from step 2.")
else:
    display(views.elements(trial_result, trial_expected, {"input": trial_images}))

# %% [markdown]
# ## Step 4. The operator
#
# ### The launcher
#
# TensorFlow will hand over tensors, and it knows nothing of tasks. A **launcher** is the host code in between: it looks
# at the tensors' shapes, and launches the kernel. It is compiled too, so it can read `input.shape`, but no elements.
# It launches as you did above, with square brackets.


# %% nbgrader={"grade_id": "launcher", "solution": true}
@bang.host
def launch_sbc(input, output):
    # 1. Find the number of pictures from input.shape.
    # 2. Launch sbc, with the task type and the number of tasks that it was written for.
    ### BEGIN SOLUTION
    sbc[bang.UNION4, 16](input, output, input.shape[0])
    ### END SOLUTION


# %% [markdown]
# Now the marker can try your kernel, through your launcher, on several batches. Passing this check is worth 60 points.

# %%
kernel_check = labkit.check("sbc-mlu", step="kernel")
kernel_check

# %% [markdown]
# ### The declaration
#
# TensorFlow must know an operator's name, types and output shape before it runs anything. Here is the declaration of
# some other operator, which finds the largest value in each row of a table:
#
# ```python
# @bang.host
# def row_max_shape(table):
#     return (table.shape[0],)
#
# OPERATOR = {
#     "name": "RowMax",
#     "inputs": {"table": "float32"},       # in the order of the launcher's arguments
#     "outputs": {"largest": "float32"},
#     "attrs": {},                          # settings that are fixed in the graph; it has none
#     "shape": row_max_shape,
#     "launch": launch_row_max,
# }
# ```
#
# Declare yours. Its name is `SBC`.


# %% nbgrader={"grade_id": "operator", "solution": true}
@bang.host
def sbc_shape(input):
    # Return the shape of the output.
    ### BEGIN SOLUTION
    return input.shape
    ### END SOLUTION


OPERATOR = {
    # The same six keys as above. A half is "float16".
    ### BEGIN SOLUTION
    "name": "SBC",
    "inputs": {"input": "float16"},
    "outputs": {"output": "float16"},
    "attrs": {},
    "shape": sbc_shape,
    "launch": launch_sbc,
    ### END SOLUTION
}

# %%
labkit.check("sbc-mlu", step="operator")

# %% [markdown]
# ## Step 5. Quantise the model
#
# The card's matrix unit, which runs the convolutions, multiplies only integers. To **quantise** a tensor is to scale
# it so that its largest magnitude becomes 127, and round it to 8-bit integers, **int8**. See what that costs:

# %%
demo_weights = np.array([0.9, -0.31, 0.02, 0.003])
demo_scale = 127 / np.abs(demo_weights).max()
demo_integers = np.round(demo_weights * demo_scale)

print("as int8:", demo_integers, "  scaled back:", (demo_integers / demo_scale).round(4))

# %% [markdown]
# A small value beside a large one is lost, so the scales matter. Those of the weights can be read off the graph. Those
# of the tensors between layers, the *activations*, are found by running a few pictures, which is called
# **calibration**.
#
# The quantiser takes its settings from an INI text: `key = value` lines, under `[section]` headings.
#
# | section | key | meaning |
# |:--|:--|:--|
# | `[preprocess]` | `mean`, `std` | a picture goes in as (pixel - mean) / std. One value, or three with commas |
# | | `color_mode` | `rgb`, `bgr` or `grey` |
# | | `crop` | its height and width |
# | `[config]` | `quantization_type` | `int8`, or `int16`, which is finer and half as fast |
# | | `int_op_list` | the kinds of layer to quantise: any of `Conv`, `FC` and `LRN`. EAST has only the first |
# | | `activation_quantization_alg` | `naive` scales by the largest magnitude; `threshold_search` may clip a few |
# | | `weight_quantization_alg` | the same choice, for the weights |
# | | `channel_quantization` | `True` gives each output channel's weights a scale of their own |
# | `[model]` | `input_tensor_names`, `output_tensor_names` | where the graph begins and ends |
#
# Your answer must serve both editions, so name things by their **role**: write `${input}` or `${height}`, and the
# workbench fills it in. These are the roles.

# %%
bench.roles

# %% nbgrader={"grade_id": "quantisation", "solution": true}
# 1. [preprocess]: calibration must see the pictures just as the graph's input will. Who subtracts the means?
# 2. [config]: int8, for the convolutions.
# 3. [model]: from the input to the heads, which are EAST's two outputs.
QUANTISATION = """
### BEGIN SOLUTION
[preprocess]
mean = 0, 0, 0
std = 1.0
color_mode = rgb
crop = ${height}, ${width}

[config]
quantization_type = int8
int_op_list = Conv
activation_quantization_alg = naive
weight_quantization_alg = naive
channel_quantization = True

[model]
input_tensor_names = ${input}
output_tensor_names = ${heads}
### END SOLUTION
"""

# %%
quantisation_check = labkit.check("sbc-mlu", step="quantisation", edition=lab_edition)
quantisation_check

# %% [markdown]
# <details><summary>Hint</summary>
#
# The text starts like this:
#
# ```ini
# [preprocess]
# color_mode = rgb
# crop = ${height}, ${width}
# ```
#
# The graph subtracts the means itself. If `mean` did so too, calibration would see values that never occur.
#
# </details>
#
# Once that passes, see what was done to the first few layers. The card writes each scale as `scale / 2**position`.

# %%
if quantisation_check:
    print(*bench.stock.quantised(QUANTISATION).quantisation_report.splitlines()[:6], sep="\n")

# %% [markdown]
# ## Step 6. Edit the graph
#
# ```text
# before:  input_images ─▶ Split ─▶ three Subs ─▶ Concat ─▶ to_float ─▶ ...
# after:   input_images ───────────▶ SBC ─────────────────▶ to_float ─▶ ...
# ```
#
# An edit has three parts. Name the old nodes by their roles again; `"${subs}"` stands for all three Subs.
#
# | key | value |
# |:--|:--|
# | `"remove"` | a list of the nodes that go |
# | `"add"` | a list of new nodes, each like `{"name": "my_node", "op": "RowMax", "inputs": ["some_node"]}` |
# | `"rewire"` | `{"old": "new"}`: whoever read the old node now reads the new one |
#
# A **session** runs a graph, and its options say on what.
#
# | key | value |
# |:--|:--|
# | `"core_version"` | the card. This lab is marked on the `"MLU270"` |
# | `"core_num"` | how many of its 16 cores the model may use. It must cover your launcher's task type |
# | `"precision"` | `"int8"` or `"int16"`, to suit your quantisation |

# %% nbgrader={"grade_id": "model", "solution": true}
GRAPH_EDIT = {
    # 1. Remove the Split, the Subs and the Concat.
    # 2. Add one SBC node that reads the graph's input.
    # 3. Rewire the Concat's readers to that node.
    ### BEGIN SOLUTION
    "remove": ["${split}", "${subs}", "${concat}"],
    "add": [{"name": "sbc", "op": "SBC", "inputs": ["${input}"]}],
    "rewire": {"${concat}": "sbc"},
    ### END SOLUTION
}

SESSION = {
    # The three options above.
    ### BEGIN SOLUTION
    "core_version": "MLU270",
    "core_num": 16,
    "precision": "int8",
    ### END SOLUTION
}

# %%
graph_check = labkit.check("sbc-mlu", step="graph", edition=lab_edition)
graph_check

# %% [markdown]
# Once that passes, here is your node as pbtxt, and the text that EAST finds **with your kernel inside it**.

# %%
if graph_check:
    edited_model = bench.stock.quantised(QUANTISATION).edited(GRAPH_EDIT, OPERATOR)
    print(edited_model.show())
    display(views.detections(shown_sample.image, edited_model.predict(shown_sample, SESSION), shown_sample.words))

# %% [markdown]
# For a photograph of your own, put it beside this notebook and run:
#
# ```python
# from labkit.models.east import read_picture
#
# my_photo = read_picture("my-photo.jpg")
# views.detections(my_photo, edited_model.predict(my_photo, SESSION))
# ```
#
# The small model has seen only generated scenes, so real photographs need the `full` edition.
#
# ## Step 7. Measure and improve
#
# ### The two rubrics
#
# A **rubric** is a ladder of tiers. Your mark is the highest tier that holds along with all those below it. Under 60,
# you get up to 50 for the share of the test cases that you pass.
#
# `textbook` asks that the model stays accurate and gets faster than the same quantised model without your edit.
# `strict` asks for all of that, and also limits your kernel's cycles, as a multiple of the best reference answer's.
# Each of its tiers takes one more idea. The report shows both marks, with the one that counts at the top.
#
# | points | `textbook` | `strict` also needs | the idea |
# |:--|:--|:--|:--|
# | 60 | the kernel is right, and takes under 30 ms | | |
# | 70 | it is in the graph; H-mean within 5%; no slower | at most 150 times | on-chip memory |
# | 80 | H-mean within 1%; 10 ms faster | at most 10 times | vectors |
# | 90 | no element off by over 0.125; H-mean within 0.1%; 25 ms faster | at most 1.15 times | all the cores |
# | 100 | identical outputs; 40 ms faster | at most 1.03 times | overlap |
#
# From 70 up, your quantisation must also keep 95% of the H-mean that the course's own does.
#
# ### Where does the time go now?
#
# Work in a loop: read the **Profile** and the **Timeline** below, change **one** thing in your kernel's cell in step 3,
# run that cell, and then run the next one again. Keep an eye on your floor from step 1.

# %%
timed_result = np.zeros_like(trial_images[:1])
timed_launch = launch_sbc(trial_images[:1], timed_result)

if timed_launch is None:
    print("This needs your kernel and its launcher, from steps 3 and 4.")
else:
    print("Same as sbc_numpy:", np.array_equal(timed_result, sbc_numpy(trial_images[:1])))
    display(views.show(timed_launch))

# %% [markdown]
# <details><summary>Hint: most of the work is io, on lines that run very often</summary>
#
# Each single element is a trip to GDRAM, and writing one costs even more than reading one. Copy whole tiles.
#
# </details>
#
# <details><summary>Hint: most of the work is scalar</summary>
#
# One `bang.cycle_sub` can do a whole tile. If you use it already, check that you fill the mask only once.
#
# </details>
#
# <details><summary>Hint: it takes about four times the floor</summary>
#
# One core can use only a quarter of GDRAM's bandwidth. Deal the tiles out by `bang.taskId`, and launch 16 tasks.
#
# </details>
#
# <details><summary>Hint: the last tenth</summary>
#
# In the timeline, look for the stretches in which io does nothing. There are two, and both can be hidden.
#
# 1. Filling the mask needs no picture, so do it while the first load is on its way.
# 2. Give each core at least two tiles of a picture, and two buffers. While it computes on one, let the other be stored
#    and then loaded again. Copies happen in the order in which you start them, so those two need no `sync` between
#    them.
#
# Take care over the first turn, which has nothing to store, and the last, which has nothing to load.
#
# </details>
#
# ### And the whole model?

# %%
if graph_check:
    # The edit is made again, so that this prices your kernel as it is now.
    edited_latency = bench.stock.quantised(QUANTISATION).edited(GRAPH_EDIT, OPERATOR).latency(SESSION)
    display(views.model({"stock EAST": stock_latency, "EAST with your SBC": edited_latency}))
    print(edited_latency.table(5))
else:
    print("This needs the check of step 6 to pass.")

# %% [markdown]
# ### Your mark
#
# This marks the notebook as it stands. Your instructor's marker does the same with your saved file, on other random
# pictures. It times batches of 1 to 4, and the slowest time for one picture counts.

# %% nbgrader={"grade_id": "labkit-mark", "grade": true, "locked": true, "points": 100}
from labkit.course import Examiner

examiner = Examiner("sbc-mlu")
### BEGIN HIDDEN TESTS
examiner.use_hidden_cases()
### END HIDDEN TESTS
examiner.mark()

# %% [markdown]
# ### The real model, on real photographs
#
# The `full` edition is the published EAST, built on ResNet-50, with street photographs from ICDAR 2015. Your answer
# needs no change, and the simulated times are the same in both editions. It takes minutes where `builtin` takes
# seconds.
#
# 1. In a terminal, run `labkit data fetch` (in a checkout, `./run data fetch`).
# 2. In step 1, set `lab_edition = "full"`, and run the notebook again.
# 3. For a mark on it, run `labkit.check("sbc-mlu", edition="full")` in a new cell.
#
# ## Step 8. Explain it
#
# Your instructor marks these, apart from the 100 points. A few sentences are enough for each, with figures that you
# measured. Double-click a cell that says YOUR ANSWER HERE to write in it.

# %% [markdown]
# **Question 1.** Why is one fused operator faster than the five nodes that it replaces? Compare both the bytes and the
# number of separate pieces that they move, and say which matters more.

# %% [markdown] nbgrader={"grade_id": "why-fusion", "solution": true, "grade": true, "points": 5}
# Split, the Subs and Concat each read the whole picture from GDRAM and write it back: about 31 MB, where the fused
# kernel moves 10.3 MB. That explains only a factor of three. The rest is the pieces. Split and Concat move 5.2 million
# pieces of 2 bytes, each at the price of a whole trip, and take 45 ms. The fused kernel leaves the channels
# interleaved, makes 64 long copies, and takes 0.1 ms.

# %% [markdown]
# **Question 2.** Name three things that your kernel has to do and `sbc_numpy` does not. For each, say what it is about
# the hardware that makes it necessary.

# %% [markdown] nbgrader={"grade_id": "kernel-against-cpu", "solution": true, "grade": true, "points": 5}
# It copies tiles in and out itself, because there is no cache and the vector unit reaches only the 512 KB of NRAM. It
# repeats the means into a mask of 192, because a segment must be whole vectors of 64 halves as well as whole pixels. It
# picks its share by taskId, because 16 cores run the same code, and one alone gets a quarter of the bandwidth. (Also
# good: it orders copies and computing with sync, because the streams run at the same time.)

# %% [markdown]
# **Question 3.** Suppose that your kernel took no time at all. How much faster would the whole model be than it is
# now? Use the latency table in step 7 to say what you would improve next, and how.

# %% [markdown] nbgrader={"grade_id": "what-next", "solution": true, "grade": true, "points": 5}
# About 0.3%, since SBC is 0.1 ms of some 31 ms. The slowest node is now the first convolution, whose three input
# channels fill little of the matrix unit; packing neighbouring pixels into channels would use more of it. The other
# Concats could go if the layers before them wrote straight into the joined tensor, and keeping tensors in half or int8
# between layers would cut the traffic of every memory-bound layer.

# %% [markdown]
# ## Before you hand it in
#
# Choose **Kernel > Restart Kernel and Run All Cells**, see that the mark is the one you expect, and save. Keep the
# file's name, `sbc-mlu.ipynb`.
