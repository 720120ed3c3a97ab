"""Measures one answer to a lab, on either machine: first its kernel alone, then the model with that kernel inside."""

from __future__ import annotations

import functools
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from labkit import graph as graphs
from labkit.compiler.values import Compiled
from labkit.errors import KernelError
from labkit.loading import Module
from labkit.runtime import devices
from labkit.runtime.launch import duration
from labkit.runtime.operator import Operator, OperatorError
from labkit.tasks.common.answer import compiling, function, part, skipped_cells
from labkit.tasks.common.operator_task import OperatorTask
from labkit.tasks.common.running import CaseRuns, Timing, Trial, replay, run_cases
from labkit.tasks.common.task import AnswerError, Attempt, CaseResult, Conditions, Findings, Reading, Replay
from labkit.tasks.common.workbench import Evaluation, Model, Workbench

Result = TypeVar("Result")
Owner = TypeVar("Owner", bound="OperatorAttempt")

INEXACT = (
    "The kernel's results on real pictures are not quite those of the stock nodes. To match them bit for bit, use the "
    "same constants and compute in the same type."
)


def stage(method: Callable[[Owner], Result]) -> Callable[[Owner], Result]:
    """Runs at most once, on the rubric's device, and then always gives the same result or the same AnswerError."""

    @functools.wraps(method)
    def once(self: Owner) -> Result:
        name = method.__name__
        if name not in self.done and name not in self.failed:
            try:
                with devices.device(self.conditions.device, self.conditions.step_limit):
                    self.done[name] = method(self)
            except AnswerError as error:
                self.failed[name] = error
        if name in self.failed:
            raise self.failed[name]
        return self.done[name]

    return once


class OperatorAttempt(Attempt):
    """Each machine fills in the abstract parts. A stage that overrides another must not call it."""

    def __init__(self, task: OperatorTask, answer: Module, conditions: Conditions) -> None:
        self.task, self.answer, self.conditions = task, answer, conditions
        self.done: dict[str, Any] = {}
        self.failed: dict[str, AnswerError] = {}

    def cases(self) -> Sequence[CaseResult]:
        return self.case_runs().results

    def read(self, measure: str) -> Reading:
        return self.readers()[measure]()

    def readers(self) -> dict[str, Callable[[], Reading]]:
        """How to read each measure that is not per case."""
        return {
            "kernel_ms": lambda: Reading(self.timing().seconds * 1e3, self.speed_advice()),
            "kernel_cycles": lambda: Reading(self.timing().cycles, self.speed_advice()),
            "roofline_share": lambda: Reading(self.timing().roofline_share, self.speed_advice()),
            "operator_declared": lambda: Reading(self.operator() is not None),
            "in_graph": lambda: Reading(self.edited() is not None),
            "accuracy": lambda: Reading(self.edited_evaluation().accuracy),
            "relative_accuracy": self._relative_accuracy,
            "quantised_accuracy": self._quantised_accuracy,
            "accuracy_change": self._accuracy_change,
            "identical_outputs": self._identical_outputs,
            "latency_ms": lambda: Reading(self.edited_ms(), self.latency_advice()),
            "saving_ms": lambda: Reading(self.unedited_ms() - self.edited_ms(), self.latency_advice()),
        }

    def replay(self, index: int) -> Replay:
        trial, tested = self.tested()
        with devices.device(self.conditions.device, self.conditions.step_limit):
            return replay(trial, tested, trial.cases(self.conditions.seed)[index])

    @property
    def bench(self) -> Workbench:
        return self.task.workbench(self.conditions.edition, self.conditions.model)

    # The kernel.

    @stage
    def launcher(self) -> Compiled:
        kernel, launcher = self.task.kernel, self.task.launcher
        first_step = f"Begin with the kernel {kernel}. Make it right first, then fast."
        function(self.answer, kernel, self.task.kernel_decorator, first_step)
        return function(
            self.answer, launcher, self.task.launcher_decorator, f"Write {launcher}, which launches the kernel."
        )

    def tested(self) -> tuple[Trial, Compiled]:
        """Where the test cases come from, and what they call."""
        return self.task, self.launcher()

    @stage
    def case_runs(self) -> CaseRuns:
        trial, tested = self.tested()
        return run_cases(trial, tested, trial.cases(self.conditions.seed), self.conditions)

    @stage
    def timing(self) -> Timing:
        runs = self.case_runs()
        if runs.slowest is None:
            raise next(result.fault for result in runs.results if result.fault)
        return runs.slowest

    @abstractmethod
    def speed_advice(self) -> str:
        """What holds back the launches of `timing`."""

    # The operator and the graph.

    @stage
    def operator(self) -> Operator:
        declaration = part(self.answer, "OPERATOR", "Declare the operator, so that TensorFlow can call your kernel.")
        launcher = self.launcher()
        with blaming("operator", "OPERATOR is not right yet."):
            Operator.declare(declaration)
            if declaration["launch"].__name__ != launcher.__name__:
                raise OperatorError(f'"launch" must be {self.task.launcher}, the launcher that the test cases use.')
            # A launcher may be improved after OPERATOR was written. The model runs the one that was tested and timed.
            operator = Operator.declare({**declaration, "launch": launcher})
            _check_interface(self.task, operator)
            self.check_shapes(operator)
        return operator

    def check_shapes(self, operator: Operator) -> None:
        for case in self.task.cases(0):
            if not case.hidden:
                inputs = case.make_inputs()
                declared_shapes = operator.output_shapes([array.shape for array in inputs], dict(case.attrs))
                shapes = [np.shape(array) for array in self.task.expected(case, inputs)]
                if list(declared_shapes) != shapes:
                    raise OperatorError(
                        f'For {case.description}, "shape" gives {", ".join(map(str, declared_shapes))}, but the result '
                        f"is {', '.join(map(str, shapes))}."
                    )

    @abstractmethod
    def session(self) -> Mapping[str, Any]: ...

    @stage
    def quantised(self) -> Model:
        text = part(self.answer, "QUANTISATION", "Write the quantiser's configuration.")
        if not isinstance(text, str):
            raise AnswerError("quantisation", "QUANTISATION must be the text of an INI file, in triple quotes.")
        self.conditions.progress("Quantising the model")
        stock = self.bench.stock
        with blaming("quantisation", "QUANTISATION is not right yet."):
            return stock.quantised(text)

    @stage
    def edited(self) -> Model:
        operator, quantised = self.operator(), self.quantised()
        edit = part(self.answer, "GRAPH_EDIT", "Say which nodes go, which node comes, and who reads it.")
        self.session()
        with blaming("graph", "GRAPH_EDIT is not right yet."):
            edited = quantised.edited(edit, operator)
            added = sum(node.op == operator.name for node in edited.graph.node) // len(self.bench.slots())
            if added != self.task.operator_nodes:
                raise graphs.EditError(
                    f"It adds {added} {operator.name} nodes, but this lab needs {self.task.operator_nodes}."
                )
            self.check_edit(edited, operator)
        return edited

    def check_edit(self, edited: Model, operator: Operator) -> None:
        """Raise EditError for whatever else a lab asks of the new nodes."""

    # Accuracy.

    @stage
    def reference_accuracy(self) -> float:
        return self.bench.reference.accuracy(progress=self._progress("the reference model"))

    @stage
    def float_accuracy(self) -> float:
        return self.bench.stock.accuracy(progress=self._progress("the float model"))

    @stage
    def unedited_evaluation(self) -> Evaluation:
        quantised = self.quantised()
        with blaming("quantisation", "The quantised model cannot be run."):
            return quantised.evaluate(progress=self._progress("your quantised model"))

    @stage
    def edited_evaluation(self) -> Evaluation:
        edited, session = self.edited(), self.session()
        with blaming("graph", "The edited model cannot be run."):
            return edited.evaluate(session, self._progress("the model with your kernel"))

    def _progress(self, model: str) -> Callable[[int], None]:
        return lambda done: self.conditions.progress(f"Running {model}: {done + 1} of {len(self.bench.samples)}")

    def _quantised_accuracy(self) -> Reading:
        own, reference = self.unedited_evaluation().accuracy, self.reference_accuracy()
        return Reading(
            own / reference,
            f"With your QUANTISATION and no edit, {self.task.metric} is {own:.3f}; the reference quantisation gives "
            f"{reference:.3f}. Calibration must see the inputs just as the model will, so check [preprocess] first, "
            "and then channel_quantization.",
        )

    def _relative_accuracy(self) -> Reading:
        own, textbook = self.edited_evaluation().accuracy, self.bench.textbook_accuracy
        reference = textbook or self.reference_accuracy()
        return Reading(
            own / reference if reference else 0.0,
            f"Your model's {self.task.metric} is {own:.3f}, and the reference's is {reference:.3f}. Check the "
            "quantisation step: if that holds, the loss is in the operator or in the attributes of its node.",
        )

    def _accuracy_change(self) -> Reading:
        edited, unedited = self.edited_evaluation().accuracy, self.unedited_evaluation().accuracy
        change = abs(edited - unedited) / unedited if unedited else float(edited > 0)
        return Reading(change, INEXACT)

    def _identical_outputs(self) -> Reading:
        return Reading(self.edited_evaluation().outputs_digest == self.unedited_evaluation().outputs_digest, INEXACT)

    # Latency.

    @abstractmethod
    def edited_ms(self) -> float: ...

    @stage
    def own_unedited_ms(self) -> float:
        quantised, session = self.quantised(), self.session()
        with blaming("session", "The quantised model cannot be placed on the device."):
            return quantised.latency(session).milliseconds

    @stage
    def unedited_ms(self) -> float:
        """The quicker of the student's settings and the course's, so that slowing the stock nodes saves nothing."""
        return min(self.own_unedited_ms(), self.bench.reference.latency(self.bench.reference_session).milliseconds)

    def latency_advice(self) -> str:
        lost = self.own_unedited_ms() - self.unedited_ms()
        if lost < 0.05:
            return self.speed_advice()
        settings = (
            f"Your SESSION and QUANTISATION make the unedited model {lost:.1f} ms slower than the course's settings "
            "do, and the quicker of the two is the one to beat. Check core_num, optype_black_list, "
            "quantization_type and int_op_list."
        )
        return settings if self.timing().seconds * 1e3 < lost else f"{settings}\n{self.speed_advice()}"

    def findings(self) -> Findings:
        done, metric = self.done, self.task.metric
        figures = []
        timing: Timing | None = done.get("timing")
        if timing:
            time = f"{duration(timing.seconds)} simulated ({timing.cycles:,} cycles) for {self.task.timed_work}"
            figures += [("Kernel", time), ("Roofline", f"{timing.roofline_share:.1%} of the device's limit")]
        if "edited_ms" in done:
            before = f"; {done['unedited_ms']:.2f} ms unedited" if "unedited_ms" in done else ""
            figures.append(("Model", f"{done['edited_ms']:.2f} ms simulated, end to end{before}"))
        accuracy = done["edited_evaluation"].accuracy if "edited_evaluation" in done else None
        unedited = done["unedited_evaluation"].accuracy if "unedited_evaluation" in done else None
        stock = None if accuracy is None and unedited is None else self.float_accuracy()
        scores = (
            (accuracy, "with your kernel"),
            (unedited, "quantised and unedited"),
            (done.get("reference_accuracy") if unedited is None else None, "for the reference"),
            (stock, "in float"),
        )
        if stock is not None:
            figures.append((metric, "; ".join(f"{score:.3f} {what}" for score, what in scores if score is not None)))
        return Findings(
            latency_ms=done.get("edited_ms"),
            kernel_ms=timing.seconds * 1e3 if timing else None,
            accuracy=accuracy,
            float_accuracy=stock,
            figures=tuple(figures),
            notes=(*skipped_cells(self.answer), *(done["case_runs"].warnings if "case_runs" in done else ())),
            launches=done["case_runs"].shown if "case_runs" in done else (),
        )


def _check_interface(task: OperatorTask, operator: Operator) -> None:
    for key, declared, wanted in (
        ("name", [operator.name], [task.operator]),
        ("inputs", [dtype.name for dtype in operator.inputs.values()], list(task.input_types)),
        ("outputs", [dtype.name for dtype in operator.outputs.values()], list(task.output_types)),
        ("attrs", sorted(operator.attrs), sorted(task.attributes)),
    ):
        if declared != wanted:
            raise OperatorError(
                f'"{key}" has {", ".join(declared) or "nothing"}, but this lab needs {", ".join(wanted) or "none"}.'
            )


@contextmanager
def blaming(kind: str, headline: str) -> Iterator[None]:
    """Inside the block, labkit works on the student's input, so a refusal is the answer's fault."""
    try:
        with compiling():
            yield
    except KernelError as error:
        raise AnswerError(error.kind, headline, str(error)) from None
    except (OperatorError, graphs.GraphError) as error:
        raise AnswerError(kind, headline, str(error)) from None
