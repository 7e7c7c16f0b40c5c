"""What our own training steps need in order to follow `compile` and `fit` as Keras's do."""

from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from tfgalve import replicas
from tfgalve.saving import ComposedModel

CROSS_ENTROPIES = {
    "binary_crossentropy": keras.losses.BinaryCrossentropy,
    "categorical_crossentropy": keras.losses.CategoricalCrossentropy,
    "sparse_categorical_crossentropy": keras.losses.SparseCategoricalCrossentropy,
}


def on_logits(loss: Any) -> Any:
    """`loss`, for outputs that are logits. Taken for probabilities, they train to nonsense."""
    if isinstance(loss, str) and loss in CROSS_ENTROPIES:
        return CROSS_ENTROPIES[loss](from_logits=True)
    if isinstance(loss, keras.Loss) and loss.get_config().get("from_logits") is False:
        raise ValueError(f"This model gives logits. Pass {type(loss).__name__}(from_logits=True).")
    return loss


class TrainableModel(ComposedModel):
    """Its `compile` builds its optimizers, so that loading has somewhere to put their state."""

    # The parts that training leaves as they are.
    frozen_parts: tuple[str, ...] = ()
    has_compiled_metrics = False

    def compile(self, *args: Any, **kwargs: Any) -> None:
        super().compile(*args, **kwargs)
        self.has_compiled_metrics = bool(kwargs.get("metrics") or kwargs.get("weighted_metrics"))

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self.compile(**keras.saving.deserialize_keras_object(config))

    def clone(self) -> Self:
        """An uncompiled model that shares the frozen parts, and has new weights in the others."""
        arguments = {name: getattr(self, name) for name in (*self.parts, *self.options)}
        for name in self.parts:
            if name not in self.frozen_parts:
                # Since Keras 3.16, `from_config` alone leaves a `Sequential` unbuilt.
                config = keras.saving.serialize_keras_object(arguments[name])
                arguments[name] = keras.saving.deserialize_keras_object(config)
        return type(self)(**arguments)


class AdversarialModel(TrainableModel):
    """It learns to tell real examples from fakes, so it needs no labels.

    A compiled loss or metric gets one output for each example, with 1 as the label of a real one
    and 0 as that of a fake. A row's `sample_weight` also weighs the fakes made for that row.
    """

    loss: Any

    def compile(self, optimizer: Any = "rmsprop", loss: Any = None, **kwargs: Any) -> None:
        # Under a strategy, Keras builds a loss or a metric by calling the model on a training
        # batch, which is not what these models are called on. So neither is left for it to build.
        super().compile(optimizer, **kwargs)
        self.loss = None if loss is None else keras.losses.get(loss)
        self.update_compiled_metrics(tf.zeros((0, 1)), None, label=1)

    def get_compile_config(self) -> dict[str, Any]:
        if not self.compiled:
            return {}
        return super().get_compile_config() | keras.saving.serialize_keras_object(
            {"loss": self.loss}
        )

    def fit(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        return super().fit(x, _labels(y, kwargs.get("sample_weight")), *args, **kwargs)

    def evaluate(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        return super().evaluate(x, _labels(y, kwargs.get("sample_weight")), *args, **kwargs)

    def apply_compiled_loss(
        self, outputs: tf.Tensor, weights: tf.Tensor | None, *, label: int
    ) -> tf.Tensor:
        """Its mean over this replica's `outputs`, `[N, 1]`."""
        labels = label * tf.ones_like(outputs)
        if isinstance(self.loss, keras.Loss):  # Its own mean is over all replicas.
            return self.loss(labels, outputs, weights) * replicas.count()
        return replicas.mean(self.loss(labels, outputs), weights)

    def update_compiled_metrics(
        self, outputs: tf.Tensor, weights: tf.Tensor | None, *, label: int
    ) -> None:
        if self.has_compiled_metrics:
            self.compute_metrics(None, label * tf.ones_like(outputs), outputs, weights)


def _labels(given: Any, sample_weight: Any) -> Any:
    """Keras drops the weights of examples that have no labels."""
    return np.ones(len(sample_weight)) if given is None and sample_weight is not None else given
