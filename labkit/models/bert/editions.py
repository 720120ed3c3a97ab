"""The two editions of BERT behind one interface."""

import functools
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from labkit import data
from labkit.errors import LabkitError
from labkit.graph import Session
from labkit.graph.tf import GraphDef
from labkit.models.bert import hub, metric, network, spans, squad, stories
from labkit.models.bert.checkpoint import WEIGHTS, Architecture, Checkpoint
from labkit.models.bert.questions import Question
from labkit.models.bert.windows import Window, Windowing
from labkit.models.revisions import revision
from labkit.paths import course_files

BATCH = 8
WINDOWING = Windowing()
MOST_CALIBRATION_QUESTIONS = 64
MOST_GENERATED_QUESTIONS = 10_000

Feeds = Mapping[str, np.ndarray]
Run = Callable[[Feeds], np.ndarray]  # from a batch of windows to their logits


class Edition(ABC):
    """A model, the questions that it is calibrated and scored on, and the steps before and after the graph."""

    name: str  # "builtin" or "full"
    dataset: str  # the questions, in words for a report
    usual_count: int  # of questions to score on

    def __init__(self, folder: Path, model: str) -> None:
        self.checkpoint = Checkpoint(folder)
        self.model = model  # the network, in words for a report
        if self.checkpoint.architecture.max_position_embeddings < WINDOWING.seq_length:
            raise LabkitError(f"The model in {folder} takes fewer than the lab's {WINDOWING.seq_length} tokens.")

    @functools.cached_property
    def content_hash(self) -> str:
        """SHA-256 over the model, the questions and the code that treats them: a key for cached results."""
        files = map(_file_digest, self.checkpoint.files())
        digests = [self.name, *revision("bert"), *files, repr(self.evaluation_questions())]
        return hashlib.sha256(ascii(digests).encode()).hexdigest()

    def graph(self) -> GraphDef:
        """The frozen graph, in half precision and not quantised. Each call gives a new copy."""
        return network.frozen_graph(self.checkpoint.architecture, self.checkpoint.weights(), WINDOWING.seq_length)

    @abstractmethod
    def calibration_questions(self) -> list[Question]:
        """For the quantiser, and never among those that are scored."""

    @abstractmethod
    def _evaluation_questions(self, count: int) -> list[Question]:
        """The first `count`, or all if there are fewer."""

    def evaluation_questions(self, count: int | None = None) -> list[Question]:
        """The first `count` questions to score on, or the edition's usual number."""
        count = self.usual_count if count is None else count
        found = self._evaluation_questions(max(count, 0))
        if not 1 <= count <= len(found):
            raise LabkitError(f"There are only {len(found):,} questions." if found else "Ask for at least 1 question.")
        return found

    def windows(self, question: Question) -> list[Window]:
        return self.checkpoint.tokeniser.windows(question, WINDOWING)

    def batches(self, questions: Sequence[Question], size: int = BATCH, multiple: int = 1) -> Iterator[Feeds]:
        """The questions' windows in order. The last one is repeated until its batch's size has the `multiple`."""
        windows = [window for question in questions for window in self.windows(question)]
        windows += windows[-1:] * (-len(windows) % multiple)
        for start in range(0, len(windows), size):
            yield self.checkpoint.tokeniser.feeds(windows[start : start + size], WINDOWING.seq_length)

    def decode(self, logits: np.ndarray, questions: Sequence[Question]) -> list[spans.Answer]:
        """`logits` has a row for each window of `batches`."""
        answers = []
        for question in questions:
            windows = self.windows(question)
            answers.append(spans.decode(question.paragraph, windows, logits[: len(windows)]))
            logits = logits[len(windows) :]
        return answers

    def answer(self, questions: Sequence[Question], run: Run | None = None) -> list[spans.Answer]:
        """Without `run`, the stock graph runs on the CPU."""
        logits = [(run or self.run_float)(feeds) for feeds in self.batches(questions)]
        return self.decode(np.concatenate(logits), questions) if logits else []

    def evaluate(self, questions: Sequence[Question] | None = None, run: Run | None = None) -> metric.Score:
        questions = self.evaluation_questions() if questions is None else questions
        return metric.score([answer.text for answer in self.answer(questions, run)], questions)

    def run_float(self, feeds: Feeds) -> np.ndarray:
        return self._float_session.run(network.LOGITS, feeds)

    @functools.cached_property
    def _float_session(self) -> Session:
        return Session(self.graph())


class _Builtin(Edition):
    name = "builtin"
    dataset = "generated questions"
    usual_count = 48

    def __init__(self, model: str | None) -> None:
        if model is None:
            own = course_files("datasets") / "bert" / "model"
            super().__init__(own, "small BERT (4 layers), trained on generated questions")
        else:
            super().__init__(hub.model_folder(model), f"BERT from {model}")

    def calibration_questions(self) -> list[Question]:
        return stories.questions("calibration", MOST_CALIBRATION_QUESTIONS)

    def _evaluation_questions(self, count: int) -> list[Question]:
        return stories.questions("evaluation", min(count, MOST_GENERATED_QUESTIONS))


class _Full(Edition):
    name = "full"
    dataset = "SQuAD 1.1 development questions"
    usual_count = 100

    def __init__(self, model: str | None) -> None:
        (questions_folder,) = data.require("squad")
        self._questions = squad.read_questions(questions_folder / "dev-v1.1.json")
        folder = hub.model_folder(model or hub.PUBLISHED)
        super().__init__(folder, f"BERT from {model}" if model else f"BERT-base, {hub.PUBLISHED}")
        if not model and _file_digest(folder / WEIGHTS) != hub.PUBLISHED_WEIGHTS_SHA256:
            raise data.DataError(
                f"{folder / WEIGHTS} is damaged, or is not the published file. Delete {(folder / WEIGHTS).resolve()} "
                "and get it again."
            )

    def calibration_questions(self) -> list[Question]:
        return self._questions[-MOST_CALIBRATION_QUESTIONS:]

    def _evaluation_questions(self, count: int) -> list[Question]:
        return self._questions[:-MOST_CALIBRATION_QUESTIONS][:count]


_EDITIONS: dict[str, Callable[[str | None], Edition]] = {"builtin": _Builtin, "full": _Full}
EDITIONS = tuple(_EDITIONS)


def edition(name: str = "builtin", model: str | Path | None = None) -> Edition:
    """The edition of that name. `model`, a folder or a name on Hugging Face, takes the place of its own."""
    if name not in _EDITIONS:
        raise LabkitError(f"There is no edition called {name!r}. Choose {' or '.join(EDITIONS)}.")
    return _EDITIONS[name](None if model is None else str(model))


def pricing_graph() -> GraphDef:
    """BERT-base with shapes for weights. Both editions take their simulated latency from it."""
    return network.frozen_graph(Architecture(), None, WINDOWING.seq_length)


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
