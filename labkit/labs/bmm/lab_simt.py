"""The BERT lab on the GPU: BatchMatMulV2 on halves, summed in float32."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from labkit.labs import Case, Lab, generator
from labkit.labs.bmm.exact_match import ExactMatch
from labkit.labs.bmm.problem import ALIKE, PUBLISHED, BmmWorkbench, Problem, as_multiplied
from labkit.labs.bmm.products import LARGEST_K, OPERATOR_PRODUCTS, SIZES, SIZES_SEED, Multiplication, Product
from labkit.labs.bmm.workload import Workload
from labkit.marking.cases import VISIBLE_SEED, errors
from labkit.marking.model_steps import Declare, Edit
from labkit.models.workbench import GpuWorkbench

SCORED_QUESTIONS = {"builtin": 4, "full": 8}
TIMED = Product.plain(1, 4, 128, 128, 64)
"""Queries times keys, for four of BERT-base's heads."""
WORKLOAD = {
    "BERT's queries times keys": TIMED,
    "its shares times values": Product((2, 2), (2, 2), 128, 64, 128, adj_y=False),
    "a ragged product": Product((2, 2), (2, 2), 110, 125, 78, adj_y=False),
}
"""Each has about 4.2 million multiply-adds."""
LARGEST_TIMED_ERROR = 1e-4
"""Sums in float32 stay under a hundredth of this. Sums in half are ten times over it."""
VISIBLE = (  # easiest first, so that the first to fail has one cause
    Product.plain(1, 1, 64, 64, 64),
    Product.plain(1, 1, 9, 10, 63),
    Product.plain(1, 1, 1, 1, 1),
    *OPERATOR_PRODUCTS,
    Product.plain(1, 1, 9, 10, LARGEST_K),
)


class BertOnGpu(GpuWorkbench, BmmWorkbench):
    def __init__(self, edition: str, model: str | None = None, problem: Problem = PUBLISHED) -> None:
        super().__init__(edition, model, problem)
        self.score_only(SCORED_QUESTIONS[edition])


def drawn_products(seed: int | str) -> list[Product]:
    """One side is long and ragged, and the others short, which keeps the simulation quick. Each side has a turn."""
    chance = generator(seed, "bmm products on the GPU")
    batches = [((1, 2), (2, 1)), ((2, 1), (1, 1)), ((1, 1), (1, 2)), ((2, 1), (2, 1))]
    products = []
    for index, (batch, long_side) in enumerate(zip(chance.permutation(4), chance.permutation(4) % 3, strict=True)):
        m, n, k = np.roll([chance.choice((127, 255, 513)), *chance.choice(SIZES[1:4], 2)], long_side).tolist()
        left, right = batches[batch]
        products.append(Product(left, right, m, n, k, adj_x=index >= 2, adj_y=index % 2 == 0))
    return products


class Bmm(Multiplication):
    launcher = "launch_bmm"
    timed_work = "four products of 128 x 128 x 64"
    small_case_divisor = 10

    def cases(self, seed: int | str) -> list[Case]:
        secret = f"hidden {seed}"
        cases = [
            *(product.case(VISIBLE_SEED, timed=product == TIMED) for product in (*VISIBLE, TIMED)),
            *(
                product.case(secret, hidden=True, timed=product == TIMED)
                for product in (*drawn_products(SIZES_SEED), TIMED)
            ),
        ]
        return list(map(self.problem.posed, cases))

    def diagnose_product(self, case: Case, inputs: Sequence[np.ndarray], actual: np.ndarray) -> str:
        left, right = as_multiplied(inputs, case.attrs)
        k = left.shape[3]
        if not np.isfinite(actual).all():
            return "Some results are infinite or NaN. Start each sum at np.float32(0), and pad the tiles with zeros."

        def alike(guess: np.ndarray) -> bool:
            return errors(actual, np.broadcast_to(guess, actual.shape)).diff2 <= ALIKE

        if alike(left @ right):
            return "The results are close, but too coarse. Multiply and add in float32, and round to half only once."
        if not actual.any():
            return "The result is all zeros. Check that the loop over k runs, and that its total is what you store."
        if alike((left @ right).mT.reshape(actual.shape)):
            return "The result is transposed. Its row is the left matrix's, and its column the right one's."
        if any(alike(a @ b) for a, b in ((left, right.mT.reshape(right.shape)), (left.mT.reshape(left.shape), right))):
            return (
                "One operand was read the wrong way round. Left is stored [m, k], or [k, m] with adj_x. "
                "Right is stored [k, n], or [n, k] with adj_y."
            )
        for depth in (1, 8, 16, 32, 64):
            last = (k - 1) // depth * depth
            if last and alike(left[..., :last] @ right[..., :last, :]):
                return "The tail of each sum is lost. Go on to the last, shorter tile, and pad it with zeros."
            if last and alike(left[..., last:] @ right[..., last:, :]):
                return "Only the last step of each sum is kept. Set the total to zero before the loop, and use +=."
        if actual.size > actual[0, 0].size and errors(actual[0, 0], left[0, 0] @ right[0, 0]).diff2 <= ALIKE:
            return "The first matrix is right, and later ones are not. Pick each tensor's matrix with matrix_of."
        return (
            "The results do not follow from the operands. Check each tile's row and column where it is loaded and "
            "where it is read, and that whatever lies beyond a matrix's edge is loaded as zero."
        )


def lab(problem: Problem) -> Lab:
    kernel = Bmm(problem)
    operator = Declare(kernel, "GPUBatchMatMulV2", ["float16", "float16"], ["float16"], ["adj_x", "adj_y"])
    return Lab(
        "shared tiles, bank conflicts and register blocking",
        [kernel],
        needs=["sbc-simt"],
        hours=5,
        week=10,
        weight=1.2,
        bench=functools.partial(BertOnGpu, problem=problem),
        problem=problem,
        variants=lambda random: lab(Problem.drawn(random)),
        model=[Workload(kernel, WORKLOAD, LARGEST_TIMED_ERROR), operator, Edit(operator, "F1"), ExactMatch()],
        steps={
            "kernel": ("diff1", "worst_share", "inputs_unchanged"),
            "operator": ("operator_declared",),
            "graph": ("in_graph", "relative_accuracy"),
        },
    )


LAB = lab(PUBLISHED)
