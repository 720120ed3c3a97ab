"""Kernels that work element by element: activations and their gradients, arithmetic, and a step of SGD."""

# mypy: allow-untyped-defs

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from labkit import cuda
from labkit.graph.stock.launching import ONE, ZERO, floats, for_each, need, need_floats, need_shape
from labkit.graph.stock.moving import four_axes, position
from labkit.simt.runtime import DeviceNDArray


@cuda.jit
def relu(x, result):
    i = cuda.grid(1)
    if i < result.size:
        value = x[i]
        result[i] = cuda.selp(value < ZERO, ZERO, value)  # A NaN stays, so that a run that diverges shows it.


@cuda.jit
def sigmoid(x, result):
    i = cuda.grid(1)
    if i < result.size:
        result[i] = ONE / (ONE + math.exp(-x[i]))


@cuda.jit
def tanh(x, result):
    i = cuda.grid(1)
    if i < result.size:
        result[i] = math.tanh(x[i])


@cuda.jit
def exp(x, result):
    i = cuda.grid(1)
    if i < result.size:
        result[i] = math.exp(x[i])


@cuda.jit
def log(x, result):
    i = cuda.grid(1)
    if i < result.size:
        result[i] = math.log(x[i])


@cuda.jit
def negate(x, result):
    i = cuda.grid(1)
    if i < result.size:
        result[i] = -x[i]


def _backward(formula: Any) -> Any:
    """The kernel for an activation's gradient, from a formula that needs only the activation's own result, y."""
    through = cuda.jit(device=True)(formula)

    def backward(y, gradient, result):
        i = cuda.grid(1)
        if i < result.size:
            result[i] = through(y[i], gradient[i])

    return _named(backward, formula)


def _optimiser(formula: Any) -> Any:
    """The kernel for one step of training, from a formula for one weight."""
    updated = cuda.jit(device=True)(formula)

    def step(weights, rate, gradient, result):
        i = cuda.grid(1)
        if i < result.size:
            result[i] = updated(weights[i], rate[0], gradient[i])

    return _named(step, formula)


def _named(function: Any, formula: Any) -> Any:
    kernel = cuda.jit(function)
    kernel.__name__ = name = formula.__name__
    kernel.definition.location = replace(kernel.definition.location, function=name)  # Profiles name a launch by it.
    return kernel


@_backward
def relu_grad(y, gradient):
    return cuda.selp(y > ZERO, gradient, ZERO)


@_backward
def sigmoid_grad(y, gradient):
    return gradient * y * (ONE - y)


@_backward
def tanh_grad(y, gradient):
    return gradient * (ONE - y * y)


@cuda.jit
def add(a, b, result):
    i = cuda.grid(1)
    if i < result.size:
        at = position(i, result)
        result[at] = a[at] + b[at]


@cuda.jit
def subtract(a, b, result):
    i = cuda.grid(1)
    if i < result.size:
        at = position(i, result)
        result[at] = a[at] - b[at]


@cuda.jit
def multiply(a, b, result):
    i = cuda.grid(1)
    if i < result.size:
        at = position(i, result)
        result[at] = a[at] * b[at]


@cuda.jit
def divide(a, b, result):
    i = cuda.grid(1)
    if i < result.size:
        at = position(i, result)
        result[at] = a[at] / b[at]


@cuda.jit
def bias_add(x, bias, result):
    i = cuda.grid(1)
    if i < result.size:
        result[i] = x[i] + bias[i % bias.size]


@_optimiser
def sgd(weight, rate, gradient):
    return weight - rate * gradient


def apply(kernel: Any, *arrays: DeviceNDArray) -> DeviceNDArray:
    """An activation, its gradient, `exp`, `log` or `negate`, on arrays of one shape."""
    need_floats(*arrays)
    for other in arrays:
        need_shape(other, arrays[0].shape)
    return _flat(kernel, *arrays)


def combine(kernel: Any, a: DeviceNDArray, b: DeviceNDArray) -> DeviceNDArray:
    """`add`, `subtract`, `multiply` or `divide`, with NumPy's broadcasting."""
    need_floats(a, b)
    ndim = max(a.ndim, b.ndim)
    result = floats(np.max([(1,) * (ndim - each.ndim) + each.shape for each in (a, b)], axis=0).tolist())
    for_each(kernel, result.size, *(four_axes(each, result.shape) for each in (a, b, result)))
    return result


def add_bias(x: DeviceNDArray, bias: DeviceNDArray) -> DeviceNDArray:
    """Along the last axis."""
    need_floats(x, bias)
    need(x.ndim >= 2, f"The shape {x.shape} has no axis of channels.")
    need_shape(bias, x.shape[-1:])
    return _flat(bias_add, x, bias)


def descend(weights: DeviceNDArray, rate: DeviceNDArray, gradient: DeviceNDArray) -> DeviceNDArray:
    """The weights after one step. They are a new array, as other kernels may still need the old ones."""
    need_floats(weights, rate, gradient)
    need_shape(rate, ())
    need_shape(gradient, weights.shape)
    return _flat(sgd, weights, rate, gradient)


def _flat(kernel: Any, *arrays: DeviceNDArray) -> DeviceNDArray:
    result = floats(arrays[0].shape)
    for_each(kernel, result.size, *(each.ravel() for each in (*arrays, result)))
    return result
