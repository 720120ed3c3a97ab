"""Reading SQuAD's JSON, to score on or to calibrate on."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from labkit.errors import LabkitError
from labkit.graph import QuantisationConfig
from labkit.models.bert.checkpoint import read_json, read_vocabulary
from labkit.models.bert.questions import Question
from labkit.models.bert.windows import Tokeniser, Windowing

LARGEST_FILE = 100 << 20


def read_questions(path: Path) -> list[Question]:
    """Those that have an answer, shuffled in a way that never changes, so that the first few are a fair sample."""
    found = []
    try:
        for article in read_json(path, LARGEST_FILE)["data"]:
            for paragraph in article["paragraphs"]:
                for entry in paragraph["qas"]:
                    if answers := entry["answers"]:
                        texts = tuple(str(answer["text"]) for answer in answers)
                        start = int(answers[0]["answer_start"])
                        question = Question(str(entry["question"]), str(paragraph["context"]), texts, start)
                        found.append((hashlib.sha256(ascii(entry["id"]).encode()).digest(), question))
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        cause = f"it lacks the key {error}" if isinstance(error, KeyError) else str(error)
        raise LabkitError(f"{path} is not in SQuAD's format: {cause}.") from None
    if not found:
        raise LabkitError(f"{path} holds no questions with answers.")
    return [question for _, question in sorted(found, key=lambda pair: pair[0])]


def calibration_samples(config: QuantisationConfig) -> Iterator[dict[str, np.ndarray]]:
    """For `graph.quantise_file`: a sample for each window of data_list's questions, tokenised as the config says."""
    if missing := [key for key in ("vocab_file", "data_list") if key not in config.paths]:
        raise LabkitError(f"To calibrate on questions, the quantisation config must set {' and '.join(missing)}.")
    tokeniser = Tokeniser(read_vocabulary(Path(config.paths["vocab_file"])), config.do_lower_case)
    windowing = Windowing(config.seq_length, config.doc_stride, config.max_query_length)
    for question in read_questions(Path(config.paths["data_list"])):
        for window in tokeniser.windows(question, windowing):
            yield tokeniser.feeds([window], config.seq_length)
