"""Users' arrays of pixels, checked and put into one form."""

from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from tfgalve.data.images.pillow import pixels_of
from tfgalve.errors import BadInput


def as_array(image: Any) -> np.ndarray:
    """Of a PIL image NumPy would take the palette's indices, CMYK's inks, or the unturned photo."""
    try:
        return pixels_of(image) if isinstance(image, Image.Image) else np.asarray(image)
    except (OSError, ValueError) as error:
        raise BadInput(
            f"Can't read a {type(image).__name__} as one image ({error}). Pass an array of "
            "pixels, or a PIL image of 8 or 16 bits whose file is still open."
        ) from error


def as_pixels(images: ArrayLike, peak: float = 0) -> np.ndarray:
    """uint8 `[N, H, W, C]` from whole numbers in 0-255, or from floats in 0-1 or 0-255.

    uint16 stays as it is, since its range is the run's. `peak` is the highest float in the other
    images from the same source, by which a dark image in 0-255 is not taken for one in 0-1.
    """
    array = np.asarray(images)
    if array.ndim == 3 and array.shape[-1] > 4:  # Narrower, and it is one colour image.
        array = array[..., None]
    if array.ndim != 4 or array.shape[-1] not in (1, 3, 4) or 0 in array.shape[1:]:
        raise BadInput(
            "Images must have the shape [N, H, W] or [N, H, W, C] with 1, 3 or 4 channels, but "
            f"have {list(np.shape(images))}. For channels first, pass images.transpose(0, 2, 3, 1)."
        )
    if array.dtype in (np.uint8, np.uint16):
        return array
    if array.dtype.kind not in "biuf":
        raise BadInput(f"Pixels must be numbers, but are of type {array.dtype}.")
    low, high = float(array.min(initial=0)), float(array.max(initial=0))
    fractional = array.dtype.kind in "bf"
    high = max(high, peak) if array.dtype.kind == "f" else high
    # Floats that peak a little over 1 may be dark 0-255 images or overshooting 0-1 images.
    if not 0 <= low <= high <= 255 or (fractional and 1 < high < 8):
        raise BadInput(
            f"Pixels must lie in 0-255, or be floats in 0-1, but run from {low:g} to {high:g}. "
            "Pass the images as uint8 or uint16, without normalising them."
        )
    return np.rint(array * np.float32(255 if fractional and high <= 1 else 1)).astype(np.uint8)


def pixel_blocks(images: Any, peak: float = 0) -> list[np.ndarray]:
    """As `as_pixels`, also for a list of images, in which each run of one size is a block."""
    if not isinstance(images, list | tuple):
        return [as_pixels(images)] if len(images) else []
    arrays = [as_array(image) for image in images]
    peak = max([peak, *(array.max(initial=0) for array in arrays if array.dtype.kind == "f")])
    return [as_pixels([*run], peak) for _, run in groupby(arrays, lambda x: (x.shape, x.dtype))]
