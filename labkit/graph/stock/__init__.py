"""The stock kernels of the simulated GPU: what a small neural network needs to infer and to train, in float32.

Each module has ``@cuda.jit`` kernels, and functions that check shapes, choose a grid and return new device arrays.

    from labkit import cuda
    from labkit.graph import stock

    with stock.recording() as launches:
        features = stock.convolution.convolve(cuda.to_device(images), cuda.to_device(filters))
        features = stock.elementwise.apply(stock.elementwise.relu, features)
"""

from labkit.graph.stock import classifying, convolution, elementwise, matrices, moving, pooling, reductions
from labkit.graph.stock.launching import UnsupportedError, launch, record, recording
from labkit.simt.kernel import GpuKernel

KERNELS = {
    name: kernel
    for module in (convolution, pooling, matrices, elementwise, reductions, classifying, moving)
    for name, kernel in vars(module).items()
    if isinstance(kernel, GpuKernel)
}

__all__ = [
    "KERNELS",
    "UnsupportedError",
    "classifying",
    "convolution",
    "elementwise",
    "launch",
    "matrices",
    "moving",
    "pooling",
    "record",
    "recording",
    "reductions",
]
