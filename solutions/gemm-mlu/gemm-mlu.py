# %% [markdown]
# # A matrix product in BANG C, on the MLU370
#
# You will write **one kernel five times**, each time with one more idea. It multiplies `left`, of m x 256 floats, by
# `right`, of 256 x 128, for any m. The steps follow the matrix lab of the textbook's second edition.
#
# Do [intro-mlu](../intro-mlu/intro-mlu.ipynb) first. Allow about three hours. Every time here is **simulated**, and
# all the data is generated.
#
# | points | the idea | needs |
# |--:|:--|:--|
# | 60 | scalar loops in NRAM | right on a few rows; 16 rows in under 20 ms |
# | 70 | the matrix unit | right on many rows; 32,768 rows in at most 40 times the best answer's time |
# | 80 | all the cores | at most 2 times |
# | 90 | three stages that overlap | at most 1.25 times |
# | 100 | five stages, through SRAM | as for 90, with 90% of the GDRAM traffic going through SRAM |
#
# In BANG C, a kernel is a `__mlu_entry__` function, and a buffer is an array such as `__nram__ float tile[256];`.
# `bang.memcpy` is `__memcpy`, `bang.sync` is `__sync`, and `bang.add` is `__bang_add`. `taskId`, `coreId` and the
# directions have no prefix. The MLU370 has 32 cores, each with 768 KB of NRAM, and its vectors may have any length.

# %%
import numpy as np

import labkit
from labkit import bang

# %% [markdown]
# ## Your kernel
#
# At each step below, change these two cells, run them, and then run the two cells that follow them.

# %% nbgrader={"grade_id": "kernel", "solution": true}
# %%bangc
# #define K 256
# #define N 128
#
# // Helpers go here.
# // BEGIN SOLUTION
# #define ROWS 32
# #define BLOCK 512  // the rows that a cluster takes at each step
#
# // The matrix unit wants each column of right as a row, and those rows in the order of WRAM. `work` holds right.
# __mlu_func__ void fill_wram(float *weights, float *work) {
#   __bang_transpose(work + K * N, work, K, N);
#   __bang_reshape_filter(work, work + K * N, N, 1, 1, K);
#   __memcpy(weights, work, K * N * sizeof(float), NRAM2WRAM);
# }
#
# __nram__ float a[2 * K * N], c[2][ROWS * N];
# __wram__ float weights[K * N];
#
# // At each step, one tile is loaded, the one before it is multiplied, and the one before that is stored.
# __mlu_func__ void three_stages(float *from, float *to, int m, mluMemcpyDirection_t load, mluMemcpyDirection_t store) {
#   for (int step = 0; (step - 2) * ROWS < m; step++) {
#     int next = step * ROWS, now = next - ROWS, last = now - ROWS, turn = step % 2;
#     if (next < m) __memcpy_async(a + turn * ROWS * K, from + next * K, min(ROWS, m - next) * K * sizeof(float), load);
#     if (last >= 0) __memcpy_async(to + last * N, c[turn], min(ROWS, m - last) * N * sizeof(float), store);
#     if (now >= 0 && now < m) __bang_matmul(c[1 - turn], a + (1 - turn) * ROWS * K, weights, min(ROWS, m - now), K, N);
#     __sync();
#   }
# }
#
# // The same three stages round the cores' own: the memory core loads and stores, and the other four multiply.
# // END SOLUTION
#
# __mlu_entry__ void gemm(float *left, float *right, float *result, int m) {
#   // BEGIN SOLUTION
#   __mlu_shared__ float b[K * N], in[2][BLOCK * K], out[2][BLOCK * N];
#   int clusters = taskDim / coreDim, share = (m + clusters - 1) / clusters, first = taskId / coreDim * share;
#   int rows = min(share, m - first), mine = coreId * (BLOCK / 4);
#   if (rows <= 0) return;
#   __memcpy(b, right, sizeof b, GDRAM2SRAM);
#   __sync_cluster();
#   __memcpy(a, b, sizeof b, SRAM2NRAM);
#   fill_wram(weights, a);
#   for (int step = 0; (step - 2) * BLOCK < rows; step++) {
#     int next = step * BLOCK, now = next - BLOCK, last = now - BLOCK, turn = step % 2;
#     if (coreId == 0x80) {
#       int loaded = min(BLOCK, rows - next), stored = min(BLOCK, rows - last);
#       if (next < rows) __memcpy_async(in[turn], left + (first + next) * K, loaded * K * sizeof(float), GDRAM2SRAM);
#       if (last >= 0) __memcpy_async(result + (first + last) * N, out[turn], stored * N * sizeof(float), SRAM2GDRAM);
#     } else if (now >= 0 && now + mine < rows) {
#       int count = min(BLOCK / 4, rows - now - mine);
#       three_stages(in[1 - turn] + mine * K, out[1 - turn] + mine * N, count, SRAM2NRAM, NRAM2SRAM);
#     }
#     __sync_cluster();
#   }
#   // END SOLUTION
# }


# %% nbgrader={"grade_id": "launcher", "solution": true}
@bang.host
def launch_gemm(left, right, result):
    # Begin with: gemm[bang.BLOCK, 1](left, right, result, left.shape[0])
    ### BEGIN SOLUTION
    gemm[bang.UNION1, 32](left, right, result, left.shape[0])  # noqa: F821
    ### END SOLUTION


# %%
labkit.check("gemm-mlu", step="kernel")

# %%
m = 16  # From step 2 on, make this 32_768.
left, right = (np.random.default_rng(0).standard_normal(shape, np.float32) for shape in ((m, 256), (256, 128)))
result = np.zeros((m, 128), np.float32)
with labkit.device("mlu370"):
    launch = launch_gemm(left, right, result)
print("right:", np.allclose(result, left @ right, atol=1e-3))
labkit.profile(launch) if launch else "Nothing is launched yet."

# %% [markdown]
# ## Step 1. Scalar loops in NRAM
#
# Copy `right` to NRAM once. Then, for each row of `left`: copy it in, work out its 128 results with two loops, and copy
# them out. A copy counts **bytes**. One element from GDRAM costs 146 cycles, and one from NRAM costs 4.
#
# ## Step 2. The matrix unit
#
# `__bang_matmul(c, a, weights, rows, K, N)` multiplies `rows` rows at once. `a` and `c` are in NRAM. `weights` is a
# `__wram__` array that holds each **column** of `right` as a row, in WRAM's own order. To prepare it:
#
# 1. `__bang_transpose(turned, loaded, K, N)` makes rows of the columns.
# 2. `__bang_reshape_filter(ordered, turned, N, 1, 1, K)` puts those rows in WRAM's order.
# 3. A copy with `NRAM2WRAM` moves them there.
#
# Work through `left` in tiles of about 128 rows. The last tile may be shorter.
#
# ## Step 3. All the cores
#
# Launch 32 tasks, and let `taskId` choose the tiles. **Predict** the gain first: 32,768 rows mean 50 MB of traffic, and
# all the cores together get about 230 bytes a cycle.
#
# ## Step 4. Three stages
#
# In the timeline, each core now loads, multiplies and stores in turn, so the bus rests while the cores multiply. Give
# `a` and `c` two buffers each. At each step, start loading tile i and storing tile i - 2 with `__memcpy_async`,
# multiply tile i - 1, and then call `__sync()`. Smaller tiles fill the pipeline sooner.
#
# ## Step 5. Five stages
#
# Launch with `bang.UNION1`. Each cluster then has a fifth core, with `coreId == 0x80`, which alone carries out
# `GDRAM2SRAM` and `SRAM2GDRAM`. Let it load block i and store block i - 2 in `__mlu_shared__` arrays. Meanwhile, the
# other four run your three stages on a quarter of block i - 1 each, between SRAM and NRAM. End each step with
# `__sync_cluster()`, which all five must reach. The memory core has the `taskId` of its cluster's first core.
#
# **Question.** Step 5 gains little, and on a real MLU370-X8 five stages took 7% longer than three. Why can SRAM not
# help much here? Which data does it help with?

# %% [markdown] nbgrader={"grade_id": "sram", "solution": true, "grade": true, "points": 5}
# Three stages already keep GDRAM busy, and each row of `left` and `result` crosses the bus once by either route. SRAM
# saves traffic only for data that several cores need. Here that is `right`, which is loaded once for each cluster and
# not once for each core, but it is a small part of the traffic.

# %% nbgrader={"grade_id": "labkit-mark", "grade": true, "locked": true, "points": 100}
from labkit.course import Examiner

examiner = Examiner("gemm-mlu")
### BEGIN HIDDEN TESTS
examiner.use_hidden_cases()
### END HIDDEN TESTS
examiner.mark()
