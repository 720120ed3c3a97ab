# %% [markdown]
# # my-lab
#
# Write the kernel `squares`, which stores the square of each element of `x` in `out`, and its launcher. A right kernel
# gets 60 points, and a fast one 100. Every time here is **simulated**.

# %%
import numpy as np

import labkit
from labkit import bang


# %% nbgrader={"grade_id": "kernel", "solution": true}
@bang.kernel
def squares(x, out, n):
    ### BEGIN SOLUTION
    tile = bang.nram(4096, np.float32)
    bang.write_zero(tile, 4096)
    for start in range(bang.taskId * 4096, n, bang.taskDim * 4096):
        nbytes = min(4096, n - start) * 4
        bang.memcpy(tile, x[start:], nbytes, bang.GDRAM2NRAM)
        bang.mul(tile, tile, tile, 4096)
        bang.memcpy(out[start:], tile, nbytes, bang.NRAM2GDRAM)
    ### END SOLUTION


@bang.host
def launch_squares(x, out):
    ### BEGIN SOLUTION
    squares[bang.UNION4, 16](x, out, x.size)
    ### END SOLUTION


# %%
labkit.check("my-lab", step="kernel")

# %% [markdown]
# Where does the time go?

# %%
x = np.linspace(-1, 1, 65_536, dtype=np.float32)
launches = launch_squares(x, np.zeros_like(x))
labkit.profile(launches) if launches else "Nothing is launched yet."

# %% [markdown]
# **Question.** What limits the speed of your kernel, and how do you know?

# %% [markdown] nbgrader={"grade_id": "limit", "solution": true, "grade": true, "points": 5}
# Memory: each element is read once and written once, for only one multiplication. The profile shows it.

# %% nbgrader={"grade_id": "labkit-mark", "grade": true, "locked": true, "points": 100}
from labkit.course import Examiner

examiner = Examiner("my-lab")
### BEGIN HIDDEN TESTS
examiner.use_hidden_cases()
### END HIDDEN TESTS
examiner.mark()
