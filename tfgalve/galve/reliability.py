"""The reliability R(x), and its fine-tuning against a generator of expanded variance."""

from typing import Any, NamedTuple, Self

import keras
import numpy as np
import tensorflow as tf

from tfgalve import replicas
from tfgalve.gan import WGANGP
from tfgalve.saving import serializable
from tfgalve.trainable import AdversarialModel

# Of the real examples that the gate refuses, the share that each later head uses up.
LATER_HEAD_SHARE = 0.05


def reliability_loss(
    real_logits: tf.Tensor,
    fake_logits: tf.Tensor,
    real_weights: tf.Tensor | None = None,
    fake_weights: tf.Tensor | None = None,
) -> tf.Tensor:
    """-E[log R(x)] - E[log(1 - R(G(cz)))]: the paper's Eq. 13, signed so that it is minimised."""
    on_real = replicas.mean(tf.nn.softplus(-real_logits), real_weights)
    return on_real + replicas.mean(tf.nn.softplus(fake_logits), fake_weights)


class Examples(NamedTuple):
    """One step's. The generated negatives come first, and `heads` is for the given ones."""

    real: tf.Tensor
    negatives: tf.Tensor
    weights: tf.Tensor | None
    negative_weights: tf.Tensor | None
    heads: tf.Tensor | None = None


@serializable
class Reliability(AdversarialModel):
    """R(x) = sigmoid(network(x)), trained to tell real examples from G(expansion * z).

    Fit it on real examples, or on ((real examples, further negatives),). The generator stays
    as it is. A compiled `loss`, which replaces Eq. 13, and any `metrics` get R, labelled 1 for
    real examples and 0 for negatives.

    A network may have several outputs, or heads, and the lowest counts. The first learns all
    negatives. Each other learns those that name it, in ((real examples, negatives, heads),).
    """

    parts = ("network", "generator")
    frozen_parts = ("generator",)
    options = ("expansion",)

    def __init__(
        self, network: keras.Model, generator: keras.Model, *, expansion: float = 1.1, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.network = network
        self.generator = generator
        self.expansion = expansion
        self.seeds = keras.random.SeedGenerator()
        self.built = True

    @classmethod
    def from_gan(
        cls, gan: WGANGP, real: tf.Tensor, *, expansion: float = 1.1, heads: int = 1
    ) -> Self:
        """Start from a copy of the critic, which must end in a `Dense` layer.

        A Wasserstein critic's level is arbitrary, so the copy is centred on some real examples.
        """

        def copy(layer: keras.Layer) -> keras.Layer:
            wider = {"units": heads} if layer is gan.critic.layers[-1] else {}
            return layer.from_config(layer.get_config() | wider)

        network = keras.models.clone_model(gan.critic, clone_function=copy, recursive=True)
        *weights, kernel, bias = gan.critic.get_weights()
        centred = bias - np.mean(gan.critic(real))
        network.set_weights([*weights, np.tile(kernel, heads), np.tile(centred, heads)])
        return cls(network, gan.generator, expansion=expansion)

    def compile(self, *args: Any, **kwargs: Any) -> None:
        super().compile(*args, **kwargs)
        if self.optimizer:
            self.optimizer.build(self.network.trainable_weights)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return tf.sigmoid(self.realness(inputs))

    def realness(self, inputs: tf.Tensor) -> tf.Tensor:
        """The logit of R."""
        return tf.reduce_min(self.network(inputs, training=False), axis=1)

    def tighten(self, real_logits: np.ndarray, refused: float) -> None:
        """Set the later heads close around the real examples, of which a gate refuses this share.

        The first head's threshold is low, since some negatives look real (a 0 upside down). That
        leaves a wide gap towards the easier kinds, and real strangers fall into it.
        """
        threshold = np.quantile(real_logits[:, 0], refused)
        gaps = np.quantile(real_logits[:, 1:], LATER_HEAD_SHARE * refused, axis=0) - threshold
        self.network.layers[-1].bias.assign_sub(np.append(0, gaps).astype(np.float32))

    def expanded(self, count: int | tf.Tensor) -> tf.Tensor:
        """G(cz). In training mode, batch normalisation would undo c."""
        size = self.generator.input_shape[-1]
        noise = replicas.normal((count, size), self.seeds)
        return self.generator(self.expansion * noise, training=False)

    def train_step(self, data: Any) -> dict[str, tf.Tensor]:
        batch = self._with_negatives(data)
        with tf.GradientTape() as tape:
            loss = self._tracked_loss(batch, training=True)
        replicas.descend(self.optimizer, tape, loss, self.network)
        return self.get_metrics_result()

    def test_step(self, data: Any) -> dict[str, tf.Tensor]:
        self._tracked_loss(self._with_negatives(data), training=False)
        return self.get_metrics_result()

    def _with_negatives(self, data: Any) -> Examples:
        inputs, _, weights = keras.utils.unpack_x_y_sample_weight(data)
        real, given, heads = (*tf.nest.flatten(inputs), None, None)[:3]
        count = tf.shape(real)[0]
        if given is None:
            return Examples(real, self.expanded(count), weights, weights)
        negatives = tf.concat([self.expanded(count // 2), given], 0)
        of_negatives = None if weights is None else tf.concat([weights[: count // 2], weights], 0)
        return Examples(real, negatives, weights, of_negatives, heads)

    def _tracked_loss(self, batch: Examples, *, training: bool) -> tf.Tensor:
        count = tf.shape(batch.real)[0]
        both = tf.concat([tf.cast(batch.real, batch.negatives.dtype), batch.negatives], 0)
        logits = self.network(both, training=training)
        real, fake = logits[:count], logits[count:]
        loss = self._loss(real[:, :1], fake[:, :1], batch.weights, batch.negative_weights)
        if batch.heads is not None:
            named = fake[count // 2 :] * keras.ops.one_hot(batch.heads, logits.shape[-1])
            named = tf.reduce_sum(named, axis=1, keepdims=True)
            loss += self._loss(real[:, 1:], named, batch.weights, batch.weights)
        mean_loss, *_ = self.metrics
        mean_loss.update_state(loss)
        for label, each, weights in ((1, real, batch.weights), (0, fake, batch.negative_weights)):
            lowest = tf.reduce_min(each, axis=1, keepdims=True)
            self.update_compiled_metrics(tf.sigmoid(lowest), weights, label=label)
        return loss

    def _loss(
        self,
        real: tf.Tensor,
        fake: tf.Tensor,
        real_weights: tf.Tensor | None,
        fake_weights: tf.Tensor | None,
    ) -> tf.Tensor:
        if self.loss is None:
            return reliability_loss(real, fake, real_weights, fake_weights)
        # Keras's own sigmoid lets its cross-entropy recover the logits.
        on_real = self.apply_compiled_loss(keras.activations.sigmoid(real), real_weights, label=1)
        on_fake = self.apply_compiled_loss(keras.activations.sigmoid(fake), fake_weights, label=0)
        return on_real + on_fake
