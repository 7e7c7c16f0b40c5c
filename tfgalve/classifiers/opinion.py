"""From Monte Carlo draws to a label and how sure it is."""

from typing import NamedTuple

import tensorflow as tf


class Opinion(NamedTuple):
    """As in GWIN, the label comes from the mean of the draws and the certainty from the median."""

    log_probabilities: tf.Tensor
    label: tf.Tensor
    certainty: tf.Tensor

    @property
    def margin(self) -> tf.Tensor:
        return log_odds(self.log_probabilities, self.label)

    @property
    def prominence(self) -> tf.Tensor:
        return prominence(self.log_probabilities, self.label)

    @property
    def entropy(self) -> tf.Tensor:
        return -tf.reduce_sum(tf.exp(self.log_probabilities) * self.log_probabilities, axis=-1)


def form_opinion(draws: tf.Tensor) -> Opinion:
    """`draws` holds log-probabilities, `[draws, N, classes]`."""
    count = draws.shape[0]
    mean = tf.nn.log_softmax(tf.reduce_logsumexp(draws, axis=0))
    label = tf.argmax(mean, axis=-1, output_type=tf.int32)
    of_label = tf.reduce_sum(tf.exp(draws) * tf.one_hot(label, draws.shape[-1]), axis=-1)
    ranked = tf.math.top_k(tf.transpose(of_label), count).values
    return Opinion(mean, label, (ranked[:, count // 2] + ranked[:, (count - 1) // 2]) / 2)


def prominence(logits: tf.Tensor, label: tf.Tensor) -> tf.Tensor:
    """How far `label`'s logit stands above the mean of all. A stranger excites no class much."""
    chosen = tf.one_hot(label, logits.shape[-1])
    return tf.reduce_sum(chosen * logits, axis=-1) - tf.reduce_mean(logits, axis=-1)


def log_odds(logits: tf.Tensor, label: tf.Tensor) -> tf.Tensor:
    """log(p / (1 - p)) of `label`, which keeps ranking where float32 p has rounded to 1."""
    chosen = tf.one_hot(label, logits.shape[-1])
    others = tf.reduce_logsumexp(tf.where(chosen > 0, tf.float32.min, logits), axis=-1)
    return tf.reduce_sum(chosen * logits, axis=-1) - others
