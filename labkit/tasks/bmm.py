"""The BERT lab: BatchMatMulV2 in int16 on the matrix unit."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from labkit import bang
from labkit.graph.rounding import largest_integer
from labkit.mlu.device import MluDevice
from labkit.mlu.intrinsics import TaskType
from labkit.models import bert
from labkit.runtime.operator import OperatorRun, run_launcher
from labkit.tasks import bmm_cases, bmm_diagnosis
from labkit.tasks.bert_workbench import FORMAT_ROLES, BertWorkbench
from labkit.tasks.bmm_cases import LARGEST_K, Product
from labkit.tasks.common.cases import Case, generator
from labkit.tasks.common.task import Attempt, Conditions, Measure, Reading
from labkit.tasks.mlu.task import MluTask

if TYPE_CHECKING:
    from labkit.loading import Module

KERNEL_PARAMETERS = ("left", "right", "dst", "dim_0", "dim_1", "m", "n", "k", *FORMAT_ROLES)
VISIBLE_SEED = "visible"

TIMED = Product.plain(2, 2, 512, 512, 512)
VISIBLE = (  # easiest first, so that the first to fail has one cause
    (Product.plain(1, 1, 64, 64, 64), 4),
    (Product.plain(1, 1, 9, 10, 127), 4),
    (Product.plain(2, 9, 10, 63, 128), 16),
    (Product.plain(1, 1, 128, 128, 128), 16),
    (Product.plain(1, 1, 1, 1, 1), 16),
    (Product.plain(2, 10, 63, 127, 10), 4),
    (Product.plain(1, 5, 513, 255, 63), 16),
    (Product.plain(1, 2, 127, 513, LARGEST_K), 4),
)


@dataclass(frozen=True)
class BmmCase(Case):
    cores: int | None = None
    """On which the kernel is launched by itself. None goes through the student's launcher."""


@bang.host
def launch_alone(left, right, dst, kernel, cores, scale_0, pos_0, scale_1, pos_1):  # type: ignore[no-untyped-def]
    dim_0, dim_1, m, n = dst.shape
    kernel[cores, cores](left, right, dst, dim_0, dim_1, m, n, left.shape[3], scale_0, pos_0, scale_1, pos_1)


def make_case(
    product: Product, seed: int | str, cores: int | None = None, hidden: bool = False, timed: bool = False
) -> BmmCase:
    """The two scales differ and are far from 1, and so are the positions, so that none can be left out or swapped."""
    chance = generator(seed, f"bmm formats {product}")
    scales = chance.permutation([chance.uniform(1.15, 1.25), chance.uniform(1.7, 1.9)]).round(3).tolist()
    gap = int(chance.integers(2))
    positions = chance.permutation([-13 + gap, -16 - gap]).tolist()
    largest = [largest_integer(16) * 2.0**position / scale for scale, position in zip(scales, positions, strict=True)]
    formats = dict(zip(FORMAT_ROLES, (scales[0], positions[0], scales[1], positions[1]), strict=True))
    description = f"launch_bmm on {product}"
    if cores:
        sizes = zip(KERNEL_PARAMETERS[3:], (*product.left_batch, product.m, product.n, product.k), strict=False)
        description = f"bmm[bang.{TaskType(cores).name}, {cores}] with {', '.join(f'{k} = {v}' for k, v in sizes)}"
    attrs = {"adj_x": product.adj_x, "adj_y": product.adj_y, **formats}
    return BmmCase(description, functools.partial(product.operands, seed, largest), hidden, timed, attrs, cores=cores)


def bert_cases(seed: int | str, batch: int) -> list[BmmCase]:
    """The model's latency is taken from these, so that it is the time of runs whose results were checked."""
    return [make_case(product, f"hidden {seed}", hidden=True) for product in bmm_cases.bert_products(batch)]


class BmmMlu(MluTask):
    name = "bmm-mlu"
    weight = 1.2
    kernel = "bmm"
    launcher = "launch_bmm"
    operator = "MLUBatchMatMulV2"
    input_types = ("float16", "float16")
    output_types = ("float16",)
    attributes = ("adj_x", "adj_y", *FORMAT_ROLES)
    operator_nodes = 1
    metric = "F1"
    timed_work = "four products of 512 x 512 x 512"

    steps = MappingProxyType(
        {
            "kernel": ("diff1", "worst_share", "inputs_unchanged"),
            "operator": ("operator_declared",),
            "quantisation": ("quantised_accuracy",),
            "graph": ("in_graph", "relative_accuracy"),
        }
    )

    def __init__(self) -> None:
        super().__init__()
        own = (
            bmm_cases.WORST_SHARE,
            Measure("relative_exact_match", "fraction", "exact match is {} of the reference's"),
            Measure("latency_ms", "ms", "the model takes {} for a batch of 8"),
        )
        self.measures = {**self.measures, **{measure.name: measure for measure in own}}

    def cases(self, seed: int | str) -> list[Case]:
        secret = f"hidden {seed}"
        drawn = enumerate(bmm_cases.drawn_plain_products(secret))
        return [
            *(make_case(product, VISIBLE_SEED, cores) for product, cores in VISIBLE),
            make_case(TIMED, VISIBLE_SEED, 16, timed=True),
            *(make_case(product, VISIBLE_SEED) for product in bmm_cases.OPERATOR_PRODUCTS),
            *(make_case(product, secret, (4, 16)[index % 2], hidden=True) for index, product in drawn),
            make_case(TIMED, secret, 16, hidden=True, timed=True),
            *(make_case(product, secret, hidden=True) for product in bmm_cases.drawn_operator_products(secret)),
            *bert_cases(seed, bert.BATCH),
        ]

    def expected(self, case: Case, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [bmm_cases.reference(inputs, case.attrs)]

    def run(
        self, launcher: Any, case: Case, inputs: Sequence[np.ndarray], expected: Sequence[np.ndarray]
    ) -> OperatorRun:
        """For a case that names its cores, `launcher` is the kernel itself."""
        assert isinstance(case, BmmCase)
        if case.cores is None:
            return super().run(launcher, case, inputs, expected)
        attrs = {**case.attrs, "kernel": launcher, "cores": case.cores}
        return run_launcher(launch_alone, inputs, [(expected[0].shape, np.float16)], attrs)

    def compare(
        self, case: Case, inputs: Sequence[np.ndarray], expected: Sequence[np.ndarray], run: OperatorRun
    ) -> dict[str, Reading]:
        readings = super().compare(case, inputs, expected, run)
        worst = readings["worst_error"]
        return readings | {"worst_share": replace(worst, value=bmm_cases.worst_share(worst.value, expected[0]))}

    def diagnose(self, case: Case, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray]) -> str:
        assert isinstance(case, BmmCase)
        actual = outputs[0].astype(np.float32)
        operands = bmm_cases.as_multiplied(inputs, case.attrs)
        left, right = (
            np.broadcast_to(each, (*actual.shape[:2], *each.shape[2:])).reshape(-1, *each.shape[2:])
            for each in operands
        )
        actual = actual.reshape(-1, *actual.shape[2:])
        guess = bmm_diagnosis.diagnose(left, right, actual, case.attrs["scale_0"], case.attrs["scale_1"])
        return guess if case.cores else _launcher_advice(case, inputs) or guess

    def array_names(self, launcher: Any) -> Sequence[str]:
        return KERNEL_PARAMETERS[:3]

    def fewest_cycles(self, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray], device: MluDevice) -> float:
        """The longer of moving each tensor once and keeping every matrix unit busy."""
        multiply_adds = outputs[0].size * np.prod(inputs[0].shape[2:]) / outputs[0].shape[2]
        return max(super().fewest_cycles(inputs, outputs, device), multiply_adds / device.int16_mac_rate / device.cores)

    def open_workbench(self, edition: str) -> BertWorkbench:
        return BertWorkbench(edition)

    def open_model(self, edition: str, model: str) -> BertWorkbench:
        return BertWorkbench(edition, model)

    def attempt(self, answer: Module, conditions: Conditions) -> Attempt:
        from labkit.tasks.bmm_attempt import BmmAttempt  # it imports this module

        return BmmAttempt(self, answer, conditions)


def _launcher_advice(case: Case, inputs: Sequence[np.ndarray]) -> str:
    """The cases of the kernel alone come first, so one of these is shown only when the kernel itself is right."""
    if inputs[0].shape[:2] != inputs[1].shape[:2]:
        return (
            "This case broadcasts: where an operand's batch axis has length 1, its one matrix serves every index of "
            "that axis. Check which pair of matrices the launcher gives to the kernel for each matrix of the output."
        )
    if case.attrs["adj_x"] or not case.attrs["adj_y"]:
        return (
            "The kernel takes left as [m, k] and right as [n, k]. So the launcher must transpose left when adj_x is "
            "True, and right when adj_y is False, and then read m, n and k from the shapes that result."
        )
    return ""


TASKS = [BmmMlu()]
