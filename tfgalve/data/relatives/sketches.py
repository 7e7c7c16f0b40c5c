"""Small grey squares that stand for images wherever they are compared, and sampling them."""

from functools import cache

import numpy as np

from tfgalve.data.labelled import LUMA

# Larger than this, a sketch would tell little more, and would cost a run more disk.
LARGEST_SIDE = 64
RADIUS = 0.45
THUMBNAIL_SIDE = 22
# As a fraction of the side.
THUMBNAIL_SIGMA = 0.038
SHARPEN_SIGMA = 0.036
SHARPEN_AMOUNT = 2.5


def sketch_of(pixels: np.ndarray) -> np.ndarray:
    """uint8 `[N, side, side]` from `[N, H, W, C]`. A quarter turn keeps a square's shape."""
    _, height, width, channels = pixels.shape
    side = min(max(height, width), LARGEST_SIDE)
    grey = (
        pixels @ np.array(LUMA, np.float32) if channels == 3 else pixels[..., 0].astype(np.float32)
    )
    rows, columns = (_shrinking(length, side) for length in (height, width))
    return np.rint(rows @ grey @ columns.T).astype(np.uint8)


def blurred(sketches: np.ndarray, blur: float | np.ndarray) -> np.ndarray:
    """`blur` is the Gaussian's spread as a share of the side, for all or for each."""
    weights = gaussian_weights(centres(sketches.shape[1]), sketches.shape[1], blur)
    return weights @ sketches.astype(np.float32) @ weights.swapaxes(-1, -2)


def gaussian_weights(places: np.ndarray, side: int, blur: float | np.ndarray) -> np.ndarray:
    """`[places, side]`: how each place along one axis draws on the pixels."""
    spread = np.maximum(blur, 0.5 / side, dtype=np.float32)[..., None, None]
    squares = ((places[:, None] - centres(side)) / spread) ** 2
    # Capped, because arithmetic on numbers next to zero is very slow.
    weights = np.exp(-0.5 * np.minimum(squares, 40))
    return (weights / weights.sum(-1, keepdims=True)).astype(np.float32)


def centres(side: int) -> np.ndarray:
    """Of the pixels along one axis, which runs from -0.5 to 0.5."""
    return (np.arange(side, dtype=np.float32) + 0.5) / side - 0.5


@cache
def disc(across: int) -> np.ndarray:
    """`[3, points]`: a grid's points (down, right, 1) in a disc, which no rotation cuts into."""
    down, right = np.meshgrid(*[2 * RADIUS * centres(across)] * 2, indexing="ij")
    inside = np.hypot(down, right) <= RADIUS
    return np.stack([down[inside], right[inside], np.ones(inside.sum(), np.float32)])


def unit(vectors: np.ndarray) -> np.ndarray:
    """With mean 0 and length 1 along the last axis, so that exposure doesn't count."""
    vectors = vectors - vectors.mean(-1, keepdims=True)
    return vectors / (np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None] + 1e-3)


def _shrinking(length: int, side: int) -> np.ndarray:
    if length == side:
        return np.eye(side, dtype=np.float32)
    return gaussian_weights(centres(side), length, 0.4 / side)


def make_thumbnails(sketches: np.ndarray) -> np.ndarray:
    """Return blurred uint8 `[N, THUMBNAIL_SIDE, THUMBNAIL_SIDE]`, each stretched to 0-255."""
    weights = gaussian_weights(centres(THUMBNAIL_SIDE), sketches.shape[1], THUMBNAIL_SIGMA)
    batches = []
    for batch in np.array_split(sketches, 1 + len(sketches) // 1000):
        values = weights @ batch.astype(np.float32) @ weights.T
        values -= values.min((1, 2), keepdims=True)
        values *= 255 / (values.max((1, 2), keepdims=True) + 1)
        batches.append(np.rint(values).astype(np.uint8))
    return np.concatenate(batches)


def sharpen(images: np.ndarray) -> np.ndarray:
    """Apply a typical unsharp mask to float32 `[N, side, side]`, and clip to 0-255."""
    return (images + SHARPEN_AMOUNT * (images - blurred(images, SHARPEN_SIGMA))).clip(0, 255)
