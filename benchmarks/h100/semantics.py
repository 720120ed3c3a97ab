"""Kernels on awkward values, whose raw outputs in semantics.json show what Numba does on a real card.

The source is plain numba.cuda. Each entry of CASES builds (kernel, grid, block, args), and args[0] is the output.
Thread i fills row i of the output from the i-th inputs, with one column for each expression.
"""

import itertools
import math
from functools import partial

import numpy as np
from inputs import ints
from numba import cuda

ALL_LANES = 0xFFFFFFFF
INTEGERS = (0, 1, -1, 3, -7, 31, 32, 64, 65, 2**31 - 1, -(2**31), 2**63 - 1, -(2**63))
FLOATS = (0.0, -0.0, 0.1, 1.0, -1.5, 2.5, -7.3, 300.7, 3e9, -1e20, math.inf, -math.inf, math.nan)


@cuda.jit
def integer_arithmetic(out, first, second):
    i = cuda.grid(1)
    a, b = first[i], second[i]
    out[i, 0] = a + b
    out[i, 1] = a - b
    out[i, 2] = a * b
    out[i, 3] = a // b
    out[i, 4] = a % b
    out[i, 5] = a < b
    out[i, 6] = min(a, b)
    out[i, 7] = -a
    out[i, 8] = abs(a)


@cuda.jit
def integer_bits(out, first, second):
    i = cuda.grid(1)
    a, b = first[i], second[i]
    out[i, 0] = a << b
    out[i, 1] = a >> b
    out[i, 2] = a & b
    out[i, 3] = a ^ b
    out[i, 4] = ~a
    out[i, 5] = cuda.popc(a)
    out[i, 6] = cuda.clz(a)
    out[i, 7] = cuda.ffs(a)


@cuda.jit
def reversed_bits(out, first):
    i = cuda.grid(1)
    out[i, 0] = cuda.brev(np.uint32(first[i]))
    out[i, 1] = cuda.brev(np.uint64(first[i]))


@cuda.jit
def integer_powers(out, first, second):
    i = cuda.grid(1)
    out[i, 0] = first[i] ** second[i]
    out[i, 1] = first[i] ** 2
    out[i, 2] = first[i] / second[i]


@cuda.jit
def float_to_integer(out, first):
    i = cuda.grid(1)
    a = first[i]
    out[i, 0] = np.int32(a)
    out[i, 1] = np.int64(a)
    out[i, 2] = np.uint32(a)
    out[i, 3] = np.uint64(a)
    out[i, 4] = np.uint8(a)
    out[i, 5] = np.int16(a)
    out[i, 6] = int(a)
    out[i, 7] = round(a)
    out[i, 8] = math.floor(a)
    out[i, 9] = math.ceil(a)
    out[i, 10] = bool(a)


@cuda.jit
def float_arithmetic(out, first, second):
    i = cuda.grid(1)
    a, b = first[i], second[i]
    out[i, 0] = a / b
    out[i, 1] = a // b
    out[i, 2] = a % b
    out[i, 3] = a**b
    out[i, 4] = min(a, b)
    out[i, 5] = max(a, b)
    out[i, 6] = a != b
    out[i, 7] = a**2
    out[i, 8] = math.fmod(a, b)


@cuda.jit
def half_arithmetic(out, first, second):
    i = cuda.grid(1)
    a, b = first[i], second[i]
    out[i, 0] = a + b
    out[i, 1] = a - b
    out[i, 2] = a * b
    out[i, 3] = a / b
    out[i, 4] = a < b
    out[i, 5] = a != b
    out[i, 6] = -a
    out[i, 7] = abs(a)


@cuda.jit
def half_mixes(out, first, second):
    i = cuda.grid(1)
    a, b = first[i], second[i]
    out[i, 0] = a * np.float32(b)
    out[i, 1] = a * 0.1
    out[i, 2] = a * 3
    out[i, 3] = a + np.int8(3)
    out[i, 4] = a * b + a
    out[i, 5] = np.float16(np.float32(a) * np.float32(1.1))
    out[i, 6] = np.int32(a * b)
    out[i, 7] = max(a, b)


@cuda.jit
def contraction(out, first, second, third):
    """Every column has operands of its own, so that no product is shared between two of them."""
    i = cuda.grid(1)
    a, b, c = first[i], second[i], third[i]
    out[i, 0] = a[0] * b[0] + c[0]
    out[i, 1] = a[1] * b[1] - c[1]
    out[i, 2] = c[2] - a[2] * b[2]
    out[i, 3] = a[3] * b[3] + c[3] * a[0]
    out[i, 4] = a[4] * b[4] - c[4] * a[0]
    used_twice = a[5] * b[5]
    out[i, 5] = used_twice + c[5]
    out[i, 6] = used_twice
    out[i, 7] = cuda.fma(a[7], b[7], c[7])


@cuda.jit
def library(out, first):
    i = cuda.grid(1)
    a = first[i]
    out[i, 0] = math.sqrt(a)
    out[i, 1] = math.exp(a)
    out[i, 2] = math.log(a)
    out[i, 3] = math.sin(a)
    out[i, 4] = math.cos(a)
    out[i, 5] = math.tanh(a)
    out[i, 6] = math.erf(a)
    out[i, 7] = round(a, 1)


@cuda.jit
def shuffles(out):
    i = cuda.grid(1)
    value = np.int32(100 + i)
    out[i, 0] = cuda.shfl_sync(ALL_LANES, value, 35)
    out[i, 1] = cuda.shfl_sync(ALL_LANES, value, i - 2)
    out[i, 2] = cuda.shfl_up_sync(ALL_LANES, value, 5)
    out[i, 3] = cuda.shfl_down_sync(ALL_LANES, value, 5)
    out[i, 4] = cuda.shfl_up_sync(ALL_LANES, value, 33)
    out[i, 5] = cuda.shfl_down_sync(ALL_LANES, value, 33)
    out[i, 6] = cuda.shfl_xor_sync(ALL_LANES, value, 37)
    out[i, 7] = cuda.shfl_xor_sync(ALL_LANES, (i << 40) - 1, 3)


@cuda.jit
def votes(out):
    """The block's second warp is partial."""
    i = cuda.grid(1)
    present = cuda.activemask()
    out[i, 0] = present
    out[i, 1] = cuda.ballot_sync(present, i % 3 == 1)
    out[i, 2] = cuda.all_sync(present, i < 36)
    out[i, 3] = cuda.any_sync(present, i == 36)
    out[i, 4] = cuda.syncthreads_count(np.int32(i % 3 == 1))
    out[i, 5] = cuda.syncthreads_and(np.int32(i < 36))
    out[i, 6] = cuda.syncthreads_or(np.int32(i == 36))
    if i & 1:
        out[i, 7] = cuda.activemask()
        out[i, 8] = cuda.ballot_sync(present & 0xAAAAAAAA, i > 8)
    if i % 4 == 0:
        return
    out[i, 9] = cuda.ballot_sync(present & 0xEEEEEEEE, True)


@cuda.jit
def integer_atomics(out, cells, operands):
    """The first half of a row is what each atomic returned, and the second half what it left."""
    i = cuda.grid(1)
    row, operand = cells[i], operands[i]
    out[i, 0] = cuda.atomic.add(row, 0, operand)
    out[i, 1] = cuda.atomic.sub(row, 1, operand)
    out[i, 2] = cuda.atomic.max(row, 2, operand)
    out[i, 3] = cuda.atomic.min(row, 3, operand)
    out[i, 4] = cuda.atomic.xor(row, 4, operand)
    out[i, 5] = cuda.atomic.exch(row, 5, operand)
    out[i, 6] = cuda.atomic.cas(row, 6, 3, operand)
    out[i, 7] = cuda.atomic.inc(row, 7, operand)
    out[i, 8] = cuda.atomic.dec(row, 8, operand)
    for k in range(9):
        out[i, 9 + k] = row[k]


@cuda.jit
def float_atomics(out, cells, operands):
    i = cuda.grid(1)
    row, operand = cells[i], operands[i]
    out[i, 0] = cuda.atomic.add(row, 0, operand)
    out[i, 1] = cuda.atomic.max(row, 1, operand)
    out[i, 2] = cuda.atomic.min(row, 2, operand)
    out[i, 3] = cuda.atomic.nanmax(row, 3, operand)
    out[i, 4] = cuda.atomic.nanmin(row, 4, operand)
    for k in range(5):
        out[i, 5 + k] = row[k]


@cuda.jit
def atomic_order(out, counters):
    """The order in which the lanes of one warp take their turns at one address."""
    in_shared = cuda.shared.array(1, np.int32)
    i = cuda.grid(1)
    if i == 0:
        in_shared[0] = 0
    cuda.syncthreads()
    out[i, 0] = cuda.atomic.add(counters, 0, 1)
    out[i, 1] = cuda.atomic.exch(counters, 1, i)
    out[i, 2] = cuda.atomic.add(in_shared, 0, 1)


def typed(values, dtype):
    with np.errstate(over="ignore"):
        return np.array(values).astype(dtype)


def table(kernel, columns, dtype, *inputs, rows=None):
    rows = rows or len(inputs[0])
    return kernel, 1, rows, [np.zeros((rows, columns), dtype), *inputs]


def pairs(values, first_type, second_type):
    first, second = zip(*itertools.product(values, repeat=2), strict=True)
    return typed(first, first_type), typed(second, second_type)


def on_pairs(kernel, columns, dtype, values, first_type, second_type):
    return table(kernel, columns, dtype, *pairs(values, first_type, second_type))


def atomics_case(kernel, atomics, values, dtype):
    before, operands = pairs(values, dtype, dtype)
    return table(kernel, 2 * atomics, dtype, np.repeat(before[:, None], atomics, axis=1), operands)


def inexact(shape, salt, dtype):
    return ((ints(shape, 20011, salt) - 10005) / 997).astype(dtype)


def contraction_case(dtype):
    return table(contraction, 8, dtype, *(inexact((32, 8), salt, dtype) for salt in range(3)))


TYPE_PAIRS = ("int32", "int32"), ("int64", "int64"), ("int32", "uint32"), ("uint32", "uint32"), ("uint64", "uint64")
CASES = {
    **{
        f"{kernel.py_func.__name__}_{a}_{b}": partial(on_pairs, kernel, columns, np.int64, INTEGERS, a, b)
        for kernel, columns in ((integer_arithmetic, 9), (integer_bits, 8))
        for a, b in TYPE_PAIRS
    },
    "integer_arithmetic_int8_uint8": partial(on_pairs, integer_arithmetic, 9, np.int64, INTEGERS, "int8", "uint8"),
    "integer_arithmetic_uint64_int64": partial(
        on_pairs, integer_arithmetic, 9, np.float64, INTEGERS, "uint64", "int64"
    ),
    "reversed_bits": lambda: table(reversed_bits, 2, np.uint64, typed(INTEGERS, np.int64)),
    "integer_powers": partial(on_pairs, integer_powers, 3, np.float64, (0, 1, -1, 2, -3, 41), "int64", "int64"),
    "float32_to_integer": lambda: table(float_to_integer, 11, np.int64, typed(FLOATS, np.float32)),
    "float64_to_integer": lambda: table(float_to_integer, 11, np.int64, typed(FLOATS, np.float64)),
    "float32_arithmetic": partial(on_pairs, float_arithmetic, 9, np.float64, FLOATS, "float32", "float32"),
    "float64_arithmetic": partial(on_pairs, float_arithmetic, 9, np.float64, FLOATS, "float64", "float64"),
    "half_arithmetic": partial(on_pairs, half_arithmetic, 8, np.float64, FLOATS, "float16", "float16"),
    "half_mixes": lambda: table(half_mixes, 8, np.float64, inexact(32, 0, np.float16), inexact(32, 1, np.float16)),
    "contraction_float32": partial(contraction_case, np.float32),
    "contraction_float64": partial(contraction_case, np.float64),
    "library_float32": lambda: table(library, 8, np.float64, inexact(32, 0, np.float32)),
    "library_float64": lambda: table(library, 8, np.float64, inexact(32, 0, np.float64)),
    "shuffles": lambda: table(shuffles, 8, np.int64, rows=32),
    "votes": lambda: table(votes, 10, np.int64, rows=40),
    "integer_atomics": partial(atomics_case, integer_atomics, 9, (0, 1, 3, 7, -1), np.uint32),
    "float_atomics": partial(atomics_case, float_atomics, 5, (0.0, -0.0, 1.5, 1e-40, math.nan), np.float32),
    "atomic_order": lambda: table(atomic_order, 3, np.int32, np.zeros(2, np.int32), rows=32),
}
