"""The training step of WGAN-GP."""

from functools import partial
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tfgalve import replicas
from tfgalve.adam import FusedAdam
from tfgalve.gan import losses
from tfgalve.saving import serializable
from tfgalve.trainable import AdversarialModel, on_logits


class Batch(NamedTuple):
    """As `fit` gives it: its `x`, `y` and `sample_weight`."""

    inputs: Any
    labels: tf.Tensor | None = None
    weights: tf.Tensor | None = None


@serializable
class WGANGP(AdversarialModel):
    """Fit it on real examples. Calling it on noise generates.

    A compiled `loss` takes the place of the Wasserstein terms, beside the gradient penalty. It and
    any `metrics` get the critic's scores, labelled 1 for real examples and 0 for generated ones.

    A conditional GAN overrides `real`, `generate`, `score` and `generator_penalty`.
    """

    parts: tuple[str, ...] = ("generator", "critic")
    options: tuple[str, ...] = ("critic_steps", "penalty_weight")

    def __init__(
        self,
        generator: keras.Model,
        critic: keras.Model,
        *,
        critic_steps: int = 5,
        penalty_weight: float = 10.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.generator = generator
        self.critic = critic
        self.critic_steps = critic_steps
        self.penalty_weight = penalty_weight
        self.seeds = keras.random.SeedGenerator()
        self.distance = keras.metrics.Mean(name="wasserstein_distance")
        self.gradient_norm = keras.metrics.Mean(name="gradient_norm")
        self.critic_loss = keras.metrics.Mean(name="critic_loss")
        self.generator_loss = keras.metrics.Mean(name="generator_loss")
        self.built = True

    @property
    def metrics(self) -> list[keras.Metric]:
        """There are two losses, so Keras's mean of one is left out."""
        return [metric for metric in super().metrics if metric.name != "loss"]

    def compile(  # type: ignore[override]
        self, optimizer: Any = None, critic_optimizer: Any = None, loss: Any = None, **kwargs: Any
    ) -> None:
        """`optimizer` is the generator's, by default the paper's Adam. The critic's is its copy."""
        optimizer = keras.optimizers.get(optimizer or adversarial_adam())
        self.critic_optimizer = keras.optimizers.get(
            critic_optimizer or optimizer.from_config(optimizer.get_config())
        )
        super().compile(optimizer, loss=on_logits(loss), **kwargs)
        self.optimizer.build(self.generator.trainable_weights)
        self.critic_optimizer.build(self.critic.trainable_weights)

    def get_compile_config(self) -> dict[str, Any]:
        if not self.compiled:
            return {}
        critics = keras.saving.serialize_keras_object(self.critic_optimizer)
        return super().get_compile_config() | {"critic_optimizer": critics}

    def call(self, inputs: Any, training: bool = False) -> tf.Tensor:
        return self.generator(inputs, training=training)

    def real(self, batch: Batch) -> tf.Tensor:
        return batch.inputs

    def generate(self, batch: Batch, *, training: bool = True) -> tf.Tensor:
        return self.generator(self.noise(batch, self.generator.input_shape[-1]), training=training)

    def score(self, examples: tf.Tensor, batch: Batch, *, training: bool = True) -> tf.Tensor:
        """`[N, 1]`. `examples` holds one for each row of the batch, or two such sets in a row."""
        return self.critic(examples, training=training)

    def generator_penalty(self, fake: tf.Tensor, batch: Batch) -> tf.Tensor:
        return tf.zeros(())

    def noise(self, batch: Batch, size: int) -> tf.Tensor:
        count = tf.shape(self.real(batch))[0]
        return replicas.normal((count, size), self.seeds)

    def train_step(self, data: Any) -> dict[str, tf.Tensor]:
        batch = Batch(*keras.utils.unpack_x_y_sample_weight(data))
        for _ in range(self.critic_steps):
            fake = self.generate(batch)
            with tf.GradientTape() as tape:
                loss = self._critic_loss(fake, batch, training=True)
            replicas.descend(self.critic_optimizer, tape, loss, self.critic)
        with tf.GradientTape() as tape:
            loss = self._generator_loss(self.generate(batch), batch, training=True)
        replicas.descend(self.optimizer, tape, loss, self.generator)
        return self.get_metrics_result()

    def test_step(self, data: Any) -> dict[str, tf.Tensor]:
        batch = Batch(*keras.utils.unpack_x_y_sample_weight(data))
        fake = self.generate(batch, training=False)
        self._critic_loss(fake, batch, training=False)
        self._generator_loss(fake, batch, training=False)
        return self.get_metrics_result()

    def _critic_loss(self, fake: tf.Tensor, batch: Batch, *, training: bool) -> tf.Tensor:
        score = partial(self.score, batch=batch, training=training)
        real, weights = tf.cast(self.real(batch), fake.dtype), batch.weights
        of_real, of_fake = tf.split(score(tf.concat([real, fake], 0)), 2)
        distance = losses.wasserstein_distance(of_real, of_fake, weights)
        norms = losses.gradient_norms(score, losses.interpolate(real, fake, self.seeds))
        loss = self.penalty_weight * losses.gradient_penalty(norms, weights)
        if self.loss is None:
            loss -= distance
        else:
            loss += self.apply_compiled_loss(of_real, weights, label=1)
            loss += self.apply_compiled_loss(of_fake, weights, label=0)
        self.distance.update_state(distance)
        self.gradient_norm.update_state(norms)
        self.critic_loss.update_state(loss)
        self.update_compiled_metrics(of_real, weights, label=1)
        self.update_compiled_metrics(of_fake, weights, label=0)
        return loss

    def _generator_loss(self, fake: tf.Tensor, batch: Batch, *, training: bool) -> tf.Tensor:
        scores = self.score(fake, batch, training=training)
        loss = self.generator_penalty(fake, batch)
        if self.loss is None:
            loss -= replicas.mean(scores, batch.weights)
        else:
            loss += self.apply_compiled_loss(scores, batch.weights, label=1)
        self.generator_loss.update_state(loss)
        return loss


def adversarial_adam(learning_rate: float = 1e-4) -> keras.Optimizer:
    return FusedAdam(learning_rate, beta_1=0.5, beta_2=0.9)
