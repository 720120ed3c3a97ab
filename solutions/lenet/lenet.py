# %% [markdown]
# # TensorFlow on the GPU: training LeNet-5
#
# What does a framework do when you ask it to use the GPU? It looks each op up in a library of kernels, and launches
# them one by one. Here you watch that happen. Then you write the kernels with which a network *learns*, and train it
# with them.
#
# Do [intro-simt](../intro-simt/intro-simt.ipynb) first. Allow about three hours. Every time here is **simulated**.
#
# | step | you will | you write | points |
# |:--|:--|:--|--:|
# | 1 | run a graph on the GPU, and see where each op goes | a prediction | |
# | 2 | look at one step of training | | |
# | 3 | write two kernels that work element by element | **`relu_backward`, `descend`** | 20 |
# | 4 | send a gradient back through pooling | **`pool_backward`** | 25 |
# | 5 | find the gradient of a filter | **`filter_backward`, `launch_filter_backward`** | 25 |
# | 6 | make that fast | a faster `filter_backward` | 30 |
# | 7 | train with your kernels, and get your mark | two short answers | |
#
# The marker reads the names in bold from your code cells, and **the last definition of a name counts**. It does not run
# your Python, so build constants from plain numbers and arithmetic.
#
# You can run the whole notebook now. Each check says what it is still waiting for.

# %%
import itertools
import textwrap

import numpy as np
from IPython.display import display

import labkit
from labkit import cuda, graph, practice, views
from labkit.graph import stock
from labkit.graph.gpu import GpuSession
from labkit.labs.lenet.lab import rules
from labkit.models import lenet

# %% [markdown]
# ## Step 1. A graph on the GPU
#
# | word | meaning |
# |:--|:--|
# | **op** | one kind of work on tensors, such as `Conv2D`. A **graph** is a list of nodes that each apply one |
# | **stock kernel** | one that comes with the framework |
# | **placement** | where a node runs: on the GPU, or on the **host**, the computer that holds it |
# | **PCIe** | the link between those two |
#
# LeNet-5 is the network with which Yann LeCun and his colleagues read cheques in the 1990s. Its shapes are height x
# width x channels, and a batch of images puts one more axis in front.
#
# | layer | ops | result | weights |
# |:--|:--|:--|--:|
# | `pad` | Pad | 32 x 32 x 1 | |
# | `conv1` | Conv2D, BiasAdd, Relu, then MaxPool | 28 x 28 x 6, then 14 x 14 x 6 | 156 |
# | `conv2` | the same | 10 x 10 x 16, then 5 x 5 x 16 | 2,416 |
# | `dense1` | MatMul, BiasAdd, Relu | 120 | 48,120 |
# | `dense2` | the same | 84 | 10,164 |
# | `dense3` | MatMul, BiasAdd, Softmax | 10 probabilities | 850 |
#
# A `GpuSession` runs a TensorFlow graph on the simulated GPU. The digits of the `builtin` edition are generated, so
# nothing is downloaded. Starting TensorFlow takes a few seconds.

# %%
edition = lenet.edition("builtin")
frozen_graph = lenet.inference_graph(edition.weights)
shown = edition.test[:10]

reader = GpuSession(frozen_graph)
chances = reader.run("probabilities", lenet.feeds(shown.images))
views.digits(shown.images, chances, shown.labels)

# %% [markdown]
# Every number there came from kernels like yours, warp by warp. TensorFlow's own CPU code is the judge. The two add in
# different orders, so expect them to agree to about six digits, and not exactly.

# %%
judged = graph.Session(frozen_graph).run("probabilities", lenet.feeds(shown.images))
print(f"The probabilities differ from TensorFlow's by at most {np.abs(chances - judged).max():.1e}.")
print(textwrap.fill(f"The library has {len(stock.KERNELS)} kernels: {', '.join(stock.KERNELS)}.", 100))

# %% [markdown]
# Here is the run for **one** image. Point at a block to see its kernel.

# %%
reader.run("probabilities", lenet.feeds(shown.images[0]))
views.ops(reader.timeline)

# %% [markdown]
# A `Relu` on 84 numbers takes almost as long as one on 4,704. Both are little more than the cost of starting a kernel
# and waiting once for DRAM. That is why frameworks *fuse* small ops into the kernel before them.
#
# ### When a kernel is missing
#
# An op that has no kernel falls back to the host. Suppose that the library had none for `Relu`. How many **more**
# copies would cross PCIe in one run?

# %%
practice.check("lenet_fallback_copies", None)  # put your answer in place of None

# %%
hobbled = GpuSession(frozen_graph, optype_black_list=["Relu"])
hobbled.run("probabilities", lenet.feeds(shown.images[0]))
views.ops(hobbled.timeline)

# %% [markdown]
# ## Step 2. One step of training
#
# | word | meaning |
# |:--|:--|
# | **loss** | one number for how wrong the network is on a batch |
# | **gradient** of a tensor | for each element, how much the loss would grow for each unit that the element grew |
# | **backward pass** | from the last op to the first, each turns its result's gradient into those of its inputs |
# | **gradient descent** | move each weight a little against its gradient. The **rate** says how far |
#
# TensorFlow works out the backward pass by itself, and adds it to the graph as more nodes. To the GPU, they are just
# more kernels. This starts from random weights, and takes one step on 8 images.

# %%
training_graph = lenet.training_graph(lenet.initial_weights())
first_batch = next(edition.training.batches(8))
first_feeds = lenet.feeds(first_batch.images, first_batch.labels)

learner = GpuSession(training_graph)
learner.run("initialise")
learner.run("train", first_feeds)
views.ops(learner.timeline)

# %% [markdown]
# The backward pass takes over twice as long as the forward one, since a layer has *two* gradients to find: that of its
# input, for the layer before, and that of its weights.
#
# You will now replace four of these ops: `ReluGrad`, `ResourceApplyGradientDescent`, `MaxPoolGrad`, and the costliest,
# `Conv2DBackpropFilter`. All arrays are float32. Write every element of `result`, and leave the inputs as they are.
#
# ## Step 3. Element by element
#
# A ReLU gives `max(x, 0)`. Where its output is above 0, a change in `x` passes straight through, and so does the
# gradient. Where its output is 0, the gradient is 0.
#
# The lab launches these two kernels for you, on flat arrays, with a thread for each element and a few to spare.


# %% nbgrader={"grade_id": "relu", "solution": true}
@cuda.jit
def relu_backward(outputs, gradient, result):
    # 1. Find this thread's element. Spare threads do nothing.
    # 2. Let the gradient through if the output is above 0.
    ### BEGIN SOLUTION
    i = cuda.grid(1)
    if i < result.size:
        result[i] = gradient[i] if outputs[i] > 0 else np.float32(0)
    ### END SOLUTION


# %%
relu_check = labkit.check("lenet", step="relu_backward")
relu_check

# %% [markdown]
# `descend` gives the weights after one step: `weight - rate * gradient`. The rate is a tensor too, of one element.


# %% nbgrader={"grade_id": "descent", "solution": true}
@cuda.jit
def descend(weights, rate, gradient, result):
    ### BEGIN SOLUTION
    i = cuda.grid(1)
    if i < result.size:
        result[i] = weights[i] - rate[0] * gradient[i]
    ### END SOLUTION


# %%
descend_check = labkit.check("lenet", step="descend")
descend_check

# %% [markdown]
# ## Step 4. Back through pooling
#
# Max pooling keeps the largest of each 2 x 2 window. Only that element had any effect, so it gets the window's whole
# gradient, and the other three get 0.
#
# ```text
#   images        gradient      result
# 1 3 | 2 2                   0 a | b 0
# 0 2 | 0 2        a | b      0 0 | 0 0
# ```
#
# Look at the right-hand window. Ties are common, as a blank background gives many equal values. **The first of equals
# wins**, reading row by row.
#
# `gradient` has the shape (batch, height, width, channels). `images` and `result` are twice as high and twice as wide.
# The lab launches a thread for each element of `gradient`, and a few to spare. Let neighbouring threads take
# neighbouring channels, as those lie side by side in memory.


# %% nbgrader={"grade_id": "pooling", "solution": true}
@cuda.jit
def pool_backward(images, gradient, result):
    # 1. Turn the thread's number into n, y, x and c, with // and %.
    # 2. Find the first largest of images[n, 2y : 2y + 2, 2x : 2x + 2, c], with loops.
    # 3. Write all four elements of the result.
    ### BEGIN SOLUTION
    i = cuda.grid(1)
    if i >= gradient.size:
        return
    _, height, width, channels = gradient.shape
    c, x = i % channels, i // channels % width
    y, n = i // (channels * width) % height, i // (channels * width * height)
    best_y, best_x = 2 * y, 2 * x
    for row in range(2 * y, 2 * y + 2):
        for column in range(2 * x, 2 * x + 2):
            result[n, row, column, c] = 0
            if images[n, row, column, c] > images[n, best_y, best_x, c]:
                best_y, best_x = row, column
    result[n, best_y, best_x, c] = gradient[n, y, x, c]
    ### END SOLUTION


# %%
pool_check = labkit.check("lenet", step="pool_backward")
pool_check

# %% [markdown]
# ## Step 5. The gradient of a filter
#
# A convolution slides 5 x 5 filters over the images. For input channel `c` and output channel `k`:
#
# ```text
# output[n, y, x, k]    =  sum over dy, dx, c  of  images[n, y + dy, x + dx, c] * filters[dy, dx, c, k]
# ```
#
# So one weight touches every output of its channel, each time through one pixel. Its gradient adds all those up:
#
# ```text
# result[dy, dx, c, k]  =  sum over n, y, x    of  images[n, y + dy, x + dx, c] * gradient[n, y, x, k]
# ```
#
# In `conv1`, with a batch of 8, how many products make up the gradient of one weight?

# %%
practice.check("lenet_terms_per_weight", None)  # put your answer in place of None

# %% [markdown]
# This time you choose the grid, in a **launcher**: host code that looks at shapes and launches kernels, as in
# `kernel[blocks, threads](...)`. It can use `.shape`, `.size`, `.ravel()` and `cuda.device_array(shape, dtype)`, and
# launch as many kernels as it likes.
#
# `result` is always 5 x 5 x channels in x channels out, and `images` has 4 more rows and columns than `gradient`. The
# other sizes can be anything. Start simply, with a thread for each weight. Start a sum at `np.float32(0)`: a plain
# `0.0` is a float64, which is slower.


# %% nbgrader={"grade_id": "filter", "solution": true}
# Helpers and further kernels go here.
### BEGIN SOLUTION
@cuda.jit
def clear(result):
    i = cuda.grid(1)
    if i < result.size:
        result[i] = 0


### END SOLUTION


@cuda.jit
def filter_backward(images, gradient, result):
    # 1. Find this thread's dy, dx, c and k.
    # 2. Add up its products, and store the sum.
    ### BEGIN SOLUTION
    batch, height, width, filters = gradient.shape
    channels = images.shape[3]
    i = cuda.grid(1)
    if i >= 5 * channels * filters:
        return
    k, c, dy = i % filters, i // filters % channels, i // (filters * channels)
    totals = cuda.local.array(5, np.float32)  # a row of the filter, in registers
    for dx in range(5):
        totals[dx] = 0
    for line in range(cuda.blockIdx.y, batch * height, cuda.gridDim.y):
        n, y = line // height, line % height
        pixels, slopes = images[n, y + dy, :, c], gradient[n, y, :, k]
        p0, p1, p2, p3 = pixels[0], pixels[1], pixels[2], pixels[3]
        for x in range(width):
            p4, slope = pixels[x + 4], slopes[x]  # two loads for five products
            totals[0] += p0 * slope
            totals[1] += p1 * slope
            totals[2] += p2 * slope
            totals[3] += p3 * slope
            totals[4] += p4 * slope
            p0, p1, p2, p3 = p1, p2, p3, p4
    for dx in range(5):
        cuda.atomic.add(result, (dy, dx, c, k), totals[dx])
    ### END SOLUTION


@labkit.host
def launch_filter_backward(images, gradient, result):
    ### BEGIN SOLUTION
    clear[(result.size + 127) // 128, 128](result.ravel())
    parts = min(gradient.shape[0] * gradient.shape[1], 56)
    filter_backward[((result.size // 5 + 31) // 32, parts), 32](images, gradient, result)
    ### END SOLUTION


# %%
filter_check = labkit.check("lenet", step="filter_backward")
filter_check

# %% [markdown]
# ## Step 6. Make it fast
#
# The marker times `conv1`'s gradient at a batch of 8, over all your launches.
#
# | points | cycles | the idea |
# |--:|:--|:--|
# | 15 | at most 400,000 | use the whole GPU |
# | 15 more | at most 80,000, which beats the stock kernel | use each load five times |
#
# This GPU has 8 SMs, and each can hold 48 warps. With a thread for each of the 150 weights, what percentage of its room
# for threads is in use?

# %%
practice.check("lenet_threads_in_use", None)  # put your answer in place of None

# %% [markdown]
# Run the next cell once, to time the stock kernel. Then work in a loop: run the cell after it, look at the pictures,
# change **one** thing in step 5, and run that. Your last few times are kept.

# %%
timed_images = np.random.default_rng(0).random((8, 32, 32, 1), np.float32)
timed_gradient = np.random.default_rng(1).random((8, 28, 28, 6), np.float32)

with stock.recording() as stock_launches:
    stock_result = stock.convolution.filter_gradient(
        cuda.to_device(timed_images), (5, 5, 1, 6), cuda.to_device(timed_gradient)
    ).copy_to_host()
tries = []

# %%
timed_result = np.zeros((5, 5, 1, 6), np.float32)
timed_launches = launch_filter_backward(timed_images, timed_gradient, timed_result)

if timed_launches is None:
    print("This needs your kernel and its launcher, from step 5.")
else:
    print("Right:", np.allclose(timed_result, stock_result, rtol=1e-4))
    tries.append((f"try {len(tries) + 1}", timed_launches))
    display(views.compare({"stock": stock_launches, **dict(tries[-5:])}), views.show(timed_launches))

# %% [markdown]
# That was one shape. When it is fast enough, see that it is still right on all the others.

# %%
labkit.check("lenet", step="filter_backward_cycles")

# %% [markdown]
# <details><summary>Hint: the SMs are nearly empty</summary>
#
# There are few sums, but each is long. Give the grid a second axis, and let `cuda.blockIdx.y` choose some of the rows.
# Each thread then has a *part* of a sum. Add it to the result with `cuda.atomic.add(result, (dy, dx, c, k), total)`,
# once, after its loop. The result starts as garbage, so clear it first with a kernel of its own.
#
# </details>
#
# <details><summary>Hint: the SMs are busy, and mostly with loads and addresses</summary>
#
# Each multiply-add has two loads. But the five weights of a filter's row all need the same `gradient[n, y, x, k]`, and
# pixels that overlap. Let one thread keep all five sums. As it moves along `x`, it holds five pixels in variables,
# shifts them by one, and loads just one pixel and one gradient for five products.
#
# That leaves a fifth as many threads, so cut the sums into more parts than before: 50 to 200 in all.
#
# </details>
#
# ## Step 7. Train with your kernels
#
# A framework keeps a table from each op to the code that launches its kernel. `rules` makes entries for the kernels of
# yours that have passed their checks, and the stock ones do the rest. First, the same step as before, with TensorFlow
# as the judge of every gradient.

# %%
checked = {
    relu_backward: relu_check,
    descend: descend_check,
    pool_backward: pool_check,
    launch_filter_backward: filter_check,
}
my_rules = rules(kernel for kernel, check in checked.items() if check)
print("Your kernels run:", ", ".join(my_rules) or "nothing yet")

mine, judge = GpuSession(training_graph, rules=my_rules), graph.Session(training_graph)
for session in (mine, judge):
    session.run("initialise", {})
my_gradients = mine.run([*lenet.GRADIENTS, "train"], first_feeds)
true_gradients = judge.run([*lenet.GRADIENTS, "train"], first_feeds)

for name, found, true in zip(lenet.SHAPES, my_gradients, true_gradients, strict=False):
    gap = np.abs(found - true).max() / np.abs(true).max()
    print(f"{name:<16} differs from TensorFlow's by {gap:.0e} of its largest element")
views.compare({"stock kernels": learner.timeline.launches, "with yours": mine.timeline.launches})

# %% [markdown]
# Now let it learn. Each step is some four million warp instructions, and takes your computer a second or two. So this
# simulates only a few, and TensorFlow goes on alone with the same batches. Your dots should lie on its line. When they
# do, raise `simulated_steps` to 40, and give it a minute or two.

# %%
simulated_steps = 3


def losses_of(session, steps):
    session.run("initialise", {})
    batches = itertools.islice(edition.training.batches(8), steps)
    return [session.run("train", lenet.feeds(batch.images, batch.labels)) for batch in batches]


judged_losses = losses_of(judge, max(simulated_steps, 60))
views.losses({"TensorFlow": judged_losses, "simulated GPU": losses_of(mine, simulated_steps)})

# %% [markdown]
# ### Your mark
#
# This marks the cells that you have run. Your instructor's marker does the same with your saved notebook, on other
# random data and sizes.

# %% nbgrader={"grade_id": "labkit-mark", "grade": true, "locked": true, "points": 100}
from labkit.course import Examiner

examiner = Examiner("lenet")
### BEGIN HIDDEN TESTS
examiner.use_hidden_cases()
### END HIDDEN TESTS
examiner.mark()

# %% [markdown]
# ### Going further
#
# - **Real handwriting.** In a terminal, run `labkit data fetch mnist`. Then ask for `lenet.edition("full")` in step 1.
# - **A bigger card.** Run a session inside `with labkit.device("h100"):`. Why is one image no faster there?
# - **The stock kernels.** Read one with `stock.convolution??`. Which op would you speed up next?
#
# ### Explain it
#
# Your instructor marks these, apart from the 100 points. A few sentences are enough for each, with figures that you
# measured. Double-click a cell that says YOUR ANSWER HERE to write in it.

# %% [markdown]
# **Question 1.** `Relu` is a tiny part of the network's arithmetic. Why does running it on the host about double the
# time for one image?

# %% [markdown] nbgrader={"grade_id": "why-fallback", "solution": true, "grade": true, "points": 5}
# The arithmetic is not what costs. Each of the four ReLUs needs its input copied to the host and its result copied
# back, and starting a copy takes 10 µs however small it is. Eight copies and four host ops add about 100 µs to a run of
# about 100 µs. A slow kernel on the GPU would have been far better than a fast one on the host.

# %% [markdown]
# **Question 2.** `conv1` and its filter's gradient have the same number of multiply-adds. Why is a thread for each
# result good enough for the first, and hopeless for the second? What did each of your changes gain?

# %% [markdown] nbgrader={"grade_id": "why-split", "solution": true, "grade": true, "points": 5}
# The convolution has 37,632 results of 25 products each, which fills the GPU. The gradient has 150 results of 6,272
# products, so five warps do it all, with no others to run while they wait for loads: about 3,100,000 cycles. Cutting
# each sum into 28 parts gave the SMs enough warps, and took 110,000. Keeping five sums in each thread cut the loads to
# a fifth, and took 52,000.

# %% [markdown]
# ## Before you hand it in
#
# Choose **Kernel > Restart Kernel and Run All Cells**, see that the mark is the one you expect, and save. Keep the
# file's name, `lenet.ipynb`.
