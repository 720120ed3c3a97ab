# %% [markdown]
# # my-lab
#
# Write the kernel `squares`, which stores the square of each element of `x` in `out`, and its launcher. A right kernel
# gets 60 points, and a fast one 100. Every time here is **simulated**.

# %%
import numpy as np

import labkit
from labkit import cuda


# %% nbgrader={"grade_id": "kernel", "solution": true}
@cuda.jit
def squares(x, out):
    ### BEGIN SOLUTION
    i = cuda.grid(1)
    if i < x.size:
        out[i] = x[i] * x[i]
    ### END SOLUTION


@labkit.host
def launch_squares(x, out):
    ### BEGIN SOLUTION
    squares[(x.size + 255) // 256, 256](x, out)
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
