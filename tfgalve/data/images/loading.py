"""Bring files or arrays to the model's size, a batch at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfgalve.data.images.decoding import decode
from tfgalve.data.images.files import BATCH_BYTES, as_path, in_batches, is_path, read_encoded
from tfgalve.data.images.pixels import conform, eight_bit, spare_bits
from tfgalve.data.images.problems import OTHER_DEPTH
from tfgalve.data.images.store import Store, stored
from tfgalve.data.labelled import Shape
from tfgalve.data.sources.arrays import pixel_blocks
from tfgalve.data.sources.inputs import PORTION, Portion, portions
from tfgalve.progress import image_bar
from tfgalve.text import as_text


class Loaded(NamedTuple):
    """uint8 `[N, *shape]`; why each row is invalid, or ""; and each row's file, or ""."""

    pixels: np.ndarray
    problems: np.ndarray
    paths: Sequence[Path | str]

    @classmethod
    def joined(cls, batches: Iterable[Loaded], shape: Shape) -> Loaded:
        nothing = cls(np.empty((0, *shape), np.uint8), np.empty(0, object), [])
        pixels, problems, paths = zip(nothing, *batches, strict=True)
        return cls(np.concatenate(pixels), np.concatenate(problems), [*chain(*paths)])


def load_images(sets: Sequence[Any], shape: Shape, bit_depth: int = 16) -> tuple[Store, np.ndarray]:
    """All these sets of paths or arrays as uint8 `[N, *shape]`; and why a row is invalid, or ""."""
    problems = [np.empty(0, object)]
    total = sum(map(len, sets))

    def chunks() -> Iterator[np.ndarray]:
        given = (portion for images in sets for portion in _portions_of_set(images))
        for batch in _batches(given, shape, bit_depth, "Reading", total):
            problems.append(batch.problems)
            yield batch.pixels

    return stored(chunks(), total, shape), np.concatenate(problems)


def stream_images(images: Any, shape: Shape, bit_depth: int = 16) -> Iterator[Loaded]:
    """Whatever `predict` takes, with no more than two batches in memory."""
    return _batches(portions(images, shape), shape, bit_depth, "Deciding", total=0)


def _portions_of_set(images: Any) -> Sequence[Portion]:
    from_files = len(images) and is_path(images[0])
    return [[*map(as_path, images)]] if from_files else pixel_blocks(images)


def _batches(
    given: Iterable[Portion], shape: Shape, bit_depth: int, description: str, total: int
) -> Iterator[Loaded]:
    """Each is loaded while the caller deals with the one before, and only then counted."""
    loaded = (
        batch
        for portion in given
        for batch in (
            _from_files(portion, shape, bit_depth)
            if isinstance(portion, list)
            else _from_pixels(portion, shape, bit_depth)
        )
    )
    batch = next(loaded, None)
    with image_bar(description, total) as bar, ThreadPoolExecutor(1) as pool:
        while batch is not None:
            coming = pool.submit(next, loaded, None)
            yield batch
            bar.update(len(batch.pixels))
            batch = coming.result()


def _from_files(paths: list[Path], shape: Shape, bit_depth: int) -> Iterator[Loaded]:
    for batch in in_batches(((path, read_encoded(path)) for path in paths), PORTION):
        pixels, reasons = _decoder(shape, bit_depth)(tf.constant(batch.contents))
        yield Loaded(pixels.numpy(), as_text(reasons.numpy()).astype(object), batch.paths)


def _from_pixels(block: np.ndarray, shape: Shape, bit_depth: int) -> Iterator[Loaded]:
    size = np.clip(BATCH_BYTES // block[0].size, 1, PORTION)
    for batch in np.split(block, range(size, len(block), size)):
        problems = np.full(len(batch), "", object)
        if batch.dtype == np.uint16:
            spare = spare_bits(tf.constant(batch), bit_depth).numpy()
            problems[spare < 0] = OTHER_DEPTH
            batch = eight_bit(tf.constant(batch), spare[:, None, None, None]).numpy()
        yield Loaded(resize_pixels(batch, shape), problems, [""] * len(batch))


def resize_pixels(images: np.ndarray, shape: Shape) -> np.ndarray:
    """uint8 `[N, H, W, C]` as the decoder would deliver the same pictures."""
    return images if images.shape[1:] == shape else conform(tf.constant(images), shape).numpy()


@cache
def _decoder(shape: Shape, bit_depth: int) -> Callable[[tf.Tensor], tuple[tf.Tensor, tf.Tensor]]:
    signature = [tf.TensorSpec([None], tf.string)]
    return tf.function(lambda batch: decode(batch, shape, bit_depth), signature, autograph=False)
