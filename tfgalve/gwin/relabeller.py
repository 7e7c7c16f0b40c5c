"""GWIN at prediction time."""

from typing import Any

import keras
import tensorflow as tf

from tfgalve.classifiers import Classifier
from tfgalve.classifiers.opinion import Opinion, form_opinion, log_odds
from tfgalve.gwin.generator import transform
from tfgalve.gwin.views import VIEWS, view_names
from tfgalve.saving import ComposedModel, serializable


@serializable
class Relabeller(ComposedModel):
    """Transform an image with frozen noise, and have the classifier label the result.

    A generator helps only as far as it knows the class better than the classifier does, and
    makes the classifier certain even when it is wrong. So an `encoder`, trained as a classifier,
    pools its opinion with the first one; that belief steers the generator and scores the new
    label. Without an encoder, the classifier's own certainty on x' does, as in the poster.

    `pooling` weighs the first opinion and the encoder's. With `shifts` the encoder also looks at
    the image moved by a pixel, up and down; with `mirror`, at its mirror image. With
    `torn_between`, it takes those views only where the first leaves the margin in that range.
    """

    parts = ("generator", "encoder")
    options = ("pooling", "shifts", "mirror", "torn_between")

    def __init__(
        self,
        generator: keras.Model,
        encoder: Classifier | None = None,
        *,
        pooling: tuple[float, float] = (0.0, 1.0),
        shifts: bool = True,
        mirror: bool = False,
        torn_between: tuple[float, float] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.generator = generator
        self.encoder = encoder
        self.pooling = tuple(pooling)
        self.shifts = shifts
        self.mirror = mirror
        self.torn_between = torn_between and tuple(torn_between)
        self.frozen_noise = self.add_weight(
            shape=(1, generator.input_shape[1][-1]),
            initializer=keras.initializers.RandomNormal(stddev=1.0),
            trainable=False,
            name="frozen_noise",
        )
        self.built = True

    def logits_by_view(self, inputs: tf.Tensor, skipped: int = 0) -> dict[str, tf.Tensor]:
        """The encoder's, for each view that `view_names` gives, but for the first so many."""
        assert self.encoder is not None
        is_image = len(inputs.shape) == 4
        names = view_names(shifts=self.shifts and is_image, mirror=self.mirror and is_image)
        names = names[skipped:]
        views = tf.concat([VIEWS[name](inputs) for name in names], 0)
        logits = tf.split(self.encoder(views, training=False), len(names))
        return dict(zip(names, logits, strict=True))

    def consult(self, inputs: tf.Tensor) -> tf.Tensor:
        """The encoder's log-probabilities, averaged over the views."""
        return tf.nn.log_softmax(tf.reduce_mean(list(self.logits_by_view(inputs).values()), 0))

    def believe(self, inputs: tf.Tensor, first: tf.Tensor) -> tf.Tensor:
        """Logits, from the classifier's log-probabilities on `inputs` and any encoder's."""
        if self.encoder is None:
            return first
        if self.torn_between is None:
            return self.pooled(first, self.consult(inputs))
        (low, high), plain = self.torn_between, self.encoder(inputs, training=False)
        belief = self.pooled(first, plain)
        margin = log_odds(belief, tf.argmax(belief, 1))
        rows = tf.where((low <= margin) & (margin < high))

        def with_every_view() -> tf.Tensor:
            further = self.logits_by_view(tf.gather_nd(inputs, rows), skipped=1).values()
            mean = tf.reduce_mean([tf.gather_nd(plain, rows), *further], 0)
            return tf.tensor_scatter_nd_update(plain, rows, mean)

        return self.pooled(first, tf.cond(tf.size(rows) > 0, with_every_view, lambda: plain))

    def pooled(self, first: tf.Tensor, of_encoder: tf.Tensor) -> tf.Tensor:
        return self.pooling[0] * first + self.pooling[1] * tf.nn.log_softmax(of_encoder)

    def relabel(
        self, inputs: tf.Tensor, first: tf.Tensor, classifier: Classifier
    ) -> tuple[tf.Tensor, Opinion, tf.Tensor]:
        """Return x', the classifier's opinion of it, and the logits of the belief about its class.

        `first` holds the classifier's log-probabilities on `inputs`.
        """
        belief = self.believe(inputs, first)
        noise = tf.tile(self.frozen_noise, (tf.shape(inputs)[0], 1))
        transformed = transform(self.generator, inputs, noise, tf.argmax(belief, axis=-1))
        second = form_opinion(classifier.log_probabilities(transformed))
        return transformed, second, second.log_probabilities if self.encoder is None else belief
