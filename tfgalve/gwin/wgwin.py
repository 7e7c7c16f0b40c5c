"""WGWIN-GP: the poster's Eq. 2."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfgalve import replicas
from tfgalve.gan.wgan import WGANGP, Batch
from tfgalve.gwin.generator import transform
from tfgalve.saving import serializable

CONFIDENT = 0.95


@serializable
class WGWINGP(WGANGP):
    """Fit it on ((images, confident images of the same classes), labels). Calling it transforms.

    The critic has one output a class. The classifier stays as it is. `change_weight` is not in
    the poster: it charges for each pixel changed, so that x' stays the same item.
    """

    parts = (*WGANGP.parts, "classifier")
    frozen_parts = ("classifier",)
    options = (*WGANGP.options, "transformation_weight", "change_weight")

    def __init__(
        self,
        generator: keras.Model,
        critic: keras.Model,
        classifier: keras.Model,
        *,
        transformation_weight: float = 10.0,
        change_weight: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(generator, critic, **kwargs)
        self.classifier = classifier
        self.transformation_weight = transformation_weight
        self.change_weight = change_weight
        self.transformation_penalty = keras.metrics.Mean(name="transformation_penalty")

    def call(self, inputs: Any, training: bool = False) -> tf.Tensor:
        """x' for (images, labels), or for the generator's own inputs, which include z.

        Images alone, or `fit`'s pair of images, move towards the class that the classifier sees.
        Where z is not given it is 0, so that an image always gives the same x'.
        """
        images, *others = tf.nest.flatten(inputs)
        shapes = [tuple(each.shape[1:]) for each in others]
        if shapes == [shape[1:] for shape in self.generator.input_shape[1:]]:
            return self.generator([images, *others], training=training)
        if shapes in ([()], [(1,)]):
            labels = _class_numbers(others[0])
        elif shapes in ([], [tuple(images.shape[1:])]):
            labels = tf.argmax(self.classifier(images, training=False), axis=-1)
        else:
            raise ValueError(f"Expected images, or (images, labels), but got {inputs}.")
        noise = tf.zeros((tf.shape(images)[0], self.generator.input_shape[1][-1]))
        return transform(self.generator, images, noise, labels, training=training)

    def real(self, batch: Batch) -> tf.Tensor:
        _, confident = batch.inputs
        return confident

    def generate(self, batch: Batch, *, training: bool = True) -> tf.Tensor:
        images, _ = batch.inputs
        noise = self.noise(batch, self.generator.input_shape[1][-1])
        labels = _class_numbers(batch.labels)
        return transform(self.generator, images, noise, labels, training=training)

    def score(self, examples: tf.Tensor, batch: Batch, *, training: bool = True) -> tf.Tensor:
        scores = self.critic(examples, training=training)
        classes = tf.one_hot(_class_numbers(batch.labels), scores.shape[-1])
        sets = tf.shape(examples)[0] // tf.maximum(tf.shape(classes)[0], 1)
        return tf.reduce_sum(scores * tf.tile(classes, (sets, 1)), axis=-1, keepdims=True)

    def generator_penalty(self, fake: tf.Tensor, batch: Batch) -> tf.Tensor:
        images, _ = batch.inputs
        labels, logits = _class_numbers(batch.labels), self.classifier(fake, training=False)
        cross_entropy = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
        penalty = replicas.mean(cross_entropy, batch.weights)
        self.transformation_penalty.update_state(penalty)
        change = replicas.mean(tf.abs(fake - images), batch.weights)
        return self.transformation_weight * penalty + self.change_weight * change


def _class_numbers(labels: tf.Tensor) -> tf.Tensor:
    """int32 `[N]`, from `[N]` or `[N, 1]`."""
    return tf.cast(tf.squeeze(labels, 1) if len(labels.shape) == 2 else labels, tf.int32)


def confident_rows(
    labels: np.ndarray, answers: np.ndarray, certainty: np.ndarray
) -> dict[int, np.ndarray]:
    """By class, the rows that the critic may see: answered correctly, with certainty of 0.95.

    A class that seldom reaches 0.95 gives its surest tenth, or the critic would never see it.
    """
    confident = {}
    for label in np.unique(labels[labels == answers]):
        rows = np.flatnonzero((labels == label) & (answers == label))
        bar = min(CONFIDENT, np.quantile(certainty[rows], 0.9))
        confident[int(label)] = rows[certainty[rows] >= bar]
    return confident
