"""The BERT lab: BatchMatMulV2 in int16 on the matrix unit."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from labkit import graph as graphs
from labkit.graph.custom import node_attributes
from labkit.labs import Lab
from labkit.labs.bmm.exact_match import ExactMatch
from labkit.labs.bmm.exercises_mlu import Kernel, Launcher, bert_cases, workload
from labkit.labs.bmm.problem import PUBLISHED, BmmWorkbench, Problem
from labkit.marking.attempt import Attempt, stage
from labkit.marking.kernel_files import KernelFile
from labkit.marking.measures import AnswerError
from labkit.marking.model_steps import Declare, Edit, Price, Quantise
from labkit.marking.trials import run_cases
from labkit.models import bert
from labkit.models.bert.workbench import FORMAT_ROLES, BertModel
from labkit.runtime import devices
from labkit.runtime.operator import Operator

LARGEST_ERROR_WHEN_TIMED = 0.05
PRECISION_ADVICE = (
    "Where a few channels are far larger than the rest, int8 leaves the others too few steps. Use int16, "
    "and calibrate on several windows."
)


class EditProducts(Edit):
    def check_nodes(self, attempt: Attempt, nodes: Sequence[Any], operator: Operator) -> None:
        """The small model can survive a wrong position, so it is not left to accuracy to tell."""
        quantised = self.unedited(attempt)
        assert isinstance(quantised, BertModel)
        for slot in quantised.slots():
            node = next(node for node in nodes if node.name.startswith(slot.scope))
            attributes = {**operator.attrs, **node_attributes(node, operator)}
            for name, value in attributes.items():
                if isinstance(value, str | list | tuple) or not math.isclose(value, slot.roles[name], rel_tol=1e-3):
                    raise graphs.EditError(
                        f"Node {node.name!r} has {name} = {value}, but that product's is {slot.roles[name]}. "
                        f'Set it in the node\'s "attrs", as "{name}": "${{{name}}}".'
                    )


class PriceProducts(Price):
    kernel: Launcher

    @stage
    def operator_seconds(self, attempt: Attempt) -> float:
        """The mean of BERT-base's two products, on the part of the card and of the batch that SESSION gives them."""
        options = graphs.SessionOptions.parse(self.session(attempt))
        seconds = []
        for case in bert_cases(attempt.conditions.seed, max(1, bert.BATCH // options.data_parallelism)):
            timed = self.kernel.problem.posed(replace(case, timed=True))
            with devices.device(options.share()[0], attempt.conditions.step_limit):
                runs = run_cases(self.kernel, self.kernel.taken(attempt), [timed], attempt.conditions)
            (result,) = runs.results
            if result.fault or result.readings["diff1"].value > LARGEST_ERROR_WHEN_TIMED:
                detail = result.fault.detail if result.fault else result.readings["diff1"].advice
                raise AnswerError("session", "The launcher fails on the cores that SESSION gives it.", detail)
            seconds.append(runs.timings[0].seconds)
        return fmean(seconds)

    def advice(self, attempt: Attempt) -> str:
        """The timed case is not what the model runs, so this speaks of the model's own products."""
        own = self.operator_seconds(attempt) * 1e3 * len(attempt.bench.slots(priced=True))
        if own > self.edited_ms(attempt) / 4:
            return (
                f"Your operator takes {own:.1f} ms of that. BERT gives it 96 small matrices at a time, so deal whole "
                "matrices to all the cores, and store whole rows, which lie end to end."
            )
        return (
            f"Your operator takes only {own:.1f} ms of that. Check core_num, optype_black_list and int_op_list: "
            "a matrix product that is not quantised runs on the host."
        )


def lab(problem: Problem) -> Lab:
    kernel, launcher = Kernel(problem), Launcher(problem)
    operator = Declare(launcher, "MLUBatchMatMulV2", ["float16"] * 2, ["float16"], ["adj_x", "adj_y", *FORMAT_ROLES])
    return Lab(
        "BERT's matrix products: padding, tiling, SRAM and double buffering",
        [kernel, launcher],
        device="mlu270",
        needs=["sbc-mlu"],
        hours=8,
        week=5,
        weight=1.2,
        bench=functools.partial(BmmWorkbench, problem=problem),
        problem=problem,
        variants=lambda random: lab(Problem.drawn(random)),
        model=[
            workload(kernel),
            operator,
            Quantise("F1", PRECISION_ADVICE),
            PriceProducts(launcher, work=" for a batch of 8"),
            EditProducts(operator, "F1"),
            ExactMatch(),
        ],
        kernel_file=KernelFile(
            Kernel.subject,
            "BatchMatMulV2Kernel_MLU270_half",
            "In BERT, the kernel needs a launch_bmm that transposes and broadcasts, and OPERATOR, QUANTISATION, "
            "GRAPH_EDIT and SESSION.",
            headers={"plugin_batch_matmul_v2_kernel.h": ""},
        ),
        steps={
            "kernel": ("diff1", "worst_share", "inputs_unchanged"),
            "operator": ("operator_declared",),
            "quantisation": ("quantised_accuracy",),
            "graph": ("in_graph", "relative_accuracy"),
        },
    )


LAB = lab(PUBLISHED)
