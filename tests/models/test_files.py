"""Ground truth, pictures and weights, as they really turn up."""

import numpy as np
import pytest
from PIL import Image

from labkit.errors import LabkitError
from labkit.models import east, pictures, weights
from labkit.models.east.icdar import read_ground_truth

TRUTH = "1,2,30,2,30,12,1,12,$1,000\n-5,20,9,20,9,29,-5,29,###\n1,40,9,40,9,49,1,49,出口商店\n"
COLOURS = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
GREY = COLOURS[:, :, 0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", " \n\n"])
def test_ground_truth_however_it_is_saved(tmp_path, encoding, line_end):
    path = tmp_path / "真值 1.txt"
    path.write_bytes(TRUTH.replace("\n", line_end).encode(encoding))
    words = read_ground_truth(path)
    assert [(word.text, word.ignored) for word in words] == [("$1,000", False), ("###", True), ("出口商店", False)]
    assert words[0].corners == ((1, 2), (30, 2), (30, 12), (1, 12))


@pytest.mark.parametrize(
    "line", ['"1","2","3","4","5","6","7","8","###"', "1, 2, 3, 4, 5, 6, 7, 8, ###", "1,2,3,4,5,6,7,8,###,,"]
)
def test_ground_truth_that_has_been_through_a_spreadsheet(tmp_path, line):
    (tmp_path / "gt.txt").write_text(f"{line}\n,,,,,,,,\n")
    assert read_ground_truth(tmp_path / "gt.txt") == (east.Word(((1, 2), (3, 4), (5, 6), (7, 8)), "###"),)


@pytest.mark.parametrize("line", ["1,2,3,4,word", "1,2,3,4,5,6,7,8", "1,2,3,4,5,6,7,nan,a", "1;2;3;4;5;6;7;8;a"])
def test_a_bad_line_is_named(tmp_path, line):
    (tmp_path / "gt.txt").write_text(f"1,2,3,4,5,6,7,8,fine\n{line}\n")
    with pytest.raises(LabkitError, match=r"Line 2 of .*gt\.txt should be eight coordinates"):
        read_ground_truth(tmp_path / "gt.txt")


@pytest.mark.parametrize(
    ("saved", "expected"),
    [
        (COLOURS, COLOURS),
        (GREY, np.dstack([GREY] * 3)),
        (GREY.astype(np.uint16) * 257, np.dstack([GREY] * 3)),
        (np.dstack([COLOURS, np.full_like(GREY, 255)]), COLOURS),
        (np.dstack([COLOURS, np.zeros_like(GREY)]), np.full_like(COLOURS, 255)),
    ],
    ids=["rgb", "grey", "16-bit", "opaque", "transparent"],
)
def test_any_picture_becomes_rgb(tmp_path, saved, expected):
    Image.fromarray(saved).save(tmp_path / "我的 照片.png")
    np.testing.assert_array_equal(east.read_picture(tmp_path / "我的 照片.png"), expected)
    if saved.dtype == np.uint8:
        np.testing.assert_array_equal(east.read_picture(saved), expected)


def test_a_phone_held_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # turn clockwise to view
    Image.fromarray(COLOURS).save(tmp_path / "phone.png", exif=exif)
    np.testing.assert_array_equal(east.read_picture(tmp_path / "phone.png"), np.rot90(COLOURS, -1))


def test_what_is_not_a_picture_is_explained(tmp_path):
    (tmp_path / "notes.jpg").write_text("notes")
    Image.fromarray(np.tile(COLOURS, (50, 50, 1))).save(tmp_path / "cut.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "cut.jpg").read_bytes()[:2000])
    for picture, cause in [
        (tmp_path / "absent.jpg", "There is no picture"),
        (tmp_path / "notes.jpg", "none of the formats"),
        (tmp_path / "cut.jpg", "truncated"),
        (tmp_path, "cannot be read"),
        (COLOURS / 255, "uint8"),
        (COLOURS[None], "shape"),
        (None, "not NoneType"),
    ]:
        with pytest.raises(LabkitError, match=cause):
            east.read_picture(picture)


def test_too_large_a_picture_is_refused(tmp_path):
    Image.new("1", (12_000, 10_001)).save(tmp_path / "poster.png")
    with pytest.raises(LabkitError, match=f"more than {pictures.MOST_PIXELS:,} pixels"):
        east.read_picture(tmp_path / "poster.png")


def test_weights_come_back_as_written(tmp_path):
    weights.write_weights(tmp_path / "w.npz", {"layer/weights": COLOURS})
    np.testing.assert_equal(weights.read_weights(tmp_path / "w.npz"), {"layer/weights": COLOURS})


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"format_version": 2}, "format 2.*Upgrade"),
        ({"layer": COLOURS}, "format_version"),
        ({"format_version": 1, "layer": np.array([{}])}, "pickle"),
    ],
)
def test_weights_that_are_newer_unversioned_or_pickled_are_refused(tmp_path, arrays, cause):
    np.savez(tmp_path / "w.npz", **arrays)
    with pytest.raises(LabkitError, match=cause):
        weights.read_weights(tmp_path / "w.npz")
