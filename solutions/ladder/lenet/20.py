"""The two kernels that work element by element."""

import numpy as np

from labkit import cuda


@cuda.jit
def relu_backward(outputs, gradient, result):
    i = cuda.grid(1)
    if i < result.size:
        result[i] = gradient[i] if outputs[i] > 0 else np.float32(0)


@cuda.jit
def descend(weights, rate, gradient, result):
    i = cuda.grid(1)
    if i < result.size:
        result[i] = weights[i] - rate[0] * gradient[i]
