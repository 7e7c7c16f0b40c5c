"""The ways in which the encoder can look at an image. Each costs one more pass."""

from collections.abc import Callable

import tensorflow as tf


def _padded(images: tf.Tensor) -> tf.Tensor:
    return tf.pad(images, ((0, 0), (1, 1), (1, 1), (0, 0)), "SYMMETRIC")


VIEWS: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {
    "plain": lambda images: images,
    "down": lambda images: _padded(images)[:, :-2, :-2],
    "up": lambda images: _padded(images)[:, 2:, 2:],
    "mirror": lambda images: tf.reverse(images, [2]),
}


def view_names(*, shifts: bool, mirror: bool) -> list[str]:
    return ["plain", *["down", "up"] * shifts, *["mirror"] * mirror]
