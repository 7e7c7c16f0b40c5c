"""The user's own classifier, frozen, in the forms that the other stages need."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import keras
import tensorflow as tf

from tfgalve.classifiers.classifier import Classifier
from tfgalve.classifiers.pretrained import as_features, fitted
from tfgalve.classifiers.reading_back import reading_back, single_layer, with_logits
from tfgalve.data.batches import to_levels
from tfgalve.data.preprocessing import PREPROCESSING
from tfgalve.saving import ComposedModel, serializable

SMALLEST_PROBABILITY = 1e-30


@serializable
class OwnModel(ComposedModel):
    """Images in [-1, 1] to log-probabilities. Class i is the model's output `order[i]`."""

    parts = ("model",)
    options = ("pixel_range", "gives_probabilities", "order")

    def __init__(
        self,
        model: keras.Model,
        *,
        pixel_range: str,
        gives_probabilities: bool,
        order: list[int],
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.model = model
        self.pixel_range = pixel_range
        self.gives_probabilities = gives_probabilities
        self.order = order
        self.built = True

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        images = as_expected(to_levels(inputs), self.model, self.pixel_range)
        return self.read(last_output(self.model, images))

    def read(self, outputs: tf.Tensor) -> tf.Tensor:
        outputs = tf.cast(outputs, tf.float32)
        if outputs.shape[-1] == 1:
            outputs = tf.concat(
                [1 - outputs if self.gives_probabilities else 0 * outputs, outputs], 1
            )
        if self.gives_probabilities:
            outputs = tf.math.log(tf.maximum(outputs, SMALLEST_PROBABILITY))
        finite = tf.reduce_all(tf.math.is_finite(outputs), 1, keepdims=True)
        return tf.nn.log_softmax(tf.gather(tf.where(finite, outputs, 0.0), self.order, axis=1))

    def as_classifier(self) -> Classifier:
        return Classifier(self, single_layer(len(self.order), keras.layers.Identity()))


@serializable
class OwnTrunk(OwnModel):
    """Pixels in 0-255 to the last hidden layer's features, followed by the log-probabilities."""

    @cached_property
    def _both(self) -> Callable[[tf.Tensor], list[tf.Tensor]]:
        """Not made in `__init__`, where a model that is being loaded may still be unbuilt."""
        with tf.init_scope():
            return _with_features(self.model)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        *hidden, outputs = self._both(as_expected(inputs, self.model, self.pixel_range))
        known = tf.concat([tf.zeros((tf.shape(outputs)[0], 0)), *map(as_features, hidden)], 1)
        features = with_logits(known, self.read(outputs))
        return tf.where(tf.math.is_finite(features), features, 0.0)

    def head(self, features: int) -> Classifier:
        """The classifier that reads the model's own answer back out of the features."""
        return reading_back(features, len(self.order))


def last_output(model: keras.Model, images: tf.Tensor) -> tf.Tensor:
    """A traced model may give its features first."""
    return tf.nest.flatten(model(images, training=False))[-1]


def input_shape(model: keras.Model) -> tuple[Any, ...]:
    """Height and width, which may be None, and channels."""
    return (*model.inputs[0].shape[1:], 1)[:3]


def as_expected(pixels: tf.Tensor, model: keras.Model, pixel_range: str) -> tf.Tensor:
    height, width, channels = input_shape(model)
    images = fitted(pixels, (height or pixels.shape[1], width or pixels.shape[2], channels))
    (expected,) = (each for each in PREPROCESSING.values() if each.name == pixel_range)
    images = images[..., ::-1] if expected.bgr else images
    images = images * tf.constant(expected.scale) + tf.constant(expected.offset)
    if not model.inputs[0].dtype.startswith("float"):
        images = tf.round(images)
    return images if len(model.inputs[0].shape) == 4 else images[..., 0]


def _with_features(model: keras.Model) -> Callable[[tf.Tensor], list[tf.Tensor]]:
    """Run the model, and give first what goes into its last `Dense` layer, if it has one.

    A traced model does so by itself. Runs of formats 1 and 2 hold the model's own layers.
    """
    dense = [layer for layer in model.layers if isinstance(layer, keras.layers.Dense)]
    hidden: list[tf.Tensor] = []

    def noting(layer: keras.Layer, *args: Any, **kwargs: Any) -> Any:
        if dense and layer is dense[-1]:
            hidden.append(args[0])
        return layer(*args, **kwargs)

    # A loaded layer's own `input` may belong to an earlier build, so the model is traced anew.
    plain = keras.Model(model.inputs[0], model.outputs)
    again = keras.models.clone_model(plain, clone_function=lambda x: x, call_function=noting)
    both = keras.Model(again.inputs[0], [*hidden, *again.outputs])
    return lambda inputs: tf.nest.flatten(both(inputs, training=False))
