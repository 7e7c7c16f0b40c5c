"""What a `train_step` needs in order to run alike on one replica and on many."""

from typing import Any

import keras
import tensorflow as tf


def count() -> int:
    return tf.distribute.get_strategy().num_replicas_in_sync


def descend(
    optimizer: keras.Optimizer, tape: tf.GradientTape, loss: tf.Tensor, model: keras.Model
) -> None:
    """`loss` is a mean over this replica's share of the batch."""
    # The optimizer sums the replicas' gradients.
    share = tf.constant(1 / count())
    weights = model.trainable_weights
    optimizer.apply(tape.gradient(loss, weights, output_gradients=share), weights)


def mean(values: tf.Tensor, weights: tf.Tensor | None = None) -> tf.Tensor:
    """`weights` has one for each row, as Keras's `sample_weight` does.

    No values give 0: a small last batch leaves some replicas without an example.
    """
    if weights is not None:
        values *= tf.reshape(tf.cast(weights, values.dtype), (-1, *[1] * (len(values.shape) - 1)))
    return tf.reduce_sum(values) / tf.cast(tf.maximum(tf.size(values), 1), values.dtype)


def normal(shape: Any, seeds: keras.random.SeedGenerator) -> tf.Tensor:
    return tf.random.stateless_normal(shape, _own_seed(seeds))


def uniform(shape: Any, seeds: keras.random.SeedGenerator) -> tf.Tensor:
    return tf.random.stateless_uniform(shape, _own_seed(seeds))


def _own_seed(seeds: keras.random.SeedGenerator) -> tf.Tensor:
    """The generator's state is mirrored, so by itself it gives every replica the same noise."""
    context = tf.distribute.get_replica_context()
    replica = context.replica_id_in_sync_group if context else 0
    return tf.cast(seeds.next(), tf.int32) + tf.stack([replica, 0])
