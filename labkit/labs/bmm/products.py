"""Batched matrix products to test with, whichever machine the kernel is for."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from labkit.labs import Case, KernelExercise, Measure, Reading, generator
from labkit.labs.bmm.problem import PUBLISHED, Problem
from labkit.marking.cases import ERROR_MEASURES
from labkit.marking.exercise import Arrays
from labkit.marking.measures import PUBLIC_SEED
from labkit.models import bert
from labkit.runtime.operator import OperatorRun

SIZES = (1, 2, 9, 10, 63, 127, 128, 255, 256, 512, 513)
LARGEST_K = 3968
SIZES_SEED = f"hidden {PUBLIC_SEED}"
"""Draws the hidden cases' sizes, which are the same in every course. A course's own seed draws only their data."""
reference = PUBLISHED.reference
DEVIATIONS = 4  # in an operand's largest magnitude
FEW_RESULTS = 64
"""A relative error over fewer is at the mercy of a sum that cancels, so there all the terms of a sum get one sign."""

WORST_SHARE = Measure(
    "worst_share", "fraction", "the worst element is off by {} of a typical one's size", per_case=True
)


@dataclass(frozen=True)
class Product:
    """[m, k] times [k, n], for each pair of matrices. A batch axis of length 1 on one side is broadcast."""

    left_batch: tuple[int, int]
    right_batch: tuple[int, int]
    m: int
    n: int
    k: int
    adj_x: bool = False
    """The left operand is stored [k, m]."""
    adj_y: bool = True
    """The right operand is stored [n, k]."""

    @classmethod
    def plain(cls, dim_0: int, dim_1: int, m: int, n: int, k: int) -> Product:
        """As the kernels take it: nothing is broadcast, and the right operand is stored [n, k]."""
        return cls((dim_0, dim_1), (dim_0, dim_1), m, n, k)

    @property
    def shapes(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        left, right = (self.k, self.m) if self.adj_x else (self.m, self.k), (self.n, self.k)
        return (*self.left_batch, *left), (*self.right_batch, *(right if self.adj_y else right[::-1]))

    def __str__(self) -> str:
        left, right = map(list, self.shapes)
        return f"{left} times {right} with adj_x = {self.adj_x} and adj_y = {self.adj_y}"

    def operands(self, seed: int | str, largest: Sequence[float] = (1.0, 1.0)) -> list[np.ndarray]:
        """Halves that are spread like a network's activations, within each operand's `largest` magnitude."""
        chance = generator(seed, f"bmm operands {self}")
        results = math.prod(map(max, self.left_batch, self.right_batch)) * self.m * self.n
        is_fragile = results < FEW_RESULTS or self.k * min(self.m, self.n) < FEW_RESULTS
        arrays = []
        for shape, limit, k_is_last in zip(self.shapes, largest, (not self.adj_x, self.adj_y), strict=True):
            if is_fragile:
                rows = (*shape[:3], 1) if k_is_last else (*shape[:2], 1, shape[3])
                values = chance.uniform(0.3, 0.99, shape) * chance.uniform(0.3, 1, rows) * chance.choice([-1, 1], rows)
            else:
                values = np.clip(chance.standard_normal(shape, np.float32) / DEVIATIONS, -0.99, 0.99)
            arrays.append((values * limit).astype(np.float16))
        return arrays

    def case(self, seed: int | str, hidden: bool = False, timed: bool = False) -> Case:
        """For an operator whose only attributes are the two adjoints."""
        attrs = {"adj_x": self.adj_x, "adj_y": self.adj_y}
        return Case(str(self), functools.partial(self.operands, seed), hidden, timed, attrs)


OPERATOR_PRODUCTS = (
    Product.plain(2, 2, 9, 10, 63),
    Product((1, 2), (1, 2), 63, 127, 10, adj_y=False),
    Product((2, 1), (2, 1), 10, 9, 127, adj_x=True),
    Product((1, 2), (1, 2), 63, 63, 63, adj_x=True, adj_y=False),  # square, so that no shape gives an adjoint away
    Product((2, 3), (1, 3), 9, 10, 63),
    Product((2, 1), (1, 3), 10, 63, 9, adj_y=False),
)
"""Between them: each pair of adjoints, and broadcasting on each side and each axis."""


def drawn_operator_products(seed: int | str) -> list[Product]:
    """One for each pair of adjoints, each with a different kind of broadcasting."""
    chance = generator(seed, "bmm operator products")
    batches = [((1, 2), (2, 1)), ((2, 2), (1, 1)), ((1, 1), (1, 2)), ((2, 1), (2, 1))]
    products = []
    for index, batch in enumerate(chance.permutation(len(batches))):
        m, n, k = (int(size) for size in chance.permutation([chance.choice(SIZES[-4:]), *chance.choice(SIZES[:7], 2)]))
        left, right = batches[batch]
        products.append(Product(left, right, m, n, k, adj_x=index >= 2, adj_y=index % 2 == 0))
    return products


def drawn_plain_products(seed: int | str) -> list[Product]:
    """One of each kind of shape."""
    chance = generator(seed, "bmm plain products")
    small, middle, large, ragged = SIZES[:4], SIZES[4:7], SIZES[7:], (9, 10, 63, 127, 255, 513)
    kinds = (  # what each of dim_0, dim_1, m, n and k may be
        ((9, 10), (2, 9, 10), small, small, SIZES[:7]),
        ((2,), (9, 10), middle, middle, ragged[:4]),
        ((1, 2), (2,), large, small, ragged),
        ((2,), (1, 2), small, large, SIZES),
        ((1,), (1, 2), (513,), (255, 513), ragged),
        ((1, 2), (9,), middle, large, ragged[:4]),
        ((1,), (2,), middle, middle, range(1025, LARGEST_K)),
        ((1,), (1,), middle, large, (LARGEST_K,)),
    )
    return [Product.plain(*(int(chance.choice(sizes)) for sizes in kind)) for kind in kinds]


def bert_products(batch: int = bert.BATCH) -> list[Product]:
    """The two that each layer of BERT-base has: queries times keys, and shares times values."""
    sizes, tokens = bert.Architecture(), bert.WINDOWING.seq_length
    scores = Product.plain(batch, sizes.num_attention_heads, tokens, tokens, sizes.head_size)
    return [scores, replace(scores, n=sizes.head_size, k=tokens, adj_y=False)]


class Multiplication(KernelExercise):
    """What the lab asks on both machines."""

    subject = "bmm"
    first_step = "Begin with the kernel bmm. Make it right first, then fast."
    tolerance: float | None = None
    case_measures = (*ERROR_MEASURES, WORST_SHARE)

    def __init__(self, problem: Problem = PUBLISHED) -> None:
        self.problem = problem

    def timed_case(self, product: Product, seed: str) -> Case:
        """A hidden one."""
        return self.problem.posed(product.case(seed, hidden=True, timed=True))

    def expected(self, case: Case, inputs: Arrays) -> list[np.ndarray]:
        return [self.problem.reference(inputs, case.attrs)]

    def diagnose(self, case: Case, inputs: Arrays, outputs: Arrays) -> str:
        return self.problem.diagnose(inputs, case.attrs, outputs[0]) or self.diagnose_product(
            case, self.problem.operands(inputs), self.problem.product_in(outputs[0])
        )

    def diagnose_product(self, case: Case, inputs: Arrays, actual: np.ndarray) -> str:
        """As `diagnose`, for the plain product inside the operator."""
        raise NotImplementedError

    def compare(self, case: Case, inputs: Arrays, expected: Arrays, run: OperatorRun) -> dict[str, Reading]:
        """One wrong row would hide in diff1, so the worst element is held against the result's root mean square."""
        readings = super().compare(case, inputs, expected, run)
        worst, size = readings["worst_error"], math.sqrt(np.square(expected[0], dtype=np.float64).mean())
        return readings | {"worst_share": replace(worst, value=worst.value / size)}

    def fewest_cycles(self, inputs: Arrays, outputs: Arrays, device: Any) -> float:
        """The longer of moving each tensor once and keeping every multiplier busy."""
        multiply_adds = outputs[0].size * math.prod(inputs[0].shape[2:]) / outputs[0].shape[2]
        rate = device.int16_mac_rate * device.cores if self.machine == "mlu" else device.peak_flops / 2
        return max(super().fewest_cycles(inputs, outputs, device), multiply_adds / rate)
