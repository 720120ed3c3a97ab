"""LeNet-5's two editions: trained weights, with digits to train on and others to test on."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from labkit import data
from labkit.errors import LabkitError
from labkit.models.lenet import digits
from labkit.models.lenet.digits import Digits
from labkit.models.lenet.network import checked_weights
from labkit.models.weights import read_weights
from labkit.paths import course_files

GENERATED_TRAINING, GENERATED_TEST = 1000, 1000
TRAINING_SEED, TEST_SEED = 1, 2


@dataclass(frozen=True, repr=False)
class Edition:
    name: str
    description: str
    _read_training: Callable[[], Digits]
    _read_test: Callable[[], Digits]

    @functools.cached_property
    def weights(self) -> dict[str, np.ndarray]:
        return checked_weights(read_weights(course_files("datasets") / "lenet" / f"{self.name}.npz"))

    @functools.cached_property
    def training(self) -> Digits:
        return self._read_training()

    @functools.cached_property
    def test(self) -> Digits:
        """The weights were not trained on these."""
        return self._read_test()

    def __repr__(self) -> str:
        return self.description


def edition(name: str = "builtin") -> Edition:
    if name == "builtin":
        training = functools.partial(digits.generated, GENERATED_TRAINING, TRAINING_SEED)
        test = functools.partial(digits.generated, GENERATED_TEST, TEST_SEED)
        return Edition(name, "LeNet-5 on generated digits", training, test)
    if name == "full":
        data.require("mnist")
        return Edition(name, "LeNet-5 on MNIST", digits.mnist_training, digits.mnist_test)
    raise LabkitError(f"There is no edition {name!r}. The editions are builtin and full.")
