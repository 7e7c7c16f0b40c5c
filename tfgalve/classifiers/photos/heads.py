"""From a trunk's features to logits."""

from typing import Any

import keras
import tensorflow as tf

from tfgalve.saving import ComposedModel, serializable


@serializable
class Head(ComposedModel):
    """A linear map of the standardised features, or of their likeness to some `landmarks`."""

    options = ("features", "classes", "landmarks")

    def __init__(self, *, features: int, classes: int, landmarks: int = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.features, self.classes, self.landmarks = features, classes, landmarks
        self.mean = self.add_weight((features,), "zeros", trainable=False)
        self.spread = self.add_weight((features,), "ones", trainable=False)
        self.centres = self.add_weight((features, landmarks), "zeros", trainable=False)
        self.lengths = self.add_weight((landmarks,), "zeros", trainable=False)
        self.kernel = self.add_weight((landmarks or features, classes), "zeros")
        self.bias = self.add_weight((classes,), "zeros")
        self.built = True

    def call(self, features: tf.Tensor) -> tf.Tensor:
        x = (features - self.mean) / self.spread
        if self.landmarks:
            x = likeness(x, self.centres, self.lengths)
        return x @ self.kernel + self.bias


def likeness(x: Any, centres: Any, lengths: Any) -> tf.Tensor:
    """exp(-|x - centre|²) for each column of `centres`, whose squared `lengths` are given."""
    own = keras.ops.sum(x * x, axis=1, keepdims=True)
    return tf.exp(2 * tf.matmul(x, centres) - own - lengths)
