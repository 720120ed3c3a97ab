# %% [markdown]
# # EAST on the MLU: fuse Split, Sub and Concat

# %%
import numpy as np

import labkit
from labkit import bang

# %% [markdown]
# ## The kernel


# %% nbgrader={"grade_id": "kernel", "solution": true}
@bang.kernel
def sbc(input, output, batch_num):
    ### BEGIN SOLUTION
    for pixel in range(bang.taskId, batch_num * 672 * 1280, bang.taskDim):
        output[3 * pixel] = input[3 * pixel] - 123.68
        output[3 * pixel + 1] = input[3 * pixel + 1] - 116.78
        output[3 * pixel + 2] = input[3 * pixel + 2] - 103.94
    ### END SOLUTION


# %% [markdown]
# ## The operator


# %% nbgrader={"grade_id": "operator", "solution": true}
@bang.host
def launch_sbc(input, output):
    ### BEGIN SOLUTION
    sbc[bang.UNION4, 16](input, output, input.shape[0])
    ### END SOLUTION


@bang.host
def sbc_shape(input):
    ### BEGIN SOLUTION
    return input.shape
    ### END SOLUTION


OPERATOR = {
    ### BEGIN SOLUTION
    "name": "SBC",
    "inputs": {"input": np.float16},
    "outputs": {"output": np.float16},
    "attrs": {},
    "shape": sbc_shape,
    "launch": launch_sbc,
    ### END SOLUTION
}

# %%
labkit.check("sbc-mlu", step="operator")

# %% [markdown]
# ## The model

# %% nbgrader={"grade_id": "model", "solution": true}
QUANTISATION = """
### BEGIN SOLUTION
[config]
quantization_type = int8
### END SOLUTION
"""

GRAPH_EDIT = {
    ### BEGIN SOLUTION
    "remove": ["${split}", "${subs}", "${concat}"],
    "add": [{"name": "sbc", "op": "SBC", "inputs": ["${input}"], "attrs": {}}],
    "rewire": {"${concat}": "sbc"},
    ### END SOLUTION
}

SESSION = {
    ### BEGIN SOLUTION
    "core_num": 16,
    "core_version": "MLU270",
    "precision": "int8",
    ### END SOLUTION
}

# %% [markdown]
# ## Your mark

# %% nbgrader={"grade_id": "labkit-mark", "grade": true, "locked": true, "points": 100}
from labkit.course import Examiner

examiner = Examiner("sbc-mlu")
### BEGIN HIDDEN TESTS
examiner.use_hidden_cases()
### END HIDDEN TESTS
examiner.mark()

# %% [markdown]
# **Question 1.** Why is one fused operator faster than the five that it replaces?

# %% [markdown] nbgrader={"grade_id": "why-fusion", "solution": true, "grade": true, "points": 5}
# Each stock operator reads its input from GDRAM and writes its output back, and Split and Concat move two bytes at a
# time. The fused kernel makes one contiguous pass.
