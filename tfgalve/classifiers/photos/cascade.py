"""The two looks in one graph."""

from __future__ import annotations

from typing import Any

import keras
import tensorflow as tf

from tfgalve.classifiers.classifier import Classifier
from tfgalve.classifiers.opinion import log_odds
from tfgalve.classifiers.photos.closeness import Closeness
from tfgalve.classifiers.photos.look import Look
from tfgalve.classifiers.reading_back import LOG_SCALE, reading_back, with_logits
from tfgalve.saving import ComposedModel, serializable


@serializable
class Cascade(ComposedModel):
    """Pixels in 0-255 to some of the first look's features, their closeness, and the logits.

    The first look's logits are multiplied by `scale`. Where their margin is then below
    `doubted_below`, the second look is taken too, and `pooling` weighs the two instead.
    """

    parts = ("first", "second", "closeness")
    options = ("scale", "doubted_below", "pooling")

    def __init__(
        self,
        first: Look,
        second: Look | None = None,
        closeness: Closeness | None = None,
        *,
        scale: float = 1.0,
        doubted_below: float = 0.0,
        pooling: tuple[float, float] = (0.5, 0.5),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.first, self.second, self.closeness = first, second, closeness
        self.scale, self.doubted_below, self.pooling = scale, doubted_below, tuple(pooling)
        self.built = True

    def call(self, pixels: tf.Tensor) -> tf.Tensor:
        features = self.first.trunk(pixels)
        first = self.first.head(features)
        logits = self.scale * first
        if self.second:
            logits = self._looked_again(pixels, first, logits)
        summary = self.first.summary_of(features)
        closeness = self.closeness(summary) if self.closeness else tf.zeros_like(summary[:, 0])
        return packed(summary, closeness, logits)

    def first_alone(self) -> Cascade:
        return Cascade(self.first, None, self.closeness, scale=self.scale)

    @property
    def verdicts(self) -> int:
        """How many numbers follow the features in its output."""
        return 1 + self.first.head.classes

    def classifier(self) -> Classifier:
        """What reads the logits back out of its output."""
        return reading_back(self.first.width + self.verdicts, self.first.head.classes)

    def closeness_in(self, outputs: tf.Tensor) -> tf.Tensor:
        return LOG_SCALE * outputs[:, self.first.width]

    def evidence(self, pixels: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        """`[N, H, W, 1]`, from both looks of a transformer."""
        looks = zip((self.first, self.second), self.pooling, strict=True)
        maps = ((look.evidence(pixels, labels), weight) for look, weight in looks if look)
        size = pixels.shape[1:3]
        # A finer grid spreads the same evidence over more patches.
        return tf.add_n(
            [w * x.shape[1] * x.shape[2] * tf.image.resize(x, size, "bicubic") for x, w in maps]
        )

    def _looked_again(self, pixels: tf.Tensor, first: tf.Tensor, alone: tf.Tensor) -> tf.Tensor:
        second: keras.Model = self.second
        rows = tf.where(log_odds(alone, tf.argmax(alone, 1)) < self.doubted_below)

        def both() -> tf.Tensor:
            own = self.pooling[1] * second(tf.gather_nd(pixels, rows))
            pooled = self.pooling[0] * tf.gather_nd(first, rows) + own
            return tf.tensor_scatter_nd_update(alone, rows, pooled)

        return tf.cond(tf.size(rows) > 0, both, lambda: alone)


def packed(features: tf.Tensor, closeness: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """A cascade's output."""
    return with_logits(tf.concat([features, closeness[:, None] / LOG_SCALE], 1), logits)
