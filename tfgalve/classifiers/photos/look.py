"""One trunk under its head."""

from typing import Any

import keras
import tensorflow as tf

from tfgalve.classifiers.opinion import log_odds
from tfgalve.classifiers.photos.heads import Head
from tfgalve.classifiers.photos.transformer import pooled
from tfgalve.classifiers.pretrained import as_features
from tfgalve.saving import ComposedModel, serializable


@serializable
class Look(ComposedModel):
    """Pixels in 0-255 to logits."""

    parts = ("trunk", "head")

    def __init__(self, trunk: keras.Model, head: Head, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.trunk = trunk
        self.head = head
        self.built = True

    def call(self, pixels: tf.Tensor) -> tf.Tensor:
        return self.head(self.trunk(pixels))

    @property
    def width(self) -> int:
        return getattr(self.trunk, "width", self.head.features)

    def summary_of(self, features: tf.Tensor) -> tf.Tensor:
        """The first `width` of its trunk's features: of a transformer's, the last class token."""
        return as_features(features[:, : self.width])

    def evidence(self, pixels: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        """`[N, *grid, 1]`: what each patch adds to its label's log-odds, beyond the usual patch.

        As in HiResCAM (Draelos and Carin, 2020), that is the tokens times their gradient.
        """
        taps = self.trunk.tokens(pixels)
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(taps)
            odds = log_odds(self.head(pooled(taps)), labels)
        patches, slopes = (tf.concat(x, -1)[:, 1:] for x in (taps, tape.gradient(odds, taps)))
        unusual = patches - tf.reduce_mean(patches, 1, keepdims=True)
        return tf.reshape(tf.reduce_sum(slopes * unusual, -1), (-1, *self.trunk.grid, 1))
