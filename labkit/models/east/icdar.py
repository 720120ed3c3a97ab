"""The ICDAR 2015 test photographs and their ground truth, as files in a folder."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from labkit.data import MissingDataError
from labkit.errors import LabkitError
from labkit.models.east.samples import UNREADABLE, Sample, Word
from labkit.models.pictures import read_picture
from labkit.text import read_text

# Photographs are chosen by number alone. `labkit data fetch` brings 1 to 200; the whole test set runs to 500.
CALIBRATION = tuple(range(193, 201))
EVALUATION = tuple(number for number in range(1, 501) if number not in CALIBRATION)

LARGEST_GROUND_TRUTH = 1_000_000  # bytes


class GroundTruthError(LabkitError):
    """A line of ground truth is not four corners and a transcription."""


@dataclass(frozen=True)
class Photographs:
    """A folder with images/img_N.jpg and gt/gt_img_N.txt."""

    folder: Path

    def samples(self, numbers: Sequence[int]) -> list[Sample]:
        return [self._sample(number) for number in numbers]

    def files(self) -> list[Path]:
        """Every photograph and ground-truth file that is there."""
        return [path for number in CALIBRATION + EVALUATION for path in self._paths(number) if path.is_file()]

    def _sample(self, number: int) -> Sample:
        image, truth = self._paths(number)
        for path in (image, truth):
            if not path.is_file():
                raise MissingDataError(
                    f"There is no {path}. `labkit data fetch icdar2015` brings photographs 1 to 200. "
                    "For later ones, copy the publisher's files beside those, or ask for fewer samples."
                )
        return Sample(image.name, read_ground_truth(truth), functools.partial(read_picture, image))

    def _paths(self, number: int) -> tuple[Path, Path]:
        return self.folder / "images" / f"img_{number}.jpg", self.folder / "gt" / f"gt_img_{number}.txt"


def read_ground_truth(path: Path) -> tuple[Word, ...]:
    """Read lines of `x1,y1,x2,y2,x3,y3,x4,y4,transcription`. The transcription may itself hold commas."""
    lines = read_text(path, LARGEST_GROUND_TRUTH).rstrip("\x1a").split("\n")
    return tuple(
        _word(line, f"Line {number} of {path}") for number, line in enumerate(lines, start=1) if line.strip(", \t")
    )


def _word(line: str, where: str) -> Word:
    *fields, text = (_unquoted(field) for field in line.split(",", 8))
    if text.rstrip(", ") == UNREADABLE:  # a spreadsheet pads rows to the length of the longest
        text = UNREADABLE
    try:
        numbers = [float(field) for field in fields]
    except ValueError:
        numbers = []
    if len(numbers) != 8 or not all(math.isfinite(number) for number in numbers):
        raise GroundTruthError(
            f"{where} should be eight coordinates and a transcription with commas between them, "
            f"such as 10,20,90,20,90,40,10,40,EXIT, but it is {line[:100]!r}."
        )
    return Word(tuple(zip(numbers[::2], numbers[1::2], strict=True)), text)


def _unquoted(field: str) -> str:
    """A field without the spaces and quotation marks that a spreadsheet may have put round it."""
    field = field.strip()
    quoted = len(field) > 1 and field[0] == field[-1] == '"'
    return field[1:-1].replace('""', '"') if quoted else field
