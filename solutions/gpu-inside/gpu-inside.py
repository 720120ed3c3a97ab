# %% [markdown]
# # Inside the GPU
#
# So far the GPU has been a box that runs your kernels. Now open it. Three of its parts decide what runs when: the
# **divergence stack**, the **warp scheduler** and the **compiler**. You will write a piece of each, and then switch
# each for a worse one, to measure what it was worth.
#
# Do [intro-simt](../intro-simt/intro-simt.ipynb) first. Allow about three hours. Every time here is **simulated**, on
# the `caslab` GPU, and all the data is generated.
#
# | step | you will | you write | points |
# |:--|:--|:--|--:|
# | 1 | find where lanes meet again | **`MEETING_POINTS`**, `post_dominators` | 15 |
# | 2 | work the divergence stack, and read a small GPU | **`split`** | 10 |
# | 3 | do without reconvergence | **`penalties`, `launch_penalties`** | 20 |
# | 4 | choose the next warp | **`round_robin`, `greedy_then_oldest`, `two_level`** | 30 |
# | 5 | do without the optimiser | **`gemm`, `launch_gemm`** | 25 |
#
# The names in bold earn the points, each by itself. The marker reads them from your code cells, and **the last
# definition of a name counts**. It does not run your Python, so build constants from plain numbers and arithmetic.
#
# You can run the whole notebook now. Each check says what it is still waiting for.

# %%
import functools
import inspect
import textwrap

import numpy as np
from IPython.display import Markdown

import labkit
from labkit import cuda, practice, views
from labkit.labs.gpu_inside.polybench import WORKLOADS
from labkit.models import lenet
from labkit.simt import interpreter

# %% [markdown]
# ## Step 1. The control-flow graph
#
# | word | meaning |
# |:--|:--|
# | **basic block** | a run of instructions that is entered at the top and left at the bottom. Not a block of threads |
# | **control-flow graph** | the basic blocks, with an arrow from each to those that can come next: its **successors** |
# | **post-dominator** of X | a block that *every* way from X to the end must pass |
# | **immediate** post-dominator | the first of those after X |
#
# A warp has one program counter for 32 lanes. If they disagree at a branch, it runs one side and then the other. Where
# can it stop one group, and be sure that the rest will come? At the branch's immediate post-dominator. The compiler
# works that out for every branch. Step through the blocks of this kernel. Beside the graph is the machine code of
# each: `r` names a register and `p` a truth value, and `bra p0, B1, B4` goes to B1 if `p0` is true, or else to B4.


# %%
@cuda.jit
def demo_paths(x, out):
    i = cuda.grid(1)
    v = x[i]
    if v % 2 == 0:
        if v % 4 == 0:
            v = v // 4
        v = v + 1
    else:
        v = v * 3
    while v > 60:
        v = v - 16
    out[i] = v


with cuda.options(optimise=False):  # so that the code follows the source
    paths = demo_paths[1, 32](np.arange(32), np.zeros(32, np.int64))
views.control_flow(paths)

# %% [markdown]
# Now be the compiler. Each letter is a basic block. Draw the graph on paper, and give the immediate post-dominator of
# each of the five blocks that end in a branch. Mind the `break`.
#
# ```text
# A   if n > 100:
# B       n = 100
# C   while i < n:
# D       if a[i] < 0:
# E           if strict: break
# F           a[i] = 0
# G       elif a[i] > 9:
# H           a[i] = 9
# I       i += 1
# J   out[0] = i
# ```

# %% nbgrader={"grade_id": "meeting-points", "solution": true}
MEETING_POINTS = {
    # Five entries, each like "X": "Y".
    ### BEGIN SOLUTION
    "A": "C",
    "C": "J",
    "D": "J",
    "E": "J",
    "G": "I",
    ### END SOLUTION
}

# %%
labkit.check("gpu-inside", step="meeting_points")

# %% [markdown]
# A compiler cannot draw, so it uses a rule. Count each block as a post-dominator of itself. Then **the post-dominators
# of a block are itself, and those that all its successors share.** Loops make that circular, so start from too many,
# and strike out until nothing changes. This one is ordinary Python, and earns no points.


# %% nbgrader={"grade_id": "post-dominators", "solution": true}
def post_dominators(graph):
    """From a dict of each block's successors, to a dict of each block's set of post-dominators."""
    # 1. A block with no successors has only itself. Every other starts with all the blocks.
    # 2. Apply the rule to each of the others, and repeat while any set has changed.
    ### BEGIN SOLUTION
    found = {block: set(graph) if graph[block] else {block} for block in graph}
    before = None
    while found != before:
        before = dict(found)
        for block, successors in graph.items():
            if successors:
                found[block] = {block} | set.intersection(*(found[each] for each in successors))
    return found
    ### END SOLUTION


# %%
practice.check("post_dominators", post_dominators)

# %% [markdown]
# ## Step 2. The divergence stack
#
# A **mask** is a number whose bit `i` is set if lane `i` takes part. Each warp has a stack, whose entries hold a mask,
# where those lanes go next, and where they are to stop. The top entry is the one that runs.
#
# 1. At a branch where the active lanes agree, nothing is pushed.
# 2. Where they disagree, the top entry moves on to the post-dominator, to wait there. Each side is pushed above it.
# 3. A side that reaches the post-dominator is popped. Once both are, the whole mask runs again: it has **reconverged**.
#
# An entry that would have nothing to do is left out. Step through `demo_paths` and watch the stack. When is it deepest?
# Why does the loop not make it deeper on each turn?

# %%
views.divergence(paths)

# %% [markdown]
# Write the heart of it. `active` is the mask that runs. `votes` has a bit set for each lane whose condition is true,
# but **the bits of lanes that are not active are rubbish**. Return two masks: the lanes that run now, and those that
# wait on the stack. The lanes that voted yes go first. If all agree, they all run, and the second mask is 0.
#
# This is **host code**: compiled, like a launcher, from whole numbers, `if`, `for` and `& | ^ ~ << >>`. You can call
# it, as in `split(0b1111, 0b0101)`.


# %% nbgrader={"grade_id": "split", "solution": true}
@labkit.host
def split(active, votes):
    ### BEGIN SOLUTION
    taken = active & votes
    if taken == 0:
        return active, 0
    return taken, active & ~votes
    ### END SOLUTION


# %%
labkit.check("gpu-inside", step="split")

# %% [markdown]
# ### A GPU that you can read
#
# labkit has a second simulator, of under 400 lines of NumPy. It is slow and keeps no time, but it runs the same machine
# code. Read it here, a piece at a time. This part earns no points.
#
# **Lanes and masks.** A register is an array with a value for each of the 32 lanes, and one NumPy operation is one
# instruction of the warp. Here a mask is an array of 32 truth values. Find the one place where it has an effect.


# %%
def source_of(*functions):
    source = "\n".join(textwrap.dedent(inspect.getsource(each)) for each in functions)
    return Markdown(f"```python\n{source}```")


source_of(interpreter.Warp.write)

# %% [markdown]
# **The divergence stack.** `step` runs one instruction for the top entry. At a branch it calls `branch`, which divides
# the lanes as your `split` does, and pushes the two sides. Which line makes the warp reconverge?

# %%
source_of(interpreter.Warp.step)

# %% [markdown]
# `interpret` launches a kernel on this machine, and gives every step. Below are the branches, loads and stores of
# `demo_paths`, with a `#` for each active lane, from lane 0. Compare them with the picture above.

# %%
with cuda.options(optimise=False):
    path_steps = interpreter.interpret(demo_paths, 1, 32, np.arange(32), np.zeros(32, np.int64))
for each in path_steps:
    if each.operation in ("bra", "ld", "st"):
        print(each)

# %% [markdown]
# **Barriers.** The warps of a block may run in any order. This machine takes the simplest: each warp runs for as long
# as it can. A barrier only stops a warp until all the others have stopped too.

# %%
source_of(interpreter.run_block)

# %% [markdown]
# **Coalescing and bank conflicts.** A load is one instruction with 32 addresses. The number of **transactions** that it
# takes depends only on how those addresses lie, counted in bytes.

# %%
source_of(interpreter.sectors, interpreter.wavefronts)

# %% [markdown]
# **Predict:** two warps run the kernel below, on `float32` numbers with a stride of 2. How many sectors does a warp
# load from `x`? How many wavefronts does its store to `tile` take? In what order do the two warps' steps come? Run it,
# and then try strides of 1, 32 and 33.


# %%
@cuda.jit
def demo_reverse(x, out, stride):
    tile = cuda.shared.array(64 * 33, np.float32)
    t = cuda.threadIdx.x
    tile[t * stride] = x[t * stride]
    cuda.syncthreads()
    out[t] = tile[(63 - t) * stride]


demo_stride = 2
demo_numbers, interpreted = np.arange(64 * 33, dtype=np.float32), np.zeros(64, np.float32)
for each in interpreter.interpret(demo_reverse, 1, 64, demo_numbers, interpreted, demo_stride):
    if each.operation in ("ld", "st", "bar"):
        print(each)

# %% [markdown]
# Warp 0 reads what warp 1 stored. Without the barrier it would come to that load before warp 1 had begun.
#
# The fast simulator must give the same values, masks and transactions, and labkit's tests check that on random kernels.
# What it adds is time, which is the subject of the rest of this lab. To read the whole file, run `interpreter??`.

# %%
simulated = np.zeros(64, np.float32)
reversing = demo_reverse[1, 64](demo_numbers, simulated, demo_stride)
print("The values are the same:", np.array_equal(simulated, interpreted))
print("The transactions of warp 0:", [each.access.transactions for each in reversing.warp(0).steps if each.access])

# %% [markdown]
# ## Step 3. What is reconvergence worth?
#
# A simpler GPU would need no post-dominators: once lanes have parted, let each group run to the kernel's **exit**.
#
# **Predict:** a kernel has three `if`s, one after the other, on bits 0, 1 and 2 of the lane's number. Then it has one
# store. On that GPU, how many times does a warp issue the store?

# %%
practice.check("stores_without_reconvergence", None)  # put your answer in place of None

# %% [markdown]
# Here is `demo_paths` on that GPU. Look for the last line, which ran once before.

# %%
with cuda.options(optimise=False, reconvergence="exit"):
    never_meeting = demo_paths[1, 32](np.arange(32), np.zeros(32, np.int64))
views.divergence(never_meeting)

# %% [markdown]
# ### The workloads
#
# One kernel proves little, so architects measure a suite. Here are nine problems from PolyBench and a fully
# connected layer. The eleventh is the network LeNet-5, reading one digit. The sizes are small, so that each takes a
# moment to simulate.

# %%
for name, workload in WORKLOADS.items():
    print(f"{name:<8}{workload.meaning}")

# %% [markdown]
# `measure` runs a workload under some options. It checks the results against NumPy's, since no option may change them.
# LeNet-5 has untrained weights here, which cost the same as trained ones, and is checked against its own first run.

# %%
NAMES = [*WORKLOADS, "LeNet-5"]
digit = lenet.generated(1, seed=0).images
first_reading = lenet.infer(lenet.initial_weights(), digit, detailed=False).probabilities


@functools.cache
def measure(name, **options):
    with cuda.options(**options):
        if name == "LeNet-5":
            run = lenet.infer(lenet.initial_weights(), digit, detailed=False)
            results, references = [run.probabilities], [first_reading]
        else:
            run = WORKLOADS[name].run()
            results, references = run.outputs, WORKLOADS[name].expected(WORKLOADS[name].inputs())
    for result, reference in zip(results, references, strict=True):
        assert np.abs(result - reference).max() <= 1e-5 * np.abs(reference).max()
    return run.launches


def study(question, figure, choices):
    """A picture of one figure, for every workload under each choice of options."""
    table = {name: {label: figure(measure(name, **each)) for label, each in choices.items()} for name in NAMES}
    return views.ratios(table, question)


def summed(launches, counter):
    return sum(launch.counters[counter] for launch in launches)


def cycles(launches):
    return summed(launches, "cycles")


study(
    "How many simulated cycles does reconvergence save?",
    cycles,
    {"post-dominator": {}, "exit": {"reconvergence": "exit"}},
)

# %% [markdown]
# Hardly any! In dense linear algebra, lanes part only at an edge, and those outside have next to nothing left to do.
# 3DCONV, with the most edge, repeats a few instructions. COVAR issues the same ones, and its change is luck: a long
# block lands on another SM. **A suite can only show what its kernels do.** So here is one that branches on its data,
# inside a loop:


# %%
@cuda.jit
def demo_penalties(errors, out):
    j = cuda.grid(1)
    if j < out.size:
        total = 0
        for i in range(errors.shape[0]):
            error = errors[i, j]
            if error < 0:
                total -= 3 * error
            elif error < 100:
                total += error
            else:
                total += 100
        out[j] = total


trial_errors = np.random.default_rng(0).integers(-100, 200, (32, 2048), np.int32)
by_policy = {}
for policy in ("post-dominator", "exit"):
    with cuda.options(reconvergence=policy):
        by_policy[policy] = demo_penalties[8, 256](trial_errors, np.zeros(2048, np.int32))
views.side_by_side(by_policy)

# %% [markdown]
# After a few turns every lane is alone, and stays so. Even the loads suffer, since a lone lane has no neighbours to
# share a sector with.
#
# Write `penalties`, which gives the same results for an int32 table of any size, but is fast **on the GPU that never
# reconverges**: at most 15,000 cycles for this table.


# %% nbgrader={"grade_id": "penalties", "solution": true}
@cuda.jit
def penalties(errors, out):
    ### BEGIN SOLUTION
    j = cuda.grid(1)
    if j < out.size:
        total = 0
        for i in range(errors.shape[0]):
            error = errors[i, j]
            total += max(-3 * error, min(error, 100))
        out[j] = total
    ### END SOLUTION


@labkit.host
def launch_penalties(errors, out):
    penalties[(out.size + 255) // 256, 256](errors, out)


# %%
labkit.check("gpu-inside", step="unbranched_cycles")

# %% [markdown]
# ## Step 4. Warp schedulers
#
# A warp is **ready** when the values that its next instruction needs have arrived. In each cycle, a scheduler picks one
# ready warp to issue. If there is none, the cycle is lost.
#
# - **Loose round-robin** picks the next ready warp after the last one. Warps keep in step, and share the cache.
# - **Greedy-then-oldest** picks the last warp again, or else the oldest that is ready. Warps drift apart, so that they
#   do not all wait at once.
# - **Two-level** goes round-robin within a **group**, and on to the next group once none of this one is ready. One
#   group computes while another waits.
# - **Prefetch-aware** is two-level with neighbouring warps in different groups, and a miss in the cache fetches the
#   next line too. So a warp may find that its neighbour has brought its data.
#
# Write the first three, for 16 warps. Bit `w` of `ready` is set if warp `w` is ready, and `last` issued last. Return
# the warp to issue, or -1 if none is ready. Warp 0 is the oldest, and comes after warp 15. The groups are warps 0 to 3,
# 4 to 7, and so on. On moving to a group, take its first ready warp. Host functions can call each other.


# %% nbgrader={"grade_id": "schedulers", "solution": true}
@labkit.host
def round_robin(ready, last):
    # (ready >> warp) & 1 says whether a warp is ready.
    ### BEGIN SOLUTION
    for step in range(1, 17):
        warp = (last + step) % 16
        if (ready >> warp) & 1:
            return warp
    return -1
    ### END SOLUTION


@labkit.host
def greedy_then_oldest(ready, last):
    ### BEGIN SOLUTION
    if (ready >> last) & 1:
        return last
    return round_robin(ready, 15)
    ### END SOLUTION


@labkit.host
def two_level(ready, last):
    ### BEGIN SOLUTION
    first = last // 4 * 4
    for step in range(1, 5):
        warp = first + (last + step) % 4
        if (ready >> warp) & 1:
            return warp
    return round_robin(ready, first + 3)
    ### END SOLUTION


# %%
labkit.check("gpu-inside", step="round_robin")

# %%
labkit.check("gpu-inside", step="greedy_then_oldest")

# %%
labkit.check("gpu-inside", step="two_level")

# %% [markdown]
# Put them to work in a toy SM. Each warp issues 6 instructions, waits 40 cycles for a load, and does so three times. In
# the picture, each row is a warp, and a bright cell is a cycle in which it issues. Look for cycles in which none does.


# %%
def toy_sm(scheduler):
    """The warp that issues in each cycle."""
    left, ready_at, last, issued = [18] * 16, [0] * 16, 15, []
    while any(left) and len(issued) < 500:
        warp = scheduler(sum(1 << w for w in range(16) if left[w] and ready_at[w] <= len(issued)), last)
        issued.append(warp)
        if warp in range(16):
            left[warp], last = left[warp] - 1, warp
            ready_at[warp] = len(issued) + (40 if left[warp] % 6 == 0 else 0)
    return issued


def toy_picture(schedulers):
    if any(each(1, 0) != 0 for each in schedulers.values()):
        return print("This needs your three schedulers.")
    runs = {label: toy_sm(each) for label, each in schedulers.items()}
    table = np.zeros((len(runs), 17, max(map(len, runs.values()))))
    table[:, 16] = 0.4  # a line under each scheduler
    for band, (label, run) in zip(table, runs.items(), strict=True):
        print(f"{label}: {len(run)} cycles")
        band[:16, : len(run)] = np.arange(16)[:, None] == run
    rows = f"from the top: {', '.join(runs)}"
    return views.heatmap(np.vstack(table), "Which warp issues when?", rows=rows, columns="cycle")


toy_picture({"round-robin": round_robin, "greedy": greedy_then_oldest, "two-level": two_level})

# %% [markdown]
# Round-robin is fair, and that is its fault: all the warps reach their loads together, and then all wait together. Now
# the whole GPU, whose groups have 8 warps. Its usual scheduler is greedy-then-oldest.

# %%
SCHEDULERS = {"greedy-then-oldest": {}}
SCHEDULERS |= {name: {"scheduler": name} for name in ("round-robin", "two-level", "prefetch-aware")}
study("How many simulated cycles does each scheduler take?", cycles, SCHEDULERS)

# %%
study("How many bytes does each read from DRAM?", lambda launches: summed(launches, "dram_read_bytes"), SCHEDULERS)

# %% [markdown]
# No scheduler wins everywhere, and the two pictures say why.
#
# - **3MM** reads the same bytes under round-robin, and loses as in the toy. Warps in step all want the same unit at the
#   same time, and then all wait for memory together.
# - **ATAX, BICG and MVT** lose time in that way too, in their kernel that walks down columns. Their extra bytes come
#   from the one that gives each lane a row. There a warp needs 32 lines, of a cache that holds 128. A greedy warp uses
#   its lines while they last, but warps that take turns push out each other's.
# - **FC** is the other way round: all its warps read the *same* weights. In step they fetch them once. Greedy warps
#   drift apart, and fetch them several times. Two-level keeps the sharing and still overlaps the waits, so it wins.
# - **Two-level is just round-robin** when a scheduler holds no more warps than one group, as in 3MM and ATAX.
# - **Prefetching** is a guess, and it nearly always costs bytes. Against two-level it gains a few per cent where the
#   next line is soon wanted, as in 3DCONV. In GEMM it only fills the cache with lines that are not.
#
# To see one SM's warps take their turns, change the workload and the scheduler here:

# %%
views.timeline(measure("3MM", scheduler="round-robin"))

# %% [markdown]
# ## Step 5. The optimiser
#
# With `optimise=False`, the compiler translates each line by itself. Otherwise it also does these:
#
# | pass | does |
# |:--|:--|
# | constant folding, dead code | works out what it can beforehand, and drops what nothing uses |
# | common subexpressions | computes a value once, and keeps it |
# | loop-invariant motion | moves what does not change out of the loop |
# | unrolling | makes several turns of a loop into one, with one test and one jump |
# | scheduling | starts loads early, so that their waits overlap |

# %%
MODES = {"plain": {"optimise": False}, "optimised": {}}
study("How many instructions are issued?", lambda launches: summed(launches, "machine_instructions"), MODES)

# %%
study("How many simulated cycles do they take?", cycles, MODES)

# %%
study("How many registers does a thread need?", lambda launches: max(k.listing.registers for k in launches), MODES)

# %% [markdown]
# Fewer instructions and fewer cycles, but **more registers**. Look at the table again: keeping a value, moving it out
# of a loop and loading it early all make it live longer, and whatever is alive needs a register. Plain code keeps
# almost nothing, and mostly stays at this GPU's minimum of 16.
#
# What does save registers is **allocation**: using one again as soon as its value is dead. Both modes do that. Here is
# what it is worth in the optimised code:

# %%
listings = {name: max((k.listing for k in measure(name)), key=lambda listing: listing.registers) for name in NAMES}
views.ratios(
    {name: {"one for each value": each.values, "allocated": each.registers} for name, each in listings.items()},
    "How many registers does allocation save?",
)

# %% [markdown]
# For scale: CASLab, whose GPU this one is modelled on, reports that its LLVM compiler needs 17.6% fewer instructions
# *and* 41.6% fewer registers than its older tools. That compares two whole compilers, and not one with its optimiser
# off and on.
#
# Registers have a price. An SM has 65,536, for all its threads. If each thread needs 64, how many warps fit?

# %%
practice.check("warps_for_64_registers", None)  # put your answer in place of None

# %% [markdown]
# ### Be the optimiser
#
# Here is GEMM, `1.5 A B + 1.2 C`, written straight from its formula. Find its loop in the plain code. One instruction
# there is the multiply-add that matters. `wrap` deals with a negative index, and `mad` works out an address.


# %%
@cuda.jit
def demo_gemm(a, b, c, out):
    j, i = cuda.grid(2)
    if i < out.shape[0] and j < out.shape[1]:
        out[i, j] = np.float32(1.2) * c[i, j]
        for k in range(a.shape[1]):
            out[i, j] += np.float32(1.5) * a[i, k] * b[k, j]


matrices = [np.ones(sides, np.float32) for sides in ((32, 64), (64, 64), (32, 64), (32, 64))]
with cuda.options(optimise=False):
    plain_gemm = demo_gemm[(2, 4), (32, 8)](*matrices)
print(f"{plain_gemm.counters['machine_instructions'] * 32 / (32 * 64 * 64):.1f} instructions a multiply-add\n")
plain_gemm.listing

# %% [markdown]
# The count is more than the loop's length, because the hardware needs several of its 32-bit instructions for one on 64
# bits. Write `gemm`, which gives the same results for float32 matrices of any size. It is marked **with the optimiser
# off**: 10 points for at most 60 instructions a multiply-add, and 15 more for at most 40.


# %% nbgrader={"grade_id": "gemm", "solution": true}
@cuda.jit
def gemm(a, b, c, out):
    ### BEGIN SOLUTION
    j, i = cuda.grid(2)
    if i < out.shape[0] and j < out.shape[1]:
        row, column = a[i], b[:, j]
        total = np.float32(0)
        for k in range(a.shape[1]):
            total += row[k] * column[k]
        out[i, j] = np.float32(1.5) * total + np.float32(1.2) * c[i, j]
    ### END SOLUTION


@labkit.host
def launch_gemm(a, b, c, out):
    gemm[((out.shape[1] + 31) // 32, (out.shape[0] + 7) // 8), (32, 8)](a, b, c, out)


# %%
labkit.check("gpu-inside", step="by_hand_instructions")

# %%
with cuda.options(optimise=False):
    own_gemm = launch_gemm(*matrices)
print(f"{own_gemm.counters['machine_instructions'] * 32 / (32 * 64 * 64):.1f} instructions a multiply-add")
print(f"{own_gemm.listing.registers} registers, where demo_gemm has {plain_gemm.listing.registers}")
views.control_flow(own_gemm)

# %% [markdown]
# ### Your mark
#
# This marks the cells that you have run. Your instructor's marker does the same with your saved notebook, on other
# random data.

# %% nbgrader={"grade_id": "labkit-mark", "grade": true, "locked": true, "points": 100}
from labkit.course import Examiner

examiner = Examiner("gpu-inside")
### BEGIN HIDDEN TESTS
examiner.use_hidden_cases()
### END HIDDEN TESTS
examiner.mark()

# %% [markdown]
# ## Explain it
#
# Your instructor marks these, apart from the 100 points. Double-click a cell that says YOUR ANSWER HERE to write in it.

# %% [markdown]
# **Question 1.** An architect runs the eleven workloads, and proposes to save chip area by leaving reconvergence out.
# Answer with figures that you measured.

# %% [markdown] nbgrader={"grade_id": "why-reconverge", "solution": true, "grade": true, "points": 5}
# The suite cannot tell: its warps split only at the edges of arrays, so on average the policy changes nothing.
# demo_penalties branches on its data in a loop. Without reconvergence it runs with about 1 lane of 32, and takes
# over 20 times as long. I could take its branches out, but not every kernel's: a loop whose length depends on the data
# stays a branch.

# %% [markdown]
# **Question 2.** Run `demo_gemm` with the optimiser on, and read its loop. It still stores to `out` on every turn. Why
# may the compiler not keep that sum in a register, when you may?

# %% [markdown] nbgrader={"grade_id": "why-aliasing", "solution": true, "grade": true, "points": 5}
# It cannot know that out is not the same memory as a or b. If it were, a later turn would read what an earlier one had
# stored, and leaving the stores out would change the result. I know that the arrays are separate.

# %% [markdown]
# ## Before you hand it in
#
# Choose **Kernel > Restart Kernel and Run All Cells**, see that the mark is the one you expect, and save. Keep the
# file's name, `gpu-inside.ipynb`.
