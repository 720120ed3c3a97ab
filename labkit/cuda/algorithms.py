"""``cuda.reduce`` and ``vectorize``: kernels that are built round a function of single numbers."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from labkit.cuda.decorators import jit
from labkit.errors import LabkitError
from labkit.languages.numba_cuda.intrinsics import NAMES
from labkit.simt import runtime
from labkit.simt.runtime import DeviceNDArray

THREADS = 128
MOST_BLOCKS = 64

grid, gridsize, shared, syncthreads = (NAMES[name] for name in ("grid", "gridsize", "shared", "syncthreads"))
threadIdx, blockIdx = NAMES["threadIdx"], NAMES["blockIdx"]


@jit
def _reduce(combine: Any, data: Any, results: Any, firsts: Any) -> None:
    """Each block combines its share of the data, and then what ``firsts`` holds."""
    tile, thread, start = shared.array(THREADS, data.dtype), threadIdx.x, grid(1)
    if start < data.size:
        total = data[start]
        for i in range(start + gridsize(1), data.size, gridsize(1)):
            total = combine(total, data[i])
        tile[thread] = total
    half = THREADS // 2
    while half:
        syncthreads()
        if thread < half and start + half < data.size:
            tile[thread] = combine(tile[thread], tile[thread + half])
        half //= 2
    if thread == 0:
        results[blockIdx.x] = combine(firsts[0], tile[0]) if firsts else tile[0]


class Reduce:
    """Combines the elements of an array with a function of two numbers, in no fixed order."""

    def __init__(self, functor: Callable[..., Any]) -> None:
        self._combine = jit(functor, device=True)

    def __call__(self, arr: Any, size: int | None = None, res: Any = None, init: Any = 0, stream: Any = 0) -> Any:
        """Gives the result, or else leaves it in ``res[0]`` on the card."""
        if arr.ndim != 1:
            raise TypeError(f"A reduction takes an array with one axis, but this has {arr.ndim}.")
        data, first = runtime.to_device(arr[:size], stream), arr.dtype.type(init)
        if not data.size:
            return first
        blocks = min(math.ceil(data.size / THREADS), MOST_BLOCKS)
        partials, total = runtime.device_array(blocks, data.dtype), runtime.device_array(1, data.dtype)
        _reduce[blocks, THREADS, stream](self._combine, data, partials, ())
        _reduce[1, THREADS, stream](self._combine, partials, total if res is None else res, (first,))
        return total[0] if res is None else None


@jit
def _map(function: Any, inputs: Any, out: Any, steps: Any) -> None:
    i = grid(1)
    if i < out.size:
        index = i if out.ndim == 1 else tuple(i // step % size for step, size in zip(steps, out.shape, strict=True))
        out[index] = function(*[each[index] for each in inputs])


class Ufunc:
    """What ``vectorize(signatures, target="cuda")`` makes. Its arguments are broadcast as NumPy's are."""

    def __init__(self, function: Callable[..., Any], signatures: Any) -> None:
        self._function = jit(signatures, device=True)(function)
        self.__name__, self.__doc__ = function.__name__, function.__doc__
        if not all(hasattr(kind, "dtype") for each in self._function.signatures or [[None]] for kind in each):
            raise LabkitError('For the GPU, vectorize needs signatures of numbers, such as ["float32(float32)"].')

    def __call__(self, *given: Any, out: Any = None, stream: Any = 0) -> Any:
        """The result stays on the card if an argument is there."""
        result, *kinds = self._signature(given)
        inputs = [
            runtime.to_device(each if isinstance(each, DeviceNDArray) else np.asarray(each, kind), stream)
            for each, kind in zip(given, kinds, strict=True)
        ]
        shape = np.broadcast_shapes(*(each.shape for each in inputs))
        if out is not None and out.shape != shape:
            raise ValueError(f"The result has the shape {shape}, but out has {out.shape}.")
        target = (
            out if isinstance(out, DeviceNDArray) else runtime.device_array(shape, result if out is None else out.dtype)
        )
        arrays = [each.viewed_as(np.broadcast_to(each.contents, shape)) for each in (*inputs, target)]
        if all(each.is_c_contiguous() for each in arrays):
            arrays = [each.ravel() for each in arrays]
        steps = tuple(math.prod(shape[axis + 1 :]) for axis in range(arrays[-1].ndim))
        _map.forall(target.size, stream=stream)(self._function, tuple(arrays[:-1]), arrays[-1], steps)
        if target is out or (out is None and any(isinstance(each, DeviceNDArray) for each in given)):
            return target
        return target.copy_to_host(out, stream)[()] if out is None else target.copy_to_host(out, stream)

    def reduce(self, arg: Any, stream: Any = 0) -> Any:
        return Reduce(self._function)(arg[1:], init=arg[0], stream=stream)

    def _signature(self, given: tuple[Any, ...]) -> list[np.dtype]:
        """As in Numba, an array must have exactly the declared type. A Python number takes any type of its kind."""
        for signature in self._function.signatures:
            result, *kinds = (each.dtype for each in signature)
            if len(kinds) == len(given) and all(map(_suits, given, kinds)):
                return [result, *kinds]
        types = ", ".join(str(getattr(each, "dtype", type(each).__name__)) for each in given)
        raise TypeError(f"{self.__name__} has no signature for ({types}). Convert the arguments, or add one.")


def _suits(argument: Any, kind: np.dtype) -> bool:
    if isinstance(argument, np.ndarray | DeviceNDArray) and argument.ndim:
        return bool(argument.dtype == kind)
    return bool(np.can_cast(np.asarray(argument).dtype, kind, "same_kind"))


def vectorize(ftylist_or_function: Any = (), *, target: str = "cpu", **options: Any) -> Any:
    """Numba's ``vectorize``, with ``target="cuda"`` on the simulated GPU."""
    if target != "cuda":
        import numba  # It is slow to import.

        return numba.vectorize(ftylist_or_function, target=target, **options)
    listed = list(ftylist_or_function) if isinstance(ftylist_or_function, list | tuple) else [ftylist_or_function]
    return lambda function: Ufunc(function, listed)
