"""Images to decide on, in whatever form a program holds them, a portion at a time."""

import math
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tfgalve.data.images.files import BATCH_BYTES, is_path
from tfgalve.data.images.listing import named_files
from tfgalve.data.labelled import Shape
from tfgalve.data.sources.arrays import as_array, pixel_blocks
from tfgalve.data.sources.tf_data import dataset_images
from tfgalve.errors import BadInput

PORTION = 256
# Between the planes of one colour photo; different pictures seldom reach it.
PLANE_CORRELATION = 0.8
# Three images of a grey model's own size get the benefit of the doubt, up to this.
SAME_PICTURE = 0.95

# Files, or pixels `[N, H, W, C]`.
type Portion = list[Path] | np.ndarray


def portions(images: Any, shape: Shape | None = None) -> Iterator[Portion]:
    """From one image or many: paths, folders, arrays, PIL images, or a `tf.data.Dataset`.

    `shape` is the model's, if it is known.
    """
    if is_path(images) or isinstance(images, Image.Image):
        images = [images]
    elif hasattr(images, "element_spec"):
        images = dataset_images(images)
    elif hasattr(images, "__array__") and (array := np.asarray(images)).dtype.kind in "biuf":
        yield from pixel_blocks(_as_batch(array, shape))
        return
    if not isinstance(images, Iterable) or isinstance(images, bytes | dict):
        raise BadInput(
            f"Can't read a {type(images).__name__} as images. Pass files, folders, arrays, "
            "PIL images or a tf.data.Dataset."
        )
    for are_paths, run in groupby(images, is_path):
        if are_paths:
            files = (file for path in run for file in named_files(path))
            yield from iter(lambda: list(islice(files, PORTION)), [])  # noqa: B023
        else:
            yield from _pixels(run, whole=isinstance(images, list | tuple))


def _as_batch(array: np.ndarray, shape: Shape | None) -> np.ndarray:
    if array.ndim < 2 or (array.ndim == 2 and shape and array.shape[1] == math.prod(shape)):
        raise BadInput(f"An array of {list(array.shape)} is flat. Reshape it to [N, H, W, C].")
    if array.ndim == 2 or (array.ndim == 3 and array.shape[-1] <= 4):
        return array[None]
    if array.ndim == 3 and _may_be_channels_first(array, shape):
        raise BadInput(
            f"An array of {list(array.shape)} may be one colour image, channels first, or "
            "several grey ones. Pass image.transpose(1, 2, 0), or images[..., None]."
        )
    return array


def _may_be_channels_first(planes: np.ndarray, shape: Shape | None) -> bool:
    if len(planes) == 4 and (planes[3] == planes.max()).all():  # An opaque alpha.
        planes = planes[:3]
    if len(planes) != 3:
        return False
    with np.errstate(invalid="ignore", divide="ignore"):
        likeness = np.corrcoef(planes.reshape(3, -1)).min()
    if (*planes.shape[1:], 1) == shape:
        return bool(likeness > SAME_PICTURE)
    return bool(shape and shape[2] == 3) or not likeness < PLANE_CORRELATION


def _pixels(items: Iterator[Any], *, whole: bool) -> Iterator[np.ndarray]:
    """A stream's floats are taken for 0-255 from the first portion that has a value over 1."""
    held: list[np.ndarray] = []
    size, peak = 0, 0.0
    for array in map(as_array, items):
        held += list(array) if array.ndim == 4 else [array]
        size += array.nbytes
        if array.dtype.kind == "f":
            peak = max(peak, array.max(initial=0))
        if (len(held) >= PORTION or size > BATCH_BYTES) and not (whole and array.dtype.kind == "f"):
            yield from pixel_blocks(held, peak)
            held, size = [], 0
    yield from pixel_blocks(held, peak)
