"""Changes to a photo that leave its class as it is."""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from tfgalve.classifiers.photos.transformer import resized
from tfgalve.data.labelled import Shape

type Symmetry = Callable[[np.ndarray], np.ndarray]

SMALLEST_AREA = 0.7
# As logarithms: of the crop's aspect ratio, and of the contrast and the brightness.
STRETCH, EXPOSURE = 0.2, 0.2


def possible_symmetries(shape: Shape) -> dict[str, Symmetry]:
    """Whether they keep the classes depends on the data."""
    flips: dict[str, Symmetry] = {
        "mirrored": lambda pixels: pixels[:, :, ::-1],
        "upside down": lambda pixels: pixels[:, ::-1],
    }
    square = shape[0] == shape[1]
    return flips | ({"transposed": lambda pixels: pixels.swapaxes(1, 2)} if square else {})


def augmented(
    pixels: np.ndarray,
    size: tuple[int, int],
    symmetries: Sequence[Symmetry],
    rng: np.random.Generator,
) -> tf.Tensor:
    """Floats in 0-255, of this size."""
    count = len(pixels)
    for symmetry in symmetries:
        pixels = np.where(rng.random((count, 1, 1, 1)) < 0.5, symmetry(pixels), pixels)
    stretch = np.exp(rng.uniform(-STRETCH, STRETCH, (count, 1)) * (1, -1))
    sides = np.minimum(np.sqrt(rng.uniform(SMALLEST_AREA, 1, (count, 1))) * stretch, 1)
    corners = rng.random((count, 2)) * (1 - sides)
    boxes = np.hstack([corners, corners + sides]).astype(np.float32)
    # Cropping blurs, so it is done at the larger of the two sizes. The scaling is prediction's.
    large = resized(pixels, max(size, pixels.shape[1:3]))
    images = tf.image.crop_and_resize(large, boxes, tf.range(count), large.shape[1:3])
    contrast, brightness = np.exp(rng.uniform(-EXPOSURE, EXPOSURE, (2, count, 1, 1, 1)))
    images = resized(images, size)
    mean = tf.reduce_mean(images, (1, 2, 3), keepdims=True)
    return tf.clip_by_value((mean + (images - mean) * contrast) * brightness, 0, 255)
