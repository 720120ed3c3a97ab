"""What measuring an answer to the BERT lab adds: a kernel tested without its launcher, and exact match."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from statistics import fmean

from labkit import graph as graphs
from labkit.compiler.values import Compiled
from labkit.graph.custom import node_attributes
from labkit.models import bert
from labkit.runtime import devices
from labkit.runtime.operator import Operator
from labkit.tasks.bert_workbench import BertEvaluation, BertModel
from labkit.tasks.bmm import KERNEL_PARAMETERS, BmmCase, bert_cases
from labkit.tasks.common.answer import function
from labkit.tasks.common.attempt import blaming, stage
from labkit.tasks.common.running import CaseRuns, replay, run_cases
from labkit.tasks.common.task import AnswerError, CaseResult, Findings, Reading, Replay
from labkit.tasks.common.workbench import Model
from labkit.tasks.mlu.attempt import MluAttempt

LARGEST_ERROR_WHEN_TIMED = 0.05
PRECISION_ADVICE = (
    "Where a few channels are far larger than the rest, int8 leaves the others too few steps. Use int16, "
    "and calibrate on several windows."
)


class BmmAttempt(MluAttempt):
    def readers(self) -> dict[str, Callable[[], Reading]]:
        return super().readers() | {
            "quantised_accuracy": self._quantised_f1,
            "relative_exact_match": self._relative_exact_match,
        }

    @stage
    def kernel(self) -> Compiled:
        first_step = "Begin with the kernel bmm. Make it right first, then fast."
        kernel = function(self.answer, self.task.kernel, self.task.kernel_decorator, first_step)
        if len(kernel.parameters) != len(KERNEL_PARAMETERS):
            raise AnswerError("compile", f"bmm must take these, in this order: {', '.join(KERNEL_PARAMETERS)}.")
        return kernel

    @stage
    def case_runs(self) -> CaseRuns:
        """The kernel's own cases, then the launcher's. A kernel earns its share before there is a launcher."""
        alone, launched = self._two_kinds_of_case()
        runs = run_cases(self.task, self.kernel(), alone, self.conditions)
        try:
            more = run_cases(self.task, self.launcher(), launched, self.conditions)
        except AnswerError as error:
            fault = AnswerError("launcher", error.headline, error.detail)
            results = tuple(CaseResult("one for the launcher", fault=fault, hidden=case.hidden) for case in launched)
            return replace(runs, results=runs.results + results)
        warnings = tuple(dict.fromkeys(runs.warnings + more.warnings))
        return replace(runs, results=runs.results + more.results, warnings=warnings)

    def replay(self, index: int) -> Replay:
        alone, launched = self._two_kinds_of_case()
        tested = self.kernel() if index < len(alone) else self.launcher()
        with devices.device(self.conditions.device, self.conditions.step_limit):
            return replay(self.task, tested, [*alone, *launched][index])

    def _two_kinds_of_case(self) -> tuple[list[BmmCase], list[BmmCase]]:
        cases = [case for case in self.task.cases(self.conditions.seed) if isinstance(case, BmmCase)]
        return [case for case in cases if case.cores], [case for case in cases if not case.cores]

    def check_edit(self, edited: Model, operator: Operator) -> None:
        """The small model can survive a wrong position, so it is not left to accuracy to tell."""
        quantised = self.quantised()
        assert isinstance(quantised, BertModel)
        nodes = [node for node in edited.graph.node if node.op == operator.name]
        for slot in quantised.slots():
            node = next(node for node in nodes if node.name.startswith(slot.scope))
            attributes = {**operator.attrs, **node_attributes(node, operator)}
            for name, value in attributes.items():
                if isinstance(value, str | list | tuple) or not math.isclose(value, slot.roles[name], rel_tol=1e-3):
                    raise graphs.EditError(
                        f"Node {node.name!r} has {name} = {value}, but that product's is {slot.roles[name]}. "
                        f'Set it in the node\'s "attrs", as "{name}": "${{{name}}}".'
                    )

    @stage
    def edited_ms(self) -> float:
        edited, session, seconds = self.edited(), self.session(), self.product_seconds()
        self.conditions.progress("Pricing the graph")
        with blaming("session", "The edited model cannot be placed on the device."):
            return edited.latency(session, seconds).milliseconds

    @stage
    def product_seconds(self) -> float:
        """The mean of BERT-base's two products, on the part of the card and of the batch that SESSION gives them."""
        options = graphs.SessionOptions.parse(self.session())
        seconds = []
        for case in bert_cases(self.conditions.seed, max(1, bert.BATCH // options.data_parallelism)):
            with devices.device(options.share()[0], self.conditions.step_limit):
                runs = run_cases(self.task, self.launcher(), [replace(case, timed=True)], self.conditions)
            (result,) = runs.results
            if runs.slowest is None or result.readings["diff1"].value > LARGEST_ERROR_WHEN_TIMED:
                detail = result.fault.detail if result.fault else result.readings["diff1"].advice
                raise AnswerError("session", "The launcher fails on the cores that SESSION gives it.", detail)
            seconds.append(runs.slowest.seconds)
        return fmean(seconds)

    def latency_advice(self) -> str:
        """The timed case is not what the model runs, so this speaks of the model's own products."""
        own = self.product_seconds() * 1e3 * len(self.bench.slots(priced=True))
        if own > self.edited_ms() / 4:
            return (
                f"Your operator takes {own:.1f} ms of that. BERT gives it 96 small matrices at a time, so deal whole "
                "matrices to all the cores, and store whole rows, which lie end to end."
            )
        return (
            f"Your operator takes only {own:.1f} ms of that. Check core_num, optype_black_list and int_op_list: "
            "a matrix product that is not quantised runs on the host."
        )

    @stage
    def reference_evaluation(self) -> BertEvaluation:
        evaluation = self.bench.reference.evaluate(progress=self._progress("the reference model"))
        assert isinstance(evaluation, BertEvaluation)
        return evaluation

    @stage
    def reference_accuracy(self) -> float:
        return self.reference_evaluation().accuracy

    def _quantised_f1(self) -> Reading:
        own, reference = self.unedited_evaluation().accuracy, self.reference_accuracy()
        advice = f"With your QUANTISATION and no edit, F1 is {own:.3f}; the reference gives {reference:.3f}."
        return Reading(own / reference if reference else 0.0, f"{advice} {PRECISION_ADVICE}")

    def _relative_exact_match(self) -> Reading:
        own, reference = self.edited_evaluation(), self.reference_evaluation().exact_match
        assert isinstance(own, BertEvaluation)
        advice = f"Your model's exact match is {own.exact_match:.3f}, and the reference's is {reference:.3f}."
        return Reading(own.exact_match / reference if reference else 0.0, advice)

    def findings(self) -> Findings:
        findings = super().findings()
        if (own := self.done.get("edited_evaluation")) is None:
            return findings
        figure = (
            f"{own.exact_match:.3f} with your kernel; {self.reference_evaluation().exact_match:.3f} for the reference"
        )
        return replace(findings, figures=(*findings.figures, ("Exact match", figure)))
