"""Run a piece of the graph on more images than fit in one batch."""

import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfgalve.classifiers.precision import full_precision
from tfgalve.progress import image_bar

BATCH_SIZE = 256
# For graphs with a trunk, whose activations take megabytes an image.
SMALL_BATCH = 32


class Batched:
    """Arrays in, arrays out, through a function that is traced once. A description adds a bar."""

    def __init__(
        self, function: Callable[..., Any], description: str | None = None, size: int = BATCH_SIZE
    ) -> None:
        self.function = tf.function(lambda *tensors: function(*tensors), autograph=False)
        self.description = description
        self.size = size

    def __call__(self, *arrays: np.ndarray) -> Any:
        traced = self.function.get_concrete_function(
            *(tf.TensorSpec((None, *array.shape[1:]), _dtype(array)) for array in arrays)
        )
        results = []
        count = len(arrays[0])
        with image_bar(self.description, count) as bar, full_precision():
            for start in range(0, max(count, 1), self.size):
                batch = [array[start : start + self.size] for array in arrays]
                results.append(traced(*(tf.constant(part, _dtype(part)) for part in batch)))
                bar.update(len(batch[0]))
        return tf.nest.map_structure(lambda *parts: np.concatenate(parts), *results)

    def costs(self, batch: np.ndarray) -> tuple[float, float]:
        """The seconds to trace, and to run on this batch. To be asked before any other call."""
        first, second = timeit.repeat(lambda: self(batch), number=1, repeat=2)
        return first - second, second


def _dtype(array: np.ndarray) -> tf.DType:
    return tf.string if array.dtype.kind in "OSU" else tf.as_dtype(array.dtype)
