"""For each op that the GPU can run, the stock kernels that do it.

A rule takes a `Call` and gives the node's output, or a tuple of them. It raises `UnsupportedError` to hand the node to
the host. A rule for an op that updates a variable sees the variable's value as input 0, and gives the new value.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from types import MappingProxyType
from typing import Any

import numpy as np

from labkit.graph.gpu.values import Call
from labkit.graph.nodes import element_type
from labkit.graph.stock import classifying, convolution, elementwise, matrices, moving, pooling, reductions
from labkit.graph.stock.launching import need
from labkit.simt.runtime import DeviceNDArray

Rule = Callable[[Call], DeviceNDArray | tuple[DeviceNDArray, ...]]


def _need_channels_last(call: Call) -> None:
    need(call.attribute("data_format", "NHWC") == "NHWC", "The stock kernels take channels last (NHWC).")


def _along_y_and_x(call: Call, attribute: str) -> list[int]:
    sizes = call.attribute(attribute)
    need(len(sizes) == 4 and sizes[0] == sizes[3] == 1, "A window may move only along y and x.")
    return list(sizes[1:3])


def _sliding(call: Call) -> tuple[list[int], str]:
    _need_channels_last(call)
    need(set(call.attribute("dilations", [])) <= {1}, "The stock convolutions have no dilation.")
    return _along_y_and_x(call, "strides"), call.attribute("padding")


def _window(call: Call) -> tuple[list[int], list[int], str]:
    strides, padding = _sliding(call)
    return _along_y_and_x(call, "ksize"), strides, padding


def _list(call: Call, index: int) -> list[int]:
    return list(np.ravel(call.numbers(index)).tolist())


def _apply(kernel: Any, call: Call) -> DeviceNDArray:
    return elementwise.apply(kernel, *call.arrays())


def _combine(kernel: Any, call: Call) -> DeviceNDArray:
    first, *others = call.arrays()
    for other in others:
        first = elementwise.combine(kernel, first, other)
    return first


def _reduce(call: Call, *, mean: bool) -> DeviceNDArray:
    x, axes = call.array(0), _list(call, 1)
    need(len({axis % (x.ndim or 1) for axis in axes}) == len(axes), "An axis is named twice.")
    result = reductions.reduce_sum(x, axes, mean=mean)
    if call.attribute("keep_dims", False):
        return result.reshape([1 if {axis, axis - x.ndim} & set(axes) else size for axis, size in enumerate(x.shape)])
    return result


def _bias_add(call: Call) -> DeviceNDArray:
    _need_channels_last(call)
    return elementwise.add_bias(*call.arrays())


def _bias_add_grad(call: Call) -> DeviceNDArray:
    _need_channels_last(call)
    return reductions.reduce_sum(call.array(0), range(call.array(0).ndim - 1))


def _matmul(call: Call) -> DeviceNDArray:
    turns = {name: call.attribute(name, False) for name in ("transpose_a", "transpose_b")}
    return matrices.matmul(call.array(0), call.array(1), **turns)


def _tile(call: Call) -> DeviceNDArray:
    x, times = call.array(0), _list(call, 1)
    need(len(times) == x.ndim, "Tile needs a number for each axis.")
    need(all(1 in pair for pair in zip(x.shape, times, strict=True)), "Only an axis of size 1 can be repeated.")
    return moving.broadcast(x, np.multiply(x.shape, times).tolist())


def _argmax(call: Call) -> DeviceNDArray:
    dtype = element_type(call.node, "output_type") or np.int64
    return reductions.place_of_largest(call.array(0), _list(call, 1)[0], dtype)


_ELEMENT_BY_ELEMENT = {
    "Relu": elementwise.relu,
    "Sigmoid": elementwise.sigmoid,
    "Tanh": elementwise.tanh,
    "Exp": elementwise.exp,
    "Log": elementwise.log,
    "Neg": elementwise.negate,
    "SigmoidGrad": elementwise.sigmoid_grad,
    "TanhGrad": elementwise.tanh_grad,
}
_ARITHMETIC = {
    **dict.fromkeys(("Add", "AddV2", "AddN", "AssignAddVariableOp"), elementwise.add),
    **dict.fromkeys(("Sub", "AssignSubVariableOp"), elementwise.subtract),
    "Mul": elementwise.multiply,
    "RealDiv": elementwise.divide,
}
_RULES: dict[str, Rule] = {
    "Conv2D": lambda call: convolution.convolve(call.array(0), call.array(1), *_sliding(call)),
    "Conv2DBackpropInput": lambda call: convolution.input_gradient(
        _list(call, 0), call.array(1), call.array(2), *_sliding(call)
    ),
    "Conv2DBackpropFilter": lambda call: convolution.filter_gradient(
        call.array(0), _list(call, 1), call.array(2), *_sliding(call)
    ),
    "MaxPool": lambda call: pooling.pool(pooling.max_pool, call.array(0), *_window(call)),
    "AvgPool": lambda call: pooling.pool(pooling.average_pool, call.array(0), *_window(call)),
    "MaxPoolGrad": lambda call: pooling.max_pool_gradient(call.array(0), call.array(2), *_window(call)),
    "AvgPoolGrad": lambda call: pooling.average_pool_gradient(_list(call, 0), call.array(1), *_window(call)),
    "MatMul": _matmul,
    "BiasAdd": _bias_add,
    "BiasAddGrad": _bias_add_grad,
    **{op: partial(_apply, kernel) for op, kernel in _ELEMENT_BY_ELEMENT.items()},
    "ReluGrad": lambda call: elementwise.apply(elementwise.relu_grad, call.array(1), call.array(0)),
    **{op: partial(_combine, kernel) for op, kernel in _ARITHMETIC.items()},
    "Square": lambda call: elementwise.combine(elementwise.multiply, call.array(0), call.array(0)),
    "Sum": partial(_reduce, mean=False),
    "Mean": partial(_reduce, mean=True),
    "ArgMax": _argmax,
    "Softmax": lambda call: classifying.probabilities(call.array(0)),
    "SparseSoftmaxCrossEntropyWithLogits": lambda call: classifying.loss_and_gradient(*call.arrays()),
    "Pad": lambda call: moving.pad(call.array(0), call.numbers(1)),
    "Transpose": lambda call: moving.transpose(call.array(0), _list(call, 1)),
    "BroadcastTo": lambda call: moving.broadcast(call.array(0), _list(call, 1)),
    "Tile": _tile,
    "ResourceApplyGradientDescent": lambda call: elementwise.descend(*call.arrays()),
}
RULES: Mapping[str, Rule] = MappingProxyType(_RULES)
