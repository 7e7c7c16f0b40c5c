"""Training batches: their order, their range and their augmentation."""

from typing import Any

import numpy as np
import tensorflow as tf

FRAMED_VARIANCE = 0.15
HALF_RANGE = 127.5


def to_inputs(pixels: Any) -> Any:
    """0-255 to the networks' [-1, 1], for arrays and tensors alike. Features stay as they are."""
    if len(pixels.shape) == 2:
        return pixels
    floats = tf.cast(pixels, tf.float32) if tf.is_tensor(pixels) else pixels.astype(np.float32)
    return floats / HALF_RANGE - 1


def to_levels(images: Any) -> Any:
    """[-1, 1] back to 0-255, unrounded."""
    return HALF_RANGE * (images + 1)


def to_pixels(images: Any) -> tf.Tensor:
    return tf.saturate_cast(tf.round(to_levels(images)), tf.uint8)


class Epochs:
    """Row numbers for each step, so that every row comes up once before any comes up again."""

    def __init__(self, rows: int, batch_size: int, seed: int) -> None:
        self.batch_size = min(batch_size, rows)
        self.steps = rows // self.batch_size
        self.seed = seed
        self.epoch = -1
        self.order = np.arange(rows)

    def rows(self, step: int) -> np.ndarray:
        epoch, place = divmod(step, self.steps)
        if epoch != self.epoch:
            self.epoch = epoch
            self.order = np.random.default_rng([self.seed, epoch, 1]).permutation(len(self.order))
        return self.order[place * self.batch_size :][: self.batch_size]


def longest_shift(pixels: np.ndarray) -> int:
    """Far for photos, whose subject can be anywhere; one pixel for images with a fixed framing.

    A fixed framing shows in the mean image, which for photos is nearly flat.
    """
    grey = pixels[:2000].mean(axis=-1, dtype=np.float32)
    framed = grey.mean(axis=0).var() > FRAMED_VARIANCE * grey.var(axis=(1, 2)).mean()
    return 1 if framed else min(grey.shape[1:]) // 8


def augment(
    pixels: np.ndarray, rng: np.random.Generator, *, shift: int = 1, mirror: bool = False
) -> np.ndarray:
    """Move each image by up to `shift` pixels, repeating its edge, and mirror half if asked."""
    count, height, width, _ = pixels.shape
    offsets = rng.integers(-shift, shift + 1, (2, count, 1))
    rows = (np.arange(height) + offsets[0]).clip(0, height - 1)
    columns = (np.arange(width) + offsets[1]).clip(0, width - 1)
    if mirror:
        columns = np.where(rng.random((count, 1)) < 0.5, columns, columns[:, ::-1])
    return pixels[np.arange(count)[:, None, None], rows[:, :, None], columns[:, None, :]]


def erase(pixels: np.ndarray, rng: np.random.Generator, share: float = 0.5) -> np.ndarray:
    """Cover a patch of this share of the images with a random grey (Zhong et al., 2020)."""
    count, *sides, _ = pixels.shape
    chosen = rng.random((count, 1)) < share
    rows, columns = (
        abs(np.arange(side) / side - rng.random((count, 1))) < rng.uniform(0.09, 0.23, (count, 1))
        for side in sides
    )
    patch = (chosen & rows)[:, :, None, None] & columns[:, None, :, None]
    return np.where(patch, rng.integers(256, size=(count, 1, 1, 1), dtype=np.uint8), pixels)
