# %% [markdown]
# # Quantised batch norm: do less, on two machines
#
# A network that runs in 8 bits still has to normalise. Done by the book, that takes a square root and two divisions for
# every byte. You will fold it all into **one multiply-add**, and run that on the GPU and on the MLU.
#
# Do [intro-simt](../intro-simt/intro-simt.ipynb) and [intro-mlu](../intro-mlu/intro-mlu.ipynb) first. Allow about two
# hours. Every time here is **simulated**, and all the data is generated.
#
# | step | you will | you write | points |
# |:--|:--|:--|--:|
# | 1 | say in NumPy what the operator does | `qbn_numpy` | |
# | 2 | fold three steps into one | **`fold`, `requantise`** | 30 |
# | 3 | run it on the GPU, and make it fast | **`qbn_gpu`, `launch_qbn_gpu`** | 35 |
# | 4 | run it on the MLU, and make it fast | **`qbn_mlu`, `launch_qbn_mlu`** | 35 |
# | 5 | call a finished operator, and try it on int32 | a prediction | |
#
# The names in bold earn the points, each by itself. The marker reads them from your code cells, and **the last
# definition of a name counts**. It does not run your Python, so build constants from plain numbers and arithmetic.
#
# You can run the whole notebook now. Each check says what it is still waiting for.

# %%
import math

import numpy as np
from IPython.display import display

import labkit
from labkit import bang, cuda, practice, views
from labkit.labs import qbn

# %% [markdown]
# ## Step 1. The operator
#
# | word | meaning |
# |:--|:--|
# | **quantised** | held as a whole number `x` that stands for the real number `(x - zero_point) * scale` |
# | **NCHW** | the axes: picture, **channel**, row, column. The last changes fastest in memory |
# | **plane** | one channel of one picture: H x W elements, side by side |
# | **batch norm** | gives each channel a mean of 0 and a variance of 1, then its own `weight` and `bias` |
# | **saturate** | give the nearer limit of the type, for a value that is outside it |
#
# The operator follows `aclnnQuantizedBatchNorm`, of Huawei's Ascend. It has three steps:
#
# ```text
# dequantise   real   = (x - input_zero_point) * input_scale
# normalise    y      = (real - mean) / sqrt(var + epsilon) * weight + bias
# requantise   output = round(y / output_scale + output_zero_point), saturated
# ```
#
# `mean`, `var`, `weight` and `bias` have one value for each channel. Halves round to the even neighbour. Here are three
# channels that have drifted apart, and what the operator makes of them:

# %%
pattern = np.sin(np.arange(24)[:, None] / 3) * np.cos(np.arange(24) / 4)
drifted = np.stack([pattern * 10 - 90, pattern * 100, pattern * 25 + 80]).round().astype(np.int8)[None]
normalised = qbn.reference(drifted, drifted.mean((0, 2, 3)) * 0.1, drifted.var((0, 2, 3)) * 0.01, 0.1, 0, 0.02, 0)

views.heatmap(
    np.block([list(drifted[0]), list(normalised[0])]),
    "What does batch norm do to three channels?",
    rows="above: input. Below: output",
    columns="channels 0, 1 and 2, side by side",
)

# %% [markdown]
# Write it in NumPy, by the book. `input` is a 4-D array of int8 or uint8, and the result has its shape and type.


# %% nbgrader={"grade_id": "numpy-operator", "solution": true}
def qbn_numpy(input, mean, var, input_scale, input_zero_point, output_scale, output_zero_point, weight, bias, epsilon):
    # 1. Go to float first: in uint8, 3 - 5 is 254.
    # 2. mean[:, None, None] lines a vector up with the channels.
    # 3. np.rint rounds, np.clip saturates, and np.iinfo(input.dtype) has the limits.
    ### BEGIN SOLUTION
    mean, var, weight, bias = (vector[:, None, None] for vector in (mean, var, weight, bias))
    real = (input.astype(np.float64) - input_zero_point) * input_scale
    y = (real - mean) / np.sqrt(var + epsilon) * weight + bias
    limits = np.iinfo(input.dtype)
    return np.clip(np.rint(y / output_scale + output_zero_point), limits.min, limits.max).astype(input.dtype)
    ### END SOLUTION


# %%
practice.check("qbn_numpy", qbn_numpy)

# %% [markdown]
# ### Count the bytes
#
# The timed tensor is 4 x 32 x 56 x 56 int8s, and the GPU's DRAM moves 59 bytes a cycle. What is the least number of
# cycles in which any kernel could read it and write the result?

# %%
practice.check("qbn_floor_cycles", None)  # put your answer in place of None

# %% [markdown]
# Here is the operator by the book, with a thread for each element. How near does it come, and where does its time go?


# %%
@cuda.jit
def demo_by_the_book(x, mean, var, weight, bias, out, plane_size):
    i = cuda.grid(1)
    if i < x.size:
        c = i // plane_size % mean.size
        real = (x[i] - 3) * 0.05
        y = (real - mean[c]) / math.sqrt(var[c] + 1e-5) * weight[c] + bias[c]
        out[i] = min(max(round(y / 0.04 - 7), -128), 127)


timed_input = np.random.default_rng(0).integers(-128, 128, (4, 32, 56, 56), np.int8)
statistics = np.random.default_rng(1).uniform(0.5, 1.5, (4, 32)).astype(np.float32)  # mean, var, weight, bias
timed_expected = np.zeros_like(timed_input)

by_the_book = demo_by_the_book[timed_input.size // 256, 256](
    timed_input.ravel(), *statistics, timed_expected.ravel(), 56 * 56
)
views.profile(by_the_book)

# %% [markdown]
# Small elements make memory cheap, so here instructions are the limit. And most of them, from finding the channel to
# the square root, give the same result for thousands of elements in a row.
#
# ## Step 2. Fold it
#
# Each step multiplies by something and adds something. A chain of such steps is one such step:
#
# ```text
# output = requantise(x * multiplier + offset)
# ```
#
# Work out the two numbers on paper, and then write `fold` for one channel. It is **host code**, which runs on the
# computer that holds the card. Like a kernel it is compiled, and works on single numbers: use arithmetic, `if`, `for`,
# `min`, `max`, `round` and `math`, but no array function such as `np.clip`.


# %% nbgrader={"grade_id": "fold", "solution": true}
@labkit.host
def fold(mean, var, weight, bias, input_scale, input_zero_point, output_scale, output_zero_point, epsilon):
    # Return the multiplier and the offset.
    ### BEGIN SOLUTION
    gain = weight / math.sqrt(var + epsilon) / output_scale
    multiplier = gain * input_scale
    return multiplier, bias / output_scale - gain * mean - multiplier * input_zero_point + output_zero_point
    ### END SOLUTION


# %%
fold_check = labkit.check("qbn", step="fold")
fold_check

# %% [markdown]
# What cannot be folded is the way back to a whole number. There are two traps. A store to an integer array drops the
# fraction, so 3.9 becomes 3. And it wraps round, so in int8 the brightest pixel plus one becomes the darkest.


# %% nbgrader={"grade_id": "requantise", "solution": true}
@labkit.host
def requantise(value, lowest, highest):
    # Return the whole number from lowest to highest that is nearest to value. Halves go to the even one.
    ### BEGIN SOLUTION
    return min(max(round(value), lowest), highest)
    ### END SOLUTION


# %%
labkit.check("qbn", step="requantise")

# %% [markdown]
# ## Step 3. On the GPU
#
# Write a kernel and its **launcher**: host code that looks at the shapes and starts the kernel, as in
# `qbn_gpu[blocks, THREADS](...)`. The launcher gets `input` and `output`, of **any** shape (N, C, H, W), in int8 or
# uint8. `multiplier` and `offset` are float32 vectors of length C, already folded. `lowest` and `highest` are the
# type's limits.
#
# A launcher can use `.shape`, `.size`, `.ravel()` and `.reshape(...)`. Flatten or reshape the tensors there, since
# `input[i]` of a 4-D tensor is a whole picture. You may change what `qbn_gpu` itself takes. A kernel cannot call host
# code, so write the rounding out again.
#
# A right kernel earns 20 points. One that takes at most 50,000 cycles for the timed tensor earns 15 more.

# %% nbgrader={"grade_id": "gpu", "solution": true}
THREADS = 256


@cuda.jit
def qbn_gpu(input, multiplier, offset, output, lowest, highest):
    # 1. Find this thread's elements, and their channel.
    # 2. Multiply, add, round, saturate, store.
    ### BEGIN SOLUTION
    plane = cuda.blockIdx.x
    channel = plane % multiplier.size
    a, b = multiplier[channel], offset[channel]
    low, high = np.float32(lowest), np.float32(highest)
    for i in range(cuda.threadIdx.x, input.shape[1], THREADS):
        output[plane, i] = round(min(max(np.float32(input[plane, i]) * a + b, low), high))
    ### END SOLUTION


@labkit.host
def launch_qbn_gpu(input, multiplier, offset, output, lowest, highest):
    ### BEGIN SOLUTION
    planes = input.shape[0] * input.shape[1]
    qbn_gpu[planes, THREADS](input.reshape(planes, -1), multiplier, offset, output.reshape(planes, -1), lowest, highest)
    ### END SOLUTION


# %%
labkit.check("qbn", step="gpu")

# %%
labkit.check("qbn", step="gpu_cycles")

# %% [markdown]
# Now race it against the book, with your own `fold`. A few results may differ by 1: float32 can round the other way
# when the exact value is within a hair of a half, and the marker allows for that.

# %%
folded, timed_result = None, np.zeros_like(timed_input)
if fold_check:
    pairs = [fold(*map(float, column), 0.05, 3, 0.04, -7, 1e-5) for column in statistics.T]
    folded = np.array(pairs, np.float32).T.copy()  # the multipliers, and the offsets

if folded is None or (gpu_launch := launch_qbn_gpu(timed_input, *folded, timed_result, -128, 127)) is None:
    print("This needs a fold that has passed its check, your GPU kernel and its launcher.")
else:
    print(f"{np.count_nonzero(timed_result != timed_expected)} of {timed_result.size:,} results differ.")
    display(views.side_by_side({"by the book": by_the_book, "folded": gpu_launch}))

# %% [markdown]
# <details><summary>Hint: the hottest line is the one that finds the channel</summary>
#
# A GPU has no instruction for dividing integers, so `//` and `%` each take dozens. Reshape the tensors to
# `(N * C, H * W)`, and give each block one row. A thread then finds its channel once, and steps along the row by the
# size of the block.
#
# </details>
#
# ## Step 4. On the MLU
#
# The same, for int8 only. The vector unit works on floats, and its conversion back to int8 rounds and saturates for
# you. Five intrinsics are enough:
#
# | call | does |
# |:--|:--|
# | `bang.memcpy(dst, src, bytes, direction)` | copies any number of bytes |
# | `bang.int82float(dst, src, n, 0)` | int8 to float32 |
# | `bang.mul_const(dst, src, c, n)`, `bang.add_const(dst, src, c, n)` | times `c`, plus `c` |
# | `bang.float2int8_rd(dst, src, n, 0)` | float32 to int8 |
#
# Each `n` must be a multiple of 32. Compute on the padding, but copy back only what is real. A plane can be larger than
# NRAM, so go through it in tiles.
#
# An MLU kernel sees each tensor as one flat run of elements, so plane `p` starts at `input[p * plane_size :]`. The
# launcher works out `planes` and `plane_size` from `input.shape`, and chooses the cores, as in
# `qbn_mlu[bang.BLOCK, 1](...)`.
#
# A right kernel earns 20 points. One that takes at most 32,000 cycles for the timed tensor earns 15 more.

# %% nbgrader={"grade_id": "mlu", "solution": true}
TILE = 16384


@bang.kernel
def qbn_mlu(input, multiplier, offset, output, planes, plane_size):
    # 1. Declare a tile of int8 and a tile of float32 in NRAM.
    # 2. For each plane of this task, read its channel's two numbers.
    # 3. For each tile of the plane: copy in, convert, multiply, add, convert, copy out.
    ### BEGIN SOLUTION
    raw = bang.nram(TILE, np.int8)
    floats = bang.nram(TILE, np.float32)
    for plane in range(bang.taskId, planes, bang.taskDim):
        channel = plane % multiplier.size
        a, b = multiplier[channel], offset[channel]
        for first in range(0, plane_size, TILE):
            start, count = plane * plane_size + first, min(TILE, plane_size - first)
            padded = (count + 31) // 32 * 32
            bang.memcpy(raw, input[start:], count, bang.GDRAM2NRAM)
            bang.int82float(floats, raw, padded, 0)
            bang.mul_const(floats, floats, a, padded)
            bang.add_const(floats, floats, b, padded)
            bang.float2int8_rd(raw, floats, padded, 0)
            bang.memcpy(output[start:], raw, count, bang.NRAM2GDRAM)
    ### END SOLUTION


@bang.host
def launch_qbn_mlu(input, multiplier, offset, output):
    ### BEGIN SOLUTION
    batch, channels, height, width = input.shape
    qbn_mlu[bang.UNION4, 16](input, multiplier, offset, output, batch * channels, height * width)
    ### END SOLUTION


# %%
labkit.check("qbn", step="mlu")

# %%
labkit.check("qbn", step="mlu_cycles")

# %%
if folded is None or (mlu_launch := launch_qbn_mlu(timed_input, *folded, timed_result)) is None:
    print("This needs a fold that has passed its check, your MLU kernel and its launcher.")
else:
    display(views.timeline(mlu_launch))

# %% [markdown]
# <details><summary>Hint: it is right, but slow</summary>
#
# Launch 16 tasks with `bang.UNION4`, and let each take every sixteenth plane, from `bang.taskId` on. Each copy has a
# fixed price, so make `TILE` large enough for a whole plane of the timed tensor, and compute on no more than you need.
#
# </details>
#
# ### Your mark
#
# This marks the cells that you have run. Your instructor's marker does the same with your saved notebook, on other
# random data.

# %% nbgrader={"grade_id": "labkit-mark", "grade": true, "locked": true, "points": 100}
from labkit.course import Examiner

examiner = Examiner("qbn")
### BEGIN HIDDEN TESTS
examiner.use_hidden_cases()
### END HIDDEN TESTS
examiner.mark()

# %% [markdown]
# ## Step 5. A finished operator
#
# A kernel in a library has to deal with callers. `labkit.labs.qbn` does it as Ascend does, in **two phases**. The
# first checks the arguments, and says how much spare memory, or **workspace**, the operator needs. The caller finds
# that memory, and the second phase puts the work on a stream. So the library never allocates, and a framework can plan
# all of a model's memory before anything runs.

# %%
on_card = cuda.to_device(timed_input)
result_on_card = cuda.device_array_like(on_card)
means, variances, weights, biases = map(cuda.to_device, statistics)

plan = qbn.get_workspace_size(on_card, means, variances, 0.05, 3, 0.04, -7, weights, biases, output=result_on_card)
workspace, stream = cuda.device_array(plan.workspace_size, np.uint8), cuda.stream()
outcome = qbn.quantized_batch_norm(workspace, plan.workspace_size, plan.executor, stream)
stream.synchronize()

print(f"{outcome.status.name}, with {plan.workspace_size} bytes of workspace")
print(*outcome.launches, sep="\n")
print("The same as by the book:", np.array_equal(result_on_card.copy_to_host(), timed_expected))

# %% [markdown]
# The workspace holds the folded table: two doubles for each channel. A bad call raises nothing, since C has no
# exceptions. It gives a **status**, which tells something missing from something wrong:

# %%
for refused in (
    qbn.get_workspace_size(on_card, None, variances, 0.05, 3, 0.04, -7, output=result_on_card),
    qbn.get_workspace_size(on_card, means, variances, 0.05, 200, 0.04, -7, output=result_on_card),
):
    print(refused.status.value, refused.status.name, refused.message)

# %% [markdown]
# ### Why doubles?
#
# The operator takes int32 too. A float32 has 24 significant bits. How far apart are neighbouring float32s between
# `2**30` and `2**31`?

# %%
practice.check("float32_gap", None)  # put your answer in place of None

# %%
wide = np.random.default_rng(2).integers(-(2**31), 2**31, (1, 1, 64, 64), np.int32)
wide_arguments = (wide, [0.0], [1.0], 0.75, 0, 1.0, 0, None, None, 0.0)  # that is, multiply by 0.75
wide_expected = qbn.reference(*wide_arguments)

wide_results = {"NumPy in float32": np.rint(wide.astype(np.float32) * np.float32(0.75))}
wide_results |= {f"the library's {name}": qbn.run(name, *wide_arguments).outputs[0] for name in ("gpu", "mlu")}
for label, found in wide_results.items():
    print(f"{label:<18} is off by at most {np.abs(found.astype(np.int64) - wide_expected).max()}")

# %% [markdown]
# The GPU has doubles in every lane. The MLU has them only in its scalar unit, so exact int32 costs it dearly:

# %%
by_type = {}
for machine in ("gpu", "mlu"):
    for dtype in ("int8", "int32"):
        picture = timed_input[:1].astype(dtype)
        by_type[f"{machine.upper()}, {dtype}"] = qbn.run(machine, picture, *statistics[:2], 0.05, 3, 0.04, -7)
views.compare(by_type)

# %% [markdown]
# ## Explain it
#
# Your instructor marks this, apart from the 100 points. Double-click the cell that says YOUR ANSWER HERE to write in
# it.

# %% [markdown]
# **Question.** How far is each of your kernels from its memory's limit, and what holds it back? The MLU's GDRAM moves
# 102.4 bytes a cycle. In a real model a convolution comes just before the batch norm. How could folding make this
# operator cost nothing at all?

# %% [markdown] nbgrader={"grade_id": "fold-further", "solution": true, "grade": true, "points": 5}
# The GPU kernel takes about 2.5 times DRAM's 13,600 cycles. It issues 16 instructions for each element, mostly for
# addresses and conversions, and some take several cycles. The MLU kernel takes nearly 3 times GDRAM's 7,800: each core
# copies, computes and copies in turn, and pays a latency for every small copy. A convolution is also a multiply and an
# add for each channel, so the multiplier can be folded into its weights and the offset into its bias. Then this pass is
# never made.

# %% [markdown]
# ## Before you hand it in
#
# Choose **Kernel > Restart Kernel and Run All Cells**, see that the mark is the one you expect, and save. Keep the
# file's name, `qbn.ipynb`.
