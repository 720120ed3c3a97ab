"""Pictures as people have them, turned into upright RGB arrays."""

import os
import warnings

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from labkit.errors import LabkitError

MOST_PIXELS = 120_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF")

Picture = str | os.PathLike[str] | np.ndarray | Image.Image


class PictureError(LabkitError):
    """Something given as a picture cannot be used as one."""


def read_picture(picture: Picture) -> np.ndarray:
    """A file, a Pillow image or an array as uint8, height x width x RGB, the way up that a viewer shows it."""
    if isinstance(picture, np.ndarray):
        return _from_array(picture)
    if isinstance(picture, Image.Image):
        return _from_pillow(picture)
    if not isinstance(picture, str | os.PathLike):
        raise PictureError(f"A picture is a file name, an array or a Pillow image, not {type(picture).__name__}.")
    too_large = f"{picture} has more than {MOST_PIXELS:,} pixels. Save a smaller copy."
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(os.path.expanduser(picture), formats=FORMATS) as image,
        ):
            if image.width * image.height > MOST_PIXELS:
                raise PictureError(too_large)
            return _from_pillow(image)
    except FileNotFoundError:
        raise PictureError(f"There is no picture at {os.path.abspath(picture)}.") from None
    except Image.DecompressionBombError:
        raise PictureError(too_large) from None
    except UnidentifiedImageError:
        raise PictureError(f"{picture} is in none of the formats {', '.join(FORMATS)}. Save it as JPEG.") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise PictureError(f"{picture} cannot be read as a picture: {error}") from None


def _from_pillow(image: Image.Image) -> np.ndarray:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):  # Pillow's own conversion would clip at 255
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.array(image.convert("RGB"))


def _from_array(array: np.ndarray) -> np.ndarray:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    if array.size == 0 or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise PictureError(f"A picture's shape is height x width, with 1, 3 or 4 channels last, not {array.shape}.")
    if array.dtype != np.uint8:
        raise PictureError(
            f"A picture's pixels are uint8, from 0 to 255, not {array.dtype}. "
            "If yours run from 0 to 1, pass (picture * 255).astype(np.uint8)."
        )
    return array if array.shape[2:] == (3,) else _from_pillow(Image.fromarray(array))
