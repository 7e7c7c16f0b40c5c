"""A classifier with Monte Carlo prediction."""

from typing import Any

import keras
import tensorflow as tf

from tfgalve.classifiers.flipout import Flipout
from tfgalve.saving import serializable
from tfgalve.trainable import TrainableModel, on_logits


@serializable
class Classifier(TrainableModel):
    """A `trunk`, which runs once, under a `head` whose Flipout layers are drawn from.

    Calling it gives logits at the posterior mean. In training, the layers' KL term is added to
    the loss.
    """

    parts = ("trunk", "head")

    def __init__(self, trunk: keras.Model, head: keras.Sequential, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.trunk = trunk
        self.head = head
        self.draws = min((x.draws for x in head.layers if isinstance(x, Flipout)), default=1)
        self.mean_kl = keras.metrics.Mean(name="kl")
        self.accuracy = keras.metrics.SparseCategoricalAccuracy(name="accuracy")
        self.reports_accuracy = True
        self.built = True

    @property
    def metrics(self) -> list[keras.Metric]:
        return [m for m in super().metrics if self.reports_accuracy or m is not self.accuracy]

    def compile(self, optimizer: Any = "rmsprop", loss: Any = None, **kwargs: Any) -> None:
        """The loss defaults to cross-entropy on class numbers, with accuracy as its metric."""
        loss = on_logits("sparse_categorical_crossentropy" if loss is None else loss)
        super().compile(optimizer, loss, **kwargs)
        on_class_numbers = isinstance(loss, keras.losses.SparseCategoricalCrossentropy)
        self.reports_accuracy = on_class_numbers and not self.has_compiled_metrics
        if self.optimizer:
            self.optimizer.build(self.trainable_weights)

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self.head(self.trunk(inputs, training=training), training=training)

    def log_probabilities(self, inputs: tf.Tensor) -> tf.Tensor:
        """`[draws, N, classes]`, under the frozen draws of the posterior."""
        features = self.trunk(inputs, training=False)
        logits = []
        for draw in range(self.draws):
            x = features
            for layer in self.head.layers:
                x = layer(x, draw=draw) if isinstance(layer, Flipout) else layer(x)
            logits.append(x)
        return tf.nn.log_softmax(tf.stack(logits))

    def compute_metrics(
        self, x: Any, y: tf.Tensor, y_pred: tf.Tensor, sample_weight: tf.Tensor | None = None
    ) -> dict[str, tf.Tensor]:
        self.mean_kl.update_state(sum(self.losses, tf.zeros(())))
        if self.reports_accuracy:
            self.accuracy.update_state(y, y_pred)
        return super().compute_metrics(x, y, y_pred, sample_weight)
