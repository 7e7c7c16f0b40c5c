"""The terms of WGAN-GP (Gulrajani et al., 2017, Eq. 3), for images or for feature vectors."""

from collections.abc import Callable

import keras
import tensorflow as tf

from tfgalve import replicas


def wasserstein_distance(
    real_scores: tf.Tensor, fake_scores: tf.Tensor, weights: tf.Tensor | None = None
) -> tf.Tensor:
    """The critic's estimate, which it raises and the generator lowers."""
    return replicas.mean(real_scores - fake_scores, weights)


def interpolate(real: tf.Tensor, fake: tf.Tensor, seeds: keras.random.SeedGenerator) -> tf.Tensor:
    """A uniformly drawn point between each real example and its fake."""
    weight = replicas.uniform((tf.shape(real)[0], *[1] * (len(real.shape) - 1)), seeds)
    return fake + weight * (real - fake)


def gradient_norms(critic: Callable[[tf.Tensor], tf.Tensor], points: tf.Tensor) -> tf.Tensor:
    """The length of the critic's gradient at each point."""
    with tf.GradientTape() as tape:
        tape.watch(points)
        scores = critic(points)
    squares = tf.square(tape.gradient(scores, points))
    # Without the epsilon, the root's slope is infinite where the critic is flat.
    return tf.sqrt(tf.reduce_sum(squares, axis=list(range(1, len(points.shape)))) + 1e-12)


def gradient_penalty(norms: tf.Tensor, weights: tf.Tensor | None = None) -> tf.Tensor:
    """Two-sided, and not yet weighted by lambda."""
    return replicas.mean(tf.square(norms - 1), weights)
