"""Muon (Jordan et al., 2024) for convolutions too: Keras's own takes only 2-D variables."""

from typing import Any

import tensorflow as tf

from tfgalve.adam import FusedAdam
from tfgalve.saving import serializable

# Jordan et al.'s quintic, which drives every singular value towards 1.
QUINTIC = (3.4445, -4.7750, 2.0315)
ITERATIONS = 3
MOMENTUM = 0.9
NARROWEST = 16


def orthogonalize(matrix: tf.Tensor) -> tf.Tensor:
    """Keep the singular vectors and roughly level the singular values, by Newton-Schulz steps."""
    if matrix.shape[0] > matrix.shape[1]:
        return tf.transpose(orthogonalize(tf.transpose(matrix)))
    matrix /= tf.norm(matrix) + 1e-7
    for _ in range(ITERATIONS):
        gram = tf.matmul(matrix, matrix, transpose_b=True)
        matrix = QUINTIC[0] * matrix + (QUINTIC[1] * gram + QUINTIC[2] * gram @ gram) @ matrix
    return matrix


@serializable
class Muon(FusedAdam):
    """Orthogonalised momentum for the hidden kernels, and Adam for every other variable."""

    def __init__(
        self, learning_rate: Any = 1e-2, weight_decay: float | None = 0.1, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate, weight_decay=weight_decay, **kwargs)
        self.exclude_from_weight_decay(var_names=["gamma", "beta", "bias", "raw_scale"])

    def update_step(self, gradient: tf.Tensor, variable: Any, learning_rate: tf.Tensor) -> None:
        outputs = variable.shape[-1] if variable.shape.rank else 1
        inputs = variable.shape.num_elements() // outputs
        if "kernel" not in variable.name or min(inputs, outputs) < NARROWEST:
            super().update_step(gradient, variable, learning_rate / 2)
            return
        momentum = self._momentums[self._get_variable_index(variable)]
        velocity = MOMENTUM * momentum + gradient
        self.assign(momentum, velocity)
        update = orthogonalize(tf.reshape(gradient + MOMENTUM * velocity, (inputs, outputs)))
        # Scaled to the size of Adam's usual step, so that one learning rate serves both.
        size = 0.2 * max(inputs, outputs) ** 0.5
        self.assign_sub(variable, learning_rate * size * tf.reshape(update, variable.shape))
