"""How near an image lies to the training images of any class, whatever the head makes of it."""

from typing import Any

import tensorflow as tf

from tfgalve.saving import ComposedModel, serializable


@serializable
class Closeness(ComposedModel):
    """Minus the logarithm of Mahalanobis's distance to the nearest class mean (Lee et al., 2018).

    It is standardised by `level` and `spread`, which are those of images that it has not learnt.
    """

    options = ("features", "classes")

    def __init__(self, *, features: int, classes: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.features, self.classes = features, classes
        self.whitening = self.add_weight((features, features), "zeros", trainable=False)
        self.means = self.add_weight((classes, features), "zeros", trainable=False)
        self.level = self.add_weight((), "zeros", trainable=False)
        self.spread = self.add_weight((), "ones", trainable=False)
        self.built = True

    def call(self, features: tf.Tensor) -> tf.Tensor:
        gaps = tf.expand_dims(tf.matmul(features, self.whitening), 1) - self.means
        nearest = tf.reduce_min(tf.reduce_sum(tf.square(gaps), -1), -1)
        return (-tf.math.log1p(nearest) - self.level) / self.spread
